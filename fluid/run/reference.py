"""Real Paddle as the reference: what a model's outputs and intermediate tensors are."""

from __future__ import annotations

import os
import re
import shutil
import struct
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from fluid.dtypes import TYPE_NUMBERS, bfloat16
from fluid.program import Program, Release
from fluid.read.desc import program_desc_class
from fluid.run import log_desc, log_pir, rewrite_desc, rewrite_pir, runner
from fluid.run.taps import Excerpt, LogEntry, Tap, read_log
from fluid.run.worker import Tensor, Worker

_MESSAGE_LENGTH = 400


class Paddle:
    """A Paddle in a process of its own. Its methods raise `WorkerError`; `summarise` shortens the message."""

    def __init__(self, python: str | os.PathLike[str] | None = None, timeout: float = 300) -> None:
        self.python = os.fspath(python or sys.executable)
        if os.path.isdir(self.python):  # an environment
            self.python = python_in(Path(self.python))
        # Not resolved: a virtual environment's interpreter is a link to one that lacks its packages.
        interpreter = os.path.abspath(shutil.which(self.python) or self.python)
        self._worker = Worker([interpreter, os.path.abspath(runner.__file__)], timeout)

    def __enter__(self) -> Paddle:
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.close()

    @contextmanager
    def hurried(self, seconds: float) -> Iterator[None]:
        """Within the block, a run that takes longer than this has hung."""
        usual = self._worker.timeout
        self._worker.timeout = min(usual, seconds)
        try:
            yield
        finally:
            self._worker.timeout = usual

    def version(self) -> str:
        return self._worker.version()

    def release(self) -> Release | None:
        return release_of(self.version())

    def run(
        self, program: Program, feed: Mapping[str, Tensor], taps: Iterable[Tap] = ()
    ) -> tuple[dict[str, Tensor], dict[Tap, Tensor]]:
        """Return the program's outputs by name, and the values at `taps`."""
        taps = list(dict.fromkeys(taps))
        rewritten = (rewrite_pir if program.format == "pir" else rewrite_desc).with_taps(program, taps)
        results = self._run_whole(program, rewritten, feed)
        count = len(program.outputs)
        return dict(zip(program.outputs, results, strict=False)), dict(zip(taps, results[count:], strict=True))

    def tap(self, program: Program, feed: Mapping[str, Tensor], taps: Iterable[Tap]) -> dict[Tap, Tensor]:
        """Return the values at `taps`, without running what comes after the last of them."""
        taps = list(dict.fromkeys(taps))
        if not taps:
            return {}
        rewritten = (rewrite_pir if program.format == "pir" else rewrite_desc).with_taps(program, taps, only=True)
        return dict(zip(taps, self._run_whole(program, rewritten, feed), strict=True))

    def log(self, program: Program, feed: Mapping[str, Tensor], taps: Sequence[Tap]) -> list[LogEntry]:
        """Return, in the order of running, every value that these taps inside loops and branches take."""
        rewritten = (log_pir if program.format == "pir" else log_desc).with_log(program, taps)
        *_, log = self._run_whole(program, rewritten, feed)
        return [LogEntry(taps[number], values) for number, values in read_log(log.data)]

    def run_excerpt(self, program: Program, part: Excerpt, feed: Mapping[str, Tensor]) -> list[Tensor]:
        return self._run(program, part.program, part.parameters, feed, None)

    def _run_whole(self, program: Program, saved: bytes, feed: Mapping[str, Tensor]) -> list[Tensor]:
        stored = [name for name, variable in program.variables.items() if variable.stored]
        combined = None if program.params_file_holds_more else program.params_path  # Paddle loads only whole files
        return self._run(program, saved, stored, feed, combined)

    def _run(
        self, program: Program, saved: bytes, stored: Sequence[str], feed: Mapping[str, Tensor], combined: Path | None
    ) -> list[Tensor]:
        # Paddle is given one layout under plain names, whatever the user's files are called.
        with tempfile.TemporaryDirectory(dir=self._worker.folder) as folder:
            path = Path(folder, "model.json" if program.format == "pir" else "model.pdmodel")
            params = path.with_suffix(".pdiparams")
            path.write_bytes(saved)
            if stored and not (combined and _link(params, combined)):
                with params.open("wb") as file:
                    write_parameters(program, stored, file)
            # Relative to its own working folder: on Windows, Paddle cannot open a path that is not ASCII.
            relative = os.path.basename(folder)
            feed = {name: _as_bits(tensor) if program.is_bfloat16(name) else tensor for name, tensor in feed.items()}
            results = self._worker.run(
                feed,
                folder=relative,
                program=path.name,
                params=params.name if stored else None,
                has_bfloat16=any(map(program.is_bfloat16, program.variables)),
            )
        return [Tensor(from_paddle(tensor.data), tensor.lod) for tensor in results.values()]


def _as_bits(tensor: Tensor) -> Tensor:
    """Paddle takes and gives bfloat16 as uint16, a type that it does not otherwise use."""
    return Tensor(tensor.data.astype(bfloat16()).view(np.uint16), tensor.lod)


def from_paddle(array: np.ndarray) -> np.ndarray:
    """With bfloat16 as float32, which is how an export gives it."""
    return array.view(bfloat16()).astype(np.float32) if array.dtype == np.uint16 else array


def python_in(environment: Path) -> str:
    if os.name != "nt":
        return str(environment / "bin" / "python")
    is_conda = (environment / "conda-meta").exists()
    return str(environment / ("python.exe" if is_conda else "Scripts/python.exe"))


def release_of(version: str) -> Release | None:
    """Return a version as numbers, or None for a development build, which calls itself 0.0.0."""
    major, minor, patch = (int(part) for part in [*re.findall(r"\d+", version), "0", "0", "0"][:3])
    return (major, minor, patch) if major else None


def excerpt(program: Program, indices: Collection[int], outputs: dict[str, str]) -> Excerpt:
    """Make a program of the top-level operators with these indices. `outputs` is as in `Program`."""
    return (rewrite_pir if program.format == "pir" else rewrite_desc).excerpt(program, indices, outputs)


def write_parameters(program: Program, names: Iterable[str], file: IO[bytes]) -> None:
    """Write a combined parameter file."""
    for name in sorted(names):
        stored = program.variables[name].stored
        assert stored
        desc = program_desc_class()().blocks.add().vars.add().type.lod_tensor.tensor
        desc.data_type = TYPE_NUMBERS[stored.dtype.name]
        desc.dims.extend(stored.shape)
        header = desc.SerializeToString()
        file.write(struct.pack("<IQIi", 0, 0, 0, len(header)) + header)
        file.write(stored.load().tobytes())


def summarise(message: str) -> str:
    """Take the cause out of a Paddle error, which comes after call stacks in Python and C++."""
    cause = message.rpartition("Error Message Summary:")[2]
    starts = list(re.finditer(r"^\s*(\(\w+\) |\w*Error: )", cause, re.MULTILINE))
    cause = cause[starts[-1].start() :] if starts else cause
    cause = " ".join(re.sub(r"\(at [^()]*:\d+\)|at \([^()]*:\d+\)|\[Hint:.*|-{4,}", "", cause).split())
    return cause if len(cause) <= _MESSAGE_LENGTH else cause[:_MESSAGE_LENGTH] + "..."


def _link(link: Path, target: Path) -> bool:
    try:
        link.symlink_to(target.absolute())
    except OSError:  # Windows allows links only to some users.
        return False
    return True
