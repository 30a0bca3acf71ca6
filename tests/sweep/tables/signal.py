"""Fourier transforms."""

from tests.sweep import ALL, COMPLEX, call, each, tensor

MATRIX, CUBE = tensor("n", "m", plain=True), tensor("n", 2, "m", plain=True)
WAVES = tensor("n", "m+16", plain=True)
BOTH = each(False, True)
NORMS = each("backward", "ortho", "forward")
INPUTS = ("float32", "float64", "int32", *COMPLEX)


def transforms(suffix):
    return " ".join(f"fft.{kind}fft{suffix}" for kind in ("", "i", "r", "ir", "h", "ih"))


CALLS = [
    call(transforms(""), MATRIX, n=each(None, 1, 5), axis=each(0, -1), dtypes=INPUTS),
    call(transforms(""), tensor(2, 6, plain=True), n=each(None, 3, 9), norm=NORMS, dtypes=INPUTS),
    call(transforms("2"), CUBE, s=each(None, (3, 4)), axes=each((-2, -1), (2, 0)), norm="ortho", dtypes=INPUTS),
    call(transforms("n"), CUBE, axes=each(None, [1], [2, 0]), norm="forward", dtypes=INPUTS),
    call(transforms("n"), tensor(3, 2, 4, plain=True), s=each([2, 5], [4, 1, 3]), dtypes=INPUTS),
    call("fft.fftshift fft.ifftshift", MATRIX, axes=each(None, 0, [-1]), dtypes=ALL),
    call("fft.fftfreq fft.rfftfreq", each(1, 4, 5), d=each(1.0, 0.25), dtype=each(None, "float64")),
    call("signal.stft", WAVES, 8, hop_length=each(None, 3), center=BOTH, onesided=BOTH, normalized=BOTH, dtypes=INPUTS),
    call(
        "signal.stft",
        each(WAVES, tensor(20, plain=True)),
        each(7, 8),
        pad_mode=each("reflect", "constant"),
        dtypes=["float32"],
    ),
    call(
        "signal.istft",
        tensor("n", 5, "m+2", plain=True),
        8,
        hop_length=each(None, 3),
        center=BOTH,
        normalized=BOTH,
        length=each(None, 3),
        dtypes=COMPLEX,
    ),
    call("signal.istft", tensor(8, 4, plain=True), 8, onesided=False, return_complex=BOTH, dtypes=["complex64"]),
]
