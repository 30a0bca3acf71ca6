"""What a conversion reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fluid.releases import dotted
from fluid_onnx.support.text import byte_size, plain

if TYPE_CHECKING:
    from fluid.program import Program
    from fluid_onnx.compress.gains import Compression
    from fluid_onnx.write.accounting import ParameterBytes
    from fluid_onnx.write.destination import Destination

FORMAT_NAMES = {"fluid": "Fluid", "pdmodel": ".pdmodel", "pir": "PIR"}


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int | str, ...] | None  # a string names a dynamic size; None if even the rank is dynamic

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.name}: {self.dtype}, of a rank that depends on the data"
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class ConversionResult:
    path: Path
    data_path: Path | None  # the external data file, if there is one
    format: str  # "fluid", "pdmodel" or "pir"
    release: str  # of the Paddle that wrote the model
    opset: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    operators: int
    nodes: int
    size: int  # of the files written, in bytes
    parameters: ParameterBytes
    target: str
    needs_target: tuple[str, ...]  # without `target`: the runtimes in which this file may be wrong, or not load
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    compression: Compression | None = None  # with `fp16`, `int8` or `int4`

    def summary(self) -> str:
        rows = [
            ("Format", f"{FORMAT_NAMES[self.format]}, written by Paddle {self.release}"),
            *labelled("Inputs", self.inputs),
            *labelled("Outputs", self.outputs),
            ("Graph", f"{self.operators} operators in, {self.nodes} nodes out, opset {self.opset}"),
            ("Parameters", str(self.parameters)),
            ("Wrote", f"{self.path} ({byte_size(self.size)})"),
        ]
        return "\n".join([table(rows), *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON."""
        return dict(plain(asdict(self)))

    def moved_to(self, destination: Destination) -> ConversionResult:
        if not self.data_path:
            return replace(self, path=destination.model)
        notes = [note for note in self.notes if note != data_note(self.data_path)]
        notes.append(data_note(destination.data))
        return replace(self, path=destination.model, data_path=destination.data, notes=tuple(notes))


def data_note(data_path: Path) -> str:
    return f"The weights are in {data_path}. The two files belong together: keep them in one folder."


def describe_release(program: Program) -> str:
    major, minor, patch = program.release
    if not program.release_is_stated:
        span = " to ".join(dict.fromkeys(map(dotted, (program.release, program.latest_release))))
        return f"{span} (the file does not say; judged by its contents)"
    return f"{major}.{minor}" if program.format == "pir" else f"{major}.{minor}.{patch}"


def labelled(label: str, items: tuple[object, ...] | list[str]) -> list[tuple[str, str]]:
    return [("" if index else label, str(item)) for index, item in enumerate(items or ["none"])]


def table(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:14}{text}" for label, text in rows)
