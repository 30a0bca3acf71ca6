"""Reductions, norms and running totals."""

import paddle
from paddle.nn import functional

from tests.harness import bools, case, floats, given, ints, raw_op

INF, NAN = float("inf"), float("nan")
X = floats((2, 3), 3, (4, 5))
FORMS = [{}, {"axis": 1}, {"axis": [0, -1], "keepdim": True}, {"keepdim": True}]
TIES = given([[1.0, 3.0, 3.0, 0.0, 0.0], [2.0, 2.0, 2.0, 2.0, 2.0]], [[4.0, -1.0, 4.0]])


def in_every_form(names, x):
    return [getattr(paddle, name)(x, **form) for name in names.split() for form in FORMS]


@case(x=X)
def of_floats(x):
    return in_every_form("sum mean prod max min amax amin logsumexp", x)


@case(x=floats((2, 3), 3, 2, dtype="float64"))
def of_doubles(x):
    return [getattr(paddle, name)(x, -1) for name in ("sum", "mean", "prod", "max", "logsumexp", "argmin", "cumsum")]


@case(x=ints((2, 3), 2, 2, low=-3, high=4, dtype="int32"), mask=bools((2, 3), 2, 2))
def of_integers(x, mask):
    return [*in_every_form("sum prod max min", x), *in_every_form("sum all any", mask), x.sum(1, dtype="float32")]


@case(x=given([[2**53 + 1, 2, 4], [2**31 + 7, 5, -(2**60) - 1], [3, 2**32 - 1, 2**31], [2**60, 2**60 + 1, 1]]))
def of_large_integers(x):
    return x.sum(1), x.sum(), x.max(1), x.min(1), x.max(0), x.argmax(1), x.argmin(0), x.cumsum(1), x[:1].prod(1)


@case(x=floats(), mask=bools())
def of_scalars(x, mask):
    results = [getattr(paddle, name)(x) for name in ("sum", "mean", "prod", "max", "logsumexp", "argmax", "cumsum")]
    return [*results, x.sum(-1), x.cumsum(0), x.cumprod(0), mask.all(), mask.any()]


@case(x=floats((0, 2), 3), only="3")
def of_nothing(x):
    return x.sum(0), x.sum(1), x.sum(), x.prod(0), x.max(1), (x > 0).all(0), (x > 0).any(), x.cumsum(0), x.mean(1)


@case(x=given([1.0, -2.0], [-1.0]), only="3")
def mean_of_a_selection(x):
    return x[x > 0].mean(), (x > 0).mean()


@case(x=X, only="3")
def down_to_a_shape(x):
    return paddle.reduce_as(x, x[0]), paddle.reduce_as(x, x[:, :1])


@case(x=given([[1.0, NAN, 2.0], [NAN, 0.0, 1.0], [0.0, 1.0, NAN], [INF, -INF, 0.0]]), only="3")
def of_special_values(x):
    return x.sum(1), x.mean(1), paddle.nansum(x, 1), paddle.nanmean(x, 1), x.all(1), x.any(0)


@case(x=given([[1000.0, 999.0], [-1000.0, -1001.0], [-INF, 0.0], [-INF, -INF]]))
def large_logits(x):
    return paddle.logsumexp(x[:3], 1), paddle.logcumsumexp(x, 1)


@case(x=X)
def axis_in_a_tensor(x):
    axis = paddle.full([1], 1, "int64")
    return paddle.sum(x, axis), paddle.max(x, axis), paddle.argmax(x, axis), paddle.cumsum(x, axis)


@case(x=floats((2, 3, 1), 3, 4), axis=given([1], [-1], [0]))
def axis_at_run_time(x, axis):
    kept = [paddle.sum(x, axis, keepdim=True), paddle.max(x, axis, keepdim=True), paddle.cumsum(x, axis)]
    return [*kept, paddle.sum(x, axis), paddle.prod(x, axis) * 2, paddle.argmax(x, axis)]


@case(x=floats((2, 3, 1), 3, 4), axes=given([0, 2], [-1, 1], [1, 0]))
def two_axes_at_run_time(x, axes):
    return paddle.sum(x, axes, keepdim=True), paddle.min(x, axes)


@case(x=X)
def of_a_shape(x):
    return paddle.prod(paddle.shape(x)), paddle.prod(paddle.shape(x)[1:], keepdim=True)


@case(x=X)
def spread(x):
    return paddle.var(x), paddle.var(x, 1, unbiased=False), paddle.std(x, [0, 2], keepdim=True)


@case(x=TIES)
def places_of_extremes(x):
    forms = [{}, {"axis": 0}, {"axis": -1, "keepdim": True}, {"keepdim": True}, {"axis": 1, "dtype": "int32"}]
    return [function(x, **form) for function in (paddle.argmax, paddle.argmin) for form in forms]


@case(x=X)
def norms(x):
    return [
        *(paddle.norm(x, order, axis=1) for order in (0, 1, 2, 3, 0.5, -1, INF, -INF)),
        paddle.norm(x),
        paddle.norm(x, 3, keepdim=True),
        paddle.norm(x, "fro", [1, 2], keepdim=True),
        functional.normalize(x, axis=-1),
        paddle.renorm(x, 2.0, 1, 3.5),
    ]


@case(x=X, y=floats(3, 1))
def distances(x, y):
    return [paddle.dist(x, y, order) for order in (0, 1, 2, 3.5, INF, -INF)]


@case(x=X, only="2.6")
def bare_norms(x):
    def bare(name, **attrs):
        return raw_op(name, inputs={"X": x}, attrs=attrs, outputs={"Out": "float32"})

    return (
        bare("squared_l2_norm"),
        bare("clip_by_norm", max_norm=2.0),
        bare("clip_by_norm", max_norm=99.0),
        bare("mean"),
    )


@case(x=floats((2, 1, 3), (7, 1, 16)))
def running_totals(x):
    return (
        paddle.cumsum(x),
        paddle.cumsum(x, -1),
        paddle.cumsum(x.astype("int32"), 0),
        paddle.cumprod(x, 1),
        paddle.cumprod((x * 2).astype("int64"), 0),
        paddle.logcumsumexp(x),
        paddle.logcumsumexp(x * 50, -1),
    )


@case(x=floats((2, 3), (5, 4)), only="2.6")
def running_backwards(x):
    return [
        raw_op(
            name, inputs={"X": x}, attrs={"axis": 1, "exclusive": first, "reverse": second}, outputs={"Out": "float32"}
        )
        for name in ("cumsum", "logcumsumexp")
        for first, second in ((True, False), (False, True), (True, True))
    ]


@case(x=TIES, gaps=given([1.0, NAN, 5.0, NAN, 0.0]))
def running_extremes(x, gaps):
    return (
        *paddle.cummax(x, 1),
        *paddle.cummin(x, -1, dtype="int32"),
        *paddle.cummax(x.astype("int64")),
        *paddle.cummin(gaps, 0),
    )


@case(x=given([[1.0, NAN, 2.0], [NAN, 0.0, 1.0], [0.0, 1.0, NAN], [INF, -INF, 0.0], [INF, NAN, 0.0]]), only="3")
def extremes_spread_nan(x):
    return [*in_every_form("max min amax amin", x), x.exp().max(1), x.astype("float64").min(1), *paddle.cummax(x, 1)]


@case(x=given([[-INF, -INF], [INF, 0.0], [NAN, 0.0], [-INF, 0.0]]))
def logsumexp_of_infinities(x):
    return paddle.logsumexp(x, 1)


@case(x=given([[2**31 - 1, 2**31 - 5, 7], [-(2**31), -3, 70001]], [[46341, 46343]], dtype="int32"))
def integers_wrap_around(x):
    wide = x.astype("int64") * 3000000019
    return x.prod(1), x.prod(), x.cumprod(1), x.sum(1, dtype="int32"), x.cumsum(1), wide.prod(1), wide.sum()


@case(x=given([[2**31 - 1, 2**31 - 1], [-7, 0], [2**24 + 1, 2**24 + 1]], dtype="int32"), only="3")
def means_of_integers(x):
    return x.mean(1), x.astype("int64").mean(1)


@case(x=floats(2, (0, 3)), only="3")
def along_an_empty_axis(x):
    return x.mean(1), paddle.logsumexp(x, 1), paddle.norm(x, INF, 1), paddle.norm(x, -1, 1)


@case(x=floats((2, 3), 3, (4, 0)), only="3")
def as_saved_for_a_gpu(x):
    operators = paddle._C_ops
    return [
        operators.var(x, [-1], False, True, 1.0),
        operators.var(x, [1], True, True, 4.0),
        operators.std(x, [], False, False, 0.0),
        operators.nansum(x.log(), [0, 2], None, True),
        operators.nansum(x.log(), [], None, False),
    ]


@case(x=floats((2, 3), (4, 5)), like=floats((1, 3), (4, 1)), only="3")
def down_to_a_shape_of_the_run(x, like):
    return paddle.reduce_as(x, like)
