"""The time and memory that a conversion takes, as a whole process."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np

from extras.benchmarks.commands import median_costs, our_command
from extras.benchmarks.rivals import Rivals
from fluid.read.load import load_program

MAKE = Path(__file__).with_name("make_model.py")


def _made(python: str | Path, kind: str, size: int, folder: Path) -> Path:
    if not folder.exists():
        subprocess.run([python, MAKE, kind, str(size), folder], check=True, capture_output=True)
    return folder


def resnet(rivals: Rivals, scratch: Path) -> None:
    pir = load_program(_made(rivals.paddle3, "resnet", 50, rivals.kept / "resnet_pir"))
    protobuf = load_program(_made(rivals.paddle2, "resnet", 50, rivals.kept / "resnet_protobuf"))
    target = scratch / "resnet.onnx"
    quick = {
        "`model.json` | fluid-onnx": our_command(pir.path, target),
        "`model.json` | `p2o`": rivals.p2o(pir, target),
        "`model.pdmodel` | fluid-onnx": our_command(protobuf.path, target),
        "`model.pdiparams` | `cp`": ["cp", "--reflink=never", str(pir.params_path), target],
    }
    slow = {
        "`model.json` | Paddle2ONNX 2": rivals.paddle2onnx(pir, target),
        "`model.pdmodel` | Paddle2ONNX 1": rivals.paddle2onnx(protobuf, target),
    }
    costs = median_costs(quick, scratch, 11) | median_costs(slow, scratch, 3)
    print("| ResNet-50 | Through | Time | Peak memory |")
    print("| --- | --- | ---: | ---: |")
    for name, cost in sorted(costs.items(), key=lambda each: each[1].seconds):
        print(f"| {name} | {cost.seconds:.2f} s | {cost.megabytes:.0f} MB |")
    print()


def large_model(scratch: Path) -> None:
    _large(_made(sys.executable, "wide", 10, scratch / "float32"), scratch)
    _large(_made(sys.executable, "bfloat16", 24, scratch / "bfloat16"), scratch)


def _large(folder: Path, scratch: Path) -> None:
    import onnxruntime

    target = scratch / "large.onnx"
    tiny = _made(sys.executable, "deep", 4, scratch / "deep_4")
    commands = {
        "cp": ["cp", "--reflink=never", folder / "model.pdiparams", target],
        "start-up": our_command(tiny, target),
        "ours": our_command(folder, target),  # last, so that its file stays
    }
    copy, start, ours = median_costs(commands, scratch, 5).values()
    with np.load(folder / "reference.npz") as reference:
        (got,) = onnxruntime.InferenceSession(str(target)).run(None, {"x": reference["x"]})
        error = np.abs(got - reference["y"]).max() / np.abs(reference["y"]).max()
    gigabytes = (folder / "model.pdiparams").stat().st_size / 1e9
    print(
        f"{gigabytes:.2f} GB model in {folder.name}: {ours.seconds:.2f} s and {ours.megabytes:.0f} MB; "
        f"cp {copy.seconds:.2f} s, start-up {start.seconds:.2f} s; "
        f"relative error against Paddle {error:.1g}\n"
    )


def long_programs(scratch: Path) -> None:
    commands = {
        str(count): our_command(_made(sys.executable, "deep", count, scratch / f"deep_{count}"), scratch / "deep.onnx")
        for count in (2000, 20000)
    }
    small, large = (cost.seconds for cost in median_costs(commands, scratch, 3).values())
    print(f"2,000 operators: {small:.2f} s; 20,000: {large:.2f} s; ratio {large / small:.1f}\n")
