"""A model's declared sizes are often only those that it was saved with. Paddle never holds an input to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fluid.installing import pasteable
from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.translation import Plan, planned, translate_plan
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.translate.pins import PinnedError, takes_larger_pictures
from fluid_onnx.translate.walk import Converted, Walk

_LEAST_PICTURE = 8  # pixels on a side; anything smaller is more likely a table of features


class _Sample(NamedTuple):
    """A shape that an input is known to get."""

    input: str
    shape: tuple[int, ...]
    source: str


def translate_at_real_sizes(
    program: Program, options: ConversionOptions, config: ModelConfig
) -> tuple[Converted, list[str]]:
    """Free the sizes that the config or the data contradicts. Return the notes on sizes too."""
    with planned(program, options) as plan:
        left_to_us = [
            name for name in program.inputs if name in plan.cut.inputs and name not in (options.input_shape or {})
        ]
        samples = [each for each in _samples(program, options, config) if each.input in left_to_us]
        misfits = {each.input: each for each in reversed(samples) if _misfit_axes(program, each)}
        if not misfits:
            converted = translate_plan(program, plan, options)
            unsampled = [name for name in left_to_us if all(each.input != name for each in samples)]
            return converted, list(_offer_to_free(program, plan, options, converted, unsampled))

        freed = {name: _freed_shape(program, name, samples) for name in misfits}
        findings = [_describe(program, each) for each in misfits.values()]
        freeing = replace(options, input_shape={**freed, **(options.input_shape or {})})
        try:
            converted = translate_plan(program, plan, freeing)
        except (PinnedError, UnsupportedError) as error:
            converted = translate_plan(program, plan, options)
            reason = error.reason if isinstance(error, PinnedError) else str(error).splitlines()[0]
            converted.warnings += [f"{finding}, which the export does not take: {reason}" for finding in findings]
            return converted, []
        return converted, [f"{finding}, so the sizes that differ are left open." for finding in findings]


def _samples(program: Program, options: ConversionOptions, config: ModelConfig) -> Iterator[_Sample]:
    """Its imports wait until they are needed, which for most conversions is never."""
    if config.preparation:
        from fluid.pictures.canvas import PictureError
        from fluid.pictures.preparation import picture_input

        with suppress(PictureError):  # The model takes more than a picture, so only the listed shapes tell of it.
            name = picture_input(program)
            yield from (_Sample(name, shape, "its preparation") for shape in config.preparation.typical_shapes())
    for name, shapes in config.shapes.items():
        yield from (_Sample(name, shape, "its config") for shape in shapes)
    for path in filter(None, (options.data, options.calibration)):
        from fluid_onnx.running.user_data import shapes_in

        shapes_by_input = shapes_in(Path(path), program, options.rename or {})
        yield from (_Sample(name, shape, str(path)) for name, shape in shapes_by_input)


def _misfit_axes(program: Program, sample: _Sample) -> set[int]:
    """The batch does not count, since data can be split to fit it."""
    declared = program.variables[sample.input].shape or ()
    if len(declared) != len(sample.shape):
        return set()
    return {axis for axis in range(1, len(declared)) if 0 < declared[axis] != sample.shape[axis]}


def _freed_shape(program: Program, name: str, samples: list[_Sample]) -> list[int]:
    variable = program.variables[name]
    axes = {axis for each in samples if each.input == name for axis in _misfit_axes(program, each)}
    axes.update([0] if variable.lod_level else [])  # A sequence's rows are always open.
    return [-1 if axis in axes else max(size, -1) for axis, size in enumerate(variable.shape or ())]


def _describe(program: Program, sample: _Sample) -> str:
    declared = list(program.variables[sample.input].shape or ())
    return f"'{sample.input}' is declared as {declared}, but {sample.source} gives it {list(sample.shape)}"


def _offer_to_free(
    program: Program, plan: Plan, options: ConversionOptions, converted: Converted, names: list[str]
) -> Iterator[str]:
    walk = Walk(program, plan.cut, options.runtime.abilities)
    for name in names:
        shape = program.variables[name].shape or ()
        is_fixed_picture = len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) >= _LEAST_PICTURE
        if is_fixed_picture and takes_larger_pictures(walk, name, converted):
            flag = pasteable("--input_shape", f"{name}={shape[0] if shape[0] > 0 else 'batch'},{shape[1]},height,width")
            yield (
                f"The export takes '{name}' only at {shape[2]} x {shape[3]}, where Paddle takes other sizes too. "
                f"To free them: {flag}"
            )
