"""The metadata that says how to use an export: its task, labels, dictionary and preparation."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.graph.values import Dim
from fluid_onnx.support.constants import CHARACTERS_KEY, LABELS_KEY, PREPARATION_KEY

_UNPRINTABLE = "\N{REPLACEMENT CHARACTER}"


class Description(NamedTuple):
    metadata: dict[str, str]
    warnings: list[str]


def describe_model(config: ModelConfig) -> Description:
    metadata = {
        "model_name": config.name,
        "task": config.task,
        PREPARATION_KEY: config.preparation and json.dumps(config.preparation.to_dict()),
    }
    warnings = []
    for key, entries in ((LABELS_KEY, config.labels), (CHARACTERS_KEY, config.characters)):
        lines = [_UNPRINTABLE.join(f"{entry}.".splitlines())[:-1] for entry in entries]
        if lines != list(entries):  # RapidOCR would read one entry as two, and get every later character wrong.
            warnings.append(f"In the metadata '{key}', each line break within an entry is stored as U+FFFD.")
        metadata[key] = "\n".join(lines) + ("\n" if lines[-1:] == [""] else "")
    return Description({key: text for key, text in metadata.items() if text}, warnings)


def dictionary_misfit(config: ModelConfig, output_shape: Sequence[Dim]) -> str | None:
    """A recogniser scores the blank, each entry, and perhaps a space."""
    classes = output_shape[-1] if output_shape else None
    count = len(config.characters)
    if config.task != "text recognition" or not count or not isinstance(classes, int) or classes - count in (1, 2):
        return None
    return f"the dictionary has {count:,} entries, but the model's {classes:,} classes call for {classes - 2:,}"
