"""An environment with the Paddle of a model's era: made once, and kept in the user's cache."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fluid.errors import FluidOnnxError
from fluid.program import Program
from fluid.run.reference import python_in

CACHE_VARIABLE = "FLUID_ONNX_CACHE"
_DISTRIBUTIONS = ("paddlepaddle", "paddlepaddle-gpu")
_LINES_OF_A_FAILURE = 6


class SetupError(FluidOnnxError):
    """The environment could not be made."""


@dataclass(frozen=True)
class Era:
    paddle: str  # its last release, which reads all that the earlier ones wrote
    pythons: tuple[str, ...]  # those that it has wheels for, the one to download first
    companions: tuple[str, ...]  # what it needs and does not say

    @property
    def packages(self) -> list[str]:
        return [f"paddlepaddle=={self.paddle}", *self.companions]


ERAS = {
    # Later releases of OpenCV have no wheels for this Python, and take an hour to build.
    1: Era("1.8.5", ("3.7",), ("protobuf<3.21", "opencv-python<4.3")),
    2: Era("2.6.2", ("3.11", "3.10", "3.12"), ("setuptools",)),
    3: Era("3.3.1", ("3.11", "3.10", "3.12", "3.13"), ("setuptools",)),
}


def era_of(program: Program) -> Era:
    return ERAS[min(max(program.release[0], min(ERAS)), max(ERAS))]


def python_for(program: Program, announce: Callable[[str], None]) -> str:
    """An interpreter whose Paddle suits the model. `announce` is told of a download before it starts."""
    era = era_of(program)
    if _installed_paddle_suits(program):
        return sys.executable
    folder = cache_folder() / f"paddle-{era.paddle}"
    if not os.path.exists(python_in(folder)):
        try:
            _make(era, folder, announce)
        except OSError as error:
            raise SetupError(
                f"{folder}: cannot make an environment there: {error.strerror}. Set {CACHE_VARIABLE} to another folder."
            ) from None
    return python_in(folder)


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(os.environ.get(CACHE_VARIABLE) or Path(shared, "fluid-onnx")).absolute()


def _installed_paddle_suits(program: Program) -> bool:
    found = (each for name in _DISTRIBUTIONS for each in importlib.metadata.distributions(name=name))
    releases = (tuple(map(int, each.version.split(".")[:2])) for each in found)
    return any(release[0] == program.release[0] and release >= program.release[:2] for release in releases)


def _make(era: Era, folder: Path, announce: Callable[[str], None]) -> None:
    """Under another name until it is whole, so that an interrupted download is never taken for an environment."""
    ways = _ways_to_make(era)
    if not ways:
        raise SetupError(
            f"Paddle {era.paddle} needs Python {era.pythons[0]}, which --paddle auto fetches with uv or micromamba. "
            "Install one of them, as with: pip install uv"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for way in ways:
        announce(f"Downloading {way.downloads} with {way.tool} into {folder}. It takes about 1 GB, and is done once.")
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            draft = Path(scratch, "environment")
            if failure := _run_all(way.commands(draft)):
                failures.append(f"{way.tool} said:\n{failure}")
                continue
            if not os.path.exists(python_in(folder)):  # or another process was faster
                shutil.rmtree(folder, ignore_errors=True)  # One whose Python has gone is of no use.
                draft.rename(folder)
            return
    advice = "Check the network, or give --paddle_python an interpreter that has this Paddle."
    raise SetupError("\n".join([f"Paddle {era.paddle} could not be installed. {advice}", *failures]))


@dataclass(frozen=True)
class _Way:
    tool: str
    downloads: str  # in words
    commands: Callable[[Path], list[list[str]]]  # given the environment's folder


def _ways_to_make(era: Era) -> list[_Way]:
    """Those that this machine has, the one that downloads least first."""
    version = era.pythons[0]
    packages = f"{', '.join(era.packages)} and what they require"
    with_python = f"Python {version}, {packages}"

    def pip(folder: Path) -> list[str]:
        return [python_in(folder), "-m", "pip", "install", "--prefer-binary", *era.packages]

    def by_venv(folder: Path) -> list[list[str]]:
        return [[sys.executable, "-m", "venv", str(folder)], pip(folder)]

    def by_uv(folder: Path) -> list[list[str]]:
        return [["uv", "venv", "--no-project", "--seed", "--python", version, str(folder)], pip(folder)]

    def by_micromamba(folder: Path) -> list[list[str]]:
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = ["micromamba", "create", "--yes", "--prefix", str(folder), *channel, f"python={version}", "pip"]
        return [create, pip(folder)]

    ways = []
    if "{}.{}".format(*sys.version_info) in era.pythons:
        ways.append(_Way("pip", packages, by_venv))
    if shutil.which("uv"):
        ways.append(_Way("uv", with_python, by_uv))
    if shutil.which("micromamba"):
        ways.append(_Way("micromamba", with_python, by_micromamba))
    return ways


def _run_all(commands: Sequence[list[str]]) -> str | None:
    """Return the last words of the first command that fails."""
    for command in commands:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        if done.returncode:
            return "\n".join(done.stdout.strip().splitlines()[-_LINES_OF_A_FAILURE:]) or f"status {done.returncode}"
    return None
