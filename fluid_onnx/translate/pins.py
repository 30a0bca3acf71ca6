"""Whether a size that the model was saved with can be changed, and if not, which operator pins it.

With every size fixed, inference finds any clash. So the model is converted again with the freed size at other values.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fluid.program import origin_of
from fluid_onnx.errors import FluidOnnxError, UnsupportedError, UsageError
from fluid_onnx.graph.values import Dim, Model, Node, Value
from fluid_onnx.translate.dispatch import describe
from fluid_onnx.translate.walk import Converted, Shapes, Walk, all_operators

TRIAL_BATCH = 2
_SLIDING = {"Conv", "BatchNormalization", "MaxPool", "AveragePool"}
_POINTWISE = {"Add", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish"}


class Freed(NamedTuple):
    input: str
    axis: int
    saved: int
    symbol: str


class PinnedError(UsageError):
    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, reason)
        self.reason = reason

    def __str__(self) -> str:
        return str(self.args[0])


def check_freed_sizes(walk: Walk, shapes: Shapes, converted: Converted) -> None:
    trials = _Trials(walk, shapes, converted.model)
    for size in {size.symbol: size for size in trials.freed}.values():
        if pin := trials.pin_of(size):
            raise PinnedError(
                f"--input_shape: axis {size.axis} of '{size.input}' cannot be freed. It is pinned to {size.saved} by "
                f"{pin}\nKeep it at {size.saved}, or save the model again with None for that size.",
                reason=f"axis {size.axis} is pinned to {size.saved} by {pin}",
            )


def takes_larger_pictures(walk: Walk, name: str, converted: Converted) -> bool:
    """With at most one trial, at twice the height and width, since nobody has asked for it."""
    model = converted.model
    if _is_plainly_convolutional(model, name):
        return True
    shapes = _input_shapes(walk, model)
    *others, height, width = shapes[name]
    try:
        trial = walk.at_lowest_opset(model.opset, {**shapes, name: [*others, 2 * int(height), 2 * int(width)]}).model
    except FluidOnnxError:  # even a bug of ours, which must not cost the conversion that has succeeded
        return False
    return _spilling_reshape(model, trial) is None


def _is_plainly_convolutional(model: Model, name: str) -> bool:
    """Whether only nodes that take any height and width see those of this input. It spares most networks a trial."""
    maps = {model.graph.inputs[model.input_names.index(name)]}
    shapes: set[Value] = set()  # of those
    for node in model.graph.walk():
        if not shapes.isdisjoint(node.inputs) and not _picks_the_batch(node):
            return False
        if maps.isdisjoint(node.inputs) or node.op_type == "GlobalAveragePool":
            continue
        if node.op_type == "Shape" and not node.attrs:
            shapes.update(node.outputs)
            continue
        others = [value for value in node.inputs if value is not None and value not in maps]
        are_alike_everywhere = all(value.shape is not None and set(value.shape[-2:]) <= {1} for value in others)
        slides = node.op_type in _SLIDING and node.inputs[0] in maps
        if not (slides or (node.op_type in _POINTWISE and are_alike_everywhere)):
            return False
        maps.update(node.outputs)
    return True


def _picks_the_batch(node: Node) -> bool:
    return node.op_type == "Gather" and node.integers("indices", 1) == [0]


class _Trials:
    def __init__(self, walk: Walk, shapes: Shapes, model: Model) -> None:
        self._walk = walk
        self._model = model
        self._shapes = _input_shapes(walk, model)
        self.freed = list(self._find_freed(shapes))

    def _find_freed(self, shapes: Shapes) -> Iterator[Freed]:
        for name in shapes:
            declared = self._walk.program.variables.get(self._walk.cut.inputs[name].declared_as)
            for axis, saved in enumerate(declared.shape or () if declared else ()):
                if saved > 0 and isinstance(symbol := self._shapes[name][axis], str):
                    yield Freed(name, axis, saved, symbol)

    def pin_of(self, size: Freed) -> str | None:
        for node in _reshapes(self._model):
            old, new = node.input(0).dims, node.outputs[0].dims
            if size.symbol in old and size.symbol not in new:
                axis = old.index(size.symbol)
                if new[: axis + 1] == (*old[:axis], size.saved):
                    return f"{self._describe(node)}, which reshapes to that size."
        batch: int | None = TRIAL_BATCH
        try:
            as_saved = self._convert(size, size.saved, 1, batch)
        except UnsupportedError:  # the inputs do not all start with a batch
            as_saved, batch = self._model, None
        failures = []
        # Doubling and halving suit a network's strides. Sizes that are freed together may have to move together.
        for value, others in ((2 * size.saved, 1), (2 * size.saved, 2), (size.saved // 2, 1)):
            if value > 1:  # 1 proves nothing, as it broadcasts
                try:
                    trial = self._convert(size, value, others, batch)
                except UnsupportedError as error:
                    failures.append(str(error))
                    continue
                if not (spill := self._spill(size, as_saved, trial)):
                    return None
                failures.append(spill)
        return failures[0]

    def _convert(self, tried: Freed, value: int, others: int, batch: int | None) -> Model:
        shapes: dict[str, list[Dim]] = {name: list(dims) for name, dims in self._shapes.items()}
        for dims in shapes.values():
            dims[:1] = [batch if batch and isinstance(dim, str) else dim for dim in dims[:1]]
        for size in self.freed:
            shapes[size.input][size.axis] = value if size.symbol == tried.symbol else size.saved * others
        return self._walk.at_lowest_opset(self._model.opset, shapes).model

    def _spill(self, size: Freed, as_saved: Model, trial: Model) -> str | None:
        if size.axis == 0 or size.saved == 1:
            return None
        node = _spilling_reshape(as_saved, trial)
        return f"{self._describe(node)}, which would spread each sample over the batch." if node else None

    def _describe(self, node: Node) -> str:
        return next(describe(each) for each in all_operators(self._walk.cut) if origin_of(each) == node.origins[0])


def _input_shapes(walk: Walk, model: Model) -> dict[str, tuple[Dim, ...]]:
    inputs = zip(model.input_names, model.graph.inputs, strict=True)
    return {name: value.dims for name, value in inputs if name in walk.cut.inputs}


def _spilling_reshape(as_saved: Model, trial: Model) -> Node | None:
    """A reshape to [-1, 512] takes a larger image, but makes more samples of it."""
    keeping = {node.origins for node in _reshapes(as_saved) if _keeps_first_axis(node)}
    return next((node for node in _reshapes(trial) if node.origins in keeping and not _keeps_first_axis(node)), None)


def _reshapes(model: Model) -> list[Node]:
    return [n for n in model.graph.walk() if n.op_type == "Reshape" and n.input(0).shape and n.outputs[0].shape]


def _keeps_first_axis(node: Node) -> bool:
    return node.input(0).dims[0] == node.outputs[0].dims[0]
