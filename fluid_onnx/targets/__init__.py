"""What each runtime takes, gets wrong and runs fast, as data."""

from fluid_onnx.errors import UsageError
from fluid_onnx.targets.onnxruntime import ONNXRUNTIME
from fluid_onnx.targets.opencv import OPENCV
from fluid_onnx.targets.openvino import OPENVINO
from fluid_onnx.targets.target import Target
from fluid_onnx.targets.tensorrt import TENSORRT
from fluid_onnx.targets.web import WEB

DEFAULT_TARGET = ONNXRUNTIME
TARGETS = {target.name: target for target in (ONNXRUNTIME, OPENVINO, OPENCV, WEB, TENSORRT)}


def target_named(name: str | None) -> Target:
    if name is None:
        return DEFAULT_TARGET
    if name not in TARGETS:
        raise UsageError(f"--target is '{name}'. Choose one of {', '.join(TARGETS)}.")
    return TARGETS[name]
