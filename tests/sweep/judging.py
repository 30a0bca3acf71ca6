"""Save one trial, run it in Paddle and in onnxruntime, and give each run a verdict."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import fluid_onnx
from tests.harness import constant, import_paddle
from tests.harness.building import flatten, save_case
from tests.harness.cases import Case
from tests.harness.comparing import difference, false_declarations, open_session, undeclared_warnings
from tests.harness.inputs import Input
from tests.harness.reference import static_mode
from tests.sweep.arguments import with_tensors
from tests.sweep.calls import function_named
from tests.sweep.values import evaluate

OPSETS = (11, 17, 27)

OK, REFUSED, PADDLE_STOPS, PADDLE_BUG = "ok", "refused", "Paddle stops", "Paddle's bug"
WRONG, BROKEN, WARNS = "WRONG", "BROKEN", "UNDECLARED WARNING"
FAULTS = (WRONG, BROKEN, WARNS)
VERDICTS = (*FAULTS, REFUSED, PADDLE_BUG, OK, PADDLE_STOPS)  # a trial has the first of these that any of its runs has

SAVING, EXPORTING = "saving", "exporting"  # the steps of a trial; each run in Paddle is a step too, by its number


@dataclass(frozen=True)
class Finding:
    verdict: str
    detail: str = ""
    where: str = ""


def judge(trial, begin, fatal_steps=()):
    """Return the findings. `begin(step)` is called before each step, so that a crash can be laid at the right door."""
    runs = trial.runs()
    case = _as_case(trial, runs[0])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        begin(SAVING)
        try:
            save_case(case, folder)
        except Exception as error:
            return [Finding(PADDLE_STOPS, _summary(error))]
        answers, findings = _ask_paddle(folder, runs, begin, fatal_steps)
        if answers:
            begin(EXPORTING)
            findings += _judge_exports(trial.call, folder, answers)
    return findings


def _as_case(trial, first_run):
    paddle, function = import_paddle(), function_named(trial.call.name)
    inputs = {
        f"x{position}": Input(_declared_shape(trial, tensor), array.dtype.name, runs=1, make=None)
        for position, (tensor, array) in enumerate(zip(trial.tensors, first_run.arrays, strict=True))
        if not tensor.is_constant
    }

    def body(**feeds):
        tensors = []
        for position, (tensor, array) in enumerate(zip(trial.tensors, first_run.arrays, strict=True)):
            made = constant(array) if tensor.is_constant else feeds[f"x{position}"]
            tensors.append(paddle.as_complex(made) if trial.dtype_of(tensor).kind == "c" else made)
        arguments, keywords = with_tensors((trial.arguments, trial.keywords), iter(tensors))
        via = trial.call.via
        results = via(function, *arguments, **keywords) if via else function(*arguments, **keywords)
        return [paddle.as_real(result) if paddle.is_complex(result) else result for result in flatten(results)]

    return Case(trial.call.name, body, inputs, trial.call.options)


def _declared_shape(trial, tensor):
    if trial.static_sizes is None:
        shape = [-1 if isinstance(dim, str) else dim for dim in tensor.dims]
    else:
        shape = [evaluate(dim, trial.static_sizes) for dim in tensor.dims]
    return (*shape, 2) if trial.dtype_of(tensor).kind == "c" else tuple(shape)


def _feed(run, names):
    return {name: run.arrays[int(name.removeprefix("x"))].copy() for name in names}


def _ask_paddle(folder, runs, begin, fatal_steps):
    """Return the runs that Paddle answers, each with its outputs, and a finding for each of the others."""
    paddle = import_paddle()
    answers, findings = [], []
    program = None
    with static_mode():
        for number, run in enumerate(runs):
            if number in fatal_steps:
                findings.append(Finding(PADDLE_STOPS, "it crashes or hangs", str(run)))
                continue
            begin(number)
            try:
                if program is None:
                    executor = paddle.static.Executor(paddle.CPUPlace())
                    program, names, fetches = paddle.static.load_inference_model(str(folder / "model"), executor)
                results = executor.run(program, _feed(run, names), fetches, return_numpy=False)  # some carry offsets
                answers.append((run, [np.array(each) for each in results]))
            except Exception as error:
                findings.append(Finding(PADDLE_STOPS, _summary(error), str(run)))
                program = None  # an executor that has failed may keep the error
                if "NotFound" in str(error) and "kernel" in str(error):  # for this dtype, so for every run
                    break
    return answers, findings


def _judge_exports(call, folder, answers):
    path = folder / "model.onnx"
    findings, lowest = [], 0
    for opset in OPSETS:
        if opset < lowest:
            continue
        try:
            result = fluid_onnx.convert(folder, path, opset_version=opset)
            session = open_session(path)
        except fluid_onnx.OpsetError as error:
            lowest = error.needed
            continue
        except Exception as error:
            verdict = REFUSED if _is_refusal(error) else BROKEN
            return [*findings, Finding(verdict, _summary(error).split("model.json: ")[-1], f"opset {opset}")]
        findings += [Finding(WARNS, text) for text in undeclared_warnings(result.warnings, call.options)]
        graph = onnx.load(path).graph
        for run, expected in answers:
            verdict, detail = _judge_with_bugs(session, graph, run, expected, call)
            findings.append(Finding(verdict, detail, f"opset {opset}, {run}"))
    return findings or [Finding(REFUSED, f"it needs opset {lowest}")]


def _is_refusal(error):
    """A refusal that stems from an exception of Python's, and not from one of ours, is a fault in the converter."""
    if not isinstance(error, fluid_onnx.UnsupportedError):
        return False
    while error.__cause__:
        error = error.__cause__
    return isinstance(error, fluid_onnx.FluidOnnxError)


def _judge_with_bugs(session, graph, run, expected, call):
    verdict, detail = _judge_run(session, graph, run, expected, call.options)
    if verdict == OK:
        return verdict, detail
    for bug in call.bugs:
        if not bug.when(run):
            continue
        if not bug.spoils or _judge_run(session, graph, run, expected, call.options, bug.spoils)[0] == OK:
            return PADDLE_BUG, bug.name
    return verdict, detail


def _judge_run(session, graph, run, expected, options, spoils=None):
    feed = _feed(run, [each.name for each in session.get_inputs()])
    try:
        results = session.run(None, feed)
    except Exception as error:
        return BROKEN, _summary(error)
    if len(results) != len(expected):
        return WRONG, f"there are {len(results)} outputs, and Paddle gives {len(expected)}"
    for position, (got, want) in enumerate(zip(results, expected, strict=True)):
        with np.errstate(all="ignore"):
            if spoils and (got.dtype, got.shape) == (want.dtype, want.shape):
                got = np.where(spoils(got, want), want, got)
            problem = difference(got, want, options)
        if problem:
            return WRONG, f"output {position}: {problem}{_inputs_at_fault(run, got, want)}"
    problem = next(false_declarations(graph, feed, results), None)
    return (BROKEN, problem) if problem else (OK, "")


def _inputs_at_fault(run, got, want):
    """For an elementwise function, the inputs of the elements that differ most clearly."""
    if got.shape != want.shape or any(array.shape != want.shape for array in run.arrays):
        return ""
    with np.errstate(all="ignore"):
        wrong = ~np.isclose(got, want, 1e-5, 1e-5, equal_nan=True) if want.dtype.kind == "f" else got != want
    return "".join(f"; x{position} is {array[wrong][:4]}" for position, array in enumerate(run.arrays))


def _summary(error):
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
