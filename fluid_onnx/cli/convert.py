"""The `convert` command."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fluid_onnx.cli import validate
from fluid_onnx.cli.common import Pairs, add_model_arguments, add_plugin_arguments, add_shape_argument, say
from fluid_onnx.cli.startup import import_lightly
from fluid_onnx.errors import OpsetError, UsageError
from fluid_onnx.options import FIRST_OPSET

if TYPE_CHECKING:
    from fluid_onnx.result import ConversionResult

# Paddle2ONNX's flags that change nothing here; docs/from-paddle2onnx.md says why.
IDLE_FLAGS = (
    ("--deploy_backend", "-d"),
    ("--enable_dev_version",),
    ("--enable_dist_prim_all",),
    ("--enable_onnx_checker",),
    ("--enable_paddle_fallback",),
    ("--enable_verbose",),
    ("--optimize_tool",),
    ("--save_calibration_file",),
)


class _Metadata(Pairs):
    def parse(self, text: str) -> str:
        if not text.startswith("@") or text.startswith("@@"):
            return text.removeprefix("@")
        try:
            return Path(text[1:]).read_bytes().decode()  # as bytes, so that line ends stay as they are
        except OSError as error:
            raise argparse.ArgumentError(self, f"{text[1:]}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise argparse.ArgumentError(self, f"{text[1:]}: ONNX metadata is UTF-8. Save the file as that") from None


def _mapping(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text.replace("'", '"') if '"' not in text else text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise argparse.ArgumentTypeError(f"{text} is not a JSON object")
    return found


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"'{text}' is not True or False")
    return text.lower() in ("true", "1")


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
        "--custom_ops", type=_mapping, metavar="JSON", help='keep operators as custom nodes: {"paddle_op": "OnnxOp"}'
    )
    validate.add_check_arguments(parser)
    _add_paddle2onnx_arguments(parser)


def _add_paddle2onnx_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--enable_auto_update_opset", type=_truth, default=False, help=argparse.SUPPRESS)
    parser.add_argument("--export_fp16_model", type=_truth, default=False, help=argparse.SUPPRESS)
    parser.add_argument("--external_filename", help=argparse.SUPPRESS)
    parser.add_argument("--input_shape_dict", "-isd", type=_mapping, default={}, help=argparse.SUPPRESS)
    for flags in IDLE_FLAGS:
        parser.add_argument(*flags, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if not all(
        isinstance(dims, list) and all(isinstance(d, int) for d in dims) for dims in args.input_shape_dict.values()
    ):
        raise UsageError('--input_shape_dict needs lists of sizes, as in {"x": [1, 3, 224, 224]}.')
    args.input_shape = {**args.input_shape_dict, **(args.input_shape or {})} or None
    if not args.validate and (idle := validate.given_flags(args)):
        raise UsageError(f"{idle[0]} applies only with --validate.")
    import_lightly(args)
    options = validate.checked_options(args) if args.validate else None
    opset = args.opset_version
    if opset and args.enable_auto_update_opset:
        try:
            result = _convert(args, max(opset, FIRST_OPSET))
        except OpsetError as error:
            result = _convert(args, error.needed)
    else:
        result = _convert(args, opset)
    stream = sys.stderr if args.json else sys.stdout
    say(result.summary(), stream)
    if opset and result.opset != opset:
        say(f"The opset is {result.opset}, not {opset}: it is the lowest that works.", stream)
    for warning in result.warnings:
        say(f"warning: {warning}", sys.stderr)
    if not options:
        return 0
    say("", stream)
    return validate.check(args, options, [args.fluid_model])


def _convert(args: argparse.Namespace, opset: int | None) -> ConversionResult:
    from fluid_onnx.conversion import convert

    return convert(
        args.fluid_model,
        args.onnx_model,
        model_filename=args.model_filename,
        params_filename=args.params_filename,
        paddle_version=args.paddle_version,
        opset_version=opset,
        input_shape=args.input_shape,
        inputs=_names(args.inputs),
        outputs=_names(args.outputs),
        rename=args.rename,
        metadata=args.metadata,
        fp16=args.fp16 or args.export_fp16_model,
        int8=args.int8,
        calibration=args.calibration,
        keep_float=args.keep_float,
        optimize=not args.no_optimize,
        external_data=args.external_filename or args.external_data,
        plugins=args.plugin,
        custom_ops=args.custom_ops,
    )


def _names(words: list[str] | None) -> list[str] | None:
    return [name for word in words for name in word.split(",") if name] if words else None
