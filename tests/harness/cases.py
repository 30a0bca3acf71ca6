"""What a case is, and where cases are found."""

import importlib
import inspect
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable, Optional

import numpy as np

from tests.harness.inputs import Input, given
from tests.harness.installed import FLUID, PDMODEL, PIR, import_paddle
from tests.harness.reference import EXECUTOR, PREDICTOR

TESTS = Path(__file__).resolve().parents[1]
_SERIES = {PDMODEL: "2.6", PIR: "3"}
_declared = []


@dataclass(frozen=True)
class Options:
    """What the export of a case is held to. `opset`, `refused` and `warns` may be dicts, keyed by "2.6" and "3"."""

    opset: Optional[int] = None
    refused: Optional[str] = None
    rtol: Optional[float] = None
    atol: Optional[float] = None
    reason: Optional[str] = None
    random: bool = False
    warns: Optional[str] = None  # a regular expression that each warning of the conversion must contain

    def __post_init__(self):
        if (self.rtol, self.atol) != (None, None) and not self.reason:
            raise ValueError("rtol and atol need a reason")

    def under(self, release):
        by_series = {name: value for name, value in vars(self).items() if isinstance(value, dict)}
        return replace(self, **{name: value.get(_SERIES[release]) for name, value in by_series.items()})


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    inputs: dict
    options: Options
    only: Optional[str] = None
    jit: bool = False
    judge: str = PREDICTOR
    unfused: Optional[Callable] = None  # what Paddle runs in its place, if a CPU has no kernel for it
    line: int = 0  # where the top level of its family's file declares it

    def runs_under(self, release):
        return self.only in (None, _SERIES.get(release))


@dataclass
class Example:
    """A saved model, and what real Paddle computes from it."""

    path: Path  # the model's folder
    feeds: list  # for each run, arrays by the names of the ONNX inputs
    expected: list  # for each run, Paddle's outputs in order
    lods: list  # for each run and output, a list of offsets a level
    options: Options = field(default_factory=Options)


def make_case(function, arguments):
    """Sort keyword arguments into inputs and options. A bare array is an input."""
    arguments = {key: given(value) if isinstance(value, np.ndarray) else value for key, value in arguments.items()}
    inputs = {key: value for key, value in arguments.items() if isinstance(value, Input)}
    options = {key: value for key, value in arguments.items() if key not in inputs}
    name = options.pop("name", None) or function.__name__
    only, jit = options.pop("only", None), options.pop("jit", False)
    if only not in (None, *_SERIES.values()):
        raise ValueError(f'{name}: only is "2.6" or "3", not {only!r}')
    judge = options.pop("judge", PREDICTOR)
    if judge not in (PREDICTOR, EXECUTOR):
        raise ValueError(f'{name}: judge is "{PREDICTOR}" or "{EXECUTOR}", not {judge!r}')
    unfused = options.pop("unfused", None)
    return Case(name, function, inputs, Options(**options), only, jit, judge, unfused)


def case(**inputs_and_options):
    """Declare the decorated function a case of the family whose file is being imported."""

    def declare(function):
        lines = [
            line for frame, line in traceback.walk_stack(inspect.currentframe()) if frame.f_code.co_name == "<module>"
        ]
        _declared.append(replace(make_case(function, inputs_and_options), line=lines[0]))
        return function

    return declare


def families(release):
    return sorted(path.stem for path in (TESTS / "cases" / _api(release)).glob("*.py"))


def source_path(release, family):
    return TESTS / "cases" / _api(release) / f"{family}.py"


_families = {}


def load_family(release, family):
    """Return a family's cases by name. Code that families share belongs in tests/cases itself."""
    module = f"tests.cases.{_api(release)}.{family}"
    if module not in _families:
        import_paddle()
        _declared.clear()
        importlib.import_module(module)
        _families[module] = list(_declared)
    names = [each.name for each in _families[module]]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise ValueError(f"{module} has several cases called {', '.join(repeated)}")
    return {each.name: each for each in _families[module] if each.runs_under(release)}


def _api(release):
    return "legacy" if release == FLUID else "modern"
