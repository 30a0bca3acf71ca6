"""What running a command costs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
Command = Sequence[str | Path]

# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss * 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def our_command(model: Path, target: Path) -> Command:
    return [sys.executable, ROOT / "convert.py", "--fluid_model", model, "--onnx_model", target]


def run(command: Command, scratch: Path) -> Cost | None:
    """None if it fails. Paddle2ONNX 2.1.0 leaves files where it runs, and tries to install packages."""
    environment = dict(os.environ, PIP_NO_INDEX="1")
    if environment.pop("PYTHONDONTWRITEBYTECODE", None):  # a user's Python does not compile its modules in every run
        environment["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    said = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command], cwd=scratch, env=environment)
    status, seconds, memory = said.split()
    return None if int(status) else Cost(float(seconds), int(memory) / 1e6)


def median_costs(commands: Mapping[str, Command], scratch: Path, rounds: int) -> dict[str, Cost]:
    """Run the commands in turn, after a round that only warms the caches. None finds an earlier output."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            for earlier in scratch.glob("*.onnx*"):
                earlier.unlink()
            cost = run(command, scratch)
            if cost is None:
                raise SystemExit(f"This failed: {' '.join(map(str, command))}")
            costs[name].append(cost)
    return {name: Cost(*map(statistics.median, zip(*each[1:], strict=True))) for name, each in costs.items()}
