"""The `ops` command, which also writes docs/operators.md."""

from __future__ import annotations

import argparse
from collections import defaultdict

from fluid_onnx.cli.flags import add_plugin_arguments, say, say_json
from fluid_onnx.cli.startup import import_lightly
from fluid_onnx.errors import UsageError

PAGE = """\
# Operators

{count} operators are supported. Each is tested against Paddle's own output, or, where only a GPU runs it, against
the same formula in Paddle's plain operators. [The others](#not-converted) are listed with the reason.

The first column is the name in Fluid and `.pdmodel` files, and the one that a maker is registered under. The second
gives the names in Paddle 3's JSON files. The opset is the lowest at which the operator converts at all; a use of it
that needs more raises the opset, or is refused with the one that it needs. An attribute or input that a maker does not
handle is refused by name.

This page is the output of `fluid-onnx ops --markdown`.

| Operator | In Paddle 3 | Opset | Limits |
| --- | --- | --- | --- |
"""
OTHERS = """
## Not converted

These are all the other forward operators of Paddle 3.3, but for those of sparse tensors and of XPUs. Gradients that are
not listed above are refused too.

| Because | In Paddle 3 |
| --- | --- |
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the page of the manual")
    add_plugin_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.json and args.markdown:
        raise UsageError("Give --json or --markdown, not both.")
    import_lightly(args)
    from fluid_onnx.ops import load_makers
    from fluid_onnx.translate.plugins import plugged_in

    load_makers()
    with plugged_in(args.plugin):
        if args.json:
            say_json([dict(zip(("name", "in_paddle_3", "opset", "limits"), row, strict=True)) for row in _rows()])
        else:
            say(markdown().rstrip("\n") if args.markdown else _plain())
    return 0


def markdown() -> str:
    from fluid_onnx.translate.unconverted import REASONS

    rows = [f"| `{name}` | {_quoted(pir)} | {opset} | {limits} |\n" for name, pir, opset, limits in _rows()]
    others = [f"| {reason} | {_quoted(names.split())} |\n" for reason, names in REASONS.items()]
    return "".join([PAGE.format(count=len(rows)), *rows, OTHERS, *others])


def _quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _plain() -> str:
    rows = _rows()
    lines = [
        f"{name:40} opset {opset}{'  Paddle 3: ' + ', '.join(pir) if pir else ''}{f'  ({limits})' if limits else ''}"
        for name, pir, opset, limits in rows
    ]
    return "\n".join([*lines, f"{len(rows)} operators"])


def _rows() -> list[tuple[str, list[str], int, str]]:
    from fluid.read.pir_signatures import signatures
    from fluid_onnx.ops import table

    known, pir_names = signatures(), defaultdict(list)
    for name in sorted(known):
        if not (name.endswith("_") and name[:-1] in known):  # an in-place form goes without saying
            pir_names[known[name].type].append(name)
    return [(name, pir_names[name], entry.opset, entry.limits) for name, entry in sorted(table().items())]
