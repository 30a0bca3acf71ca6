"""The `inspect` command."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from fluid_onnx.cli.flags import (
    add_file_arguments,
    add_plugin_arguments,
    add_shape_argument,
    add_target_argument,
    say,
    say_json,
)
from fluid_onnx.cli.startup import import_lightly

if TYPE_CHECKING:
    from fluid.program import Program
    from fluid_onnx.api.prospects import Prospects


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the Paddle model: a folder, a program file or a path prefix")
    add_file_arguments(parser)
    parser.add_argument(
        "--variables",
        nargs="?",
        const="",
        metavar="TEXT",
        help="list each operator with its variables, for --inputs and --outputs; with TEXT, the lines that contain it",
    )
    add_target_argument(parser)
    add_shape_argument(parser)
    add_plugin_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from fluid.read.load import load_program
    from fluid_onnx.api import inspection

    for flag in ("plugin", "target", "input_shape"):
        if getattr(args, flag) and args.variables is not None:
            say(f"warning: --{flag} has no effect with --variables, which converts nothing.", sys.stderr)
    program = load_program(args.model, args.model_filename, args.params_filename, args.paddle_version)
    if args.variables is not None:
        listed = [each for each in inspection.listed_operators(program) if args.variables in str(each)]
        if args.json:
            say_json([asdict(each) for each in listed])
        elif listed:
            say("\n".join(map(str, listed)))
        else:
            say(f"No operator outside loops and branches has '{args.variables}' in its line.", sys.stderr)
        return 0
    if args.json:
        say_json(inspection.contents_as_data(program) | asdict(_prospects(program, args)))
        return 0
    say(inspection.contents(program))
    sys.stdout.flush()  # the rest waits for a trial conversion
    say(str(_prospects(program, args)))
    return 0


def _prospects(program: Program, args: argparse.Namespace) -> Prospects:
    import_lightly(args)
    from fluid_onnx.api.conversion_options import ConversionOptions
    from fluid_onnx.api.prospects import prospects

    return prospects(program, ConversionOptions(plugins=args.plugin, target=args.target, input_shape=args.input_shape))
