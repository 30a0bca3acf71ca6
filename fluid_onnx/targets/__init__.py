"""What each runtime takes, gets wrong and runs fast, as data."""

from fluid_onnx.targets.onnxruntime import ONNXRUNTIME

DEFAULT_TARGET = ONNXRUNTIME
