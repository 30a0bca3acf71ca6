"""The `paddle2onnx` command: `fluid-onnx convert`, with Paddle2ONNX's defaults."""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx import __version__
from fluid_onnx.cli import run_command

DESCRIPTION = f"This is not Paddle2ONNX. It is a stand-in for it, which converts with fluid-onnx {__version__}."


def main(argv: Sequence[str] | None = None) -> int:
    defaults = {"enable_auto_update_opset": True, "prefers_openvino": True}
    return run_command("convert", argv, introduction=DESCRIPTION, defaults=defaults)
