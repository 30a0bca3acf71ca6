"""The tensors that both Paddle and the ONNX file have a name for, each with what makes it from those before it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import onnx

from fluid.program import Block, Operator, origin_of
from fluid.run.taps import START, Tap
from fluid_onnx.graph.element_types import is_float, is_integer
from fluid_onnx.running.onnx_file import OnnxFile, bodies, origins, reads
from fluid_onnx.running.operator_traits import Trait, traits_of
from fluid_onnx.running.ports import Ports

_NESTING = {"If", "Loop", "Scan", "LSTM", "GRU", "RNN"}
_PLUMBING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze"}
_ALWAYS_CHOOSING = {Trait.RANKS, Trait.SUPPRESSES, Trait.DECODES}


@dataclass(eq=False)
class Checkpoint:
    ports: Ports
    tensor: str
    tap: Tap
    nodes: list[onnx.NodeProto]
    starts: set[str]  # the checkpoints and inputs that the nodes read
    merged: list[Operator]  # Paddle's operators from the checkpoints before this one, in order

    @property
    def writer(self) -> Operator:
        return self.ports.operators[self.tap.after]

    @cached_property
    def suspects(self) -> list[Operator]:
        """The merged operators: the likeliest to be at fault, then the rest in order."""
        # An earlier operator's own result may be made from this one, as where a pass has moved a reshape.
        weighted = [node for node in self.nodes if any(map(self.ports.file.is_learnt, node.input))]
        labels = {label for node in weighted for label in origins(node)}
        earlier = [operator for operator in self.ports.operators.values() if origin_of(operator) in labels]
        likeliest, *_ = likeliest_first([*self.merged, *earlier], self.nodes, self.ports.file) or [self.writer]
        return [likeliest, *(operator for operator in self.merged if operator is not likeliest)]

    @cached_property
    def operators(self) -> list[Operator]:
        """The merged operators, and those in their blocks."""
        return list(Block(self.merged).walk())

    @cached_property
    def traits(self) -> set[Trait]:
        return {trait for operator in self.operators for trait in traits_of(operator.type)}

    @cached_property
    def chooses(self) -> bool:
        """Whether the least change in what it reads can change its result altogether."""
        return any(makes_a_choice(operator, self.ports) for operator in self.operators)

    def all_nodes(self) -> Iterator[onnx.NodeProto]:
        for node in self.nodes:
            yield node
            yield from (inner for body in bodies(node) for inner in body.node)

    @cached_property
    def weights(self) -> set[str]:
        """The file's constants that the nodes read."""
        read = {name for node in self.nodes for name in reads(node)} or {self.tensor}
        return read & self.ports.file.weights

    def operands(self, *traits: Trait) -> dict[Operator, Tap]:
        """Where Paddle has the main input of each merged operator with one of these traits."""
        found = {}
        for operator in self.merged:
            if any(trait.fits(operator) for trait in traits):
                names = operator.inputs.get("X") or operator.inputs.get("x") or [""]
                if tap := self.ports.tap_read_by(operator, names[0]):
                    found[operator] = tap
        return found


def likeliest_first(operators: Iterable[Operator], nodes: Sequence[onnx.NodeProto], file: OnnxFile) -> list[Operator]:
    """Those of the operators that the nodes were made from, by how likely a fault in the nodes is to be theirs."""

    def innocence(node: onnx.NodeProto) -> tuple[bool, int, bool]:
        weights = sum(file.weight_sizes[name] for name in node.input if file.is_learnt(name))
        return node.op_type not in _NESTING, -weights, node.op_type in _PLUMBING

    by_label = {origin_of(operator): operator for operator in operators}
    latest_first = nodes[::-1]
    ranked = sorted(latest_first, key=innocence)
    found = dict.fromkeys(by_label[label] for node in ranked for label in origins(node) if label in by_label)
    return sorted(found, key=lambda operator: not operator.blocks)


def makes_a_choice(operator: Operator, ports: Ports) -> bool:
    traits = traits_of(operator.type)
    if traits & _ALWAYS_CHOOSING:
        return True
    reads_floats = any(map(is_float, ports.dtypes(operator.input_names())))
    if operator.type == "cast":
        return reads_floats and any(map(is_integer, ports.dtypes(operator.output_names())))
    return reads_floats and Trait.STEPS in traits


def find_checkpoints(ports: Ports) -> dict[str, Checkpoint]:
    """By the file's names, in the program's order."""
    taps = ports.intermediates()
    known = {*taps.values(), *(source.value for source in ports.inputs.values())}
    checkpoints = {}
    for tensor, tap in taps.items():
        nodes, starts = ports.file.nodes_behind([tensor], taps)
        checkpoints[tensor] = Checkpoint(ports, tensor, tap, nodes, starts, _operators_behind(ports, tap, known))
    return checkpoints


def upstream(checkpoints: dict[str, Checkpoint], tensors: Iterable[str]) -> list[Checkpoint]:
    """The checkpoints among `tensors`, and all that they depend on, in order."""
    found = set()
    pending = list(tensors)
    while pending:
        name = pending.pop()
        if name in checkpoints and name not in found:
            found.add(name)
            pending += checkpoints[name].starts
    return [checkpoint for name, checkpoint in checkpoints.items() if name in found]


def _operators_behind(ports: Ports, tap: Tap, known: Collection[object]) -> list[Operator]:
    found = {tap.after}
    pending = [ports.operators[tap.after]]
    while pending:
        for source in ports.sources_of(pending.pop()):
            if source.after != START and source not in known and source.after not in found:
                found.add(source.after)
                pending.append(ports.operators[source.after])
    return [ports.operators[index] for index in sorted(found)]
