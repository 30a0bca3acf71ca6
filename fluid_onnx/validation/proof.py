"""No pass without evidence: keep count of what the outputs, and then the traces, have proved."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fluid_onnx.errors import ValidationError
from fluid_onnx.running.error_measures import is_exact
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.checkpoints import Checkpoint, upstream
from fluid_onnx.validation.evidence import NOTHING_DETECTED, idle_outputs, proven_share
from fluid_onnx.validation.own_errors import Finding
from fluid_onnx.validation.tracing import Trace
from fluid_onnx.validation.trials import Reference

_LEAST_PROVEN_SHARE = 0.5  # of the weights. Some are idle on any input, in a pruned model or a dead channel.
_MOST_TRACES = 4


class Proof:
    def __init__(
        self, ports: Ports, checkpoints: dict[str, Checkpoint], reference: Reference, unseen: float, is_strict: bool
    ) -> None:
        """`unseen` is an absolute error that the bound lets pass. If it `is_strict`, it always looks inside."""
        self._ports, self._checkpoints, self._is_strict = ports, checkpoints, is_strict
        self._expected = [trial.expected for trial in reference.trials]
        self._advice = "Give real inputs with --data." if reference.is_random else "Give other inputs with --data."
        if self._is_all_nan():
            other_range = " Change --a and --b." * reference.is_random
            raise ValidationError(f"Paddle's outputs are all NaN on these inputs.{other_range} {self._advice}")
        self._idle = idle_outputs(ports, self._expected, unseen)
        self._has_nan = any(np.isnan(array).any() for outputs in self._expected for array in outputs.values())
        are_labels = all(map(is_exact, self._expected[0].values()))
        self.outputs_say_little = bool(self._idle) or self._has_nan or are_labels
        telling = [name for name, source in ports.outputs.items() if name not in self._idle and source.level is None]
        self._lively = {checkpoint.tensor for checkpoint in upstream(checkpoints, telling)}
        self._traces = self._compared = 0

    def wants_a_trace(self) -> bool:
        if not self._traces:
            return self._is_strict or self.outputs_say_little
        return self._traces < _MOST_TRACES and not self._is_enough()

    def add(self, trace: Trace | None) -> None:
        """None stands for a trace that could not be made."""
        self._traces += 1
        if trace:
            checked = {name: each for name, each in trace.measures.items() if each.own.finding is not Finding.UNKNOWN}
            self._lively.update(name for name, measure in checked.items() if not measure.is_idle)
            self._lively.difference_update(self._idle)
            self._compared = max(self._compared, len(checked))

    def stand_ins(self, trace: Trace) -> Iterator[str]:
        """For each idle output, the last tensors before it that still show an error."""
        pending = [name for name in self._idle if name in self._checkpoints]
        seen = set(pending)
        while pending:
            for name in self._checkpoints[pending.pop()].starts & self._checkpoints.keys() - seen:
                seen.add(name)
                if trace.measures[name].is_idle or self._ports.holds_shares(name):
                    pending.append(name)
                else:
                    yield name

    def notes(self) -> list[str]:
        """For a file that matched. Raises `ValidationError` if that proves nothing."""
        if NOTHING_DETECTED in self._idle.values():
            weaknesses = ["Nothing was detected in these inputs"]
        else:
            weaknesses = [f"{name} is {how} on these inputs" for name, how in self._idle.items()]
        if not self._is_enough():
            raise ValidationError(
                f"{self._ports.program.path}: {'; '.join(weaknesses)}, and too little inside the model could be "
                f"compared. A wrong file would match too. {self._advice}"
            )
        said = [f"{weakness}, so the match of the outputs proves little. {self._advice}" for weakness in weaknesses]
        if self._has_nan:
            said.append(f"Paddle's outputs hold NaN on these inputs. {self._advice}")
        if self.outputs_say_little and self._compared > len(self._ports.outputs):
            said.append(
                f"As these outputs can hide a fault, {self._compared} tensors were compared: no operator differs."
            )
        return said

    def _is_enough(self) -> bool:
        return not self._idle or proven_share(list(self._checkpoints.values()), self._lively) >= _LEAST_PROVEN_SHARE

    def _is_all_nan(self) -> bool:
        arrays = [array for outputs in self._expected for array in outputs.values()]
        return any(array.size for array in arrays) and all(np.isnan(array).all() for array in arrays)
