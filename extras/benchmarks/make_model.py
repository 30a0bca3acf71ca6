"""Save a model for the benchmarks, under Paddle 2.6 or 3: make_model.py resnet|wide|bfloat16|deep SIZE FOLDER."""

import json
import sys
import zlib  # noqa: F401  (before Paddle 2.6, whose own copy breaks NumPy's)
from pathlib import Path

import numpy as np
import paddle

WIDTH = 8000  # a layer of 256 MB
REPEATED_LAYERS = 50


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
    for _ in range(layers):
        y = paddle.tanh(paddle.nn.Linear(width, width, bias_attr=bias)(y)) + y
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(folder / "model"), [x], [y], executor)
    sample = np.random.default_rng(0).random((2, width), np.float32)
    np.savez(folder / "reference.npz", x=sample, y=executor.run(feed={"x": sample}, fetch_list=[y])[0])


def in_bfloat16(folder, layers):
    """Paddle's CPU cannot run it, so the output beside it is from float32 copies of its weights."""
    network, sample = paddle.nn.Sequential(), np.random.default_rng(0).random((2, WIDTH), np.float32)
    y = paddle.to_tensor(sample).astype("bfloat16").astype("float32")
    for number in range(layers):
        linear = paddle.nn.Linear(WIDTH, WIDTH, bias_attr=False).to(dtype="bfloat16")
        network.add_sublayer(str(number), paddle.nn.Sequential(linear, paddle.nn.Tanh()))
        y = paddle.tanh(y @ linear.weight.astype("float32")).detach()
    paddle.jit.save(network, str(folder / "model"), [paddle.static.InputSpec([None, WIDTH], "bfloat16", "x")])
    np.savez(folder / "reference.npz", x=sample, y=y.numpy())


def deep(folder, operators):
    """Paddle takes quadratic time to build a program, so a short one is repeated in its file."""
    stack(folder, 8, min(REPEATED_LAYERS, operators // 4))
    (folder / "reference.npz").unlink()
    document = json.loads((folder / "model.json").read_text())
    block = document["program"]["regions"][0]["blocks"][0]
    head = [op for op in block["ops"] if op["#"] in ("p", "1.data")]
    body = [op for op in block["ops"] if op["#"] in ("1.matmul", "1.add", "1.tanh")]
    tail = [op for op in block["ops"] if op not in head and op not in body]
    first, last = body[0]["I"][0]["%"], body[-1]["O"][0]["%"]
    made, numbers, repeated = [op["O"][0]["%"] for op in body], {}, []
    for repeat in range(1, operators // len(body) + 1):
        numbers = {first: numbers.get(last, first), **{number: number + repeat * 1000 for number in made}}
        repeated += [renumbered(op, numbers) for op in body]
    block["ops"] = [*head, *repeated, *(renumbered(op, numbers) for op in tail)]
    (folder / "model.json").write_text(json.dumps(document))


def renumbered(op, numbers):
    return {**op, **{side: [{**v, "%": numbers.get(v["%"], v["%"])} for v in op[side]] for side in "IO"}}


if __name__ == "__main__":
    kind, size, target = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    if kind == "resnet":
        resnet(target)
    elif kind == "bfloat16":
        in_bfloat16(target, size)
    elif kind == "deep":
        deep(target, size)
    else:
        stack(target, WIDTH, size)
