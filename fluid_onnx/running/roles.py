"""What a model does with each input, as far as that limits the values and sizes that make sense."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fluid.program import Operator, Program
from fluid_onnx.running.operator_traits import Trait, traits_of

_DATA_SLOTS = {"X", "Y", "Input", "x", "input"}
_INDEX_SLOTS = {"ids", "index", "indices"}
_LENGTH_SLOTS = {"SequenceLength", "Length", "Lengths", "InputLength"}


class Roles:
    def __init__(self, program: Program) -> None:
        self._variables = program.variables
        self._readers: dict[str, list[tuple[Operator, str]]] = defaultdict(list)
        self.types = set()
        for operator in program.block.walk():
            self.types.add(operator.type)
            for slot, names in operator.inputs.items():
                for name in names:
                    self._readers[name].append((operator, slot))
        traits = {trait for kind in self.types for trait in traits_of(kind)}
        self.convolutional = Trait.CONVOLVES in traits
        self.suppresses = Trait.SUPPRESSES in traits
        self.detector = self.suppresses or bool({"im_shape", "scale_factor"}.intersection(program.inputs))

    def index_limit(self, name: str) -> int | None:
        """The size of the smallest table that the input's values index."""
        limits = []
        for operator, slot, shifted in self._uses(name):
            size = None
            if slot == "Ids":
                size = self._size(operator, "W", 0)
            elif operator.type.startswith("one_hot") and slot == "X":
                size = operator.attrs.get("depth")
            elif slot == "Label":
                size = self._size(operator, "Transition", 1) or self._size(operator, "Logits", -1)
            elif slot == "Index":
                axis = operator.attrs.get("axis", operator.attrs.get("Axis", operator.attrs.get("dim", 0)))
                size = self._size(operator, "X", axis) or self._size(operator, "Input", axis)
            if size and size > 0:
                limits.append(max(size // 2, 1) if shifted else size)
        return min(limits, default=None)

    def is_index(self, name: str) -> bool:
        return any(slot.lower() in _INDEX_SLOTS for _, slot, _ in self._uses(name))

    def is_length(self, name: str) -> bool:
        uses = self._uses(name)
        return any(slot in _LENGTH_SLOTS or (op.type, slot) == ("sequence_mask", "X") for op, slot, _ in uses)

    def counts_boxes(self, name: str) -> bool:
        return any(slot == "RoisNum" for _, slot, _ in self._uses(name))

    def is_grid(self, name: str) -> bool:
        """Whether its first axes are a feature map's height and width. Paddle does not check that they are."""
        return any(slot in ("Anchors", "Variances") for _, slot, _ in self._uses(name))

    def required_sizes(self, name: str) -> dict[int, int]:
        """Sizes by axis that the weights of the input's first layer settle, though it may declare them dynamic."""
        rank = len(self._variables[name].shape or ())
        for operator, slot in self._readers[name]:
            if slot == "Input" and (channels := self._size(operator, "Filter", 1)) and "transpose" not in operator.type:
                last = str(operator.attrs.get("data_format")).endswith("C")
                return {rank - 1 if last else 1: channels * max(operator.attrs.get("groups", 1), 1)}
            if slot == "X" and operator.type.startswith("matmul"):
                transposed = operator.attrs.get("trans_y") or operator.attrs.get("transpose_Y")
                weight = self._variables.get(operator.inputs["Y"][0])
                if weight and weight.stored and (rows := self._size(operator, "Y", -1 if transposed else -2)):
                    return {rank - 1: rows}
        return {}

    def _size(self, operator: Operator, slot: str, axis: int) -> int | None:
        variable = self._variables.get(operator.inputs.get(slot, [""])[0])
        shape = (variable and variable.shape) or ()
        return shape[axis] if -len(shape) <= axis < len(shape) and shape[axis] > 0 else None

    def _uses(self, name: str) -> Iterator[tuple[Operator, str, bool]]:
        """Yield each operator and slot that the input's values reach, and whether something was added on the way."""
        pending, seen = [(name, False)], {name}
        while pending:
            current, shifted = pending.pop()
            for operator, slot in self._readers[current]:
                yield operator, slot, shifted
                if operator.blocks:  # PIR's loops take their last operands as arguments.
                    pairs = zip(operator.input_names()[::-1], operator.blocks[0].arguments[::-1], strict=False)
                    onward = [argument for operand, argument in pairs if operand == current]
                else:
                    moves = slot in _DATA_SLOTS and (Trait.MOVES.fits(operator) or Trait.SHIFTS.fits(operator))
                    onward = operator.output_names() if moves else []
                shifts = Trait.SHIFTS.fits(operator) or (operator.type == "scale" and bool(operator.attrs.get("bias")))
                pending += [(result, shifted or shifts) for result in onward if result not in seen]
                seen.update(onward)
