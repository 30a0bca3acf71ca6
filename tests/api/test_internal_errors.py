"""A bug of ours is reported as one, with the operator or the pass, and never as a damaged model."""

import pickle
from dataclasses import replace

import pytest

import fluid_onnx
from fluid_onnx import targets
from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.makers.nn import activations
from fluid_onnx.passes.pipeline import Pass
from fluid_onnx.targets import DEFAULT_TARGET
from tests.converting import DIGITS, command, linear_model, python


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def with_pass(monkeypatch):
    def add(function):
        target = replace(DEFAULT_TARGET, passes_after={"fold": [Pass.of(function)]})
        monkeypatch.setattr(targets, "DEFAULT_TARGET", target)

    return add


def test_a_bug_in_a_maker(capsys, monkeypatch, out, tmp_path):
    monkeypatch.delattr(activations, "softmax")
    model = linear_model(tmp_path, ("softmax", {}))
    with pytest.raises(fluid_onnx.InternalError, match=r"a bug in fluid-onnx, in operator 'softmax'.*NameError") as bug:
        fluid_onnx.convert(model, out)
    assert str(pickle.loads(pickle.dumps(bug.value))) == str(bug.value)
    for flags in ([], ["--debug"]):
        status, _, errors = command(capsys, "convert", "-m", model, "-s", out, *flags)
        assert status == 2
        assert "Please report it" in errors
        assert ("Traceback" in errors) == bool(flags)
    assert not out.exists()


def test_a_pass_that_raises(out, with_pass):
    def divide(graph):
        return 1 / 0

    with_pass(divide)
    with pytest.raises(fluid_onnx.InternalError, match="in the pass 'divide': ZeroDivisionError"):
        fluid_onnx.convert(DIGITS, out)


def reverse_nodes(graph):
    graph.nodes.reverse()


def widen_a_result(graph):
    graph.nodes[0].outputs[0].dtype = FLOAT64


def drop_the_last_node(graph):
    graph.nodes.pop()


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (reverse_nodes, "before anything makes it"),
        (widen_a_result, "float64.* stands for .*float32"),
        (drop_the_last_node, "which nothing in it makes"),
    ],
)
def test_debugging_names_the_pass_that_breaks_the_graph(function, fault, out, with_pass):
    with_pass(function)
    with pytest.raises(fluid_onnx.InternalError, match=f"in the pass '{function.__name__}': .*{fault}"):
        fluid_onnx.convert(DIGITS, out, debug=True)


def test_debugging_shows_the_graph_and_changes_nothing(out, tmp_path):
    done = python("convert.py", "-m", DIGITS, "-s", out, "--debug", "fold")
    lines = done.stderr.splitlines()
    after_folding = lines[next(place for place, line in enumerate(lines) if line.startswith("fold: ")) + 1 :]
    assert after_folding[0] == "takes %0: float32[img_0, 1, 28, 28]"
    assert " = Conv(%0, " in after_folding[1]
    assert "hoist_invariants: no change" in lines
    assert out.read_bytes() == fluid_onnx.convert(DIGITS, tmp_path / "plain.onnx").path.read_bytes()


def test_an_unknown_pass(out):
    with pytest.raises(fluid_onnx.UsageError, match=r"no pass 'folds' runs here\. Nearest names: fold"):
        fluid_onnx.convert(DIGITS, out, debug=["folds"])
