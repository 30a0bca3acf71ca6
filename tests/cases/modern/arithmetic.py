"""Arithmetic on two tensors, comparisons, logic and bits."""

import numpy as np
import paddle

from tests.harness import bools, case, constant, floats, given, ints, raw_op

INF, NAN = float("inf"), float("nan")
SPECIAL = [0.0, -0.0, 1.0, -1.5, 3.0, INF, -INF, NAN]
COLUMN, ROW = given(np.float32(SPECIAL)[:, None]), given(SPECIAL)
LARGE = [2**62 + 3, -(2**62) - 5, 2**53 + 1, -(2**53) - 1, 2**31 + 7, 2**32 - 1, 5, -7, 0]
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"


def each(names, *arguments):
    return [getattr(paddle, name)(*arguments) for name in names.split()]


for dtype in ("float32", "float64", "int32", "int64"):

    @case(
        x=floats((2, 3), 1, (4, 2), low=-9, high=9, dtype=dtype),
        y=given([[2.5], [-3], [7]], dtype=dtype),
        name=f"binary_{dtype}",
    )
    def binary(x, y):
        return each(f"add subtract multiply divide remainder maximum minimum fmax fmin heaviside {COMPARISONS}", x, y)


@case(x=floats(), y=floats(low=1))
def scalars(x, y):
    return each("add subtract multiply divide remainder maximum less_than", x, y)


@case(x=floats((0, 2), 3), y=floats(3, low=1), only="3")
def empty(x, y):
    return each("add subtract multiply divide remainder maximum less_than", x, y)


@case(x=COLUMN, y=ROW)
def special_values(x, y):
    return each(f"add multiply divide maximum minimum fmax fmin pow {COMPARISONS}", x, y)


@case(x=COLUMN, y=ROW, only="3")
def special_values_in_3(x, y):
    return each("atan2 copysign heaviside remainder", x, y)


@case(x=floats((3, 5), 4), y=floats((3, 5), 4), i=ints(6, low=-3, high=3), j=ints(6, low=-3, high=3))
def angles(x, y, i, j):
    return paddle.atan2(x, y), paddle.atan2(i.astype("float32"), j.astype("float32"))


@case(x=given(np.array(LARGE)[:, None]), y=given([3, -3, 2**40 + 1, -1, 2**31 + 9]))
def large_integers(x, y):
    return each(f"add subtract floor_divide remainder maximum minimum {COMPARISONS}", x, y)


@case(x=ints((4, 7), 1, low=-20, high=20, dtype="int32"), y=given([3, -3, 1, -7], dtype="int32"))
def floor_division(x, y):
    return x // y, x % y, x // 4, x % -4


@case(x=given([[1.0], [-1.0], [7.5], [-7.5], [0.0], [1e-30], [6.0]]), y=given([0.1, -0.1, 2.5, -2.0, 1e-3]), only="3")
def floor_division_of_floats(x, y):
    return x // y, x % y, x // 2.0, paddle.divide(x, y, rounding_mode="trunc"), x // (y - y)


@case(x=floats((2, 3), 4, low=0.1), y=floats(4), i=ints(5, low=-4, high=5), j=ints(5, high=5))
def powers(x, y, i, j):
    return x**y, x**2, x**0.5, x**-1.5, y**3, 2.0**y, i**2, i**j, i**0, i.astype("int32") ** 3


@case(x=floats((2, 3), 4), i=ints(5, low=-9), factor=floats(1))
def scales(x, i, factor):
    return (
        paddle.scale(x, 2.5, 0.5),
        paddle.scale(x, -2.5, 0.5, bias_after_scale=False),
        paddle.scale(x, factor, 1.0),
        paddle.scale(i, 2.5, 1.5),
        paddle.scale(i, -0.5, -1.5, bias_after_scale=False),
        paddle.scale(x.astype("float64"), 0.1, 0.3),
        1 - i,
        i * 0.5,
    )


@case(x=given(LARGE))
def scale_of_large_integers(x):
    return x + 1, -x, x - 16777217


@case(x=floats((2, 3), 4), double=floats(4, dtype="float64"), i=ints(4, low=1), b=bools(4), only="3")
def mixed_types(x, double, i, b):
    small = i.astype("int32")
    return (
        x + double,
        x * double,
        x < double,
        paddle.where(b, x, double),
        i / small.astype("int64"),
        b + b,
        b * b,
        i / 2,
    )


@case(x=floats((2, 3), 4, dtype="float16"), y=floats(4, low=1, dtype="float16"), only="3")
def half_precision(x, y):
    return x < y, x == y, paddle.isnan(x), paddle.isinf(x), paddle.isfinite(x), paddle.concat([x[0], y])


@case(x=floats((2, 3), 4), low=given([-0.5]), i=given(LARGE), special=ROW)
def clips(x, low, i, special):
    return (
        paddle.clip(x, -1, 0.5),
        paddle.clip(x, min=0),
        paddle.clip(x, max=low),
        paddle.clip(x, low, -low),
        paddle.clip(x.astype("float64"), min=0.1),
        paddle.clip(i, -3, 6),
        paddle.clip(i, min=0),
        paddle.clip(i.astype("int32"), max=3),
        paddle.clip(special, min=-1),
    )


@case(x=floats((2, 3), 4), y=floats(4), weight=floats((2, 3), 1))
def blends(x, y, weight):
    whole = x.astype("int64")
    return paddle.lerp(x, y, weight), paddle.lerp(x, y, 0.25), paddle.add_n([x, x * y, x]), paddle.add_n([whole, whole])


@case(x=given([0.0, 1e-9, -1e-20, 1e-7, 1.0, INF, NAN]), y=given([1e-12, 0.0, 0.0, 0.0, 1.0, INF, NAN]))
def nearly_equal(x, y):
    return x == y, x != y, x == 0, x == 1, x == INF, x != x


@case(x=ROW, i=ints(3))
def kinds_of_float(x, i):
    names = "isnan isinf isfinite"
    return [*each(names, x), *each(names, x.astype("float64")), *each(names, i), paddle.nan_to_num(x)]


@case(x=given([1.0, 1.0, 100.0, NAN, INF, 0.0, 2.0]), y=given([1.000001, 1.1, 100.0005, NAN, INF, 1e-9, INF]))
def closeness(x, y):
    return (
        paddle.isclose(x, y),
        paddle.isclose(x, y, rtol=0.2, atol=0.0, equal_nan=True),
        paddle.allclose(x, y),
        paddle.allclose(x, x, equal_nan=True),
    )


@case(x=given([1, 2], [1, 2], [1, 1]), y=given([1, 2], [1, 3], [1], shape=[-1]))
def whole_tensors_equal(x, y):
    return paddle.equal_all(x, y), paddle.equal_all(x, x), paddle.equal_all(x, constant([1, 2, 3]))


@case(a=bools((2, 3), 4), b=bools(4), x=given([0.0, 0.5, -2.0, 0.0]))
def logic(a, b, x):
    names = "logical_and logical_or logical_xor"
    results = [*each(f"{names} bitwise_and bitwise_or bitwise_xor equal not_equal less_than", a, b), ~a]
    return [*results, *each(names, x, x.flip(0)), paddle.logical_not(a), paddle.logical_not(x)]


@case(mask=bools((2, 3), 1), x=floats((2, 3), 4), y=given([INF, NAN, 1.0, -2.0]), i=ints(4))
def choices(mask, x, y, i):
    return paddle.where(mask, x, y), paddle.where(mask, i, -i), paddle.masked_fill(x, mask, -INF)


for dtype in ("uint8", "int8", "int32", "int64"):

    @case(
        x=given(np.array(LARGE).astype(dtype)[:, None]),
        y=given(np.array(LARGE[:7]).astype(dtype)),
        name=f"bits_{dtype}",
    )
    def bits(x, y):
        return [*each("bitwise_and bitwise_or bitwise_xor", x, y), ~x]


for dtype in ("uint8", "int8", "int32", "int64"):

    @case(
        x=given(np.array(LARGE).astype(dtype)[:, None]),
        y=given([0, 1, 5, 7, 8, 31, 32, 62, 63, 64, 100], dtype=dtype),
        name=f"shifts_{dtype}",
        only="3",
    )
    def shifts(x, y):
        names = "bitwise_left_shift bitwise_right_shift"
        return [*each(names, x, y), *each(names, x, y, False)]


@case(x=floats((2, 3), 3, 4), y=floats(3), only="2.6")
def along_an_axis(x, y):
    return [
        raw_op(name, inputs={"X": first, "Y": second}, attrs={"axis": 1}, outputs={"Out": "float32"})
        for name, first, second in (("elementwise_add", x, y), ("elementwise_sub", y, x))
    ]


@case(mask=bools((2, 3), 1), x=floats((2, 3), 4), value=floats(), only="3")
def choices_in_3(mask, x, value):
    return x.masked_fill(mask, value), x.astype("int64").masked_fill(mask, 2), paddle.where(x > 0, x, 0.5)


@case(mask=given([0.0, 1.0], dtype="float16"), only="3")
def scale_beyond_half_precision(mask):
    return mask * -1e9


for name, limits in {name: np.iinfo(name) for name in ("int8", "int32", "int64")}.items():
    dividends = given([[limits.min], [limits.min + 1], [-1], [0], [limits.max]], dtype=name)
    divisors = given([limits.min, -7, 1, 3, limits.max], dtype=name)

    @case(x=dividends, y=divisors, name=f"division_at_the_limits_of_{name}")
    def division_at_the_limits(x, y):
        return x // y, x // 3


@case(x=given([[-(2**63)], [-(2**53) - 1], [2**63 - 1]]), y=given([-(2**63), -7, 3, 2**63 - 1]))
def remainders_at_the_limits(x, y):
    return x % y


@case(x=given([3, -3, 1, -1, 2, 100]), y=given([[0], [5], [39], [41], [-1]]))
def integer_powers_out_of_range(x, y):
    narrow = x.astype("int32")
    return paddle.pow(x, 41), paddle.pow(narrow, 41), paddle.pow(x, y), paddle.pow(narrow, y.astype("int32"))


@case(x=given([1.0, -1.0, 0.3, 1e-25, 3e38]), y=given([[-9.0], [1.0], [float("inf")]]), only="3")
def neighbouring_floats(x, y):
    return (paddle.nextafter(x, y) - x).abs().log()
