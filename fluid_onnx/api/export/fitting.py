"""Tells whether sizes are large enough for a program's convolutions and pooling.

Where a window does not fit its input, Paddle corrupts memory instead of raising. So the layer, which runs in the
user's own process, is given only sizes that have been followed through the program first.
"""

from __future__ import annotations

import re
from dataclasses import replace

from fluid.program import Program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.export.samples import Shapes
from fluid_onnx.api.translation import planned
from fluid_onnx.errors import FluidOnnxError
from fluid_onnx.graph.values import Value
from fluid_onnx.support.constants import DEFAULT_OPSET
from fluid_onnx.translate.walk import Walk, refuse_unsupported

_WINDOWED = re.compile("conv|pool|fold")


def windows_fit(program: Program, shapes: Shapes, options: ConversionOptions) -> bool:
    windowed = [operator for operator in program.block.walk() if _WINDOWED.search(operator.type)]
    if not windowed:
        return True
    try:
        with planned(program, replace(options, inputs=None)) as (cut, _):
            refuse_unsupported(cut)
            walk = Walk(program, cut, options.runtime.abilities)
            scope = walk.at_lowest_opset(DEFAULT_OPSET, {name: shapes[name] for name in cut.inputs}).scope
    except FluidOnnxError:
        return False
    results = (scope.variables.get(name) for operator in windowed for name in operator.output_names())
    sizes = (size for result in results if isinstance(result, Value) for size in result.shape or ())
    return all(size > 0 for size in sizes if isinstance(size, int))
