"""The `convert` command."""

from __future__ import annotations

import argparse

from fluid_onnx.cli.common import add_model_arguments, add_shape_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, required=True)
    add_shape_argument(parser)


def run(args: argparse.Namespace) -> int:
    from fluid_onnx.conversion import convert

    convert(args.fluid_model, args.onnx_model, opset_version=args.opset_version, input_shape=args.input_shape)
    return 0
