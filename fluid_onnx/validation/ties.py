"""Judge what follows a near-tie, by running the file on Paddle's side of every choice.

A choice that is right by itself, and reads nothing but rounding, can differ only because that rounding tipped it.
"""

from __future__ import annotations

from typing import NamedTuple

from fluid.program import origin_of
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import is_exact
from fluid_onnx.running.onnx_file import origins
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.pieces import Piece
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.own_errors import comparable
from fluid_onnx.validation.tolerance import EarnedBounds, Gap
from fluid_onnx.validation.tracing import Trace, error_in, is_tipped, taps_to_judge
from fluid_onnx.validation.trials import Trial


class Guided(NamedTuple):
    tipped: list[Checkpoint]  # the choices that the file made otherwise
    error_before: float  # what the first of them read
    tipped_outputs: set[str]
    outputs: Arrays
    unfused_outputs: Arrays  # of a run that differs from Paddle's by nothing but rounding, if that is proven


class Ties:
    def __init__(
        self, runtime: Runtime, ports: Ports, checkpoints: dict[str, Checkpoint], with_quantisers: bool
    ) -> None:
        self._runtime, self._ports, self._checkpoints = runtime, ports, checkpoints
        self._choices = [
            each
            for each in checkpoints.values()
            if each.chooses or (with_quantisers and Trait.QUANTISES in each.traits)
        ]
        chosen = {choice.tensor for choice in self._choices}
        self._read = {name for choice in self._choices for name in choice.starts if name in checkpoints} - chosen
        self._watched = [checkpoint for name, checkpoint in checkpoints.items() if name in chosen | self._read]
        self._bounds = EarnedBounds(ports)  # of what the choices read

    def follow(self, trial: Trial, proof: Trace) -> Guided | None:
        """Return None unless a choice differs, and all that the choices read is within rounding.

        `proof` found each operator right. If it is of another trial, this one earns no bound of its own, but is spared
        a whole trace. Raises `WorkerError`.
        """
        if not self._choices:
            return None
        is_proven = trial is proof.trial
        want = trial.tapped(taps_to_judge(self._watched))
        if not is_proven and not proof.finds_right(self._choices, trial, want):
            return None
        given = {choice.tensor: proof.as_in_file(choice.tensor, want[choice.tap]) for choice in self._choices}
        fused = self._run(self._runtime, trial, given, optimise=True)
        unfused = self._run(proof.runtime, trial, given, optimise=False) if is_proven else {}

        for name in self._read:
            checkpoint = self._checkpoints[name]
            theirs = want[checkpoint.tap]
            if is_proven:
                self._bounds.earn(name, Gap.between(comparable(checkpoint, unfused[name], theirs), theirs))
            ours = comparable(checkpoint, fused[name], theirs)
            gap = Gap.between(ours, theirs)
            if gap.absolute if is_exact(theirs) else not self._bounds.allows(name, ours, theirs, gap):
                return None

        errors = {each.tensor: error_in(each, fused[each.tensor], want[each.tap]) for each in self._watched}
        before = {each: max((errors[name] for name in each.starts & self._read), default=0) for each in self._choices}
        in_trace = set(proof.tipped()) if is_proven else set()
        tipped = [
            choice
            for choice in self._choices
            if choice in in_trace or is_tipped(choice, want[choice.tap].dtype, errors[choice.tensor], before[choice])
        ]
        if not tipped:
            return None
        return Guided(tipped, before[tipped[0]], _outputs_of(self._ports, proof, tipped), fused, unfused)

    def _run(self, runtime: Runtime, trial: Trial, given: Arrays, *, optimise: bool) -> Arrays:
        file = self._ports.file
        results = list(dict.fromkeys([*file.outputs, *(checkpoint.tensor for checkpoint in self._watched)]))
        return Piece.cut(file, results, given, runtime).run(runtime, trial.inputs | given, optimise=optimise)


def _outputs_of(ports: Ports, trace: Trace, tipped: list[Checkpoint]) -> set[str]:
    """The outputs that these choices make themselves. Offsets have no checkpoint, so their nodes tell."""
    labels = {origin_of(operator) for choice in tipped for operator in choice.operators}
    outputs = {choice.tensor for choice in tipped}.intersection(ports.outputs)
    for name in ports.outputs.keys() - trace.checkpoints.keys():
        nodes, _ = ports.file.nodes_behind([name], trace.checkpoints)
        if any(labels.intersection(origins(node)) for node in nodes):
            outputs.add(name)
    return outputs
