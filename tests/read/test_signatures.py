"""The generated tables, against the installed Paddle."""

import json
from pathlib import Path

import pytest

import fluid
from fluid.read.desc import program_desc_class
from fluid.read.eras import defaults_of
from fluid.read.pir import read_pir
from fluid.read.pir_signatures import signatures
from tests.tiny_models import add_op, add_var

paddle = pytest.importorskip("paddle")

from extras.tables import paddle_signatures, pir_headers, pir_overrides  # noqa: E402
from extras.tables.describe_operators import describe_operators  # noqa: E402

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
    committed = json.loads((Path(fluid.__file__).with_name("read") / name).read_text())
    assert committed == generated[position], "run: python -m extras.tables.paddle_signatures"


def test_every_other_operator_matches_fluid_in_all_its_names(generated):
    assert sorted(generated[2]) == EXTENDED.split()


def test_every_override_joins_a_name_of_pir_to_one_of_fluid():
    headers, operators = pir_headers.read_headers(), describe_operators() | paddle_signatures.FLUID
    for name, renames in pir_overrides.RENAMES.items():
        forms = [form for form in (name, f"{name}_") if form in headers]
        pir_names = {word for form in forms for part in vars(headers[form]).values() for word in part}
        counterpart = operators[signatures()[forms[0]].type]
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


# Operators whose slots are told apart by an override, or differ in order between the formats.
EASILY_SWAPPED = """affine_grid atan2 batch_norm bilinear_interp_v2 box_coder complex conv2d_transpose deformable_conv
    eigh generate_proposals_v2 group_norm huber_loss layer_norm linspace log_loss lookup_table_v2 matrix_nms
    multiclass_nms3 prior_box psroi_pool put_along_axis roi_align roi_pool scatter take_along_axis unique
    viterbi_decode where"""
ATTRIBUTE_FIELDS = {0: ("i", 1), 1: ("f", 1), 2: ("s", "NCHW"), 3: ("ints", [1]), 4: ("floats", [1]), 6: ("b", True)}


def lone_operator(kind):
    """A protobuf program of one operator, whose variables are named after their slots."""
    proto = paddle.base.framework.OpProtoHolder.instance().get_op_proto(kind)
    known = {slot for each in signatures().values() if each.type == kind for slot in each.inputs + each.outputs}
    inputs = {slot.name: f"in_{slot.name}" for slot in proto.inputs if slot.name in known}
    outputs = {slot.name: f"out_{slot.name}" for slot in proto.outputs}
    message = program_desc_class()()
    block = message.blocks.add(idx=0, parent_idx=-1)
    for name in ["feed", "fetch", *inputs.values(), *outputs.values()]:
        add_var(block, name, (2, 3))
    for column, name in enumerate(inputs.values()):
        add_op(block, "feed", {"X": "feed"}, {"Out": name}, col=column)
    op = add_op(block, kind, inputs, outputs)
    for attr in proto.attrs:
        if attr.type in ATTRIBUTE_FIELDS and not attr.name.startswith(("op_", "use_mkldnn", "use_onednn")):
            field, value = ATTRIBUTE_FIELDS[attr.type]
            op.attrs.add(name=attr.name, type=attr.type, **{field: value})
    for column, name in enumerate(outputs.values()):
        add_op(block, "fetch", {"X": name}, {"Out": "fetch"}, col=column)
    return message.SerializeToString(), inputs, outputs


@pytest.mark.parametrize("kind", EASILY_SWAPPED.split())
def test_the_table_undoes_paddles_own_translation(tmp_path, kind):
    data, inputs, outputs = lone_operator(kind)
    translated = paddle.pir.translate_to_pir(paddle.base.core.ProgramDesc(data))
    paddle.base.core.serialize_pir_program(translated, str(tmp_path / "m.json"))
    draft = read_pir((tmp_path / "m.json").read_bytes())
    (operator,) = [operator for operator in draft.block.operators if operator.type == kind]
    assert operator.inputs == {slot: [name] for slot, name in inputs.items()}
    assert operator.outputs == {slot: [draft.outputs()[name]] for slot, name in outputs.items()}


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
