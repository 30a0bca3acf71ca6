"""python -m tests.sweep: run the tables, and exit with 1 if anything is wrong or broken."""

import argparse
import gc
import importlib
import os
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import cache
from importlib import metadata

from tests.harness.inputs import seeded
from tests.sweep.calls import load_calls, missing_functions
from tests.sweep.isolation import judge_all
from tests.sweep.judging import FAULTS, PADDLE_BUG, PADDLE_STOPS, REFUSED, VERDICTS
from tests.sweep.trials import trials_of


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.sweep", description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="tables or functions, as whole regular expressions: linalg 'F.*pool.d'"
    )
    parser.add_argument("-k", default="", metavar="TEXT", help="only the trials whose description has this text")
    parser.add_argument("-j", type=int, default=min(os.cpu_count() or 1, 8), metavar="N", help="processes")
    parser.add_argument("-v", action="store_true", help="list every run that is not ok, and why Paddle stops")
    parser.add_argument("--sample", type=int, metavar="N", help="only so many trials, drawn by --seed")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--exhaustive", action="store_true", help="every combination, dtype and size together")
    parser.add_argument("--missing", action="store_true", help="list the functions that no table has, and stop")
    return parser.parse_args()


def choose_trials(arguments):
    pattern = re.compile("|".join(arguments.filters) or ".*")
    calls = [call for call in load_calls() if pattern.fullmatch(call.name) or pattern.fullmatch(call.table)]
    trials = [trial for call in calls for trial in trials_of(call, arguments.exhaustive) if arguments.k in str(trial)]
    if arguments.sample:
        chosen = seeded(arguments.seed).permutation(len(trials))[: arguments.sample]
        return [trials[position] for position in sorted(chosen)]
    return trials


def print_findings(trial, findings, is_verbose):
    """Print each fault. Briefly, that is the first of each verdict, with the number of its like."""
    for verdict in (*FAULTS, REFUSED, PADDLE_BUG, PADDLE_STOPS) if is_verbose else FAULTS:
        alike = [finding for finding in findings if finding.verdict == verdict]
        for finding in alike if is_verbose else alike[:1]:
            print(f"{verdict}: {trial} [{finding.where}] ({len(alike)} runs)\n    {finding.detail}", flush=True)


def print_reasons(title, functions_by_reason):
    print(f"\n{title}:")
    for reason, functions in sorted(functions_by_reason.items()):
        print(f"  {reason}\n      {' '.join(sorted(functions))}")


def sweep(trials, arguments):
    """Return how many trials have each verdict."""
    counts = Counter()
    reasons = {REFUSED: defaultdict(set), PADDLE_BUG: defaultdict(set)}
    answered = set()
    for trial, findings in judge_all(trials, arguments.j):
        print_findings(trial, findings, arguments.v)
        verdict = min((finding.verdict for finding in findings), key=VERDICTS.index)
        counts[verdict] += 1
        if verdict != PADDLE_STOPS:
            answered.add(id(trial.call))
        for finding in findings:
            if finding.verdict in reasons:
                reason = re.sub(r"^\w+Error: | \(number [^)]*\)", "", finding.detail)
                reasons[finding.verdict][reason[:160]].add(trial.call.name)
    for verdict, functions_by_reason in reasons.items():
        print_reasons(verdict, functions_by_reason)
    idle = {trial.call.name for trial in trials if id(trial.call) not in answered and not trial.call.is_derived}
    print(f"\nRows that Paddle never answered: {' '.join(sorted(idle)) or 'none'}")
    return counts


def prepare_for_children():
    """Do once what each child, or each conversion, would do again."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    importlib.import_module("onnxruntime")
    importlib.import_module("fluid_onnx.ops")
    metadata.entry_points = cache(metadata.entry_points)  # the search for plug-ins is half of a small conversion
    gc.freeze()  # or each child's collector copies all of Paddle's objects


def main():
    arguments = parse_arguments()
    if arguments.missing:
        print(*missing_functions())
        return 0
    started = time.monotonic()
    trials = choose_trials(arguments)
    if not trials:
        return "No trial matches."
    prepare_for_children()
    with tempfile.TemporaryDirectory() as tempfile.tempdir:  # a child that crashes leaves its files behind
        counts = sweep(trials, arguments)
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
    print(f"\n{len(trials)} models in {time.monotonic() - started:.0f} s: {summary}")
    return int(any(counts[verdict] for verdict in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
