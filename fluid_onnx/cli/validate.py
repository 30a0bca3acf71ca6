"""The `validate` command, and the part of it that `convert --validate` shares."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fluid_onnx.cli.batch import run_on_models
from fluid_onnx.cli.flags import add_model_arguments, add_plugin_arguments, add_shape_argument, say, say_json
from fluid_onnx.cli.outcomes import EXIT_MISMATCH, Outcome
from fluid_onnx.errors import UsageError
from fluid_onnx.running.backends import BACKENDS
from fluid_onnx.write.files import PathLike, protecting

if TYPE_CHECKING:
    from fluid_onnx.validation.settings import ValidationOptions
    from fluid_onnx.validation.verdict import ValidationResult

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
    add("--data", type=Path, metavar="PATH", help="real inputs: pictures, an .npz with an array for each, or an .npy")
    add("--expected_decimal", type=int, metavar="N", help="decimals that must agree (default: to within rounding)")
    add("--rtol", type=float, metavar="R", help="also accept an error up to this share of an output's largest value")
    add("--backend", choices=list(BACKENDS), help="the ONNX runtime (default: that of --target)")
    add("--paddle", choices=["auto"], help="download a Paddle of the model's era, once, and use that")
    add("--paddle_python", metavar="PATH", help="run Paddle under this interpreter, such as one with Fluid 1.8.5")
    add("--save_reference", type=Path, metavar="FILE.npz", help="save Paddle's answers, for --reference")
    add("--reference", type=Path, metavar="FILE.npz", help="compare with saved answers, which needs no Paddle")
    add("--timeout", type=float, metavar="SECONDS", help="how long to wait for one run of either side (default: 300)")
    add("--report", type=Path, metavar="FILE.html", help="write a page with the error along the network")
    add("--reproducer", type=Path, metavar="DIR", help="save the first operator that differs as a model of its own")


def run(args: argparse.Namespace) -> int:
    from fluid_onnx.api.validating import paddles, validate_one

    conversion = {"target": args.target, "opset_version": args.opset_version, "plugins": args.plugin}
    with protecting(args.plugin), paddles(checked_options(args)) as started:

        def check(model: PathLike | None, args: argparse.Namespace) -> ValidationResult:
            return validate_one(started, model, args.onnx_model, checked_options(args), file_choices(args), conversion)

        def check_and_say(args: argparse.Namespace) -> Outcome:
            result = check(args.fluid_model, args)
            if not args.json:
                say(str(result))
            return outcome_of(result)

        if args.fluid_model or args.reference:
            return run_on_models(args, check_and_say)
        results = [check(sample, args) for sample in _samples(args)]
    if args.json:
        say_json([result.to_dict() for result in results])
    else:
        say("\n\n".join(map(str, results)))
    return 0 if all(results) else EXIT_MISMATCH


def outcome_of(result: ValidationResult) -> Outcome:
    if result.passed:
        return Outcome(0, result.to_dict(), result.verdict)
    return Outcome(EXIT_MISMATCH, result.to_dict(), f"MISMATCH: {result.verdict}")


def file_choices(args: argparse.Namespace) -> dict[str, str | None]:
    return {name: getattr(args, name) for name in FILE_FLAGS}


def given_flags(args: argparse.Namespace) -> list[str]:
    """Those of `add_check_arguments` that are on the command line."""
    parser = argparse.ArgumentParser()
    add_check_arguments(parser)
    return [f"--{name}" for name in vars(parser.parse_args([])) if getattr(args, name) is not None]


def checked_options(args: argparse.Namespace) -> ValidationOptions:
    from fluid_onnx.validation.settings import ValidationOptions

    return ValidationOptions.from_names(vars(args))


def _samples(args: argparse.Namespace) -> list[Path]:
    for flag in ("onnx_model", *FILE_FLAGS, "input_shape", "data", "save_reference", "report", "reproducer"):
        if getattr(args, flag):
            raise UsageError(f"--{flag} needs --fluid_model, the Paddle model to compare with.")
    samples = sorted(SAMPLES.glob("*.inference.model"))
    if not samples:
        raise UsageError("Give --fluid_model. The samples that are checked without it come only with the source.")
    return samples
