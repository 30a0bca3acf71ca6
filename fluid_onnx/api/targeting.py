"""Holds a finished graph to its target, and says which other runtimes it would not suit."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from fluid.installing import pasteable
from fluid.program import Block, Operator, origin_of
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import Node
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.support.constants import PICTURE_INPUT, POSTPROCESSING, PREPROCESSING
from fluid_onnx.targets import TARGETS
from fluid_onnx.targets.common_limits import uses_float64
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.target import Obstacle, Target
from fluid_onnx.translate.cut import cut_program, outputs_before
from fluid_onnx.translate.dispatch import describe
from fluid_onnx.translate.walk import Converted

MOST_LISTED = 5  # obstacles in one message


class TargetAdvice(NamedTuple):
    needs_target: tuple[str, ...]
    notes: list[str]


def refuse_obstacles(converted: Converted, options: ConversionOptions) -> None:
    """Give the graph the target's last passes, and refuse it if a limit still stands in the way."""
    if lines := obstacles_left(converted, options):
        raise UnsupportedError("\n  ".join([f"it cannot be written for {options.runtime.title}.", *lines]))


def obstacles_left(converted: Converted, options: ConversionOptions) -> list[str]:
    """After the target's last passes: what stands in the way, then how to get round it."""
    target = options.runtime
    run_passes(converted.model, converted.scope, target.last_passes(), debug=options.debug is not False)
    if converted.model.opset not in target.opsets:
        return [f"{converted.opset_reason} needs opset {converted.model.opset}, and it takes {target.opsets[-1]}."]
    obstacles = target.obstacles(_survey(converted)) if target.limits else []
    return [*_causes(converted, target, obstacles), *_ways_round(converted, obstacles, options)] if obstacles else []


def advice_on_targets(converted: Converted, options: ConversionOptions, file_name: str) -> TargetAdvice:
    survey, target = _survey(converted), options.runtime
    if options.target:
        return TargetAdvice((), target.advice(converted.model, survey, Path(file_name)) if target.advice else [])
    needed = tuple(name for name, other in TARGETS.items() if not _suits(other, converted, survey, options))
    if not needed:
        return TargetAdvice((), [])
    return TargetAdvice(
        needed, [f"For {', '.join(needed)}, convert with --target: this file may fail or be wrong there."]
    )


def _survey(converted: Converted) -> Survey:
    return Survey(converted.model.graph, converted.scope)


def _suits(target: Target, converted: Converted, survey: Survey, options: ConversionOptions) -> bool:
    if target is options.runtime:
        return True
    further_quirks = target.abilities.quirks - options.runtime.abilities.quirks
    if further_quirks & converted.scope.quirks_met or converted.model.opset not in target.opsets:
        return False
    has_other_forms = (options.int8 or options.int4) and target.narrow_forms != options.runtime.narrow_forms
    return not has_other_forms and target.takes_as_it_is(survey)


def _causes(converted: Converted, target: Target, obstacles: list[Obstacle]) -> list[str]:
    """One line for each kind of obstacle, at the first operator that has it."""
    operators = {origin_of(operator): operator for operator in converted.scope.program.block.walk()}
    firsts: dict[object, str] = {}
    for node, limit in obstacles:
        operator = next((operators[origin] for origin in node.origins if origin in operators), None)
        place = describe(operator) if operator else _place_without_operator(node)
        kind = (limit.reason, node.op_type if limit.nodes.op_types else None)
        firsts.setdefault(kind, f"{place}: {target.title} {limit.reason.format(op=node.op_type)}.")
    return list(firsts.values())[:MOST_LISTED]


def _place_without_operator(node: Node) -> str:
    return next(
        (f"--with_{origin}" for origin in node.origins if origin in (PREPROCESSING, POSTPROCESSING)), "an output"
    )


def _ways_round(converted: Converted, obstacles: list[Obstacle], options: ConversionOptions) -> list[str]:
    model, ways = converted.model, []
    open_inputs = [
        name for name, value in zip(model.input_names, model.graph.inputs, strict=True) if value.size is None
    ]
    if open_inputs and all(limit.yields_to_fixed_shapes for _, limit in obstacles):
        ways.append(f"Fixed sizes may get round it. Give --input_shape for {', '.join(open_inputs)}.")
    survey = _survey(converted)
    origins = {origin for node, _ in obstacles for origin in node.origins}
    if any(PREPROCESSING in node.origins and uses_float64(node, survey) for node, _ in obstacles):
        ways.append(f"That works out the picture's new size. Fix it: --input_shape {PICTURE_INPUT}=1,HEIGHT,WIDTH,3")
    if origins & {PREPROCESSING, POSTPROCESSING}:
        return ways  # No cut of the network gets round these.

    def is_blocked(operator: Operator) -> bool:
        return any(origin_of(inner) in origins for inner in Block([operator]).walk())

    program = converted.scope.program
    if names := outputs_before(program, cut_program(program, options.inputs, options.outputs), is_blocked):
        ways.append(f"To export what comes before it, convert with: {pasteable('--outputs', *names)}")
    return ways
