"""onnxruntime on a CPU, with its default optimisation."""

from __future__ import annotations

import json
from pathlib import Path

from fluid_onnx.graph.builder import Abilities
from fluid_onnx.graph.kernels import KernelRow, Kernels
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.passes import thin_layers, upsampling
from fluid_onnx.passes.pipeline import Pass, Purpose
from fluid_onnx.support.constants import FIRST_OPSET, LAST_OPSET
from fluid_onnx.targets.narrow_forms import CPU_KERNELS, NarrowForms
from fluid_onnx.targets.onnxruntime import fast_spellings, integer_kernels, older_releases
from fluid_onnx.targets.onnxruntime.channel_blocks import fill_channel_blocks
from fluid_onnx.targets.onnxruntime.float64_digits import keep_digits
from fluid_onnx.targets.onnxruntime.half_rounding import keep_half_rounding
from fluid_onnx.targets.onnxruntime.long_lists import chunk_long_lists
from fluid_onnx.targets.onnxruntime.small_sigmoids import spell_out_small_sigmoids
from fluid_onnx.targets.target import Target

_TABLE = json.loads(Path(__file__).with_name("kernels.json").read_text())

_KERNELS = Kernels(
    runtime="onnxruntime",
    rows={op_type: [KernelRow(*row) for row in rows] for op_type, rows in _TABLE.items()},
    takes_all_float16=True,
    # Sigmoid loses them near 0, and the others in steps that they take in float32.
    coarse_in_float64=frozenset({"LayerNormalization", "RMSNormalization", "RoiAlign", "Shrink", "Sigmoid"}),
    never_wrap=frozenset({"Pow", "ReduceProd"}),  # they go through floats
)

_OTHERS_QUIRKS = {
    Quirk.HAS_ONLY_USUAL_CELLS,
    Quirk.NO_MAX_ROI_POOL,
    Quirk.LOOPS_KEEP_THEIR_SHAPES,
    Quirk.QUANTISES_INEXACTLY,
}

# Other targets take these over, so that their files are right in onnxruntime too.
NEEDED_PASSES = {
    "drop_unseen_floors": [Pass("spell_out_small_sigmoids", spell_out_small_sigmoids)],
    "hoist_invariants": older_releases.PASSES,
    "unfold_copies": [Pass.of(keep_digits), Pass("keep_half_rounding", keep_half_rounding)],
}

# OpenVINO's kernels gain from these too.
LIGHTEN_CONVOLUTIONS = Pass.of_rules(
    "lighten_convolutions", [*upsampling.RULES, *thin_layers.RULES], Purpose.SPEED_IN_FLOAT32
)

ONNXRUNTIME = Target(
    name="onnxruntime",
    title="onnxruntime",
    opsets=range(FIRST_OPSET, LAST_OPSET + 1),
    abilities=Abilities(_KERNELS, quirks=frozenset(Quirk) - _OTHERS_QUIRKS),
    backend="onnxruntime",
    narrow_forms=NarrowForms(CPU_KERNELS, gathers_int8=True),
    passes_after={
        **NEEDED_PASSES,
        "merge_equal_constants": [
            LIGHTEN_CONVOLUTIONS,
            Pass.of_rules("respell_for_cpu", fast_spellings.RULES, Purpose.SPEED_IN_FLOAT32),
            Pass("fill_channel_blocks", fill_channel_blocks, Purpose.SPEED_IN_FLOAT32),
            Pass.of_rules("keep_integer_kernels_exact", integer_kernels.RULES),
            Pass("chunk_long_lists", chunk_long_lists),
        ],
    },
)
