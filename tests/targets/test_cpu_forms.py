"""The forms that are chosen for speed on a CPU: each keeps Paddle's result, and is used only where it should be."""

import numpy as np
import onnx
import pytest

import fluid_onnx
from tests.converting import node_types, run
from tests.harness import assert_matches, build, check, compare, floats, given, import_paddle, parameter, weight

paddle = import_paddle()
F = paddle.nn.functional
IMAGE = floats((2, 1), 4, (8, 12), (4, 16))
ODD_IMAGE = floats((2, 1), 4, (7, 10), (9, 5))


def convolve(x, channels, kernel=1, groups=1, bias=True, **options):
    kernel = np.broadcast_to(kernel, 2).tolist()
    reach = (x.shape[1] // groups * np.prod(kernel)) ** -0.5
    weights = weight(channels, x.shape[1] // groups, *kernel, low=-reach, high=reach)
    options.setdefault("padding", [size // 2 for size in kernel])
    return F.conv2d(x, weights, weight(channels) if bias else None, groups=groups, **options)


def features(x, channels, stride=1):
    return F.relu(convolve(x, channels, 3, stride=stride))


def enlarge(x, scale=None, like=None, mode="nearest"):
    return F.interpolate(x, None if like is None else paddle.shape(like)[2:], scale, mode)


def pyramid(x):
    levels = [enlarge(features(x, 40, 4), 4), features(x, 8), enlarge(features(x, 32, 2), 2), features(x, 4)]
    return convolve(paddle.concat(levels, 1), 8, 3)


def two_branches_of_a_neck(x, mode="nearest"):
    fine = features(x, 8)
    joined = paddle.concat([enlarge(features(fine, 16, 2), like=fine, mode=mode), fine], 1)
    return convolve(joined, 8), convolve(joined, 4, bias=False)


def only_enlarged_parts(x):
    parts = [enlarge(features(x, 8, 2), 2, mode="bilinear"), enlarge(features(x, 8, 4), 4)]
    return convolve(paddle.concat(parts, 1), 8)


def also_an_output(x):
    large = enlarge(features(x, 8), 2)
    return large, convolve(large, 4)


def unfold(x, channels, side, **options):
    return F.conv2d_transpose(x, weight(x.shape[1], channels, side, side), weight(channels), stride=side, **options)


def channels_of_convolutions(model):
    weights = {each.name: each.dims for each in model.graph.initializer}
    return [weights[node.input[1]][0] for node in model.graph.node if node.op_type == "Conv"]


# Each with its input, how often some nodes then occur, and the channels that its convolutions give.
LIGHTENED = {
    "a pyramid": (pyramid, IMAGE, {"ConvTranspose": 1, "Resize": 1}, [40, 8, 32, 4, 8]),
    "an uneven kernel over repeated pixels": (
        lambda x: convolve(enlarge(features(x, 72), 2), 3, (2, 5), padding=[1, 0, 3, 4]),
        ODD_IMAGE,
        {"ConvTranspose": 1, "Resize": 0},
        [72],
    ),
    "a neck": (two_branches_of_a_neck, ODD_IMAGE, {"Resize": 0}, [8, 16, 8, 8, 4, 4]),
    "a bilinear neck": (lambda x: two_branches_of_a_neck(x, "bilinear"), ODD_IMAGE, {"Resize": 2}, [8, 16, 8, 8, 4, 4]),
    "only enlarged parts": (only_enlarged_parts, IMAGE, {"Concat": 0, "Add": 1}, [8, 8, 8, 8]),
    "one channel": (
        lambda x: convolve(features(x, 16), 1, (3, 5), stride=(2, 1), dilation=(1, 2)),
        floats((2, 1), 4, (7, 10), (9, 6)),
        {},
        [16, 16, 1],
    ),
    "a mask head": (
        lambda x: F.sigmoid(unfold(F.leaky_relu(unfold(x, 4, 2), 0.3), 2, 2)),
        ODD_IMAGE,
        {"ConvTranspose": 0, "DepthToSpace": 1},
        [16, 32],
    ),
}
LEFT_ALONE = {
    "a stride": lambda x: convolve(enlarge(features(x, 72), 2), 4, 3, stride=2),
    "more padding than kernel": lambda x: convolve(enlarge(features(x, 72), 2), 4, 3, padding=3),
    "blended pixels": lambda x: convolve(enlarge(features(x, 72), 2, mode="bilinear"), 4, 3),
    "a padded 1x1": lambda x: convolve(enlarge(features(x, 8), 2), 4, padding=1),
    "shrinking": lambda x: convolve(enlarge(features(x, 8), 0.5, mode="bilinear"), 4),
    "an enlargement that is an output": also_an_output,
    "cropped tiles": lambda x: unfold(F.relu(unfold(x, 4, 2, padding=1)), 1, 2),
}


@pytest.mark.parametrize("name", LIGHTENED)
def test_lightened(name, assert_right, tmp_path):
    function, x, counts, channels = LIGHTENED[name]
    example = build(function, tmp_path / "model", name="lightened", x=x)
    in_openvino = onnx.load(assert_right(example, "openvino").path)
    for model in (compare(example, (11, 17)), in_openvino):
        assert {op_type: node_types(model.graph)[op_type] for op_type in counts} == counts
        assert channels_of_convolutions(model) == channels


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_left_alone(name):
    nodes = check(LEFT_ALONE[name], name="left_alone", x=IMAGE).graph.node
    layers = [node.op_type for node in nodes if node.op_type in ("Conv", "ConvTranspose", "Resize")]
    assert layers in (["Conv", "Resize", "Conv"], ["ConvTranspose"] * 2)


def branch_of_22_channels(x):
    """With every kind of step that the added channels go through, and a reader that must not see them."""
    x = features(x, 22)
    x = F.hardswish(x + convolve(convolve(x, 22, 3, groups=22), 22, bias=False))
    gate = F.hardsigmoid(convolve(F.relu(convolve(F.adaptive_avg_pool2d(x, 1), 10)), 22))
    x = enlarge(F.max_pool2d(x * gate, 2), 2)
    return convolve(F.relu6(x), 5, 3), x, convolve(x * weight(22, 1, 1) + x.flip(1), 3)


def test_channels_fill_their_blocks():
    model = check(branch_of_22_channels, (11, 17), x=IMAGE)
    assert channels_of_convolutions(model) == [24, 24, 24, 16, 24, 5, 3]
    assert len([node for node in model.graph.node if node.op_type == "Slice"]) == 2  # the output, and the flip


def test_added_channels_keep_an_infinity(tmp_path):
    def network(x):
        wide = F.relu(F.conv2d(x, weight(10, 1, 1, 1, low=0.5, high=1)))
        return F.conv2d(wide, weight(2, 10, 1, 1, low=0.5, high=1))

    model = check(network, x=given(np.array([[[[1, np.inf, -np.inf, -2]]]], "float32")))
    assert channels_of_convolutions(model) == [16, 2]


@pytest.mark.parametrize("function", [pyramid, two_branches_of_a_neck, branch_of_22_channels])
def test_an_empty_batch_runs_as_without_these_forms(function, tmp_path):
    example = build(function, tmp_path / "model", x=IMAGE)
    paths = [fluid_onnx.convert(example.path, tmp_path / f"{flag}.onnx", optimize=flag).path for flag in (True, False)]
    for got, want in zip(*(run(path, x=np.zeros((0, 4, 8, 4), "float32")) for path in paths), strict=True):
        assert_matches(got, want)


def with_extremes(*shape):
    x = np.random.default_rng(0).uniform(-30, 30, shape).astype("float32")
    x[0, 0, 0, :3] = np.inf, -np.inf, np.nan
    return x


@pytest.mark.parametrize("slopes", [[-0.4], np.linspace(-1, 2, 16).tolist()], ids=["one", "by_channel"])
def test_prelu_after_a_convolution(slopes):
    def network(x):
        return F.prelu(F.conv2d(x, weight(16, 1, 1, 1)), parameter(np.array(slopes, "float32")))

    model = check(network, x=given(with_extremes(2, 1, 3, 4), with_extremes(1, 1, 2, 5)))
    assert "PRelu" not in node_types(model.graph)


def test_softmax_over_the_classes_of_each_pixel():
    def network(x):
        return F.softmax(x, 1)

    assert "Softmax" not in node_types(check(network, x=floats((2, 1), 5, (3, 4), (6, 2), low=-90, high=90)).graph)
    assert "Softmax" in node_types(check(network, x=floats((2, 1), 40, (3, 4), (6, 2))).graph)
