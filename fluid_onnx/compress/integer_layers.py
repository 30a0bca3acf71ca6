"""Layers that compute in integers, spelt with QuantizeLinear and DequantizeLinear.

The channels of a tensor are evened out before it is rounded. Between two such layers that costs nothing, as both make
up for it in their weights. What rounding the weights adds to each result, on average, is taken off the bias.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fluid_onnx.compress.activation_grids import ActivationGrid, best_grid, evening_factors
from fluid_onnx.compress.integer_region import Wiring, channel_axis, is_depthwise, stored_form
from fluid_onnx.compress.observing import Observation
from fluid_onnx.compress.splicing import emit, keep, named, respell, take_over, times
from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import FLOAT32, INT8, INT32
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.targets.narrow_forms import IntegerKernels
from fluid_onnx.targets.onnxruntime.integer_kernels import LAYERS, reads_levels

_LARGEST_BIAS = 2**30  # in levels. The rest of int32 is for the sum
_WORTH_A_PASS = 0.35  # Evening out needs a node of its own beside a float one: only if the median factor is below this.
_HARD_SWISH_FLOOR = -3  # It gives 0 for anything lower.


def compute_in_integers(
    graph: Graph, builder: Builder, layers: Collection[Node], seen: Mapping[Value, Observation], kernels: IntegerKernels
) -> None:
    respell(graph, builder, _Speller(graph, builder, layers, seen, kernels).spell)
    prune(graph)


class _Speller:
    def __init__(
        self,
        graph: Graph,
        builder: Builder,
        layers: Collection[Node],
        seen: Mapping[Value, Observation],
        kernels: IntegerKernels,
    ) -> None:
        self._builder, self._seen, self._kernels = builder, seen, kernels
        self._wiring = Wiring(graph)
        self._region = self._wiring.region(set(layers), rounds_results=kernels.round_their_results)
        self._results = {node: self._wiring.result_of(node) for node in (*layers, *self._region.bridges)}
        self._makers = {result: node for node, result in self._results.items() if result in self._region.born}
        self._grids: dict[Value, ActivationGrid] = {}
        for value in self._region.born | self._region.entering:
            self._grid(value)
        self._levels: dict[Value, Value] = {}  # of those that are born in 8 bits
        self._entered: dict[tuple[Value, Graph], Value] = {}

    def spell(self, node: Node) -> None:
        if node in self._region.layers:
            self._spell_layer(node)
        elif node in self._region.bridges:
            node.inputs = [value if value is None else self._rounded(value, node) for value in node.inputs]
        elif node.op_type in LAYERS and reads_levels(node):
            # Or onnxruntime would round this layer's weights itself, coarsely and with sums that can saturate.
            node.inputs[0] = emit("Sum", node.inputs[:1], FLOAT32, node.input(0).shape)
        keep(node)
        if node.outputs[0] in self._region.born:
            self._round_result(node)

    def _grid(self, value: Value) -> ActivationGrid:
        if value not in self._grids:
            maker = self._makers.get(value)
            if maker and maker.op_type == "MaxPool" and maker.outputs[0] is value:
                self._grids[value] = self._grid(maker.input(0))
            else:
                seen = self._as_read(value)
                factors = self._factors(value, seen)
                self._grids[value] = best_grid(seen, factors, is_symmetric=self._kernels.are_symmetric)
        return self._grids[value]

    def _as_read(self, value: Value) -> Observation:
        """Without the part of its range that no reader tells apart."""
        seen, usage = self._seen[value], self._wiring.usage
        if [reader.op_type for reader in usage.readers[value]] != ["HardSwish"] or usage.counts[value] > 1:
            return seen
        return replace(seen, rows=seen.rows.clip(_HARD_SWISH_FLOOR), extremes=seen.extremes.clip(_HARD_SWISH_FLOOR))

    def _factors(self, value: Value, seen: Observation) -> np.ndarray | None:
        region, readers = self._region, self._wiring.usage.readers[value]
        layers = [node for node in readers if node in region.layers]
        axes = {channel_axis(node) % value.rank for node in layers} | ({1} if value in region.born else set())
        is_bridged = not region.bridges.isdisjoint([*readers, self._makers.get(value)])
        if is_bridged or len(axes) > 1 or (value in region.born and value.made_by("Clip")):
            return None
        factors = evening_factors(seen, [_size_by_input(node) for node in layers if not is_depthwise(node)])
        is_free = value in region.born and not self._wiring.float_readers(value, region)
        return factors if is_free or np.median(factors) < _WORTH_A_PASS else None

    def _round_result(self, node: Node) -> None:
        """Floats are made again for the value's readers, and pruned if all of those take the levels."""
        result, grid = node.outputs[0], self._grids[node.outputs[0]]
        unrounded = node.outputs[0] = Value(self._builder, FLOAT32, result.shape)
        unrounded.node = node
        if grid.factors is None:  # Validation looks for Paddle's value before the rounding.
            unrounded.name, result.name = result.name, None
        levels = self._levels[result] = self._quantised(unrounded, grid)
        floats = self._dequantised(levels, grid)
        take_over(result, floats if grid.factors is None else times(floats, self._along(grid.factors, result, 1)))

    def _rounded(self, value: Value, reader: Node) -> Value:
        """As an integer kernel reads it: straight from a DequantizeLinear of its own."""
        grid, place = self._grids[value], (value, self._builder.graph)
        if value not in self._levels and place not in self._entered:
            axis = channel_axis(reader)
            evened = value if grid.factors is None else times(value, self._along(1 / grid.factors, value, axis))
            self._entered[place] = self._quantised(evened, grid)
        return self._dequantised(self._levels[value] if value in self._levels else self._entered[place], grid)

    def _quantised(self, x: Value, grid: ActivationGrid) -> Value:
        return emit("QuantizeLinear", [x, *map(self._builder.constant, grid[:2])], grid.zero.dtype, x.shape)

    def _dequantised(self, levels: Value, grid: ActivationGrid) -> Value:
        return emit("DequantizeLinear", [levels, *map(self._builder.constant, grid[:2])], FLOAT32, levels.shape)

    def _along(self, numbers: np.ndarray, x: Value, axis: int) -> Value:
        return self._builder.constant(numbers.reshape([-1] + [1] * (x.rank - 1 - axis % x.rank)), FLOAT32)

    def _spell_layer(self, layer: Node) -> None:
        x, stored, bias = layer.input(0), stored_form(layer.input(1)), layer.optional(2)
        grid, result = self._grids[x], self._results[layer]
        result_factors = self._grids[result].factors if result in self._region.born else None
        if result_factors is not None and result is not layer.outputs[0]:
            layer.outputs[0].name = None  # It no longer holds Paddle's tensor.
        offsets = np.zeros(1) if bias is None else stored_form(bias).load().astype(np.float64)
        rounding = _WeightRounding(layer, grid, result_factors, offsets, self._kernels.highest_weight)
        steps, corrected = rounding.steps_and_bias(stored.load(), self._seen[x].rows.mean(0))

        levels = self._builder.computed(lambda array: rounding.levels(array, steps), [stored], INT8, stored.dims)
        layer.inputs = [
            self._rounded(x, layer),
            self._weight(named(levels, stored, "levels"), steps, _result_axis(layer)),
        ]
        if layer.op_type == "MatMul":  # which has no bias
            return
        if self._kernels.round_their_results:
            whole = self._builder.constant(np.rint(corrected / (steps * grid.step)), INT32)
            layer.inputs.append(self._weight(named(whole, stored, "bias"), steps * grid.step, 0))
        else:
            layer.inputs.append(named(self._builder.constant(corrected, FLOAT32), stored, "bias"))

    def _weight(self, levels: Value, steps: np.ndarray, axis: int) -> Value:
        zeros = self._builder.constant(np.zeros(steps.shape, INT8)) if levels.dtype == INT8 else None
        inputs = [levels, self._builder.constant(steps, FLOAT32), zeros]
        return emit("DequantizeLinear", inputs[: 2 if zeros is None else 3], FLOAT32, levels.shape, axis=axis)


def _result_axis(layer: Node) -> int:
    """The axis of its weight along which the channels of its result run."""
    return 0 if layer.op_type == "Conv" or layer.attrs.get("transB") else 1


def _grouped(weight: np.ndarray, axis: int, groups: int) -> np.ndarray:
    """As [groups, results of a group, inputs of a group, places in the window]."""
    results_first = np.moveaxis(weight, axis, 0).astype(FLOAT32)
    return results_first.reshape(groups, len(results_first) // groups, results_first.shape[1], -1)


def _size_by_input(layer: Node) -> np.ndarray:
    """The largest weight for each channel of the input, as a share of the largest for the same result."""
    sizes = np.abs(_grouped(stored_form(layer.input(1)).load(), _result_axis(layer), layer.attrs.get("group", 1)))
    sizes /= np.maximum(sizes.max((2, 3), keepdims=True), np.finfo(FLOAT32).tiny)
    return np.asarray(sizes.max((1, 3)).reshape(-1))


class _WeightRounding:
    """The arithmetic on one layer's weight and bias. It holds no weight, so that they do not pile up."""

    def __init__(
        self, layer: Node, grid: ActivationGrid, result_factors: np.ndarray | None, bias: np.ndarray, highest: int
    ) -> None:
        self._axis, self._groups, self._highest = _result_axis(layer), layer.attrs.get("group", 1), highest
        self._input_step = float(grid.step)
        self._input_factors = np.ones(1, FLOAT32) if grid.factors is None else grid.factors
        self._result_factors = np.ones(1, FLOAT32) if result_factors is None else result_factors
        self._bias = bias / self._result_factors

    def steps_and_bias(self, weight: np.ndarray, mean_input: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evened = self._evened(weight)
        steps = np.abs(evened).max((2, 3)).reshape(-1) / self._highest
        steps = np.maximum(steps, np.abs(self._bias) / (self._input_step * _LARGEST_BIAS))
        steps = np.where(steps * self._input_step > np.finfo(FLOAT32).tiny, steps, 1).astype(FLOAT32)
        errors = np.rint(evened / self._by_result(steps)) * self._by_result(steps) - evened
        shift = (errors * self._by_input(mean_input / self._input_factors)).sum((2, 3)).reshape(-1)
        return steps, self._bias - shift

    def levels(self, weight: np.ndarray, steps: np.ndarray) -> np.ndarray:
        levels = np.rint(self._evened(weight) / self._by_result(steps)).astype(INT8)
        return np.moveaxis(levels.reshape(np.moveaxis(weight, self._axis, 0).shape), 0, self._axis)

    def _evened(self, weight: np.ndarray) -> np.ndarray:
        grouped = _grouped(weight, self._axis, self._groups)
        return np.asarray(grouped * self._by_input(self._input_factors) / self._by_result(self._result_factors))

    def _by_input(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape(self._groups, 1, -1, 1) if numbers.size > 1 else numbers

    def _by_result(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape(self._groups, -1, 1, 1) if numbers.size > 1 else numbers
