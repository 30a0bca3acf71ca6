"""From a float32 export to a quantised file, and the report of what that cost."""

from __future__ import annotations

import math
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from fluid.program import Program
from fluid_onnx.compress.int8.accuracy import TIMEOUT, measure
from fluid_onnx.compress.int8.calibration import calibration_samples, random_samples
from fluid_onnx.compress.int8.quantisable import Layers, find_layers, shield_subgraphs, walk
from fluid_onnx.compress.int8.quantiser import Quantiser
from fluid_onnx.errors import OutputError, UnsupportedError, UsageError
from fluid_onnx.graph.protos import DTYPES
from fluid_onnx.running import backends
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.support.progress import Progress
from fluid_onnx.support.text import byte_size
from fluid_onnx.validation.evidence import idleness
from fluid_onnx.write.accounting import ParameterBytes
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, atomic_write
from fluid_onnx.write.serialise import Skeleton, only_ranked_outputs

SAMPLES_FOR_RANKING = 8
IDLE_MARGIN = 1e-4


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
    destination: Destination,
    is_pair: bool,
    calibration: PathLike | None,
    keep_float: int,
) -> Report:
    layers = find_layers(skeleton, is_static=bool(calibration))
    _refuse_unsuited(skeleton.proto, program, layers, keep_float)
    shield_subgraphs(skeleton.proto.graph)
    try:
        with tempfile.TemporaryDirectory() as scratch, Progress("Quantising"):
            quantiser = Quantiser(skeleton, layers, Path(scratch), is_pair=is_pair)
            study = _Study(quantiser, layers, program, Path(calibration) if calibration else None)
            result, lines = study.quantise(study.worst_layers(keep_float))
            model = onnx.load(result, load_external_data=False)
            _publish(model, result, destination, is_pair)
    except OSError as error:
        raise OutputError(f"{tempfile.gettempdir()}: quantisation needs room there: {error.strerror}.") from error
    constants = sum(math.prod(t.dims) * DTYPES[t.data_type].itemsize for t in model.graph.initializer)
    return Report(sum(1 for _ in walk(model.graph)), constants, lines)


def _refuse_unsuited(model: onnx.ModelProto, program: Program, layers: Layers, keep_float: int) -> None:
    count = len(layers.quantisable)
    if any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in walk(model.graph)):
        raise UsageError(f"{program.path}: the model is quantised already. Leave out --int8.")
    if any(opset.domain for opset in model.opset_import):
        raise UsageError("--int8 has to run the model, which onnxruntime cannot do with a custom operator in it.")
    if not count and layers.out_of_reach:
        raise UsageError(
            f"{program.path}: all its layers are inside loops or branches. "
            "Only products and embeddings can be quantised there, and only without --calibration."
        )
    if not count:
        raise UsageError(f"{program.path}: --int8 finds no layer with float32 weights that it can quantise.")
    if keep_float >= count:
        raise UsageError(f"--keep_float is {keep_float}, which leaves none of the model's {count} layers to quantise.")


class _Study:
    """Quantises, and holds the results to float32's on calibration data or else on random inputs."""

    def __init__(self, quantiser: Quantiser, layers: Layers, program: Program, calibration: Path | None) -> None:
        self._quantiser, self._layers, self._is_static = quantiser, layers, calibration is not None
        try:
            run = backends.load(backends.ONNXRUNTIME.name, quantiser.source, TIMEOUT)
        except Exception as error:
            raise UnsupportedError(f"--int8 has to run the model, which onnxruntime cannot load: {error}") from error
        file = OnnxFile(quantiser.source, quantiser.source.parent)
        self._samples = (
            calibration_samples(calibration, program, file, run) if calibration else random_samples(program, file, run)
        )
        self._expected = [run(sample) for sample in self._samples]

    def worst_layers(self, count: int) -> list[str]:
        """Those that do the most harm to the outputs when they alone are quantised."""
        if not count:
            return []
        if not self._samples:
            raise UsageError("--keep_float needs inputs that the model takes. Give --calibration or --input_shape.")
        harm, samples = {}, self._samples[:SAMPLES_FOR_RANKING]
        with Progress("Ranking layers", len(self._layers.quantisable)) as progress:
            for layer in self._layers.quantisable:
                errors = measure(self._quantised([layer], samples), samples, self._expected)
                harm[layer] = sum(error.mean for error in errors.values())
                progress.advance()
        return sorted(harm, key=lambda layer: -harm[layer])[:count]

    def quantise(self, kept: list[str]) -> tuple[Path, list[str]]:
        """Quantise all layers but those. Return the file, and the lines that describe it."""
        chosen, inner = [name for name in self._layers.quantisable if name not in kept], len(self._layers.out_of_reach)
        result = self._quantised(chosen, self._samples)
        before, after = _folder_size(self._quantiser.source), _folder_size(result)
        kind, data = ("Static", "calibration") if self._is_static else ("Dynamic", "random")
        lines = [
            f"{kind} int8 on {len(chosen)} of {len(chosen) + len(kept) + inner} layers: "
            f"{byte_size(after)}, {after / before:.0%} of the {byte_size(before)} in float32."
        ]
        if kept:
            lines.append(f"Left in float32: {', '.join(kept)}.")
        if inner:
            lines.append(f"Left in float32, inside loops and branches: {inner}.")
        for name, error in measure(result, self._samples, self._expected).items():
            lines.append(f"  {name}: {error} ({len(self._samples)} {data} inputs)")
            if state := idleness([outputs[name] for outputs in self._expected], IDLE_MARGIN):
                lines.append(f"    It is {state} on these inputs, so that proves little. Validate it with --data.")
        if not self._samples:
            lines.append("  The error was not measured, as no input could be made up. --validate measures it.")
        return result, lines

    def _quantised(self, chosen: list[str], samples: list[Arrays]) -> Path:
        return self._quantiser.quantise(set(chosen), samples if self._is_static else None)


def _folder_size(model: Path) -> int:
    return sum(file.stat().st_size for file in model.parent.iterdir())


def _publish(model: onnx.ModelProto, result: Path, destination: Destination, is_pair: bool) -> None:
    """Write `model`, which was read from `result`, with its external data under the name that was asked for."""
    checked = result.with_name("checked.onnx")  # a file, so that the checker finds the external data
    with only_ranked_outputs(model.graph):
        checked.write_bytes(model.SerializeToString())
    try:
        onnx.checker.check_model(checked)
    except onnx.checker.ValidationError as error:
        raise UnsupportedError(f"the quantised graph fails ONNX's checker, so nothing was written: {error}") from error
    if not is_pair:
        with atomic_write(destination.model) as file:
            file.write(model.SerializeToString())
        return
    inner = [tensor for node in walk(model.graph) for attribute in node.attribute for tensor in attribute.g.initializer]
    for entry in (entry for tensor in (*model.graph.initializer, *inner) for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = destination.data.name
    with destination.writing_both() as (file, data_file):
        for data in result.parent.glob("*.data"):  # there is none if every weight is small
            with data.open("rb") as source:
                shutil.copyfileobj(source, data_file)
        file.write(model.SerializeToString())
