"""Facts that the command line needs before anything heavy is imported."""

LOWEST_ASKED_OPSET = 7  # Paddle2ONNX's lowest, which its callers pass to mean the lowest that works
FIRST_OPSET = 11
DEFAULT_OPSET = 17
LAST_OPSET = 27  # onnxruntime 1.32 loads 28 too, but has no kernels there for quantised models

TARGET_NAMES = ("onnxruntime", "openvino", "opencv", "web", "tensorrt")

PRECISIONS = ("fp16", "int8", "int4")  # each is a flag

ENTRY_POINTS = "fluid_onnx.plugins"

PRODUCER = "fluid-onnx"
# Keys of the metadata that an export leaves for validation.
RENAMED_KEY = "fluid_onnx.renamed"
PRECISION_KEY = "fluid_onnx.precision"
NETWORK_KEY = "fluid_onnx.network"
# And for its users.
SOURCE_KEY = "fluid_onnx.source"
OPTIONS_KEY = "fluid_onnx.options"
PREPARATION_KEY = "fluid_onnx.preprocessing"
LABELS_KEY = "labels"
CHARACTERS_KEY = "character"  # as RapidOCR calls the dictionary

PREPROCESSING, POSTPROCESSING = "preprocessing", "postprocessing"  # what the nodes of each are named after
PICTURE_INPUT = "rgb"  # of an export with preprocessing
DECODERS = ("top_k", "mask", "ctc")
