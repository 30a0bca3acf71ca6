"""The forms that each weight can take, from the narrowest back to float32, and the passes that give it one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TYPE_CHECKING

from fluid_onnx.compress import half, narrow_storage, nibbles
from fluid_onnx.compress.layer_weights import LayerWeight, find_weights
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Graph, Value
from fluid_onnx.passes.pipeline import Pass
from fluid_onnx.targets.narrow_forms import NarrowForms

if TYPE_CHECKING:
    from fluid_onnx.compress.observing import Observation

PASS_NAMES = {
    "fp16": ("store_in_16_bits", "to_half_precision"),
    "int8": ("compute_in_integers", "store_in_8_bits", "store_in_16_bits"),
    "int4": ("store_in_4_bits", "store_in_8_bits", "store_in_16_bits"),
}
# Rounding a small layer does as much harm as rounding a large one. The smallest, up to this share of all, are spared.
SPARED_SHARE = 0.08
MOST_COARSENESS = 0.03  # for 8 bits. Weights with a normal distribution have under 0.01
_WORTH_A_CAST = 128  # elements


class WeightForm(Enum):
    """Its value is what the summary calls it."""

    NIBBLES = "with 4-bit weights"
    INTEGERS = "computing in 8 bits"
    BYTES = "with 8-bit weights"
    HALF_ARITHMETIC = "computing in float16"
    HALVES = "with 16-bit weights"
    FLOATS = "unchanged"


_BITS = {
    WeightForm.NIBBLES: 5,
    WeightForm.INTEGERS: 8,
    WeightForm.BYTES: 8,
    WeightForm.HALF_ARITHMETIC: 16,
    WeightForm.HALVES: 16,
}  # with scales

Ladders = dict[Value, list[WeightForm]]  # by a weight's constant. Each ends with FLOATS


def bytes_in(form: WeightForm, stored: Value) -> int:
    return min((stored.size or 0) * _BITS[form] // 8, stored.nbytes) if form in _BITS else stored.nbytes


def ladders_without_data(weights: Collection[LayerWeight], precision: str, forms: NarrowForms) -> Ladders:
    if precision == "fp16":
        stem = half.stem_of(weights)
        return {
            weight.stored: [WeightForm.HALF_ARITHMETIC, WeightForm.HALVES, WeightForm.FLOATS]
            if weight not in stem and half.fits_half(weight.stored)
            else [WeightForm.FLOATS]
            for weight in weights
        }
    delicate = _smallest(weights) | (_heads(weights) if precision == "int4" else set())
    return {weight.stored: _ladder(weight, precision, forms, is_delicate=weight in delicate) for weight in weights}


def _ladder(weight: LayerWeight, precision: str, forms: NarrowForms, *, is_delicate: bool) -> list[WeightForm]:
    """A delicate weight starts one step back."""
    takes_bytes = forms.widens_int8 and narrow_storage.scales_of(weight).coarseness <= MOST_COARSENESS
    takes_nibbles = precision == "int4" and takes_bytes and nibbles.summed_axis(weight) is not None
    possible = {
        WeightForm.NIBBLES: takes_nibbles and not is_delicate,
        WeightForm.BYTES: takes_bytes and (takes_nibbles or not is_delicate),
        WeightForm.HALVES: weight.size > _WORTH_A_CAST and half.fits_half(weight.stored),
        WeightForm.FLOATS: True,
    }
    return [form for form, is_possible in possible.items() if is_possible]


def _smallest(weights: Collection[LayerWeight]) -> set[LayerWeight]:
    spare, chosen = SPARED_SHARE * sum(weight.size for weight in weights), set()
    for weight in sorted(weights, key=lambda weight: weight.size):
        spare -= weight.size
        if spare >= 0:
            chosen.add(weight)
    return chosen


def _heads(weights: Collection[LayerWeight]) -> set[LayerWeight]:
    """Embeddings that also give the scores of words. Nothing after them evens out the error of 4 bits."""
    return {weight for weight in weights if {layer.op_type == "Gather" for layer in weight.layers} == {True, False}}


@dataclass(frozen=True)
class Scheme:
    """All that decides a compressed graph."""

    precision: str
    abilities: NarrowForms
    forms: Mapping[Value, WeightForm]  # by a weight's constant. One that is missing stays as it is
    seen: Mapping[Value, Observation] = field(default_factory=dict)
    spared: Collection[Value] = ()  # by --keep_float

    def for_copy(self, counterparts: Mapping[Value, Value]) -> Scheme:
        return replace(self, seen={counterparts[value]: seen for value, seen in self.seen.items()})

    def passes(self) -> list[Pass]:
        return [Pass(name, getattr(self, f"_{name}")) for name in PASS_NAMES[self.precision]]

    def _taking(self, form: WeightForm, graph: Graph) -> list[LayerWeight]:
        return [weight for stored, weight in find_weights(graph).items() if self.forms.get(stored) is form]

    def _compute_in_integers(self, graph: Graph, builder: ControlBuilder) -> None:
        if layers := [weight.layers[0] for weight in self._taking(WeightForm.INTEGERS, graph)]:
            from fluid_onnx.compress.integer_layers import compute_in_integers  # --fp16 alone imports no runtime

            assert self.abilities.integer_kernels
            compute_in_integers(graph, builder, layers, self.seen, self.abilities.integer_kernels)

    def _store_in_4_bits(self, graph: Graph, builder: ControlBuilder) -> None:
        nibbles.store_in_4_bits(graph, builder, self._taking(WeightForm.NIBBLES, graph))

    def _store_in_8_bits(self, graph: Graph, builder: ControlBuilder) -> None:
        weights = self._taking(WeightForm.BYTES, graph)
        narrow_storage.store_in_8_bits(graph, builder, weights, gathers_levels=self.abilities.gathers_int8)

    def _store_in_16_bits(self, graph: Graph, builder: ControlBuilder) -> None:
        narrow_storage.store_in_16_bits(graph, builder, self._taking(WeightForm.HALVES, graph))

    def _to_half_precision(self, graph: Graph, builder: ControlBuilder) -> None:
        extremes = {value: seen.extremes for value, seen in self.seen.items()}
        half.to_half_precision(graph, builder, self._taking(WeightForm.HALF_ARITHMETIC, graph), extremes)
