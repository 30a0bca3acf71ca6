"""Facts that the command line needs before anything heavy is imported."""

LOWEST_ASKED_OPSET = 7  # Paddle2ONNX's lowest, which its callers pass to mean the lowest that works
FIRST_OPSET = 11
DEFAULT_OPSET = 17
LAST_OPSET = 23

TARGET_NAMES = ("onnxruntime", "openvino", "opencv", "web", "tensorrt")

ENTRY_POINTS = "fluid_onnx.plugins"

PRODUCER = "fluid-onnx"
# Keys of the metadata that an export leaves for validation.
RENAMED_KEY = "fluid_onnx.renamed"
PRECISION_KEY = "fluid_onnx.precision"
