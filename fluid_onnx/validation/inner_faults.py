"""Find the operator at fault inside a loop or a branch, and the pass in which it first differs.

Both sides start from Paddle's values, and log each inner tensor whenever they compute it. Rounding grows gently along
that log, and a fault jumps.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from fluid.program import Operator
from fluid.run.taps import BLOCK_START, LogEntry, Tap
from fluid.run.worker import WorkerError
from fluid_onnx.graph.element_types import FLOAT32, is_complex, is_float
from fluid_onnx.running.error_measures import relative_error
from fluid_onnx.running.inner_log import Depth, InnerLog, run_with_log
from fluid_onnx.running.onnx_file import reads
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.pieces import Piece
from fluid_onnx.validation.checkpoints import Checkpoint, likeliest_first
from fluid_onnx.validation.rounding import OF_PRECISION, OF_TYPE
from fluid_onnx.validation.tracing import Trace

_JUMP = 10  # times the largest error before it
_GROSS = 0.5  # a relative error that is a jump even amid the noise of int8
_LOOPS = {"while", "pd_op.while", "recurrent"}


class InnerFault(NamedTuple):
    suspects: list[Operator]  # the likeliest first
    nodes: list[onnx.NodeProto]
    within: Operator  # the outermost loop or branch
    loop_pass: int | None  # of the outermost loop around it, counted from 1


class _Place(NamedTuple):
    operator: Operator
    around: tuple[Operator, ...]  # its loops and branches, outermost first


def find_inner_fault(trace: Trace, checkpoint: Checkpoint) -> InnerFault | None:
    """None if there are no blocks, if the fault is in how they are run, or if a side cannot keep the log."""
    if not checkpoint.suspects[0].blocks:
        return None
    places = {place.operator.index: place for place in _places(checkpoint.merged, ())}
    tensors = _named_tensors(checkpoint, places)
    if not tensors or not trace.runtime.backend.takes_open_sizes:
        return None
    loops = [Tap(BLOCK_START, index) for index, place in places.items() if place.operator.type in _LOOPS]
    try:
        theirs = trace.trial.inside.log([*tensors, *loops])
        ours = _our_log(trace, checkpoint, list(tensors.values()))
    except WorkerError:
        return None
    position = _first_jump(checkpoint, theirs, ours, tensors, places)
    if position is None:
        return None
    tap = theirs[position].tap
    operator, around = places[tap.after]
    loop = next((each for each in around if each.type in _LOOPS), None)
    passes = loop and sum(entry.tap == Tap(BLOCK_START, loop.index) for entry in theirs[:position])
    nodes = _nodes_behind(checkpoint, tensors[tap], set(tensors.values()))
    beside = [place.operator for place in places.values() if place.around]
    suspects = likeliest_first(beside, nodes, checkpoint.ports.file) or [operator]
    return InnerFault(suspects, nodes, around[0], passes or None)


def _places(operators: Sequence[Operator], around: tuple[Operator, ...]) -> Iterator[_Place]:
    for operator in operators:
        yield _Place(operator, around)
        for block in operator.blocks:
            yield from _places(block.operators, (*around, operator))


def _named_tensors(checkpoint: Checkpoint, places: dict[int, _Place]) -> dict[Tap, str]:
    """The inner results that the file has too, with their names there."""
    program = checkpoint.ports.program
    computed = {name for node in checkpoint.all_nodes() for name in node.output}
    found = {}
    for operator, around in places.values():
        for name in operator.output_names() if around and operator.type != "conditional_block" else ():
            variable = program.variables.get(name)
            if variable and variable.kind == "tensor" and variable.dtype is not None and not is_complex(variable.dtype):
                found[Tap(name, operator.index)] = program.tensor_name(operator, name)
    return {tap: name for tap, name in found.items() if name in computed}


def _our_log(trace: Trace, checkpoint: Checkpoint, names: list[str]) -> InnerLog:
    given = trace.paddles_values(checkpoint.starts)
    piece = Piece.cut(checkpoint.ports.file, [checkpoint.tensor], given, trace.runtime)
    if checkpoint.ports.file.precision:
        piece.widen()
        given = {name: _widened(array) for name, array in given.items()}
    return run_with_log(piece, trace.runtime, trace.trial.inputs | given, names)


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.promote_types(array.dtype, FLOAT32)) if is_float(array.dtype) else array


def _first_jump(
    checkpoint: Checkpoint,
    theirs: Sequence[LogEntry],
    ours: InnerLog,
    tensors: dict[Tap, str],
    places: dict[int, _Place],
) -> int | None:
    rounding = OF_PRECISION.get(checkpoint.ports.file.precision or "", OF_TYPE[FLOAT32])
    largest = 0.0
    seen = Counter[Tap]()
    totals = Counter(entry.tap for entry in theirs)
    for position, (tap, want) in enumerate(theirs):
        operator, around = places[tap.after]
        pair = _counterparts(ours, tensors.get(tap, ""), want, seen[tap], totals[tap], _depth_of(around))
        seen[tap] += 1
        if not pair:
            continue
        error = relative_error(*pair, 1 if Trait.SATURATES.fits(operator) else 0)
        if error > max(rounding, min(_JUMP * largest, _GROSS)):
            return position
        largest = max(largest, error)
    return None


def _depth_of(around: Sequence[Operator]) -> Depth:
    loops = sum(operator.type in _LOOPS for operator in around)
    return Depth(loops, len(around) - loops)


def _counterparts(
    ours: InnerLog, name: str, want: np.ndarray, turn: int, total: int, depth: Depth
) -> tuple[np.ndarray, np.ndarray] | None:
    """Our value and Paddle's, for one `turn` of the `total` that Paddle computes a tensor, if they are in step."""
    values = ours.values.get(name, [])
    if turn >= len(values):
        return None
    our_depth = ours.depths[name]
    if our_depth.loops > depth.loops and (len(values) != total or values[turn].size != want.size):
        # A further loop takes one sentence at a time, and the first one's rows lead.
        return (values[0], want[: values[0].size]) if turn == 0 else None
    was_moved_out = our_depth.loops < depth.loops or our_depth.branches < depth.branches
    if was_moved_out and len(values) > 1:
        return None
    return values[turn], want


def _nodes_behind(checkpoint: Checkpoint, tensor: str, logged: set[str]) -> list[onnx.NodeProto]:
    """In order: the nodes, at any depth, that make a tensor from the logged ones."""
    nodes = list(checkpoint.all_nodes())
    producers = {name: position for position, node in enumerate(nodes) for name in node.output}
    found, pending = set(), [producers[tensor]]
    while pending:
        position = pending.pop()
        found.add(position)
        earlier = {producers[name] for name in reads(nodes[position]) if name in producers and name not in logged}
        pending += earlier - found
    return [nodes[position] for position in sorted(found)]
