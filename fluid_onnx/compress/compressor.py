"""`--fp16`, `--int8` and `--int4`: choose a form for each weight, and give the graph those forms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.compress import nibbles
from fluid_onnx.compress.gains import Compression
from fluid_onnx.compress.layer_weights import LayerWeight, find_weights
from fluid_onnx.compress.plans import Scheme, WeightForm, bytes_in, ladders_without_data
from fluid_onnx.compress.unrounding import Original, is_quantised
from fluid_onnx.errors import CompressionError, UsageError
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.copying import Twin, copy_of
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Model
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.targets.narrow_forms import NarrowForms
from fluid_onnx.write.serialise import serialise
from fluid_onnx.write.writer import file_size

# Keeping more than this gains too little.
MOST_OF_WEIGHTS = 0.8
MOST_OF_FILE = 0.9
# Without data, only a model this small is run unasked. Running takes several times its size in memory.
MOST_RUN_UNASKED = 12 * 10**6


@dataclass(frozen=True)
class Request:
    precision: str
    abilities: NarrowForms
    calibration: Path | None
    max_error: float | None
    keep_float: int
    program: Program
    config: ModelConfig
    original: Original | None = None

    @property
    def asks_for_a_trial(self) -> bool:
        return bool(self.calibration or self.keep_float) or self.max_error is not None


def choose_scheme(model: Model, builder: ControlBuilder, request: Request) -> tuple[Scheme, Compression]:
    """The model stays as it is. Raises CompressionError if too little is gained within the bounds."""
    weights = find_weights(model.graph)
    _refuse_unsuited(model, weights.values(), request)
    ladders = ladders_without_data(weights.values(), request.precision, request.abilities)
    scheme = Scheme(request.precision, request.abilities, {stored: ladder[0] for stored, ladder in ladders.items()})
    usual = request.original.model if request.original else model
    baseline = "the usual export" if request.original else "float32"
    report = Compression(request.precision, {}, file_size(serialise(copy_of(usual))), baseline=baseline)
    is_small = report.float_size <= MOST_RUN_UNASKED and not _has_custom_nodes(model)
    if request.asks_for_a_trial or (is_small and request.precision != "fp16"):
        from fluid_onnx.compress.study import study  # It needs onnxruntime, which is an extra.

        scheme, report = study(model, builder, request, ladders, report)
    if request.precision != "fp16" or request.asks_for_a_trial:
        _refuse_small_gain(scheme, request, report)
    if request.calibration and not (request.keep_float or request.original):
        _refuse_large_file(model, builder, scheme, request, report)
    counts = Counter(scheme.forms.values())
    return scheme, replace(report, layers={form.value: counts[form] for form in WeightForm if counts[form]})


def _has_custom_nodes(model: Model) -> bool:
    return any(node.domain for node in model.graph.walk())


def _refuse_unsuited(model: Model, weights: Collection[LayerWeight], request: Request) -> None:
    path, flag = request.program.path, f"--{request.precision}"
    if request.asks_for_a_trial and _has_custom_nodes(model):
        raise UsageError(
            "--calibration, --max_error and --keep_float have to run the model, "
            "which onnxruntime cannot do with a custom operator in it."
        )
    if request.precision == "fp16" and not request.asks_for_a_trial:
        return
    if is_quantised(model.graph):
        faster = "" if request.original else ", or give --int8 --calibration to quantise it anew for speed"
        raise UsageError(f"{path}: the model is quantised already. Leave out {flag}{faster}.")
    if not weights:
        raise UsageError(f"{path}: {flag} finds no layer with float32 weights that it can quantise.")
    if request.precision == "int4" and all(nibbles.summed_axis(weight) is None for weight in weights):
        raise UsageError(f"{path}: --int4 is for matrix products and embeddings, and the model has none. Use --int8.")
    if request.keep_float >= len(weights):
        raise UsageError(
            f"--keep_float is {request.keep_float}, which leaves none of the model's {len(weights)} layers to quantise."
        )


def _refuse_small_gain(scheme: Scheme, request: Request, report: Compression) -> None:
    """What --keep_float spares is the user's own choice, and does not count."""
    forms = {stored: form for stored, form in scheme.forms.items() if stored not in scheme.spared}
    before = sum(4 * (stored.size or 0) if request.precision == "fp16" else stored.nbytes for stored in forms)
    kept = sum(bytes_in(form, stored) for stored, form in forms.items()) / before
    if kept <= MOST_OF_WEIGHTS:
        return
    lines = [_too_little(request)]
    if report.errors != report.errors_at_first:
        lines.append(f"To stay within the bounds, the weights have to keep {kept:.0%} of their size.")
        lines += ["With every layer compressed:", *(f"  {error}" for error in report.errors_at_first)]
        lines.append("If you can accept more, give --max_error.")
    else:
        lines.append(f"The weights would keep {kept:.0%} of their size, as their numbers do not fit in fewer bits.")
    raise CompressionError("\n".join(lines))


def _refuse_large_file(
    model: Model, builder: ControlBuilder, scheme: Scheme, request: Request, report: Compression
) -> None:
    """A model that is stored in 16 bits has only the arithmetic to gain from float16."""
    if request.precision == "fp16" and any(stored.dtype != FLOAT32 for stored in scheme.forms):
        return
    twin = Twin(model)
    run_passes(twin.model, builder, scheme.for_copy(twin.values).passes())
    kept = file_size(serialise(twin.model)) / report.float_size
    if kept > MOST_OF_FILE:
        cause = f"The file would keep {kept:.0%} of its size, as little of it is the weights of layers."
        raise CompressionError(f"{_too_little(request)}\n{cause}")


def _too_little(request: Request) -> str:
    return f"{request.program.path}: --{request.precision} gains too little, so nothing was written."
