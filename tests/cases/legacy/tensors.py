"""Fluid's arithmetic, reductions and products."""

import numpy as np
import paddle
from paddle.fluid import layers

from tests.harness import bools, case, constant, floats, given, ints, ragged, raw_op, weight

INF, NAN = float("inf"), float("nan")
X = floats((2, 3), 3, (4, 5))


def each(names, *arguments, **options):
    return [getattr(layers, name)(*arguments, **options) for name in names.split()]


def bare(name, inputs, out="float32", **attrs):
    return raw_op(name, inputs=inputs, attrs=attrs, outputs={"Out": out})


@case(x=floats((2, 3), 3, 4, low=0.5), y=floats(3, low=0.5), column=floats(3, 1, low=0.5), row=floats(4))
def broadcasting(x, y, column, row):
    names = " ".join("elementwise_" + name for name in ["add", "sub", "mul", "div", "max", "min", "pow", "mod"])
    return [
        *each(names, x, y, axis=1),
        layers.elementwise_add(x, column, axis=1),
        layers.elementwise_mul(x, row),
        layers.elementwise_sub(y, x, axis=1),
        bare("minus", {"X": x, "Y": x * x}),
    ]


@case(x=given([[7], [-7], [6], [0], [2**60 + 1]]), y=given([[2, -2, 3]]))
def integer_division(x, y):
    whole = each("elementwise_floordiv elementwise_mod elementwise_div elementwise_max", x, y)
    return [*whole, layers.elementwise_mod(layers.cast(x[:4], "float32"), layers.cast(y, "float32"))]


@case(x=given([1.0, 2.0, 0.0, 1e-9, NAN, INF]), y=given([1.0, 3.0, -1.0, 0.0, NAN, INF]), a=bools(6), b=bools(6))
def comparisons(x, y, a, b):
    return [
        *each("equal not_equal less_than less_equal greater_than greater_equal", x, y),
        *each("logical_and logical_or logical_xor", a, b),
        layers.logical_not(a),
        bare("where", {"Condition": a, "X": x, "Y": y}),
    ]


@case(x=given([1.0, 2.0], [1.0, INF, 0.0], [NAN]))
def whole_tensor_tests(x):
    return [bare(name, {"X": x}, "bool") for name in ("isfinite", "isinf", "isnan")]


@case(x=floats((2, 3)), y=floats((2, 3)))
def closeness(x, y):
    return [bare("allclose", {"Input": x, "Other": y}, "bool", atol=margin) for margin in (1e-3, 9.0)]


@case(x=floats((2, 3), 5, low=-0.9, high=0.9))
def functions(x):
    return [
        *each("abs exp square sin cos asin acos atan erf floor ceil round sign reciprocal", x),
        *each("log sqrt rsqrt", layers.abs(x)),
        bare("log1p", {"X": x}),
    ]


@case(x=X, factor=given([2.0]), i=ints(4, low=-9))
def scales_and_clips(x, factor, i):
    return (
        layers.scale(x, 2.5, 0.5, bias_after_scale=False),
        layers.scale(x, factor),
        layers.scale(i, 2.5, 1.5),
        layers.pow(x, 3.0),
        layers.pow(x, factor),
        layers.clip(x, -1.0, 0.5),
        layers.clip_by_norm(x, 2.0),
        layers.sums([x, x * x, x]),
    )


@case(x=X, mask=bools((2, 3), 2, 2), i=ints((2, 3), 2, dtype="int32"))
def reductions(x, mask, i):
    forms = [{}, {"dim": 1}, {"dim": [0, -1], "keep_dim": True}, {"keep_dim": True}]
    names = "reduce_sum reduce_mean reduce_prod reduce_max reduce_min"
    return [
        *(each(names, x, **form) for form in forms),
        *(each("reduce_all reduce_any", mask, **form) for form in forms),
        layers.reduce_sum(i, 1),
        layers.reduce_sum(x[0, 0], 0),
        layers.mean(x),
        *each("argmax argmin", x, 1),
        layers.argmax(x[0, 0]),
        layers.cumsum(x, 1, exclusive=True, reverse=True),
        layers.cumsum(x),
    ]


@case(x=X)
def norms(x):
    return (
        layers.l2_normalize(x, 1),
        bare("l1_norm", {"X": x}),
        bare("squared_l2_norm", {"X": x}),
        bare("p_norm", {"X": x}, porder=3.0, axis=1),
        bare("frobenius_norm", {"X": x}, dim=[1, 2]),
        bare("dist", {"X": x, "Y": x * x}, p=2.0),
    )


@case(x=floats((2, 3), 3, 4), v=floats(4))
def products(x, v):
    return (
        layers.mul(x, weight(12, 2)),
        layers.mul(x, weight(4, 2), 2),
        layers.mul(x, weight(2, 2, 3, 2), 2, 2),
        layers.matmul(x, x, transpose_y=True, alpha=0.5),
        layers.matmul(weight(4, 2), x, transpose_x=True, transpose_y=True),
        layers.matmul(x, v),
        layers.matmul(v, v),
        layers.matmul(v, weight(1, 2), transpose_x=True),
        bare("bmm", {"X": x, "Y": layers.transpose(x, [0, 2, 1])}),
        bare("dot", {"X": v, "Y": v}),
        bare("dot", {"X": x[0], "Y": x[1]}),
        bare("addmm", {"Input": weight(3, 2), "X": x[0], "Y": weight(4, 2)}, Alpha=2.0, Beta=0.5),
        bare("kron", {"X": x[0], "Y": x[1]}),
        bare("cross", {"X": x, "Y": x * x}, dim=1),
        bare("trace", {"Input": x}, offset=1),
    )


@case(x=X, words=ragged([2, 1], [1, 3, 2], of=floats(2)), count=given([3], [1], dtype="int32"))
def creation(x, words, count):
    return (
        layers.fill_constant([2, count], "int64", 2**53 + 1),
        layers.fill_constant(layers.shape(x), "float32", 0.1),
        layers.fill_constant_batch_size_like(x, [2, -1], "float32", 1.5, 2, 1),
        layers.fill_constant_batch_size_like(words, [-1, 2], "int64", 3),
        layers.zeros_like(x),
        layers.ones_like(x),
        bare("fill_zeros_like2", {"X": x}, dtype=5),
        layers.assign(np.int32([[1, 2]])),
        layers.range(0, count, 1, "int32"),
        layers.range(1, 0, -0.25, "float32"),
        layers.linspace(-1, 2, count, "float32"),
        layers.eye(2, 3),
        layers.size(x),
        layers.diag(x[0, 0]),
        bare("diag_embed", {"Input": x[0]}, offset=1),
        bare("tril_triu", {"X": x}, lower=True, diagonal=-1),
    )


@case(labels=ints((2, 3), 1, low=-1, high=6))
def one_hot(labels):
    return layers.one_hot(labels, 4, allow_out_of_range=True), paddle.fluid.one_hot(labels, 4, allow_out_of_range=True)


@case(x=X, random=True)
def random_tensors(x):
    return (
        layers.uniform_random([2, 3]),
        layers.gaussian_random([2, 3], 1.0, 2.0),
        layers.uniform_random_batch_size_like(x, [-1, 2]),
        layers.gaussian_random_batch_size_like(x, [-1, 2]),
        layers.sampling_id(layers.softmax(x[:, :, 0])),
    )


@case(x=floats((2, 3), 1, 6), shape=given([3, -1], [-1, 2], dtype="int32"))
def shapes(x, shape):
    return (
        layers.reshape(x, [0, -1, 2]),
        layers.reshape(x, shape),
        layers.reshape(x, [layers.shape(x)[0], 6]),
        layers.flatten(x, 0),
        layers.flatten(x, 2),
        layers.squeeze(x, [1]),
        layers.squeeze(x[:1, :, :1], [1, 2]),
        layers.unsqueeze(x, [0, 2]),
        layers.concat([x, x], -1),
        layers.stack([x, x], 1),
        layers.split(x, [1, -1, 2], 2),
        layers.unstack(x[:, :, :2], 2),
        bare("reshape", {"X": x}, shape=[-1, 3]),
        bare("transpose", {"X": x}, axis=[2, 0, 1]),
        bare("flatten", {"X": x}, axis=1),
        bare("squeeze", {"X": x}, axes=[1]),
        bare("unsqueeze", {"X": x}, axes=[0]),
    )


@case(x=floats((2, 3), 1, 2), like=floats((4, 3), 3, 2), times=given([1, 2, 2], dtype="int32"))
def repeats(x, like, times):
    return (
        layers.expand(x, [2, 3, 1]),
        layers.expand(x, times),
        layers.expand_as(x, like),
        layers.reverse(x, [0, 2]),
        bare("flip", {"X": x}, dims=[0]),
        bare("roll", {"X": x}, shifts=[1], dims=[0]),
        bare("meshgrid", {"X": [x[0, 0], like[0, :, 0]]}, ["float32"] * 2),
    )


@case(x=floats((4, 5), 6, 3), i=given([1], [2], dtype="int32"), like=floats(2, 3, 1))
def slices(x, i, like):
    return (
        x[1:-1, 2],
        x[0, 0, -1],
        layers.slice(x, [0, 1], [i, -3], [100, 5]),
        layers.strided_slice(x, [1], [0], [6], [2]),
        layers.strided_slice(x, [0, 1], [3, -1], [0, -5], [-1, -2]),
        layers.strided_slice(x, [1], [5], [-7], [-1]),
        layers.crop(x, like, [1, 2, 0]),
        layers.crop_tensor(x, [2, i, 1], [0, 1, i]),
    )


@case(x=floats((4, 5), 3), index=given([2, 0], [1, 3, 0]), updates=floats((2, 3), 3), opset=16)
def scatters(x, index, updates):
    twice = layers.unsqueeze(layers.concat([index, index]), [1])
    return layers.scatter(x, index, updates), layers.scatter_nd_add(x, twice, layers.concat([updates, updates]))


@case(x=floats((4, 5), 3), index=ints((2, 3), 2, high=3), choice=ints((4, 5), 1, high=2, dtype="int32"))
def gathers(x, index, choice):
    return (
        layers.gather(x, index[:, :1]),
        layers.gather_nd(x, index),
        layers.gather_nd(x, index[:, :1]),
        bare("index_select", {"X": x, "Index": index[0]}, dim=1),
        layers.multiplex([x, x * x], choice),
        layers.where(layers.less_than(x, constant([0.0]))),
    )


@case(x=floats((3, 4), 5), k=given([2], [3], dtype="int32"), repeats=given([3, 1, 1, 7, 3], [5, 5]))
def sorting(x, k, repeats):
    return (
        layers.topk(x, 2),
        layers.topk(x, k),
        layers.argsort(x, 0, descending=True),
        layers.unique(repeats),
        layers.unique_with_counts(repeats, "int64"),
    )


@case(x=ints((3, 1, 9), 7, low=-9))
def rounded_halves(x):
    return [layers.round(layers.cast(x, dtype) / 2) for dtype in ("float32", "float64")]
