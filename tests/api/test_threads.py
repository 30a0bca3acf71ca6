"""Each conversion owns its makers, however many run at once."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import fluid_onnx
from fluid_onnx.ops import node_maker
from tests.converting import linear_model

THREADS = 8
SAMPLE = Path(__file__).parents[2] / "extras" / "recognize_digits_mlp.inference.model"
PLUGIN = """
from fluid_onnx.ops import node_maker, register

builtin = node_maker["relu"]


@register("relu")
def relu_op(operator, scope):
    return scope.{}(builtin(operator, scope))
"""


@pytest.fixture
def eager_switching():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


def test_conversions_in_threads_get_their_own_makers(eager_switching, monkeypatch, rounds, tmp_path):
    model = linear_model(tmp_path, ("relu", {}))
    for name, op_type in (("as_file", "Sin"), ("as_module_in_threads", "Cos")):
        (tmp_path / f"{name}.py").write_text(PLUGIN.format(op_type))
    monkeypatch.syspath_prepend(tmp_path)
    choices = [([], []), ([tmp_path / "as_file.py"], ["Sin"]), ([], []), (["as_module_in_threads"], ["Cos"])]
    builtin = node_maker["relu"]

    def nodes_after_the_layer(number):
        plugins, _ = choices[number % len(choices)]
        result = fluid_onnx.convert(model, tmp_path / f"{number}.onnx", plugins=plugins)
        return [node.op_type for node in onnx.load(result.path).graph.node][1:]

    numbers = range(10 * rounds)
    with ThreadPoolExecutor(THREADS) as pool:
        found = list(pool.map(nodes_after_the_layer, numbers))
    assert found == [["Relu", *choices[number % len(choices)][1]] for number in numbers]
    assert node_maker["relu"] is builtin


def test_quantising_in_threads_leaves_the_program_s_logging_alone(eager_switching, caplog, tmp_path):
    def quantise(number):
        fluid_onnx.convert(SAMPLE, tmp_path / f"{number}.onnx", int8=True)
        logging.warning("done")

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(quantise, range(THREADS)))
    assert caplog.messages == ["done"] * THREADS
    assert len({path.read_bytes() for path in tmp_path.glob("*.onnx")}) == 1
