"""The forms of compression that a runtime computes rightly."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class IntegerKernels:
    """What its layers need in order to compute in 8 bits."""

    are_symmetric: bool  # activations are int8 with a zero point of 0, and not uint8 with any
    highest_weight: int
    round_their_results: bool  # and take a bias in int32. Then a layer has to pay for the change of type


# Without VNNI, x86 adds pairs of products in 16 bits. 2 x 255 x 64 just fits.
CPU_KERNELS = IntegerKernels(are_symmetric=False, highest_weight=64, round_their_results=True)


@dataclass(frozen=True)
class NarrowForms:
    integer_kernels: IntegerKernels | None = None
    widens_int8: bool = True  # it casts int8 weights to floats
    gathers_int8: bool = False  # and can look rows up before it does
