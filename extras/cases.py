"""Models with Paddle's recorded outputs, on which runtimes and converters are compared.

A case is a folder with `model/` (as Paddle saved it), `case.json` (with a `title` for tables) and `run0.npz`,
`run1.npz`, ... (arrays `in:<name>`, and Paddle's outputs as `out:<position>`). `networks.py` writes them.
"""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]
TOLERANCE = 1e-4


class Run(NamedTuple):
    feed: Arrays
    expected: list[np.ndarray]


@dataclass(frozen=True)
class Case:
    folder: Path
    facts: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        return self.facts.get("title", self.name)

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def accepts(self, got: np.ndarray, expected: np.ndarray) -> bool:
        """Its facts may give another `tolerance`, and the share of `outliers` that may pass it."""
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            return False
        if expected.dtype.kind != "f" or not expected.size:
            return np.array_equal(got, expected)
        are_detections = expected.ndim == 2 and expected.shape[1] == 6 and len(expected) >= 4
        largest = np.abs(expected.astype(np.float64)).max(axis=0 if are_detections else None)
        is_near = np.abs(got.astype(np.float64) - expected) <= largest * self.facts.get("tolerance", TOLERANCE)
        return bool(np.mean(~is_near) <= self.facts.get("outliers", 0))

    def runs(self) -> list[Run]:
        return [_read_run(path) for path in sorted(self.folder.glob("run*.npz"))]


def _read_run(path: Path) -> Run:
    with np.load(path) as arrays:
        feed = {key.removeprefix("in:"): arrays[key] for key in arrays if key.startswith("in:")}
        return Run(feed, [arrays[f"out:{position}"] for position in range(len(arrays) - len(feed))])


def find_cases(folder: Path) -> list[Case]:
    paths = sorted(folder.resolve().rglob("case.json"))
    return [Case(path.parent, json.loads(path.read_text())) for path in paths]


def build_cases(folder: Path) -> list[Case]:
    """In a process of its own, so that Paddle takes no part in what is measured."""
    script = Path(__file__).with_name("networks.py")
    built = subprocess.run([sys.executable, script, folder], capture_output=True, text=True)
    if built.returncode:
        raise SystemExit(f"{script} failed:\n{built.stderr}")
    return find_cases(folder)


def matches(got: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return largest_error(got, expected) <= TOLERANCE


def largest_error(got: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """An export may have more outputs than Paddle: the offsets of sequences come last."""
    if len(got) < len(expected):
        return np.inf
    return max(_relative_error(ours, theirs) for ours, theirs in zip(got, expected, strict=False))


def _relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    """As a share of the largest value. Another shape, another integer or a NaN is infinitely wrong."""
    if np.array_equal(got, expected):
        return 0.0
    if got.shape != expected.shape or expected.dtype.kind != "f" or np.isnan(got).any():
        return np.inf
    largest = max(float(np.abs(expected).max()), np.finfo(np.float32).tiny)
    return float(np.abs(got.astype(np.float64) - expected).max() / largest)
