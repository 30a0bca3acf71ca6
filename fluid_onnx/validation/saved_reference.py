"""Paddle's answers in a file, for a machine that has no Paddle. docs/reference-files.md gives the format."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fluid.program import Program
from fluid.read.load import load_outline
from fluid.run.reference import release_of
from fluid.run.taps import LogEntry, Tap
from fluid.run.worker import Tensor, WorkerError
from fluid_onnx.errors import ModelError, UsageError, ValidationError
from fluid_onnx.running.array_files import ArrayFile, write_arrays
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.tolerance import Gap
from fluid_onnx.validation.trials import Reference, RejectedError, Trial, trial_of
from fluid_onnx.write.files import atomic_write

FORMAT, VERSION = "fluid-onnx reference", 1
_SUFFIXES = {"fluid": "", "pdmodel": ".pdmodel", "pir": ".json"}
_HOW_TO_SAVE = "Write it with --save_reference, on a machine that has Paddle."

Json = dict[str, Any]


def save_reference(
    path: Path,
    ports: Ports,
    reference: Reference,
    inner_taps: Sequence[Collection[Tap]],
    hashes: Mapping[str, str],
) -> None:
    """`inner_taps` says, for each trial, which of the values inside the model to keep."""
    program = ports.program
    with atomic_write(path) as file, write_arrays(file) as add:

        def stored(name: str, tensor: Tensor) -> Json:
            add(name, tensor.data)
            return {"array": name, "lod": tensor.lod}

        runs = []
        for number, (trial, taps) in enumerate(zip(reference.trials, inner_taps, strict=True)):
            wanted = [*ports.taps(), *taps]
            inner = trial.inside.values(wanted) if wanted else {}
            runs.append(
                {
                    "is_edge": trial.is_edge,
                    "inputs": {
                        name: stored(f"run{number}/in/{i}", t) for i, (name, t) in enumerate(trial.feed.items())
                    },
                    "outputs": {
                        name: stored(f"run{number}/out/{i}", t) for i, (name, t) in enumerate(trial.outputs.items())
                    },
                    "inner": [
                        {"variable": tap.variable, "after": tap.after, **stored(f"run{number}/inner/{i}", tensor)}
                        for i, (tap, tensor) in enumerate(inner.items())
                    ],
                }
            )
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "paddle": reference.version,
            "model": {
                "name": program.path.name,
                "format": program.format,
                "release": program.release,
                "sha256": dict(hashes),
            },
            "is_random": reference.is_random,
            "notes": reference.notes,
            "rounding": reference.rounding,
            "runs": runs,
        }
        add("program", np.frombuffer(program.path.read_bytes(), np.uint8))
        add("manifest", np.frombuffer(json.dumps(manifest).encode(), np.uint8))


class SavedReference:
    """The file is not trusted: whatever is amiss in it is a `UsageError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays = ArrayFile(path, _HOW_TO_SAVE)
        if "manifest" not in self._arrays.names:
            raise UsageError(f"{path}: this is not a reference file. {_HOW_TO_SAVE}")
        with self._reading():
            self._manifest = json.loads(self._arrays["manifest"].tobytes())
            if self._manifest["format"] != FORMAT:
                raise ValueError("another format")
            if self._manifest["version"] > VERSION:
                raise UsageError(
                    f"{path}: it has version {self._manifest['version']} of the format, and this fluid-onnx reads up "
                    f"to {VERSION}. Upgrade fluid-onnx here."
                )
            self.hashes = {str(part): str(digest) for part, digest in self._manifest["model"]["sha256"].items()}
            self._inner = [
                {Tap(str(entry["variable"]), int(entry["after"])): entry for entry in run["inner"]}
                for run in self._manifest["runs"]
            ]
        self.taps = {tap for recorded in self._inner for tap in recorded}

    def program(self, scratch: Path) -> Program:
        """Its operators and variables. The weights are not in the file."""
        with self._reading():
            model = self._manifest["model"]
            copy = scratch / f"program{_SUFFIXES[model['format']]}"
            copy.write_bytes(self._arrays["program"].tobytes())
            major, minor, patch = map(int, model["release"])
            return dataclasses.replace(load_outline(copy), path=Path(model["name"]), release=(major, minor, patch))

    def reference(self, ports: Ports) -> Reference:
        if any(tap not in recorded for tap in ports.taps() for recorded in self._inner):
            raise ValidationError(
                f"{self.path}: it lacks the values at which {ports.file.name} is cut. Save it again with this export."
            )
        with self._reading():
            manifest, version = self._manifest, str(self._manifest["paddle"])
            rounding = {
                str(name): [Gap(*map(float, gap)) for gap in gaps] for name, gaps in manifest["rounding"].items()
            }
            if not all(math.isfinite(part) for gaps in rounding.values() for gap in gaps for part in gap):
                raise ValueError("rounding without end")
            notes = list(map(str, manifest["notes"]))
            trials = self._trials(ports)
            return Reference(version, release_of(version), trials, bool(manifest["is_random"]), notes, rounding)

    def _trials(self, ports: Ports) -> list[Trial]:
        """Those whose sizes this export takes."""
        trials, rejections = [], []
        for run, recorded in zip(self._manifest["runs"], self._inner, strict=True):
            inside = _Recorded(self, recorded)
            feed = {name: self.tensor(run["inputs"][name]) for name in ports.program.inputs}
            outputs = {name: self.tensor(run["outputs"][name]) for name in ports.program.outputs}
            try:
                trial = trial_of(ports, feed, outputs, inside.values(ports.taps()), inside)
            except RejectedError as error:
                rejections.append(error)
            else:
                trials.append(dataclasses.replace(trial, is_edge=bool(run["is_edge"])))
        if all(trial.is_edge for trial in trials):
            raise ValidationError(f"{self.path}: {rejections[0]} Save it again with this export.")
        return trials

    def tensor(self, entry: Json) -> Tensor:
        with self._reading():
            data = self._arrays[entry["array"]]
            if data.dtype.kind not in "biufc":
                raise ValueError("not numbers")
            return Tensor(data, [list(map(int, level)) for level in entry["lod"]])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, ModelError):
            raise UsageError(f"{self.path}: this reference file is damaged. {_HOW_TO_SAVE}") from None


@dataclasses.dataclass(frozen=True)
class _Recorded:
    saved: SavedReference
    entries: Mapping[Tap, Json]

    def values(self, taps: Collection[Tap]) -> dict[Tap, Tensor]:
        if not self.entries.keys() >= set(taps):
            raise WorkerError("load", "the reference file holds none for this run.")
        return {tap: self.saved.tensor(self.entries[tap]) for tap in taps}

    def log(self, taps: Sequence[Tap]) -> list[LogEntry]:
        raise WorkerError("load", "a reference file holds no values from inside loops and branches.")
