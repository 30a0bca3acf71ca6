"""The `convert` command."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fluid_onnx.cli import paddle2onnx, validate
from fluid_onnx.cli.flags import (
    Pairs,
    add_model_arguments,
    add_plugin_arguments,
    add_shape_argument,
    json_object,
    say,
    say_json,
)
from fluid_onnx.cli.startup import import_lightly
from fluid_onnx.errors import OpsetError, UsageError
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, protecting

if TYPE_CHECKING:
    from fluid_onnx.api.conversion_result import ConversionResult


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
    add("--no_optimize", action="store_true", help="skip the rewrites of the whole graph")
    add("--external_data", action="store_true", help="put the weights in a file of their own, as past 2 GB")
    add = parser.add_argument_group("precision").add_argument
    add("--fp16", action="store_true", help="half precision inside, float32 inputs and outputs")
    add("--int8", action="store_true", help="quantise: dynamically, or statically with --calibration")
    add("--calibration", metavar="FILE.npz", help="real inputs for static quantisation")
    add("--keep_float", type=int, default=0, metavar="N", help="leave the N layers that suffer most unquantised")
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


def run(args: argparse.Namespace) -> int:
    paddle2onnx.translate(args)
    if not args.validate and (idle := validate.given_flags(args)):
        raise UsageError(f"{idle[0]} applies only with --validate.")
    text_files = [value for value in (args.metadata or {}).values() if isinstance(value, Path)]
    args.metadata = {key: _text_of(value) for key, value in (args.metadata or {}).items()}
    import_lightly(args)
    with protecting([*text_files, *args.plugin, args.calibration, args.data, args.reference, args.paddle_python]):
        if args.validate:
            return _convert_and_validate(args)
        result = _convert_at_allowed_opset(args, args.onnx_model)
        _report(args, result)
        if args.json:
            say_json(result.to_dict())
        return 0


def _convert_and_validate(args: argparse.Namespace) -> int:
    from fluid_onnx.api.proving import convert_and_prove

    conversion, validation = convert_and_prove(
        lambda path: _convert_at_allowed_opset(args, path),
        args.fluid_model,
        Destination.of(args.onnx_model, args.external_data),
        validate.checked_options(args),
        validate.file_choices(args),
    )
    _report(args, conversion)
    if args.json:
        say_json(validation.to_dict() | {"conversion": conversion.to_dict()})
    else:
        say(f"\n{validation}")
    return 0 if validation.passed else validate.EXIT_MISMATCH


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
    say("\n".join([result.summary(), *paddle2onnx.finish(args)]), sys.stderr if args.json else sys.stdout)
    for warning in result.warnings:
        say(f"warning: {warning}", sys.stderr)


def _convert_at_allowed_opset(args: argparse.Namespace, path: PathLike) -> ConversionResult:
    try:
        return _convert(args, path, args.opset_version)
    except OpsetError as error:
        if not args.enable_auto_update_opset:
            raise
        result = _convert(args, path, error.needed)
    note = f"The opset is {result.opset}, not {args.opset_version}: it is the lowest that works."
    return replace(result, notes=(note, *result.notes))


def _convert(args: argparse.Namespace, path: PathLike, opset: int | None) -> ConversionResult:
    from fluid_onnx.api.conversion import convert_files
    from fluid_onnx.api.conversion_options import ConversionOptions

    respelled = {
        "opset_version": opset,
        "inputs": _names("--inputs", args.inputs),
        "outputs": _names("--outputs", args.outputs),
        "optimize": not args.no_optimize,
        "plugins": args.plugin,
        "debug": False if args.debug is None else args.debug,
    }
    return convert_files(args.fluid_model, path, ConversionOptions.from_names(vars(args) | respelled))


def _names(flag: str, words: list[str] | None) -> list[str] | None:
    if words is None:
        return None
    names = [name for word in words for name in word.split(",") if name]
    if not names:
        raise UsageError(f"{flag} names no variable. Give one, or leave the flag out.")
    return names
