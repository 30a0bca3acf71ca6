"""The client of `runner.serve`: a framework in another process, whose crash or hang is only an exception here."""

from __future__ import annotations

import contextlib
import itertools
import json
import queue
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from fluid.errors import FluidOnnxError
from fluid.run.runner import load_tensors, save_tensors

Stage = Literal["start", "load", "run", "crash", "hang"]

_LOG_TAIL = 4000
_IMPORT_SECONDS = 60  # A short timeout is meant for the model, not for a cold import.


class Tensor(NamedTuple):
    """Elements, and for a sequence the offsets of each level, outermost first."""

    data: np.ndarray
    lod: list[list[int]]


class WorkerError(FluidOnnxError):
    """The framework gave no results. `stage` says how far it came, and the message is in its own words."""

    def __init__(self, stage: Stage, message: str, log: str = "") -> None:
        super().__init__(message)
        self.stage = stage
        self.log = log


class Worker:
    """Starts at once, so that the import overlaps with the caller's work, and again after a crash."""

    def __init__(self, command: Sequence[str], timeout: float, environment: Mapping[str, str] | None = None) -> None:
        self.timeout = timeout
        self._command, self._environment = command, environment
        self._scratch = tempfile.TemporaryDirectory(prefix="fluid-onnx-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._numbers = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None
        self._version: str | None = None
        with contextlib.suppress(WorkerError):  # Raised again by the first use.
            self._start()

    def version(self) -> str:
        """Wait until the framework is imported, and return its version."""
        if self._process is None:
            self._start()
        if self._version is None:
            self._version = str(self._receive()["version"])
        return self._version

    def run(self, feed: Mapping[str, Tensor], **model: Any) -> dict[str, Tensor]:
        """Run the model that the keywords describe to the server."""
        self.version()
        assert self._process and self._process.stdin
        stem = str(self.folder / str(next(self._numbers)))
        request = {"feed": save_tensors(dict(feed), f"{stem}-in"), "stem": stem, **model}
        with contextlib.suppress(OSError):  # A process that has died is reported by `_receive`.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        return {name: Tensor(*tensor) for name, tensor in load_tensors(self._receive()["results"]).items()}

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        try:
            with (self.folder / "log").open("wb") as log:
                self._process = subprocess.Popen(
                    self._command, stdin=pipe, stdout=pipe, stderr=log, cwd=self.folder, env=self._environment
                )
        except OSError as error:
            raise WorkerError("start", error.strerror or str(error)) from None
        self._replies: queue.Queue[dict[str, Any] | None] = queue.Queue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()

    def _stop(self) -> None:
        process, self._process, self._version = self._process, None, None
        if process:
            process.kill()
            process.wait()
            assert process.stdin
            with contextlib.suppress(OSError):
                process.stdin.close()

    def _receive(self) -> dict[str, Any]:
        assert self._process
        timeout = self.timeout if self._version else max(self.timeout, _IMPORT_SECONDS)
        try:
            reply = self._replies.get(timeout=timeout)
            status = None if reply else self._process.wait(timeout)
        except (queue.Empty, subprocess.TimeoutExpired):
            self._stop()
            raise WorkerError("hang", f"no answer in {timeout:g} s") from None
        if not reply:
            stage: Stage = "crash" if self._version or (status or 0) < 0 else "start"
            self._stop()
            log = (self.folder / "log").read_bytes()[-_LOG_TAIL:].decode(errors="replace")
            raise WorkerError(stage, _describe_exit(status or 0), log)
        if "error" in reply:
            if reply["stage"] == "start":
                self._stop()
            raise WorkerError(reply["stage"], reply["error"])
        return reply


def _forward(pipe: IO[bytes], replies: queue.Queue[dict[str, Any] | None]) -> None:
    with pipe:
        for line in pipe:
            with contextlib.suppress(ValueError):  # An interpreter's wrapper may print a greeting.
                reply = json.loads(line)
                if isinstance(reply, dict) and reply.keys() & {"version", "results", "error"}:
                    replies.put(reply)
    replies.put(None)


def _describe_exit(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"signal {signal.Signals(-status).name}"
    return f"exit status {status}"
