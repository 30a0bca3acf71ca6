"""The reader of PIR programs, on files from the installed Paddle and on hand-made ones."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fluid.errors import ModelError
from fluid.read import limits
from fluid.read.load import load_program
from tests.tiny_models import combined, linear_pir, pir_op, pir_region, pir_value, write

paddle = pytest.importorskip("paddle")


@pytest.fixture
def load(tmp_path):
    return lambda *extra, **options: load_program(
        write(tmp_path, {"m.json": linear_pir(*extra, **options), "m.pdiparams": combined()})
    )


@pytest.fixture
def saved(tmp_path):
    def save_and_load(network, *shapes, **options):
        specs = [paddle.static.InputSpec(shape, name=name) for shape, name in zip(shapes, "xy", strict=False)]
        paddle.jit.save(paddle.jit.to_static(network, specs, full_graph=True), str(tmp_path / "m"), **options)
        return load_program(tmp_path)

    return save_and_load


def by_type(program):
    return {operator.type: operator for operator in program.block.walk()}


class Network(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = paddle.nn.Conv2D(2, 3, 3)
        self.norm = paddle.nn.BatchNorm2D(3)
        self.lstm = paddle.nn.LSTM(4, 2)

    def forward(self, x):
        pooled = paddle.nn.functional.max_pool2d(self.norm(self.conv(x)), [2, 3])
        return self.lstm(pooled.flatten(2))[0].mean(axis=1, keepdim=True)


@pytest.mark.parametrize("separate", [False, True])
def test_a_network_is_read_in_fluids_words(saved, separate):
    network = Network()
    network.eval()
    for parameter in network.norm.parameters():
        parameter.set_value(paddle.rand([3]))
    program = saved(network, [None, 2, 6, 8], separate_parameters=separate)
    operators = by_type(program)
    assert (program.format, program.inputs, len(program.outputs)) == ("pir", ["x"], 1)
    assert operators["conv2d"].layer.startswith("/Conv2D")
    assert (operators["pool2d"].attr("ksize"), list(operators["pool2d"].inputs)) == ([2, 3], ["X"])
    assert operators["reduce_mean"].attrs == {"dim": [1], "keep_dim": True}
    assert operators["reduce_mean"].saved_type == "mean"

    norm, layer = operators["batch_norm"], network.norm
    slots = {"Mean": layer._mean, "Variance": layer._variance, "Scale": layer.weight, "Bias": layer.bias}
    for slot, tensor in slots.items():
        np.testing.assert_array_equal(program.variables[norm.inputs[slot][0]].stored.load(), tensor.numpy())
    assert norm.attr("data_layout") == "NCHW"
    assert norm.outputs["Y"] != norm.inputs["X"]
    rnn = operators["rnn"]
    assert {slot: len(names) for slot, names in rnn.inputs.items()} == {"Input": 1, "PreState": 2, "WeightList": 4}


def split_and_join(x):
    first, second = paddle.split(x, 2, axis=1)
    return paddle.concat([second, first], axis=-1).reshape([paddle.shape(x)[0], -1]).astype("int32")


def test_vectors_dissolve_and_computed_attributes_stay_operands(saved):
    operators = by_type(saved(split_and_join, [None, 4]))
    split, concat = operators["split"], operators["concat"]
    assert split.attrs == {"num": 2, "axis": 1}
    assert (concat.inputs, concat.attrs) == ({"X": split.outputs["Out"][::-1]}, {"axis": -1})
    assert "shape" in operators["reshape2"].inputs
    assert operators["cast"].attrs == {"out_dtype": 2}


def loop_and_branch(x):
    steps, i = paddle.tensor.create_array("float32"), paddle.zeros([1], "int64")

    def step(i, x):
        paddle.tensor.array_write(x, i, steps)
        return i + 1, paddle.static.nn.cond(x.sum() > 0, lambda: x - 1, lambda: x * 2)

    paddle.static.nn.while_loop(lambda i, x: i < 3, step, [i, x])
    return paddle.tensor.array_read(steps, paddle.ones([1], "int64"))


def test_control_flow(saved):
    program = saved(loop_and_branch, [2])
    operators = by_type(program)
    loop, branch, array = operators["pd_op.while"], operators["if"], operators["create_array"].outputs["Out"]
    (body,) = loop.blocks
    assert len(body.arguments) == len(loop.inputs["X"]) == len(loop.outputs["Out"]) == len(body.results) - 1
    assert [block.results for block in branch.blocks] == [block.operators[-1].outputs["Out"] for block in branch.blocks]
    assert operators["write_to_array"].outputs == {"Out": array}
    assert operators["read_from_array"].inputs["X"] == array
    assert program.variables[array[0]].kind == "array"


def full(number, value, dtype="float32"):
    attrs = {"shape": ("1.a_intarray", [1]), "value": ("0.a_f64", value), "dtype": ("1.a_dtype", dtype)}
    return pir_op("1.full", [], [number], **attrs)


def test_a_constant_operand_is_rounded_to_its_type_and_its_producer_dropped(load):
    program = load(full(6, 0.1), pir_op("1.scale", [5, 6], [7]), fetched=7)
    assert [(operator.type, operator.index) for operator in program.block.operators] == [
        ("matmul_v2", 3),
        ("elementwise_add", 4),
        ("scale", 6),
    ]
    assert program.block.operators[-1].attrs == {"scale": float(np.float32(0.1))}
    assert (program.outputs, program.saved_operator_count) == ({"y": "scale_7"}, 8)


def test_a_constant_that_something_else_reads_is_kept(load):
    operators = by_type(load(full(6, 2.0), pir_op("1.scale", [5, 6], [7]), fetched=6))
    assert (operators["scale"].attr("scale"), operators["fill_constant"].attr("value")) == (2, 2)


def test_an_overwritten_constant_stays_an_operand(load):
    operators = by_type(load(full(6, 2.0), pir_op("1.exp_", [6], [7]), pir_op("1.scale", [5, 6], [8])))
    assert operators["exp"].outputs["Out"] == operators["scale"].inputs["scale"] == ["full_6"]


@pytest.mark.parametrize(("tag", "operands"), [("1.add_", [4, 5]), ("1.assign_out_", [5, 4]), ("1.where_", [3, 4, 5])])
def test_an_operator_in_place_writes_its_operands_variable(load, tag, operands):
    program = load(pir_op(tag, operands, [6]), fetched=6)
    assert program.block.operators[-1].outputs == {"Out": ["matmul_4"]}
    assert program.outputs == {"y": "matmul_4"}


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("3.mine", "mine"), ("1.novel", "novel"), ("3.relu", "pd_op.relu"), ("1.mul", "pd_op.mul"), ("3.if", "pd_op.if")],
)
def test_an_unknown_operator_never_passes_for_a_known_one(load, tag, expected):
    operator = load(pir_op(tag, [4, 5], [6, 7], alpha=2)).block.operators[-1]
    assert (operator.type, operator.saved_type, operator.attrs) == (expected, tag[2:], {"alpha": 2})
    assert (operator.inputs, len(operator.outputs["Out"])) == ({"X": ["matmul_4", "add_5"]}, 2)


def test_names_are_kept_apart(load):
    program = load(pir_op("1.data", [], [6], name="w"), pir_op("1.data", [], [7], name="add_5"))
    assert program.inputs == ["x", "w", "add_5"]
    assert program.block.operators[0].inputs["Y"] == ["w_1"]
    assert (program.variables["w_1"].stored.shape, program.variables["w"].stored) == ((2, 3), None)
    assert program.outputs == {"y": "add_5_1"}


def test_numbers_that_are_not_finite(load):
    values = [{"#": "0.a_f32", "VD": word} for word in ("INF", "-INF", "NaN", "NAN")]
    decoded = load(pir_op("3.mine", values=("0.a_array", values))).block.operators[-1].attr("values")
    np.testing.assert_array_equal(decoded, [math.inf, -math.inf, math.nan, math.nan])


@pytest.mark.parametrize(("version", "release"), [(1, (3, 0, 0)), (4, (3, 3, 0))])
def test_file_versions(load, version, release):
    assert load(version=version).release == release


def test_a_later_file_version_is_refused(load):
    with pytest.raises(ModelError, match=r"m\.json: it has PIR file version 5.*Upgrade fluid-onnx"):
        load(version=5)


def branch(*operations):
    return pir_op("1.if", [5]) | {"regions": [pir_region(list(operations)), pir_region([])]}


def nested(depth):
    return branch(nested(depth - 1)) if depth else branch()


@pytest.mark.parametrize(
    ("extra", "text"),
    [
        ([pir_op("1.relu", [77], [6])], "value 77 is used, but nothing before it defines it, in operation 5"),
        ([branch(pir_op("1.relu", [5], [6])), pir_op("1.relu", [6], [7])], "value 6 is used"),
        ([pir_op("1.relu", [5], [4])], "value 4 is defined twice"),
        ([pir_op("1.relu", [4, 5], [6])], "2 operands and 1 results, where Paddle has 1 and 1"),
        ([branch(pir_op("2.yield", [5]))], "do not fit its values"),
        ([nested(limits.MAX_NESTING)], "nested deeper than the limit"),
        ([pir_op("1.data", [], [pir_value(6, element="f8e5m2")], name="z")], "input 'z' has the type 'float8"),
        ([pir_op("1.data", [], [6], name="x")], "two inputs are called 'x'"),
        ([pir_op("1.sgd_", [1], [6])], "training program"),
    ],
)
def test_a_bad_program_is_refused(load, extra, text):
    with pytest.raises(ModelError, match=f"m.json: .*{text}"):
        load(*extra)


@pytest.mark.parametrize("limit", ["MAX_OPERATORS", "MAX_OPERANDS"])
def test_a_program_past_a_limit_is_refused(load, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ModelError, match="than the limit of 3"):
        load()


def test_reading_imports_neither_protobuf_nor_paddle(load):
    script = (
        f"import sys; from fluid.read.load import load_program; load_program({str(load().path)!r}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2])
    assert not {"google.protobuf", "paddle", "onnx"} & set(modules.split())
