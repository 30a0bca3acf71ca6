"""What a reader of the figures should also know: when they prove little, and when they ask too much."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fluid.program import Block, Operator, Program, origin_of
from fluid.run.meanings import changed_meaning, draws_random_numbers, how_to_get_paddle
from fluid.run.reference import Paddle
from fluid_onnx.errors import ValidationError
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.running.error_measures import is_exact, magnitude
from fluid_onnx.validation.tolerance import DETECTION_COLUMNS, Tolerance
from fluid_onnx.validation.trials import Trial
from fluid_onnx.validation.verdict import Run

# A few layers leave an error of several units in the last place.
_LAST_PLACES = 8


def weak_evidence(trials: Sequence[Trial], tolerance: Tolerance, suppresses: bool) -> Iterator[str]:
    """Say why a match may prove little. Raises `ValidationError` where it would prove nothing."""
    arrays = [array for trial in trials for array in trial.expected.values()]
    advice = "Give real inputs with --data."
    if any(array.size for array in arrays) and all(np.isnan(array).all() for array in arrays):
        raise ValidationError(f"Paddle's outputs are all NaN on these inputs. Change --a and --b. {advice}")
    if any(np.isnan(array).any() for array in arrays):
        yield f"Paddle's outputs hold NaN on these inputs. {advice}"
    if suppresses and all(_nothing_detected(trial.expected) for trial in trials):
        yield f"Nothing was detected in these inputs, so the comparison proves little. {advice}"
        return
    for name in trials[0].expected:
        values = [trial.expected[name] for trial in trials if name in trial.expected]
        if state := idleness(values, tolerance.absolute):
            yield f"{name} is {state} on these inputs, so its match proves little. {advice}"


def idleness(values: Sequence[np.ndarray], margin: float) -> str | None:
    """How an output's values fail to show an error before them, if they do."""
    if not any(array.size for array in values):
        return "empty"
    if is_exact(values[0]):
        return None
    if max(map(magnitude, values)) < margin:
        return "all but zero"
    # As a softmax is when it is certain. Exact zeros and ones are more likely a mask.
    distance = max(magnitude(np.minimum(np.abs(array), np.abs(array - 1))) for array in values)
    return "all but 0 or 1" if 0 < distance < margin else None


def doubts_about_paddle(paddle: Paddle, program: Program, suspects: list[Operator]) -> Iterator[str]:
    """Say where this Paddle is no fair judge. Raises `ValidationError` if that is where the outputs first differ."""
    release, running, advice = paddle.release(), f"Paddle {paddle.version()}", how_to_get_paddle(program)
    changed = {op: why for op in program.block.walk() if (why := changed_meaning(program, op, release))}
    for operator in Block(suspects).walk():
        where = f"{program.path}: the outputs first differ at {origin_of(operator)}"
        if draws_random_numbers(operator):
            raise ValidationError(
                f"{where}, which draws random numbers, so no two runs agree. Check the parts before and after it, "
                "exported with --outputs and --inputs."
            )
        if operator in changed:
            raise ValidationError(
                f"{where}, but {running} gives that operator another meaning than the release that wrote the model: "
                f"{changed[operator]}. The export follows the writer.\n{advice}"
            )
    if changed:
        reasons = "; ".join(dict.fromkeys(f"{op.saved_type}: {why}" for op, why in changed.items()))
        yield f"{running} and the model's writer can disagree ({reasons}). {advice}"
    elif suspects and release and release[0] != program.release[0]:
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
                    f"{magnitude(want):.3g}, where neighbouring values are {step:.1e} apart. Use --rtol."
                )


def fitting_rtol(runs: Sequence[Run]) -> float | None:
    """The power of ten that all the relative errors are within, if they are small enough to be rounding."""
    failed = [output for run in runs for output in run.outputs if not output.passed]
    worst = max((math.inf if output.problem else output.relative_error for output in failed), default=0)
    return 10.0 ** math.ceil(math.log10(worst)) if 0 < worst <= 1e-3 else None


def top1_agreement(trials: Sequence[Trial], answers: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
    """For each output that looks like scores over classes, the share of rows where both sides pick the same class."""
    same: dict[str, list[np.ndarray]] = {}
    for trial, got in zip(trials, answers, strict=True):
        for name, want in trial.expected.items():
            axis = 1 if want.shape[2:] == (1, 1) else -1
            scores = is_float(want.dtype) and (want.ndim in (2, 3) or axis == 1) and want.shape[axis] > 1
            if scores and want.size and got[name].shape == want.shape:
                same.setdefault(name, []).append((got[name].argmax(axis) == want.argmax(axis)).ravel())
    return {name: float(np.concatenate(rows).mean()) for name, rows in same.items()}


def _nothing_detected(outputs: Mapping[str, np.ndarray]) -> bool:
    """Paddle gives no rows, one -1, or rows of the class -1."""
    rows = [a for a in outputs.values() if a.ndim == 2 and a.shape[1] in (1, DETECTION_COLUMNS) and not is_exact(a)]
    return any(array.size == 0 for array in outputs.values()) or (
        bool(rows) and all((a[:, 0] == -1).all() for a in rows)
    )
