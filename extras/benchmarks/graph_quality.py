"""Latency in onnxruntime and node counts, on the published and zoo models that both converters get right."""

from __future__ import annotations

import os
import re
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import fluid_onnx
from extras.benchmarks.converters import Peers, run
from extras.cases import Arrays, Case, find_cases

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

OCR_AND_TRANSFORMERS = "ocr|mobile_det|textline|slanet|crnn|ernie|vit|llama|gpt|segformer|rt_detr"
# What the dynamic axes after the batch are in real use. The first that fits the name and the model is taken.
SIZES = (
    ("_det", (640, 640)),
    ("v2_rec|crnn", (32, 320)),
    ("_rec", (48, 320)),
    ("_cls", (48, 192)),
    ("segformer|liteseg", (512, 512)),
    ("slanet", (488, 488)),
    ("tdnn|causal", (400,)),
    ("", (224, 224)),
    ("", (128,)),
    ("", (64,)),
)
SECONDS_A_MODEL = 4
SESSIONS = 4  # where the memory of a session happens to lie is worth a few percent, so each side gets several


def measure(folder: Path, only: str, peers: Peers, scratch: Path) -> None:
    import onnxslim

    print("| Model | Input | Ours, ms | Paddle2ONNX, ms | Speed-up | Nodes | Paddle2ONNX's | After onnxslim |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    speedups, left_out = {}, []
    for case in find_cases(folder, f"^(?=real_|zoo_).*({only})"):
        ours, theirs = scratch / "ours.onnx", _peer_export(case, peers, scratch)
        if theirs is None:
            left_out.append(case.name)
            continue
        fluid_onnx.convert(case.model, ours, opset_version=17)
        if not _is_right(case, ours):
            raise SystemExit(f"Our export of {case.name} is wrong.")
        feed = _realistic_feed(case, ours)
        mine, other = _latencies([ours, theirs], feed)
        speedups[case.name] = other / mine
        counts = [count_nodes(model.graph) for model in (onnx.load(ours), onnx.load(theirs), onnxslim.slim(str(ours)))]
        shape = "x".join(map(str, max(feed.values(), key=np.size).shape))
        figures = [f"{mine * 1e3:.3g}", f"{other * 1e3:.3g}", f"{other / mine:.2f}", *map(str, counts)]
        print(f"| {case.name} | {shape} | {' | '.join(figures)} |", flush=True)
    chosen = [speedup for name, speedup in speedups.items() if re.search(OCR_AND_TRANSFORMERS, name)]
    mean = statistics.geometric_mean(chosen or [1])
    print(f"\nGeometric mean on the {len(chosen)} OCR and transformer models: {mean:.2f}")
    print(f"Lowest speed-up: {min(speedups.values()):.2f}")
    print(f"Paddle2ONNX refuses or gets wrong {len(left_out)}: {', '.join(left_out)}\n")


def count_nodes(graph: onnx.GraphProto) -> int:
    """Constant nodes do not count, as they are another converter's initializers."""
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, inner))


def _peer_export(case: Case, peers: Peers, scratch: Path) -> Path | None:
    target = scratch / f"{case.name}.onnx"
    tried = target.with_suffix(".tried")
    if not tried.exists():
        run(peers.command(case.model, case.facts["program"], case.facts["params"], target), scratch)
        tried.touch()
    return target if target.exists() and _is_right(case, target) else None


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _is_right(case: Case, path: Path) -> bool:
    try:
        session = _session(path)
        return all(case.matches(session.run(None, feed), want) for feed, want in case.runs())
    except Exception:
        return False


def _realistic_feed(case: Case, path: Path) -> Arrays:
    session, recorded = _session(path), case.runs()[0][0]
    for pattern, sizes in SIZES:
        feed = dict(recorded)
        for port in session.get_inputs():
            rank = len(port.shape)
            dynamic = [axis for axis in range(1, rank) if isinstance(port.shape[axis], str)]
            wanted = dict(zip(reversed(dynamic), reversed(sizes), strict=False))
            shape = [wanted.get(axis, size) for axis, size in enumerate(recorded[port.name].shape)]
            feed[port.name] = np.resize(recorded[port.name], shape)
        if re.search(pattern, case.name):
            try:
                session.run(None, feed)
            except Exception:
                continue
            return feed
    return recorded


def _latencies(paths: list[Path], feed: Arrays) -> list[float]:
    times: list[list[float]] = [[] for _ in paths]
    for _ in range(SESSIONS):
        sessions = [_session(path) for path in paths]
        for session in sessions * 2:
            session.run(None, feed)
        end = time.perf_counter() + SECONDS_A_MODEL / SESSIONS
        while time.perf_counter() < end:
            for session, each in zip(sessions, times, strict=True):
                start = time.thread_time()
                session.run(None, feed)
                each.append(time.thread_time() - start)
    return [statistics.median(each) for each in times]
