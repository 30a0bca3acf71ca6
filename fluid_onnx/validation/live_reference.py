"""Ask real Paddle for its answers, on the user's data or on random inputs."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence

from fluid.installing import how_to_install, missing_packages
from fluid.program import Program
from fluid.run.environments import ERAS
from fluid.run.meanings import how_to_get_paddle
from fluid.run.reference import Paddle
from fluid.run.taps import Tap
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import named
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.random_inputs import Feed, RandomInputs
from fluid_onnx.running.user_data import read_feeds
from fluid_onnx.support.progress import Progress
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.size_search import SizeSearch
from fluid_onnx.validation.tracing import taps_to_judge, tensor_sizes
from fluid_onnx.validation.trials import Reference, Trial, paddle_failure, run_paddle

_FIRST_TO_READ_PIR = (3, 0, 0)
# The most inner values that a reference file holds: for the runs that had to be traced, and with any others.
_MOST_NEEDED_VALUES = 1 << 26
_MOST_SPARE_VALUES = 1 << 22


def own_python(program: Program, backend: str) -> str:
    """This interpreter, if it has a Paddle. Otherwise say at once all that there is to install."""
    if not missing_packages("paddle"):
        return sys.executable
    others = f"{how_to_get_paddle(program)} Or give --paddle_python an interpreter that has it, or --reference."
    python = "{}.{}".format(*sys.version_info)
    if not any(python in era.pythons for era in ERAS.values()):
        raise ValidationError(f"Validating needs Paddle, which has no release for Python {python}.\n{others}")
    missing = missing_packages("paddle", "setuptools", named(backend).module)  # Paddle does not declare setuptools.
    raise ValidationError(f"Validating needs Paddle, which is not installed. {how_to_install(missing)}\n{others}")


def ask_paddle(
    paddle: Paddle,
    ports: Ports,
    options: ValidationOptions,
    pictures: Sequence[Feed] = (),
    usual_size: tuple[int, int] | None = None,
) -> Reference:
    """`pictures` are those of `--data`, prepared. `usual_size` is the height and width that the config speaks of."""
    # The user's mistakes are said before the wait for Paddle.
    inputs = RandomInputs(ports.program, options.pinned_shapes(ports), options.a, options.b, options.seed)
    feeds = pictures or (read_feeds(options.data, ports, options.batch_size) if options.data else [])
    _start(paddle, ports)
    trials = []
    with Progress("Running Paddle", len(feeds)) as progress:
        for feed in feeds:
            trials.append(run_paddle(paddle, ports, feed))
            progress.advance()
        if not feeds:
            search = SizeSearch(paddle, ports, inputs, usual_size)
            trials = search.trials(options.batch_size, options.has_default_range)
            return Reference(paddle.version(), paddle.release(), trials, is_random=True, notes=search.notes)
    spare = functools.cache(lambda: SizeSearch(paddle, ports, inputs, usual_size).small_trial())
    return Reference(paddle.version(), paddle.release(), trials, is_random=False, notes=[], spare_trial=spare)


def taps_to_record(
    runtime: Runtime, checkpoints: dict[str, Checkpoint], trials: Sequence[Trial], traced: Sequence[Trial]
) -> list[list[Tap]]:
    """For each trial, all that a trace reads, or nothing if the file would grow too large."""
    is_needed = [any(trial is each for each in traced) for trial in trials]
    chosen, total = set(), 0
    for number in sorted(range(len(trials)), key=lambda number: (not is_needed[number], trials[number].size)):
        size = sum(tensor_sizes(runtime, checkpoints, trials[number]).values())
        if total + size <= (_MOST_NEEDED_VALUES if is_needed[number] else _MOST_SPARE_VALUES):
            chosen.add(number)
            total += size
    taps = taps_to_judge(list(checkpoints.values()))
    return [taps if number in chosen else [] for number in range(len(trials))]


def _start(paddle: Paddle, ports: Ports) -> None:
    program = ports.program
    try:
        with Progress("Starting Paddle"):
            release = paddle.release()
    except WorkerError as error:
        raise paddle_failure(paddle, ports, {}, error) from None
    if release and release < _FIRST_TO_READ_PIR and program.format == "pir":
        raise ValidationError(f"Paddle {paddle.version()} cannot read {program.path}. {how_to_get_paddle(program)}")
