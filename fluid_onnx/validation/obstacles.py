"""When a runtime cannot take a file: the node that stops it, and the export that gets round it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fluid.installing import pasteable
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import DEFAULT_BACKEND
from fluid_onnx.running.onnx_file import OnnxFile, describe_node, origins, reads
from fluid_onnx.running.ports import Ports
from fluid_onnx.support.progress import Progress

_MESSAGE_LENGTH = 400
_SOURCE_LOCATION = re.compile(
    r"(Exception from|Check '.*?' failed at) \S+:\d+:|\S*\.(cpp|cc|hpp|h):\d+:?"
    r"|OpenCV\(\S+\)|error: \(-\d+:.*?\)|in function '.*?'|^>",
    re.MULTILINE,
)


def explain_failure(
    runtime: Runtime, ports: Ports, feed: Mapping[str, np.ndarray], error: WorkerError
) -> ValidationError:
    file = ports.file
    shapes = describe_shapes(feed)
    if error.stage == "hang":
        return ValidationError(f"{runtime.name} hung on {file.name} with {shapes}: {error}. Raise --timeout to wait.")
    what = {"load": "cannot load", "crash": "crashed on"}.get(error.stage, "cannot run")
    lines = [f"{runtime.name} {runtime.version()} {what} {file.name} with {shapes}: {plain_cause(error)}"]
    lines += advise_a_target(runtime, file)
    position = first_failing_node(runtime, file, feed)
    if position is not None:
        node = file.model.graph.node[position]
        made_from = f", made from Paddle's {origins(node)[0]}" if origins(node) else ""
        lines.append(f"It stops at the node {describe_node(node)}{made_from}.")
        if cut := _cut_before(ports, position):
            lines.append(f"To export what comes before it, convert with: {pasteable('--outputs', *cut)}")
    if any(None in (file.input_shape(name) or [None]) for name in feed):
        flags = " ".join(
            pasteable("--input_shape", f"{file.renamed.get(name, name)}={','.join(map(str, feed[name].shape))}")
            for name, source in ports.inputs.items()
            if source.level is None and feed[name].ndim
        )
        if _runs(runtime, file.first_nodes(len(file.model.graph.node), feed), feed):
            lines.append(f"It runs with fixed shapes. Convert with: {flags}")
        elif not runtime.backend.takes_open_sizes and position is not None and _computes_sizes(file, position):
            lines.append(f"The node depends on sizes that fixed shapes would fold away. Try converting with: {flags}")
    return ValidationError("\n".join(lines))


def advise_a_target(runtime: Runtime, file: OnnxFile) -> list[str]:
    if runtime.name in (DEFAULT_BACKEND, file.target):
        return []
    return [f"The file was not written for {runtime.name}. Convert with: --target {runtime.name}"]


def describe_shapes(feed: Mapping[str, np.ndarray]) -> str:
    return ", ".join(f"{name} {list(array.shape)}" for name, array in feed.items())


def plain_cause(error: WorkerError) -> str:
    """A runtime's message on one line, without the places in its own source."""
    return " ".join(_SOURCE_LOCATION.sub("", str(error)).split())[:_MESSAGE_LENGTH]


def first_failing_node(runtime: Runtime, file: OnnxFile, feed: Mapping[str, np.ndarray]) -> int | None:
    """Bisect on the file's first nodes, since runtimes seldom name the one that they fail on."""
    # A runtime that cannot return a sequence would fail on any copy that ends amid one.
    amid = set() if runtime.backend.returns_sequences else _amid_sequences(file)
    counts = [count for count in range(len(file.model.graph.node) + 1) if count not in amid]
    good, bad = 0, len(counts) - 1
    with Progress(f"Finding the node that stops {runtime.name}", bad.bit_length()) as progress:
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if _runs(runtime, file.first_nodes(counts[middle]), feed) else (good, middle)
            progress.advance()
    return counts[good] if bad else None


def _amid_sequences(file: OnnxFile) -> set[int]:
    """The numbers of first nodes that leave an ONNX sequence for a later node to read."""
    graph = file.model.graph
    sequences = {value.name for value in graph.value_info if value.type.HasField("sequence_type")}
    last_reads = {name: position for position, node in enumerate(graph.node) for name in reads(node)}
    return {
        count
        for name in sequences.intersection(last_reads, file.producers)
        for count in range(file.producers[name] + 1, last_reads[name] + 1)
    }


def _runs(runtime: Runtime, path: Path, feed: Mapping[str, np.ndarray]) -> bool:
    try:
        runtime.run(path, feed)
    except WorkerError:
        return False
    return True


def _computes_sizes(file: OnnxFile, position: int) -> bool:
    return any(node.op_type == "Shape" for node in file.nodes_behind(file.model.graph.node[position].output, ())[0])


def _cut_before(ports: Ports, position: int) -> list[str]:
    """Paddle's names for the tensors that the failing node's operator reads."""
    file, named = ports.file, ports.intermediates()
    nodes = file.model.graph.node
    origin = origins(nodes[position])[:1]
    own = [node for node in nodes if origin and origins(node)[:1] == origin] or [nodes[position]]
    earlier = {name for name in named if file.producers.get(name, position) < position}
    earlier.difference_update(name for node in own for name in node.output)
    read = {name for node in own for name in reads(node)}
    cut = (read | file.nodes_behind(read - earlier, earlier)[1]) & earlier
    program = ports.program
    return [program.tensor_name(ports.operators[tap.after], tap.variable) for n, tap in named.items() if n in cut]
