"""Run a model in Paddle and its export in an ONNX runtime, compare them, and trace any mismatch."""

from __future__ import annotations

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fluid_onnx.cli.common import add_model_arguments, add_plugin_arguments, add_shape_argument, say
from fluid_onnx.errors import UsageError

if TYPE_CHECKING:
    from fluid_onnx.validation import ValidationResult

SAMPLES = Path(__file__).parents[2] / "extras"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=False)
    add_shape_argument(parser)
    add_plugin_arguments(parser)
    add_check_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `convert --validate` shares. One that is left out takes the default of `validate()`."""
    add = parser.add_argument_group("validation").add_argument
    add("--a", type=float, help="lower end of the random data (default: 0)")
    add("--b", type=float, help="upper end of the random data (default: 1)")
    add("--batch_size", type=int, metavar="N", help="samples in a batch (default: 10)")
    add("--seed", type=int, metavar="N", help="seed of the random data (default: 0)")
    add("--data", type=Path, metavar="FILE.npz", help="real inputs, an array for each, in place of random ones")
    add("--expected_decimal", type=int, metavar="N", help="decimals that must agree (default: 5)")
    add("--rtol", type=float, metavar="R", help="also accept an error up to this share of an output's largest value")
    add("--backend", choices=["onnxruntime", "openvino", "opencv"], help="the ONNX runtime (default: onnxruntime)")
    add("--paddle_python", metavar="PATH", help="run Paddle under this interpreter, such as one with Fluid 1.8.5")
    add("--timeout", type=float, metavar="SECONDS", help="how long to wait for one run of either side (default: 300)")
    add("--report", type=Path, metavar="FILE.html", help="write a page with the error along the network")
    add("--reproducer", type=Path, metavar="DIR", help="save the first operator that differs as a model of its own")


def run(args: argparse.Namespace) -> int:
    conversion = {"opset_version": args.opset_version, "plugins": args.plugin}
    if args.fluid_model:
        results = _validate(args, [args.fluid_model], conversion)
    else:
        results = _validate(args, _samples(args), conversion)
    if args.json:
        plain = [result.to_dict() for result in results]
        print(json.dumps(plain[0] if args.fluid_model else plain, indent=1))
    else:
        say("\n\n".join(map(str, results)))
    return 0 if all(results) else 1


def check(args: argparse.Namespace) -> int:
    """Validate what `convert` has just written."""
    (result,) = _validate(args, [args.fluid_model], {})
    say(f"\n{result}")
    return 0 if result.passed else 1


def _validate(
    args: argparse.Namespace, models: Sequence[str | Path], conversion: dict[str, Any]
) -> list[ValidationResult]:
    from fluid.reference import Paddle
    from fluid_onnx.validation.api import validate_with
    from fluid_onnx.validation.options import Options

    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Options)}
    options = Options(**{name: value for name, value in given.items() if value is not None})
    files = {"model_filename": args.model_filename, "params_filename": args.params_filename}
    with Paddle(args.paddle_python, options.timeout) as paddle:
        return [validate_with(paddle, model, args.onnx_model, options, files, **conversion) for model in models]


def _samples(args: argparse.Namespace) -> list[Path]:
    for flag in ("onnx_model", "model_filename", "params_filename", "input_shape", "data", "report", "reproducer"):
        if getattr(args, flag):
            raise UsageError(f"--{flag} needs --fluid_model, the Paddle model to compare with.")
    samples = sorted(SAMPLES.glob("*.inference.model"))
    if not samples:
        raise UsageError("Give --fluid_model. The samples that are checked without it come only with the source.")
    return samples
