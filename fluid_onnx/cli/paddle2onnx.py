"""Paddle2ONNX's flags, which `convert` takes so that its command lines run as they are."""

from __future__ import annotations

import argparse
from pathlib import Path

from fluid_onnx.cli.flags import json_object
from fluid_onnx.errors import UsageError
from fluid_onnx.support.constants import DEFAULT_OPSET, FIRST_OPSET, TARGET_NAMES
from fluid_onnx.write.files import protecting, writable_target

_NO_FALLBACK = "an unknown operator is refused, or handled by a --plugin"
# The flags that change nothing here, and why.
_IDLE_FLAGS = {
    ("--enable_dev_version",): "there is only one converter",
    ("--enable_dist_prim_all",): _NO_FALLBACK,
    ("--enable_onnx_checker",): "the checker always runs",
    ("--enable_paddle_fallback",): _NO_FALLBACK,
    ("--enable_verbose",): "`fluid-onnx inspect` shows more of a model",
    ("--optimize_tool",): "the graph is always simplified, unless you give --no_optimize",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--deploy_backend", "-d", help=argparse.SUPPRESS)
    parser.add_argument("--save_calibration_file", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--enable_auto_update_opset", type=_truth, help=argparse.SUPPRESS)
    parser.add_argument("--export_fp16_model", type=_truth, help=argparse.SUPPRESS)
    parser.add_argument("--external_filename", help=argparse.SUPPRESS)
    parser.add_argument("--input_shape_dict", "-isd", type=json_object, default={}, help=argparse.SUPPRESS)
    for flags in _IDLE_FLAGS:
        parser.add_argument(*flags, help=argparse.SUPPRESS)


def translate(args: argparse.Namespace) -> None:
    """Set our own flags from these."""
    args.input_shape = _merged_shapes(args.input_shape or {}, args.input_shape_dict) or None
    if args.deploy_backend in TARGET_NAMES:
        if args.target not in (None, args.deploy_backend):
            raise UsageError("--target and --deploy_backend name different runtimes. Leave one out.")
        args.target = args.deploy_backend
    if args.save_calibration_file:
        with protecting([args.onnx_model]):
            writable_target(args.save_calibration_file)
    args.external_data = args.external_filename or args.external_data
    if args.fp16 and args.export_fp16_model is False:
        raise UsageError("--fp16 and --export_fp16_model False contradict each other. Leave one out.")
    args.fp16 = args.fp16 or bool(args.export_fp16_model)
    if args.enable_auto_update_opset is False:
        if args.opset_version is None:
            args.opset_version = DEFAULT_OPSET
        elif args.opset_version < FIRST_OPSET:
            raise UsageError(
                f"--opset_version is {args.opset_version}, and --enable_auto_update_opset False keeps it from rising "
                f"to {FIRST_OPSET}, the lowest that is written. Leave one of the two out."
            )


def finish(args: argparse.Namespace, written: Path) -> list[str]:
    """Once the file is written: write what these flags ask for beside it, and return the notes that they call for."""
    notes = [
        f"{flag} has no effect: {reason}."
        for (flag, *_), reason in _IDLE_FLAGS.items()
        if getattr(args, flag.removeprefix("--")) is not None
    ]
    if args.deploy_backend not in (None, *TARGET_NAMES):
        notes.append(f"--deploy_backend {args.deploy_backend} has no target here, so the file is that for onnxruntime.")
    if args.save_calibration_file:
        from fluid_onnx.write.calibration_cache import write_calibration_cache

        notes.append(write_calibration_cache(written, args.save_calibration_file))
    return notes


def _merged_shapes(ours: dict[str, object], theirs: dict[str, object]) -> dict[str, object]:
    for name, sizes in theirs.items():
        if not isinstance(sizes, list) or not all(isinstance(size, int) for size in sizes):
            raise UsageError('--input_shape_dict needs lists of sizes, as in {"x": [1, 3, 224, 224]}.')
        if ours.get(name, sizes) != sizes:
            raise UsageError(f"--input_shape and --input_shape_dict give '{name}' different sizes. Leave one out.")
    return theirs | ours


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"'{text}' is not True or False")
    return text.lower() in ("true", "1")
