"""Runs each model in every way, in turns, each way in a process of its own."""

from __future__ import annotations

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fluid_onnx
from extras.benchmarks import flops
from extras.benchmarks.jobs import Job
from extras.benchmarks.rivals import Rivals
from fluid.read.load import load_program

PADDLE = "Paddle Inference"
DIRECT = "OpenVINO directly"
THEIRS = "Paddle2ONNX in onnxruntime"
THEIRS_IN_OPENVINO = "Paddle2ONNX in OpenVINO"
OURS = "Ours in onnxruntime"
OURS_IN_OPENVINO = "Ours in OpenVINO"

ALL_THREADS = len(os.sched_getaffinity(0))
MOST_ROUNDS = 16
FEWEST_ROUNDS = 8
SECONDS_A_RACE = 3  # after which those are enough
SECONDS_A_TURN = 0.012
HOPELESS = 2  # times slower than another setting of Paddle, after which a setting is not tried again
TOLERANCE = 1e-3


class Way(NamedTuple):
    column: str  # of the ways that share one, the fastest counts
    python: Path
    runtime: str
    arguments: tuple[str | bool | None, ...]


@dataclass
class Timing:
    way: Way
    seconds_to_load: float  # from the files to the first answer
    megabytes: float  # by which that raises the peak memory
    outputs: list[np.ndarray]
    turns: list[float] = field(default_factory=list)  # the median time of a run in each

    @property
    def seconds(self) -> float:
        """Whatever else the machine does can only make a turn slower."""
        return min(self.turns)


class Result(NamedTuple):
    job: Job
    timings: dict[int, dict[str, Timing]]  # by threads and column. A way that fails has none
    differing: set[str]  # the columns whose answers are not Paddle's
    flops: float


class Worker:
    """A worker.py. Between turns its model's process is stopped, since idle threads spin."""

    def __init__(self, python: Path, runtime: str) -> None:
        environment = dict(os.environ, OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
        command = [python, Path(__file__).with_name("worker.py"), runtime]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)

    def ask(self, request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer:
            raise SystemExit(f"This does not start: {self.process.args!r}")
        return json.loads(answer)


class Track:
    """Keeps the workers from model to model, so that each runtime is imported once."""

    def __init__(self, scratch: Path, workers_end: ExitStack) -> None:
        self._scratch = scratch
        self._workers_end = workers_end
        self._idle: dict[tuple[Path, str], list[Worker]] = {}

    def race(self, ways: list[Way], feed: dict[str, Any], threads: int) -> list[Timing]:
        np.savez(self._scratch / "feed.npz", **feed)
        with ExitStack() as stack:
            entrants = [each for way in ways if (each := stack.enter_context(self._loaded(way, threads)))]
            running = entrants
            end = time.monotonic() + SECONDS_A_RACE
            for number in range(MOST_ROUNDS):
                if number >= FEWEST_ROUNDS and time.monotonic() > end:
                    break
                for timing, worker, pid in running:
                    os.kill(pid, signal.SIGCONT)
                    times = worker.ask(SECONDS_A_TURN)
                    if times is None:
                        raise SystemExit(f"This ran once, and then failed: {timing.way}")
                    os.kill(pid, signal.SIGSTOP)
                    timing.turns.append(statistics.median(times))
                if number:  # the first turn may still warm up
                    hopeful = _hopeful([timing for timing, *_ in running])
                    running = [each for each in running if each[0].way in hopeful]
        return [timing for timing, *_ in entrants]

    @contextmanager
    def _loaded(self, way: Way, threads: int) -> Iterator[tuple[Timing, Worker, int] | None]:
        idle = self._idle.setdefault((way.python, way.runtime), [])
        worker = idle.pop() if idle else self._started(way)
        files = {name: str(self._scratch / f"{name}.npz") for name in ("feed", "outputs")}
        loaded = worker.ask({**files, "threads": threads, "arguments": way.arguments})
        try:
            if loaded:
                os.kill(loaded["pid"], signal.SIGSTOP)
                outputs = list(np.load(files["outputs"]).values())
                yield Timing(way, loaded["seconds"], loaded["megabytes"], outputs), worker, loaded["pid"]
            else:
                yield None
        finally:
            if loaded:
                with suppress(ProcessLookupError):
                    os.kill(loaded["pid"], signal.SIGCONT)
                    worker.ask(0)
            idle.append(worker)

    def _started(self, way: Way) -> Worker:
        worker = Worker(way.python, way.runtime)
        self._workers_end.enter_context(worker.process)
        return worker


def _fastest(timings: list[Timing]) -> dict[str, Timing]:
    slowest_first = sorted(timings, key=lambda timing: -timing.seconds)
    return {timing.way.column: timing for timing in slowest_first}


def _hopeful(timings: list[Timing]) -> list[Way]:
    fastest = _fastest(timings)
    return [timing.way for timing in timings if timing.seconds < HOPELESS * fastest[timing.way.column].seconds]


def race_all(jobs: list[Job], rivals: Rivals, scratch: Path) -> tuple[list[Result], float]:
    """Their results, and the processor's peak FLOPs a second on one thread."""
    with ExitStack() as workers_end:
        track = Track(scratch, workers_end)
        results = []
        peak = 0.0
        for job in jobs:
            print(f"Timing {job.title}", file=sys.stderr, flush=True)
            results.append(_race(job, _ways(job, rivals, scratch), track, scratch))
            peak = max(peak, _peak(track, scratch))  # as often, since the clock may vary
    return results, peak


def _peak(track: Track, scratch: Path) -> float:
    path = scratch / "product.onnx"
    feed, count = flops.save_large_product(path)
    (timing,) = track.race([Way(OURS, Path(sys.executable), "onnxruntime", (str(path),))], feed, 1)
    return count / timing.seconds


def _race(job: Job, ways: list[Way], track: Track, scratch: Path) -> Result:
    alone = track.race(ways, job.feed, 1)
    fastest = _fastest(alone)
    if OURS not in fastest:
        raise SystemExit(f"{job.title}: our file does not run in onnxruntime.")
    together = track.race(_hopeful(alone), job.feed, ALL_THREADS)
    expected = next((timing.outputs for timing in alone if timing.way.column == PADDLE), [])
    differing = {column for column, timing in fastest.items() if not _agree(timing.outputs, expected)}
    count = flops.count(scratch / "ours.onnx", job.feed, scratch)
    return Result(job, {1: fastest, ALL_THREADS: _fastest(together)}, differing, count)


def _ways(job: Job, rivals: Rivals, scratch: Path) -> list[Way]:
    """The first is the reference for the answers: Paddle without oneDNN."""
    here = Path(sys.executable)
    program = load_program(job.model)
    saved = (str(program.path), str(program.params_path) if program.params_path else None)
    paddles = [rivals.paddle3] if program.format == "pir" else [rivals.paddle3, rivals.paddle2]
    ways = [Way(PADDLE, python, "paddle", (*saved, with_onednn)) for with_onednn in (False, True) for python in paddles]
    ways.append(Way(DIRECT, here, "openvino", (_for_openvino(program.path, program.params_path, scratch),)))
    if theirs := rivals.slimmed_export(program, scratch):
        ways.append(Way(THEIRS, here, "onnxruntime", (str(theirs),)))
        ways.append(Way(THEIRS_IN_OPENVINO, here, "openvino", (str(theirs),)))
    ours = fluid_onnx.convert(job.model, scratch / "ours.onnx")
    ways.append(Way(OURS, here, "onnxruntime", (str(ours.path),)))
    with suppress(fluid_onnx.UnsupportedError):  # its cell then stays empty
        ours = fluid_onnx.convert(job.model, scratch / "ours_for_openvino.onnx", target="openvino")
        ways.append(Way(OURS_IN_OPENVINO, here, "openvino", (str(ours.path),)))
    return ways


def _for_openvino(program: Path, parameters: Path | None, scratch: Path) -> str:
    """OpenVINO finds a model's files only under the usual names."""
    if parameters is None:
        return str(program)
    stem = scratch / "direct"
    for suffix, source in ((".pdmodel", program), (".pdiparams", parameters)):
        stem.with_suffix(suffix).unlink(missing_ok=True)
        stem.with_suffix(suffix).symlink_to(source)
    return str(stem.with_suffix(".pdmodel"))


def _agree(outputs: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """Whether each of Paddle's outputs is among these, in whatever order they come."""
    return all(any(_is_near(got, want) for got in outputs) for want in expected)


def _is_near(got: np.ndarray, want: np.ndarray) -> bool:
    bound = TOLERANCE * np.abs(want).max(initial=1) if want.dtype.kind == "f" else 0
    return got.size == want.size and np.allclose(got.ravel(), want.ravel(), rtol=0, atol=bound)
