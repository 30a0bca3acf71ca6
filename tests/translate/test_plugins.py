"""Users' makers, claimed layers and custom operators."""

import json
import os
import re

import numpy as np
import onnx
import pytest

import fluid_onnx
from fluid_onnx.ops import node_maker
from tests.converting import ROOT, X, Y, command, linear_model, node_types, python, run
from tests.harness import assert_matches, build, floats
from tests.tiny_models import add_op, add_var, combined, linear_desc, linear_pir, pir_op, write

CUBE = """
@register("cube")
def cube_op(operator, scope):
    return scope.Pow(scope.input(operator, "X"), 3) * operator.attr("gain", 1)
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def plugin(tmp_path):
    def save(text, name="makers"):
        path = tmp_path / f"{name}.py"
        path.write_text("from fluid_onnx.ops import register, register_layer\n" + text)
        return path

    return save


def test_a_new_operator_in_both_vocabularies_and_for_one_conversion(tmp_path, out, plugin):
    pir = linear_pir(pir_op("3.cube", [5], [6], gain=2), fetched=6)
    for model in (
        linear_model(tmp_path, ("cube", {"gain": 2})),
        write(tmp_path / "pir", {"m.json": pir, "m.pdiparams": combined()}),
    ):
        assert fluid_onnx.convert(model, out, plugins=[plugin(CUBE)]).warnings == ()
        assert_matches(run(out, x=X)[0], 2 * Y**3)
    assert "cube" not in node_maker


def test_a_module_in_place_of_a_built_in_maker_serves_every_conversion(monkeypatch, tmp_path, out, plugin):
    plugin(CUBE.replace('"cube"', '"relu"'), "cubic_relu")
    monkeypatch.chdir(tmp_path)
    model = linear_model(tmp_path, ("relu", {}))
    for plugins, want in ((["cubic_relu"], Y**3), ([], np.maximum(Y, 0)), (["cubic_relu"], Y**3)):
        fluid_onnx.convert(model, out, plugins=plugins)
        assert_matches(run(out, x=X)[0], want)


def test_an_entry_point(monkeypatch, tmp_path, out, plugin):
    plugin(CUBE, "installed_cube")
    files = {
        "METADATA": b"Name: cubes\nVersion: 1\n",
        "entry_points.txt": b"[fluid_onnx.plugins]\ncube = installed_cube\n",
    }
    write(tmp_path / "cubes-1.dist-info", files)
    monkeypatch.syspath_prepend(tmp_path)
    fluid_onnx.convert(linear_model(tmp_path, ("cube", {})), out)
    assert_matches(run(out, x=X)[0], Y**3)
    # A command looks for plug-ins in a quicker way first.
    alone = tmp_path / "alone.onnx"
    python(
        "convert.py", "-m", tmp_path / "model", "-s", alone, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=True
    )
    assert alone.read_bytes() == out.read_bytes()


def test_a_maker_that_is_never_called(capsys, tmp_path, out, plugin):
    misspelt = plugin(CUBE.replace('"cube"', '"cubes"'))
    status, _, errors = command(
        capsys, "convert", "-m", linear_model(tmp_path, ("cube", {})), "-s", out, "--plugin", misspelt
    )
    assert status == 2
    assert "'cubes' was never called. Nearest names: cube." in errors
    pir = write(tmp_path / "pir", {"m.json": linear_pir(), "m.pdiparams": combined()})
    (warning,) = fluid_onnx.convert(pir, out, plugins=[plugin(CUBE.replace('"cube"', '"add"'))]).warnings
    assert "Register it as 'elementwise_add'" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CUBE.replace('"gain", 1)', '"gain") / 0 * {}["key"]'),
            r"operator 'cube'.*KeyError.*\n.*makers.py, line 5.*\n.*'y'",
        ),
        (CUBE.replace("return ", ""), "operator 'cube'.*returned nothing"),
        (CUBE.replace(' * operator.attr("gain", 1)', ""), "does not handle the attribute gain=2.*`ignores`"),
        (CUBE.replace("Pow", "Power"), "ONNX has no operator Power"),
        ("import nowhere", r"did not load: ModuleNotFoundError.*\n.*line 2"),
        ("def (", "did not load: SyntaxError"),
    ],
)
def test_faults_in_a_plug_in(capsys, tmp_path, out, plugin, text, message):
    model = linear_model(tmp_path, ("cube", {"gain": 2}))
    status, _, errors = command(capsys, "convert", "-m", model, "-s", out, "--plugin", plugin(text))
    assert status == 2
    assert re.search(message, errors)
    assert not out.exists()


def test_a_claimed_layer_of_paddle_3(paddle, tmp_path, out, plugin):
    class Softly(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.inner = paddle.nn.Linear(4, 4)

        def forward(self, x):
            y = self.inner(x)
            return y / (y.abs() + 1)

    def network():
        return paddle.nn.Sequential(Softly(), paddle.nn.Tanh(), Softly())

    claim = """
@register_layer("Softly")
def softly_layer(operator, scope):
    weight, bias = scope.input_list(operator, "Parameters")
    return scope.Softsign(scope.Gemm(scope.input(operator, "X"), weight, bias))
"""
    example = build(network, tmp_path / "model", x=floats((2, 3), 4), jit=True)
    fluid_onnx.convert(example.path, out, plugins=[plugin(claim)])
    assert node_types(onnx.load(out).graph) == {"Gemm": 2, "Softsign": 2, "Tanh": 1}
    assert_matches(run(out, **example.feeds[1])[0], example.expected[1][0])


def test_a_claimed_name_scope_may_hold_unsupported_operators(tmp_path, out, plugin):
    inside = {"op_namescope": "/head/cubic/"}
    model = linear_model(tmp_path, ("warp", inside), ("weft", inside), ("relu", {}))
    fluid_onnx.convert(model, out, plugins=[plugin(CUBE.replace('register("cube")', 'register_layer("cubic")'))])
    assert_matches(run(out, x=X)[0], np.maximum(Y**3, 0))


def test_custom_ops(capsys, tmp_path, out):
    model = linear_model(tmp_path, ("warp", {"gain": 1.5, "mode": "wide", "taps": 3}), ("relu", {}))
    status, _, errors = command(capsys, "convert", "-m", model, "-s", out, "--custom_ops", json.dumps({"warp": "Warp"}))
    assert status == 0
    assert "needs a custom kernel for paddle::Warp" in errors
    exported = onnx.load(out)
    onnx.checker.check_model(exported, full_check=True)
    (node,) = (node for node in exported.graph.node if node.domain == "paddle")
    assert {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute} == {
        "gain": 1.5,
        "mode": b"wide",
        "taps": 3,
    }


def test_the_maker_in_the_guide(tmp_path, out):
    guide = (ROOT / "docs" / "adding-an-operator.md").read_text()
    (tmp_path / "guide.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    message = linear_desc()
    block = message.blocks[0]
    del block.ops[:], block.vars[2:]
    for column, name in enumerate(("logits", "labels")):
        add_var(block, name, (-1, 1))
        add_op(block, "feed", {"X": "feed"}, {"Out": name}, col=column)
    add_var(block, "loss", (-1, 1))
    add_op(block, "hinge_loss", {"Logits": "logits", "Labels": "labels"}, {"Loss": "loss"})
    add_op(block, "fetch", {"X": "loss"}, {"Out": "fetch"}, col=0)
    model = write(tmp_path / "model", {"m.pdmodel": message})
    assert fluid_onnx.validate(model, plugins=[str(tmp_path / "guide.py")], expected_decimal=4).passed
