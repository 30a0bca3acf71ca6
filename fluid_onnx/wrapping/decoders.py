"""Nodes that turn a network's scores into its answer. running/answers.py does the same in NumPy."""

from __future__ import annotations

from fluid_onnx.errors import UsageError
from fluid_onnx.graph.element_types import INT64, is_float
from fluid_onnx.graph.opsets import OpsetBuilder
from fluid_onnx.graph.values import Value


def top_k(builder: OpsetBuilder, scores: Value, count: int) -> dict[str, Value]:
    _require(scores, 2, "top_k", "[batch, classes]")
    best, ids = builder.node("TopK", [scores, builder.vector([builder.minimum(builder.dim(scores, 1), count)])], 2)
    return {"class_ids": ids, "scores": best}


def mask(builder: OpsetBuilder, scores: Value) -> Value:
    if not is_float(scores.dtype) and len(scores.shape or ()) == 3:  # The model has taken the argmax itself.
        return builder.cast(scores, INT64)
    _require(scores, 4, "mask", "[batch, classes, height, width]")
    if scores.dims[1] == 1:
        raise UsageError("--with_postprocessing mask picks the best of several classes, but the model scores only one.")
    return builder.ArgMax(scores, axis=1, keepdims=0)


def ctc(builder: OpsetBuilder, scores: Value) -> dict[str, Value]:
    """Each step's best class, without repeats and blanks, moved to the left and padded with the blank, which is 0."""
    _require(scores, 3, "ctc", "[batch, steps, classes]")
    best = builder.ArgMax(scores, axis=2, keepdims=0)
    shifted = builder.pad(best, [0, 1], [0, 0])
    previous = builder.assume(builder.slice(shifted, [1], [0], [-1]), best.dims)
    kept = builder.cast((best > 0) & ~builder.Equal(best, previous), INT64)
    # Whatever is dropped goes to a spare first column, as a 0.
    columns = builder.CumSum(kept, 1) * kept
    moved = builder.ScatterElements(shifted * 0, columns, best * kept, axis=1)
    ids = builder.assume(builder.slice(moved, [1], [1], [builder.dim(shifted, 1)]), best.dims)

    weights = builder.cast(kept, scores.dtype)
    total = builder.reduce("ReduceSum", builder.reduce("ReduceMax", scores, [2]) * weights, [1])
    lengths = builder.reduce("ReduceSum", kept, [1])
    mean = total / builder.maximum(builder.cast(lengths, scores.dtype), 1)
    return {"character_ids": ids, "lengths": lengths, "scores": mean}


def _require(scores: Value, rank: int, decoder: str, wanted: str) -> None:
    if not is_float(scores.dtype) or len(scores.shape or ()) != rank:
        raise UsageError(
            f"--with_postprocessing {decoder} takes scores as {wanted}, "
            f"but the model's output is {scores.dtype}{list(scores.shape or ())}."
        )
