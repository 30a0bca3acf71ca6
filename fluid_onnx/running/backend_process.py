"""A backend whose every failure, a crash included, is a `WorkerError`. Run as a module, it serves one."""

from __future__ import annotations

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

if TYPE_CHECKING:
    from fluid.run.runner import Message, Model


class Runtime:
    def __init__(self, backend: str, timeout: float) -> None:
        self.name = backend
        self.backend = backends.named(backend)
        self._timeout = timeout
        self._worker = None
        if not self.backend.can_be_stopped:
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
            raise ValidationError(
                f"{self.name} did not start: {str(error).removeprefix('ValidationError: ')}"
            ) from None

    def run(self, path: Path, feed: Mapping[str, np.ndarray], *, optimise: bool = True) -> backends.Arrays:
        if self._worker:
            tensors = {name: Tensor(array, []) for name, array in feed.items()}
            return {name: tensor.data for name, tensor in self._worker.run(tensors, path=str(path.absolute())).items()}
        stage: Stage = "load"
        try:
            run = backends.load(self.name, path, self._timeout, optimise=optimise)
            stage = "run"
            return run(feed)
        except Exception as error:  # onnxruntime's exceptions have no base of their own.
            raise WorkerError("hang" if isinstance(error, TimeoutError) else stage, str(error)) from None


def _serve(backend: str) -> None:
    def load(request: Message) -> Model:
        run = backends.load(backend, request["path"])
        return lambda feed: {
            name: (array, []) for name, array in run({name: data for name, (data, _) in feed.items()}).items()
        }

    runner.serve(lambda: backends.version(backend), load)


if __name__ == "__main__":
    _serve(sys.argv[1])
