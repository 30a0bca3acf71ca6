"""The time and memory that a conversion takes, as a whole process."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np

from extras.benchmarks.converters import ROOT, Peers, median_costs, our_command

MAKE = Path(__file__).with_name("make_model.py")


def _made(python: str | Path, kind: str, size: int, folder: Path) -> Path:
    if not folder.exists():
        subprocess.run([python, MAKE, kind, str(size), folder], check=True, capture_output=True)
    return folder


def resnet(peers: Peers, scratch: Path) -> None:
    print("| ResNet-50 | Ours | Paddle2ONNX | Speed-up | Our peak memory | Paddle2ONNX's |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for program, release in (("model.pdmodel", "1.3.1"), ("model.json", "2.1.0")):
        folder, target = (
            _made(peers.python_for(program), "resnet", 50, scratch / f"resnet_{release}"),
            scratch / "resnet.onnx",
        )
        commands = {
            "ours": our_command(folder, target),
            "peer": peers.command(folder, program, "model.pdiparams", target),
        }
        ours, peer = median_costs(commands, scratch, 7).values()
        print(
            f"| `{program}`, beside {release} | {ours.seconds:.2f} s | {peer.seconds:.2f} s | "
            f"{peer.seconds / ours.seconds:.1f} | {ours.megabytes:.0f} MB | {peer.megabytes:.0f} MB |"
        )
    folder = scratch / "resnet_2.1.0"
    commands = {
        "`--help`": [sys.executable, ROOT / "convert.py", "--help"],
        "`inspect` of ResNet-50": [
            sys.executable,
            "-c",
            f"import sys; sys.path[0] = {str(ROOT)!r}; import fluid_onnx.__main__",
            "inspect",
            folder,
        ],
    }
    print(
        "\n"
        + "; ".join(f"{name}: {cost.seconds:.2f} s" for name, cost in median_costs(commands, scratch, 5).items())
        + "\n"
    )


def large_model(scratch: Path) -> None:
    _large(_made(sys.executable, "wide", 10, scratch / "float32"), scratch)
    _large(_made(sys.executable, "bfloat16", 24, scratch / "bfloat16"), scratch)


def _large(folder: Path, scratch: Path) -> None:
    import onnxruntime

    target = scratch / "large.onnx"
    tiny = _made(sys.executable, "deep", 4, scratch / "deep_4")
    commands = {
        "ours": our_command(folder, target),
        "cp": ["cp", "--reflink=never", folder / "model.pdiparams", scratch / "large.copy"],
        "start-up": our_command(tiny, scratch / "tiny.onnx"),
    }
    ours, copy, start = median_costs(commands, scratch, 5).values()
    with np.load(folder / "reference.npz") as reference:
        (got,) = onnxruntime.InferenceSession(str(target)).run(None, {"x": reference["x"]})
        error = np.abs(got - reference["y"]).max() / np.abs(reference["y"]).max()
    gigabytes = (folder / "model.pdiparams").stat().st_size / 1e9
    print(
        f"{gigabytes:.2f} GB model in {folder.name}: {ours.seconds:.2f} s and {ours.megabytes:.0f} MB; "
        f"cp {copy.seconds:.2f} s, start-up {start.seconds:.2f} s; "
        f"relative error against Paddle {error:.1g}\n"
    )
    for written in (scratch / "large.copy", scratch / "large.onnx.data"):
        written.unlink()


def long_programs(scratch: Path) -> None:
    commands = {
        str(count): our_command(_made(sys.executable, "deep", count, scratch / f"deep_{count}"), scratch / "deep.onnx")
        for count in (2000, 20000)
    }
    small, large = (cost.seconds for cost in median_costs(commands, scratch, 3).values())
    print(f"2,000 operators: {small:.2f} s; 20,000: {large:.2f} s; ratio {large / small:.1f}\n")
