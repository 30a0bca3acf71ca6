"""A result as text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

from fluid_onnx.support.text import printable
from fluid_onnx.validation.verdict import Diagnosis, OutputComparison, Run, ValidationResult, WorstSample
from fluid_onnx.validation.worst_sample import badness

_MOST_RUNS = 3
_MOST_FAILED_OUTPUTS = 2
_MOST_ITEMS = 6
_BRIEF_FACTS = ("where", "ONNX nodes", "merged with", "error", "also differ")
_HEADINGS = {
    "jump": "First operator that differs",
    "tie": "First operator that differs, by a near-tie",
    "drift": "Largest single step",
}


def summary(result: ValidationResult) -> str:
    """Only the worst run. The report and the JSON have the rest."""
    lines = [f"{result.fluid_model}: {result.reference} against {result.backend}"]
    for number, run in shown_runs(result)[:1]:
        failures = sum(not each.passed for each in result.runs)
        tally = f"{failures} differ{'s' * (failures == 1)}" if failures else "all match"
        rank = f" (the worst; {tally})" if len(result.runs) > 1 else ""
        lines += [f"Run {number} of {len(result.runs)}{rank}: {describe_inputs(run)}", *_output_table(run)]
    outputs_differ = not all(run.passed for run in result.runs)
    if outputs_differ and result.worst_sample and result.worst_sample.sample is not None:
        lines.append(f"Worst: {describe_worst(result.worst_sample)}")
    if result.worst_picture:
        lines.append(f"Worst picture: {result.worst_picture.path}")
    lines += describe_agreement(result)
    if result.diagnosis:
        lines += describe_diagnosis(result.diagnosis, _BRIEF_FACTS)
    lines += [f"Note: {note}" for note in result.notes]
    return printable("\n".join([*lines, result.verdict]))


def _output_table(run: Run) -> list[str]:
    failed = sorted((output for output in run.outputs if not output.passed), key=badness, reverse=True)
    shown = failed[:_MOST_FAILED_OUTPUTS] or run.outputs
    rows = [("output", "shape", "abs. error", "rel. error", "decimals", ""), *map(output_cells, shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(failed) > len(shown):
        lines[-1] += f" (and {len(failed) - len(shown)} more)"
    return lines


def describe_worst(worst: WorstSample) -> str:
    place = f"run {worst.run}" if worst.sample is None else f"sample {worst.sample}, in run {worst.run}"
    if worst.position is None:
        return f"{place}, at {worst.output}"
    return f"{place}: {worst.output}{list(worst.position)} is {worst.got:.7g}, and Paddle's is {worst.expected:.7g}"


def shown_runs(result: ValidationResult) -> list[tuple[int, Run]]:
    """The worst few runs, the worst first, numbered from 1."""
    numbered = list(enumerate(result.runs, 1))
    numbered.sort(key=lambda each: max(map(badness, each[1].outputs), default=(False, False, 0)), reverse=True)
    return numbered[:_MOST_RUNS]


def describe_inputs(run: Run) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in run.inputs.items()) or "no inputs"


def describe_agreement(result: ValidationResult) -> list[str]:
    return [f"Top-1 agreement on {name}: {share:.2%}" for name, share in result.top1_agreement.items()]


def output_cells(output: OutputComparison) -> tuple[str, ...]:
    decimals = "-" if output.problem else "exact" if output.decimals is None else str(max(output.decimals, 0))
    errors = (figure(output.absolute_error), figure(output.relative_error))
    return (output.name, f"{output.dtype}{list(output.shape)}", *errors, decimals, _status(output))


def _status(output: OutputComparison) -> str:
    if not output.passed:
        word = "MISMATCH"
    elif output.idle:
        word = f"proves nothing, as it is {output.idle}"
    else:
        word = "ok, but for a near-tie" if output.tied else "ok"
    detail = output.matches or output.problem
    return f"{word}: {detail}" if detail and not (output.idle and output.passed) else word


def figure(error: float | None) -> str:
    return "-" if error is None else "0" if error == 0 else "inf" if math.isinf(error) else f"{error:.1e}"


def diagnosis_heading(diagnosis: Diagnosis) -> str:
    operator = diagnosis.operator
    if not operator:
        return "The fault is in the runtime"
    within = f", inside {diagnosis.within}" if diagnosis.within else ""
    when = f", in pass {diagnosis.loop_pass}" if diagnosis.loop_pass else ""
    return f"{_HEADINGS[diagnosis.kind]}: {operator.type} (operator {operator.index}){within}{when}"


def diagnosis_facts(diagnosis: Diagnosis) -> dict[str, str]:
    operator = diagnosis.operator
    if not operator:
        return {}
    attributes = (f"{key}={textwrap.shorten(repr(value), 60)}" for key, value in sorted(operator.attributes.items()))
    merged = _some(diagnosis.merged_with)
    facts = {
        "where": ", ".join(filter(None, [operator.layer, operator.source])),
        "inputs": "; ".join(f"{slot}: {_some(names)}" for slot, names in operator.inputs.items()),
        "outputs": "; ".join(f"{slot}: {_some(names)}" for slot, names in operator.outputs.items()),
        "attributes": ", ".join(attributes),
        "ONNX nodes": _some(diagnosis.nodes) or "none: its result is a constant",
        "merged with": merged and f"{merged}. The file has no tensor between these, so any may be the cause.",
        "error": f"{figure(diagnosis.error_before)} before it, {figure(diagnosis.error_after)} after it, "
        f"{figure(diagnosis.own_error)} by itself (relative, in {diagnosis.tensor})",
        "also differ": _some(diagnosis.later),
    }
    return {name: text for name, text in facts.items() if text}


def describe_diagnosis(diagnosis: Diagnosis, only: Sequence[str] = ()) -> list[str]:
    facts = (f"  {name:12} {text}" for name, text in diagnosis_facts(diagnosis).items() if not only or name in only)
    return [diagnosis_heading(diagnosis), *facts, diagnosis.explanation]


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_ITEMS
    return ", ".join(names[:_MOST_ITEMS]) + (f" and {rest} more" if rest > 0 else "")
