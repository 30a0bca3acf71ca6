"""From scores to labels: Viterbi's algorithm and CTC, and the edit distance that judges them."""

from __future__ import annotations

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT32, INT64
from fluid_onnx.makers.sequence.groups import FREE_ROWS, Group, map_steps
from fluid_onnx.makers.sequence.offsets import (
    column,
    flat,
    indices,
    integers,
    keep_rows,
    lengths_of,
    longest_of,
    padded_rows,
    places_of,
    row_offsets,
    sequence_input,
    with_spare_row,
)
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import MATRIX, Tensors

FREE_TRANSITIONS = 50_000  # Weighing this many on padding costs less than the steps of another group.


def _viterbi(
    scope: Scope, emissions: Value, lengths: Value, steps: Size, start: Value, transitions: Value, stop: Value
) -> tuple[Value, Value]:
    """From emissions of [steps, batch, tags]: each step's best score for each tag, and the best path's tags."""
    if emissions.rank != 3:
        raise UnsupportedError("its emissions are not one row of scores for each step")
    batch, tags = scope.dims(emissions)[1:]

    # With tags before the batch, a step needs no reshaping.
    by_tag = scope.transpose(emissions, [0, 2, 1])
    into = scope.transpose(transitions, [1, 0])
    moves = column(scope, into, 3)

    def forwards(index: Value, carried: list[Value]) -> Step:
        best = carried[0] + scope.Gather(by_tag, index)
        return Step([scope.reduce("ReduceMax", best + moves, [1])], [best])

    first = scope.expand(scope.reshape(start, [tags, 1]), [tags, batch])
    scores = scope.transpose(scope.loop(forwards, [first], count=steps)[1], [0, 2, 1])
    # Finding each predecessor on the way back costs less than keeping all of them. Stopping is one more tag.
    arrivals = scope.concat([into, scope.unsqueeze(stop, [0])], 0)
    last_first = scope.flip(scores, [0])
    steps_past_the_end = steps - lengths

    def backwards(index: Value, carried: list[Value]) -> Step:
        totals = scope.Gather(last_first, index) + scope.Gather(arrivals, carried[0])
        tag = scope.assume(scope.ArgMax(totals, axis=1, keepdims=0), [batch])
        return Step([scope.assume(scope.Where(index < steps_past_the_end, -1, tag), [batch])], [tag])

    return scores, scope.flip(scope.loop(backwards, [scope.full([batch], -1, INT64)], count=steps)[1], [0])


def _is_within(scope: Scope, lengths: Value, steps: Size) -> Value:
    return indices(scope, steps) < column(scope, lengths)


@register("crf_decoding", needs={"Transition": MATRIX})
def crf_decoding_op(operator: Operator, scope: Scope) -> Ragged:
    emissions, table = scope.inputs(operator, "Emission", "Transition")
    labels, lengths = scope.optional(operator, "Label"), scope.optional(operator, "Length")
    start, stop, transitions = scope.split(table, [1, 1, scope.dim(table, 1)], 0)

    def best_tags(padded: Value, lengths: Value) -> Value:
        return _viterbi(scope, padded, lengths, scope.dim(padded, 0), start, transitions, flat(scope, stop))[1]

    def judged(tags: Value) -> Value:
        return tags if labels is None else scope.cast(scope.Equal(tags, scope.reshape(labels, scope.dims(tags))), INT64)

    if lengths is not None:
        lengths = integers(scope, lengths)
        tags = scope.transpose(best_tags(scope.move_axis(emissions, 1, 0), lengths), [1, 0])
        return Ragged(scope.Where(_is_within(scope, lengths, scope.dim(tags, 1)), judged(tags), 0), ())

    def decode(group: Group) -> list[Value]:
        return [best_tags(scope.Gather(emissions, group.rows), group.lengths)]

    _, lod = sequence_input(operator, scope, "Emission")
    blank = scope.full([scope.dim(emissions, 0), 1], 0, INT64)
    free_rows = max(FREE_ROWS, FREE_TRANSITIONS // (table.size or FREE_TRANSITIONS))
    (tags,) = map_steps(scope, lod[0], decode, [blank], free_rows=free_rows)
    return Ragged(judged(tags), lod)


@register("viterbi_decode", needs={"Input": Tensors(rank=3)})
def viterbi_decode_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    emissions, transitions, lengths = scope.inputs(operator, "Input", "Transition", "Length")
    lengths = integers(scope, lengths)
    start = stop = scope.full([scope.dim(transitions, 0)], 0, transitions.dtype)
    if operator.attr("include_bos_eos_tag"):
        start, stop = scope.Gather(transitions, -1), scope.Gather(transitions, -2)
    steps = longest_of(scope, lengths)
    scores, tags = _viterbi(scope, scope.move_axis(emissions, 1, 0), lengths, steps, start, transitions, stop)
    ends = scope.stack([scope.maximum(lengths - 1, 0), indices(scope, scope.dim(emissions, 0))], 1)
    totals = scope.GatherND(scores, ends) + scope.Where(column(scope, lengths > 0), stop, 0)
    return {
        "Scores": scope.reduce("ReduceMax", totals, [1]),
        "Path": scope.Where(_is_within(scope, lengths, steps), scope.transpose(tags, [1, 0]), 0),
    }


@register("ctc_align")
def ctc_align_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    x, lod = scope.input(operator, "Input"), scope.lod(operator, "Input")
    tokens, filler = flat(scope, x), operator.attr("padding_value", 0)
    offsets = row_offsets(scope, lod) if lod else indices(scope, scope.dim(x, 0) + 1) * scope.dim(x, 1)
    owners, positions = places_of(scope, offsets, scope.dim(tokens, 0))
    kept = ~scope.Equal(tokens, operator.attr("blank"))
    if operator.attr("merge_repeated"):
        previous = scope.Gather(tokens, indices(scope, scope.dim(tokens, 0)) - 1)
        kept = kept & ~scope.Equal(tokens, scope.Where(positions > 0, previous, -1))
    if lod:
        tokens, offsets = keep_rows(scope, tokens, offsets, kept)
        count = scope.maximum(scope.dim(tokens, 0), 1)  # where nothing at all is left, Paddle gives one -1
        tokens = scope.slice(with_spare_row(scope, tokens, -1), [0], [0], [count])
        return {"Output": Ragged(column(scope, tokens), (offsets,))}
    kept = kept & (positions < scope.Gather(integers(scope, scope.input(operator, "InputLength")), owners))
    tokens, offsets = keep_rows(scope, tokens, offsets, kept)
    padded = scope.Gather(with_spare_row(scope, tokens, filler), padded_rows(scope, offsets, scope.dim(x, 1)))
    lengths = scope.cast(column(scope, lengths_of(scope, offsets)), x.dtype)
    return {"Output": Ragged(scope.reshape(padded, scope.dims(x)), ()), "OutputLength": Ragged(lengths, ())}


def _padded_tokens(operator: Operator, scope: Scope, slot: str) -> tuple[Value, Value]:
    """Tokens as [batch, steps], with one more step to spare, and their lengths."""
    lengths = scope.optional(operator, f"{slot}Length")
    if lengths is not None:
        return scope.pad(scope.Flatten(scope.input(operator, slot)), [0, 0], [0, 1]), integers(scope, lengths)
    tokens, lod = sequence_input(operator, scope, slot)
    lengths = lengths_of(scope, lod[0])
    rows = padded_rows(scope, lod[0], longest_of(scope, lengths) + 1)
    return scope.Gather(with_spare_row(scope, flat(scope, tokens)), rows), lengths


@register("edit_distance")
def edit_distance_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    """Fills Levenshtein's table by anti-diagonals, whose cells do not depend on one another."""
    (guess, guess_lengths), (truth, lengths) = (_padded_tokens(operator, scope, slot) for slot in ("Hyps", "Refs"))
    sizes, goals = scope.dims(truth), guess_lengths + lengths
    places, far = indices(scope, sizes[1]), scope.full(sizes, 2.0**24, FLOAT32)
    truth = scope.Gather(truth, places - 1, axis=1)

    def diagonal(index: Value, carried: list[Value]) -> Step:
        older, old, found = carried
        guessed = scope.Gather(guess, (index - places - 1) % scope.dim(guess, 1), axis=1)
        differs = scope.cast(~scope.Equal(guessed, truth), FLOAT32)
        swapped, inserted = (scope.Gather(each, places - 1, axis=1) for each in (older, old))
        cells = scope.Min(swapped + differs, scope.Min(inserted, old) + 1)
        cells = scope.assume(scope.Where((places > 0) & (places < index), cells, scope.cast(index, FLOAT32)), sizes)
        reached = scope.GatherElements(cells, column(scope, lengths), axis=1)
        return Step([old, cells, scope.Where(column(scope, scope.Equal(goals, index)), reached, found)])

    blank = scope.full([sizes[0], 1], 0, FLOAT32)
    distances = scope.loop(diagonal, [far, far, blank], count=longest_of(scope, goals) + 1)[2]
    if operator.attr("normalized"):
        distances = distances / scope.cast(column(scope, lengths), FLOAT32)
    return {"Out": Ragged(distances, ()), "SequenceNum": Ragged(scope.vector(sizes[:1]), ())}
