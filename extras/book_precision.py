"""Build the models of the Paddle book, and print the decimals that each export reaches against Fluid itself.

    python extras/book_precision.py FLUID_PYTHON [--backend openvino]

FLUID_PYTHON has Fluid 1.8.5: see "The right Paddle" in docs/validating.md.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import fluid_onnx

BUILDER = Path(__file__).with_name("book_models.py")


def precision(model: Path, python: str, backend: str) -> str:
    try:
        result = fluid_onnx.validate(model, paddle_python=python, backend=backend)
    except fluid_onnx.ValidationError as error:
        return " ".join(str(error).split())
    if not result.passed:
        return "wrong"
    outputs = [output for run in result.to_dict()["runs"] for output in run["outputs"]]
    decimals = [output["decimals"] for output in outputs if output["decimals"] is not None]
    return str(min(decimals, default="exact"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", metavar="FLUID_PYTHON")
    parser.add_argument("--backend", default="onnxruntime", help="the runtime, as for validate.py")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([options.python, BUILDER, folder], check=True)
        for model in sorted(Path(folder).iterdir()):
            _, _, name = model.name.partition("_")
            print(f"{name}: {precision(model, options.python, options.backend)}", flush=True)


if __name__ == "__main__":
    main()
