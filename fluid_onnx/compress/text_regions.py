"""The boxes in a map of text, such as PP-OCR's detectors give."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32

LEAST_SHARE = 0.3  # for a pixel to count as text, as in PaddleOCR
LEAST_SIDE = 3  # pixels


def boxes_in(shares: np.ndarray) -> np.ndarray:
    """A detection for each connected region: the class 0, its mean share, and its left, top, right and bottom."""
    edges = np.diff(shares > LEAST_SHARE, axis=1, prepend=False, append=False)
    lines, columns = np.nonzero(edges)
    lines, starts, ends = lines[::2], columns[::2], columns[1::2]  # of each run of text in a line of pixels
    sums = np.pad(shares.cumsum(1, dtype=np.float64), [(0, 0), (1, 0)])
    totals = sums[lines, ends] - sums[lines, starts]
    regions = _regions(lines, starts, ends, shares.shape[1])
    order = np.argsort(regions, kind="stable")
    boxes = []
    for runs in np.split(order, np.flatnonzero(np.diff(regions[order])) + 1) if len(order) else ():
        left, top, right, bottom = starts[runs].min(), lines[runs].min(), ends[runs].max(), lines[runs].max() + 1
        if min(right - left, bottom - top) >= LEAST_SIDE:
            boxes.append([0, totals[runs].sum() / (ends[runs] - starts[runs]).sum(), left, top, right, bottom])
    return np.array(boxes, FLOAT32).reshape(-1, 6)


def _regions(lines: np.ndarray, starts: np.ndarray, ends: np.ndarray, width: int) -> np.ndarray:
    """For each run, one run of its region."""
    parents = list(range(len(lines)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    # Counted along the lines, laid end to end, the runs that touch one from above lie side by side.
    stride = width + 2
    firsts = np.searchsorted(lines * stride + ends, (lines - 1) * stride + starts, "left")
    lasts = np.searchsorted(lines * stride + starts, (lines - 1) * stride + ends, "right")
    for run, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist(), strict=True)):
        for above in range(first, last):
            parents[root(above)] = root(run)
    return np.array([root(run) for run in range(len(lines))], np.int64)
