"""A result as one HTML page, which needs no other file and runs no script."""

from __future__ import annotations

import base64
import html
import math
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from fluid_onnx.support.text import printable
from fluid_onnx.validation import summary
from fluid_onnx.validation.verdict import Sighting, TensorComparison, ValidationResult

_WIDTH, _HEIGHT = 960, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 944, 30, 280
_LOWEST, _HIGHEST = -9, 1  # powers of ten; the ends also hold all that lies beyond them
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_PARTS = {
    "onnx_model": "the ONNX file",
    "onnx_data": "its external data",
    "program": "Paddle's program",
    "parameters": "Paddle's parameters",
}


def report_page(result: ValidationResult) -> str:
    facts = {
        "Paddle model": result.fluid_model,
        "ONNX model": result.onnx_model or "converted for this check",
        "compared": f"{result.reference} against {result.backend}",
        **{f"SHA-256 of {_PARTS.get(part, part)}": digest for part, digest in result.sha256.items()},
    }
    if result.worst_sample:
        facts["worst sample"] = summary.describe_worst(result.worst_sample)
    body = [f'<h1 class="{"passed" if result.passed else "failed"}">{_text(result.verdict)}</h1>', _facts(facts)]
    if notes := [*summary.describe_agreement(result), *result.notes]:
        body.append("<ul>" + "".join(f"<li>{_text(note)}</li>" for note in notes) + "</ul>")
    diagnosis = result.diagnosis
    if diagnosis:
        body += [f"<h2>{_text(summary.diagnosis_heading(diagnosis))}</h2>", f"<p>{_text(diagnosis.explanation)}</p>"]
        body += [_facts(summary.diagnosis_facts(diagnosis))] if diagnosis.operator else []
    if worst := result.worst_picture:
        sides = _sighting("Paddle", worst.paddle) + _sighting("The export", worst.export)
        body += [f"<h2>Worst picture: {_text(worst.path)}</h2>", f'<div class="sides">{sides}</div>']
    body.append("<h2>Outputs</h2>")
    for number, run in summary.shown_runs(result):
        body.append(f"<h3>Run {number} of {len(result.runs)}: {_text(summary.describe_inputs(run))}</h3>")
        rows = [
            _row(summary.output_cells(output), "" if output.passed else ' class="marked"') for output in run.outputs
        ]
        body.append(_table(("Output", "Shape", "Absolute error", "Relative error", "Decimals", "Result"), rows))
    if result.tensors:
        marked = next((n for n, t in enumerate(result.tensors) if diagnosis and t.name == diagnosis.tensor), None)
        caption = summary.diagnosis_heading(diagnosis) if diagnosis else ""
        body += ["<h2>Error along the network</h2>", _plot(result.tensors, marked, caption)]
        body += ["<h2>Tensors</h2>", _tensor_table(result.tensors, marked)]
    style = resources.files("fluid_onnx.validation").joinpath("report.css").read_text(encoding="utf-8")
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>Validation of {_text(result.fluid_model)}</title>",
        f"<style>{style}</style>",
    ]
    return "\n".join(['<!doctype html><html lang="en"><head>', *head, "</head><body>", *body, "</body></html>", ""])


def _sighting(side: str, sighting: Sighting) -> str:
    source = f"data:image/jpeg;base64,{base64.b64encode(sighting.jpeg).decode()}"
    lines = "".join(f"<li>{_text(line)}</li>" for line in sighting.lines)
    return (
        f'<div><h3>{side}</h3><img src="{source}" alt="The picture, with what was found in it"><ul>{lines}</ul></div>'
    )


def _plot(tensors: Sequence[TensorComparison], marked: int | None, caption: str) -> str:
    def x(number: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (number + 0.5) / len(tensors), 1)

    def y(error: float) -> float:
        power = min(math.log10(max(error, 10.0**_LOWEST)), _HIGHEST)
        return round(_BOTTOM - (_BOTTOM - _TOP) * (power - _LOWEST) / (_HIGHEST - _LOWEST), 1)

    parts = []
    for power in range(_LOWEST, _HIGHEST + 1, 2):
        level, sign = y(10.0**power), {_LOWEST: "≤ ", _HIGHEST: "≥ "}.get(power, "")
        parts.append(f'<line class="grid" x1="{_LEFT}" x2="{_RIGHT}" y1="{level}" y2="{level}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{level + 4}" text-anchor="end">{sign}1e{power}</text>')
    for number in range(0, len(tensors), math.ceil(len(tensors) / 12)):
        parts.append(f'<text x="{x(number)}" y="{_BOTTOM + 18}" text-anchor="middle">{number + 1}</text>')
    parts.append(f'<text x="{_WIDTH // 2}" y="{_HEIGHT - 4}" text-anchor="middle">tensor, in running order</text>')
    points = " ".join(f"{x(n)},{y(tensor.error)}" for n, tensor in enumerate(tensors) if tensor.error is not None)
    parts.append(f'<polyline points="{points}"/>')
    for number, tensor in enumerate(tensors):
        if tensor.own_error is not None:
            title = f"<title>{_text(tensor.operator)}: {summary.figure(tensor.own_error)}</title>"
            circle = f'<circle cx="{x(number)}" cy="{y(tensor.own_error)}" r="3">{title}</circle>'
            parts.append(f'<a href="#tensor-{number + 1}" tabindex="-1">{circle}</a>')
    if marked is not None:
        anchor = "start" if x(marked) < _WIDTH / 2 else "end"
        parts.append(f'<line class="mark" x1="{x(marked)}" x2="{x(marked)}" y1="{_TOP - 8}" y2="{_BOTTOM}"/>')
        parts.append(f'<text class="mark" x="{x(marked)}" y="14" text-anchor="{anchor}">{_text(caption)}</text>')
    return (
        f'<figure><div class="scroll"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="Relative error of each tensor">{"".join(parts)}</svg></div><figcaption>'
        'The <span class="key-line">line</span> is the relative error as the network runs. Each '
        '<span class="key-dot">dot</span> is what one operator adds by itself, given Paddle\'s values for its inputs.'
        "</figcaption></figure>"
    )


def _tensor_table(tensors: Sequence[TensorComparison], marked: int | None) -> str:
    rows = []
    for number, tensor in enumerate(tensors):
        errors = map(summary.figure, (tensor.error, tensor.own_error))
        attributes = f' id="tensor-{number + 1}"' + (' class="marked"' if number == marked else "")
        rows.append(_row((str(number + 1), tensor.operator, tensor.name, str(list(tensor.shape)), *errors), attributes))
    return _table(("", "Operator", "Tensor", "Shape", "Error", "By itself"), rows)


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{"".join(rows)}</tbody></table></div>'


def _row(cells: Iterable[str], attributes: str) -> str:
    return f"<tr{attributes}>" + "".join(f"<td>{_text(cell)}</td>" for cell in cells) + "</tr>\n"


def _facts(facts: Mapping[str, str]) -> str:
    return "<dl>" + "".join(f"<dt>{_text(name)}</dt><dd>{_text(text)}</dd>" for name, text in facts.items()) + "</dl>"


def _text(text: str) -> str:
    return html.escape(printable(text))
