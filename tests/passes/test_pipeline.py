"""The rewrites of the whole graph: each keeps Paddle's result, and leaves just these nodes."""

import math

import numpy as np
import onnx
import pytest

import fluid_onnx
from tests.converting import node_types
from tests.harness import build, check, compare, constant, floats, import_paddle, ints, parameter, weight

paddle = import_paddle()
F = paddle.nn.functional
IMAGE = floats((2, 1), 4, (6, 9), (7, 5))
TOKENS = floats((2, 1), (3, 5), 8)


def norm(x, channels=4, **options):
    return F.batch_norm(
        x, weight(channels), weight(channels, low=0.5, high=2), weight(channels), weight(channels), **options
    )


def convolve(x, size=3, groups=1, **options):
    return F.conv2d(x, weight(4, 4 // groups, size, size), weight(4), padding=size // 2, groups=groups, **options)


def gated(x):
    return x + x * F.sigmoid(x.mean([2, 3], keepdim=True))


def affine(x):
    return weight(1, low=0.5, high=2) * x + weight(1)


def dense(x, width=8):
    return F.linear(x, weight(8, width), weight(width))


def spelled_norm(x, axis, *shape):
    centred = x - x.mean(axis, keepdim=True)
    return centred / paddle.sqrt(centred.pow(2).mean(axis, keepdim=True) + 1e-5) * weight(*shape) + weight(*shape)


def channels_last(x):
    x = x.transpose([0, 2, 3, 1])
    y = F.relu(norm(convolve(x, data_format="NHWC"), data_format="NHWC"))
    return (F.tanh(convolve(y, data_format="NHWC")) + y).transpose([0, 3, 1, 2])


def lines(x):
    x = F.relu(norm(F.conv1d(x, weight(4, 3, 3), weight(4)), data_format="NCL"))
    return F.conv1d(F.pad(x, [2, 0], data_format="NCL"), weight(2, 4, 3))


def shared_weights(x):
    kernel = weight(64, 4, 3, 3)
    return norm(F.conv2d(x, kernel), 64), norm(F.conv2d(x * x, kernel), 64)


def used_twice(x):
    y = convolve(x)
    return norm(y), y


def invariant_in_a_loop(x):
    kernel = weight(8, 8)
    return paddle.static.nn.while_loop(lambda y: y.abs().sum() < 300, lambda y: [y + F.tanh(x @ kernel)], [x * 2])


def first_token(x):
    y = F.layer_norm(x + dense(F.relu(dense(x))), 8)
    return dense(y[:, 0], 3)


def all_ones_as_mask(x):
    return F.softmax(x + (1 - paddle.ones_like(x, "int64").astype("float32")) * -1e4)


def sizes_of_another(x):
    return paddle.full(paddle.concat([paddle.to_tensor([2]), paddle.shape(x)[2:]]), 3.0)


def choice(x):
    y = F.tanh(x)
    return paddle.static.nn.cond(x.sum() > 0, lambda: x, lambda: y)


def zero_state(x):
    return paddle.nn.LSTM(8, 4, 2, time_major=True)(x)[0]


LEAN = {
    "layers in a row": (lambda x: dense(dense(x), 3), TOKENS, "MatMul Add"),
    "a bottleneck stays": (lambda x: dense(x, 2) @ weight(2, 8), floats((3, 2), 8), "Gemm MatMul"),
    "convolutions in a row": (lambda x: convolve(convolve(x), 1), IMAGE, "Conv"),
    "one token": (first_token, TOKENS, "Gather Gemm Relu Gemm Add LayerNormalization Gemm"),
    "a mask of ones": (all_ones_as_mask, TOKENS, "Softmax"),
    "sizes": (sizes_of_another, IMAGE, "Shape Gather Concat ConstantOfShape"),
    "a choice": (choice, TOKENS, "Tanh ReduceSum Less Where"),
    "zero state": (zero_state, TOKENS, "LSTM Squeeze LSTM Squeeze"),
    "layers of a weight": (
        lambda x: x + F.interpolate(F.hardswish(norm(convolve(weight(1, 4, 3, 3)))), [5, 6], mode="bicubic"),
        floats((2, 1), 4, 5, 6),
        "Add",
    ),
    "batch norm and affine steps": (lambda x: affine(norm(convolve(x, groups=2))) / 3 - 1, IMAGE, "Conv"),
    "transposed": (
        lambda x: norm(F.conv2d_transpose(x, weight(4, 3, 2, 2), weight(6), 2, groups=2), 6),
        IMAGE,
        "ConvTranspose",
    ),
    "steps before": (lambda x: convolve(norm(x), 1, groups=2), IMAGE, "Conv"),
    "a shift before padding": (lambda x: convolve(affine(x), groups=4), IMAGE, "Add Conv"),
    "between convolutions": (lambda x: convolve(affine(F.hardswish(convolve(x)))), IMAGE, "Conv HardSwish Conv Conv"),
    "parallel branches": (lambda x: affine(norm(x) + norm(convolve(x, 1, 2)) + norm(convolve(x, 5, 2))), IMAGE, "Conv"),
    "gated residual": (lambda x: gated(convolve(x)), IMAGE, "Conv ReduceMean Sigmoid Add Mul"),
    "channels last": (channels_last, IMAGE, "Conv Relu Conv Tanh Add"),
    "one dimension": (lines, floats((2, 1), 3, (6, 9)), "Unsqueeze Conv Relu Conv Squeeze"),
    "rows": (lambda x: norm(dense(x * 2), 8), floats((3, 2), 8), "Gemm"),
    "tokens": (
        lambda x: dense(x).reshape([0, 0, 2, 4]).transpose([0, 2, 1, 3]) * 0.5,
        TOKENS,
        "MatMul Add Reshape Transpose",
    ),
    "hard swish": (lambda x: x * F.relu6(x + 3) / 6, IMAGE, "HardSwish"),
    "gelu": (lambda x: dense(0.5 * x * (1 + paddle.erf(x / math.sqrt(2)))), TOKENS, "Div Erf Add Mul Mul MatMul Add"),
    "layer norm": (lambda x: spelled_norm(x, -1, 8), TOKENS, "LayerNormalization"),
    "layer norm of channels": (lambda x: spelled_norm(x, 1, 4, 1, 1), IMAGE, "Transpose LayerNormalization Transpose"),
    "residual": (lambda x: F.layer_norm(x + F.tanh(x), 8), TOKENS, "Tanh Sum LayerNormalization"),
    "reshapes": (
        lambda x: x.unsqueeze(1).reshape([0, 1, 4, -1]).transpose([1, 0, 2, 3]).squeeze(0),
        floats((2, 1), 4, 6, 7),
        "Reshape",
    ),
    "slices": (lambda x: x[:, 1:][:, :, ::2], IMAGE, "Slice"),
    "concats": (lambda x: paddle.concat([paddle.concat([x, -x], 1), x], 1), IMAGE, "Mul Concat"),
    "weights are not stored twice": (shared_weights, IMAGE, "Conv BatchNormalization Mul Conv BatchNormalization"),
    "a result that is read twice stays": (used_twice, IMAGE, "Conv BatchNormalization"),
    "centring stays exact": (lambda x: (x + 4000 - 4000.5) * 3, IMAGE, "Add Add Mul"),
}


@pytest.mark.parametrize("name", LEAN)
def test_lean_and_exact(name):
    function, x, nodes = LEAN[name]
    # The predictor folds layers of constants as it loads them, and stops on some.
    graph = check(function, (11, 17), name="lean", judge="executor", x=x).graph
    assert [node.op_type for node in graph.node] == nodes.split()
    described = {value.name for value in (*graph.value_info, *graph.output) if value.type.tensor_type.HasField("shape")}
    assert described == {name for node in graph.node for name in node.output[:1]}


def test_no_optimize_keeps_each_step(tmp_path):
    example = build(lambda x: norm(convolve(x)), tmp_path, name="steps", x=IMAGE)
    assert node_types(compare(example, [17], optimize=False).graph) == {"Conv": 1, "Add": 1, "BatchNormalization": 1}
    (node,) = compare(example, [17]).graph.node
    assert node.name.startswith("conv2d.")
    assert [origin.split(".")[0] for origin in node.doc_string.split()] == ["conv2d", "add", "batch_norm_"]


def test_work_that_never_changes_leaves_the_loop():
    graph = check(invariant_in_a_loop, x=TOKENS).graph
    assert {"MatMul", "Tanh"} <= {node.op_type for node in graph.node}
    assert node_types(graph)["MatMul"] == 1


def test_a_loop_carries_only_what_changes_and_only_once():
    def network(x):
        start = x * 2
        return paddle.static.nn.while_loop(
            lambda a, b: a.abs().sum() < 300, lambda a, b: [a * 2 + b] * 2, [start, start]
        )

    (loop,) = (node for node in check(network, x=TOKENS).graph.node if node.op_type == "Loop")
    assert len(loop.output) == 1


def test_a_copy_of_a_carried_value_is_not_carried():
    def network(x):
        def step(count, copy, state):
            return [count + 1, *[F.tanh(state) + x] * 2]

        return paddle.static.nn.while_loop(
            lambda count, *_: count < 3, step, [paddle.zeros([], "int64"), x * 3, x * 2]
        )[1:]

    (loop,) = (node for node in check(network, x=TOKENS).graph.node if node.op_type == "Loop")
    assert "Identity" not in node_types(loop.attribute[0].g)


def test_steps_before_rounding_keep_their_last_digit():
    def network(x):
        counts = F.conv1d(paddle.ones_like(x) + x * 0, parameter(np.ones((1, 1, 41), "float32")))
        return (
            paddle.floor(x * 3 / constant([123.0])),
            (x * 5 / constant([235.0])).astype("int64"),
            counts / constant([41.0]) == 1,
        )

    check(network, x=np.arange(2000, dtype="float32").reshape(1, 1, -1))


def test_equal_and_tied_weights_are_stored_once(tmp_path):
    table = np.random.default_rng(0).uniform(-0.1, 0.1, (600, 32)).astype("float32")

    def network(ids):
        first, second = parameter(table), parameter(table)
        hidden = F.embedding(ids, first) + F.embedding(ids // 2, second)
        return paddle.matmul(hidden * 0.5, first, transpose_y=True)

    example = build(network, tmp_path / "model", ids=ints((2, 1), (3, 4), high=600))
    compare(example, [17])
    result = fluid_onnx.convert(example.path, tmp_path / "model.onnx")
    assert result.parameters.read == 2 * table.nbytes
    assert table.nbytes < result.size < 1.1 * table.nbytes


def test_a_constant_that_would_bloat_the_file_is_not_folded(tmp_path):
    example = build(
        lambda x: paddle.tile(weight(1, 500), [400, 1]).cumsum(0)[-1] * x, tmp_path / "model", name="tiled", x=floats(1)
    )
    assert fluid_onnx.convert(example.path, tmp_path / "model.onnx").size < 10_000
    assert "CumSum" in node_types(onnx.load(tmp_path / "model.onnx").graph)
