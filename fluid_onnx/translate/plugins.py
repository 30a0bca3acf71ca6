"""Users' makers, which are registered in the table of one conversion."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fluid.program import Operator, Program
from fluid_onnx.errors import FluidOnnxError, PluginError, UsageError
from fluid_onnx.graph.values import Value
from fluid_onnx.ops import LAYER_PREFIX, Table, own_table, register, table
from fluid_onnx.scope import Scope
from fluid_onnx.support.installed import installed_plugins
from fluid_onnx.support.text import nearest
from fluid_onnx.translate.claimed_layers import layer_names

CUSTOM_DOMAIN = "paddle"

# Python runs a module once, so what it registered is kept for the conversions that follow.
_registered_by: dict[str, Table] = {}
# Held while a plug-in runs, or a second thread could find its module imported and its makers not yet kept.
_loading = threading.RLock()


@contextmanager
def plugged_in(plugins: Sequence[str | Path]) -> Iterator[dict[str, str]]:
    """Load the installed plug-ins, then these, into a new table. Give the plug-in of each type that these made."""
    with own_table():
        registered = {}
        with _loading:
            for point in installed_plugins():
                _load(point.value, point.load, runs_once=True)
            for plugin in map(str, plugins):
                is_file = plugin.endswith(".py") or os.sep in plugin or "/" in plugin
                load = partial(_run_file if is_file else _import_module, plugin)
                registered.update(dict.fromkeys(_load(plugin, load, runs_once=not is_file), plugin))
        yield registered


def _load(name: str, load: Callable[[], object], *, runs_once: bool) -> list[str]:
    before = table().copy()
    try:
        load()
    except FluidOnnxError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f"\n  at {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
        raise PluginError(f"the plug-in {name} did not load: {type(error).__name__}: {error}{place}") from error
    added = {key: entry for key, entry in table().items() if before.get(key) is not entry}
    if runs_once:
        added = _registered_by[name] = {**_registered_by.get(name, {}), **added}
    table().update(added)
    return list(added)


def _run_file(path: str) -> None:
    spec = importlib.util.spec_from_file_location(f"fluid_onnx_plugin_{Path(path).stem}", path)
    if not Path(path).is_file() or spec is None or spec.loader is None:
        raise PluginError(f"{path}: there is no such Python file. Give --plugin a .py file or a module's name.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: a cached copy would miss an edit made within the same second.
    exec(compile(Path(path).read_bytes(), path, "exec"), module.__dict__)


def _import_module(name: str) -> None:
    sys.path.append(os.getcwd())  # an installed command does not look in the current folder by itself
    try:
        importlib.import_module(name)
    finally:
        sys.path.remove(os.getcwd())


def idle_maker_warnings(registered: Mapping[str, str], program: Program, called: set[str]) -> list[str]:
    warnings = []
    for name, plugin in registered.items():
        if name in called:
            continue
        if name.startswith(LAYER_PREFIX):
            name, kind, known = name.removeprefix(LAYER_PREFIX), "layer", layer_names(program)
        else:
            kind, known = "operator", {operator.type for operator in program.block.walk()}
        translated = {operator.type for operator in program.block.walk() if operator.saved_type == name} - {name}
        advice = f" Register it as '{translated.pop()}'." if translated else nearest(name, known)
        warnings.append(f"{plugin}: the maker for the {kind} '{name}' was never called.{advice}")
    return warnings


def register_custom_ops(custom_ops: Mapping[str, str], program: Program) -> dict[str, str]:
    """Keep each of these operators as one node of a custom domain. Give the types registered, as `plugged_in` does."""
    types = {operator.saved_type: operator.type for operator in program.block.walk()}
    registered = {}
    for name, target in custom_ops.items():
        domain, _, op_type = str(target).rpartition("::")
        if not isinstance(target, str) or not op_type.isidentifier() or domain in ("ai.onnx", "ai.onnx.ml"):
            raise UsageError(f'--custom_ops: \'{name}\' must map to "OnnxOp" or "your.domain::OnnxOp", not {target!r}.')
        register(types.get(name, name))(partial(_custom_node, domain or CUSTOM_DOMAIN, op_type))
        registered[types.get(name, name)] = "--custom_ops"
    return registered


def _custom_node(domain: str, op_type: str, operator: Operator, scope: Scope) -> dict[str, list[Value]]:
    """Slots go in the order of their names, unless the file, being PIR, gives one."""
    order = list if scope.program.format == "pir" else sorted
    inputs = [value for slot in order(operator.inputs) for value in scope.input_list(operator, slot)]
    slots = {slot: operator.outputs[slot] for slot in order(operator.outputs)}
    declared = [scope.program.variables[name] for names in slots.values() for name in names]
    types = [(v.dtype or "float32", None if v.shape is None else len(v.shape)) for v in declared]
    attrs = {name: operator.attr(name) for name in operator.attrs}
    results = iter(scope.custom(domain, op_type, inputs, types, attrs))
    return {slot: [next(results) for _ in names] for slot, names in slots.items()}
