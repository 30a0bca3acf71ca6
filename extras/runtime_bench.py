"""Exports recorded cases and runs them in each runtime, for `runtimes.py`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

import fluid_onnx
from extras.cases import Arrays, Case, Run, largest_error, matches
from fluid.run import runner
from fluid.run.worker import Tensor, Worker, WorkerError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import BACKENDS
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.validation.obstacles import first_failing_node, plain_cause

TIMEOUT = 120
OLD = "old onnxruntime"
# That Python has neither onnx nor this project.
OLD_SERVER = """
import runpy, sys, onnxruntime
def load(request):
    session = onnxruntime.InferenceSession(request["path"], providers=["CPUExecutionProvider"])
    def run(feed):
        results = session.run(None, {name: data for name, (data, _) in feed.items()})
        return {output.name: (result, []) for output, result in zip(session.get_outputs(), results)}
    return run
runpy.run_path(sys.argv[1])["serve"](lambda: onnxruntime.__version__, load)
"""


class Verdict(NamedTuple):
    passed: bool
    brief: str  # for the table
    detail: str = ""


class Bench(ExitStack):
    def __init__(self, scratch: Path, old_python: str | None) -> None:
        super().__init__()
        self.scratch = scratch
        self.runtimes = {name: self.enter_context(Runtime(name, TIMEOUT)) for name in BACKENDS}
        self.old = Worker([old_python, "-c", OLD_SERVER, runner.__file__], TIMEOUT) if old_python else None
        if self.old:
            self.callback(self.old.close)

    def export(self, case: Case, name: str, **options: Any) -> Path:
        return fluid_onnx.convert(case.model, self.scratch / f"{name}.onnx", **options).path

    def run(self, runtime: str, path: Path, feed: Arrays) -> list[np.ndarray]:
        file = OnnxFile(path, self.scratch)
        feed = {name: feed[name] for name in file.inputs}
        if self.old and runtime == OLD:
            results = self.old.run({name: Tensor(array, []) for name, array in feed.items()}, path=str(path))
            return [results[name].data for name in file.outputs]
        arrays = self.runtimes[runtime].run(path, feed)
        return [arrays[name] for name in file.outputs]

    def judge(self, runtime: str, path: Path, runs: list[Run]) -> Verdict:
        for feed, want in runs:
            try:
                got = self.run(runtime, path, feed)
            except WorkerError as error:
                return Verdict(False, self._obstacle(runtime, path, feed, error), plain_cause(error))
            if not matches(got, want):
                shapes = [[list(array.shape) for array in arrays] for arrays in (got, want)]
                detail = f"error {largest_error(got, want):.2g}, shapes {shapes[0]} for {shapes[1]}"
                return Verdict(False, "**wrong**", detail)
        return Verdict(True, "yes")

    def _obstacle(self, runtime: str, path: Path, feed: Arrays, error: WorkerError) -> str:
        if runtime == OLD or error.stage == "hang":
            return f"no ({error.stage})"
        file = OnnxFile(path, self.scratch)
        position = first_failing_node(self.runtimes[runtime], file, {name: feed[name] for name in file.inputs})
        return "no" if position is None else f"no: `{file.model.graph.node[position].op_type}`"


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def op_types(path: Path) -> list[str]:
    return [node.op_type for graph in graphs_in(onnx.load(path).graph) for node in graph.node]


def with_true_halves(path: Path) -> Path:
    """A copy that rounds every float16 tensor, as a GPU does.

    On a CPU, onnxruntime keeps float32 between nodes, which hides overflow. It cannot do so through a sequence.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    first = "rounding/first"
    model.graph.initializer.append(helper.make_tensor(first, onnx.TensorProto.INT64, [], [0]))
    for graph in reversed(list(graphs_in(model.graph))):
        halves = {
            value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
        }
        nodes = []
        for node in graph.node:
            nodes.append(node)
            for index, name in enumerate(node.output):
                if name in halves:
                    node.output[index] = f"{name}/exact"
                    nodes.append(helper.make_node("SequenceConstruct", [f"{name}/exact"], [f"{name}/held"]))
                    nodes.append(helper.make_node("SequenceAt", [f"{name}/held", first], [name]))
        del graph.node[:]
        graph.node.extend(nodes)
    onnx.save(model, path.with_stem("rounded"))
    return path.with_stem("rounded")
