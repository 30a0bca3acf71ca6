"""Saves a layer with Paddle, and keeps what the saved files forget: the keys and the order of its outputs."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from fluid.program import Program
from fluid.read.draft import VariableNames
from fluid.read.load import load_program
from fluid.run.reference import from_paddle
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.export.arguments import Arguments, is_input
from fluid_onnx.errors import ModelError

_ACTIVE_DROPOUT = re.compile(r"dropout.*is_test(:| = )false", re.IGNORECASE)  # in a program's text, of either era


class Key(NamedTuple):
    """A step into a dict."""

    text: str


Place = tuple[Key | int, ...]  # the way to one result, through the lists and dicts that `forward` returns


class Output(NamedTuple):
    name: str  # in the export
    saved_name: str
    place: Place


@dataclass
class Saved:
    layer: Any
    arguments: Arguments
    program: Program
    traced_inputs: list[Any]  # the arguments, with Paddle's symbolic value for each input
    traced_results: Any
    trace: Any  # it owns the symbolic values, which must not outlive it

    @cached_property
    def outputs(self) -> list[Output]:
        """Paddle saves each tensor once, and sorts dicts. These are in the order and number that the layer gives."""
        distinct: list[Any] = []
        for value in filter(_is_symbolic, paddle.utils.flatten(self.traced_results)):
            if not any(_is_same(value, earlier) for earlier in distinct):
                distinct.append(value)
        if len(distinct) != len(self.program.outputs):
            raise ModelError(
                f"Paddle saved {len(self.program.outputs)} of the {len(distinct)} outputs of {self.title}."
            )
        saved = list(zip(self.program.outputs, distinct, strict=True))
        names = VariableNames(self.program.inputs)
        outputs: list[Output] = []
        for place, value in leaves(self.traced_results):
            if _is_symbolic(value):
                saved_name = next(name for name, candidate in saved if _is_same(value, candidate))
                name = _key_of(place) or saved_name
                passes_through = self.program.outputs[saved_name] == name and name in self.program.inputs
                if not passes_through or name in (output.name for output in outputs):
                    name = names.claim(name)
                outputs.append(Output(name, saved_name, place))
        return outputs

    @property
    def title(self) -> str:
        return type(self.layer).__name__

    @property
    def warnings(self) -> list[str]:
        renamed = [
            f"The output '{key}' is called '{output.name}', since an input or another output has its name."
            for output in self.outputs
            if (key := _key_of(output.place)) and key != output.name
        ]
        return renamed + [
            f"The result {_key_of(place) or place[0]!r} is left out: it is a {type(value).__name__}, not a tensor."
            for place, value in leaves(self.traced_results)
            if value is not None and not _is_symbolic(value)
        ]

    @property
    def examples(self) -> dict[str, np.ndarray]:
        """The inputs that `input_spec` gave as arrays or tensors."""
        return {
            name: from_paddle(np.array(item))
            for name, item in self._inputs_within(range(len(self.traced_inputs)))
            if not isinstance(item, paddle.static.InputSpec)
        }

    def labelled_program(self) -> Program:
        """The program with its inputs in the order of `input_spec`, and its outputs as the layer gives them."""
        order = [name for name, _ in self._inputs_within(self.arguments.order)]
        return replace(
            self.program,
            inputs=[name for name in dict.fromkeys([*order, *self.program.inputs]) if name in self.program.inputs],
            outputs={output.name: self.program.outputs[output.saved_name] for output in self.outputs},
        )

    def declared_inputs(self) -> dict[str, paddle.static.InputSpec]:
        """Every input that `forward` takes, even one that the saved program lacks because nothing reads it."""
        names = [name for name, _ in self._inputs_within(range(len(self.traced_inputs)))]
        return dict(zip(names, filter(is_input, paddle.utils.flatten(self.arguments.specs())), strict=True))

    def ends_with_shift(self, output: Output) -> bool:
        """Whether the last step that was traced for this output adds a number."""
        value = dict(leaves(self.traced_results))[output.place]
        if not isinstance(value, paddle.pir.Value):
            return False
        last = value.get_defining_op()
        return bool(last.name() == "pd_op.scale" and last.attrs()["bias"])

    @cached_property
    def always_drops_out(self) -> bool:
        """Whether the layer has a dropout that stays on in evaluation mode. Saving turns it off."""
        return bool(_ACTIVE_DROPOUT.search(str(self.trace.main_program)))

    def run_layer(self, feed: Mapping[str, np.ndarray]) -> dict[Place, Any]:
        """Call the layer eagerly, even where it is decorated with `to_static`."""
        tensors = (paddle.to_tensor(feed[name]).astype(spec.dtype) for name, spec in self.declared_inputs().items())
        given = self.arguments.positional
        flat = [next(tensors) if is_input(item) else item for item in paddle.utils.flatten(given)]
        paddle.jit.enable_to_static(False)
        try:
            with paddle.no_grad(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they would be about inputs that the user never gave
                results = self.layer(*paddle.utils.pack_sequence_as(given, flat))
        finally:
            paddle.jit.enable_to_static(True)
        is_wrapped = not isinstance(results, list | tuple) or len(results) == 1  # as Paddle does when it traces
        return dict(leaves([results] if is_wrapped else results))

    def _inputs_within(self, positions: Iterable[int]) -> Iterator[tuple[str, Any]]:
        """The name of each input in these arguments, and the spec or example that was given for it."""
        for position in positions:
            given = filter(is_input, paddle.utils.flatten(self.arguments.positional[position]))
            traced = filter(_is_symbolic, paddle.utils.flatten(self.traced_inputs[position]))
            yield from zip((value.name for value in traced), given, strict=True)


def save(layer: Any, arguments: Arguments, folder: Path, options: ConversionOptions) -> Saved:
    """Leaves the layer changed: Paddle replaces the `forward` of each of its parts."""
    prefix = folder / "model"
    forget_earlier_traces()
    try:
        # A function of our own, so that one that the user decorated keeps its specs and its cache.
        layer.forward = traced = paddle.jit.to_static(layer.forward, input_spec=arguments.specs(), full_graph=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found 'dict' in given outputs")
            paddle.jit.save(layer, str(prefix))
    except Exception as error:
        advice = "" if arguments.positional else "\nGive input_spec, a list of paddle.static.InputSpec."
        raise ModelError(f"Paddle could not save {type(layer).__name__} as a static graph: {error}{advice}") from error
    _, (trace, _) = traced.program_cache.last()
    inputs = [value for value in trace.inputs if value is not layer][: len(arguments.positional)]
    return Saved(layer, arguments, load_program(prefix, **options.for_reading), inputs, trace.outputs, trace)


def forget_earlier_traces() -> None:
    """Paddle 3 keeps the values of failed traces and of static programs, by an address that a later trace may get."""
    for name in ("paddle.jit.dy2static.parameter_recorder", "paddle.jit.pir_dy2static.parameter_recorder"):
        if recorder := sys.modules.get(name):
            recorder._global_inplace_map.__init__()
            recorder._global_parameter_recorder.__init__()


def leaves(results: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(results, Mapping):
        for key, item in results.items():
            yield from leaves(item, (*place, Key(str(key))))
    elif isinstance(results, list | tuple):
        for index, item in enumerate(results):
            yield from leaves(item, (*place, index))
    else:
        yield place, results


def _key_of(place: Place) -> str:
    """Such as "logits" or "hidden.0", for a result inside a dict. Any other has none."""
    while place and isinstance(place[0], int):
        place = place[1:]
    return ".".join(step.text if isinstance(step, Key) else str(step) for step in place)


def _is_symbolic(value: object) -> bool:
    return isinstance(value, paddle.static.Variable | paddle.pir.Value)


def _is_same(first: Any, second: Any) -> bool:
    return bool(first.name == second.name if isinstance(first, paddle.static.Variable) else first.is_same(second))
