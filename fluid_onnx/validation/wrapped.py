"""An export with preprocessing or postprocessing: Paddle judges the network in it, and NumPy and OpenCV the rest."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import helper

from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running import answers
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.metadata import NetworkBounds
from fluid_onnx.running.onnx_file import OnnxFile, reads
from fluid_onnx.running.picture_data import PictureFeeder, naming_picture
from fluid_onnx.running.pieces import Piece
from fluid_onnx.support.constants import PRECISION_KEY, RENAMED_KEY
from fluid_onnx.validation.obstacles import plain_cause
from fluid_onnx.validation.outputs import compare_output
from fluid_onnx.validation.tolerance import Tolerance
from fluid_onnx.validation.verdict import ValidationResult

# OpenCV and Pillow resize in fixed point, and ONNX in float32. So some pixels round the other way, but most do not.
_MOST_LEVELS = 1
_MOST_LEVELS_BY_PILLOW = 2  # It rounds twice.
_MOST_MEAN_LEVELS = 0.3
_FLOAT_SLACK = 0.01  # of a level
_SAME_NODES = Tolerance(5, rtol=1e-4)  # run by themselves, and within the whole file


def network_of(file: OnnxFile, bounds: NetworkBounds, scratch: Path) -> OnnxFile:
    """The network alone, as an export of its own. `scratch` is the file's."""
    graph = file.model.graph
    declared = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
    inputs, outputs = list(bounds.inputs or file.inputs), list(bounds.outputs or file.outputs)
    nodes, _ = file.nodes_behind(outputs, inputs)
    used = {name for node in nodes for name in reads(node)}
    weights = [weight for weight in file.portable_weights() if weight.name in used]
    starts, ends = [declared[name] for name in inputs], [declared[name] for name in outputs]
    model = file.model_of(helper.make_graph(nodes, graph.name, starts, ends, weights))
    model.graph.value_info.extend(value for value in graph.value_info if value.name in used.difference(inputs))
    model.producer_name = file.model.producer_name
    renamed = file.renamed | bounds.inputs | bounds.outputs
    helper.set_model_props(model, {RENAMED_KEY: json.dumps(renamed), PRECISION_KEY: file.precision or ""})
    path, own_scratch = scratch / "network.onnx", scratch / "network"
    path.write_bytes(model.SerializeToString())
    own_scratch.mkdir()
    network = OnnxFile(path, own_scratch)
    network.name = file.name
    return network


@dataclass(frozen=True)
class EndsCheck:
    runtime: Runtime
    file: OnnxFile
    network: OnnxFile
    bounds: NetworkBounds

    def on_pictures(self, result: ValidationResult, feeder: PictureFeeder, pictures: Mapping[str, np.ndarray]) -> None:
        """Add what is found to the network's result."""
        piece = Piece.cut(self.file, list(self.bounds.inputs), {}, self.runtime)
        most = _MOST_LEVELS_BY_PILLOW if feeder.preparation.uses_pillow else _MOST_LEVELS
        worst = 0.0
        for name, rgb in pictures.items():
            with naming_picture(name):
                wanted, level = feeder.for_paddle(rgb), feeder.preparation.level
            feed = feeder.for_export(rgb)
            prepared = self._run(piece, feed)
            for tensor, paddles_name in self.bounds.inputs.items():
                got, want = prepared[tensor], wanted[paddles_name]
                if got.shape != want.shape:
                    return _fail(result, "preprocessing", f"{name} becomes {list(got.shape)}, not {list(want.shape)}")
                levels = np.abs(got - want) / level if want.ndim == 4 else np.where(np.isclose(got, want), 0, np.inf)
                if not (levels.max() <= most + _FLOAT_SLACK and levels.mean() <= _MOST_MEAN_LEVELS):
                    cause = f"on {name}, {paddles_name} is off by up to {np.abs(got - want).max():.3g}"
                    return _fail(result, "preprocessing", cause)
                worst = max(worst, levels.max())
            if fault := self._fault_in_whole(feed, prepared, rgb.shape[:2]):
                return _fail(result, self._last_part, f"on {name}, {fault}")
        result.notes.append(f"The preprocessing is within {worst:.0f} of 255 levels on {len(pictures)} pictures.")
        return self._note_decoder(result)

    def on_inputs(self, result: ValidationResult, feeds: Sequence[Arrays]) -> None:
        """For a file with postprocessing alone."""
        for feed in feeds:
            if cause := self._fault_in_whole(feed, feed, None):
                return _fail(result, self._last_part, cause)
        return self._note_decoder(result)

    @property
    def _last_part(self) -> str:
        return "postprocessing" if self.bounds.decoder else "whole"

    def _note_decoder(self, result: ValidationResult) -> None:
        if self.bounds.decoder:
            result.notes.append(f"The postprocessing ({self.bounds.decoder}) decodes the network's output rightly.")

    def _fault_in_whole(self, feed: Arrays, network_feed: Arrays, size: Sequence[int] | None) -> str | None:
        outputs = self._run(self.file, feed)
        expected = list(self._run(self.network, network_feed).values())
        if self.bounds.decoder == "top_k":
            expected = answers.top_k(expected[0], outputs[self.file.outputs[0]].shape[-1])
        elif self.bounds.decoder:
            expected = answers.ctc(expected[0]) if self.bounds.decoder == "ctc" else [answers.mask(expected[0], size)]
        if len(expected) != len(outputs):
            return f"it has {len(outputs)} outputs, not {len(expected)}"
        for (name, got), want in zip(outputs.items(), expected, strict=True):
            outcome = compare_output(name, np.asarray(got), np.asarray(want), _SAME_NODES)
            if not outcome.passed:
                return f"{name} differs: {outcome.problem or f'by up to {outcome.absolute_error:.3g}'}"
        return None

    def _run(self, what: OnnxFile | Piece, feed: Arrays) -> Arrays:
        try:
            if isinstance(what, Piece):
                return what.run(self.runtime, feed, optimise=True)
            return self.runtime.run(what.path, feed)
        except WorkerError as error:
            raise ValidationError(f"{self.runtime.name} cannot run {self.file.name}: {plain_cause(error)}") from None


def _fail(result: ValidationResult, part: str, cause: str) -> None:
    result.passed = False
    result.verdict = f"The network matches Paddle, but the export's {part} does not: {cause}."
