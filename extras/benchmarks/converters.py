"""The command lines of the converters, and what running one costs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Peers:
    first: Path  # the Python with Paddle2ONNX 1.3.1, for protobuf programs
    second: Path  # with 2.1.0, for PIR

    def check(self) -> None:
        """A peer that cannot start must not count as one that refuses every model."""
        for python in (self.first, self.second):
            if subprocess.run([python, "-c", "import paddle, paddle2onnx"], capture_output=True).returncode:
                raise SystemExit(f"{python} cannot import paddle and paddle2onnx.")

    def python_for(self, program: str) -> Path:
        return self.second if program.endswith(".json") else self.first

    def command(self, folder: Path, program: str, params: str | None, target: Path) -> Command:
        files = ["--model_dir", folder, "--model_filename", program, *(["--params_filename", params] if params else [])]
        return [
            self.python_for(program).with_name("paddle2onnx"),
            *files,
            "--save_file",
            target,
            "--opset_version",
            "17",
        ]


def our_command(model: Path, target: Path) -> Command:
    return [sys.executable, ROOT / "convert.py", "--fluid_model", model, "--onnx_model", target]


def run(command: Command, scratch: Path) -> Cost | None:
    """None if it fails. Paddle2ONNX 2.1.0 leaves files where it runs, and tries to install packages."""
    environment = dict(os.environ, PIP_NO_INDEX="1")
    said = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command], cwd=scratch, env=environment)
    status, seconds, memory = said.split()
    return None if int(status) else Cost(float(seconds), int(memory) / 1e6)


def median_costs(commands: Mapping[str, Command], scratch: Path, rounds: int) -> dict[str, Cost]:
    """Run the commands in turn, after a round that only warms the caches."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            cost = run(command, scratch)
            if cost is None:
                raise SystemExit(f"This failed: {' '.join(map(str, command))}")
            costs[name].append(cost)
    return {name: Cost(*map(statistics.median, zip(*each[1:], strict=True))) for name, each in costs.items()}
