"""The results of the races, as the tables of docs/performance.md."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

from extras.benchmarks.racing import (
    ALL_THREADS,
    DIRECT,
    OURS,
    OURS_IN_OPENVINO,
    PADDLE,
    THEIRS,
    THEIRS_IN_OPENVINO,
    Result,
    Timing,
)

OTHERS = (PADDLE, DIRECT, THEIRS, THEIRS_IN_OPENVINO)
BOTH_OURS = (OURS, OURS_IN_OPENVINO)
COLUMNS = (*OTHERS, *BOTH_OURS)
COMPARISONS = {
    "Ours over Paddle2ONNX's, both in onnxruntime": ([OURS], [THEIRS]),
    "Ours over Paddle2ONNX's, both in OpenVINO": ([OURS_IN_OPENVINO], [THEIRS_IN_OPENVINO]),
    "Ours in onnxruntime over Paddle Inference": ([OURS], [PADDLE]),
    "Ours in OpenVINO over OpenVINO directly": ([OURS_IN_OPENVINO], [DIRECT]),
    "The faster of ours over the fastest other way": (BOTH_OURS, OTHERS),
}


def print_all(results: list[Result], peak: float) -> None:
    many = f"{ALL_THREADS} threads"
    trained = [result for result in results if result.job.is_trained]
    _print_table(["Speed-up on the trained models", "Models", "1 thread", many], _means(trained))

    print(f"Milliseconds on 1 thread, whose peak is {peak / 1e9:.0f} GFLOP/s:\n")
    rows = ([each.job.title, _input(each), *_times(each, 1), _share(each, peak)] for each in results)
    _print_table(["Model", "Input", *COLUMNS, "Lead", "Share of peak"], rows)

    print(f"Milliseconds on {many}:\n")
    _print_table(["Model", *COLUMNS, "Lead"], ([each.job.title, *_times(each, ALL_THREADS)] for each in results))

    print("Seconds to the first answer, and the memory that it takes:\n")
    rows = ([each.job.title, *(_loading(each.timings[1].get(column)) for column in COLUMNS)] for each in trained)
    _print_table(["Model", *COLUMNS], rows)


def _print_table(heads: list[str], rows: Iterable[list[str]]) -> None:
    for cells in (heads, ["---", *["---:"] * (len(heads) - 1)], *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def _best(result: Result, threads: int, columns: Sequence[str]) -> float | None:
    timings = result.timings[threads]
    return min((timings[column].seconds for column in columns if column in timings), default=None)


def _speed_ups(results: list[Result], threads: int, ours: Sequence[str], others: Sequence[str]) -> list[float]:
    """Of the models that both sides run."""
    pairs = [(_best(result, threads, ours), _best(result, threads, others)) for result in results]
    return [other / our for our, other in pairs if our and other]


def _means(results: list[Result]) -> Iterable[list[str]]:
    for title, sides in COMPARISONS.items():
        by_threads = [_speed_ups(results, threads, *sides) for threads in (1, ALL_THREADS)]
        if all(by_threads):
            yield [title, str(len(by_threads[0])), *(f"{statistics.geometric_mean(each):.2f}" for each in by_threads)]


def _input(result: Result) -> str:
    return "x".join(map(str, next(iter(result.job.feed.values())).shape))


def _times(result: Result, threads: int) -> list[str]:
    """Each way's, with a mark where its answers are not Paddle's, and then the lead."""
    cells = []
    for column in COLUMNS:
        timing = result.timings[threads].get(column)
        mark = " †" if column in result.differing else ""
        cells.append(f"{timing.seconds * 1000:#.3g}".rstrip(".") + mark if timing else "")
    return [*cells, *(f"{lead:.2f}" for lead in _speed_ups([result], threads, BOTH_OURS, OTHERS))]


def _share(result: Result, peak: float) -> str:
    return f"{result.flops / result.timings[1][OURS].seconds / peak:.0%}" if result.flops else ""


def _loading(timing: Timing | None) -> str:
    return f"{timing.seconds_to_load:.2f} s, {timing.megabytes:.0f} MB" if timing else ""
