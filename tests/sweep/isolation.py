"""Judge trials in child processes, since Paddle can crash, hang or corrupt its heap on an odd input."""

import multiprocessing
import os
import resource
import signal
import warnings
from collections import deque
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from tests.sweep.judging import BROKEN, EXPORTING, FAULTS, PADDLE_STOPS, SAVING, Finding, judge

TRIALS_FOR_EACH_CHILD = 60
# Of processor time, so that a busy machine changes no verdict. Paddle runs these tiny models in milliseconds.
SECONDS_FOR_A_RUN = 1
SECONDS_TO_SAVE_OR_EXPORT = 20
SECONDS_OF_WAITING = 120  # on the clock, for a hang that takes no processor time
MEMORY_BYTES = 8 << 30


@dataclass
class _Batch:
    """Trials for one child. Only the first is judged in a process that no other trial has touched."""

    trials: deque
    fatal_steps: set = field(default_factory=set)  # of the first trial
    is_fresh: bool = True
    step: object = SAVING


def judge_all(trials, processes):
    """Yield each trial with its findings. The caller must have imported Paddle, and run nothing in it."""
    starts = range(0, len(trials), TRIALS_FOR_EACH_CHILD)
    waiting = deque(_Batch(deque(trials[start : start + TRIALS_FOR_EACH_CHILD])) for start in starts)
    running = {}
    while waiting or running:
        while waiting and len(running) < processes:
            batch = waiting.popleft()
            pipe, child = _start(batch)
            running[pipe] = batch, child
        for pipe in wait(list(running)):
            batch, child = running[pipe]
            try:
                message = pipe.recv()
            except EOFError:
                del running[pipe]
                child.join()
                yield from _after_exit(batch, child.exitcode, waiting)
            else:
                yield from _after_message(batch, message, waiting)


def _after_message(batch, message, waiting):
    if isinstance(message, Exception):
        raise RuntimeError(f"the sweep failed at {batch.trials[0]}") from message
    if not isinstance(message, list):
        batch.step = message
        return
    trial = batch.trials.popleft()
    if batch.is_fresh or not any(finding.verdict in FAULTS for finding in message):
        yield trial, message
    else:  # an earlier trial may have spoilt the process
        waiting.appendleft(_Batch(deque([trial])))
    batch.is_fresh = False


def _after_exit(batch, exit_code, waiting):
    if not batch.trials:
        return
    fatal_steps = set()
    if batch.step not in (SAVING, EXPORTING):
        fatal_steps = {batch.step, *(batch.fatal_steps if batch.is_fresh else ())}
    elif batch.is_fresh:
        verdict = PADDLE_STOPS if batch.step == SAVING else BROKEN
        yield batch.trials.popleft(), [Finding(verdict, f"the process ended with {exit_code} while {batch.step}")]
    if batch.trials:
        waiting.appendleft(_Batch(batch.trials, fatal_steps))


def _start(batch):
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(batch, writer), daemon=True)
    child.start()
    writer.close()
    return reader, child


def _work(batch, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    def begin(step):
        seconds = SECONDS_TO_SAVE_OR_EXPORT if step in (SAVING, EXPORTING) else SECONDS_FOR_A_RUN
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.alarm(SECONDS_OF_WAITING)
        pipe.send(step)

    try:
        for position, trial in enumerate(batch.trials):
            pipe.send(judge(trial, begin, () if position else batch.fatal_steps))
    except Exception as error:  # a mistake in a table
        pipe.send(RuntimeError(repr(error)))
