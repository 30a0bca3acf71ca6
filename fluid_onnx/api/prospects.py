"""What `fluid-onnx inspect` learns from a trial conversion."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, field

from fluid.dataflow import reads
from fluid.program import Program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.conversion_result import labelled, table
from fluid_onnx.api.inspection import tally
from fluid_onnx.api.targeting import advice_on_targets, obstacles_left
from fluid_onnx.api.translation import planned
from fluid_onnx.errors import FluidOnnxError, InternalError, UsageError
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.support.constants import FIRST_OPSET
from fluid_onnx.support.text import byte_size
from fluid_onnx.translate.given_shapes import checked_shapes
from fluid_onnx.translate.walk import Walk, unsupported_operators
from fluid_onnx.write.accounting import count_parameter_bytes


@dataclass(frozen=True, kw_only=True)
class Prospects:
    parameters: dict[str, int]  # bytes, by what becomes of them
    unsupported: dict[str, int] = field(default_factory=dict)  # the operators without a maker, and their counts
    refusal: str | None = None  # where each has a maker, and one refuses
    lowest_opset: int | None = None
    opset_reason: str | None = None
    target: str | None = None
    target_obstacles: list[str] = field(default_factory=list)  # with the ways round them
    needs_target: tuple[str, ...] = ()  # without a target: those for which the default file would not do
    target_notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        obstacles = [self.refusal] if self.refusal else tally(Counter(self.unsupported))
        reason = f", for {self.opset_reason}" if self.opset_reason else ""
        sizes = ", ".join(f"{byte_size(count)} {fate}" for fate, count in self.parameters.items())
        opset = f"{self.lowest_opset or 'none'}{reason}"
        rows = [*labelled("Unsupported", obstacles), ("Lowest opset", opset), ("Parameters", sizes)]
        return table(rows + self._target_rows())

    def _target_rows(self) -> list[tuple[str, str]]:
        if not self.lowest_opset:
            return []
        if not self.target:
            return [("Needs target", ", ".join(self.needs_target) or "none")]
        verdict = "is refused" if self.target_obstacles else "converts"
        return labelled("Target", [f"{self.target}: it {verdict}", *self.target_obstacles, *self.target_notes])


def prospects(program: Program, options: ConversionOptions) -> Prospects:
    """Convert without writing, to learn the gaps, the lowest opset, where the bytes go, and the targets."""
    with planned(program, options) as (cut, _):
        read = {name for operator in cut.operators for name in reads(operator)}
        sizes = {name: variable.stored.length for name, variable in program.variables.items() if variable.stored}
        unused = sum(size for name, size in sizes.items() if name not in read)
        parameters = {"read": sum(sizes.values()), "unused": unused}
        if missing := unsupported_operators(cut):
            return Prospects(parameters=parameters, unsupported=dict(missing))
        walk, shapes = Walk(program, cut, options.runtime.abilities), checked_shapes(options.input_shape)
        try:
            lowest = walk.at_lowest_opset(FIRST_OPSET, shapes)
            converted = walk.at_lowest_opset(max(lowest.model.opset, options.first_opset), shapes)
        except (InternalError, UsageError):
            raise
        except FluidOnnxError as error:
            return Prospects(parameters=parameters, refusal=str(error))
    run_passes(converted.model, converted.scope, options.passes)
    obstacles = obstacles_left(converted, options)
    advice = advice_on_targets(converted, options, "model.onnx")
    return Prospects(
        parameters=asdict(count_parameter_bytes(converted)),
        lowest_opset=lowest.model.opset,
        opset_reason=lowest.opset_reason.rstrip(",") if lowest.opset_reason else None,
        target=options.target,
        target_obstacles=obstacles,
        needs_target=advice.needs_target,
        target_notes=advice.notes if options.target and not obstacles else [],
    )
