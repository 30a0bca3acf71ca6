"""Recorded cases, on which the benchmarks and the table of runtimes are measured.

A case is a folder with `model/` (as Paddle saved it), `case.json` (`format`, `program`, `params`) and `run0.npz`,
`run1.npz`, ... (arrays `in:<name>`, and Paddle's outputs as `out:<position>`).
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Case:
    folder: Path
    facts: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def runs(self) -> list[tuple[Arrays, list[np.ndarray]]]:
        runs = []
        for path in sorted(self.folder.glob("run*.npz")):
            with np.load(path) as arrays:
                feed = {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}
                runs.append((feed, [arrays[f"out:{index}"] for index in range(len(arrays) - len(feed))]))
        return runs

    def matches(self, got: list[np.ndarray], want: list[np.ndarray]) -> bool:
        tolerance, outliers = self.facts.get("tolerance", TOLERANCE), self.facts.get("outliers", 0)
        shares = [relative_errors(ours, theirs) for ours, theirs in zip(got, want, strict=False)]
        return len(got) >= len(want) and all(np.mean(~(errors <= tolerance)) <= outliers for errors in shares)


def find_cases(folder: Path, pattern: str) -> list[Case]:
    paths = sorted(folder.resolve().rglob("case.json"), key=lambda path: path.parent.name)
    return [Case(path.parent, json.loads(path.read_text())) for path in paths if re.search(pattern, path.parent.name)]


def relative_errors(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Each error as a share of the largest value. Another shape, or another integer, is infinitely wrong."""
    if got.shape != want.shape:
        return np.array([np.inf])
    if want.size == 0:
        return np.zeros(1)
    if want.dtype.kind != "f":
        return np.where(got == want, 0, np.inf)
    return np.abs(got.astype(np.float64) - want) / max(float(np.abs(want).max()), 1e-30)
