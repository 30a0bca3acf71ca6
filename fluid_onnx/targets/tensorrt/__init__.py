"""TensorRT 10, by the documents of its ONNX parser. No file has been run in it."""

from __future__ import annotations

from dataclasses import replace

from fluid_onnx.graph.builder import Abilities
from fluid_onnx.graph.kernels import KernelRow
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.targets.common_limits import OPSETS
from fluid_onnx.targets.narrow_forms import IntegerKernels, NarrowForms
from fluid_onnx.targets.onnxruntime import NEEDED_PASSES, ONNXRUNTIME
from fluid_onnx.targets.target import Target
from fluid_onnx.targets.tensorrt import parser_forms, parser_limits
from fluid_onnx.targets.tensorrt.trtexec import trtexec_advice

_NARROW_INTEGERS = str.maketrans("", "", "bBhH")  # NumPy's letters for 8 and 16 bits


def _without_narrow_integers(op_type: str, row: KernelRow) -> KernelRow:
    """So the builder computes in int32 what onnxruntime lacks for truth values."""
    if op_type in ("Cast", "DequantizeLinear", "QuantizeLinear"):
        return row
    return row._replace(
        current=row.current.translate(_NARROW_INTEGERS), portable=row.portable.translate(_NARROW_INTEGERS)
    )


_BASE = ONNXRUNTIME.abilities
_ROWS = {
    op_type: [_without_narrow_integers(op_type, row) for row in rows] for op_type, rows in _BASE.kernels.rows.items()
}
_QUIRKS = _BASE.quirks - {Quirk.COARSE_FLOAT32_DFT, Quirk.ROUNDS_INTEGER_SUMS} | {Quirk.LOOPS_KEEP_THEIR_SHAPES}
_KERNELS = IntegerKernels(are_symmetric=True, highest_weight=127, round_their_results=False)

TENSORRT = Target(
    name="tensorrt",
    title="TensorRT",
    opsets=OPSETS,
    abilities=Abilities(replace(_BASE.kernels, rows=_ROWS), _QUIRKS),
    backend="unfused",
    passes_after=NEEDED_PASSES,
    workarounds=parser_forms.WORKAROUNDS,
    limits=parser_limits.LIMITS,
    narrow_forms=NarrowForms(_KERNELS, widens_int8=False),
    refused_compression={
        "--int8": "TensorRT takes int8 only for layers that compute in it. Add --calibration, or use --fp16",
        "--int4": "TensorRT has no MatMulNBits. Use --fp16, or --int8 with --calibration",
    },
    advice=trtexec_advice,
)
