"""The `inspect` command."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fluid_onnx.cli.flags import (
    MODEL_FORMS,
    add_config_arguments,
    add_file_arguments,
    add_plugin_arguments,
    add_shape_argument,
    add_target_argument,
    say,
    say_json,
)
from fluid_onnx.cli.startup import import_lightly
from fluid_onnx.cli.validate import file_choices
from fluid_onnx.errors import UsageError

if TYPE_CHECKING:
    from fluid.program import Program
    from fluid_onnx.api.opening import OpenedModel
    from fluid_onnx.api.prospects import Prospects


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"an ONNX file, or a Paddle model: {MODEL_FORMS}")
    add_file_arguments(parser)
    add_config_arguments(parser)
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
    from fluid.read.sniff import kind_if_readable
    from fluid_onnx.api.opening import opened_model

    if kind_if_readable(Path(args.model)) == "onnx":
        _show_onnx(args)
        return 0
    with opened_model(args.model, file_choices(args)) as model:
        if args.variables is None:
            _show_model(model, args)
        else:
            _show_variables(model.program, args)
    return 0


def _show_onnx(args: argparse.Namespace) -> None:
    from fluid_onnx.api.onnx_inspection import inspect_onnx

    if args.variables is not None or args.plugin or args.target or args.input_shape:
        raise UsageError(f"{args.model}: --variables, --plugin, --target and --input_shape are for a Paddle model.")
    contents, text = inspect_onnx(Path(args.model))
    if args.json:
        say_json(asdict(contents))
    else:
        say(text)


def _show_variables(program: Program, args: argparse.Namespace) -> None:
    from fluid_onnx.api.inspection import listed_operators

    for flag in ("plugin", "target", "input_shape"):
        if getattr(args, flag):
            say(f"warning: --{flag} has no effect with --variables, which converts nothing.", sys.stderr)
    listed = [each for each in listed_operators(program) if args.variables in str(each)]
    if args.json:
        say_json([asdict(each) for each in listed])
    elif listed:
        say("\n".join(map(str, listed)))
    else:
        say(f"No operator outside loops and branches has '{args.variables}' in its line.", sys.stderr)


def _show_model(model: OpenedModel, args: argparse.Namespace) -> None:
    from fluid.read.configs.choosing import ConfigOptions, load_config
    from fluid_onnx.api import inspection

    program = model.program
    config = load_config(
        program, ConfigOptions(**{each.name: getattr(args, each.name) for each in fields(ConfigOptions)})
    )
    config = replace(config, source=model.shown(config.source), warnings=tuple(map(model.shown, config.warnings)))
    if args.json:
        data = inspection.contents_as_data(program, config) | asdict(_prospects(program, args))
        say_json(data | {"model": model.shown(program.path)})
        return
    say(model.shown(inspection.contents(program, config)))
    sys.stdout.flush()  # the rest waits for a trial conversion
    say(str(_prospects(program, args)))


def _prospects(program: Program, args: argparse.Namespace) -> Prospects:
    import_lightly(args)
    from fluid_onnx.api.conversion_options import ConversionOptions
    from fluid_onnx.api.prospects import prospects

    return prospects(program, ConversionOptions(plugins=args.plugin, target=args.target, input_shape=args.input_shape))
