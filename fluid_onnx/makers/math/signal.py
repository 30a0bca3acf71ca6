"""Fourier transforms, and the frames that short-time ones work on."""

from __future__ import annotations

import math

from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import per_channel
from fluid_onnx.makers.math.complex_numbers import Complex, complex_input, from_pairs
from fluid_onnx.ops import Operator, Scope, Size, Value, register
from fluid_onnx.variables.needs import MATRICES, NOT_EMPTY, POSITIVE

# Up to this length a matrix product is faster than a DFT node on a CPU, and every runtime has one.
LONGEST_BY_MATRIX = 2048
DFT_OPSET = 17
FFT_LIMIT = "before opset 17, memory grows with the square of the length"


def _by_matrix(scope: Scope, z: Complex | Value, length: Size, count: Size, forward: bool) -> Complex:
    first = z if isinstance(z, Value) else z.real
    length = scope.maximum(length, 1)  # an empty axis has no terms, whatever the waves
    turns = scope.cast(scope.range(0, length), FLOAT64) * (2 / scope.scalar(length, FLOAT64))
    places = scope.unsqueeze(scope.range(0, scope.dim(first, -1)), [1]) * scope.range(0, count) % length

    def wave(half_turns: Value) -> Value:
        # Folded into [-1/2, 1/2], so that the zeros are exact: the phase of a real bin depends on them.
        nearest = scope.Round(half_turns)
        sine = scope.Sin((half_turns - nearest) * math.pi) * (1 - 2 * scope.Abs(scope.Mod(nearest, 2.0, fmod=1)))
        return scope.Gather(scope.cast(sine, first.dtype), places)

    cosines, sines = wave(turns + 0.5), wave(-turns if forward else turns)
    if isinstance(z, Value):
        return Complex(scope.MatMul(z, cosines), scope.MatMul(z, sines))
    straight, turned = z.map(lambda part: scope.MatMul(part, cosines)), z.map(lambda part: scope.MatMul(part, sines))
    return Complex(straight.real - turned.imag, straight.imag + turned.real)


def _by_dft(scope: Scope, z: Complex | Value, length: Size, count: Size, forward: bool) -> Complex:
    parts = [z] if isinstance(z, Value) else [z.real, z.imag if forward else -z.imag]
    *batch, given = scope.dims(parts[0])
    # With three axes, every opset's default axis is the right one.
    rows = scope.reshape(scope.stack(parts, -1), [scope.product(batch), given, len(parts)])
    if scope.avoids(Quirk.COARSE_FLOAT32_DFT):
        rows = scope.cast(rows, FLOAT64)
    rows = scope.pad(rows, [0, 0, 0], [0, scope.maximum(length, 1) - given, 0])
    spectrum = scope.cast(scope.slice(scope.DFT(rows), [1], [0], [count]), parts[0].dtype)
    result = from_pairs(scope, scope.reshape(spectrum, [*batch, count, 2]))
    return result if forward else result.conjugate()


def _transform(scope: Scope, z: Complex | Value, axis: int, length: Size, count: Size, forward: bool) -> Complex:
    """The first `count` terms of the unscaled transform of one axis, padded with zeros to `length`."""
    is_short = isinstance(length, int) and length <= LONGEST_BY_MATRIX
    method = _by_matrix if is_short or scope.opset < DFT_OPSET else _by_dft
    z = scope.move_axis(z, axis, -1) if isinstance(z, Value) else z.map(lambda part: scope.move_axis(part, axis, -1))
    return method(scope, z, length, count, forward).map(lambda part: scope.move_axis(part, -1, axis))


def _transform_whole(scope: Scope, z: Complex, axes: list[int], forward: bool) -> Complex:
    for axis in axes:
        length = scope.dim(z.real, axis)
        z = _transform(scope, z, axis, length, length, forward)
    return z


def _normalised(operator: Operator, scope: Scope, z: Complex, lengths: list[Size]) -> Complex:
    mode = operator.attr("normalization")
    if mode != "ortho" and (mode == "forward") != operator.attr("forward"):
        return z
    total = scope.scalar(scope.maximum(scope.product(lengths), 1), z.real.dtype)
    return z.map(lambda part: part / (scope.Sqrt(total) if mode == "ortho" else total))


@register("fft_c2c", limits=FFT_LIMIT, needs={"axes": NOT_EMPTY})
def fft_c2c_op(operator: Operator, scope: Scope) -> Complex:
    z, axes = complex_input(operator, scope), operator.attr("axes")
    spectrum = _transform_whole(scope, z, axes, operator.attr("forward"))
    return _normalised(operator, scope, spectrum, [scope.dim(z.real, axis) for axis in axes])


@register("fft_r2c", limits=FFT_LIMIT, needs={"axes": NOT_EMPTY})
def fft_r2c_op(operator: Operator, scope: Scope) -> Complex:
    x, (*others, last), forward = scope.input(operator, "X"), operator.attr("axes"), operator.attr("forward")
    length = scope.dim(x, last)
    spectrum = _transform(scope, x, last, length, length // 2 + 1 if operator.attr("onesided") else length, forward)
    lengths = [scope.dim(x, axis) for axis in (*others, last)]
    return _normalised(operator, scope, _transform_whole(scope, spectrum, others, forward), lengths)


@register("fft_c2r", limits=FFT_LIMIT, needs={"axes": NOT_EMPTY})
def fft_c2r_op(operator: Operator, scope: Scope) -> Value:
    z, (*others, last), forward = complex_input(operator, scope), operator.attr("axes"), operator.attr("forward")
    length = operator.attr("last_dim_size") or scope.maximum(scope.dim(z.real, last) - 1, 0) * 2
    z = _transform_whole(scope, z, others, forward).map(lambda part: scope.slice(part, [last], [0], [length // 2 + 1]))
    # Each term counts for its mirror image too, unless it is its own.
    has_mirror = scope.range(0, scope.dim(z.real, last)) * 2 % scope.maximum(length, 1) > 0
    weights = per_channel(scope, scope.cast(has_mirror, z.real.dtype) + 1, z.real.rank, last)
    signal = _transform(scope, z.map(lambda part: part * weights), last, length, length, forward)
    return _normalised(operator, scope, signal, [length, *(scope.dim(z.real, axis) for axis in others)]).real


def _windows(scope: Scope, size: Size, length: int, step: int) -> Value:
    """The places in each whole window along an axis of that size, a row for each window."""
    return scope.unsqueeze(scope.range(0, size - (length - 1), step), [1]) + scope.range(0, length)


@register("stft", limits=FFT_LIMIT, needs={"n_fft": POSITIVE, "hop_length": POSITIVE})
def stft_op(operator: Operator, scope: Scope) -> Complex:
    (x, window), length = scope.inputs(operator, "X", "Window"), operator.attr("n_fft")
    frames = scope.Gather(x, _windows(scope, scope.dim(x, 1), length, operator.attr("hop_length")), axis=1)
    count = length // 2 + 1 if operator.attr("onesided") else length
    scale = math.sqrt(length) if operator.attr("normalized") else 1
    spectrum = _transform(scope, frames * (window / scale), 2, length, count, forward=True)
    return spectrum.map(lambda part: scope.transpose(part, [0, 2, 1]))


@register("frame", needs={"hop_length": POSITIVE})
def frame_op(operator: Operator, scope: Scope) -> Value:
    x, axis = scope.input(operator, "X"), operator.attr("axis")
    places = _windows(scope, scope.dim(x, axis), operator.attr("frame_length"), operator.attr("hop_length"))
    # Gathering whole frames and turning them lets the turn cancel against that of a transform.
    return scope.Gather(x, places) if axis == 0 else scope.move_axis(scope.Gather(x, places, axis=x.rank - 1), -1, -2)


@register("overlap_add", needs={"X": MATRICES, "hop_length": POSITIVE})
def overlap_add_op(operator: Operator, scope: Scope) -> Value:
    x, hop, is_leading = scope.input(operator, "X"), operator.attr("hop_length"), operator.attr("axis") == 0
    x = scope.transpose(x, [*range(2, x.rank), 1, 0]) if is_leading else x
    *batch, length, count = scope.dims(x)
    # Cut each frame into pieces of one hop. Lay the nth pieces end to end in row n, and shift that row by n hops,
    # which is what reading padded rows as shorter ones does. The sum of the rows is the signal.
    rows, pieces = scope.product(batch), (length + hop - 1) // hop
    x = scope.pad(scope.reshape(x, [rows, length, count]), [0, 0, 0], [0, pieces * hop - length, pieces])
    x = scope.transpose(scope.reshape(x, [rows, pieces, hop, count + pieces]), [0, 1, 3, 2])
    width = (count + pieces - 1) * hop
    x = scope.slice(scope.reshape(x, [rows, pieces * (width + hop)]), [1], [0], [pieces * width])
    total = (count - 1) * hop + length
    signal = scope.slice(scope.reduce("ReduceSum", scope.reshape(x, [rows, pieces, width]), [1]), [1], [0], [total])
    signal = scope.reshape(signal, [*batch, total])
    return scope.move_axis(signal, -1, 0) if is_leading else signal
