"""OpenVINO on a CPU, compiled for float32."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from fluid_onnx.graph.element_types import INT64, is_bfloat16
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import Model, Node
from fluid_onnx.targets.common_limits import (
    NO_ANTIALIASING,
    NO_FLOAT64,
    NO_HALF_ROUNDING,
    NO_OPEN_RANK,
    OPSETS,
    lacks,
    tensors_of,
)
from fluid_onnx.targets.lowering import constant_steps, float_quantisers, loop_forms, packed_lists, recurrence
from fluid_onnx.targets.onnxruntime import LIGHTEN_CONVOLUTIONS, NEEDED_PASSES, ONNXRUNTIME
from fluid_onnx.targets.openvino import (
    control_faults,
    empty_constants,
    exact_division,
    fused_layers,
    integer_sums,
    narrow_weights,
    operator_faults,
    shared_steps,
)
from fluid_onnx.targets.shortcomings import Limit, Nodes, Workaround
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.target import Target

_IN_FLOAT32 = (
    "ArgMax",
    "ArgMin",
    "Einsum",
    "Gemm",
    "MatMul",
    "Pow",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceSum",
)
_NEED_EVERY_BIT = ("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Mod", "TopK", "Unique")


def _needs_64_bits(node: Node, survey: Survey) -> bool:
    matters = node.op_type in _NEED_EVERY_BIT or not survey.outputs.isdisjoint(node.outputs)
    tensors = tensors_of(node) if node.op_type in _NEED_EVERY_BIT else node.outputs
    return matters and any(value.dtype == INT64 and value in survey.large_integers for value in tensors)


def _may_round_integers(node: Node, survey: Survey) -> bool:
    """An extreme that only becomes a float32 is rounded in Paddle too."""
    is_rounded_anyway = node.op_type in ("ReduceMax", "ReduceMin") and node.outputs[0] in survey.only_made_float32
    return node.input(0) in survey.integers_beyond_float32 and not is_rounded_anyway


def _has_open_kernel(node: Node, survey: Survey) -> bool:
    return node.input(1).size is None


def _rounds_to_bfloat16(node: Node, survey: Survey) -> bool:
    return is_bfloat16(node.attrs["to"])


def _advice(model: Model, survey: Survey, path: Path) -> list[str]:
    notes = ['Compile it with {"INFERENCE_PRECISION_HINT": "f32"}: on some processors OpenVINO takes 16 bits.']
    for name, value in zip(model.input_names, model.graph.inputs, strict=True):
        if value.dtype == INT64 and value in survey.large_integers:
            notes.append(f"OpenVINO holds int64 in 32 bits, so the numbers in '{name}' must fit in those.")
    return notes


_QUIRKS = ONNXRUNTIME.abilities.quirks - {Quirk.COARSE_FLOAT32_DFT} | {
    Quirk.HAS_ONLY_USUAL_CELLS,
    Quirk.QUANTISES_INEXACTLY,
}

OPENVINO = Target(
    name="openvino",
    title="OpenVINO",
    opsets=OPSETS,
    abilities=replace(ONNXRUNTIME.abilities, quirks=_QUIRKS),
    backend="openvino",
    passes_after={**NEEDED_PASSES, "merge_equal_constants": [LIGHTEN_CONVOLUTIONS]},
    workarounds=[
        packed_lists.WORKAROUND,
        *recurrence.WITHOUT_LENGTHS,
        Workaround.lowering(loop_forms.skip_idle_loop, ["Loop"], loop_forms.may_make_no_pass),
        constant_steps.WORKAROUND,
        *exact_division.WORKAROUNDS,
        integer_sums.WORKAROUND,
        *operator_faults.WORKAROUNDS,
        *control_faults.WORKAROUNDS,
        shared_steps.WORKAROUND,
    ],
    last_workarounds=[
        narrow_weights.WORKAROUND,
        float_quantisers.FOR_WEIGHTS,
        *fused_layers.WORKAROUNDS,
        operator_faults.LAST_WORKAROUND,
        control_faults.LAST_WORKAROUND,
        empty_constants.WORKAROUND,
    ],
    limits=[
        NO_OPEN_RANK,
        NO_FLOAT64,
        lacks(packed_lists.SEQUENCE_OPERATORS),
        Limit(Nodes(None, _needs_64_bits), "holds int64 in 32 bits, and these numbers may need more"),
        Limit(Nodes(_IN_FLOAT32, _may_round_integers), "takes {op} of integers in float32, which may round them"),
        NO_HALF_ROUNDING,
        NO_ANTIALIASING,
        Limit(Nodes(["Cast"], _rounds_to_bfloat16), "skips the model's rounding to bfloat16"),
        Limit(Nodes(["Conv", "ConvTranspose"], _has_open_kernel), "takes no kernel of dynamic size", True),
    ],
    refused_compression={"--int4": "OpenVINO gives other results for MatMulNBits. Use --int8"},
    advice=_advice,
)
