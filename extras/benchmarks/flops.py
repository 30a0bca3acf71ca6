"""The arithmetic in a model's layers, and a model that does nothing else."""

from __future__ import annotations

import json
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from extras.cases import Arrays

SIDE = 768  # of the large product


def count(path: Path, feed: Arrays, scratch: Path) -> int:
    """The FLOPs of one run, from onnxruntime's profile of it, so that every pass of a loop counts."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # or the weights' shapes are not recorded
    options.intra_op_num_threads = 1
    options.enable_profiling = True
    options.profile_file_prefix = str(scratch / "profile")
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})
    profile = Path(session.end_profiling())
    kernels = [event["args"] for event in json.loads(profile.read_text()) if event["name"].endswith("_kernel_time")]
    profile.unlink()
    return 2 * sum(map(_products, kernels))


def _products(kernel: dict[str, list[dict[str, list[int]]]]) -> int:
    inputs = [shape for tensor in kernel["input_type_shape"] for shape in tensor.values()]
    outputs = [shape for tensor in kernel["output_type_shape"] for shape in tensor.values()]
    match kernel["op_name"]:
        case "Conv":
            return math.prod(outputs[0]) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            return math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul" | "Gemm":
            return math.prod(outputs[0]) * inputs[0][-1]
        case "GRU" | "LSTM" | "RNN":
            return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    return 0


def save_large_product(path: Path) -> tuple[Arrays, int]:
    """Return its input and its FLOPs. No kernel comes nearer to the processor's peak."""
    matrix = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, matrix.shape) for name in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "product", [x], [y], [numpy_helper.from_array(matrix, "w")])
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return {"x": matrix}, 2 * SIDE**3
