"""Compression with samples: calibrate on some, and guard the result with the others."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fluid.installing import require
from fluid_onnx.compress.bench import TIMEOUT, Bench
from fluid_onnx.compress.calibration import calibration_samples, random_samples
from fluid_onnx.compress.criteria import SCORES, Watchlist
from fluid_onnx.compress.examiner import Examiner, Mark
from fluid_onnx.compress.gains import Compression, MeasuredError
from fluid_onnx.compress.guard import Guard, passes
from fluid_onnx.compress.integer_region import Profit, Wiring, can_take_integers
from fluid_onnx.compress.layer_weights import find_weights
from fluid_onnx.compress.observing import Observation, observe
from fluid_onnx.compress.plans import Ladders, Scheme, WeightForm
from fluid_onnx.compress.unrounding import UnlikeOriginalError
from fluid_onnx.errors import OutputError, UnsupportedError, UsageError
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.copying import computed_values, copy_of
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Model, Value
from fluid_onnx.running import backends
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.metadata import network_bounds
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.roles import Roles
from fluid_onnx.support.progress import Progress

if TYPE_CHECKING:
    from fluid_onnx.compress.compressor import Request

_PER_CHANNEL_OPSET = 13
_MOST_FED_UNASKED = 2**21  # bytes of one made-up input. The tensors of a larger picture would take too much memory


def study(
    model: Model, builder: ControlBuilder, request: Request, ladders: Ladders, report: Compression
) -> tuple[Scheme, Compression]:
    """Return the scheme that passes, and the report with what was measured."""
    require(f"--{request.precision} has to run the model, and so", "onnxruntime")
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, Progress("Compressing"):
            return _study(Bench(model, builder, Path(scratch)), request, ladders, report)
    except TimeoutError as error:
        raise UnsupportedError(f"--{request.precision} has to run the model, which gave {error}.") from error
    except OSError as error:
        raise OutputError(f"{tempfile.gettempdir()}: compression needs room there: {error.strerror}.") from error


def _study(bench: Bench, request: Request, ladders: Ladders, report: Compression) -> tuple[Scheme, Compression]:
    samples, network_outputs = _samples(bench, request)
    is_real = request.calibration is not None
    watchlist = Watchlist(bench.model.graph, _outputs(bench.model, network_outputs), has_real_inputs=is_real)
    blank = Scheme(request.precision, request.abilities, {})
    if not samples or not watchlist.values:
        _refuse_unmeasurable(request, has_samples=bool(samples))
        return replace(blank, forms={stored: ladder[0] for stored, ladder in ladders.items()}), report

    # Every other one, as data often come sorted. A single sample is kept for judging.
    to_calibrate, to_judge = (samples[1::2], samples[::2]) if is_real else ([], samples)
    integers = _IntegerChoice(bench, request, to_calibrate)
    blank = replace(blank, seen=_ranges(bench, to_calibrate) if request.precision == "fp16" else integers.seen)
    examiner = _examiner(bench, watchlist, request, network_outputs)
    held_out, calibrating = examiner.questions(to_judge), examiner.questions(to_calibrate)
    runs = [question.expected for question in held_out]
    criteria = watchlist.criteria(runs, request.config, Roles(request.program).suppresses, request.max_error)
    if request.original and request.max_error is None:
        criteria = examiner.loosened_by_noise(criteria, held_out)

    ladders = integers.added_to(ladders)
    guard = Guard(examiner, criteria, held_out, calibrating, blank, ladders, integers.shares_of_work, integers.settle)
    if request.original:
        _refuse_unlike_original(guard.marks_of(blank), request)
    spared = guard.spare_the_worst(request.keep_float) if request.keep_float else []
    scheme, marks, marks_at_first = guard.search()
    float_seconds, seconds = examiner.seconds(scheme, to_judge[0])
    weights = find_weights(bench.model.graph)
    return replace(scheme, spared=spared), replace(
        report,
        kept_float=tuple(weights[stored].label for stored in spared),
        samples=len(held_out),
        has_real_samples=is_real,
        errors=_worst_of_each(marks),
        errors_at_first=_worst_of_each(marks_at_first),
        float_seconds=float_seconds,
        seconds=seconds,
    )


def _samples(bench: Bench, request: Request) -> tuple[list[Arrays], Mapping[str, str]]:
    """Also the network's last tensors, with Paddle's names for them, if the export goes on to decode them."""
    model = bench.model
    path = bench.write(copy_of(model))
    try:
        run = backends.load(backends.ONNXRUNTIME.name, path, TIMEOUT)
    except Exception as error:
        message = f"--{request.precision} has to run the model, which onnxruntime cannot load: {error}"
        raise UnsupportedError(message) from error
    file = OnnxFile(path, path.parent)
    if request.calibration:
        samples = calibration_samples(request.calibration, request.program, file, run)
    else:
        samples = random_samples(
            request.program, file, run, math.inf if request.asks_for_a_trial else _MOST_FED_UNASKED
        )
    bounds = network_bounds(file)
    return samples, bounds.outputs if bounds else {}


def _outputs(model: Model, network_outputs: Mapping[str, str]) -> dict[str, Value]:
    inner = {value.name: value for value in computed_values(model.graph)}
    undecoded = {paddles_name: inner[name] for name, paddles_name in network_outputs.items()}
    return undecoded or dict(zip(model.output_names, model.graph.outputs, strict=True))


def _examiner(bench: Bench, watchlist: Watchlist, request: Request, network_outputs: Mapping[str, str]) -> Examiner:
    if request.original is None:
        return Examiner(bench, watchlist)
    model = replace(request.original.model, input_names=bench.model.input_names)
    judges_list = Watchlist(model.graph, _outputs(model, network_outputs), has_real_inputs=True)
    watchlist.keep_to_shared_scores()
    judges_list.keep_to_shared_scores()
    return Examiner(bench, watchlist, Examiner(bench.with_model(model, request.original.builder), judges_list))


def _refuse_unlike_original(marks: Sequence[Mark], request: Request) -> None:
    if not passes(marks):
        heading = (
            f"{request.program.path}: without Paddle's own rounding it gives other results, so nothing was written."
        )
        advice = "Leave out --int8. If you can accept this, give --max_error."
        raise UnlikeOriginalError("\n".join([heading, *(f"  {error}" for error in _worst_of_each(marks)), advice]))


def _refuse_unmeasurable(request: Request, *, has_samples: bool) -> None:
    if request.calibration:
        raise UsageError(f"{request.program.path}: its results are random, so --calibration cannot judge them.")
    if request.asks_for_a_trial:
        flag = "--keep_float" if request.keep_float else "--max_error"
        cause = "its answers to made-up inputs say nothing" if has_samples else "none could be made up"
        raise UsageError(f"{request.program.path}: {flag} needs inputs, and {cause}. Give --calibration.")


def _ranges(bench: Bench, samples: Sequence[Arrays]) -> dict[Value, Observation]:
    floats = [value for value in computed_values(bench.model.graph) if value.dtype == FLOAT32 and not value.is_sequence]
    return observe(bench, dict.fromkeys(floats), samples)


def _worst_of_each(marks: Sequence[Mark]) -> tuple[MeasuredError, ...]:
    """A model may end in many layers, of which only the worst is told."""
    of_scores = [mark for mark in marks if mark.criterion.name == SCORES]
    told = [mark for mark in marks if mark.criterion.name != SCORES]
    told += [max(of_scores, key=lambda mark: (mark.error, not mark.is_idle))] if of_scores else []
    return tuple(
        MeasuredError(criterion.name, criterion.measure.wording, error, criterion.bound, is_idle)
        for criterion, error, is_idle in told
    )


class _IntegerChoice:
    """The layers that can compute in integers, and those of them that should."""

    def __init__(self, bench: Bench, request: Request, samples: Sequence[Arrays]) -> None:
        graph, self._kernels = bench.model.graph, request.abilities.integer_kernels
        can_have_any = request.precision == "int8" and self._kernels and bench.model.opset >= _PER_CHANNEL_OPSET
        weights = find_weights(graph).items() if can_have_any else ()
        layers = {stored: weight.layers[0] for stored, weight in weights if can_take_integers(weight)}
        wiring = Wiring(graph)
        self.seen = observe(bench, wiring.channel_axes(layers.values()), samples)
        self._layers = {
            stored: layer for stored, layer in layers.items() if _has_ranges(wiring.channel_axes([layer]), self.seen)
        }
        self._profit = Profit(wiring, self._layers.values(), self.seen)
        work = self._profit.multiplications
        self.shares_of_work = {stored: work[layer] / sum(work.values()) for stored, layer in self._layers.items()}

    def added_to(self, ladders: Ladders) -> Ladders:
        return ladders | {stored: [WeightForm.INTEGERS, *ladders[stored]] for stored in self._layers}

    def settle(self, ladders: Ladders) -> dict[Value, WeightForm]:
        offered = [layer for stored, layer in self._layers.items() if ladders[stored][0] is WeightForm.INTEGERS]
        must_pay = self._kernels and self._kernels.round_their_results
        idle = set(offered) - self._profit.best_of(offered) if must_pay else set()
        return {stored: ladder[1 if self._layers.get(stored) in idle else 0] for stored, ladder in ladders.items()}


def _has_ranges(values: Mapping[Value, object], seen: Mapping[Value, Observation]) -> bool:
    return all(value in seen and np.isfinite(seen[value].extremes).all() for value in values)
