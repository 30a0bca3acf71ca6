"""Save a model for the benchmarks, under Paddle 2.6 or 3: make_model.py resnet|wide|deep SIZE FOLDER."""

import sys
import zlib  # noqa: F401  (before Paddle 2.6, whose own copy breaks NumPy's)
from pathlib import Path

import numpy as np
import paddle

WIDTH = 8000  # a layer of 256 MB
MOST_WEIGHTS = 50  # Paddle takes quadratic time to make parameters


def resnet(folder):
    network = paddle.vision.models.resnet50()
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1:  # or batch norm would do nothing
            low, high = (0.5, 1.5) if name.endswith(("_variance", "weight")) else (-0.1, 0.1)
            tensor.set_value(paddle.uniform(tensor.shape, min=low, max=high))
    network.eval()
    paddle.jit.save(network, str(folder / "model"), [paddle.static.InputSpec([None, 3, 224, 224], name="x")])


def stack(folder, width, layers):
    """Four operators a layer. Paddle's output for one input is saved beside it."""
    paddle.enable_static()
    y = x = paddle.static.data("x", [None, width])
    bias = paddle.nn.initializer.Uniform(-0.1, 0.1)
    linears = [paddle.nn.Linear(width, width, bias_attr=bias) for _ in range(min(layers, MOST_WEIGHTS))]
    for layer in range(layers):
        y = paddle.tanh(linears[layer % MOST_WEIGHTS](y)) + y
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(folder / "model"), [x], [y], executor)
    sample = np.random.default_rng(0).random((2, width), np.float32)
    np.savez(folder / "reference.npz", x=sample, y=executor.run(feed={"x": sample}, fetch_list=[y])[0])


if __name__ == "__main__":
    kind, size, target = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    if kind == "resnet":
        resnet(target)
    else:
        stack(target, *((WIDTH, size) if kind == "wide" else (8, size // 4)))
