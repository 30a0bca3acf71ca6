"""Latency in onnxruntime and node counts, of our export and of Paddle2ONNX's."""

from __future__ import annotations

import os
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import fluid_onnx
from extras.benchmarks.converters import Peers, run
from extras.cases import TOLERANCE, Arrays, build_cases
from fluid.read.load import load_program

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

SECONDS_A_MODEL = 4
SESSIONS = 4  # where the memory of a session happens to lie is worth a few percent, so each side gets several


class Job(NamedTuple):
    title: str
    model: Path
    data: np.ndarray  # for the model's one input


def built_jobs(scratch: Path) -> list[Job]:
    jobs = []
    for case in build_cases(scratch / "cases"):
        (data,) = case.runs()[0].feed.values()
        jobs.append(Job(case.title, case.model, data))
    return jobs


def given_job(model: str, sizes: str) -> Job:
    shape = [int(size) for size in sizes.split(",")]
    return Job(model, Path(model).absolute(), np.random.default_rng(0).random(shape))


def measure(jobs: list[Job], peers: Peers, scratch: Path) -> None:
    print("| Model | Input | Ours, ms | Paddle2ONNX, ms | Speed-up | Nodes | Paddle2ONNX's | After onnxslim |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for job in jobs:
        shape = "x".join(map(str, job.data.shape))
        print(f"| {job.title} | {shape} | {' | '.join(_figures(job, peers, scratch))} |", flush=True)
    print()


def _figures(job: Job, peers: Peers, scratch: Path) -> list[str]:
    import onnxslim

    exported = fluid_onnx.convert(job.model, scratch / "ours.onnx", opset_version=17)
    if len(exported.inputs) != 1:
        raise SystemExit(f"{job.model} has {len(exported.inputs)} inputs. Only a model with one can be timed.")
    (port,) = exported.inputs
    feed = {port.name: job.data.astype(port.dtype)}
    ours = exported.path
    theirs = _peer_export(job.model, peers, scratch)
    if theirs is None:
        return ["", "does not convert"]
    if not _agree(ours, theirs, feed):
        return ["", "fails, or gives other answers"]
    our_time, their_time = _latencies([ours, theirs], feed)
    models = [onnx.load(ours), onnx.load(theirs), onnxslim.slim(str(ours))]
    return [
        f"{our_time * 1000:.3g}",
        f"{their_time * 1000:.3g}",
        f"{their_time / our_time:.2f}",
        *(str(count_nodes(model.graph)) for model in models),
    ]


def count_nodes(graph: onnx.GraphProto) -> int:
    """Constant nodes do not count, as they are another converter's initializers."""
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, inner))


def _peer_export(model: Path, peers: Peers, scratch: Path) -> Path | None:
    program = load_program(model)
    weight_files = set(program.files()) - {program.path}
    combined = weight_files.pop().name if len(weight_files) == 1 else None
    target = scratch / "theirs.onnx"
    target.unlink(missing_ok=True)
    run(peers.command(program.path.parent, program.path.name, combined, target), scratch)
    return target if target.exists() else None


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _agree(ours: Path, theirs: Path, feed: Arrays) -> bool:
    our_outputs = _session(ours).run(None, feed)
    try:
        their_outputs = _session(theirs).run(None, feed)
    except Exception:  # onnxruntime's exceptions have no common base
        return False
    return all(map(_is_near, our_outputs, their_outputs))


def _is_near(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Scores on noise can all be tiny, so the bound does not shrink with them below 1."""
    scale = np.abs(ours).max(initial=1)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=TOLERANCE * scale)


def _latencies(paths: list[Path], feed: Arrays) -> list[float]:
    times: list[list[float]] = [[] for _ in paths]
    for _ in range(SESSIONS):
        sessions = [_session(path) for path in paths]
        for session in sessions * 2:
            session.run(None, feed)
        end = time.perf_counter() + SECONDS_A_MODEL / SESSIONS
        while time.perf_counter() < end:
            for session, each in zip(sessions, times, strict=True):
                start = time.thread_time()
                session.run(None, feed)
                each.append(time.thread_time() - start)
    return [statistics.median(each) for each in times]
