"""The built-in node makers, a file a family. Every module here is loaded by `fluid_onnx.ops`."""

import fluid_onnx.ops  # noqa: F401  (first, so that importing one family never finds another half loaded)
