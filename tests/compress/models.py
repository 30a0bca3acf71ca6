"""Small networks to compress, and what the tests ask of the files."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

from fluid_onnx.running import backends
from fluid_onnx.running.onnx_file import graphs_within
from tests.harness import parameter

WIDTH = 64


def normal(*shape, seed=0):
    """As a layer's weights are at the start of training: its results are as large as its inputs."""
    inputs = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
    return (np.random.default_rng(seed).normal(size=shape) / np.sqrt(inputs)).astype("float32")


def trained(*shape, seed=0):
    return parameter(normal(*shape, seed=seed))


def walk(graph):
    return [node for inner in graphs_within(graph) for node in inner.node]


def op_types(result):
    return Counter(node.op_type for node in walk(onnx.load(result.path).graph))


def kernels_of(result):
    """What onnxruntime makes of the file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result.path.with_name("optimised.onnx"))
    onnxruntime.InferenceSession(result.path, options, providers=["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath).graph


def samples_like(example, folder, count=8):
    """Random floats of the shapes of the example's runs, with its integers."""
    random, arrays = np.random.default_rng(1), {}
    for number in range(count):
        for name, array in example.feeds[number // 2 % len(example.feeds)].items():
            is_float = array.dtype.kind == "f"
            arrays[f"{name}/{number}"] = random.uniform(-2, 2, array.shape).astype(array.dtype) if is_float else array
    np.savez(folder / "samples.npz", **arrays)
    return folder / "samples.npz"


def error_of(result, example):
    """Against Paddle: the worst output's error, as a share of its length."""
    run = backends.load("onnxruntime", result.path)
    return max(
        np.linalg.norm(got - want) / np.linalg.norm(want)
        for feed, expected in zip(example.feeds, example.expected, strict=True)
        for got, want in zip(run(feed).values(), expected, strict=True)
    )
