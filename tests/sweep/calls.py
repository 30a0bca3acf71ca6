"""A row of a table, and the functions that the tables must cover."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tests.harness import import_paddle
from tests.harness.cases import Options

FLOATS = ("float32", "float64", "float16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
COMPLEX = ("complex64", "complex128")
REAL = (*FLOATS, *INTEGERS, "bool")
ALL = (*REAL, *COMPLEX)

# By the prefix that their functions have in the tables.
MODULES = {
    "": "paddle",
    "F.": "paddle.nn.functional",
    "linalg.": "paddle.linalg",
    "fft.": "paddle.fft",
    "signal.": "paddle.signal",
    "vision.": "paddle.vision.ops",
}


@dataclass(frozen=True)
class PaddleBug:
    """Excuses a difference in the runs that `when` picks. It is given a `Run`.

    With `spoils(ours, paddles)`, which gives a mask of an output, it excuses only those elements.
    """

    name: str
    when: Callable = lambda run: True
    spoils: Callable | None = None


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple
    keywords: dict
    dtypes: tuple
    via: Callable | None
    bugs: tuple
    options: Options
    table: str = ""
    is_derived: bool = False  # an in-place form, which needs only one trial


def call(names, *arguments, dtypes=REAL, via=None, bugs=(), check=None, **keywords):
    """Rows for the functions in `names`, which spaces separate. Other arguments go to the function.

    `via(function, *arguments, **keywords)` makes the call where it needs more, and `check` holds a case's options.
    """
    options = Options(**check or {})
    return [Call(name, arguments, keywords, tuple(dtypes), via, tuple(bugs), options) for name in names.split()]


def function_named(name):
    import_paddle()
    prefix, dot, function = name.rpartition(".")
    return getattr(importlib.import_module(MODULES[prefix + dot]), function)


def public_functions():
    import_paddle()
    modules = {prefix: importlib.import_module(module) for prefix, module in MODULES.items()}
    members = {
        prefix + name: getattr(module, name, None) for prefix, module in modules.items() for name in module.__all__
    }
    return {name: member for name, member in members.items() if inspect.isroutine(member)}


def load_tables():
    paths = sorted(Path(__file__).with_name("tables").glob("[!_]*.py"))
    return {path.stem: importlib.import_module(f"tests.sweep.tables.{path.stem}") for path in paths}


def load_calls():
    """Every row, and for each function `foo_` that has none, the first row of `foo`."""
    calls = [replace(row, table=name) for name, table in load_tables().items() for rows in table.CALLS for row in rows]
    first_rows = {row.name: row for row in reversed(calls)}
    in_place = [name for name in public_functions() if name.endswith("_") and name not in first_rows]
    derived = [
        replace(first_rows[name[:-1]], name=name, is_derived=True) for name in in_place if name[:-1] in first_rows
    ]
    return calls + derived


def excluded_functions():
    """The reason for each function that has no row."""
    tables = load_tables().values()
    groups = [group for table in tables for group in getattr(table, "EXCLUDED", {}).items()]
    return {name: reason for reason, names in groups for name in names.split()}


def missing_functions():
    """Those that are neither called, under any of their names, nor excluded."""
    called = {function_named(row.name) for row in load_calls()}
    excluded = excluded_functions()
    return [name for name, function in public_functions().items() if function not in called and name not in excluded]
