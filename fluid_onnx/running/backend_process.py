"""A backend whose every failure, a crash included, is a `WorkerError`. Run as a module, it serves one."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fluid.run import runner
from fluid.run.worker import Stage, Tensor, Worker, WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running import backends
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.write.files import real_path

if TYPE_CHECKING:
    from fluid.run.runner import Message, Model


class Runtime:
    def __init__(self, backend: str, timeout: float) -> None:
        self._choice = backend
        self.backend = backends.named(backend)
        self.name = self.backend.name
        self._timeout = timeout
        self._worker = None
        if self.backend.server:
            self._worker = Worker(self.backend.server(), timeout)
        elif not self.backend.can_be_stopped:
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self._worker = Worker([sys.executable, "-m", __name__, backend], timeout, environment)

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._worker:
            self._worker.close()

    def version(self) -> str:
        try:
            return self._worker.version() if self._worker else backends.version(self.name)
        except WorkerError as error:
            cause = str(error).removeprefix("ValidationError: ")
            if self.backend.server:
                cause += f". It needs Node.js 20 or later, and: {self.backend.install}"
            raise ValidationError(f"{self.name} did not start: {cause}") from None

    def run(self, path: Path, feed: Mapping[str, np.ndarray], *, optimise: bool = True) -> backends.Arrays:
        if self._worker:
            tensors = {name: Tensor(np.asarray(array, order="C"), []) for name, array in feed.items()}
            data_files = _data_files(path) if self.backend.server else {}
            results = self._worker.run(tensors, path=str(path.absolute()), optimise=optimise, data_files=data_files)
            return {name: tensor.data for name, tensor in results.items()}
        stage: Stage = "load"
        try:
            run = backends.load(self._choice, path, self._timeout, optimise=optimise)
            stage = "run"
            return run(feed)
        except Exception as error:  # onnxruntime's exceptions have no base of their own.
            raise WorkerError("hang" if isinstance(error, TimeoutError) else stage, str(error)) from None


def _data_files(path: Path) -> dict[str, str]:
    """Where each file of external weights lies, by its name in the model. WebAssembly cannot open them itself."""
    file = OnnxFile(path, path.parent)
    folder = real_path(path).parent
    inside = [each for each in file.data_files if real_path(each).is_relative_to(folder)]
    return {each.relative_to(folder).as_posix(): str(each) for each in inside}


def _serve(backend: str) -> None:
    # A file stays loaded from run to run, as it would for a user: some faults show only at a second size.
    loaded = functools.lru_cache(maxsize=1)(lambda path, digest: backends.load(backend, path))

    def load(request: Message) -> Model:
        run = loaded(request["path"], hashlib.sha256(Path(request["path"]).read_bytes()).digest())
        return lambda feed: {
            name: (array, []) for name, array in run({name: data for name, (data, _) in feed.items()}).items()
        }

    runner.serve(lambda: backends.version(backend), load)


if __name__ == "__main__":
    _serve(sys.argv[1])
