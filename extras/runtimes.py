"""Run a network of each kind in every runtime, and in float16. Print what fails, and the counts.

    python extras/runtimes.py [--old_python PYTHON] [--table]

The networks are those of networks.py. This needs the extras `validate`, `openvino` and `opencv`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from extras.cases import Arrays, Case, build_cases, find_cases, largest_error
from extras.runtime_bench import OLD, Bench, Verdict, op_types, with_true_halves
from fluid_onnx import FluidOnnxError

HALF_TOLERANCE = 2e-2
FAILED = "fails"


class Trial:
    """The checks of one case."""

    def __init__(self, case: Case, bench: Bench) -> None:
        self.case = case
        self.bench = bench
        self.runs = case.runs()

    @cached_property
    def default(self) -> Path:
        return self.bench.export(self.case, "default")

    def fixed(self, feed: Arrays) -> Path:
        shapes = {name: array.shape for name, array in feed.items() if ".lod" not in name}
        return self.bench.export(self.case, "fixed", input_shape=shapes)

    def with_fixed_shapes(self, runtime: str) -> Verdict:
        for run in self.runs:
            verdict = self.bench.judge(runtime, self.fixed(run.feed), [run])
            if not verdict.passed:
                break
        return verdict

    def onnxruntime(self) -> Verdict:
        return self.bench.judge("onnxruntime", self.default, self.runs)

    def old(self) -> Verdict:
        return self.bench.judge(OLD, self.default, self.runs)

    def openvino(self) -> Verdict:
        verdict = self.bench.judge("openvino", self.default, self.runs)
        if not verdict.passed and self.with_fixed_shapes("openvino").passed:
            return verdict._replace(brief=f"fixed shapes only ({verdict.brief})")
        return verdict

    def opencv(self) -> Verdict:
        return self.with_fixed_shapes("opencv")

    def folded(self) -> Verdict:
        count = op_types(self.fixed(self.runs[0].feed)).count("Shape")
        return Verdict(count == 0, f"{count} Shape nodes")

    def fp16(self) -> Verdict:
        path = self.bench.export(self.case, "fp16", fp16=True)
        error = max(
            largest_error(self.bench.run("onnxruntime", file, run.feed), run.expected)
            for file in (path, with_true_halves(path))
            for run in self.runs
        )
        size = path.stat().st_size / self.default.stat().st_size
        brief = f"{error:.0e}" if np.isfinite(error) else "other results"
        return Verdict(error <= HALF_TOLERANCE, f"{brief}, {size:.0%}")


# Each check, and what its count is called.
CHECKS: dict[str, tuple[Callable[[Trial], Verdict], str]] = {
    "onnxruntime": (Trial.onnxruntime, "Match in onnxruntime"),
    "old": (Trial.old, "Match in the old onnxruntime"),
    "openvino": (Trial.openvino, "Match in OpenVINO"),
    "opencv": (Trial.opencv, "Match in OpenCV, with fixed shapes"),
    "folded": (Trial.folded, "No `Shape` node, with fixed shapes"),
    "fp16": (Trial.fp16, f"`--fp16` within {HALF_TOLERANCE:g}"),
}

Verdicts = dict[str, Verdict]  # by check


def measure(case: Case, checks: list[str], bench: Bench) -> Verdicts:
    trial = Trial(case, bench)
    verdicts = {}
    for name in checks:
        check, _ = CHECKS[name]
        try:
            verdict = check(trial)
        except FluidOnnxError as error:
            verdict = Verdict(False, FAILED, " ".join(str(error).split()))
        if not verdict.passed:
            print(f"{case.name} {name}: {verdict.brief}  {verdict.detail}", flush=True)
        verdicts[name] = verdict
    return verdicts


def table(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def counts(results: list[Verdicts], checks: list[str]) -> str:
    rows = []
    for name in checks:
        _, title = CHECKS[name]
        if name == "fp16":
            running = sum(verdicts[name].brief != FAILED for verdicts in results)
            rows.append(["`--fp16` loads and runs", f"{running} of {len(results)}"])
        passing = sum(verdicts[name].passed for verdicts in results)
        rows.append([title, f"{passing} of {len(results)}"])
    return table(["Check", "Models"], rows)


def by_model(cases: list[Case], results: list[Verdicts], checks: list[str], bench: Bench) -> str:
    version = {name: runtime.version() for name, runtime in bench.runtimes.items()}
    headings = {
        "onnxruntime": f"onnxruntime {version['onnxruntime']}",
        "old": f"onnxruntime {bench.old.version()}" if bench.old else "",
        "openvino": f"OpenVINO {version['openvino']}",
        "opencv": f"OpenCV {version['opencv']}, fixed shapes",
        "fp16": "`--fp16`: error, size",
    }
    columns = [name for name in headings if name in checks]
    rows = [
        [case.title, *(verdicts[name].brief for name in columns)] for case, verdicts in zip(cases, results, strict=True)
    ]
    return table(["Network", *(headings[name] for name in columns)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="?", help="a folder of cases to run instead: see cases.py")
    parser.add_argument("--old_python", metavar="PYTHON", help="also run in the onnxruntime of this Python")
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    parser.add_argument("--table", action="store_true", help="also print the table of docs/runtimes.md")
    options = parser.parse_args()
    checks = [name for name in options.checks if name != "old" or options.old_python]
    with tempfile.TemporaryDirectory() as scratch, Bench(Path(scratch), options.old_python) as bench:
        cases = find_cases(options.cases) if options.cases else build_cases(Path(scratch, "cases"))
        if not cases:
            parser.error(f"{options.cases} holds no case")
        results = [measure(case, checks, bench) for case in cases]
        print(counts(results, checks))
        if options.table:
            print(by_model(cases, results, checks, bench))


if __name__ == "__main__":
    main()
