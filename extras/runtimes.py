"""Convert cases for each target, run them there, and print the table of docs/runtimes.md.

    python extras/runtimes.py [FOLDER ...] [--targets NAME ...]

Without a folder, the cases are the networks of networks.py. It exits with 1 if a file is wrong or does not run.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import fluid_onnx
from extras.cases import Case, build_cases, find_cases
from fluid.run.worker import WorkerError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.targets import TARGETS
from fluid_onnx.validation.obstacles import plain_cause

TIMEOUT = 300
MATCHES, REFUSED, WRONG, STOPS = VERDICTS = ("Match Paddle", "Refused", "Wrong", "Do not load or run")
OPERATOR_PREFIX = "op_"  # of a case that tests a few operators, and is no whole model


def judge(case: Case, target: str, runtime: Runtime, path: Path) -> tuple[str, str]:
    """The verdict, and its cause."""
    try:
        result = fluid_onnx.convert(case.model, path, target=target)
    except fluid_onnx.UnsupportedError as error:
        return REFUSED, " ".join(str(error).partition(": ")[2].split())
    for number, (feed, expected) in enumerate(case.runs()):
        try:
            outputs = runtime.run(path, {each.name: feed[each.name] for each in result.inputs})
        except WorkerError as error:
            return STOPS, plain_cause(error)
        for output, want in zip(result.outputs, expected, strict=False):
            got = outputs[output.name]
            is_bare = not runtime.backend.describes_empty_tensors and got.size == want.size == 0
            if not is_bare and not case.accepts(got, want):
                return WRONG, f"{output.name}, in run {number}"
    return MATCHES, ""


def measure(cases: list[Case], target: str) -> tuple[str, bool]:
    """The target's row of the table, and whether every file that was written is right."""
    verdicts = {}
    with tempfile.TemporaryDirectory() as scratch, Runtime(TARGETS[target].backend, TIMEOUT) as runtime:
        place = f"{runtime.name} {runtime.version()}"
        for case in cases:
            verdict, cause = judge(case, target, runtime, Path(scratch, "model.onnx"))
            verdicts[case.name] = verdict
            if verdict != MATCHES:
                print(f"{target}: {verdict.upper()} {case.name}: {cause}", file=sys.stderr, flush=True)
    counts = Counter(verdicts.values())
    models = [verdict for name, verdict in verdicts.items() if not name.startswith(OPERATOR_PREFIX)]
    cells = [
        f"`{target}`",
        place,
        *(counts[verdict] for verdict in VERDICTS),
        f"{models.count(MATCHES)} of {len(models)}",
    ]
    return row(cells), not counts[WRONG] and not counts[STOPS]


def row(cells: list[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help="of cases: see cases.py")
    parser.add_argument("--targets", nargs="+", default=list(TARGETS), choices=TARGETS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(os.cpu_count()) as pool:
        cases = [case for folder in options.folders for case in find_cases(folder)]
        if options.folders and not cases:
            parser.error("the folders hold no case")
        results = list(pool.map(partial(measure, cases or build_cases(Path(scratch))), options.targets))
    print(row(["`--target`", "Run in", *VERDICTS, "Whole models that match"]))
    print(row(["---", "---", *["---:"] * (len(VERDICTS) + 1)]))
    print(*(line for line, _ in results), sep="\n")
    return int(not all(is_right for _, is_right in results))


if __name__ == "__main__":
    sys.exit(main())
