"""Not Paddle2ONNX: a stand-in for it, which converts with fluid-onnx."""

import importlib.util

if importlib.util.find_spec("fluid_onnx") is None:
    raise ImportError("This paddle2onnx is a stand-in that needs fluid-onnx. In a clone of that, run: pip install .")

from fluid_onnx.compat.stand_in_functions import dygraph2onnx, export
from paddle2onnx import command

# It meets PaddleX's pin, so `paddlex --install paddle2onnx` leaves it in place.
__version__ = "2.0.2rc3+fluid.onnx.stand.in"
__all__ = ["command", "dygraph2onnx", "export"]
