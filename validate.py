#!/usr/bin/env python3
"""The same as `fluid-onnx validate`."""

import sys

from fluid_onnx.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("validate"))
