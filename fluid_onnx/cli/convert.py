"""The `convert` command."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fluid_onnx.cli import paddle2onnx, validate
from fluid_onnx.cli.batch import run_on_models
from fluid_onnx.cli.flags import (
    Pairs,
    add_model_arguments,
    add_plugin_arguments,
    add_shape_argument,
    json_object,
    say,
)
from fluid_onnx.cli.outcomes import Outcome
from fluid_onnx.cli.startup import import_lightly
from fluid_onnx.errors import UsageError
from fluid_onnx.support.constants import DECODERS
from fluid_onnx.support.text import byte_size
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, protecting

if TYPE_CHECKING:
    from fluid_onnx.api.conversion_options import ConversionOptions
    from fluid_onnx.api.conversion_result import ConversionResult
    from fluid_onnx.api.opening import OpenedModel


class _Metadata(Pairs):
    """A value is the text itself, or the path of the file that holds it."""

    def parse(self, text: str) -> str | Path:
        return Path(text[1:]) if text.startswith("@") and not text.startswith("@@") else text.removeprefix("@")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=True)
    parser.add_argument("--validate", action="store_true", help="then compare the file with real Paddle")
    add = parser.add_argument_group("shaping the export").add_argument
    add_shape_argument(parser)
    add("--inputs", nargs="+", action="extend", metavar="NAME", help="start the export at these variables")
    add("--outputs", nargs="+", action="extend", metavar="NAME", help="end the export at these variables")
    add("--rename", nargs="+", action=Pairs, metavar="OLD=NEW", help="rename inputs and outputs")
    add("--metadata", nargs="+", action=_Metadata, metavar="KEY=VALUE", help="store text; KEY=@FILE stores a file's")
    add("--with_preprocessing", action="store_true", help="take a uint8 picture, and prepare it in the graph")
    add(
        "--with_postprocessing",
        nargs="?",
        const=True,
        default=False,
        choices=DECODERS,
        help="decode the scores in the graph (default: as the config says)",
    )
    add("--no_optimize", action="store_true", help="skip the rewrites of the whole graph")
    add("--external_data", action="store_true", help="put the weights in a file of their own, as past 2 GB")
    add = parser.add_argument_group("compression").add_argument
    add("--fp16", action="store_true", help="half precision inside, float32 inputs and outputs")
    add("--int8", action="store_true", help="8-bit weights; with --calibration also 8-bit arithmetic, where faster")
    add("--int4", action="store_true", help="4-bit weights for matrix products and embeddings")
    add("--calibration", metavar="PATH", help="real inputs to calibrate on and to judge by: pictures, or an .npz")
    add("--max_error", type=float, metavar="SHARE", help="how far from float32 it may be, such as 0.01 for 1%%")
    add("--keep_float", type=int, default=0, metavar="N", help="leave the N layers that suffer most in float32")
    add_plugin_arguments(parser)
    parser.add_argument(
        "--custom_ops", type=json_object, metavar="JSON", help='keep operators as custom nodes: {"paddle_op": "OnnxOp"}'
    )
    parser.add_argument(
        "--debug",
        nargs="*",
        metavar="PASS",
        help="show an error's traceback, verify the graph after each pass, and print it after those named",
    )
    validate.add_check_arguments(parser)
    paddle2onnx.add_arguments(parser)
    parser.set_defaults(prefers_openvino=False)  # The stand-in for Paddle2ONNX sets it.


def run(args: argparse.Namespace) -> int:
    paddle2onnx.translate(args)
    if not args.validate and (idle := validate.given_flags(args)):
        raise UsageError(f"{idle[0]} applies only with --validate.")
    text_files = [value for value in (args.metadata or {}).values() if isinstance(value, Path)]
    args.metadata = {key: _text_of(value) for key, value in (args.metadata or {}).items()}
    import_lightly(args)
    with protecting([*text_files, *args.plugin, args.calibration, args.data, args.reference, args.paddle_python]):
        return run_on_models(args, _convert_one)


def _convert_one(args: argparse.Namespace) -> Outcome:
    from fluid_onnx.api.opening import opened_model

    _options(args)  # Flags that do not fit are said before the model is read.
    with opened_model(args.fluid_model, validate.file_choices(args)) as model:
        if args.validate:
            return _convert_and_validate(args, model)
        result = _convert_at_allowed_opset(args, model, args.onnx_model)
    _report(args, result)
    return Outcome(0, result.to_dict(), _brief(result))


def _convert_and_validate(args: argparse.Namespace, model: OpenedModel) -> Outcome:
    from fluid_onnx.api.proving import convert_and_prove

    conversion, validation = convert_and_prove(
        lambda path: _convert_at_allowed_opset(args, model, path),
        model,
        Destination.of(args.onnx_model, args.external_data),
        validate.checked_options(args),
    )
    _report(args, conversion)
    if not args.json:
        say(f"\n{validation}")
    status, data, verdict = validate.outcome_of(validation)
    return Outcome(status, data | {"conversion": conversion.to_dict()}, f"{_brief(conversion)}. {verdict}")


def _brief(result: ConversionResult) -> str:
    count = len(result.warnings)
    return f"{byte_size(result.size)}, opset {result.opset}" + (
        f", {count} warning{'s' * (count > 1)}" if count else ""
    )


def _text_of(value: str | Path) -> str:
    if isinstance(value, str):
        return value
    try:
        return value.read_bytes().decode("utf-8-sig")  # from bytes, so that line ends stay as they are
    except OSError as error:
        raise UsageError(f"--metadata: {value}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"--metadata: {value}: ONNX metadata is UTF-8. Save the file as that.") from None


def _report(args: argparse.Namespace, result: ConversionResult) -> None:
    say("\n".join([result.summary(), *paddle2onnx.finish(args, result.path)]), sys.stderr if args.json else sys.stdout)
    for warning in result.warnings:
        say(f"warning: {warning}", sys.stderr)


def _convert_at_allowed_opset(args: argparse.Namespace, model: OpenedModel, path: PathLike) -> ConversionResult:
    from fluid_onnx.api.conversion import convert_at_any_opset, convert_opened
    from fluid_onnx.api.portability import for_openvino_too

    convert = convert_at_any_opset if args.enable_auto_update_opset else convert_opened
    options = _options(args)
    if args.prefers_openvino and not options.target:
        return for_openvino_too(lambda target: convert(model, path, replace(options, target=target)))
    return convert(model, path, options)


def _options(args: argparse.Namespace) -> ConversionOptions:
    from fluid_onnx.api.conversion_options import ConversionOptions

    respelled = {
        "inputs": _names("--inputs", args.inputs),
        "outputs": _names("--outputs", args.outputs),
        "optimize": not args.no_optimize,
        "plugins": args.plugin,
        "debug": False if args.debug is None else args.debug,
    }
    return ConversionOptions.from_names(vars(args) | respelled)


def _names(flag: str, words: list[str] | None) -> list[str] | None:
    if words is None:
        return None
    names = [name for word in words for name in word.split(",") if name]
    if not names:
        raise UsageError(f"{flag} names no variable. Give one, or leave the flag out.")
    return names
