"""What is judged, and on which pictures: an export, the network in it, and the model's config."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fluid.program import Program
from fluid.read.configs.choosing import needed_preparation
from fluid.read.configs.model_config import ModelConfig
from fluid.read.picture_files import is_pictures, pictures_in, spread
from fluid.run.worker import Tensor
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.metadata import network_bounds, stored_preparation
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.picture_data import PictureFeeder, naming_picture
from fluid_onnx.running.random_inputs import Feed
from fluid_onnx.support.constants import CHARACTERS_KEY, SOURCE_KEY
from fluid_onnx.support.progress import Progress
from fluid_onnx.validation.trials import Reference
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.validation.wrapped import EndsCheck, network_of

_MOST_CHECKS_OF_ENDS = 5  # Each runs the network twice more.


class Subject:
    def __init__(self, program: Program, config: ModelConfig, file: OnnxFile, data: Path | None, scratch: Path) -> None:
        self._program, self._config, self.file = program, config, file
        self._bounds = network_bounds(file)
        self.network = network_of(file, self._bounds, scratch) if self._bounds else file
        self._all_pictures = pictures_in(data) if data and is_pictures(data) else []
        self.pictures = spread(self._all_pictures)

    @cached_property
    def _feeder(self) -> PictureFeeder:
        """An export that was made with flags for pictures remembers them."""
        config = self._config
        if not config.preparation and (stored := stored_preparation(self.file)):
            config = replace(config, preparation=stored, obstacle=None)
        preparation, _ = needed_preparation(config, self._program, "--data with pictures")
        return PictureFeeder(self._program, self.file, preparation)

    def picture_feeds(self) -> list[Feed]:
        """Each picture is a run of its own, as in PaddleX."""
        feeds = []
        with Progress("Preparing pictures", len(self.pictures)) as progress:
            for path in self.pictures:
                with naming_picture(path):
                    arrays = self._feeder.for_paddle(self._feeder.read(path))
                feeds.append({name: Tensor(array, []) for name, array in arrays.items()})
                progress.advance()
        return feeds

    def complete(
        self, result: ValidationResult, runtime: Runtime, reference: Reference, hashes: Mapping[str, str]
    ) -> None:
        """Add to the verdict on the network what concerns the pictures, and the rest of the file."""
        if self.file.metadata.get(SOURCE_KEY) not in (None, json.dumps(hashes)):
            result.notes.append(
                f"By the hashes that it records, {self.file.name} was made from other files than these."
            )
        if len(self.pictures) < len(self._all_pictures):
            result.notes.append(f"{len(self.pictures)} of the {len(self._all_pictures)} pictures were used.")
        if self.pictures and result.worst_sample:
            self._show_picture(result, result.worst_sample.run - 1, runtime, reference)
        if self._bounds and result.passed:
            self._check_ends(result, EndsCheck(runtime, self.file, self.network, self._bounds), reference)

    def _show_picture(self, result: ValidationResult, number: int, runtime: Runtime, reference: Reference) -> None:
        from fluid_onnx.validation.worst_picture import compare_sightings  # it needs OpenCV

        path, trial = self.pictures[number], reference.trials[number]
        characters = self._config.characters or tuple(self.file.metadata.get(CHARACTERS_KEY, "").splitlines())
        config = replace(self._config, characters=characters)
        if characters and not config.task:
            config = replace(config, task="text recognition")
        answer = runtime.run(self.network.path, trial.inputs)
        result.worst_picture = compare_sightings(path, self._feeder.read(path), trial.expected, answer, config)

    def _check_ends(self, result: ValidationResult, check: EndsCheck, reference: Reference) -> None:
        if not check.bounds.inputs:
            usual = [trial.inputs for trial in reference.trials if not trial.is_edge]
            check.on_inputs(result, usual[:_MOST_CHECKS_OF_ENDS])
            return
        pictures = {str(path): self._feeder.read(path) for path in self.pictures[:_MOST_CHECKS_OF_ENDS]}
        made_up = {f"noise of {rgb.shape[1]} x {rgb.shape[0]}": rgb for rgb in self._feeder.made_up()}
        check.on_pictures(result, self._feeder, pictures or made_up)
