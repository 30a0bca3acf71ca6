"""Saves a layer with keywords whose meaning only Paddle knows, such as `output_spec`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import paddle

from fluid_onnx.errors import ModelError


def is_layer(thing: object) -> bool:
    return isinstance(thing, paddle.nn.Layer)


def save_with(layer: Any, folder: Path, input_spec: Sequence[Any] | None, keywords: Mapping[str, Any]) -> Path:
    """Return the prefix of the files."""
    prefix = folder / "model"
    try:
        paddle.jit.save(layer, str(prefix), input_spec, **keywords)
    except Exception as error:
        raise ModelError(f"Paddle could not save {type(layer).__name__} as a static graph: {error}") from error
    return prefix
