"""The dnn module of OpenCV 5, on a CPU."""

from __future__ import annotations

from dataclasses import replace

from fluid_onnx.graph.builder import RANDOM
from fluid_onnx.graph.inference import BROADCASTING
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import Node
from fluid_onnx.targets.common_limits import NO_ANTIALIASING, NO_FLOAT64, NO_HALF_ROUNDING, OPSETS, lacks, uses_float64
from fluid_onnx.targets.lowering import constant_steps, float_quantisers, loop_forms, packed_lists, recurrence
from fluid_onnx.targets.magnitudes import MOVES
from fluid_onnx.targets.onnxruntime import NEEDED_PASSES, ONNXRUNTIME
from fluid_onnx.targets.opencv import buffers, empty_tensors, partial_operators
from fluid_onnx.targets.shortcomings import Limit, Nodes, Workaround
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.target import Target

_MISSING = {*RANDOM, *packed_lists.SEQUENCE_OPERATORS, "Col2Im", "DeformConv", "MaxRoiPool", "ReverseSequence", "STFT"}
_EXACT_IN_FLOAT64 = {
    *MOVES,
    *BROADCASTING,
    "Cast",
    "ConstantOfShape",
    "CumSum",
    "If",
    "Loop",
    "MatMul",
    "Shape",
    "Size",
} - {
    "Pow",
    "PRelu",
}


def _loses_float64(node: Node, survey: Survey) -> bool:
    return node.op_type not in _EXACT_IN_FLOAT64 and uses_float64(node, survey)


def _takes_a_diagonal(node: Node, survey: Survey) -> bool:
    operands = node.attrs["equation"].partition("->")[0].replace(".", "").split(",")
    return any(len(set(labels)) < len(labels) for labels in operands)


def _gives_indices_of_no_image(node: Node, survey: Survey) -> bool:
    return len(node.outputs) > 1 and len(node.input(0).shape or ()) != 4


_QUIRKS = ONNXRUNTIME.abilities.quirks - {Quirk.COARSE_FLOAT32_DFT} | {
    Quirk.HAS_ONLY_USUAL_CELLS,
    Quirk.NO_MAX_ROI_POOL,
}

OPENCV = Target(
    name="opencv",
    title="OpenCV",
    opsets=OPSETS,
    abilities=replace(ONNXRUNTIME.abilities, quirks=_QUIRKS),
    backend="opencv",
    passes_after=NEEDED_PASSES,
    workarounds=[
        packed_lists.WORKAROUND,
        *recurrence.WITHOUT_LENGTHS,
        constant_steps.WORKAROUND,
        float_quantisers.FOR_ACTIVATIONS,
        *partial_operators.WORKAROUNDS,
        *empty_tensors.WORKAROUNDS,
        Workaround.lowering(loop_forms.skip_idle_loop, ["Loop"]),
    ],
    last_workarounds=[float_quantisers.FOR_WEIGHTS, partial_operators.LAST_WORKAROUND, buffers.WORKAROUND],
    limits=[
        lacks(_MISSING),
        NO_HALF_ROUNDING,
        NO_ANTIALIASING,
        replace(NO_FLOAT64, nodes=Nodes(None, _loses_float64)),
        Limit(Nodes(["Einsum"], _takes_a_diagonal), "crashes on an Einsum that takes a diagonal"),
        Limit(
            Nodes(["MaxPool"], _gives_indices_of_no_image), "gives the indices of max pooling only in two dimensions"
        ),
    ],
)
