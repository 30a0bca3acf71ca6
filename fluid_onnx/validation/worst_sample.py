"""The sample, and the value in it, on which the export is furthest from Paddle."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fluid_onnx.running.backends import Arrays
from fluid_onnx.validation.trials import Trial
from fluid_onnx.validation.verdict import OutputComparison, Run, WorstSample


def badness(output: OutputComparison) -> tuple[bool, bool, float]:
    """The relative error of an idle output says nothing."""
    return not output.passed, not output.idle, output.relative_error


def worst_sample(
    trials: Sequence[Trial], answers: Sequence[Arrays], runs: Sequence[Run], is_random: bool
) -> WorstSample | None:
    candidates = [(number, output) for number, run in enumerate(runs) for output in run.outputs]
    if not candidates:
        return None
    number, output = max(candidates, key=lambda candidate: badness(candidate[1]))
    trial = trials[number]
    got, want = np.asarray(answers[number][output.name]), trial.expected[output.name]
    is_in_step = got.shape == want.shape and want.size and not output.tied and not output.matches
    if not is_in_step:
        return WorstSample(number + 1, output.name)
    position = _furthest(got, want)
    sample = None
    if position and _sample_count(trial) == len(want):
        earlier = [] if is_random else trials[:number]  # The user's data is one list of samples.
        sample = position[0] + sum(_sample_count(each) or 0 for each in earlier)
    return WorstSample(number + 1, output.name, sample, position, want[position].item(), got[position].item())


def _furthest(got: np.ndarray, want: np.ndarray) -> tuple[int, ...]:
    wide = np.result_type(want.dtype, np.float32)
    with np.errstate(all="ignore"):
        errors = np.abs(got.astype(wide) - want.astype(wide))
    agree = (got == want) | (np.isnan(got) & np.isnan(want))
    errors = np.where(agree, 0, np.nan_to_num(errors, nan=np.inf))
    return tuple(map(int, np.unravel_index(errors.argmax(), want.shape)))


def _sample_count(trial: Trial) -> int | None:
    """None unless the inputs are plainly a list of samples."""
    counts = {len(data) if data.ndim and not lod else None for data, lod in trial.feed.values()}
    return counts.pop() if len(counts) == 1 else None
