"""Compress cases with their own inputs as data, and hold each file to the bounds in its summary, by Paddle's outputs.

    python extras/compression_bounds.py [FOLDER ...]

Without a folder, the cases are the networks of networks.py. It exits with 1 if a file is outside a bound.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

import fluid_onnx
from extras.cases import Case, build_cases, find_cases
from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.compress import measures
from fluid_onnx.compress.criteria import box_threshold
from fluid_onnx.running import backends
from fluid_onnx.support.constants import PRECISIONS

WITHIN, REFUSED, UNSUITED, OUTSIDE = VERDICTS = ("Within its bounds", "Gains too little", "Unsuited", "Outside")
YARDSTICKS = {each.wording: each for each in vars(measures).values() if isinstance(each, measures.Yardstick)}


def judge(case: Case, precision: str, scratch: Path) -> tuple[str, str]:
    """The verdict, and its cause."""
    runs, samples = case.runs(), scratch / "samples.npz"
    np.savez(samples, **{f"{name}/{number}": x for number, run in enumerate(runs) for name, x in run.feed.items()})
    try:
        result = fluid_onnx.convert(case.model, scratch / "model.onnx", calibration=samples, **{precision: True})
    except fluid_onnx.CompressionError:
        return REFUSED, ""
    except fluid_onnx.UsageError:  # it has no weights, or is quantised already
        return UNSUITED, ""
    network = backends.load(backends.DEFAULT_BACKEND, result.path)
    results = [network({each.name: run.feed[each.name] for each in result.inputs}) for run in runs]
    for place, output in enumerate(result.outputs[: len(runs[0].expected)]):
        got, expected = [each[output.name] for each in results], [run.expected[place] for run in runs]
        for stated in (each for each in result.compression.errors if each.of == output.name):
            measure = YARDSTICKS.get(stated.measure) or measures.of_boxes(box_threshold(expected, ModelConfig()))
            error = measure.error(list(map(measure.tally, got, expected)))
            if not error <= stated.bound:
                return OUTSIDE, f"{output.name}: {error:.1%} {measure.wording}"
    return WITHIN, ""


def verdicts_on(case: Case) -> list[tuple[str, str]]:
    """Each precision, with its verdict."""
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        for precision in PRECISIONS:
            verdict, cause = judge(case, precision, Path(scratch))
            verdicts.append((precision, verdict))
            print(f"{case.name}, --{precision}: {verdict}. {cause}", file=sys.stderr, flush=True)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help="of cases: see cases.py")
    folders = parser.parse_args().folders
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        cases = [case for folder in folders for case in find_cases(folder)]
        if folders and not cases:
            parser.error("the folders hold no case")
        counts = Counter(chain.from_iterable(pool.map(verdicts_on, cases or build_cases(Path(scratch)))))
    print(f"| Flag | {' | '.join(VERDICTS)} |\n| --- |" + " ---: |" * len(VERDICTS))
    for precision in PRECISIONS:
        print(f"| `--{precision}` | {' | '.join(str(counts[precision, verdict]) for verdict in VERDICTS)} |")
    return int(any(verdict == OUTSIDE for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
