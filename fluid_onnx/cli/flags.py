"""Flags that several commands take."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from fluid_onnx.support.constants import DEFAULT_OPSET, FIRST_OPSET, LAST_OPSET, LOWEST_ASKED_OPSET, TARGET_NAMES
from fluid_onnx.support.text import plain, printable

MODEL_FORMS = "a folder, a program file, a path prefix, or a tar or zip archive"


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may come from a model, whatever the terminal's encoding."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_json(data: object) -> None:
    print(json.dumps(plain(data), indent=1))


class Pairs(argparse.Action):
    """Collects `NAME=VALUE` words, from any number of uses of the flag, into a dict."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, option: str | None = None
    ) -> None:
        pairs = dict(getattr(namespace, self.dest) or {})
        for word in values:
            name, equals, text = word.partition("=")
            if not equals or not name:
                raise argparse.ArgumentError(self, f"'{word}' is not of the form {self.metavar}")
            if name in pairs:
                raise argparse.ArgumentError(self, f"'{name}' is given twice")
            pairs[name] = self.parse(text)
        setattr(namespace, self.dest, pairs)

    def parse(self, text: str) -> Any:
        return text


class _Shapes(Pairs):
    def parse(self, text: str) -> Sequence[int | str]:
        inside = text.strip("[]() ")
        words = [word.strip() for word in inside.split(",")] if inside else []
        for word in words:
            if not (word.isidentifier() or word.isdecimal() or word == "-1"):
                raise argparse.ArgumentError(self, f"in '{text}', '{word}' is not a size, a name or -1")
        return [word if word.isidentifier() else int(word) for word in words]


def json_object(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text.replace("'", '"') if '"' not in text else text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise argparse.ArgumentTypeError(f"{text} is not a JSON object")
    return found


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model_filename", "-mf", metavar="NAME", help="the program file, if the folder has several")
    parser.add_argument("--params_filename", "-pf", metavar="NAME", help="the combined parameter file, likewise")
    parser.add_argument("--paddle_version", metavar="X.Y", help="the Paddle that saved it, if the file does not say")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model's config, or what stands in for it")
    either = group.add_mutually_exclusive_group().add_argument
    either("--config", type=Path, default=True, metavar="FILE", help="default: the inference.yml or the like beside it")
    either("--no_config", dest="config", action="store_false", help="use none")
    add = group.add_argument
    add("--dictionary", type=Path, metavar="FILE", help="a recogniser's characters, one a line")
    add("--picture_size", type=_picture_size, metavar="HEIGHT,WIDTH", help="resize pictures to this")
    add("--scale", type=_number, metavar="S", help="a pixel becomes (pixel * S - mean) / std (default: 1/255)")
    add("--mean", type=_numbers, metavar="M[,M,M]", help="for all channels or for each (default: 0)")
    add("--std", type=_numbers, metavar="S[,S,S]", help="likewise (default: 1)")
    add("--channel_order", type=str.upper, choices=["RGB", "BGR"], help="that the model takes (default: RGB)")


def _number(text: str) -> float:
    from fluid.read.configs.documents import parse_number

    try:
        return parse_number(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _numbers(text: str) -> list[float]:
    return [_number(word) for word in text.strip("[]() ").split(",")]


def _picture_size(text: str) -> list[int]:
    """One number stands for a square."""
    words = text.strip("[]() ").replace(" ", "").split(",")
    if len(words) > 2 or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not a height and a width, as in 48,192")
    return [int(words[0]), int(words[-1])]


def add_model_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--fluid_model",
        "--model_dir",
        "-m",
        required=required,
        nargs="+",
        metavar="PATH",
        help=f"the Paddle model: {MODEL_FORMS}; or several, or a tree of them",
    )
    parser.add_argument(
        "--onnx_model",
        "--save_file",
        "-s",
        required=required,
        metavar="FILE",
        help="the ONNX file; for several models, a folder",
    )
    add_file_arguments(parser)
    add_config_arguments(parser)
    add_target_argument(parser)
    parser.add_argument(
        "--opset_version",
        "-ov",
        type=int,
        metavar="N",
        help=f"{FIRST_OPSET} to {LAST_OPSET} (default: {DEFAULT_OPSET}, or later if an operator needs it); "
        f"{LOWEST_ASKED_OPSET} to {FIRST_OPSET - 1} give the lowest that works",
    )


def add_target_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target", choices=TARGET_NAMES, help="the runtime that the file must be right in (default: onnxruntime)"
    )


def add_shape_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input_shape",
        action=_Shapes,
        nargs="+",
        metavar="NAME=SIZES",
        help="an input's sizes: numbers fix them and names free them, as in x=batch,3,48,width",
    )


def add_plugin_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="load node makers of your own; may be repeated",
    )
