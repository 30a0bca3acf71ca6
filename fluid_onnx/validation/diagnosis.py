"""Put what a trace found into words: the operator that is wrong, or else where rounding grew."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from fluid.program import Operator, origin_of
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.running.onnx_file import describe_node, origins, reads
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.inner_faults import InnerFault
from fluid_onnx.validation.rounding import OF_PRECISION, OF_TYPE
from fluid_onnx.validation.tracing import Trace
from fluid_onnx.validation.verdict import Diagnosis, Kind, OperatorDetails, TensorComparison

_MAGNIFIED = 10


def tensors_of(trace: Trace) -> list[TensorComparison]:
    return [
        TensorComparison(name, origin_of(checkpoint.writer), measure.shape, measure.error, measure.own.error)
        for (name, checkpoint), measure in zip(trace.checkpoints.items(), trace.measures.values(), strict=True)
        if checkpoint.nodes or measure.error  # A constant that is right says nothing.
    ]


def jump(trace: Trace, wrong: Sequence[Checkpoint], inner: InnerFault | None = None) -> Diagnosis:
    """`inner` is the place within the first one's loop or branch, if that is known."""
    first = wrong[0]
    measure = trace.measures[first.tensor]
    explanation = "The error jumps here: given Paddle's own inputs, these nodes compute something else."
    if not first.nodes:
        nodes = first.ports.file.model.graph.node
        readers = dict.fromkeys(label for node in nodes if first.tensor in reads(node) for label in origins(node)[:1])
        explanation = f"The file holds another value than Paddle's, for {', '.join(readers) or 'an output'}."
    if first.suspects[0].blocks:
        explanation += " The fault lies in this operator's blocks, or in how it runs them."
    if measure.own.error == math.inf:
        explanation += f" The result differs in a NaN, or is not {measure.dtype}{list(measure.shape)} as Paddle's is."
    later = list(dict.fromkeys(origin_of(checkpoint.suspects[0]) for checkpoint in wrong))[1:]
    found = _describe("jump", trace, first, explanation, later)
    if not inner:
        return found
    return dataclasses.replace(
        found,
        explanation=f"Given Paddle's own inputs to {origin_of(inner.within)}, all agrees until these nodes.",
        operator=details_of(inner.suspects[0]),
        merged_with=[origin_of(other) for other in inner.suspects[1:] if other.inputs],
        nodes=[describe_node(node) for node in inner.nodes],
        within=origin_of(inner.within),
        loop_pass=inner.loop_pass,
    )


def drift(trace: Trace) -> Diagnosis | None:
    """For a trace in which no operator is wrong."""
    tipped = set(trace.tipped())
    for name, checkpoint in trace.checkpoints.items():
        if checkpoint in tipped:
            break  # Shapes may differ from here on.
        if trace.measures[name].error == math.inf and checkpoint.ports.file.precision:
            explanation = "No operator is wrong, but this one's result is beyond the range of the export's precision."
            return _describe("drift", trace, checkpoint, explanation)
    steps = {
        name: measure.own.error or 0
        for name, measure in trace.measures.items()
        if not trace.checkpoints[name].chooses or trace.checkpoints[name].suspects[0].blocks
    }
    if not any(steps.values()):
        return None
    largest = max(steps, key=steps.__getitem__)
    explanation = (
        f"No operator is wrong: rounding adds up over {len(steps)} tensors, and none adds more than "
        f"{steps[largest]:.1e}, which this one does.{_first_to_magnify(trace)}"
    )
    return _describe("drift", trace, trace.checkpoints[largest], explanation)


def tie(trace: Trace, choice: Checkpoint) -> Diagnosis:
    explanation = (
        "No operator is wrong. This one makes a choice, and chooses otherwise than Paddle, but the error before it or "
        "after it is too large to call that a tie."
    )
    return _describe("tie", trace, choice, explanation)


def details_of(operator: Operator) -> OperatorDetails:
    return OperatorDetails(
        name=origin_of(operator),
        type=operator.saved_type,
        index=operator.index,
        inputs=operator.inputs,
        outputs=operator.outputs,
        attributes=operator.attrs,
        layer=operator.layer if operator.layer.strip("/") else "",
        source=operator.source,
    )


def _first_to_magnify(trace: Trace) -> str:
    for name, checkpoint in trace.checkpoints.items():
        error = trace.measures[name].error or 0
        rounding = OF_PRECISION.get(checkpoint.ports.file.precision or "", OF_TYPE[FLOAT32])
        if error > _MAGNIFIED * max(rounding, trace.error_before(checkpoint)):
            return f" {origin_of(checkpoint.writer)} is right, but magnifies the error before it to {error:.1e}."
    return ""


def _describe(
    kind: Kind, trace: Trace, checkpoint: Checkpoint, explanation: str, later: Sequence[str] = ()
) -> Diagnosis:
    operator, *others = checkpoint.suspects
    measure = trace.measures[checkpoint.tensor]
    return Diagnosis(
        kind,
        explanation,
        details_of(operator),
        checkpoint.tensor,
        # Operators without inputs are PIR's spelling of attributes.
        merged_with=[origin_of(other) for other in others if other.inputs],
        nodes=[describe_node(node) for node in checkpoint.nodes],
        error_before=None if measure.error is None else trace.error_before(checkpoint),
        error_after=measure.error,
        own_error=measure.own.error,
        later=list(later),
    )
