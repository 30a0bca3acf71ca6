"""New names and metadata for an export, and the record of them that validation needs."""

from __future__ import annotations

import json
from collections.abc import Mapping

from fluid_onnx.errors import UsageError
from fluid_onnx.graph.values import Model
from fluid_onnx.sequences import lod_names
from fluid_onnx.support.constants import PRECISION_KEY, RENAMED_KEY
from fluid_onnx.support.text import nearest


def label(model: Model, rename: Mapping[str, str], metadata: Mapping[str, str], precision: str | None) -> None:
    renamed = _new_names([*model.input_names, *model.output_names], rename)
    model.input_names = [renamed.get(name, name) for name in model.input_names]
    model.output_names = [renamed.get(name, name) for name in model.output_names]
    model.metadata = {str(key): str(text) for key, text in metadata.items()}
    if renamed:
        model.metadata[RENAMED_KEY] = json.dumps({new: old for old, new in renamed.items()})
    if precision:
        model.metadata[PRECISION_KEY] = precision


def _new_names(known: list[str], rename: Mapping[str, str]) -> dict[str, str]:
    renamed = dict(rename)
    for old, new in rename.items():
        if old not in known or not new:
            cause = f"no input or output is named '{old}'.{nearest(old, known)}" if new else f"'{old}' needs a name."
            raise UsageError(f"--rename: {cause} The names are: {', '.join(known)}.")
        for levels in (1, 2):  # a sequence's offsets follow it
            for old_lod, new_lod in zip(lod_names(old, levels), lod_names(new, levels), strict=True):
                if old_lod in known:
                    renamed.setdefault(old_lod, new_lod)
    if len({renamed.get(name, name) for name in known}) < len(set(known)):
        raise UsageError("--rename: two inputs or outputs would have the same name.")
    return renamed
