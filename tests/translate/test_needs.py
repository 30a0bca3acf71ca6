"""Each general check refuses a damaged operator with its file, its name and the cause."""

import pytest

import fluid_onnx
from fluid.read.desc import program_desc_class
from tests.converting import linear_model
from tests.tiny_models import add_op

LIST_OF_INTEGERS = 3  # an attribute's type in the protobuf format
LOWEST_INT32 = -(2**31)


def refusal(model, operator_type):
    with pytest.raises((fluid_onnx.ModelError, fluid_onnx.UnsupportedError)) as raised:
        fluid_onnx.convert(model, model.parent / "out.onnx")
    message = str(raised.value)
    assert message.startswith(f"{model / 'm.pdmodel'}: ")
    assert operator_type in message
    return message


def model_of(folder, *steps):
    """A linear model, then the steps. Each is an operator's type, its attributes, and its inputs by slot."""
    model = linear_model(folder, *((operator_type, {}) for operator_type, _, _ in steps))
    path = model / "m.pdmodel"
    message = program_desc_class().FromString(path.read_bytes())
    for op, (operator_type, attrs, inputs) in zip(message.blocks[0].ops[-1 - len(steps) : -1], steps, strict=True):
        lists = {name: value for name, value in attrs.items() if isinstance(value, list)}
        others = {name: value for name, value in attrs.items() if name not in lists}
        outputs = {"Out": op.outputs[0].arguments[0]}
        op.CopyFrom(add_op(type(message.blocks[0])(), operator_type, inputs, outputs, **others))
        for name, numbers in lists.items():
            op.attrs.add(name=name, type=LIST_OF_INTEGERS, ints=numbers)
    path.write_bytes(message.SerializeToString())
    return model


@pytest.mark.parametrize(
    ("operator_type", "attrs", "cause"),
    [
        ("pool2d", {"ksize": [2, 2], "pooling_type": "max"}, "must have rank 3 or more"),
        ("bitwise_not", {}, "must hold integers or booleans"),
        ("maxout", {"groups": 0}, "its attribute 'groups' is 0, but must be above 0"),
        ("pad2d", {"paddings": [1, 1, 1]}, "has the length 3, but must have the length 4"),
        ("transpose2", {"axis": [0, 0]}, "[0, 0] is not an order of the axes"),
        ("transpose2", {}, "the attribute 'axis' is missing"),
        ("einsum", {"equation": "ij->j"}, "the input 'Operands' is missing"),
        ("while", {}, "do not fit its values"),
    ],
)
def test_an_operator_that_falls_short(tmp_path, operator_type, attrs, cause):
    assert cause in refusal(model_of(tmp_path, (operator_type, attrs, {"X": "y"})), operator_type)


@pytest.mark.parametrize(
    ("operator_type", "attrs", "inputs", "cause"),
    [
        ("elementwise_add", {"axis": LOWEST_INT32}, {"X": "y", "Y": "b"}, "more than 32 axes"),
        ("scale", {}, {"X": "y", "ScaleTensor": "w"}, "where one number belongs"),
    ],
)
def test_an_argument_that_no_model_has(tmp_path, operator_type, attrs, inputs, cause):
    assert cause in refusal(model_of(tmp_path, (operator_type, attrs, inputs)), operator_type)


@pytest.mark.parametrize(
    ("shape", "step", "cause"),
    [
        ([1], ("gather", {}, {"X": "w", "Index": "step0"}), "the index 7 is out of range for the size 2"),
        ([0], ("reshape2", {"shape": [2]}, {"X": "step0"}), "an empty tensor cannot fill that shape"),
    ],
)
def test_constants_that_cannot_be_folded(tmp_path, shape, step, cause):
    sevens = ("fill_constant", {"shape": shape, "value": 7.0, "dtype": 3}, {})
    assert cause in refusal(model_of(tmp_path, sevens, step), step[0])
