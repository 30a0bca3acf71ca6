"""Print the decimals that each of the book's models reaches against Fluid itself, for the README's table.

    python -m extras.book_precision CASES FLUID_PYTHON

CASES holds the models, as extras/cases.py describes. FLUID_PYTHON has paddlepaddle 1.8.5.
"""

from __future__ import annotations

import sys
from pathlib import Path

import fluid_onnx
from extras.cases import find_cases


def main(cases: str, python: str) -> None:
    for case in find_cases(Path(cases), "^book_"):
        result = fluid_onnx.validate(case.model, paddle_python=python).to_dict()
        outputs = [output for run in result["runs"] for output in run["outputs"]]
        decimals = [output["decimals"] for output in outputs if output["decimals"] is not None]
        problems = {output["problem"] for output in outputs} - {None}
        print(f"{case.name.removeprefix('book_')}: {', '.join(problems) or min(decimals, default='exact')}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
