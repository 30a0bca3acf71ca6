"""Exports a layer that is in memory. The one part of conversion that imports Paddle."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fluid_onnx.api.conversion_result import ConversionResult
from fluid_onnx.errors import UsageError
from fluid_onnx.write.files import PathLike


def export(
    layer: Any,
    path: PathLike,
    input_spec: Sequence[Any] | None = None,
    *,
    check: bool = True,
    check_inputs: Mapping[str, Any] | None = None,
    **options: Any,
) -> ConversionResult:
    """Export a `paddle.nn.Layer`, in evaluation mode, to the ONNX file `path`, if the export computes what it does.

    `input_spec` is a list of `paddle.static.InputSpec` or of examples. The check makes up the inputs that
    `check_inputs` does not give. `options` are the keywords of `convert`.
    """
    try:
        import paddle
    except ImportError as error:
        raise UsageError(f"export needs Paddle, which does not import ({error}).") from None
    from fluid_onnx.api.conversion import convert_program
    from fluid_onnx.api.conversion_options import ConversionOptions
    from fluid_onnx.api.export.arguments import bind
    from fluid_onnx.api.export.checking import Findings, check_export
    from fluid_onnx.api.export.saving import save
    from fluid_onnx.api.export.state import Snapshot

    if not isinstance(layer, paddle.nn.Layer):
        raise UsageError(f"export takes a paddle.nn.Layer, not {type(layer).__name__}. For a saved model, use convert.")
    if check_inputs is not None and not check:
        raise UsageError("check_inputs applies only with check=True.")
    if isinstance(layer, paddle.DataParallel):
        layer = layer._layers
    settings = ConversionOptions(**options)
    arguments = bind(layer, input_spec)
    snapshot = Snapshot(layer)
    with tempfile.TemporaryDirectory() as scratch:
        with snapshot.evaluating():
            saved = save(layer, arguments, Path(scratch), settings)
        with snapshot.evaluating():
            findings = check_export(saved, snapshot, check_inputs or {}, settings) if check else Findings()
        result = convert_program(saved.labelled_program(), path, settings)
    return replace(
        result,
        notes=(*result.notes, *findings.notes),
        warnings=(*result.warnings, *saved.warnings, *findings.warnings),
    )
