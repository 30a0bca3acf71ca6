"""Rows that belong to the images of a batch. Fluid splits them by offsets (LoD), later releases by counts."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Size, Value
from fluid_onnx.variables.bindings import Ragged


def image_offsets(operator: Operator, scope: Scope, slot: str) -> Value:
    """Where each image's rows of that input begin, however the operator was told."""
    counts, offsets = scope.optional(operator, "RoisNum"), scope.optional(operator, "RoisLod")
    if counts is not None:
        return seq.offsets_of(scope, seq.integers(scope, counts))
    return seq.sequence_input(operator, scope, slot)[1][-1] if offsets is None else seq.integers(scope, offsets)


def count_by_image(scope: Scope, images: Value, batch: Size) -> Value:
    """How many rows each image has, given the image of each row."""
    is_own = scope.Equal(seq.column(scope, seq.indices(scope, batch)), seq.with_spare_row(scope, images, -1))
    return scope.reduce("ReduceSum", scope.cast(is_own, INT32), [1])


def with_offsets(scope: Scope, rows: Value, counts: Value, *, is_sequence: bool = True) -> Ragged:
    return Ragged(rows, (seq.offsets_of(scope, counts),) if is_sequence else ())


def top(scope: Scope, scores: Value, limit: int) -> list[Value]:
    """The best scores along the last axis, in order, and their places. A negative limit takes all."""
    size = scope.dim(scores, -1)
    count = size if limit < 0 else scope.minimum(size, limit)
    if size == 0:  # ONNX does not let TopK be asked for none
        return [scores, scope.full(scope.dims(scores), 0, INT64)]
    results = scope.node("TopK", [scores, scope.vector([count])], 2, axis=-1)
    return [scope.assume(result, [*scores.dims[:-1], count]) for result in results]


def best_of_each_image(scope: Scope, scores: Value, counts: Value, limit: int) -> tuple[Value, Value]:
    """The places of each image's best rows, best first, and how many those are. Rows come image by image."""
    if counts.shape == (1,):
        places = top(scope, scores, limit)[1]
    else:
        longest = seq.longest_of(scope, scope.cast(counts, INT64))
        rows = seq.padded_rows(scope, seq.offsets_of(scope, counts), longest)
        order = top(scope, scope.Gather(seq.with_spare_row(scope, scores, -np.inf), rows), limit)[1]
        places = seq.flat(scope, scope.GatherElements(rows, order, axis=1))
        places = scope.Gather(places, seq.where(scope, places > -1))
    return places, counts if limit < 0 else scope.minimum(counts, limit)


def order_of(scope: Scope, keys: Value) -> Value:
    """The places that sort a vector upwards. Ties stay as they were, even where TopK is not stable."""
    count = scope.dim(keys, 0)
    return seq.ranked(scope, keys * count + seq.indices(scope, count), largest=False)[1]
