"""Quantises an export to 8 bits with onnxruntime's tools, and measures what that costs."""

from fluid_onnx.compress.int8.study import write_quantised

__all__ = ["write_quantised"]
