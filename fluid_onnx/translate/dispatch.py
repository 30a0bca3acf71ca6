"""One step of the walk: call an operator's maker, check that nothing was dropped, and bind the results."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from fluid.program import Operator, origin_of
from fluid_onnx.errors import FluidOnnxError, InternalError, ModelError, OpsetError, PluginError, UnsupportedError
from fluid_onnx.graph.values import Value
from fluid_onnx.makers.control.cases import convert_by_axis, convert_by_cases, has_open_input
from fluid_onnx.ops import Maker, node_maker, table
from fluid_onnx.scope import Scope
from fluid_onnx.translate.inherited_offsets import inherited_lod
from fluid_onnx.variables.attempts import OpenAxisError, StartAgainError
from fluid_onnx.variables.bfloat16 import as_declared
from fluid_onnx.variables.bindings import Binding, Composite, Missing, Ragged
from fluid_onnx.variables.needs import Need, Tensors

MAIN_SLOTS = ("Out", "Output", "Y", "Result", "out")
# Only operators that differ in training read it, and their makers do.
ALWAYS_IGNORED = frozenset({"is_test"})


def convert_operator(operator: Operator, scope: Scope) -> None:
    outer_origins, scope.origins = scope.origins, (origin_of(operator),)
    try:
        if has_open_input(operator, scope):
            convert_by_cases(operator, scope, _convert)
        else:
            _convert(operator, scope)
    except (MemoryError, StartAgainError):
        raise
    except Exception as error:
        if isinstance(error, FluidOnnxError) and error.names_its_operator:
            raise
        explained = _explain(error, operator, node_maker[operator.type])
        explained.names_its_operator = True
        raise explained from error
    finally:
        scope.origins = outer_origins


def _convert(operator: Operator, scope: Scope) -> None:
    entry = table()[operator.type]
    scope.require_opset(entry.opset, "")
    _check_needs(operator, scope, entry.needs)
    try:
        results = _call(entry.maker, operator, scope)
    except OpenAxisError as error:
        convert_by_axis(operator, scope, error.axis, error.rank)
        return
    _check_nothing_dropped(operator, scope, entry.ignores)
    _bind(operator, scope, results)


def _check_needs(operator: Operator, scope: Scope, needs: Mapping[str, Need]) -> None:
    """Whether an input or an attribute may be left out is for the maker to say."""
    for name, need in needs.items():
        if isinstance(need, Tensors):
            for found in map(scope.lookup, operator.inputs.get(name, ())):
                tensor = found.rows if isinstance(found, Ragged) else found
                if isinstance(tensor, Value):
                    need.check(name, tensor)
        elif name not in operator.inputs and (name in operator.attrs or name in operator.defaults):
            need.check(name, operator.attr(name, any_length=True))


def _call(maker: Maker, operator: Operator, scope: Scope) -> Any:
    inputs = map(scope.variables.get, operator.input_names())
    composite = next((found for found in inputs if isinstance(found, Composite)), None)
    return composite.convert(maker, operator, scope) if composite else maker(operator, scope)


def describe(operator: Operator) -> str:
    facts = [f"number {operator.index}"]
    facts += [f"writes '{name}'" for name in operator.output_names()[:1] if not operator.blocks]
    facts += [f"in layer {operator.layer}"] if operator.layer.strip("/") else []
    facts += [f"from {operator.source}"] if operator.source else []
    return f"operator '{operator.saved_type}' ({', '.join(facts)})"


def is_builtin(maker: Maker) -> bool:
    return getattr(getattr(maker, "func", maker), "__module__", "").startswith("fluid_onnx.")


def _explain(error: Exception, operator: Operator, maker: Maker) -> FluidOnnxError:
    where = describe(operator)
    if isinstance(error, OpsetError):
        return OpsetError(f"{where}, for {error}," if str(error) else where, error.needed)
    if isinstance(error, InternalError):
        return InternalError(error.fault, where)
    if isinstance(error, FluidOnnxError):
        return type(error)(f"{where}: {error}")
    cause = f"{type(error).__name__}: {error}"
    if is_builtin(maker):
        return InternalError(cause, where)
    source = getattr(getattr(maker, "__code__", None), "co_filename", None)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    place = f"\n  at {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
    return PluginError(
        f"{where}: the plug-in's maker raised {cause}{place}\n"
        f"  inputs: {operator.inputs}\n  attributes: {operator.attrs}"
    )


def _check_nothing_dropped(operator: Operator, scope: Scope, ignores: frozenset[str]) -> None:
    dropped = [
        f"the attribute {name}={str(value)[:60]}"
        for name, value in operator.attrs.items()
        if name not in operator.attrs_read and name not in ignores and name not in ALWAYS_IGNORED
        if name not in operator.defaults or not _same(value, operator.defaults[name])
    ]
    dropped += [
        f"the input '{slot}'"
        for slot in operator.inputs
        if slot not in ignores and (operator, slot) not in scope.slots_read
    ]
    if dropped:
        advice = "" if is_builtin(node_maker[operator.type]) else " Read it in the maker, or list it in `ignores`."
        raise UnsupportedError(f"its maker does not handle {' or '.join(dropped)}.{advice}")


def _same(saved: Any, default: Any) -> bool:
    if isinstance(saved, list) and isinstance(default, list):
        return len(saved) == len(default) and all(map(_same, saved, default))
    if isinstance(saved, float) and isinstance(default, float):
        with np.errstate(over="ignore"):
            return bool(np.float32(saved) == np.float32(default))  # releases differ in the width that they save
    return bool(saved == default)


def _bind(operator: Operator, scope: Scope, results: Any) -> None:
    if results is None and not is_builtin(node_maker[operator.type]):
        raise PluginError("the plug-in's maker returned nothing. Return the operator's result.")
    if not isinstance(results, dict):
        results = {} if results is None else {_main_slot(operator): results}
    bound: dict[str, Binding] = {}
    for slot, names in operator.outputs.items():
        if slot not in results:
            # A result that overwrites one of the inputs, as batch_norm's statistics do, stays as it was.
            if not operator.blocks:
                missing = Missing(f"it reads the output '{slot}' of {describe(operator)}, which is not supported")
                bound.update((name, missing) for name in names if name not in operator.input_names())
            continue
        values = results[slot] if isinstance(results[slot], list | tuple) else [results[slot]]
        if len(values) != len(names):
            raise ModelError(f"it has {len(names)} variables in its output '{slot}', but gives {len(values)}")
        bound.update(
            (name, _binding(operator, slot, name, value, scope)) for name, value in zip(names, values, strict=True)
        )
    scope.variables.update(bound)


def _main_slot(operator: Operator) -> str:
    slots = [slot for slot in MAIN_SLOTS if slot in operator.outputs] or list(operator.outputs)
    if not slots:
        raise ModelError("it has no output")
    if len(slots) != 1 and slots[0] not in MAIN_SLOTS:
        raise UnsupportedError(f"its maker must return a dict with some of the outputs {', '.join(slots)}")
    return slots[0]


def _binding(operator: Operator, slot: str, name: str, result: Any, scope: Scope) -> Binding:
    if isinstance(result, Composite | Missing):
        return result
    value = result.rows if isinstance(result, Ragged) else result
    if not isinstance(value, Value):
        raise TypeError(f"a maker returns Values, not {type(value).__name__}")
    value = as_declared(operator, scope, name, value)
    if value.name is None and (value.node or value.is_const):
        value.name = scope.program.tensor_name(operator, name)
    lod = result.lod if isinstance(result, Ragged) else inherited_lod(operator, slot, value, scope)
    return Ragged(value, lod) if lod else value
