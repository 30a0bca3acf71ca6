"""The generated tables, against the installed Paddle."""

import json
from pathlib import Path

import pytest

import fluid
from fluid.eras import defaults_of
from fluid.pir_signatures import signatures

paddle = pytest.importorskip("paddle")

from extras.tables import paddle_signatures, pir_headers, pir_overrides  # noqa: E402

# Operators that gained slots or attributes after 2.6, or whose Fluid form spells them in a way of its own.
EXTENDED = """adadelta adam adamw arange argsort assign_value block_multihead_attention coalesce_tensor cumprod
    dequantize_linear dgc_momentum fused_adam fused_rotary_position_embedding hash histogram kldiv_loss lamb
    max_pool2d_with_index max_pool3d_with_index merged_adam nanmedian quantize_linear read_file repeat_interleave
    repeat_interleave_with_tensor_index rmsprop round thresholded_relu top_p_sampling truncated_gaussian_random
    weight_dequantize weight_only_linear weight_quantize"""


@pytest.fixture(scope="module")
def generated():
    return paddle_signatures.generate()


@pytest.mark.parametrize(("position", "name"), [(0, "pir_signatures.json"), (1, "defaults.json")])
def test_the_table_is_what_the_installed_paddle_gives(generated, position, name):
    committed = json.loads(Path(fluid.__file__).with_name(name).read_text())
    assert committed == generated[position], "run: python -m extras.tables.paddle_signatures"


def test_every_other_operator_matches_fluid_in_all_its_names(generated):
    assert sorted(generated[2]) == EXTENDED.split()


def test_every_override_joins_a_name_of_pir_to_one_of_fluid():
    headers = pir_headers.read_headers()
    for name, renames in pir_overrides.RENAMES.items():
        forms = [form for form in (name, f"{name}_") if form in headers]
        pir_names = {word for form in forms for part in vars(headers[form]).values() for word in part}
        counterpart = paddle_signatures.FLUID[signatures()[forms[0]].type]
        fluid_names = {"", "values", *(word for part in counterpart.values() for word in part)}
        for old, new in (pair.split("=") for pair in renames.replace("->", "").split()):
            assert old in pir_names and new in fluid_names, f"{name}: {old}={new}"


def test_no_two_operands_or_results_share_a_slot():
    for name, signature in signatures().items():
        for slots in (signature.inputs, signature.outputs):
            assert len(set(slots)) == len(slots), name


def test_the_headers_agree_with_live_operations():
    headers, program = pir_headers.read_headers(), paddle.static.Program()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program):
        x = paddle.static.data("x", [2, 3, 4, 4])
        x = paddle.nn.functional.interpolate(paddle.nn.functional.avg_pool2d(x, 2), scale_factor=2)
        x = paddle.nn.functional.dropout(paddle.expand(x, [2, 3, 4, 4]).clip(0, 1))
        paddle.topk(paddle.where(x > 0, x, x.cumsum(1))[:, 1:], 2)
    operations = [op for op in program.global_block().ops if op.name().removeprefix("pd_op.") in headers]
    assert len(operations) > 10
    for op in operations:
        header = headers[op.name().removeprefix("pd_op.")]
        assert (header.operands, header.results) == (op.get_input_names(), op.get_output_names())


@pytest.mark.parametrize(
    ("operator", "attribute", "default"),
    [
        ("round", "decimals", 0),
        ("repeat_interleave", "output_size", -1),
        ("conv2d", "fuse_relu", False),
        ("hard_swish", "threshold", 6),
        ("pool2d", "exclusive", True),
    ],
)
def test_defaults_are_merged_from_every_era(operator, attribute, default):
    assert defaults_of(operator, (2, 6, 2))[attribute] == default
