"""onnxruntime-web with WebGPU. Its plain WebAssembly build runs the default file."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path

from fluid_onnx.graph.element_types import FLOAT32, INT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import Model, Node, Value
from fluid_onnx.targets.common_limits import NO_ANTIALIASING, OPSETS, tensors_of
from fluid_onnx.targets.lowering import float_quantisers, loop_forms, recurrence, spellings
from fluid_onnx.targets.onnxruntime import NEEDED_PASSES, ONNXRUNTIME
from fluid_onnx.targets.shortcomings import Limit, Nodes, Workaround
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.target import Target
from fluid_onnx.targets.web import shader_faults, shader_spellings
from fluid_onnx.targets.web.webgpu_kernels import is_on_gpu

MOST_STEPS = 256  # of a recurrent layer that is written out
MOST_WRITTEN_OUT = 8192  # nodes in place of one loop
# The WebGPU build has no others, even on the CPU.
_TYPES_OF_THE_BUILD = ("bool", "float16", "float32", "int8", "int32", "int64", "uint8", "uint32", "uint64")


def _has_few_steps(node: Node, survey: Survey) -> bool:
    """And is of the kind that `recur_in_a_loop` covers."""
    x = node.input(0)
    is_plain = node.optional(7) is None and "activation_alpha" not in node.attrs
    return is_plain and x.dtype == FLOAT32 and isinstance(x.dims[0], int) and 0 < x.dims[0] <= MOST_STEPS


def _is_short_and_flat(loop: Node, survey: Survey) -> bool:
    (body,) = loop.subgraphs()
    is_flat = not any(node.domain or node.subgraphs() or node.outputs[0].is_sequence for node in body.nodes)
    carries_tensors = not any(value.is_sequence for value in body.reads())
    passes = loop_forms.fixed_passes(loop) or 0
    return is_flat and carries_tensors and 0 < passes * len(body.nodes) <= MOST_WRITTEN_OUT


def _on_cpu(model: Model) -> list[Node]:
    """Less those that are folded as the file loads, and those that work on sizes, which are on the CPU anyway."""
    from_sizes: set[Value] = set()
    found = []
    for node in model.graph.nodes:
        reads_data = any(value is not None and not value.is_const and value not in from_sizes for value in node.inputs)
        is_folded = all(value is None or value.is_const for value in node.inputs) and not node.subgraphs()
        gives_sizes = all(value.dtype == INT64 or (value.size or 2) == 1 for value in node.outputs)
        if node.op_type == "Shape" or is_folded or (gives_sizes and not reads_data and not node.subgraphs()):
            from_sizes.update(node.outputs)
        elif not is_on_gpu(node, model.opset):
            found.append(node)
    return found


def _advice(model: Model, survey: Survey, path: Path) -> list[str]:
    nodes = _on_cpu(model)
    if not nodes:
        return ["WebGPU has a kernel for every node that works on the data."]
    counts = Counter(node.op_type for node in nodes)
    first = {node.op_type: node.origins[0] for node in reversed(nodes) if node.origins}
    kinds = [f"{op_type} x{count} (from {first.get(op_type, 'an output')})" for op_type, count in counts.items()]
    notes = [f"With WebGPU, these nodes fall back to the CPU: {', '.join(kinds)}."]
    if any(node.op_type in recurrence.RECURRENT and isinstance(node.input(0).dims[0], str) for node in nodes):
        notes.append("With --input_shape, recurrent layers are written out step by step, and stay on the GPU.")
    return notes


def _has_other_types(node: Node, survey: Survey) -> bool:
    return any(value.dtype.name not in _TYPES_OF_THE_BUILD for value in tensors_of(node))


_QUIRKS = ONNXRUNTIME.abilities.quirks - {Quirk.COARSE_FLOAT32_DFT} | {Quirk.QUANTISES_INEXACTLY}
_FOR_WEBASSEMBLY = "For WebAssembly, leave --target out"

WEB = Target(
    name="web",
    title="onnxruntime-web",
    opsets=OPSETS,
    abilities=replace(ONNXRUNTIME.abilities, quirks=_QUIRKS),
    backend="web",
    passes_after=NEEDED_PASSES,
    workarounds=[
        *shader_faults.WORKAROUNDS,
        Workaround.lowering(spellings.transform_by_matrix, ["DFT"]),
    ],
    tunings=[
        Workaround.lowering(recurrence.recur_in_a_loop, recurrence.RECURRENT, _has_few_steps),
        Workaround.lowering(loop_forms.write_out_loop, ["Loop"], _is_short_and_flat),
        *shader_spellings.WORKAROUNDS,
    ],
    last_workarounds=[float_quantisers.FOR_WEIGHTS],
    limits=[
        NO_ANTIALIASING,
        Limit(Nodes(None, _has_other_types), f"cannot load {{op}} of this type for WebGPU. {_FOR_WEBASSEMBLY}"),
    ],
    refused_compression={"--int4": f"its products are not proved with WebGPU. Use --int8. {_FOR_WEBASSEMBLY}"},
    advice=_advice,
)
