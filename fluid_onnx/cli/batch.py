"""Runs a command on each of several models, and ends with a table of the results."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fluid_onnx.cli.flags import say, say_json
from fluid_onnx.cli.outcomes import Outcome, report_error, status_of
from fluid_onnx.errors import FluidOnnxError, UsageError, our_faults_in

# With several models these flags name folders. Each model's file there has its name, and this suffix.
_SUFFIXES = {"onnx_model": ".onnx", "report": ".html", "save_reference": ".npz", "reference": ".npz", "reproducer": ""}
_FOR_ONE_MODEL = ("model_filename", "params_filename", "external_filename")

Work = Callable[[argparse.Namespace], Outcome]


class _Row(NamedTuple):
    model: str
    file: str
    result: str


def run_on_models(args: argparse.Namespace, work: Work) -> int:
    """`work` gets arguments with one model, and says what it finds unless they ask for JSON."""
    if _is_batch(args):
        return _run_batch(args, work)
    outcome = work(_changed(args, fluid_model=args.fluid_model and args.fluid_model[0]))
    if args.json:
        say_json(outcome.data)
    return outcome.status


def _is_batch(args: argparse.Namespace) -> bool:
    if len(args.fluid_model or ()) != 1:
        return bool(args.fluid_model)
    (model,), output = args.fluid_model, args.onnx_model or ""
    if output.endswith(("/", os.sep)) or os.path.isdir(output):
        return True
    if Path(output).suffix.lower() == ".onnx" or not os.path.isdir(model):
        return False
    from fluid.read.trees import is_tree

    return is_tree(Path(model))


def _run_batch(args: argparse.Namespace, work: Work) -> int:
    from fluid.read.trees import find_models

    _check_flags(args)
    models = find_models(args.fluid_model)
    rows, results, status = [], [], 0
    for number, (path, name) in enumerate(models, 1):
        say(f"[{number}/{len(models)}] {path}", sys.stderr)
        places = {
            flag: Path(folder, f"{name}{suffix}")
            for flag, suffix in _SUFFIXES.items()
            if (folder := getattr(args, flag))
        }
        outcome = _attempt(work, _changed(args, fluid_model=str(path), **places))
        if not args.json:
            print(flush=True)
        rows.append(_Row(str(path), "" if outcome.status else str(places.get("onnx_model", "")), outcome.brief))
        results.append({"model": str(path), **outcome.data})
        status = max(status, outcome.status)
    if args.json:
        say_json(results)
    else:
        say(_table([_Row("Model", "File", "Result"), *rows]))
    return status


def _check_flags(args: argparse.Namespace) -> None:
    for flag, suffix in _SUFFIXES.items():
        folder = getattr(args, flag)
        looks_like_a_file = folder and suffix and Path(folder).suffix.lower() == suffix and not os.path.isdir(folder)
        if looks_like_a_file or (folder and os.path.isfile(folder)):
            raise UsageError(f"{folder}: with several models, --{flag} takes a folder. Each gets its own file there.")
    for flag in _FOR_ONE_MODEL:
        if getattr(args, flag, None):
            raise UsageError(f"--{flag} is for one model, with a file as --onnx_model.")


def _attempt(work: Work, args: argparse.Namespace) -> Outcome:
    """One model's error does not stop the others."""
    try:
        with our_faults_in("the command"):
            return work(args)
    except FluidOnnxError as error:
        data = report_error(error, with_traceback=args.debug is not None)
        cause = str(error).splitlines()[0].removeprefix(f"{args.fluid_model}: ")
        return Outcome(status_of(error), data, f"ERROR: {cause}")


def _changed(args: argparse.Namespace, **changes: Any) -> argparse.Namespace:
    return argparse.Namespace(**vars(args) | changes)


def _table(rows: list[_Row]) -> str:
    model_width, file_width = max(len(row.model) for row in rows), max(len(row.file) for row in rows)
    return "\n".join(f"{row.model:{model_width}}  {row.file:{file_width}}  {row.result}" for row in rows)
