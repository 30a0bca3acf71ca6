"""Trace a mismatch to an operator.

The ONNX file runs twice with its intermediate tensors exposed: once as it is, and once with every node reading Paddle's
values in place of its own. The second run shows what each operator adds by itself, which tells an operator that is
wrong from one that only passes on, or magnifies, the rounding before it.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Collection, Mapping

import numpy as np

from fluid.program import Operator, origin_of
from fluid.run.reference import Paddle
from fluid.run.taps import Tap
from fluid.run.worker import WorkerError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.error_measures import is_exact, relative_error
from fluid_onnx.running.onnx_file import describe_node, origins
from fluid_onnx.running.ports import Ports
from fluid_onnx.support.constants import PRECISION_KEY
from fluid_onnx.validation.trials import Trial
from fluid_onnx.validation.verdict import Diagnosis, Kind, OperatorDetails, TensorComparison

# The most relative error that rounding explains in one operator, by the export's precision.
_ROUNDING = {"fp16": 1e-2, "int8": 1e-1}
_FLOAT32_ROUNDING = 2e-5
# Long sums can pass that bound. Beside an operator that is this many times worse, such a one is not the fault.
_DWARFED = 100
_MAGNIFIED = 10
# Operators whose result jumps when an input crosses a threshold, by a part of their type.
_CHOICES = re.compile(
    "arg_?m|argsort|top_?k|kthvalue|searchsorted|cumm[ai]|with_index|nms|proposals|yolo_box|roi_pool|beam_search|decod"
    "|ctc_align|quantize|less_|greater_|equal|floor|ceil|round|^sign|elementwise_mod|remainder|thresholded|hard_?shrink"
)
# Runtimes approximate these to an absolute error, however small the results are.
_SATURATING = {"sigmoid", "hard_sigmoid", "logsigmoid", "swish", "silu", "gelu", "elu", "selu", "softplus", "mish"}
_REPEATING = {"Loop", "Scan", "LSTM", "GRU", "RNN"}
_NESTING = _REPEATING | {"If"}
_STEPS = 100  # Rounding adds up inside a node that repeats, so it is allowed that of this many operators.
_TIPPED_SHARE = 1e-4
_PLUMBING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze"}
_TIE = (
    "No operator is wrong. This one makes a choice between values that are nearly tied, and rounding tipped it: given "
    "Paddle's own inputs, it chooses as Paddle does."
)
_COARSE = (
    "This operator makes a choice, and at the export's precision it chooses otherwise even from Paddle's own inputs. "
    "Values that this precision cannot tell apart are the likely cause. Check the part before it with --outputs."
)


class Trace:
    """Both sides' intermediate tensors on one trial. Raises `WorkerError` if a side cannot show them."""

    def __init__(self, paddle: Paddle, runtime: Runtime, binding: Ports, trial: Trial) -> None:
        self._runtime, self._binding, self.trial = runtime, binding, trial
        precision = binding.file.metadata.get(PRECISION_KEY, "")
        self._rounding = _ROUNDING.get(precision, _FLOAT32_ROUNDING)
        self.taps: dict[str, Tap] = binding.intermediates()
        tapped = paddle.run(binding.program, trial.feed, self.taps.values())[1]
        self.values = {name: tapped[tap].data for name, tap in self.taps.items()}
        self._given = dict(self.values)
        self.outputs: dict[str, np.ndarray] = {}  # of the run that exposes everything
        self._errors: dict[str, float] = {}
        self._own_errors: dict[str, float] = {}
        self._tipped: set[str] = set()
        try:
            self._run_freely()
        except WorkerError:  # A tensor of the wrong shape can stop the nodes after it, but not once it is replaced.
            self._own_errors = self._measure(self._run(self.taps, self.taps))
        else:
            with contextlib.suppress(WorkerError):
                got = self._run(self.taps, self.taps)
                self._tipped = {name for name in self.taps if self._only_tips_levels(name, got[name])}
                self._own_errors = {**self._measure(got), **dict.fromkeys(self._tipped, 0.0)}

    def tensors(self) -> list[TensorComparison]:
        return [
            TensorComparison(
                name, origin_of(self._writer(name)), want.shape, self._errors.get(name), self._own_errors.get(name)
            )
            for name, want in self.values.items()
            if name not in self._binding.file.weights or self._errors.get(name)
        ]

    def diagnose(self) -> Diagnosis | None:
        if jumps := self._jumps():
            explanation = "The error jumps here: given Paddle's own inputs, these nodes compute something else."
            if self.suspects(jumps[0])[0].blocks:
                explanation += " The fault lies in this operator's blocks, or in how it runs them."
            later = dict.fromkeys(origin_of(self.suspects(name)[0]) for name in jumps)
            return self._describe("jump", jumps[0], explanation, list(later)[1:])
        for name in self.taps:
            error = self._errors.get(name, 0)
            is_sudden = error > self._rounding >= self._error_before(name) and not self._adds_up(name, error)
            if is_sudden and self._chooses(name):
                return self._describe("tie", name, _TIE if self._own_errors.get(name, 0) <= self._rounding else _COARSE)
        return self.drift()

    def drift(self) -> Diagnosis | None:
        steps = self._own_errors or {name: max(e - self._error_before(name), 0) for name, e in self._errors.items()}
        if not any(steps.values()):
            return None
        explanation = (
            f"No operator is wrong: rounding adds up slowly over {len(steps)} tensors, and none adds more than "
            f"{max(steps.values()):.1e}, which this one does."
        )
        for name, error in self._errors.items():
            if error > max(self._rounding, _MAGNIFIED * self._error_before(name)):
                explanation += (
                    f" {origin_of(self._writer(name))} is right, but magnifies the error before it to {error:.1e}."
                )
                break
        return self._describe("drift", max(steps, key=steps.__getitem__), explanation)

    def choices(self) -> list[str]:
        """The operators that make a choice from values that rounding has touched."""
        tensors = (name for name in self.taps if self._error_before(name) and self._chooses(name))
        return list(dict.fromkeys(origin_of(self.suspects(name)[0]) for name in tensors))

    def outputs_without_ties(self) -> dict[str, np.ndarray]:
        """The file's outputs when each operator that makes a choice reads Paddle's values."""
        starts = {start for name in self.taps if self._chooses(name) for start in self._starts(name)}
        return self._run(self._binding.file.outputs, starts.intersection(self.taps) | self._tipped)

    def suspects(self, tensor: str) -> list[Operator]:
        """The operators between a tensor and the compared ones before it: the likeliest, then the rest in order."""
        binding = self._binding
        stops = {*self.taps.values(), *(source.value for source in binding.inputs.values())}
        writer = self._writer(tensor)
        found, wanted = [writer], set(writer.input_names())
        for operator in reversed(binding.program.block.operators):
            if operator.index < writer.index and (written := wanted.intersection(operator.output_names())):
                wanted -= written
                if any(Tap(name, operator.index) not in stops for name in written):
                    found.insert(0, operator)
                    wanted.update(operator.input_names())
        by_label = {origin_of(operator): operator for operator in found}
        nodes = binding.file.nodes_behind([tensor], self.taps)[0][::-1]
        nodes.sort(key=lambda node: (node.op_type not in _NESTING, node.op_type in _PLUMBING))
        ranked = [by_label[name] for node in nodes for name in origins(node) if name in by_label]
        likeliest = min(ranked, key=lambda operator: not operator.blocks, default=writer)
        return [likeliest, *(operator for operator in found if operator is not likeliest)]

    def _run_freely(self) -> None:
        got = self._run(list(dict.fromkeys([*self.taps, *self._binding.file.outputs])), ())
        self._errors = self._measure(got)
        self.outputs = {name: got[name] for name in self._binding.file.outputs}
        for name, want in self.values.items():
            shape = got[name].shape if got[name].size == want.size == 1 else want.shape
            with np.errstate(over="ignore", invalid="ignore"):
                self._given[name] = want.astype(got[name].dtype, copy=False).reshape(shape)

    def _run(self, tensors: Collection[str], replaced: Collection[str]) -> dict[str, np.ndarray]:
        given = {name: self._given[name] for name in replaced if name in self._binding.file.read}
        path, names = self._binding.file.exposing(tensors, given)
        # A runtime fuses other nodes once their inputs are replaced, and may round what the file itself never does.
        results = self._runtime.run(path, {**self.trial.inputs, **given}, optimise=not given)
        return {tensor: np.asarray(results[name]) for tensor, name in zip(tensors, names, strict=True)}

    def _measure(self, got: Mapping[str, np.ndarray]) -> dict[str, float]:
        return {
            name: math.inf
            if got[name].dtype != want.dtype and self._rounding == _FLOAT32_ROUNDING
            else relative_error(got[name], want, float(self._writer(name).type in _SATURATING))
            for name, want in self.values.items()
        }

    def _jumps(self) -> list[str]:
        steps = self._own_errors or {
            name: error for name, error in self._errors.items() if error > _DWARFED * self._error_before(name)
        }
        if self._rounding > _FLOAT32_ROUNDING:  # Even Paddle's values are rounded before such a choice is made.
            steps = {name: error for name, error in steps.items() if error <= self._rounding or not self._chooses(name)}
        else:
            steps = {name: error for name, error in steps.items() if not self._adds_up(name, error)}
        limit = np.clip(max(steps.values(), default=0) / _DWARFED, self._rounding, 5 * self._rounding)
        return [name for name, error in steps.items() if error > (0 if is_exact(self.values[name]) else limit)]

    def _writer(self, tensor: str) -> Operator:
        return self._binding.operators[self.taps[tensor].after]

    def _starts(self, tensor: str) -> set[str]:
        return self._binding.file.nodes_behind([tensor], self.taps)[1]

    def _error_before(self, tensor: str) -> float:
        return max((self._errors.get(name, 0) for name in self._starts(tensor)), default=0)

    def _adds_up(self, tensor: str, error: float) -> bool:
        """Whether the error is more than one operator's rounding, but no more than that of a node that repeats."""
        if is_exact(self.values[tensor]) or not self._rounding < error < _STEPS * _FLOAT32_ROUNDING:
            return False
        return any(node.op_type in _REPEATING for node in self._binding.file.nodes_behind([tensor], self.taps)[0])

    def _only_tips_levels(self, tensor: str, got: np.ndarray) -> bool:
        """ONNX divides by a step where Paddle multiplies, so a rare value on the boundary takes the next level."""
        want = self.values[tensor]
        if "quantize" not in self._writer(tensor).type or got.shape != want.shape or want.size < 2:
            return False
        errors, levels = np.abs(got - want), np.unique(want)
        tipped = errors[errors > self._rounding * np.abs(want).max()]
        step = np.diff(levels).min() if levels.size > 1 else 0
        return 0 < tipped.size <= max(want.size * _TIPPED_SHARE, 1) and bool(tipped.max() < 1.01 * step)

    def _chooses(self, tensor: str) -> bool:
        names = {name for node in self._binding.file.nodes_behind([tensor], self.taps)[0] for name in origins(node)}
        writer = self._writer(tensor)
        names.update([writer.type], (inner.type for block in writer.blocks for inner in block.walk()))
        truncates = writer.type == "cast" and is_exact(self.values[tensor])
        return truncates or any(map(_CHOICES.search, names))

    def _describe(self, kind: Kind, tensor: str, explanation: str, later: Collection[str] = ()) -> Diagnosis:
        operator, *others = self.suspects(tensor)
        nodes = self._binding.file.nodes_behind([tensor], self.taps)[0]
        if math.isinf(self._own_errors.get(tensor, self._errors.get(tensor, 0))):
            want = self.values[tensor]
            explanation += f" The result differs in a NaN, or is not {want.dtype}{list(want.shape)} as Paddle's is."
        details = OperatorDetails(
            origin_of(operator),
            operator.saved_type,
            operator.index,
            operator.inputs,
            operator.outputs,
            operator.attrs,
            operator.layer.strip("/") and operator.layer,
            operator.source,
        )
        return Diagnosis(
            kind,
            explanation,
            details,
            tensor,
            # Operators without inputs are PIR's spelling of attributes.
            merged_with=[origin_of(other) for other in others if other.inputs],
            nodes=[describe_node(node) for node in nodes],
            error_before=self._error_before(tensor) if self._errors else None,
            error_after=self._errors.get(tensor),
            own_error=self._own_errors.get(tensor),
            later=list(later),
        )
