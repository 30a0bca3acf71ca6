"""What a reader of the figures should also know: when Paddle is no fair judge, and when a bound asks too much."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fluid.program import Operator, Program, origin_of
from fluid.run.meanings import changed_meaning, how_to_get_paddle
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import magnitude
from fluid_onnx.running.matching import same_labels
from fluid_onnx.running.onnx_file import origins
from fluid_onnx.running.operator_traits import draws_random_numbers
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.tolerance import DEFAULT_DECIMAL, Tolerance, decimals_reached
from fluid_onnx.validation.trials import Reference, Trial
from fluid_onnx.validation.verdict import Run

# A few layers leave an error of several units in the last place.
_LAST_PLACES = 8


def unfairness(reference: Reference, program: Program, operators: Sequence[Operator]) -> ValidationError | None:
    """If one of these operators cannot be held to this Paddle, the error for outputs that first differ there."""
    for operator in operators:
        where = f"{program.path}: the outputs first differ at {origin_of(operator)}"
        if draws_random_numbers(operator):
            return ValidationError(
                f"{where}, which draws random numbers, so no two runs agree. Check the parts before and after it, "
                "exported with --outputs and --inputs."
            )
        if change := changed_meaning(program, operator, reference.release):
            return ValidationError(
                f"{where}, but Paddle {reference.version} gives that operator another meaning than the release that "
                f"wrote the model: {change}. The export follows the writer.\n"
                f"{how_to_get_paddle(program, reference.version)}"
            )
    return None


def doubts_about_paddle(reference: Reference, program: Program, blames_an_operator: bool) -> Iterator[str]:
    release, running, advice = (
        reference.release,
        f"Paddle {reference.version}",
        how_to_get_paddle(program, reference.version),
    )
    changed = {op.saved_type: why for op in program.block.walk() if (why := changed_meaning(program, op, release))}
    if changed:
        reasons = "; ".join(f"{name}: {why}" for name, why in changed.items())
        yield f"{running} and the model's writer can disagree ({reasons}). {advice}"
    elif blames_an_operator and release and release[0] != program.release[0]:
        yield f"{running} is not of the era that wrote the model. {advice}"


def precision_limits(trials: Sequence[Trial], runs: Sequence[Run], tolerance: Tolerance) -> Iterator[str]:
    """Say where the decimals asked for are more than the outputs' type can hold."""
    said = set()
    for trial, run in zip(trials, runs, strict=True):
        for output in run.outputs:
            if output.passed or output.problem or output.name in said:
                continue
            want = trial.expected[output.name]
            step = float(np.spacing(want.real.dtype.type(magnitude(want))))
            if _LAST_PLACES * step >= tolerance.absolute:
                said.add(output.name)
                yield (
                    f"{tolerance.decimal} decimals are beyond {output.dtype} for {output.name}: it reaches "
                    f"{magnitude(want):.3g}, where neighbouring values are {step:.1e} apart."
                )


def missing_offsets(ports: Ports, trial: Trial) -> Iterator[str]:
    exported = {source.value for source in ports.outputs.values() if source.level is not None}
    for name in trial.sequence_outputs:
        if ports.outputs[name].value not in exported:
            yield f"Paddle gives offsets with {name}, and the export has no {name}.lod."


def wrong_offsets(ports: Ports, name: str) -> str:
    """Offsets have no names along the way, so no trace finds their fault."""
    nodes, _ = ports.file.nodes_behind([name], ports.intermediates())
    made_by = ", ".join(dict.fromkeys(origin for node in nodes for origin in origins(node)))
    return f"Only offsets differ. {name} is made by {made_by or 'nodes of no operator'}."


def top1_agreement(trials: Sequence[Trial], answers: Sequence[Arrays]) -> dict[str, float]:
    """For each output that looks like scores over classes, the share of rows where both sides pick the same class."""
    same: dict[str, list[np.ndarray]] = {}
    for trial, got in zip(trials, answers, strict=True):
        for name, want in trial.expected.items():
            rows = same_labels(got[name], want)
            if rows is not None and rows.size:
                same.setdefault(name, []).append(rows)
    return {name: float(np.concatenate(rows).mean()) for name, rows in same.items()}


def last_line(runs: Sequence[Run], passed: bool, chosen: Tolerance | None, precision: str | None) -> str:
    outputs = [output for run in runs for output in run.outputs]
    worst = max((output.absolute_error for output in outputs), default=0)
    if not passed and all(output.passed for output in outputs):
        return "The exported model differs from Paddle inside, though its outputs on these inputs hide that."
    ties = ", but for near-ties" if precision and any(output.tied for output in outputs) else ""
    if chosen and not passed:
        relative = "" if chosen.rtol is None else f", or a relative error of {chosen.rtol:g}"
        return f"The exported model does not achieve {chosen.decimal}-decimal precision{relative}."
    if chosen and worst < chosen.absolute:
        return f"The exported model achieves {chosen.decimal}-decimal precision{ties}."
    if chosen:
        return f"The exported model is within a relative error of {chosen.rtol:g}{ties}."
    is_comparable = math.isfinite(worst) and not any(output.problem for output in outputs)
    decimals = min(decimals_reached(worst) or 0, DEFAULT_DECIMAL) if is_comparable and worst else DEFAULT_DECIMAL
    if not passed:
        reached = f"{decimals} decimal{'s' * (decimals > 1)}" if is_comparable and decimals > 0 else "no decimal"
        return f"The exported model differs from Paddle by more than rounding, and agrees to {reached}."
    if decimals == DEFAULT_DECIMAL:
        return f"The exported model achieves {decimals}-decimal precision{ties}."
    if decimals >= 0:
        return f"The exported model achieves {decimals}-decimal precision{ties}. The rest is rounding."
    return f"The exported model matches Paddle to within rounding{ties}, which at this size leaves 0 decimals."
