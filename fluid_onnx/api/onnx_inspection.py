"""What `fluid-onnx inspect` says of an ONNX file."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx

from fluid_onnx.api.conversion_result import TensorInfo, labelled, table
from fluid_onnx.api.inspection import some_entries, tally, wrapped
from fluid_onnx.errors import ModelError, ValidationError
from fluid_onnx.running.metadata import stored_preparation
from fluid_onnx.running.onnx_file import OnnxFile, graphs_within
from fluid_onnx.support.constants import CHARACTERS_KEY, LABELS_KEY, PREPARATION_KEY

_LONGEST_VALUE = 300


@dataclass(frozen=True)
class OnnxContents:
    model: str
    format: str
    producer: str
    opset: int | None
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    nodes: dict[str, int]
    metadata: dict[str, str]


def inspect_onnx(path: Path) -> tuple[OnnxContents, str]:
    """As data, and as text."""
    try:
        file = OnnxFile(path, scratch=path)  # Nothing is written, so no folder is needed.
        preparation = stored_preparation(file)
    except ValidationError as error:
        raise ModelError(str(error)) from None
    model = file.model
    nodes = Counter(node.op_type for graph in graphs_within(model.graph) for node in graph.node)
    contents = OnnxContents(
        model=str(path),
        format="onnx",
        producer=f"{model.producer_name} {model.producer_version}".strip() or "an unnamed tool",
        opset=next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None),
        inputs=[_tensor_info(value, file) for value in file.inputs.values()],
        outputs=[_tensor_info(value, file) for value in model.graph.output],
        nodes=dict(nodes.most_common()),
        metadata=file.metadata,
    )
    shown = file.metadata | ({PREPARATION_KEY: str(preparation)} if preparation else {})
    rows = [
        ("Model", contents.model),
        ("Format", f"ONNX at opset {contents.opset}, written by {contents.producer}"),
        *labelled("Inputs", tuple(contents.inputs)),
        *labelled("Outputs", tuple(contents.outputs)),
        *labelled("Nodes", [f"{nodes.total()} of {len(nodes)} kinds", *tally(nodes)]),
        *labelled("Metadata", [line for key, text in shown.items() for line in wrapped(f"{key}: {_brief(key, text)}")]),
    ]
    return contents, table(rows)


def _brief(key: str, text: str) -> str:
    if key in (CHARACTERS_KEY, LABELS_KEY):
        return some_entries(text.splitlines())
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... ({len(text):,} characters)"


def _tensor_info(value: onnx.ValueInfoProto, file: OnnxFile) -> TensorInfo:
    tensor = value.type.tensor_type
    sizes = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or "?" for dim in tensor.shape.dim)
    dtype = file.declared_types.get(value.name)
    return TensorInfo(
        value.name, "not a tensor" if dtype is None else dtype.name, sizes if tensor.HasField("shape") else None
    )
