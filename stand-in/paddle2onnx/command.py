"""The `paddle2onnx` command, and the function that Paddle2ONNX 1.0 kept here."""

import sys

from fluid_onnx.compat.stand_in_command import main
from fluid_onnx.compat.stand_in_functions import c_paddle_to_onnx

__all__ = ["c_paddle_to_onnx", "main"]

if __name__ == "__main__":
    sys.exit(main())
