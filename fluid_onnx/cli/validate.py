"""The `validate` command, and the part of it that `convert --validate` shares."""

from __future__ import annotations

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fluid_onnx.cli.flags import add_model_arguments, add_plugin_arguments, add_shape_argument, say
from fluid_onnx.errors import UsageError
from fluid_onnx.write.files import protecting

if TYPE_CHECKING:
    from fluid_onnx.validation.settings import Options

SAMPLES = Path(__file__).parents[2] / "extras"
FILE_FLAGS = ("model_filename", "params_filename", "paddle_version")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=False)
    add_shape_argument(parser)
    add_plugin_arguments(parser)
    add_check_arguments(parser)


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
    add("--json", action="store_true", default=None, help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    models = [args.fluid_model] if args.fluid_model else _samples(args)
    with protecting([args.paddle_python, *args.plugin]):
        return check(args, checked_options(args), models, opset_version=args.opset_version, plugins=args.plugin)


def given_flags(args: argparse.Namespace) -> list[str]:
    """Those of `add_check_arguments` that are on the command line."""
    parser = argparse.ArgumentParser()
    add_check_arguments(parser)
    return [f"--{name}" for name in vars(parser.parse_args([])) if getattr(args, name) is not None]


def checked_options(args: argparse.Namespace) -> Options:
    from fluid_onnx.validation.settings import Options

    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Options)}
    return Options(**{name: value for name, value in given.items() if value is not None})


def check_before_converting(args: argparse.Namespace, options: Options, written: Sequence[Path]) -> None:
    """Refuse a bad --report or --reproducer while the earlier export is still in place."""
    from fluid.read.load import load_program
    from fluid_onnx.api.validating import check_destinations

    if options.report or options.reproducer:
        program = load_program(args.fluid_model, **{name: getattr(args, name) for name in FILE_FLAGS})
        check_destinations(options, [*program.files(), *written])


def check(args: argparse.Namespace, options: Options, models: Sequence[str | Path], **conversion: Any) -> int:
    """Validate the models, print the results, and return the exit status."""
    from fluid.run.reference import Paddle
    from fluid_onnx.api.validating import validate_with

    files = {name: getattr(args, name) for name in FILE_FLAGS}
    with Paddle(args.paddle_python, options.timeout) as paddle:
        results = [validate_with(paddle, model, args.onnx_model, options, files, **conversion) for model in models]
    if args.json:
        plain = [result.to_dict() for result in results]
        print(json.dumps(plain[0] if args.fluid_model else plain, indent=1))
    else:
        say("\n\n".join(map(str, results)))
    return 0 if all(results) else 1


def _samples(args: argparse.Namespace) -> list[Path]:
    for flag in ("onnx_model", *FILE_FLAGS, "input_shape", "data", "report", "reproducer"):
        if getattr(args, flag):
            raise UsageError(f"--{flag} needs --fluid_model, the Paddle model to compare with.")
    samples = sorted(SAMPLES.glob("*.inference.model"))
    if not samples:
        raise UsageError("Give --fluid_model. The samples that are checked without it come only with the source.")
    return samples
