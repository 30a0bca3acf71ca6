"""A conversion's settings, checked before anything slow starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import onnx

from fluid.read.configs.choosing import ConfigOptions
from fluid_onnx.errors import UsageError
from fluid_onnx.passes.pipeline import Pass, Purpose
from fluid_onnx.support.constants import DECODERS, DEFAULT_OPSET, LOWEST_ASKED_OPSET, PRECISIONS
from fluid_onnx.support.text import nearest, plain
from fluid_onnx.targets import target_named
from fluid_onnx.targets.target import Target
from fluid_onnx.translate.given_shapes import GivenShapes, checked_shapes
from fluid_onnx.write.files import PathLike

# They change nothing in the graph, or can be read off the file.
_UNRECORDED = ("model_filename", "params_filename", "metadata", "external_data", "debug", "data")
_EMPTY: tuple[Any, ...] = ([], {})


@dataclass(frozen=True, kw_only=True)
class ConversionOptions(ConfigOptions):
    """The keywords of `convert`, which docs/python-api.md describes."""

    model_filename: str | None = None
    params_filename: str | None = None
    paddle_version: str | None = None
    target: str | None = None
    opset_version: int | None = None
    input_shape: GivenShapes | None = None
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    rename: Mapping[str, str] | None = None
    metadata: Mapping[str, str] | None = None
    with_preprocessing: bool = False
    with_postprocessing: bool | str = False
    fp16: bool = False
    int8: bool = False
    int4: bool = False
    calibration: PathLike | None = None
    max_error: float | None = None
    keep_float: int = 0
    optimize: bool = True
    external_data: bool | PathLike = False
    plugins: Sequence[str | Path] = ()
    custom_ops: Mapping[str, str] | None = None
    debug: bool | Sequence[str] = False  # the names of passes also have the graph logged after each of those
    data: PathLike | None = None  # no keyword: the inputs that the export is about to be validated on

    def __post_init__(self) -> None:
        for name in ("inputs", "outputs", "plugins", "debug"):
            if isinstance(single := getattr(self, name), str | Path):  # one item may stand for a list of one
                object.__setattr__(self, name, [single])
        self._check_opset()
        self._check_precision()
        self._check_ends()
        self._check_shown_passes()
        checked_shapes(self.input_shape)

    @classmethod
    def from_names(cls, values: Mapping[str, Any]) -> ConversionOptions:
        """From a mapping that may have other names too."""
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})

    @property
    def record(self) -> dict[str, Any]:
        """Those that shape the file and are off their defaults. Of a path, only the last part is kept."""
        given = {field.name: plain(getattr(self, field.name)) for field in fields(self)}
        given = {field.name: given[field.name] for field in fields(self) if given[field.name] != field.default}
        for name in given.keys() & {"calibration", "config", "dictionary"}:
            given[name] = given[name] and Path(given[name]).name
        given["plugins"] = [Path(plugin).name for plugin in self.plugins]
        given["input_shape"] = checked_shapes(self.input_shape)
        return {name: value for name, value in given.items() if name not in _UNRECORDED and value not in _EMPTY}

    @property
    def for_reading(self) -> dict[str, str | None]:
        """The keywords of `load_program`."""
        return {name: getattr(self, name) for name in ("model_filename", "params_filename", "paddle_version")}

    @property
    def runtime(self) -> Target:
        return target_named(self.target)

    @property
    def first_opset(self) -> int:
        """The opset to try. A model that needs more may raise it."""
        return max(self.opset_version or DEFAULT_OPSET, self.runtime.opsets.start)

    @property
    def may_raise_opset(self) -> bool:
        return self.opset_version not in self.runtime.opsets

    @property
    def precision(self) -> str | None:
        return next((name for name in PRECISIONS if getattr(self, name)), None)

    @property
    def passes(self) -> list[Pass]:
        """Those before any compression."""
        purposes = [Purpose.NEEDED]
        if self.optimize:
            purposes += [Purpose.SPEED] if self.fp16 else [Purpose.SPEED, Purpose.SPEED_IN_FLOAT32]
        return self.runtime.pipeline(purposes)

    @property
    def shown_passes(self) -> Sequence[str]:
        return () if isinstance(self.debug, bool) else self.debug

    def _check_opset(self) -> None:
        opset, known = self.opset_version, self.runtime.opsets
        if opset is not None and not (isinstance(opset, Integral) and LOWEST_ASKED_OPSET <= opset < known.stop):
            raise UsageError(f"--opset_version is {opset!r}, but must be from {known[0]} to {known[-1]}.")
        if opset is not None and opset > (latest := onnx.defs.onnx_opset_version()):
            raise UsageError(f"--opset_version is {opset}, but the installed onnx ends at {latest}. Upgrade it.")

    def _check_ends(self) -> None:
        if self.with_preprocessing and self.inputs:
            raise UsageError("--with_preprocessing feeds the model's own inputs, so it cannot go with --inputs.")
        if self.with_postprocessing not in (True, False, *DECODERS):
            raise UsageError(
                f"--with_postprocessing is {self.with_postprocessing!r}, not one of {', '.join(DECODERS)}."
            )

    def _check_precision(self) -> None:
        asked = [f"--{name}" for name in PRECISIONS if getattr(self, name)]
        if len(asked) > 1:
            raise UsageError(f"{' and '.join(asked)} cannot be combined. Choose one.")
        given = {
            "calibration": self.calibration,
            "max_error": self.max_error is not None,
            "keep_float": self.keep_float,
        }
        for name, is_given in given.items():
            if is_given and not asked:
                raise UsageError(f"--{name} applies only with --int8, --int4 or --fp16.")
        if self.calibration == "":
            raise UsageError("--calibration is empty. Give pictures or an .npz file, or leave it out.")
        if self.max_error is not None and not (isinstance(self.max_error, Real) and 0 <= self.max_error < 1):
            raise UsageError(f"--max_error is {self.max_error!r}, but must be a share below 1, such as 0.01 for 1%.")
        if self.keep_float < 0:
            raise UsageError(f"--keep_float is {self.keep_float}, but must be a number of layers.")
        flags = "--int8 --calibration" if self.int8 and self.calibration else f"--{self.precision}"
        if self.precision and (reason := self.runtime.refused_compression.get(flags)):
            raise UsageError(f"{flags} cannot be used with --target {self.target}: {reason}.")

    def _check_shown_passes(self) -> None:
        if not self.shown_passes:
            return
        from fluid_onnx.compress.plans import PASS_NAMES  # slow to import

        known = [*(step.name for step in self.passes), *PASS_NAMES.get(self.precision or "", ())]
        for name in self.shown_passes:
            if name not in known:
                raise UsageError(
                    f"--debug: no pass '{name}' runs here.{nearest(name, known)} The passes are: {', '.join(known)}."
                )
