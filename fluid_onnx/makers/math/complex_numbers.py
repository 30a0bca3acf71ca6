"""Complex tensors, which ONNX's operators do not take, as a real and an imaginary part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import and_, or_
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import BOOL, DType, is_complex, is_float
from fluid_onnx.makers.math.complex_functions import FUNCTIONS, is_infinite, size_of, unit_of
from fluid_onnx.makers.math.elementwise import angle_of, integer_power
from fluid_onnx.makers.math.reductions import nansum_op
from fluid_onnx.makers.tensor.repeating import broadcast_sizes
from fluid_onnx.ops import Maker, Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Binding, Composite
from fluid_onnx.variables.needs import FLOATS


@dataclass(frozen=True)
class Complex(Composite):
    real: Value
    imag: Value

    description = "a complex tensor"

    @staticmethod
    def of_real(x: Value) -> Complex:
        scope = x.builder
        assert isinstance(scope, Scope)
        return Complex(x, scope.full(scope.dims(x), 0, x.dtype))

    @staticmethod
    def of_parts(real: Binding | None, imag: Binding | None) -> Complex:
        """Of parts that have come through a loop or a branch."""
        if not (isinstance(real, Value) and isinstance(imag, Value)):
            raise UnsupportedError("the type of a complex tensor depends on the branch taken or the passes made")
        if real.shape is None:
            raise UnsupportedError("the rank of a complex tensor depends on the branch taken or the passes made")
        scope = real.builder
        assert isinstance(scope, Scope)
        return Complex(real, scope.assume(imag, real.dims))

    @property
    def scope(self) -> Scope:
        assert isinstance(self.real.builder, Scope)
        return self.real.builder

    def map(self, function: Callable[[Value], Value]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def truth(self) -> Value:
        return self.scope.cast(self.real, BOOL) | self.scope.cast(self.imag, BOOL)

    def squared_size(self) -> Value:
        return self.real * self.real + self.imag * self.imag

    def size(self) -> Value:
        size = size_of(self.scope, self.real, self.imag)
        self.scope.graph.made["square", size] = self.squared_size()  # a power spectrum then takes no root
        return size

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def __truediv__(self, other: Complex) -> Complex:
        unit = unit_of(self.scope, other.real, other.imag)
        dividend, divisor = (z.map(lambda part: part / unit) for z in (self, other))
        quotient = (dividend * divisor.conjugate()).map(lambda part: part / divisor.squared_size())
        # A divisor with one infinite part gives 0, unless the dividend is not finite either.
        sizes = [self.scope.Abs(part) for part in (other.real, other.imag)]
        vanishes = is_infinite(self.scope, sizes[0] - sizes[1])
        return quotient.map(lambda part: self.scope.Where(vanishes, self.real * 0 + self.imag * 0, part))

    def convert(self, maker: Maker, operator: Operator, scope: Scope) -> Any:
        if operator.type in _RULES:
            return _RULES[operator.type](operator, scope)
        if operator.type in FUNCTIONS:
            z = complex_input(operator, scope)
            return Complex(*FUNCTIONS[operator.type](scope, z.real, z.imag))
        if operator.type in _TESTS:
            tested = _by_parts(maker, operator, scope)
            assert isinstance(tested, Complex)
            return _TESTS[operator.type](tested.real, tested.imag)
        if operator.type in _OF_TRUTH:
            return _run_with(maker, operator, scope, {name: z.truth() for name, z in _complex_inputs(operator, scope)})
        if operator.type in _BY_PARTS:
            return _by_parts(maker, operator, scope)
        if operator.type in _PRODUCTS:
            return _product(maker, operator, scope)
        if operator.type in _OF_SHAPE:
            return _run_with(maker, operator, scope, {name: z.real for name, z in _complex_inputs(operator, scope)})
        return maker(operator, scope)


def part_type(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def complex_input(operator: Operator, scope: Scope, slot: str = "X") -> Complex:
    """An input as a complex tensor, even if it is real."""
    found = scope.binding(operator, slot)
    return found if isinstance(found, Complex) else Complex.of_real(scope.input(operator, slot))


def _complex_inputs(operator: Operator, scope: Scope) -> list[tuple[str, Complex]]:
    return [(name, z) for name in operator.input_names() if isinstance(z := scope.variables.get(name), Complex)]


def _run_with(maker: Maker, operator: Operator, scope: Scope, parts: dict[str, Value]) -> Any:
    """Call a maker with real tensors in place of some variables."""
    before = {name: scope.lookup(name) for name in parts}
    scope.variables.update(parts)
    try:
        return maker(operator, scope)
    finally:
        scope.variables.update(before)


def _by_parts(maker: Maker, operator: Operator, scope: Scope) -> Complex | list[Complex]:
    """Convert an operator that only moves or sums elements, once for each part."""
    inputs = _complex_inputs(operator, scope)
    if len({z.real.dtype for _, z in inputs}) > 1 or any(operator.attr(name, 0) for name in _FILLERS):
        raise UnsupportedError("it mixes a complex tensor with values of another type")
    data = [name for slot in _DATA_SLOTS for name in operator.inputs.get(slot, []) if name not in dict(inputs)]
    inputs += [(name, Complex.of_real(x)) for name in data if is_float((x := scope.tensor(name)).dtype)]
    real = _run_with(maker, operator, scope, {name: z.real for name, z in inputs})
    imag = _run_with(maker, operator, scope, {name: z.imag for name, z in inputs})
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


def _product(maker: Maker, operator: Operator, scope: Scope) -> Complex:
    """Convert an operator that is linear in each of its two inputs."""
    inputs = _complex_inputs(operator, scope)
    if len(inputs) == 1:
        ((name, z),) = inputs
        return z.map(lambda part: _run_with(maker, operator, scope, {name: part}))
    if len(operator.input_names()) != 2:
        raise UnsupportedError("it multiplies more than two tensors, of which several are complex")
    (_, x), (_, y) = inputs
    # The two may be one variable, so each gets a name of its own.
    names, saved = iter(("first factor", "second factor")), operator.inputs
    operator.inputs = {slot: [next(names) for _ in variables] for slot, variables in saved.items()}
    first, second = operator.input_names()

    def times(a: Value, b: Value) -> Value:
        scope.variables.update({first: a, second: b})
        result: Value = maker(operator, scope)
        return result

    try:
        return Complex(times(x.real, y.real) - times(x.imag, y.imag), times(x.real, y.imag) + times(x.imag, y.real))
    finally:
        operator.inputs = saved
        del scope.variables[first], scope.variables[second]


def _binary(formula: Callable[[Complex, Complex], Complex]) -> Maker:
    def rule(operator: Operator, scope: Scope) -> Complex:
        x, y = (complex_input(operator, scope, slot) for slot in ("X", "Y"))
        dtype = np.result_type(x.real.dtype, y.real.dtype)
        return formula(*(z.map(lambda part: scope.cast(part, dtype)) for z in (x, y)))

    return rule


def _cast(operator: Operator, scope: Scope) -> Complex | Value:
    z, dtype = complex_input(operator, scope), scope.dtype(operator, "out_dtype")
    if dtype == BOOL:
        return z.truth()
    return z.map(lambda part: scope.cast(part, part_type(dtype))) if is_complex(dtype) else scope.cast(z.real, dtype)


def _scale(operator: Operator, scope: Scope) -> Complex:
    z = complex_input(operator, scope)
    factor, bias = (scope.cast(scope.number(operator, name), z.real.dtype) for name in ("scale", "bias"))
    return Complex(z.real * factor + (bias if operator.attr("bias_after_scale") else bias * factor), z.imag * factor)


def _reciprocal(operator: Operator, scope: Scope) -> Complex:
    z = complex_input(operator, scope)
    return Complex(scope.constant(1, z.real.dtype), scope.constant(0, z.real.dtype)) / z


def _nansum(operator: Operator, scope: Scope) -> Complex:
    z = complex_input(operator, scope)
    (name,) = operator.inputs["X"]
    missing = scope.IsNaN(z.real) | scope.IsNaN(z.imag)
    return z.map(lambda part: _run_with(nansum_op, operator, scope, {name: scope.Where(missing, 0, part)}))


def _pow(operator: Operator, scope: Scope) -> Complex:
    if operator.type == "pow":
        exponent = scope.fixed(operator, "factor", "FactorTensor")
    else:
        y = complex_input(operator, scope, "Y")
        is_number = y.real.is_const and y.imag.is_const and y.real.size == 1 and not y.imag.load().any()
        exponent = y.real.load().item() if is_number else 0
    if exponent < 1 or exponent % 1:
        raise UnsupportedError("a complex tensor can only be raised to a fixed, positive, whole power")
    return integer_power(complex_input(operator, scope), int(exponent))


_RULES: dict[str, Maker] = {
    "elementwise_add": _binary(Complex.__add__),
    "elementwise_sub": _binary(Complex.__sub__),
    "elementwise_div": _binary(Complex.__truediv__),
    "abs": lambda operator, scope: complex_input(operator, scope).size(),
    "square": lambda operator, scope: integer_power(complex_input(operator, scope), 2),
    "cast": _cast,
    "scale": _scale,
    "reciprocal": _reciprocal,
    "nansum": _nansum,
    "pow": _pow,
    "elementwise_pow": _pow,
}
_PRODUCTS = {"elementwise_mul", "matmul_v2", "bmm", "mv", "einsum", "kron", "dot", "cross"}
# How the answers for the two parts combine.
_TESTS = {"equal": and_, "isfinite_v2": and_, "not_equal": or_, "isnan_v2": or_, "isinf_v2": or_}
_OF_TRUTH = {"logical_and", "logical_or", "logical_xor", "logical_not", "reduce_all", "reduce_any"}
_OF_SHAPE = {"shape", "shape64", "size", "fill_any_like"}
_BY_PARTS = {
    *("reshape2", "transpose2", "flatten_contiguous_range", "squeeze2", "unsqueeze2", "concat", "stack", "split"),
    *("unbind", "unstack", "slice", "strided_slice", "set_value", "gather", "gather_nd", "index_select", "where"),
    *("expand_v2", "expand_as_v2", "broadcast_tensors", "tile", "flip", "roll", "tril_triu", "diagonal", "trace"),
    *("reduce_sum", "reduce_mean", "sum", "cumsum", "pad", "pad3d", "frame", "overlap_add", "round"),
}
_DATA_SLOTS = ("X", "Y", "Input", "ValueTensor")
_FILLERS = ("value", "pad_value")


@register("complex", needs={"X": FLOATS, "Y": FLOATS})
def complex_op(operator: Operator, scope: Scope) -> Complex:
    parts = scope.inputs(operator, "X", "Y")
    return Complex(*(scope.expand(part, broadcast_sizes(scope, parts)) for part in parts))


@register("as_complex", needs={"X": FLOATS})
def as_complex_op(operator: Operator, scope: Scope) -> Complex:
    return from_pairs(scope, scope.input(operator, "X"))


def from_pairs(scope: Scope, pairs: Value) -> Complex:
    return Complex(*(scope.Gather(pairs, place, axis=pairs.rank - 1) for place in (0, 1)))


@register("as_real")
def as_real_op(operator: Operator, scope: Scope) -> Value:
    z = complex_input(operator, scope)
    return scope.stack([z.real, z.imag], -1)


@register("real")
def real_op(operator: Operator, scope: Scope) -> Value:
    return complex_input(operator, scope).real


@register("imag")
def imag_op(operator: Operator, scope: Scope) -> Value:
    return complex_input(operator, scope).imag


@register("conj")
def conj_op(operator: Operator, scope: Scope) -> Complex | Value:
    z = scope.binding(operator, "X")
    return z.conjugate() if isinstance(z, Complex) else scope.input(operator, "X")


@register("angle")
def angle_op(operator: Operator, scope: Scope) -> Value:
    z = scope.binding(operator, "X")
    if isinstance(z, Complex):
        return angle_of(scope, z.imag, z.real)
    x = scope.input(operator, "X")
    angle = scope.cast(x < 0, x.dtype) * np.pi
    return scope.Where(scope.IsNaN(x), x, angle) if scope.follows(releases.ANGLE_OF_NAN) else angle
