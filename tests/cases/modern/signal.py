"""Complex tensors, Fourier transforms and frames."""

import paddle
from paddle import fft, signal

from tests.harness import case, floats, given, weight

PAIRS = floats((2, 3), 4, 2)


def as_pairs(*tensors):
    return [paddle.as_real(z) for z in tensors]


@case(pairs=PAIRS, x=floats(4))
def parts(pairs, x):
    z = paddle.as_complex(pairs)
    made = as_pairs(z.conj(), paddle.complex(pairs[..., 0], x), x.astype("complex64"), z.astype("complex128"))
    return [z.real(), z.imag(), z.abs(), z.angle(), x.angle(), x.conj(), z.astype("float32"), paddle.shape(z), *made]


@case(pairs=given([[0.0, 0.0], [-1.0, 0.0], [0.0, -2.0], [3.0, 0.0]]))
def angles_on_the_axes(pairs):
    return paddle.as_complex(pairs).angle()


@case(pairs=PAIRS, x=floats(4, low=1))
def arithmetic(pairs, x):
    z, w = paddle.as_complex(pairs), paddle.complex(x, x.flip(0))
    return as_pairs(
        z + w, z - w, z * w, z * z, z / w, z * 2 + 1, z.exp(), paddle.matmul(z, z, transpose_y=True), z.sum(0)
    )


@case(pairs=PAIRS, x=floats(4, low=1), only="3")
def arithmetic_with_reals(pairs, x):
    z = paddle.as_complex(pairs)
    return as_pairs(z * x, x + z, z / x, z * 1j, z**2, z.square(), paddle.polar(x, x), z + paddle.ones_like(z))


@case(pairs=PAIRS, only="3")
def mixing_channels(pairs):
    return as_pairs(paddle.einsum("bi,io->bo", paddle.as_complex(pairs), paddle.as_complex(weight(4, 3, 2))))


@case(pairs=PAIRS, only="3")
def rearranging(pairs):
    z = paddle.as_complex(pairs)
    return as_pairs(
        z.reshape([-1, 2]),
        z.transpose([1, 0]),
        z[:, 1:3],
        z[0],
        z.unsqueeze(1),
        paddle.concat([z, z.conj()], 1),
        paddle.stack([z, z]),
        *paddle.unbind(z[:, :2], 1),
        z.mean(1),
        z.flip(0),
        z.roll(1, 1),
        paddle.static.setitem(z, (slice(None), slice(0, 2)), z[:, 2:]),
    )


@case(pairs=PAIRS, only="3", refused="complex")
def unsupported_function(pairs):
    return as_pairs(paddle.asin(paddle.as_complex(pairs)))


for name, sizes in (("fixed", (6, 5)), ("dynamic", ((4, 7), (8, 5)))):

    @case(x=floats(2, *sizes), name=f"real_transforms_{name}")
    def real_transforms(x):
        spectra = fft.rfft(x), fft.rfft(x, axis=1, norm="ortho"), fft.rfft2(x, norm="forward"), fft.ihfft(x), fft.fft(x)
        return as_pairs(*spectra, fft.ifft2(x))

    @case(pairs=floats(2, *sizes, 2), name=f"complex_transforms_{name}")
    def complex_transforms(pairs):
        z = paddle.as_complex(pairs)
        spectra = as_pairs(fft.fft(z), fft.ifft(z, axis=1), fft.fftn(z, norm="ortho"))
        return [fft.irfft(z), fft.irfft2(z, norm="ortho"), fft.hfft(z, axis=1), *spectra]


@case(x=floats((2, 3), 10, dtype="float64"))
def given_lengths(x):
    spectrum = fft.rfft(x)
    return (
        fft.irfft(spectrum, 11),
        fft.irfft(spectrum, 6),
        *as_pairs(fft.rfft(x, 16), fft.rfft(x, 7), fft.fftshift(spectrum, 1)),
    )


@case(x=floats((2, 3), 8))
def phases(x):
    return fft.rfft(x).angle()


@case(x=floats((2, 3), (11, 16)))
def frames(x):
    leading, trailing = signal.frame(x.T, 4, 3, axis=0), signal.frame(x, 5, 2)
    return (
        leading,
        trailing,
        signal.frame(x[0], 3, 3),
        signal.frame(x[0], 3, 1, axis=0),
        signal.overlap_add(leading, 3, axis=0),
        signal.overlap_add(trailing, 2),
        signal.overlap_add(trailing[0], 5),
    )


@case(x=floats((2, 1), (40, 57)))
def short_time_transforms(x):
    return as_pairs(signal.stft(x, 16, 4, 12), signal.stft(x, 8, center=False, normalized=True, onesided=False))


@case(x=floats(2, 40))
def there_and_back(x):
    return signal.istft(signal.stft(x, 16, 4), 16, 4)


@case(x=floats((2, 1), 40), only="3")
def in_one_operator(x):
    return as_pairs(*(paddle._C_ops.stft(x, weight(8), 8, 3, flag, True) for flag in (True, False)))


@case(pairs=PAIRS, only="3")
def elementary_functions(pairs):
    z = paddle.as_complex(pairs)
    names = [
        "exp",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sqrt",
        "reciprocal",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ]
    return [*as_pairs(*(getattr(paddle, name)(z) for name in names)), z == z.conj(), z.isfinite(), z.all()]


@case(pairs=given([[3e30, 4e30], [3e-30, -4e-30], [float("inf"), float("nan")]]))
def sizes_whose_squares_overflow(pairs):
    return paddle.as_complex(pairs).abs().log()


EXTREMES = [0.0, 1.0, -100.0, float("inf"), -float("inf"), float("nan")]


@case(pairs=given([[real, imag] for real in EXTREMES for imag in EXTREMES]), only="3")
def functions_at_infinities(pairs):
    names = ["exp", "expm1", "log", "sqrt", "reciprocal", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    return as_pairs(*(getattr(paddle, name)(paddle.as_complex(pairs)) for name in names))


@case(a=floats((2, 3), 4, low=-1, high=1), n=given([3], [0]), jit=True, only="3")
def complex_in_a_loop(a, n):
    start = z = paddle.complex(a, a.flip(1))
    for _ in range(n[0]):
        z = z * z * 0.5 + start
    return paddle.as_real(z)


@case(a=floats((2, 3), 4), n=given([3], [0]), jit=True, only="3")
def complex_in_a_branch(a, n):
    z = paddle.complex(a, a.flip(1))
    z = z * z if n[0] > 0 else z.conj()
    return paddle.as_real(z)
