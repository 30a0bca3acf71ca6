"""`--fp16`, held to Paddle in ONNX's reference evaluator, which really computes in half, and in onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from fluid_onnx import convert
from fluid_onnx.running import backends
from tests.compress.models import samples_like, walk
from tests.harness import build, floats, given, recorded, weight

WIDTH = 40  # a square weight of this width counts as a layer's


def layer(x, scale=1.0):
    return x @ weight(WIDTH, WIDTH, low=-scale, high=scale)


def in_half(example, folder, tolerance=5e-3):
    path = convert(example.path, folder / "half.onnx", fp16=True).path
    model, session = onnx.load(path), backends.load("onnxruntime", path)
    for feed, expected in zip(example.feeds, example.expected, strict=True):
        for results in (ReferenceEvaluator(model).run(None, feed), session(feed).values()):
            for got, want in zip(results, expected, strict=True):
                assert got.dtype == want.dtype
                bound = tolerance * np.abs(want).max() if want.dtype.kind == "f" else 0
                np.testing.assert_allclose(got, want, rtol=0, atol=bound)
    return model


def check_half(function, folder, **inputs):
    return in_half(build(function, folder / "model", **(inputs or {"x": floats((2, 3), WIDTH)})), folder)


def half_nodes(model):
    """The types of the nodes that compute in half, in subgraphs too."""
    graphs = [model.graph, *(attribute.g for node in walk(model.graph) for attribute in node.attribute)]
    halves = {v.name for g in graphs for v in g.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    return [node.op_type for node in walk(model.graph) if node.output[0] in halves and node.op_type != "Cast"]


def weight_types(model):
    return [onnx.helper.tensor_dtype_to_np_dtype(t.data_type).name for t in model.graph.initializer if len(t.dims) > 1]


def test_layers_and_the_nodes_between_them_are_half(paddle, tmp_path):
    model = check_half(lambda x: layer(paddle.nn.functional.relu(layer(x))), tmp_path)
    assert half_nodes(model) == ["MatMul", "Relu", "MatMul"]
    assert model.ByteSize() < 0.6 * convert(tmp_path / "model", tmp_path / "float.onnx").size


OVERFLOWING = {
    "exponential": lambda paddle, x: paddle.exp(paddle.tanh(layer(x)) + 20),
    "mean_square": lambda paddle, x: (y := layer(x, 200)) * paddle.rsqrt((y * y).mean(-1, keepdim=True) + 1e-6),
    "long_sum": lambda paddle, x: layer(x, 1000).abs().sum(),
    "large_factor": lambda paddle, x: paddle.tanh(layer(x)).cos().tan() * 60000,
    "large_weight": lambda paddle, x: layer(x, 1e6),
    "tiny_weight": lambda paddle, x: layer(x, 1e-9),
    "logarithm_of_a_tiny_probability": lambda paddle, x: paddle.nn.functional.softmax(layer(x, 2)).log(),
    "mask": lambda paddle, x: paddle.nn.functional.softmax(layer(x, 0.2) + (x > 0).astype("float32") * -1e9),
}


@pytest.mark.parametrize("name", OVERFLOWING)
def test_what_would_leave_the_range_of_half_stays_float32(name, paddle, tmp_path):
    check_half(lambda x: OVERFLOWING[name](paddle, x), tmp_path)


def test_a_layer_on_powers_computes_in_float32_from_half_weights(paddle, tmp_path):
    model = check_half(lambda x: layer(layer(x, 200).square()), tmp_path)
    assert half_nodes(model) == ["MatMul"]
    assert weight_types(model) == ["float16"] * 2


def test_positions_stay_exact(paddle, tmp_path):
    def function(x, places):
        nothing = paddle.floor(paddle.nn.functional.sigmoid(layer(x, 0.01)))
        return (nothing + places.astype("float32")).astype("int64")

    check_half(function, tmp_path, x=floats(3, WIDTH), places=given([[2049], [4099], [100001]]))


def test_reading_a_size_does_not_keep_a_tensor_in_float32(paddle, tmp_path):
    def function(x):
        y = paddle.nn.functional.relu(layer(x))
        return y, paddle.shape(y[y[:, 0] > -1]).astype("int32")

    assert "Relu" in half_nodes(check_half(function, tmp_path))


def test_layers_in_loops_and_branches_are_half_and_counters_are_not(paddle, tmp_path):
    def function(x):
        inner, other = weight(WIDTH, WIDTH, low=-0.1, high=0.1), weight(WIDTH, WIDTH)
        count, state = paddle.static.nn.while_loop(
            lambda count, state: count < 4100,
            lambda count, state: [count + 1, paddle.tanh(state @ inner)],
            [paddle.full([1], 4097.0), paddle.sin(x)],
        )
        return count.astype("int64"), paddle.static.nn.cond(x.sum() > 0, lambda: state @ other, lambda: -state)

    model = check_half(function, tmp_path, x=given(np.ones((2, WIDTH), "float32"), -np.ones((3, WIDTH), "float32")))
    assert half_nodes(model).count("MatMul") == 2


def test_the_stem_of_a_network_stays_float32(paddle, tmp_path):
    def function(x):
        convolve = paddle.nn.functional.conv2d
        return convolve(paddle.tanh(convolve(x, weight(8, 3, 1, 1))), weight(32, 8, 3, 3))

    assert weight_types(check_half(function, tmp_path, x=floats(1, 3, 5, 5))) == ["float32", "float16"]


def test_a_product_of_a_recurrent_layer_loads(tmp_path):
    """A half Transpose of the batch axis before the product would crash onnxruntime."""
    assert "GRU" in half_nodes(in_half(recorded("2.6.2", "diagnosed", "sequence", tmp_path / "model"), tmp_path))


@pytest.fixture(scope="module")
def overflowing(paddle, tmp_path_factory):
    """No operator gives it away: only the data make the second layer's results pass 65,504."""

    def network(x):
        return layer(paddle.abs(layer(paddle.abs(layer(x, 100)), 100)), 1e-3)

    return build(network, tmp_path_factory.mktemp("overflowing") / "model", x=floats((2, 3), WIDTH))


@pytest.mark.parametrize("count", [1, 4], ids=["by the guard alone", "by the ranges"])
def test_with_data_what_would_overflow_stays_float32(count, overflowing, tmp_path):
    calibration = samples_like(overflowing, tmp_path, count)
    result = convert(overflowing.path, tmp_path / "half.onnx", fp16=True, calibration=calibration, debug=True)
    model, feed, (want,) = onnx.load(result.path), overflowing.feeds[0], overflowing.expected[0]
    np.testing.assert_allclose(ReferenceEvaluator(model).run(None, feed)[0], want, atol=0.01 * np.abs(want).max())
    assert weight_types(model) == ["float16"] * 3
    assert half_nodes(model).count("MatMul") == 1
    assert (result.compression.errors_at_first[0].error > 1) == (count == 1)  # A CPU alone would hide that.
