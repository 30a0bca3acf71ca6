"""A result as text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

from fluid_onnx.support.text import printable
from fluid_onnx.validation.verdict import Diagnosis, OutputComparison, Run, ValidationResult

_MOST_RUNS = 3
_MOST_ITEMS = 12
_HEADINGS = {
    "jump": "First operator that differs",
    "tie": "First operator that differs, by a near-tie",
    "drift": "Largest single step",
}


def summary(result: ValidationResult) -> str:
    lines = [f"{result.fluid_model}: {result.reference} against {result.backend}"]
    shown = shown_runs(result)
    for number, run in shown:
        lines += ["", f"Run {number} of {len(result.runs)}: {describe_inputs(run)}"]
        rows = [("output", "shape", "abs. error", "rel. error", "decimals", ""), *map(output_cells, run.outputs)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(shown) < len(result.runs):
        lines += [
            "",
            f"These are the worst runs; {sum(run.passed for run in result.runs)} of {len(result.runs)} match.",
        ]
    if result.top1_agreement:
        lines += ["", *describe_agreement(result)]
    if result.diagnosis:
        lines += ["", *describe_diagnosis(result.diagnosis)]
    if result.notes:
        lines += ["", *(f"Note: {note}" for note in result.notes)]
    return printable("\n".join([*lines, "", result.verdict]))


def shown_runs(result: ValidationResult) -> list[tuple[int, Run]]:
    """The worst few runs, numbered from 1."""

    def badness(numbered: tuple[int, Run]) -> tuple[bool, float]:
        return not numbered[1].passed, max((output.absolute_error for output in numbered[1].outputs), default=0)

    return sorted(sorted(enumerate(result.runs, 1), key=badness, reverse=True)[:_MOST_RUNS], key=lambda item: item[0])


def describe_inputs(run: Run) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in run.inputs.items()) or "no inputs"


def describe_agreement(result: ValidationResult) -> list[str]:
    return [f"Top-1 agreement on {name}: {share:.2%}" for name, share in result.top1_agreement.items()]


def output_cells(output: OutputComparison) -> tuple[str, ...]:
    decimals = "-" if output.problem else "exact" if output.decimals is None else str(max(output.decimals, 0))
    status = "ok" if output.passed else f"MISMATCH: {output.problem}" if output.problem else "MISMATCH"
    errors = (figure(output.absolute_error), figure(output.relative_error))
    return (output.name, f"{output.dtype}{list(output.shape)}", *errors, decimals, status)


def figure(error: float | None) -> str:
    return "-" if error is None else "0" if error == 0 else "inf" if math.isinf(error) else f"{error:.1e}"


def diagnosis_heading(diagnosis: Diagnosis) -> str:
    operator = diagnosis.operator
    if not operator:
        return "The fault is in the runtime"
    return f"{_HEADINGS[diagnosis.kind]}: {operator.type} (operator {operator.index})"


def diagnosis_facts(diagnosis: Diagnosis) -> dict[str, str]:
    operator = diagnosis.operator
    if not operator:
        return {}
    attributes = (f"{key}={textwrap.shorten(repr(value), 60)}" for key, value in sorted(operator.attributes.items()))
    merged = _some(diagnosis.merged_with)
    facts = {
        "layer": operator.layer,
        "source": operator.source,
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


def describe_diagnosis(diagnosis: Diagnosis) -> list[str]:
    facts = (f"  {name:12} {text}" for name, text in diagnosis_facts(diagnosis).items())
    return [diagnosis_heading(diagnosis), *facts, diagnosis.explanation]


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_ITEMS
    return ", ".join(names[:_MOST_ITEMS]) + (f" and {rest} more" if rest > 0 else "")
