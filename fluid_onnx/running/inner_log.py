"""Make a piece of an ONNX file keep a log of the values in its loops and branches, as Paddle's side does."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fluid.run.taps import LONGEST_LOG, read_log
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.pieces import Piece

_FLOAT = onnx.TensorProto.FLOAT
_FILLER = "fluid_onnx.empty_log"


class Depth(NamedTuple):
    """What lies around a tensor."""

    loops: int = 0
    branches: int = 0


class InnerLog(NamedTuple):
    values: dict[str, list[np.ndarray]]  # flat and float32, one for each time that the tensor was computed
    depths: dict[str, Depth]


def run_with_log(piece: Piece, runtime: Runtime, inputs: Mapping[str, np.ndarray], names: Sequence[str]) -> InnerLog:
    """It changes the piece. Raises `WorkerError`."""
    logger = _Logger(names)
    graph = piece.model.graph
    graph.initializer.append(numpy_helper.from_array(np.zeros(1, np.float32), _FILLER))
    last = logger.thread(graph, _FILLER, Depth())
    graph.output.append(_declare_log(last))
    feed = {name: inputs[name] for name in piece.inputs}
    log = runtime.run(piece.file.save_copy(piece.model), feed, optimise=False)[last]
    values = defaultdict(list)
    for number, flat in read_log(log):
        values[names[number]].append(flat)
    return InnerLog(dict(values), logger.depths)


class _Logger:
    """The log is a tensor that passes through every loop and branch."""

    def __init__(self, names: Sequence[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._counter = itertools.count()
        self.depths: dict[str, Depth] = {}

    def new_name(self) -> str:
        return f"fluid_onnx.log_{next(self._counter)}"

    def thread(self, graph: onnx.GraphProto, log: str, depth: Depth) -> str:
        """Log the graph's values. Returns the name that the log has at its end."""
        nodes: list[onnx.NodeProto] = []
        pending: list[str] = []  # the parts that are yet to be added to the log
        for node in graph.node:
            results = [name for name in node.output if name in self._numbers]
            if node.op_type == "Loop":
                log = self._thread_loop(node, self._flushed(nodes, log, pending), depth)
            elif node.op_type == "If":
                log = self._thread_branches(node, self._flushed(nodes, log, pending), depth)
            nodes.append(node)
            for name in results:
                self.depths[name] = depth
                pending += self._entry(nodes, name)
        log = self._flushed(nodes, log, pending)
        threaded = helper.make_graph(nodes, "", [], [])
        del graph.node[:]
        graph.node.extend(threaded.node)
        return log

    def _thread_loop(self, node: onnx.NodeProto, log: str, depth: Depth) -> str:
        depth = depth._replace(loops=depth.loops + 1)
        body = helper.get_node_attr_value(node, "body")
        carried = len(node.input) - 2  # after the count and the condition
        entering, last = self.new_name(), self.new_name()
        node.input.append(log)
        body.input.append(_declare_log(entering))
        body.output.insert(1 + carried, _declare_log(self.thread(body, entering, depth)))
        node.output.insert(carried, last)
        return last

    def _thread_branches(self, node: onnx.NodeProto, log: str, depth: Depth) -> str:
        depth = depth._replace(branches=depth.branches + 1)
        for attribute in node.attribute:
            attribute.g.output.append(_declare_log(self.thread(attribute.g, log, depth)))
        node.output.append(self.new_name())
        return node.output[-1]

    def _entry(self, nodes: list[onnx.NodeProto], name: str) -> list[str]:
        number = self._constant(nodes, np.array([self._numbers[name]], np.float32))
        floats = self._add(nodes, "Cast", name, to=_FLOAT)
        flat = self._add(nodes, "Reshape", floats, self._constant(nodes, np.array([-1], np.int64)))
        return [number, self._add(nodes, "Cast", self._add(nodes, "Shape", flat), to=_FLOAT), flat]

    def _flushed(self, nodes: list[onnx.NodeProto], log: str, pending: list[str]) -> str:
        longer = self._add(nodes, "Concat", log, *pending, axis=0)
        pending.clear()
        start, end = (self._constant(nodes, np.array([bound], np.int64)) for bound in (0, LONGEST_LOG))
        return self._add(nodes, "Slice", longer, start, end)

    def _constant(self, nodes: list[onnx.NodeProto], array: np.ndarray) -> str:
        return self._add(nodes, "Constant", value=numpy_helper.from_array(array))

    def _add(self, nodes: list[onnx.NodeProto], op_type: str, *inputs: str, **attributes: object) -> str:
        node = helper.make_node(op_type, inputs, [self.new_name()])
        node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        nodes.append(node)
        return node.output[0]


def _declare_log(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _FLOAT, [None])
