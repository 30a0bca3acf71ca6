"""What an export says of itself. The file is not trusted, so whatever is amiss is a `ValidationError`."""

from __future__ import annotations

import json
from typing import NamedTuple

from fluid.pictures.preparation import Preparation
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.support.constants import DECODERS, NETWORK_KEY, PREPARATION_KEY


class NetworkBounds(NamedTuple):
    """The tensors at which the network starts and ends, with Paddle's names. Empty where the file does so too."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    decoder: str | None


def stored_preparation(file: OnnxFile) -> Preparation | None:
    try:
        return Preparation.from_json(file.metadata[PREPARATION_KEY]) if PREPARATION_KEY in file.metadata else None
    except ValueError as error:
        raise _damaged(file, PREPARATION_KEY) from error


def network_bounds(file: OnnxFile) -> NetworkBounds | None:
    """None unless the file has preprocessing or postprocessing."""
    if NETWORK_KEY not in file.metadata:
        return None
    try:
        stored = json.loads(file.metadata[NETWORK_KEY])
        inputs, outputs = ({str(k): str(v) for k, v in stored[side].items()} for side in ("inputs", "outputs"))
        bounds = NetworkBounds(inputs, outputs, stored["decoder"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(file, NETWORK_KEY) from error
    declared = {value.name for value in file.model.graph.value_info} & file.producers.keys()
    if not declared >= {*inputs, *outputs} or bounds.decoder not in (DECODERS if outputs else [None]):
        raise _damaged(file, NETWORK_KEY)
    return bounds


def _damaged(file: OnnxFile, key: str) -> ValidationError:
    return ValidationError(
        f"{file.name}: its metadata '{key}' is damaged, or no longer fits its graph. Convert the model again."
    )
