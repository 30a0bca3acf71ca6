"""The `inspect` command."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict

from fluid_onnx.cli.flags import add_file_arguments, add_plugin_arguments, say, say_json
from fluid_onnx.cli.startup import import_lightly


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
    add_plugin_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from fluid.read.load import load_program
    from fluid_onnx.api import inspection

    if args.plugin and args.variables is not None:
        say("warning: --plugin has no effect with --variables, which converts nothing.", sys.stderr)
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
        import_lightly(args)
        say_json(inspection.contents_as_data(program) | asdict(inspection.prospects(program, args.plugin)))
        return 0
    say(inspection.contents(program))
    sys.stdout.flush()  # the rest waits for a trial conversion
    import_lightly(args)
    say(str(inspection.prospects(program, args.plugin)))
    return 0
