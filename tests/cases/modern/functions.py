"""Functions of one tensor."""

import paddle

from tests.harness import case, floats, given, ints

INF, NAN = float("inf"), float("nan")
EVERYWHERE = "abs exp expm1 square sin cos tan atan sinh cosh asinh erf floor ceil round trunc sign reciprocal"
POSITIVE = "log log2 log10 log1p sqrt rsqrt"
HALVES = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, -0.49999997, 8388609.0, 1e30, -0.2]


def each(names, x):
    return [getattr(paddle, name)(x) for name in names.split()]


for dtype in ("float32", "float64"):

    @case(x=floats((2, 3), 5, low=-1.4, high=1.4, dtype=dtype), name=f"elementary_{dtype}")
    def elementary(x):
        return [*each(EVERYWHERE, x), *each(POSITIVE, x.abs()), *each("asin acos atanh", x / 2), paddle.acosh(x + 3)]


@case(scalar=floats(low=0.5), empty=floats((0, 2), 3))
def scalars_and_empty(scalar, empty):
    names = "abs expm1 log1p round trunc sign rsqrt"
    return [*each(names, scalar), *each(names, empty)]


@case(x=given([0.0, -0.0, -1.0, -3.0, 100.0, -100.0, INF, -INF, NAN]))
def special_values(x):
    return each("abs exp expm1 square atan erf floor ceil round trunc reciprocal log log2 log1p rsqrt", x)


@case(x=given([0.0, 2.0, -INF, NAN]))
def sign_of_nan(x):
    return paddle.sign(x)


@case(x=given([1e-30, -1e-12, 1e-7, -3e-5, 1e-3, 0.05, -0.0999, 0.1001]))
def tiny_arguments(x):
    return [result / x for result in each("log1p expm1 sinh asinh atanh tan", x)]


@case(x=given(HALVES))
def rounding(x):
    return [result - x for result in each("round floor ceil trunc", x)]


@case(x=given(HALVES), only="3")
def rounding_to_even(x):
    return paddle._C_ops.rint(x) - x


@case(x=floats((4, 6), low=-300, high=300), i=ints(4, low=-99, high=99), only="3")
def rounding_to_decimals(x, i):
    return (
        paddle.round(x, 2),
        paddle.round(x, -1),
        paddle.round(i),
        paddle.round(i, -1),
        paddle.floor(i),
        paddle.ceil(i),
    )


@case(x=given([2**62 + 3, -(2**53) - 1, 2**31 + 7, -(2**32), 0]), small=ints((3, 5), low=1))
def integers(x, small):
    return [paddle.abs(x), *each("trunc square exp log log1p expm1", small)]


@case(x=given([2**62 + 3, -(2**53) - 1, 2**31 + 7, -(2**32), 0]), small=ints((3, 5), low=1), only="3")
def integers_in_3(x, small):
    return [paddle.sign(x), *each("sqrt rsqrt sin atan reciprocal", small)]


@case(x=given([0.0, 1e-4, 0.3, 0.5, 0.9, 1.0, -0.5, 1.5]))
def logits(x):
    return paddle.logit(x), paddle.logit(x, 1e-2), paddle.logit(x, 1e-6)


@case(x=given([1e-6, 0.3, 1.0, 2.0, 2.5, 9.0, 40.0, -0.3, -2.5, -7.25]), large=given([1e4, 1e20]))
def gamma_functions(x, large):
    return [*each("lgamma digamma", x), *each("lgamma digamma", large), paddle.lgamma(x.astype("float64"))]


@case(x=given([0.0, -1.0, -4.0, INF, NAN]))
def poles(x):
    return each("lgamma digamma", x)


@case(x=given([0.3, 1.0, 2.5, 40.0, -0.3, -2.4]))
def polygammas(x):
    return [paddle.polygamma(x, order) for order in (1, 2, 3)]


@case(x=floats((3, 5), low=0.1, high=9), only="3")
def log_gamma(x):
    return paddle.gammaln(x)


@case(x=given([0.0, 1e-6, -0.3, 0.5, 0.9, -0.999, 0.9999999, 1.0, -1.0]))
def inverse_error_function(x):
    return paddle.erfinv(x), paddle.erfinv(x.astype("float64"))


@case(x=given([0.0, 1e-5, -0.5, 3.0, -9.0, 30.0, 49.0, -51.0, 80.0]))
def bessel_functions(x):
    return [*each("i0 i0e i1 i1e", x), *each("i0e i1e", x * 100)]


@case(x=given([-40.3, -7.25, -1000.125, -0.2, -3.0, 0.0, 2.5], dtype="float64"))
def polygamma_below_zero(x):
    return [paddle.polygamma(x, order) for order in (1, 2, 5)]


@case(x=given([-2.0, -1.0, 1.0, 2.0, float("nan")]))
def at_the_ends_of_domains(x):
    return paddle.erfinv(x), paddle.lgamma(x), paddle.angle(x)


@case(a=floats((4, 9), low=0.1, high=30), x=floats((4, 9), low=0, high=30), only="3")
def incomplete_gamma(a, x):
    return paddle.gammaincc(a, x)
