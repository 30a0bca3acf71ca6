"""Sorting, searching and counting."""

import numpy as np
import paddle

from tests.harness import case, floats, given, ints

INF, NAN = float("inf"), float("nan")
X = floats((3, 4), 2, (5, 6))
REPEATS = given([3, 1, 1, 7, 3, 3, -2], [5], [2, 2, 0])


@case(x=X, k=given([2], [3], dtype="int32"), scalar=floats())
def top_k(x, k, scalar):
    return (
        *paddle.topk(x, 2),
        *paddle.topk(x, 3, 0, largest=False),
        *paddle.topk(x, k, -1),
        *paddle.topk(x.astype("float64"), 1, 1),
        *paddle.topk(scalar, 1),
    )


@case(x=X, large=given([2**53 + 1, 2**53, -(2**62), 2**31 + 1, 3]), ends=given([1.0, INF, -INF, 0.0]), scalar=floats())
def sorts(x, large, ends, scalar):
    return (
        x.sort(),
        x.argsort(0),
        x.argsort(-1, descending=True),
        large.sort(),
        large.argsort(),
        ends.argsort(),
        scalar.argsort(),
    )


@case(x=ints(2, (9, 40), high=3), only="3")
def stable_sorts(x):
    return x.argsort(stable=True), x.argsort(descending=True, stable=True)


@case(x=floats((0, 2), 3), only="3")
def sorts_of_nothing(x):
    return x.argsort(0), x.sort(1), paddle.unique(x), paddle.unique_consecutive(x)


@case(x=X)
def kth_values(x):
    return (*paddle.kthvalue(x, 2), *paddle.kthvalue(x, 3, 0, keepdim=True))


@case(x=given([[1.0, 2.0, 2.0, 3.0, 3.0], [5.0, 4.0, 5.0, 5.0, 0.0]], [[7.0, 1.0, 7.0]]))
def modes(x):
    return (*paddle.mode(x), *paddle.mode(x.astype("int64").T, 0, keepdim=True))


@case(x=floats(3, 2, 4))
def medians(x):
    return paddle.median(x), paddle.median(x, 0), paddle.median(x, -1, keepdim=True), paddle.quantile(x, 0.3, 2)


GAPS = given([[1.0, NAN, 3.0, 2.0], [NAN, NAN, NAN, NAN], [4.0, 0.0, 9.0, 1.0], [NAN, 5.0, NAN, 6.0]])


@case(x=GAPS, only="3")
def medians_with_gaps(x):
    return paddle.nanmedian(x), paddle.nanmedian(x, 1), paddle.nanmedian(x, [0], keepdim=True)


@case(x=GAPS, i=given([[4, 1, 9, 2]]), only="3")
def medians_in_3(x, i):
    return (
        paddle.median(x, 1),
        *paddle.median(x, 1, mode="min"),
        *paddle.nanmedian(x, 1, mode="min"),
        paddle.median(i, 1),
    )


@case(
    bounds=given([1.0, 3.0, 3.0, 5.0], [0.0, 1.0, 2.0, 3.0, 3.0, 3.0, 8.0], [2.0]),
    values=given([[3.0, 0.0, 9.0, 1.0], [INF, -INF, NAN, 4.0]]),
)
def searches(bounds, values):
    rows = paddle.stack([bounds, bounds + 1])
    return (
        paddle.searchsorted(bounds, values),
        paddle.searchsorted(bounds, values, out_int32=True, right=True),
        paddle.searchsorted(rows, values),
        paddle.bucketize(values[0].astype("int64"), bounds),
    )


@case(bounds=given(np.arange(100) // 2), values=ints((5, 9), low=-2, high=53))
def long_searches(bounds, values):
    return paddle.searchsorted(bounds, values), paddle.searchsorted(bounds, values, right=True)


@case(x=REPEATS, rows=given([[1.0, 2.0, 1.0], [0.0, 5.0, 0.0], [1.0, 2.0, 1.0]]))
def distinct_values(x, rows):
    return (
        *paddle.unique(x, True, True, True),
        *paddle.unique(x.astype("int32"), return_counts=True, dtype="int32"),
        paddle.unique(rows),
        *paddle.unique(rows, True, True, True, axis=0),
        *paddle.unique(rows, return_inverse=True, axis=1),
    )


@case(x=REPEATS, rows=given([[1.0, 1.0, 2.0], [1.0, 1.0, 2.0], [0.0, 0.0, 2.0]]))
def runs(x, rows):
    return (
        *paddle.unique_consecutive(x, True, True),
        paddle.unique_consecutive(rows),
        *paddle.unique_consecutive(rows, True, True, axis=0, dtype="int32"),
        paddle.unique_consecutive(rows, axis=1),
    )


@case(x=ints((6, 9), high=5), weights=floats((6, 9)), opset=16)
def counts(x, weights):
    return (
        paddle.bincount(x),
        paddle.bincount(x.astype("int32"), minlength=8),
        paddle.bincount(x, weights),
        paddle.bincount(x, x),
        paddle.histogram(weights, 4),
        paddle.histogram(weights, 3, -1, 1),
        paddle.histogram(x, 3, 1, 4),
        paddle.histogram(x * 0, 4),
    )


@case(x=floats((6, 9)), weights=floats((6, 9), low=0.1), opset=16, only="3")
def weighted_histograms(x, weights):
    return paddle.histogram(x, 4, weight=weights), paddle.histogram(x, 3, -1.5, 1.5, density=True)


@case(x=given([[1.0, float("nan"), 2.0, float("inf")], [float("nan"), 0.0, -float("inf"), 1.0]]))
def nan_sorts_last(x):
    found = [paddle.topk(x, 2)[0], paddle.topk(x, 3, largest=False)[0], paddle.kthvalue(x, 4)[0]]
    return [*found, x.sort(), x.sort(descending=True), paddle.searchsorted(x.sort(), x * 0.5, right=True)]


@case(x=given([float("nan"), 1.0, 0.0, float("nan"), 1.0]), only="3")
def each_nan_is_unique(x):
    return paddle.unique(x)


@case(x=floats(2, (0, 3)), only="3")
def along_an_empty_axis(x):
    return [*paddle.topk(x, 2), paddle.mode(x, 1)[0], paddle.median(x, 1), *paddle.nanmedian(x, 1, mode="min")]
