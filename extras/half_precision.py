"""Measure `--fp16` on a network of each kind: its error against Paddle, and its size.

    python extras/half_precision.py

The networks are those of networks.py. This needs the extra `validate`.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import onnx
from onnx import helper

import fluid_onnx
from extras.cases import Case, build_cases, largest_error
from fluid_onnx.running import backends
from fluid_onnx.running.onnx_file import graphs_within


def with_true_halves(path: Path) -> Path:
    """A copy that rounds every float16 tensor, as a GPU does.

    On a CPU, onnxruntime keeps float32 between nodes, which hides overflow. It cannot do so through a sequence.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    first = "rounding/first"
    model.graph.initializer.append(helper.make_tensor(first, onnx.TensorProto.INT64, [], [0]))
    for graph in reversed(list(graphs_within(model.graph))):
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


def row(case: Case, scratch: Path) -> str:
    """The error is the worse of two runs: as onnxruntime runs the file, and with every half tensor rounded."""
    whole = fluid_onnx.convert(case.model, scratch / "whole.onnx")
    half = fluid_onnx.convert(case.model, scratch / "half.onnx", fp16=True)
    errors = []
    for path in (half.path, with_true_halves(half.path)):
        run = backends.load(backends.DEFAULT_BACKEND, path)
        errors += [largest_error(list(run(feed).values()), expected) for feed, expected in case.runs()]
    return f"| {case.title} | {max(errors):.0e} | {half.size / whole.size:.0%} |"


def main() -> None:
    print("| Network | Error | Size |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        for case in build_cases(Path(scratch, "cases")):
            print(row(case, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
