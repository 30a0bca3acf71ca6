"""Writes trial copies of a model to a scratch folder, and runs them in onnxruntime."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Model, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.running import backends
from fluid_onnx.running.backends import Arrays
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.serialise import serialise
from fluid_onnx.write.writer import write_with_external_data

TIMEOUT = 300  # seconds for one run: rounding may keep a loop from ending

Run = Callable[[Arrays], list[np.ndarray]]


class Bench:
    def __init__(self, model: Model, builder: ControlBuilder, scratch: Path) -> None:
        """`model` is the export in float32. It stays as it is."""
        self.model, self.builder = model, builder
        self._scratch = scratch / "trials"
        self._numbers = itertools.count()

    def with_model(self, model: Model, builder: ControlBuilder) -> Bench:
        return Bench(model, builder, self._scratch.with_name("other"))

    def write(self, copy: Model) -> Path:
        """It replaces the trials before it, but for files that Windows keeps because they are still loaded."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        path = self._scratch / f"{next(self._numbers)}.onnx"
        write_with_external_data(serialise(copy), Destination(path, path.with_suffix(".data")))
        return path

    def load(self, copy: Model, results: Sequence[Value], *, threads: int = 0) -> Run:
        """A function that gives these values of the copy, which it uses up. A runtime's exceptions pass through."""
        copy.graph.outputs = list(results)
        prune(copy.graph)
        path = self.write(replace(copy, output_names=[f"trial/result.{place}" for place in range(len(results))]))
        run = backends.load(backends.ONNXRUNTIME.name, path, TIMEOUT, threads=threads)
        return lambda sample: list(run(sample).values())
