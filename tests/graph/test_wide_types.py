"""float64 and integers keep every digit, whatever kernels onnxruntime has."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest

import fluid_onnx
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.protos import fill_attribute, fill_tensor, fill_type
from fluid_onnx.graph.values import Value
from fluid_onnx.targets.onnxruntime import ONNXRUNTIME
from tests.harness import build, check, compare, floats, given, import_paddle, weight

paddle = import_paddle()
F = paddle.nn.functional
EXACT = {"rtol": 1e-11, "atol": 1e-13, "reason": "float64 keeps its digits"}


def doubles(*dims, **limits):
    return floats(*dims, dtype="float64", **limits)


def kernel(*shape):
    return weight(*shape, dtype="float64")


def run_node(op_type, *arrays, opset=17, **attrs):
    """Emit one node, and run whatever the builder makes of it."""
    builder = ControlBuilder(opset, ONNXRUNTIME.abilities)
    inputs = [Value(builder, array.dtype, array.shape) for array in arrays]
    builder.graph.outputs = builder.node(op_type, inputs, **attrs)
    names = {value: f"x{index}" for index, value in enumerate(inputs)}

    def name(value):
        return "" if value is None else names.setdefault(value, f"v{len(names)}")

    def proto(graph, given):
        made = onnx.GraphProto(name="graph")
        for values, ports in ((given, made.input), (graph.outputs, made.output)):
            for value in values:
                fill_type(ports.add(name=name(value)).type, value)
        for node in graph.nodes:
            new = made.node.add(op_type=node.op_type, input=map(name, node.inputs), output=map(name, node.outputs))
            for key, attr in node.attrs.items():
                if key == "body":
                    new.attribute.append(onnx.helper.make_attribute(key, proto(attr, attr.inputs)))
                else:
                    fill_attribute(new.attribute.add(), key, attr, None)
        return made

    graph = proto(builder.graph, inputs)
    for constant in builder.graph.constants():
        fill_tensor(graph.initializer.add(name=name(constant)), constant.load())
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, dict(zip(names.values(), arrays, strict=False))
    )[0]


FUNCTIONS = {
    **{name.title(): getattr(np, name) for name in ("tan", "sinh", "cosh")},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@pytest.mark.parametrize("op_type", FUNCTIONS)
def test_functions_keep_their_digits_over_the_whole_range(op_type):
    near_one = 1 + np.outer([-1, 1], np.logspace(-16, -1, 50)).ravel()
    poles = np.arange(1, 40) * math.pi / 2
    x = np.concatenate([np.linspace(0, 8, 4001), np.logspace(-300, 2.8, 999), near_one, poles, [np.inf, np.nan]])
    x = np.concatenate([x, [] if op_type == "Tan" else [1e19, 1e200, 1e308]])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run_node(op_type, x), FUNCTIONS[op_type](x), rtol=1e-13, atol=1e-305)


def activations(x):
    names = "gelu elu selu celu silu mish softplus softsign hardsigmoid hardswish log_sigmoid leaky_relu tanhshrink"
    functions = "erf tan atan sinh cosh asinh"
    return [
        *(getattr(F, name)(x) for name in names.split()),
        *(getattr(paddle, name)(x) for name in functions.split()),
        F.gelu(x, approximate=True),
        F.elu(x, 0.3),
        F.leaky_relu(x, 0.1),
        F.softplus(x, 0.7, 3.3),
        paddle.atan2(x, x * x - 1),
        paddle.clip(x, -0.1, 0.7),
    ]


def convolutions(x):
    return [
        F.conv2d(x, kernel(6, 4, 3, 2), kernel(6), padding=1),
        F.conv2d(x, kernel(6, 2, 3, 2), stride=[2, 3], dilation=[2, 1], groups=2, padding=[0, 1, 2, 3]),
        F.conv2d(x, kernel(4, 1, 3, 4), stride=2, groups=4, padding="SAME"),
        F.conv1d(x[:, :, 0], kernel(3, 4, 2), stride=2),
        F.conv3d(x.unsqueeze(1), kernel(2, 1, 2, 3, 2), stride=[1, 2, 1], padding=1),
        F.conv2d(x, x[:1, :, 1:, 2:]),
    ]


def transposed_convolutions(x):
    return [
        F.conv2d_transpose(x, kernel(4, 3, 3, 2), kernel(3), stride=2, padding=1, output_padding=1),
        F.conv2d_transpose(x, kernel(4, 3, 2, 3), stride=[3, 1], dilation=2, groups=2),
        F.conv2d_transpose(x, kernel(4, 1, 3, 3), stride=2, groups=4, padding="SAME"),
        F.conv1d_transpose(x[:, :, 0], kernel(4, 2, 3), stride=2),
        F.conv3d_transpose(x.unsqueeze(1), kernel(1, 2, 2, 3, 2), stride=2, padding=[0, 1, 0]),
    ]


def pooling(x):
    return [
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, exclusive=False),
        F.avg_pool2d(x, [2, 3], 2, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, "SAME"),
        F.avg_pool3d(x.unsqueeze(1), 2),
        F.max_pool2d(x, 3, 2, 1),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, [3, 2]),
    ]


def normalisations(x):
    return [
        F.batch_norm(x, kernel(4), kernel(4).abs() * 1e-5, kernel(4), kernel(4)),
        F.instance_norm(x, weight=kernel(4), bias=kernel(4)),
        F.group_norm(x * 1e-3, 2, weight=kernel(4), bias=kernel(4)),
        F.layer_norm(x.transpose([0, 2, 3, 1]) * 1e-3, 4, kernel(4), kernel(4)),
    ]


def what_onnxruntime_would_fuse(x):
    def number(value):
        return paddle.full([], value, "float64")

    other = x.transpose([0, 1, 3, 2])
    centred = x - x.mean(-1, keepdim=True)
    deviation = paddle.sqrt((centred**2).mean(-1, keepdim=True) + number(0.1))
    return [
        (x @ other) * number(0.1),
        (x / number(3)) @ (other + 1),
        (centred / deviation) * kernel(1) + kernel(1),
        paddle.exp(x * number(1 + 1e-9)),
        paddle.exp(x / number(1 - 1e-9)),
        paddle.log(x * x * number(1e-60) + number(1e-60)),
        paddle.log(x * x * number(1e-61) - number(-1e-60)),
    ]


@pytest.mark.parametrize(
    "function",
    [activations, convolutions, transposed_convolutions, pooling, normalisations, what_onnxruntime_would_fuse],
)
def test_layers_in_float64(function):
    check(function, (11, 17, 23), x=doubles((2, 1), 4, (7, 6), (6, 9), low=-4, high=4), **EXACT)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "SimpleRNN"])
def test_recurrent_layers_in_float64(kind):
    def layers(x, lengths):
        paddle.set_default_dtype("float64")
        try:
            both_ways = getattr(paddle.nn, kind)(3, 4, 2, direction="bidirect")
            one_way = getattr(paddle.nn, kind)(3, 2)
        finally:
            paddle.set_default_dtype("float32")
        return paddle.utils.flatten([both_ways(x, sequence_length=lengths), one_way(x)])

    inputs = {"x": doubles((2, 3), (5, 4), 3), "lengths": given([5, 2], [1, 4, 3])}
    check(layers, (11, 17), judge="executor", **inputs, **EXACT)  # the predictor cannot read these parameters


def test_float64_warns_of_nothing(tmp_path):
    example = build(convolutions, tmp_path, x=doubles(1, 4, 7, 6), **EXACT)
    compare(example, (17,))
    assert not fluid_onnx.convert(example.path, tmp_path / "model.onnx").warnings


LARGE = np.array([[2**62 + 1, -(2**53) - 1], [3, 2**63 - 1]])


@pytest.mark.parametrize(
    ("op_type", "arrays", "expected"),
    [
        ("Sum", [LARGE] * 3, LARGE * 3),
        ("Sum", [np.int32([2**31 - 1])] * 2, np.int32([-2])),
        ("Sum", [np.int8([127])] * 2, np.int8([-2])),
        ("Max", [LARGE, LARGE - 1], LARGE),
        ("Min", [LARGE, LARGE - 1], LARGE - 1),
        ("Relu", [LARGE], np.maximum(LARGE, 0)),
        ("Floor", [LARGE], LARGE),
        ("Clip", [LARGE, np.int64(4), np.int64(2**62 + 3)], np.clip(LARGE, 4, 2**62 + 3)),
        ("Gemm", [LARGE, LARGE], LARGE @ LARGE),
        ("Pow", [np.int64([3, -7, -1, 2]), np.int64([39, 23, -3, -1])], np.int64([3**39, (-7) ** 23 + 2**64, -1, 0])),
        ("Pow", [np.int8([3, 7]), np.int8([100, 0])], np.int8([3, 7]) ** np.int8([100, 0])),
        ("NonZero", [np.array([1e-300, 0])], np.int64([[0]])),
    ],
)
def test_nodes_without_a_kernel_take_no_detour_through_floats(op_type, arrays, expected):
    np.testing.assert_array_equal(run_node(op_type, *map(np.asarray, arrays), opset=11), expected, strict=True)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_of_integers(mode):
    x = np.arange(48, dtype="int64").reshape(1, 8, 2, 3)
    expected = run_node("DepthToSpace", x.astype("float32"), blocksize=2, mode=mode).astype("int64") + 2**60
    np.testing.assert_array_equal(run_node("DepthToSpace", x + 2**60, blocksize=2, mode=mode), expected)


def test_an_attribute_keeps_its_digits():
    x = np.array([[1.0]])
    assert run_node("Gemm", x, x, alpha=0.1).item() == 0.1


@pytest.mark.parametrize(
    ("op_type", "attrs", "message"),
    [
        ("Det", {}, "cannot compute Det in float64"),
        ("AveragePool", {"kernel_shape": [2], "ceil_mode": 1}, "AveragePool in float64.*ceil_mode"),
    ],
)
def test_what_has_no_exact_form_is_refused(op_type, attrs, message):
    with pytest.raises(fluid_onnx.UnsupportedError, match=message):
        run_node(op_type, np.ones((1, 3, 3)), **attrs)
