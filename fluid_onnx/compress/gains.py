"""What compression gained and cost, beside float32."""

from __future__ import annotations

from dataclasses import dataclass

from fluid_onnx.support.text import byte_size

_SAME_SPEED = 1.05  # Timing is no surer than this.


@dataclass(frozen=True)
class MeasuredError:
    of: str  # an output's name, or "the last layers"
    measure: str
    error: float
    bound: float
    is_idle: bool  # Float32 found nothing in the samples, or gave only zeros.

    def __str__(self) -> str:
        figure = f"{self.of}: {percent(self.error)} {self.measure} (bound: {percent(self.bound)})"
        return f"{figure}, but float32 finds nothing in these samples" if self.is_idle else figure


@dataclass(frozen=True)
class Compression:
    precision: str
    layers: dict[str, int]  # how many have each form
    float_size: int  # bytes, of the export without compression
    size: int = 0
    baseline: str = "float32"  # what it is compared with
    kept_float: tuple[str, ...] = ()  # by --keep_float
    samples: int = 0  # that the errors were measured on
    has_real_samples: bool = False
    errors: tuple[MeasuredError, ...] = ()
    errors_at_first: tuple[MeasuredError, ...] = ()  # before any layer stepped back
    float_seconds: float | None = None  # for one run, on one thread of this machine
    seconds: float | None = None

    def lines(self) -> list[str]:
        layers = ", ".join(f"{count} {form}" for form, count in self.layers.items()) or "none"
        share = f"{self.size / self.float_size:.0%} of the {byte_size(self.float_size)} without --{self.precision}"
        lines = [f"Layers: {layers}.", f"Size: {byte_size(self.size)}, {share}."]
        if self.kept_float:
            lines.append(f"Left in float32: {', '.join(self.kept_float)}.")
        return [*lines, *self._speed(), *self._accuracy()]

    def _speed(self) -> list[str]:
        if self.seconds is None or self.float_seconds is None:
            return []
        ratio = self.float_seconds / self.seconds
        verdict = "as fast as"
        if ratio > _SAME_SPEED:
            verdict = f"{ratio:.1f} times as fast as"
        elif ratio < 1 / _SAME_SPEED:
            verdict = f"{1 / ratio - 1:.0%} slower than"
        times = f"{1000 * self.seconds:.3g} ms against {1000 * self.float_seconds:.3g} ms"
        return [f"Speed: {verdict} {self.baseline} here ({times}, in onnxruntime on one thread of this CPU)."]

    def _accuracy(self) -> list[str]:
        if not self.errors:
            return ["Accuracy and speed were not measured. Give real inputs with --calibration to hold it to a bound."]
        plural = "s" * (self.samples > 1)
        samples = f"{self.samples} made-up input{plural}. --calibration takes real ones"
        if self.has_real_samples:
            samples = f"{self.samples} sample{plural} not used to calibrate"
        heading = f"Accuracy against {self.baseline}, on {samples}:"
        return [heading, *(f"  {error}" for error in self.errors)]


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 0.1 else f"{100 * share:.2g}%"
