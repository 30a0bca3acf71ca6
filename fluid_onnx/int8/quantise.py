"""Runs onnxruntime's quantiser over a float32 export."""

from __future__ import annotations

import logging
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

from fluid.program import Program
from fluid_onnx.errors import OutputError, UnsupportedError, UsageError
from fluid_onnx.files import atomic_writes
from fluid_onnx.graph.protos import DTYPES
from fluid_onnx.int8.samples import calibration_samples, random_samples
from fluid_onnx.progress import Progress
from fluid_onnx.result import ParameterBytes
from fluid_onnx.serialise import Skeleton
from fluid_onnx.text import byte_size
from fluid_onnx.validation import backends
from fluid_onnx.validation.backends import Arrays
from fluid_onnx.validation.onnx_file import OnnxFile
from fluid_onnx.writer import write_single_file, write_with_external_data

DYNAMIC_LAYERS = ("Conv", "Gather", "Gemm", "LSTM", "MatMul")
STATIC_LAYERS = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")
PER_CHANNEL_OPSET = 13
SAMPLES_FOR_RANKING = 8


@dataclass(frozen=True)
class Report:
    nodes: int
    constant_bytes: int
    lines: list[str]

    def adjusted(self, parameters: ParameterBytes) -> ParameterBytes:
        return replace(parameters, folded=parameters.read - parameters.unused, written=self.constant_bytes)


def write_quantised(
    skeleton: Skeleton,
    program: Program,
    path: Path,
    data_path: Path | None,
    calibration: str | os.PathLike[str] | None,
    keep_float: int,
) -> Report:
    if any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in skeleton.proto.graph.node):
        raise UsageError(f"{program.path}: the model is quantised already. Leave out --int8.")
    if any(opset.domain for opset in skeleton.proto.opset_import):
        raise UsageError("--int8 has to run the model, which onnxruntime cannot do with a custom operator in it.")
    try:
        with tempfile.TemporaryDirectory() as scratch, _quiet():
            quantiser = _Quantiser(skeleton, program, Path(scratch), calibration, data_path)
            kept = quantiser.worst_layers(keep_float)
            result = quantiser.quantise([name for name in quantiser.layers if name not in kept], path.name)
            onnx.checker.check_model(result)
            report = quantiser.report(result, kept)
            sources = [result.with_name(data_path.name), result] if data_path else [result]
            with atomic_writes([data_path, path] if data_path else [path]) as files:
                for source, file in zip(sources, files, strict=True):
                    with source.open("rb") as written:
                        shutil.copyfileobj(written, file)
    except OSError as error:
        raise OutputError(f"{tempfile.gettempdir()}: quantisation needs room there: {error.strerror}.") from error
    return report


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser logs advice that does not apply here."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _quantization() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime.quantization
    except ImportError as error:
        raise UsageError(f"--int8 needs onnxruntime ({error}). Run: pip install 'fluid-onnx[int8]'") from None
    return onnxruntime.quantization


class _Quantiser:
    def __init__(
        self,
        skeleton: Skeleton,
        program: Program,
        scratch: Path,
        calibration: str | os.PathLike[str] | None,
        data_path: Path | None,
    ) -> None:
        self._tools, self._is_static, self._data_path = _quantization(), bool(calibration), data_path
        self._source, self._results = scratch / "float" / "model.onnx", scratch / "int8"
        self._opset = skeleton.proto.opset_import[0].version
        if data_path:
            write_with_external_data(skeleton, self._source, self._source.with_suffix(".data"))
        else:
            write_single_file(skeleton, self._source)
        run, file = backends.load("onnxruntime", self._source), OnnxFile(self._source, scratch)
        self._samples = (
            calibration_samples(Path(calibration), file, run) if calibration else random_samples(program, file, run)
        )
        self._expected = [run(sample) for sample in self._samples]
        self._kinds = STATIC_LAYERS if calibration else DYNAMIC_LAYERS
        weights = {name for name, value in skeleton.weights.items() if value.dtype == np.float32}
        weights.update(
            t.name for t in skeleton.proto.graph.initializer if len(t.dims) > 1 and DTYPES[t.data_type] == np.float32
        )
        self.layers = [
            node.name
            for node in skeleton.proto.graph.node
            if node.op_type in self._kinds and node.input[node.op_type != "Gather"] in weights
        ]
        if not self.layers:
            raise UsageError(f"{program.path}: --int8 finds no layer with float32 weights outside loops and branches.")
        self._others = [node.name for node in skeleton.proto.graph.node if node.op_type in self._kinds]

    def quantise(self, layers: Sequence[str], name: str, samples: int | None = None) -> Path:
        tools, target = self._tools, self._results / name
        shutil.rmtree(self._results, ignore_errors=True)
        self._results.mkdir()
        # The quantiser rewrites Gemm as MatMul under another name.
        excluded = [each + suffix for each in self._others if each not in layers for suffix in ("", "_MatMul")]
        options = {"op_types_to_quantize": list(self._kinds), "nodes_to_exclude": excluded}
        options["use_external_data_format"] = bool(self._data_path)  # type: ignore[assignment]
        try:
            if not layers:
                model = onnx.load(self._source)
                onnx.save(model, target, format="protobuf", save_as_external_data=bool(self._data_path))
            elif self._is_static:
                reader = SimpleNamespace(get_next=partial(next, iter(self._samples[:samples]), None))
                per_channel = self._opset >= PER_CHANNEL_OPSET
                activations = tools.QuantType.QUInt8
                tools.quantize_static(
                    self._source, target, reader, per_channel=per_channel, activation_type=activations, **options
                )
            else:  # older releases have no ConvInteger for signed weights
                tools.quantize_dynamic(self._source, target, weight_type=tools.QuantType.QUInt8, **options)
        except (OSError, MemoryError):
            raise
        except Exception as error:
            raise UnsupportedError(
                f"onnxruntime could not quantise the model: {type(error).__name__}: {error}"
            ) from error
        if self._data_path:  # under the name that it will have
            onnx.save(
                onnx.load(target, format="protobuf"),
                self._moved(target),
                format="protobuf",
                save_as_external_data=True,
                location=self._data_path.name,
            )
            return self._moved(target)
        return target

    def _moved(self, target: Path) -> Path:
        (target.parent / "pair").mkdir(exist_ok=True)
        return target.parent / "pair" / target.name

    def worst_layers(self, count: int) -> list[str]:
        """Those that do the most harm to the outputs when they alone are quantised."""
        if not count:
            return []
        if not self._samples:
            raise UsageError("--keep_float needs inputs that the model takes. Give --calibration or --input_shape.")
        harm = {}
        with Progress("Ranking layers", len(self.layers)) as progress:
            for layer in self.layers:
                errors = self._errors(self.quantise([layer], "trial.onnx", SAMPLES_FOR_RANKING), SAMPLES_FOR_RANKING)
                harm[layer] = sum(mean for _, mean in errors.values())
                progress.advance()
        return sorted(harm, key=lambda layer: -harm[layer])[:count]

    def _errors(self, model: Path, samples: int | None = None) -> dict[str, tuple[float, float]]:
        """For each output, the largest and the mean error, as shares of its largest value."""
        try:
            run = backends.load("onnxruntime", model)
            pairs = [(run(sample), want) for sample, want in zip(self._samples[:samples], self._expected, strict=False)]
        except Exception as error:
            raise UnsupportedError(f"onnxruntime cannot run what its quantiser wrote: {error}") from error
        errors = {name: [_error(got, want, name) for got, want in pairs] for name in (pairs[0][1] if pairs else ())}
        return {name: (max(e[0] for e in each), float(np.mean([e[1] for e in each]))) for name, each in errors.items()}

    def report(self, result: Path, kept: list[str]) -> Report:
        before, after = (sum(file.stat().st_size for file in path.parent.iterdir()) for path in (self._source, result))
        kind, data = ("Static", "calibration") if self._is_static else ("Dynamic", "random")
        lines = [
            f"{kind} int8 on {len(self.layers) - len(kept)} of {len(self.layers)} layers: "
            f"{byte_size(after)}, {after / before:.0%} of the {byte_size(before)} in float32.",
            *([f"Left in float32: {', '.join(kept)}."] if kept else []),
        ]
        for name, (largest, mean) in self._errors(result).items():
            measured = f"error against float32 up to {largest:.2g}, mean {mean:.2g}, of its largest value"
            if self._expected[0][name].dtype.kind != "f":
                measured = f"{mean:.1%} of its values differ from float32's"
            found = "its shape differs from float32's" if math.isinf(largest) else measured
            lines.append(f"  {name}: {found} ({len(self._samples)} {data} inputs)")
        if not self._samples:
            lines.append("  The error was not measured, as no random input suits the model. Validate it with --data.")
        graph = onnx.load(result, format="protobuf", load_external_data=False).graph
        constants = sum(math.prod(t.dims) * DTYPES[t.data_type].itemsize for t in graph.initializer)
        return Report(len(graph.node), constants, lines)


def _error(got: Arrays, want: Arrays, name: str) -> tuple[float, float]:
    ours, exact = got[name], want[name]
    if ours.shape != exact.shape:
        return math.inf, 1.0
    if exact.dtype.kind != "f":
        errors = (ours != exact).astype(float)
    else:
        finite = np.isfinite(exact)
        errors = np.abs(ours[finite] - exact[finite]) / (np.abs(exact[finite]).max(initial=0) or 1)
    return (float(errors.max()), float(errors.mean())) if errors.size else (0.0, 0.0)
