"""Adds nodes before and after the network, and joins them to it only once the passes have run.

Until then the three parts share a graph but no tensor. So no pass mixes them, and validation can cut the network out.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from fluid.pictures.preparation import Preparation
from fluid_onnx.errors import UsageError
from fluid_onnx.graph.element_types import UINT8
from fluid_onnx.graph.opsets import OpsetBuilder
from fluid_onnx.graph.values import Dim, Model, Node, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.support.constants import NETWORK_KEY, PICTURE_INPUT, POSTPROCESSING, PREPROCESSING
from fluid_onnx.wrapping import decoders
from fluid_onnx.wrapping.graph_canvas import GraphCanvas, resize_nearest


class Wrapper:
    def __init__(self, model: Model, builder: OpsetBuilder) -> None:
        self._model, self._builder = model, builder
        self._input_names, self._output_names = list(model.input_names), list(model.output_names)  # the network's
        self._canvas: GraphCanvas | None = None
        self._batch: Dim = 1
        self._decoder: str | None = None

    def add_preprocessing(self, preparation: Preparation, picture_input: str, asked: Sequence[Dim]) -> None:
        """`asked` holds the sizes of the new input, with -1 for any that is left open. Raises PictureError."""
        builder, graph = self._builder, self._model.graph
        builder.origins = (PREPROCESSING,)
        inputs = dict(zip(self._input_names, graph.inputs, strict=True))
        batches = [value.dims[0] for value in inputs.values()]
        self._batch = next((size for size in batches if isinstance(size, int)), inputs[picture_input].dims[0])
        # A symbol of its own for now, or the builder would read the batch's size off the network's input.
        batch = self._batch if isinstance(self._batch, int) else builder.symbols.fresh()
        height, width = (
            size
            if isinstance(size, int) and size > 0
            else builder.symbols.fresh(size if isinstance(size, str) else name)
            for size, name in zip(asked[1:3], ("height", "width"), strict=True)
        )
        rgb = Value(builder, UINT8, (batch, height, width, 3))
        self._add_input(PICTURE_INPUT, rgb)
        canvas = self._canvas = GraphCanvas(builder, rgb, preparation.channels)
        preparation.apply(canvas)
        for name, value in inputs.items():
            if name == picture_input:
                prepared = builder.move_axis(canvas.pixels, 1, 3) if preparation.channels_last else canvas.pixels
            else:
                prepared = canvas.fact(name)
            _check_fits(name, prepared, value)
            self._add_output(f"{PREPROCESSING}/{name}", builder.cast(prepared, value.dtype))

    def add_postprocessing(self, decoder: str, top_k: int) -> None:
        """It decodes the first output, as PaddleX does."""
        builder, first = self._builder, self._model.graph.outputs[0]
        builder.origins = (POSTPROCESSING,)
        self._decoder = decoder
        scores = Value(builder, first.dtype, first.shape)
        self._add_input(POSTPROCESSING, scores)
        if decoder == "mask":
            mask = decoders.mask(builder, scores)
            answers = {"mask": resize_nearest(builder, mask, *self._canvas.original_size) if self._canvas else mask}
        else:
            answers = decoders.ctc(builder, scores) if decoder == "ctc" else decoders.top_k(builder, scores, top_k)
        for name, value in answers.items():
            self._add_output(name, value)

    def join(self) -> dict[str, str]:
        """Return the metadata that tells where the network lies in the graph."""
        inputs = self._join_preprocessing() if self._canvas else {}
        outputs = self._join_postprocessing() if self._decoder else {}
        prune(self._model.graph)
        return {NETWORK_KEY: json.dumps({"inputs": inputs, "outputs": outputs, "decoder": self._decoder})}

    def _join_preprocessing(self) -> dict[str, str]:
        model, graph, count = self._model, self._model.graph, len(self._input_names)
        place = slice(len(self._output_names), len(self._output_names) + count)
        prepared, inputs = graph.outputs[place], graph.inputs[:count]
        del graph.outputs[place], model.output_names[place], graph.inputs[:count], model.input_names[:count]
        rgb = graph.inputs[0]
        rgb.shape = (self._batch, *rgb.dims[1:])
        before = _nodes_behind(prepared, graph.nodes)
        links = []
        for source, value, name in zip(prepared, inputs, self._input_names, strict=True):
            value.name = _inner_name(name)
            links.append(_link(source, value, PREPROCESSING))
        for position, value in enumerate(graph.outputs):
            if value in inputs:  # As an output, it would lose that name.
                graph.outputs[position] = Value(self._builder, value.dtype, value.shape)
                links.append(_link(value, graph.outputs[position], PREPROCESSING))
        graph.nodes[:] = [*before, *links, *(node for node in graph.nodes if node not in before)]
        read = set(graph.reads())
        return {str(value.name): name for value, name in zip(inputs, self._input_names, strict=True) if value in read}

    def _join_postprocessing(self) -> dict[str, str]:
        model, graph, count = self._model, self._model.graph, len(self._output_names)
        first, scores = graph.outputs[0], graph.inputs.pop()
        model.input_names.pop()
        del graph.outputs[:count], model.output_names[:count]
        first.name, scores.name = None, _inner_name(self._output_names[0])  # Only one stands for Paddle's output.
        after = _nodes_following(scores, graph.nodes)
        link = _link(first, scores, POSTPROCESSING)
        graph.nodes[:] = [*(node for node in graph.nodes if node not in after), link, *after]
        return {str(scores.name): self._output_names[0]}

    def _add_input(self, name: str, value: Value) -> None:
        self._model.input_names.append(name)
        self._model.graph.inputs.append(value)

    def _add_output(self, name: str, value: Value) -> None:
        self._model.output_names.append(name)
        self._model.graph.outputs.append(value)


def _check_fits(name: str, prepared: Value, taken: Value) -> None:
    """No runtime checks an inner tensor against its declared sizes, so a misfit could give wrong answers."""
    sizes = zip(prepared.dims[1:], taken.dims[1:], strict=False)
    if prepared.rank != taken.rank or any(isinstance(fixed, int) and size != fixed for size, fixed in sizes):
        given = [size if isinstance(size, int) else -1 for size in prepared.dims[1:]]
        raise UsageError(
            f"--with_preprocessing would give '{name}' the sizes {given}, but the export takes {list(taken.dims[1:])}. "
            f"To fix sizes, fix the picture's: --input_shape {PICTURE_INPUT}=1,HEIGHT,WIDTH,3"
        )


def _inner_name(paddles_name: str) -> str:
    """It leaves Paddle's own free for --rename."""
    return f"network/{paddles_name}"


def _link(source: Value, target: Value, origin: str) -> Node:
    target.node = Node("Identity", [source], {}, [target], (origin,))
    return target.node


def _nodes_behind(values: Iterable[Value], nodes: Sequence[Node]) -> dict[Node, None]:
    """In order, and quick to search."""
    needed: set[Value | None] = set(values)
    found = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            found.append(node)
    return dict.fromkeys(reversed(found))


def _nodes_following(value: Value, nodes: Sequence[Node]) -> dict[Node, None]:
    reached, found = {value}, []
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
            found.append(node)
    return dict.fromkeys(found)
