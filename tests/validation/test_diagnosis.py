"""Faults planted at a known operator are found there."""

import hashlib
import json
import re

import pytest
from onnx import helper

from fluid.read.load import load_program
from fluid_onnx import OutputError, UsageError, ValidationError
from fluid_onnx.api.validating import validate_with
from fluid_onnx.ops import node_maker
from fluid_onnx.running import backends
from fluid_onnx.validation.settings import ValidationOptions
from tests.harness import floats, weight
from tests.validating import RELEASES, live, network, shared_paddle

PRODUCTS = ("mul", "matmul_v2")
# For each network: the operator types to spoil, and which of them.
TARGETS = {
    "convolutional": (("conv2d",), 1),
    "transformer": (PRODUCTS, 1),
    "sequence": (("gru", "rnn"), 0),
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", TARGETS)
def test_a_spoilt_weight_is_traced_and_reproduced(name, release, tmp_path):
    export = network(release, name, tmp_path)
    assert export.validate().passed
    types, number = TARGETS[name]
    operator = export.operator(*types, number=number)
    export.scale_weight(operator)

    folder = tmp_path / "reproducer"
    result = export.validate(reproducer=folder)
    diagnosis = result.diagnosis
    assert not result.passed
    assert (diagnosis.kind, diagnosis.operator.index) == ("jump", operator.index)
    assert diagnosis.error_before < 1e-5 < 1e-3 < diagnosis.error_after
    assert any(node.startswith(diagnosis.operator.name + "/") for node in diagnosis.nodes)
    assert not diagnosis.later
    assert f"First operator that differs: {operator.saved_type} (operator {operator.index})" in str(result)

    part = load_program(folder)
    assert part.format == export.program.format
    assert operator.type in [each.type for each in part.block.operators]
    assert len(part.block.operators) < len(export.program.block.operators)
    options = ValidationOptions(data=folder / "inputs.npz")
    assert validate_with(shared_paddle(), folder, None, options).passed
    assert not validate_with(shared_paddle(), folder, folder / "model.onnx", options).passed


@pytest.mark.parametrize("release", RELEASES)
def test_a_wrong_maker_is_found(release, tmp_path, monkeypatch):
    def softmax_op(operator, scope):
        operator.attr("axis", -1)
        return scope.Softmax(scope.inputs(operator, "X")[0], axis=0)

    monkeypatch.setitem(node_maker, "softmax", softmax_op)
    export = network(release, "transformer", tmp_path)
    diagnosis = export.validate().diagnosis
    assert diagnosis.operator.index == export.operator("softmax").index
    assert ("MultiHeadAttention" in diagnosis.operator.layer) == (release == "3")


def test_every_fault_is_listed_and_external_weights_are_read(tmp_path):
    export = network("2.6.2", "convolutional", tmp_path)
    first, second = export.operator("conv2d"), export.operator("matmul_v2")
    export.scale_weight(second)
    export.scale_weight(first, 1.001, save_as_external_data=True, size_threshold=200)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.operator.index, diagnosis.later) == (first.index, [f"matmul_v2.{second.index}"])


def test_the_parts_of_a_vector_and_equal_values_are_compared(paddle, tmp_path):
    def split(x):
        left, right = paddle.split(paddle.exp(x) + paddle.exp(x), 2, axis=1)
        return left * right

    result = live(split, tmp_path, x=floats((2, 3), 4)).validate(report=tmp_path / "report.html")
    assert sum(tensor.operator.startswith("split") for tensor in result.tensors) == 2
    assert max(tensor.error for tensor in result.tensors) < 1e-5


def test_each_value_of_an_overwritten_variable_is_compared(tmp_path):
    result = network("1.8.5", "overwritten", tmp_path).validate(report=tmp_path / "report.html")
    assert sum("@" in tensor.name for tensor in result.tensors) >= 2
    assert max(tensor.error for tensor in result.tensors) < 1e-5


def test_rounding_is_not_called_a_fault(paddle, tmp_path):
    def large(x):
        for _ in range(3):
            x = paddle.matmul(paddle.tanh(x), weight(64, 64))
        return x * 1000

    export = live(large, tmp_path, x=floats((2, 3), 64))
    assert re.fullmatch(r".* achieves [0-4]-decimal precision\. The rest is rounding\.", export.validate().verdict)
    strict = export.validate(expected_decimal=5)
    assert (strict.passed, strict.diagnosis.kind) == (False, "drift")
    assert "5 decimals are beyond float32" in str(strict)
    assert export.validate(rtol=1e-4).verdict == "The exported model is within a relative error of 0.0001."


def test_an_operator_that_magnifies_rounding_is_named(paddle, tmp_path):
    export = live(lambda x: paddle.sin(paddle.exp(x) * 200), tmp_path, x=floats((2, 3), 4))
    export.scale_weight(export.operator("scale"), 1 + 5e-7)
    assert export.validate().passed
    diagnosis = export.validate(expected_decimal=5).diagnosis
    assert diagnosis.kind == "drift"
    assert re.search(r"sin\.\d+ is right, but magnifies", diagnosis.explanation)


def test_a_runtime_s_wrong_optimisation_is_blamed_on_it(tmp_path, monkeypatch):
    load = backends.load

    def load_badly(*arguments, optimise):
        run = load(*arguments, optimise=optimise)
        return lambda feed: {name: array * (1.5 if optimise else 1) for name, array in run(feed).items()}

    monkeypatch.setattr(backends, "load", load_badly)
    result = network("2.6.2", "convolutional", tmp_path).validate(report=tmp_path / "report.html")
    assert (result.passed, result.diagnosis.kind, result.diagnosis.operator) == (False, "runtime", None)
    assert "The fault is in the runtime" in str(result)
    assert "The fault is in the runtime" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shift", [-30, 14])
def test_a_fault_is_found_behind_outputs_that_hide_it(shift, paddle, tmp_path):
    def saturated(x):
        return paddle.nn.functional.sigmoid(paddle.tanh(paddle.matmul(x, weight(4, 4))) + shift)

    export = live(saturated, tmp_path, x=floats((2, 3), 4))
    result = export.validate()
    assert result.passed
    assert re.search(r"(?s)proves little.*no operator differs", str(result))
    export.scale_weight(export.operator("matmul_v2"))
    result = export.validate()
    assert max(output.absolute_error for run in result.runs for output in run.outputs) < 1e-6
    assert (result.passed, result.diagnosis.operator.type) == (False, "matmul")
    chosen = export.validate(expected_decimal=5)
    assert (chosen.passed, chosen.diagnosis.operator.type) == (False, "matmul")
    assert "differs from Paddle inside" in chosen.verdict


def test_a_fault_is_found_behind_labels_that_it_leaves_alone(paddle, tmp_path):
    export = live(lambda x: paddle.argmax(paddle.matmul(x, weight(4, 4)), 1), tmp_path, x=floats((2, 3), 4))
    assert export.validate().passed
    export.scale_weight(export.operator("matmul_v2"))
    result = export.validate()
    assert (result.passed, result.runs[0].passed, result.diagnosis.operator.type) == (False, True, "matmul")


def test_the_export_of_a_like_model_is_called_that(paddle, tmp_path):
    sine = live(lambda x: paddle.sin(x), tmp_path / "sine", x=floats((2, 3), 4))
    cosine = live(lambda x: paddle.cos(x), tmp_path / "cosine", x=floats((2, 3), 4))
    assert "was not exported from" in str(validate_with(shared_paddle(), sine.model, cosine.onnx, ValidationOptions()))


def test_a_wrong_shape_is_traced_from_the_node_that_trips_on_it(paddle, tmp_path):
    export = live(lambda x: paddle.sin(x) + paddle.cos(x), tmp_path, x=floats((2, 3), 4))

    def repeat_rows(model):
        node = next(node for node in model.graph.node if node.op_type == "Sin")
        node.op_type = "Concat"
        node.input.append("x")
        node.attribute.append(helper.make_attribute("axis", 0))

    export.edit(repeat_rows)
    with pytest.raises(ValidationError, match=r"(?s)stops at the node add.*First operator that differs: sin"):
        export.validate()


def test_the_report_stands_alone_and_keeps_a_model_s_text_as_text(paddle, tmp_path):
    name = "<script>x</script>\x1b"
    export = live(lambda **x: paddle.exp(paddle.matmul(x[name], weight(4, 4))), tmp_path, **{name: floats((2, 3), 4)})
    export.scale_weight(export.operator("matmul_v2"))
    result = export.validate(report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|src=|href=\"[^#]|url\(|\x1b", page)
    assert "\x1b" not in str(result)
    assert page.count("<circle") == len(result.tensors) == 2
    assert page.count('<line class="mark"') == 1
    lead = page[: page.index("<h2>")]
    assert result.verdict in lead
    assert hashlib.sha256(export.onnx.read_bytes()).hexdigest() in lead
    assert hashlib.sha256(export.program.path.read_bytes()).hexdigest() in lead
    assert "worst sample" in lead
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["diagnosis"]["operator"]["type"] == "matmul"


def test_the_reproducer_and_the_report_overwrite_nothing_else(tmp_path):
    export = network("2.6.2", "convolutional", tmp_path)
    with pytest.raises(UsageError, match="new or empty folder"):
        export.validate(reproducer=export.model)
    with pytest.raises(OutputError, match="would overwrite"):
        export.validate(report=export.onnx)
    export.edit(lambda model: None, save_as_external_data=True, size_threshold=200, location="weights.bin")
    with pytest.raises(OutputError, match="would overwrite"):
        export.validate(report=tmp_path / "weights.bin")
    assert "no reproducer" in str(export.validate(reproducer=tmp_path / "new"))
    assert not (tmp_path / "new").exists()


def test_a_tensor_that_another_tool_has_misnamed_is_no_fault(tmp_path):
    export = network("2.6.2", "convolutional", tmp_path)
    convolution, norm = export.operator("conv2d", number=1), export.operator("batch_norm")
    renamed = {norm.outputs["Y"][0]: convolution.outputs["Output"][0]}

    def keep_the_convolution_s_name(model):
        assert any(name in renamed for node in model.graph.node for name in node.output)
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]

    export.edit(keep_the_convolution_s_name)
    assert export.validate().passed
    product = export.operator("matmul_v2")
    export.scale_weight(product, 1.001)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.operator.index, diagnosis.later) == (product.index, [])
