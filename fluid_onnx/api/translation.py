"""The stages from a program to a graph, as a conversion's options ask for them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fluid.program import Program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.errors import FluidOnnxError, InternalError, OpsetError, UnsupportedError, UsageError
from fluid_onnx.ops import load_makers
from fluid_onnx.translate.claimed_layers import gather_layers
from fluid_onnx.translate.cut import Cut, cut_program
from fluid_onnx.translate.given_shapes import checked_shapes
from fluid_onnx.translate.pins import check_freed_sizes
from fluid_onnx.translate.plugins import idle_maker_warnings, plugged_in, register_custom_ops
from fluid_onnx.translate.walk import Converted, Walk, all_operators, refuse_unsupported


class Plan(NamedTuple):
    cut: Cut  # the operators to convert, with each claimed layer as one
    idle_makers: list[str]  # warnings about the plug-ins' makers that none of them calls


@contextmanager
def planned(program: Program, options: ConversionOptions) -> Iterator[Plan]:
    """Within the block, the options' plug-ins are registered."""
    load_makers({"assign", *(operator.type for operator in program.block.walk())})  # a cut may add an assign
    with plugged_in(options.plugins) as registered:
        registered.update(register_custom_ops(options.custom_ops or {}, program))
        cut = cut_program(program, options.inputs, options.outputs)
        cut.operators = gather_layers(program, cut.operators, [port.variable for port in cut.outputs.values()])
        called = {operator.type for operator in all_operators(cut)}
        yield Plan(cut, idle_maker_warnings(registered, program, called))


def translate_plan(program: Program, plan: Plan, options: ConversionOptions) -> Converted:
    """Call it within `planned`."""
    try:
        refuse_unsupported(plan.cut)
    except UnsupportedError as error:
        raise UnsupportedError("\n".join([f"{program.path}: {error}", *plan.idle_makers])) from None
    walk = Walk(program, plan.cut, options.runtime.abilities)
    converted = _at_allowed_opset(walk, options)
    check_freed_sizes(walk, checked_shapes(options.input_shape), converted)
    converted.warnings[:0] = [*program.warnings, *plan.idle_makers]
    return converted


def _at_allowed_opset(walk: Walk, options: ConversionOptions) -> Converted:
    path = walk.program.path
    try:
        converted = walk.at_lowest_opset(options.first_opset, checked_shapes(options.input_shape))
    except (UsageError, InternalError):
        raise
    except FluidOnnxError as error:
        advice = "\nThe sizes given with --input_shape may not suit it." if options.input_shape else ""
        raise type(error)(f"{path}: {error}{advice}") from error
    if converted.opset_reason and not options.may_raise_opset:
        needed = converted.model.opset
        raise OpsetError(
            f"{path}: {converted.opset_reason} needs opset {needed} or later, but {options.opset_version} was asked "
            f"for. Give --opset_version {needed}, or leave it out.",
            needed,
        )
    return converted
