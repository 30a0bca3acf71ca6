"""For callers that do not say where the file will run. PaddleX chooses between onnxruntime and OpenVINO later."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fluid_onnx.api.conversion_result import ConversionResult
from fluid_onnx.errors import UnsupportedError, UsageError


def for_openvino_too(convert: Callable[[str | None], ConversionResult]) -> ConversionResult:
    """`convert` takes the target. A file for OpenVINO is right in onnxruntime too, so that is tried first."""
    try:
        return convert("openvino")
    except (UnsupportedError, UsageError) as error:
        cause = str(error)
    result = convert(None)
    warning = f"Run this file in onnxruntime only. It cannot be made right for OpenVINO: {cause}"
    return replace(result, warnings=(*result.warnings, warning))
