"""Runs a model to see what its inner tensors hold, inside loops and branches too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fluid_onnx.compress.bench import Bench
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.copying import Twin
from fluid_onnx.graph.element_types import FLOAT32, INT64
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.running.backends import Arrays
from fluid_onnx.support.progress import Progress

KEPT_ROWS = 1024  # of each tensor, over all the samples
FEWEST_ROWS, MOST_ROWS = 8, 128  # from one sample
_SPREADER = (5**0.5 - 1) / 2  # Its multiples, less their whole parts, spread evenly and follow no picture's width.
# The first rows of a digest, before those that are picked from the tensor.
_LOWEST, _HIGHEST, _COUNT, _PICKED = range(4)


@dataclass(frozen=True)
class Observation:
    """A tensor as rows, with a column for each channel."""

    rows: np.ndarray  # some of them
    extremes: np.ndarray  # two for each sample: the least of each channel, and the greatest. Both count 0 in
    count: float  # of rows in one run, over all the passes of any loop

    @property
    def elements(self) -> float:
        return float(self.count * self.rows.shape[1])


def observe(
    bench: Bench, channel_axes: Mapping[Value, int | None], samples: Sequence[Arrays]
) -> dict[Value, Observation]:
    """A tensor without an axis of channels has one column. One that no sample reaches is left out."""
    if not channel_axes or not samples:
        return {}
    twin = Twin(bench.model)
    rows = min(max(KEPT_ROWS // len(samples), FEWEST_ROWS), MOST_ROWS)
    axes = {twin.values[value]: axis for value, axis in channel_axes.items()}
    digests = _Digester(bench.builder, axes, rows).digests_of(twin.model.graph)
    watched = [value for value in channel_axes if twin.values[value] in digests]
    run = bench.load(twin.model, [digests[twin.values[value]] for value in watched])
    seen: list[list[np.ndarray]] = [[] for _ in watched]
    with Progress("Calibrating", len(samples)) as progress:
        for sample in samples:
            for own, digest in zip(seen, run(sample), strict=True):
                own += [digest] if digest[_COUNT].any() else []
            progress.advance()
    return {value: _pooled(np.stack(own), len(samples)) for value, own in zip(watched, seen, strict=True) if own}


def _pooled(digests: np.ndarray, samples: int) -> Observation:
    rows, extremes = (part.reshape(-1, digests.shape[2]) for part in (digests[:, _PICKED:], digests[:, :_COUNT]))
    return Observation(rows, extremes, float(digests[:, _COUNT, 0].sum()) / samples)


def _fractions(count: int) -> np.ndarray:
    return np.arange(count) * _SPREADER % 1


class _Digester:
    """Adds nodes that boil each tensor down to a few rows, and brings those out to the main graph."""

    def __init__(self, builder: ControlBuilder, axes: Mapping[Value, int | None], rows: int) -> None:
        self._builder, self._axes, self._rows = builder, axes, rows

    def digests_of(self, graph: Graph) -> dict[Value, Value]:
        digests: dict[Value, Value] = {}
        for node in graph.nodes:
            if node.op_type == "Loop" and not node.domain:
                digests |= self._out_of_loop(node)
            elif node.op_type == "If" and not node.domain:
                digests |= self._out_of_branch(node)
        self._builder.graph, self._builder.origins = graph, ()
        for value in (*graph.inputs, *(value for node in graph.nodes for value in node.outputs)):
            if value in self._axes:
                digests[value] = self._digest(value, self._axes[value])
        return digests

    def _digest(self, x: Value, axis: int | None) -> Value:
        builder = self._builder
        channels = 1 if axis is None else int(x.dims[axis])
        channels_last = x if axis is None else builder.move_axis(x, axis % x.rank, x.rank - 1)
        rows = builder.Reshape(channels_last, [-1, channels])
        count = builder.cast(builder.Gather(builder.Shape(rows), 0), FLOAT32)
        padded = builder.Concat(rows, np.zeros((1, channels), FLOAT32), axis=0)  # so that it is never empty
        lowest, highest = (builder.reduce(kind, padded, [0], keepdims=True) for kind in ("ReduceMin", "ReduceMax"))
        picked = builder.Gather(padded, builder.cast(count * _fractions(self._rows), INT64))
        return builder.Concat(lowest, highest, count * np.ones((1, channels)), picked, axis=0)

    def _out_of_loop(self, loop: Node) -> dict[Value, Value]:
        """As more state, which each pass merges its own digest into."""
        (body,) = loop.subgraphs()
        digests = {}
        for value, digest in self.digests_of(body).items():
            self._builder.graph = body
            carried, so_far = len(body.inputs) - 2, self._like(digest)
            loop.inputs.append(self._blank(digest))
            body.inputs.append(so_far)
            body.outputs.insert(1 + carried, self._merged(so_far, digest, body.inputs[0]))
            digests[value] = self._like(digest, loop)
            loop.outputs.insert(carried, digests[value])
        return digests

    def _merged(self, old: Value, new: Value, pass_number: Value) -> Value:
        """The new pass takes its share of the picked rows, at other places each time."""
        builder = self._builder

        def both(start: int, end: int) -> list[Value]:
            return [builder.slice(digest, [0], [start], [end]) for digest in (old, new)]

        old_count, new_count = both(_COUNT, _PICKED)
        count = old_count + new_count
        lots = builder.cast(pass_number, FLOAT32) * _SPREADER + (np.arange(self._rows) / self._rows)[:, np.newaxis]
        old_rows, new_rows = both(_PICKED, _PICKED + self._rows)
        picked = builder.Where((lots - builder.Floor(lots)) * count < new_count, new_rows, old_rows)
        lowest, highest = builder.Min(*both(_LOWEST, _HIGHEST)), builder.Max(*both(_HIGHEST, _COUNT))
        return builder.Concat(lowest, highest, count, picked, axis=0)

    def _out_of_branch(self, branch: Node) -> dict[Value, Value]:
        digests = {}
        for arm in branch.subgraphs():
            for value, digest in self.digests_of(arm).items():
                for each in branch.subgraphs():
                    each.outputs.append(digest if each is arm else self._blank(digest))
                digests[value] = self._like(digest, branch)
                branch.outputs.append(digests[value])
        return digests

    def _blank(self, digest: Value) -> Value:
        return self._builder.constant(np.zeros((_PICKED + self._rows, int(digest.dims[1])), FLOAT32))

    def _like(self, digest: Value, node: Node | None = None) -> Value:
        value = Value(self._builder, FLOAT32, digest.shape)
        value.node = node
        return value
