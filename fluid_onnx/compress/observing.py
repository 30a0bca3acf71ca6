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
FEWEST_ROWS = 8  # from one sample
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
    rows = max(KEPT_ROWS // len(samples), FEWEST_ROWS)
    axes = {twin.values[value]: axis for value, axis in channel_axes.items()}
    digests = _Digester(bench.builder, axes, rows).digests_of(twin.model.graph)
    watched = [value for value in channel_axes if twin.values[value] in digests]
    run = bench.load(twin.model, [digests[twin.values[value]] for value in watched])
    seen: dict[Value, list[Observation]] = {value: [] for value in watched}
    with Progress("Calibrating", len(samples)) as progress:
        for sample in samples:
            for value, digest in zip(watched, run(sample), strict=True):
                passes = digest.reshape(-1, _PICKED + rows, digest.shape[1])
                if passes[:, _COUNT].any():
                    seen[value].append(_of_one_run(passes))
            progress.advance()
    return {value: _pooled(runs, len(samples)) for value, runs in seen.items() if runs}


def _of_one_run(passes: np.ndarray) -> Observation:
    picked = passes[:, _PICKED:].reshape(-1, passes.shape[2])
    places = (_fractions(passes.shape[1] - _PICKED) * len(picked)).astype(INT64)
    extremes = np.stack([passes[:, _LOWEST].min(0), passes[:, _HIGHEST].max(0)])
    return Observation(picked[places] if len(passes) > 1 else picked, extremes, float(passes[:, _COUNT, 0].sum()))


def _pooled(runs: list[Observation], samples: int) -> Observation:
    rows = np.concatenate([run.rows for run in runs])
    extremes = np.concatenate([run.extremes for run in runs])
    return Observation(rows, extremes, sum(run.count for run in runs) / samples)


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
        """As more state, which each pass appends to."""
        (body,) = loop.subgraphs()
        digests = {}
        for value, digest in self.digests_of(body).items():
            self._builder.graph = body
            carried, so_far = len(body.inputs) - 2, self._of_any_length(digest)
            loop.inputs.append(self._nothing(digest))
            body.inputs.append(so_far)
            body.outputs.insert(1 + carried, self._builder.Concat(so_far, digest, axis=0))
            digests[value] = self._of_any_length(digest, loop)
            loop.outputs.insert(carried, digests[value])
        return digests

    def _out_of_branch(self, branch: Node) -> dict[Value, Value]:
        digests = {}
        for arm in branch.subgraphs():
            for value, digest in self.digests_of(arm).items():
                for each in branch.subgraphs():
                    each.outputs.append(digest if each is arm else self._nothing(digest))
                digests[value] = self._of_any_length(digest, branch)
                branch.outputs.append(digests[value])
        return digests

    def _nothing(self, digest: Value) -> Value:
        return self._builder.constant(np.zeros((0, int(digest.dims[1])), FLOAT32))

    def _of_any_length(self, digest: Value, node: Node | None = None) -> Value:
        value = Value(self._builder, FLOAT32, (self._builder.symbols.fresh(), digest.dims[1]))
        value.node = node
        return value
