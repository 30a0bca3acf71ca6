"""Beam search. Its two levels of offsets group prefixes by source sentence, and candidates by prefix."""

from __future__ import annotations

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.makers.control.lists import array_input
from fluid_onnx.makers.sequence.offsets import (
    column,
    count_of,
    flat,
    indices,
    lengths_of,
    offsets_of,
    owners_of,
    ranked,
    row_offsets,
    sequence_input,
    spans,
    where,
    with_spare_row,
)
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import NOT_NEGATIVE, Numbers, Tensors


def _by_source_and_score(scope: Scope, sources: Value, scores: Value) -> Value:
    """The order that sorts by source, and within each puts the best score first."""
    order = ranked(scope, scores)[1]
    return scope.Gather(order, ranked(scope, scope.Gather(sources, order), largest=False)[1])


@register("beam_search", needs={"level": NOT_NEGATIVE})
def beam_search_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    (scores, lod), ids = sequence_input(operator, scope, "scores", nested=True), scope.optional(operator, "ids")
    last_ids, last_scores = (column(scope, flat(scope, x)) for x in scope.inputs(operator, "pre_ids", "pre_scores"))
    beam, end = operator.attr("beam_size"), operator.attr("end_id")
    Numbers(most=len(lod) - 1).check("level", operator.attr("level"))
    sources, scores = row_offsets(scope, lod[operator.attr("level") :]), scope.Flatten(scores)
    if not operator.attr("is_accumulated"):
        scores = scope.assume(last_scores + scope.Log(scores), scores.dims)
    prefixes, width = scope.dim(scores, 0), scope.minimum(scope.dim(scores, 1), beam)
    scores, words = scope.node("TopK", [scores, scope.vector([width])], 2)
    words = words if ids is None else scope.GatherElements(scope.Flatten(ids), words, axis=1)
    # A prefix that has ended has one candidate: to end again, at the same score.
    ended = scope.Equal(last_ids, end)
    scores, words = flat(scope, scope.Where(ended, last_scores, scores)), flat(scope, scope.Where(ended, end, words))
    # Backwards, as the later prefix wins a tie.
    grid = scope.flip(column(scope, indices(scope, prefixes)), [0]) * width + indices(scope, width)
    is_candidate = scope.flip(~ended | (indices(scope, width) < 1), [0])
    candidates = scope.Gather(flat(scope, grid), where(scope, flat(scope, is_candidate)))
    source_of = scope.Gather(owners_of(scope, sources, prefixes), candidates // width)
    order = _by_source_and_score(scope, source_of, scope.Gather(scores, candidates))
    candidates, source_of = scope.Gather(candidates, order), scope.Gather(source_of, order)
    groups = scope.Gather(offsets_of(scope, scope.Where(flat(scope, ended), scope.constant(1), width)), sources)
    is_best = indices(scope, scope.dim(order, 0)) - scope.Gather(groups, source_of) < beam
    # A source is dropped once all its best candidates had already ended.
    goes_on = is_best & ~scope.Gather(flat(scope, ended), candidates // width)
    is_alive = lengths_of(scope, scope.Gather(offsets_of(scope, goes_on), groups)) > 0
    flags = scope.cast(is_best & scope.Gather(is_alive, source_of), INT64)
    kept = scope.ScatterElements(scope.full(scope.dims(scores), 0, INT64), candidates, flags)
    chosen = where(scope, kept)
    result_lod = (sources, scope.Gather(offsets_of(scope, kept), indices(scope, prefixes + 1) * width))
    return {
        "selected_ids": Ragged(column(scope, scope.Gather(words, chosen)), result_lod),
        "selected_scores": Ragged(column(scope, scope.Gather(scores, chosen)), result_lod),
        "parent_idx": Ragged(scope.cast(chosen // width, INT32), ()),
    }


@register("beam_search_decode", ignores={"beam_size"}, opset=13)
def beam_search_decode_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    array = array_input(operator, scope, "Ids")
    steps, first, everything = array.length(scope), array.read(scope, scope.constant(0)), array.flattened(scope)
    if len(everything.lod) != 2:
        raise UnsupportedError("the ids of every step must have two levels of offsets (LoD)")
    ids, scores = (
        flat(scope, everything.rows),
        flat(scope, array_input(operator, scope, "Scores").concatenated(scope, 0)),
    )
    # The prefixes of each step are the candidates of the step before. Those of the first lead to -1.
    parents = scope.maximum(owners_of(scope, everything.lod[1]) - count_of(scope, first.lod[1]), -1)
    parents = with_spare_row(scope, parents, -1)

    # Each source's sentences end at the last step that has candidates for it.
    sources, cells = count_of(scope, first.lod[0]), row_offsets(scope, everything.lod)
    counts = lengths_of(scope, cells)
    filled = scope.Where(
        counts > 0, indices(scope, scope.dim(counts, 0)), indices(scope, scope.dim(counts, 0)) % sources
    )
    final = scope.reduce("ReduceMax", scope.reshape(filled, [-1, sources]), [0])
    ends, by_source = spans(scope, scope.Gather(cells, final), scope.Gather(counts, final))
    ends = scope.Gather(ends, _by_source_and_score(scope, owners_of(scope, by_source), scope.Gather(scores, ends)))

    def back(_: Value, carried: list[Value]) -> Step:
        return Step([scope.Gather(parents, carried[0])], carried)

    paths = scope.transpose(scope.flip(scope.loop(back, [ends], count=steps)[1], [0]), [1, 0])
    is_word = ~scope.Equal(scope.Gather(ids, paths), operator.attr("end_id")) | scope.Equal(paths, column(scope, ends))
    kept = scope.cast(is_word & (paths > -1), INT64)
    chosen = scope.Gather(flat(scope, paths), where(scope, flat(scope, kept)))
    lod = (by_source, offsets_of(scope, scope.reduce("ReduceSum", kept, [1])))
    return {
        "SentenceIds": Ragged(scope.Gather(ids, chosen), lod),
        "SentenceScores": Ragged(scope.Gather(scores, chosen), lod),
    }


@register("gather_tree", needs={"Ids": Tensors(rank=3)})
def gather_tree_op(operator: Operator, scope: Scope) -> Value:
    ids, parents = scope.inputs(operator, "Ids", "Parents")
    steps, batch, beam = scope.dims(ids)
    parents = scope.flip(scope.cast(parents, INT64), [0])

    def back(index: Value, carried: list[Value]) -> Step:
        return Step([scope.GatherElements(scope.Gather(parents, index), carried[0], axis=1)], carried)

    beams = scope.loop(back, [scope.expand(indices(scope, beam), [batch, beam])], count=steps)[1]
    return scope.GatherElements(ids, scope.reshape(scope.flip(beams, [0]), [steps, batch, beam]), axis=2)
