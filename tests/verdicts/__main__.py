"""Count validation's false alarms, misses and false blame. It fails unless the counts meet the promise."""

import argparse
import fnmatch
import functools
import sys
import tempfile
import textwrap
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from fluid.read.load import load_program
from fluid.run.environments import python_for
from tests.verdicts import counting
from tests.verdicts.counting import CAUGHT, FALSE_ALARM, FALSE_BLAME, HARMLESS, LISTED, LOSSY, MISSED, PASSED, UNJUDGED

LEAST_CAUGHT = 0.99
OUTCOMES = [PASSED, FALSE_ALARM, UNJUDGED, LOSSY, CAUGHT, LISTED, FALSE_BLAME, MISSED, HARMLESS]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.verdicts", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="searched for folders named `model` or `*.model`")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="of the cases' names")
    parser.add_argument("--precisions", nargs="+", default=list(counting.ROUNDING), choices=list(counting.ROUNDING))
    parser.add_argument("--no_faults", action="store_true", help="judge only the right exports")
    parser.add_argument("--seed", type=int, default=0, help="of the faults' places")
    args = parser.parse_args()

    counts = Counter()
    with ExitStack() as stack:
        started = functools.cache(lambda python: stack.enter_context(counting.RememberingPaddle(python)))
        for name, model in find_models(args.folders, args.only):
            print(name, file=sys.stderr, flush=True)
            paddle = started(python_for(load_program(model), print))
            paddle.answers.clear()
            with tempfile.TemporaryDirectory() as folder:
                options = {"with_faults": not args.no_faults, "seed": args.seed}
                for verdict in counting.verdicts_on(model, paddle, Path(folder), args.precisions, **options):
                    counts[verdict.precision, verdict.inputs, verdict.outcome] += 1
                    if verdict.detail:
                        print(f"{verdict.outcome}: {name}, {verdict.precision}, {verdict.inputs}, {verdict.fault}")
                        print(textwrap.indent(verdict.detail, "    "), flush=True)
    print_table(counts)
    return 0 if meets_the_promise(counts) else 1


def find_models(folders, patterns):
    found = (path for folder in folders for name in ("model", "*.model") for path in folder.rglob(name))
    for model in sorted(path for path in found if path.is_dir()):
        name = model.parent.name if model.name == "model" else model.name
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            yield name, model


def print_table(counts):
    print("| Precision | Inputs | " + " | ".join(OUTCOMES) + " |")
    print("| --- " * (2 + len(OUTCOMES)) + "|")
    for row in sorted({key[:2] for key in counts}):
        print("| " + " | ".join([*row, *(str(counts[(*row, outcome)]) for outcome in OUTCOMES)]) + " |")


def meets_the_promise(counts):
    totals = Counter()
    for (_, _, outcome), count in counts.items():
        totals[outcome] += count
    planted = sum(totals[outcome] for outcome in (CAUGHT, LISTED, FALSE_BLAME, MISSED))
    print(f"{totals[CAUGHT]} of {planted} faults that change an output were caught, with the right operator named.")
    return totals[PASSED] and not totals[FALSE_ALARM] and totals[CAUGHT] >= LEAST_CAUGHT * planted


if __name__ == "__main__":
    sys.exit(main())
