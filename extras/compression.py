"""Measure `--int8` with and without data: size, speed, and accuracy on generated text that is clean or worn.

    python extras/compression.py --recogniser MODEL DICTIONARY 48 --detector MODEL --resnet

`make compression` runs it on PP-OCRv4. It needs the extras `validate` and `pictures`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

import fluid_onnx
from extras import printed_text
from extras.cases import build_cases
from fluid_onnx.compress import measures
from fluid_onnx.running import answers, backends

LINES, PAGES = 300, 20  # of each kind, to score on
TIMED_LOADS, TIMED_ROUNDS = 6, 12

Network = Callable[[np.ndarray], np.ndarray]


class Subject(NamedTuple):
    model: Path
    calibration: np.ndarray
    scores: Callable[[Network, Network], list[float]]  # given the export to score, and the one in float32


def recogniser(model: Path, dictionary: Path, height: int) -> Subject:
    """The share of characters that it reads rightly."""
    characters, random = dictionary.read_text("utf-8").splitlines(), np.random.default_rng(0)
    kinds = [[printed_text.line(height, is_worn, random) for _ in range(LINES)] for is_worn in (False, True)]

    def share_right(network: Network, lines: list[tuple[np.ndarray, str]]) -> float:
        wrong = 0
        for picture, text in lines:
            read = answers.text_of(answers.ctc(network(picture))[0][0], characters).replace(" ", "")
            wrong += measures.edit_distance(np.array(list(read)), np.array(list(text)))
        return 1 - wrong / sum(len(text) for _, text in lines)

    calibration = np.concatenate([printed_text.line(height, number >= 32, random)[0] for number in range(64)])
    return Subject(model, calibration, lambda network, _: [share_right(network, lines) for lines in kinds])


def detector(model: Path) -> Subject:
    """1, less the boxes that are missing or new as a share of float32's."""
    random, boxes = np.random.default_rng(0), measures.BOXES_OF_TEXT
    kinds = [[printed_text.page(is_worn, random) for _ in range(PAGES)] for is_worn in (False, True)]

    def scores(network: Network, whole: Network) -> list[float]:
        return [1 - boxes.error([boxes.tally(network(page), whole(page)) for page in pages]) for pages in kinds]

    return Subject(model, np.concatenate([printed_text.page(number >= 8, random) for number in range(16)]), scores)


def resnet(scratch: Path) -> Subject:
    """Its weights are random, so only its size and speed tell anything."""
    (case,) = (case for case in build_cases(scratch / "cases") if "ResNet" in case.title)
    return Subject(case.model, np.random.default_rng(0).random((16, 3, 224, 224), "float32"), lambda *_: [])


def loaded(result: fluid_onnx.ConversionResult) -> Network:
    run = backends.load(backends.DEFAULT_BACKEND, result.path, threads=1)
    return lambda x: next(iter(run({result.inputs[0].name: x}).values()))


def timings(results: list[fluid_onnx.ConversionResult], x: np.ndarray) -> np.ndarray:
    """CPU seconds, by round and file. Where a file lies in memory matters, as does what ran before it, so both vary."""
    random = np.random.default_rng(0)
    seconds = np.zeros((TIMED_LOADS, TIMED_ROUNDS, len(results)))
    for of_one_load in seconds:
        networks = [loaded(result) for result in results]
        for of_one_round in of_one_load:
            for place in random.permutation(len(networks)):
                start = time.process_time()
                networks[place](x)
                of_one_round[place] = time.process_time() - start
    return seconds.reshape(-1, len(results))


def print_rows(subject: Subject, scratch: Path) -> None:
    np.savez(scratch / "calibration.npz", subject.calibration)
    flags = {
        "float32": {},
        "`--int8`": {"int8": True},
        "`--int8 --calibration`": {"int8": True, "calibration": scratch / "calibration.npz"},
    }
    results = [
        fluid_onnx.convert(subject.model, scratch / f"{number}.onnx", **options)
        for number, options in enumerate(flags.values())
    ]
    networks = [loaded(result) for result in results]
    seconds = timings(results, subject.calibration[:1]).T
    for title, result, network, own_seconds in zip(flags, results, networks, seconds, strict=True):
        cells = [
            f"{result.size / results[0].size:.0%}",
            f"{1000 * np.median(own_seconds):.1f} ms",
            f"{np.median(seconds[0] / own_seconds):.2f}",
        ]
        cells += [f"{score:.1%}" for score in subject.scores(network, networks[0])]
        print(f"| {subject.model} | {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recogniser", nargs=3, action="append", default=[], metavar=("MODEL", "DICTIONARY", "HEIGHT"))
    parser.add_argument("--detector", type=Path, action="append", default=[], metavar="MODEL")
    parser.add_argument("--resnet", action="store_true", help="also one with random weights, built by Paddle")
    options = parser.parse_args()
    print("| Model | File | Size | Time | Times as fast | Clean | Worn |\n| --- | --- |" + " ---: |" * 5)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for model, dictionary, height in options.recogniser:
            print_rows(recogniser(Path(model), Path(dictionary), int(height)), scratch)
        for model in options.detector:
            print_rows(detector(model), scratch)
        if options.resnet:
            print_rows(resnet(scratch), scratch)


if __name__ == "__main__":
    main()
