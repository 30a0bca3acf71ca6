"""What the tests of conversion share."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

from fluid_onnx.cli import main
from tests.tiny_models import WEIGHTS, add_op, add_var, combined, linear_desc, write

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "extras" / "recognize_digits_conv.inference.model"
TAGGER = ROOT / "extras" / "tagger.inference.model"
X = np.array([[1, 2], [-3, 0.5]], "float32")
Y = X @ WEIGHTS["w"] + WEIGHTS["b"]


def linear_model(folder, *steps):
    """y = x @ w + b, then each step, an operator's type and attributes, in turn. The last writes the output z."""
    message = linear_desc()
    block = message.blocks[0]
    if steps:
        del block.ops[-1]
        names = ["y", *(f"step{index}" for index in range(len(steps) - 1)), "z"]
        for (kind, attrs), source, target in zip(steps, names, names[1:], strict=False):
            add_var(block, target)
            add_op(block, kind, {"X": source}, {"Out": target}, **attrs)
        add_op(block, "fetch", {"X": "z"}, {"Out": "fetch"}, col=0)
    return write(folder / "model", {"m.pdmodel": message, "m.pdiparams": combined()})


def run(path, **feed):
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(None, feed)


def command(capsys, *words):
    """Run `fluid-onnx` in this process. Return its status, and what it printed on each stream."""
    try:
        status = main([str(word) for word in words])
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=ROOT, timeout=300, **options)


def node_types(graph):
    counts = Counter(node.op_type for node in graph.node)
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return sum(map(node_types, inner), counts)


def shape_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
