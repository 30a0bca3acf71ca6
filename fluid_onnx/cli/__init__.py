"""The commands. Nothing heavy is imported until one of them runs."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import NoReturn

from fluid_onnx import __version__
from fluid_onnx.cli.flags import say, say_json
from fluid_onnx.cli.outcomes import error_as_data, report_error, status_of
from fluid_onnx.errors import FluidOnnxError, UsageError, our_faults_in

COMMANDS = {
    "convert": "Export a PaddlePaddle inference model to ONNX.",
    "validate": "Compare an ONNX export with real Paddle, and find the first operator that differs.",
    "inspect": "Show what is in a model, and whether it can be converted.",
    "ops": "List the supported operators.",
}
VERSION = f"fluid-onnx {__version__}"
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class _FlagError(UsageError):
    def __init__(self, parser: argparse.ArgumentParser, message: str) -> None:
        super().__init__(message)
        self.parser = parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _FlagError(self, message)  # so that it can be said in JSON too


def main(argv: Sequence[str] | None = None) -> int:
    """The `fluid-onnx` command."""
    parser = _Parser(prog="fluid-onnx", description="Export PaddlePaddle models to ONNX, and prove it.")
    _add_version(parser, VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        _set_up(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False), name, VERSION)
    return _run(parser, argv)


def run_command(
    name: str,
    argv: Sequence[str] | None = None,
    *,
    introduction: str = "",
    defaults: Mapping[str, object] | None = None,
) -> int:
    """One command by itself, as convert.py and validate.py are. `introduction` is for --help and --version."""
    parser = _Parser(description=f"{introduction} {COMMANDS[name]}".strip(), allow_abbrev=False)
    _set_up(parser, name, introduction or VERSION)
    parser.set_defaults(**defaults or {})
    return _run(parser, argv)


def _add_version(parser: argparse.ArgumentParser, version: str) -> None:
    parser.add_argument("--version", "-v", action="version", version=version)


def _set_up(parser: argparse.ArgumentParser, name: str, version: str) -> None:
    command = importlib.import_module(f"fluid_onnx.cli.{name}")
    command.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result, or the error, as JSON")
    if name != "convert":  # whose flag does more
        parser.add_argument("--debug", action="store_const", const=[], help="show an error's traceback")
    _add_version(parser, version)
    parser.set_defaults(run=command.run)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    try:
        args = parser.parse_args(argv)
    except _FlagError as error:
        if "--json" in (sys.argv if argv is None else argv):
            say_json(error_as_data(error))
        argparse.ArgumentParser.error(error.parser, str(error))
    args.owns_process = argv is None
    previous = signal.signal(signal.SIGTERM, _interrupt)  # so that half-written files are removed then too
    if args.debug is not None:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("fluid_onnx").setLevel(logging.DEBUG)
    try:
        with our_faults_in("the command"):
            status: int = args.run(args)
        sys.stdout.flush()
        return status
    except FluidOnnxError as error:
        return _fail(args, error)
    except MemoryError:
        return _fail(args, MemoryError("out of memory. Nothing was written."))
    except KeyboardInterrupt:
        say("Interrupted.", sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return EXIT_BROKEN_PIPE
    finally:
        signal.signal(signal.SIGTERM, previous)


def _fail(args: argparse.Namespace, error: Exception) -> int:
    data = report_error(error, with_traceback=args.debug is not None)
    if args.json:
        say_json(data)
    return status_of(error)
