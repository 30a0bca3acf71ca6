"""The other converters and runtimes, in the environments that `make benchmark` sets up."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path

from extras.benchmarks.commands import Command, run
from fluid.program import Program
from fluid.read import hashes


@dataclass(frozen=True)
class Rivals:
    folder: Path

    @property
    def paddle2(self) -> Path:
        """The Python with Paddle 2.6 and Paddle2ONNX 1, for protobuf programs. onnxslim and p2o are beside it."""
        return self.folder / "paddle2" / "bin" / "python"

    @property
    def paddle3(self) -> Path:
        """The Python with Paddle 3 and Paddle2ONNX 2, for PIR."""
        return self.folder / "paddle3" / "bin" / "python"

    @property
    def packages(self) -> Path:
        """Those that hold trained models."""
        return self.folder / "packages"

    @property
    def kept(self) -> Path:
        """What Paddle and Paddle2ONNX made in earlier runs. Our own files are always made anew."""
        return self.folder / "kept"

    def check(self) -> None:
        """A rival that cannot start must not count as one that refuses every model."""
        for python, modules in ((self.paddle2, "paddle, paddle2onnx, onnxslim"), (self.paddle3, "paddle, paddle2onnx")):
            if (
                not python.exists()
                or subprocess.run([python, "-c", f"import {modules}"], capture_output=True).returncode
            ):
                raise SystemExit(f"{python} cannot import {modules}. Remove {self.folder}, and run `make benchmark`.")
        self.kept.mkdir(exist_ok=True)

    def paddle2onnx(self, program: Program, target: Path) -> Command:
        python = self.paddle3 if program.format == "pir" else self.paddle2
        files = ["--model_dir", str(program.path.parent), "--model_filename", program.path.name]
        if program.params_path:
            files += ["--params_filename", program.params_path.name]
        return [python.with_name("paddle2onnx"), *files, "--save_file", target, "--opset_version", "17"]

    def p2o(self, program: Program, target: Path) -> Command:
        return [self.paddle2.with_name("p2o"), program.path, str(program.params_path), target]

    def slimmed_export(self, program: Program, scratch: Path) -> Path | None:
        """Paddle2ONNX's file, after onnxslim unless that fails. None if Paddle2ONNX refuses the model."""
        name = "-".join(digest[:16] for digest in hashes.of_model(program).values())
        target = self.kept / f"{name}.onnx"
        if not target.exists():
            exported = scratch / f"{name}.onnx"
            if run(self.paddle2onnx(program, exported), scratch) is None or not exported.exists():
                return None
            if run([self.paddle2.with_name("onnxslim"), exported, target], scratch) is None:
                return exported
        return target
