"""Call Paddle's public functions with unusual, legal arguments, and compare each export. See docs/testing.md."""

from tests.sweep.arguments import each, edges, exact, index, mask, tensor
from tests.sweep.calls import ALL, COMPLEX, FLOATS, INTEGERS, REAL, PaddleBug, call

__all__ = [
    "ALL",
    "COMPLEX",
    "FLOATS",
    "INTEGERS",
    "REAL",
    "PaddleBug",
    "call",
    "each",
    "edges",
    "exact",
    "index",
    "mask",
    "tensor",
]
