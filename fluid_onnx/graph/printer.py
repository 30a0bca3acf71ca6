"""A graph as text, for finding the pass that broke it."""

from __future__ import annotations

from collections.abc import Iterator

from fluid_onnx.graph.values import Graph, Node, Value

MOST_SHOWN = 6  # elements of a constant
INDENT = "  "


def graph_text(graph: Graph) -> str:
    return "\n".join(_Printer().lines(graph))


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def lines(self, graph: Graph) -> Iterator[str]:
        if graph.inputs:
            yield f"takes {', '.join(map(self._declaration, graph.inputs))}"
        for node in graph.nodes:
            yield self._line(node)
            for name, attribute in node.attrs.items():
                if isinstance(attribute, Graph):
                    yield f"{INDENT}{name}:"
                    yield from (2 * INDENT + line for line in self.lines(attribute))
        yield f"gives {', '.join(map(self._mention, graph.outputs))}"

    def _line(self, node: Node) -> str:
        results = ", ".join(map(self._declaration, node.outputs))
        arguments = [self._mention(value) for value in node.inputs]
        arguments += [f"{name}={item}" for name, item in node.attrs.items() if not isinstance(item, Graph)]
        origin = f"  # {node.origins[0]}" if node.origins else ""
        return f"{results} = {node.op_type}({', '.join(arguments)}){origin}"

    def _declaration(self, value: Value) -> str:
        return f"{self._mention(value)}: {_type_of(value)}"

    def _mention(self, value: Value | None) -> str:
        if value is None:
            return "None"
        if not value.is_const:
            return f"%{self._numbers.setdefault(value, len(self._numbers))}"
        if (value.size or 0) <= MOST_SHOWN:
            return str(value.load().tolist())
        return f"<{value.name or value.hint or 'constant'}: {_type_of(value)}>"


def _type_of(value: Value) -> str:
    sizes = "?" if value.shape is None else ", ".join(map(str, value.shape))
    return f"{'list of ' * value.is_sequence}{value.dtype}[{sizes}]"
