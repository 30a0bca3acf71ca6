"""No operator of Paddle's comes as a surprise: it has a maker, or a reason."""

import pytest

import fluid_onnx
from fluid.read.pir_signatures import signatures
from fluid_onnx.ops import node_maker
from fluid_onnx.translate.unconverted import REASONS
from tests.converting import linear_model


def test_each_operator_without_a_maker_has_one_reason():
    without_maker = {name.rstrip("_") for name, each in signatures().items() if each.type not in node_maker}
    assert sorted(name for names in REASONS.values() for name in names.split()) == sorted(without_maker)


def refusal(folder, operator):
    with pytest.raises(fluid_onnx.UnsupportedError) as caught:
        fluid_onnx.convert(linear_model(folder, (operator, {})), folder / "m.onnx")
    return str(caught.value)


def test_the_refusal_gives_the_reason(tmp_path):
    text = refusal(tmp_path, "hash")
    assert "hash x1: it needs a hash function" in text
    assert "--custom_ops" not in text


def test_the_refusal_of_a_custom_operator_names_the_flag(tmp_path):
    assert "--custom_ops" in refusal(tmp_path, "ms_deformable_attn")
