"""`export`: the file computes what the layer does, or there is none."""

import copy
import random
import sys

import numpy as np
import onnx
import pytest

import fluid_onnx
from fluid_onnx.api.export import checking
from tests.converting import run
from tests.harness import assert_matches, import_paddle
from tests.harness.comparing import open_session

paddle = import_paddle()

from extras.decoders import gpt2  # noqa: E402

nn, Spec = paddle.nn, paddle.static.InputSpec
X = np.array([[1, 2, 3], [-4, 5, 6]], "float32")
ROWS = [Spec([None, 3], name="x")]


@pytest.fixture
def out(tmp_path):
    paddle.disable_static()
    return tmp_path / "model.onnx"


def layer_of(function, **members):
    layer = type("Net", (nn.Layer,), {"forward": function})()
    for name, member in members.items():
        setattr(layer, name, member)
    return layer


def names(ports):
    return [port.name for port in ports]


def was_checked(result):
    return not result.warnings and any(note.startswith("The export matches the layer") for note in result.notes)


def encode(self, input_ids, token_type_ids=None, position_ids=None, attention_mask=None, scale=3):
    result = self.words(input_ids) * scale
    if token_type_ids is not None:
        result = result + self.kinds(token_type_ids)
    return result * attention_mask.astype("float32").unsqueeze(-1)


def encoder():
    return layer_of(encode, words=nn.Embedding(9, 4), kinds=nn.Embedding(2, 4))


def ids(*words):
    return [Spec([None, None], "int64", name) for name in words]


def test_specs_go_to_the_parameters_of_their_names(out):
    layer = encoder()
    feed = {"input_ids": [[3, 8, 2]], "attention_mask": [[1, 1, 0]], "token_type_ids": [[0, 1, 1]]}
    result = fluid_onnx.export(layer, out, ids(*feed))
    assert was_checked(result)
    assert names(result.inputs) == list(feed)
    expected = layer(**{name: paddle.to_tensor(rows) for name, rows in feed.items()})
    assert_matches(run(out, **{name: np.int64(rows) for name, rows in feed.items()})[0], expected.numpy())


def test_a_spec_of_another_name_keeps_its_place(out):
    assert names(fluid_onnx.export(encoder(), out, ids("text", "attention_mask")).inputs) == ["text", "attention_mask"]


@pytest.mark.parametrize(
    ("specs", "cause"),
    [(("text", "input_ids"), "two entries go to 'input_ids'"), (("attention_mask",), "no entry goes to 'input_ids'")],
)
def test_specs_that_do_not_fit_are_refused(out, specs, cause):
    with pytest.raises(fluid_onnx.UsageError, match=cause):
        fluid_onnx.export(encoder(), out, ids(*specs))


def writes_a_row(self, x):
    y = x * 2
    y[0][1] = 5.0
    return y


def writes_an_alias(self, x):
    y = x * 2
    row = y[0]
    row[1] = 5.0
    return y


def rebinds_a_buffer(self, x):
    self.total = self.total + x.sum()
    return x * self.total


def updates_a_buffer_late(self, x):
    y = x * self.total
    paddle.assign(self.total + 1, self.total)
    return y


def counts_in_python(self, x):
    self.calls += 1
    return x * self.calls


def adds_one(self, x):
    return x + 1


def draws_in_python(self, x):
    return x * random.uniform(1, 1e6)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (writes_a_row, r"through a view.*test_export\.py:\d+: y\[0\]\[1\] = 5\.0"),
        (writes_an_alias, "through a view"),
        (rebinds_a_buffer, "forward updates the buffer 'total'"),
        (updates_a_buffer_late, "forward updates the buffer 'total'"),
        (counts_in_python, "forward updates 'calls'"),
        (adds_one, "returns the input 'x' unchanged"),
        (draws_in_python, "what Python or NumPy computes anew"),
    ],
)
def test_what_saving_loses_is_refused_and_changes_nothing(out, function, cause):
    layer = layer_of(function, calls=1)
    layer.register_buffer("total", total := paddle.ones([1]))
    out.write_bytes(b"earlier")
    with pytest.raises(fluid_onnx.UnsupportedError, match=cause):
        fluid_onnx.export(layer, out, ROWS)
    assert out.read_bytes() == b"earlier"
    assert layer.total is total
    assert (total.item(), layer.calls, layer.training) == (1, 1, True)
    assert "forward" not in vars(layer)


@pytest.mark.parametrize("options", [{"fp16": True}, {"outputs": ["x"]}])
def test_the_check_runs_whatever_the_options(out, options):
    with pytest.raises(fluid_onnx.UnsupportedError, match="through a view"):
        fluid_onnx.export(layer_of(writes_a_row), out, ROWS, **options)


def test_without_onnxruntime_the_saved_program_is_checked(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "onnxruntime is not installed" in fluid_onnx.export(nn.Linear(3, 2), out, ROWS).summary()
    with pytest.raises(fluid_onnx.UnsupportedError, match="through a view"):
        fluid_onnx.export(layer_of(writes_a_row), out, ROWS)


def test_a_dropout_that_stays_on_is_named(out):
    def forward(self, x):
        return nn.functional.dropout(x * 2)

    assert "dropout with training=True" in fluid_onnx.export(layer_of(forward), out, ROWS).warnings[0]


def test_the_check_can_be_left_out(out):
    assert not was_checked(fluid_onnx.export(layer_of(counts_in_python, calls=1), out, ROWS, check=False))
    assert_matches(run(out, x=X)[0], X * 2)


def test_a_stated_release_must_be_the_running_one(out):
    assert was_checked(fluid_onnx.export(nn.Linear(3, 2), out, ROWS, paddle_version=paddle.__version__))
    with pytest.raises(fluid_onnx.UsageError, match="the file says that Paddle"):
        fluid_onnx.export(nn.Linear(3, 2), out, ROWS, paddle_version="1.8")


def test_a_wrong_maker_is_named(out, tmp_path):
    plugin = tmp_path / "wrong.py"
    plugin.write_text(
        "from fluid_onnx.ops import register\nregister('relu')(lambda operator, scope: -scope.input(operator, 'X'))"
    )
    with pytest.raises(fluid_onnx.UnsupportedError, match=r"(?s)a maker is at fault.*relu"):
        fluid_onnx.export(nn.Sequential(nn.Linear(3, 9), nn.ReLU()), out, ROWS, plugins=[plugin])


@pytest.mark.parametrize("check", [True, False])
def test_a_dict_keeps_its_keys_and_their_order(out, check):
    def forward(self, x):
        y = x * 2
        return {"z": y, "absent": None, "hidden": [x * 3, x * 4], "again": y, "a": {"b": x * 5}, "x": x * 6}

    result = fluid_onnx.export(layer_of(forward), out, ROWS, check=check, rename={"z": "last"})
    assert names(onnx.load(out).graph.output) == ["last", "hidden.0", "hidden.1", "again", "a.b", "x_1"]
    np.testing.assert_array_equal(run(out, x=X), [X * factor for factor in (2, 3, 4, 2, 5, 6)])
    assert result.warnings == ("The output 'x' is called 'x_1', since an input or another output has its name.",)


def test_a_tensor_that_is_returned_twice_is_two_outputs(out):
    def forward(self, x):
        y = x * 2
        return y, x, y, x.shape[0], "text"

    result = fluid_onnx.export(layer_of(forward), out, ROWS)
    assert [array.tolist() for array in run(out, x=X)] == [(X * 2).tolist(), X.tolist(), (X * 2).tolist(), 2]
    assert result.warnings == ("The result 4 is left out: it is a str, not a tensor.",)


def noisy(self, x):
    return x + paddle.randn(x.shape), paddle.bernoulli(x.abs()), paddle.randint(0, 9, [5]), x * 2


def keeps_statistics(self, x):
    self.total += 1
    self.history.append("called")
    return x * 2


def doubles_until_large(self, x):
    while x.sum() < 100:
        x = x * 2
    return x


def ranks_ties(self, x):
    return paddle.argsort(paddle.tile(paddle.sign(x), [1, 40]), descending=True)


def nested_inputs(self, pair, extras, factor):
    return (pair[0] - pair[1] * 2 + extras["b"] * extras["a"].log()) * factor


def with_hooks():
    layer = nn.utils.weight_norm(nn.Linear(3, 2))
    layer.register_forward_post_hook(lambda layer, inputs, result: {"doubled": result * 2})
    return layer


RIGHT_EXPORTS = {
    "dropout": lambda: (nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1D(8), nn.Dropout()), ROWS),
    "random": lambda: (layer_of(noisy), ROWS),
    "idle state": lambda: (layer_of(keeps_statistics, total=paddle.zeros([1]), history=[]), ROWS),
    "loop": lambda: (layer_of(doubles_until_large), ROWS),
    "ties": lambda: (layer_of(ranks_ties), ROWS),
    "hooks": lambda: (with_hooks(), ROWS),
    "recurrent": lambda: (nn.LSTM(3, 4), [Spec([None, None, 3])]),
    "few sizes": lambda: (paddle.vision.models.LeNet(), [Spec([None, 1, None, None])]),
    "nested": lambda: (layer_of(nested_inputs), [[Spec([2]), X[0, :2]], {"b": Spec([2]), "a": Spec([1])}, 3]),
}


@pytest.mark.parametrize("kind", RIGHT_EXPORTS)
def test_a_right_export_passes_and_leaves_no_trace(out, kind):
    layer, specs = RIGHT_EXPORTS[kind]()
    before = {name: tensor.numpy() for name, tensor in (*layer.named_parameters(), *layer.named_buffers())}
    attributes = copy.copy(vars(layer))
    paddle.seed(1)
    assert was_checked(fluid_onnx.export(layer, out, specs))
    drawn = paddle.rand([3])
    paddle.seed(1)
    assert_matches(drawn.numpy(), paddle.rand([3]).numpy())
    np.testing.assert_equal(
        {name: t.numpy() for name, t in (*layer.named_parameters(), *layer.named_buffers())}, before
    )
    assert vars(layer).keys() == attributes.keys()
    assert not getattr(layer, "history", None)


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("specs", [ROWS, None])
def test_a_decorated_layer_is_still_run_eagerly(out, specs, full_graph):
    def decorated(layer):
        layer = paddle.jit.to_static(layer, input_spec=specs, full_graph=full_graph)
        if specs is None:
            layer(paddle.to_tensor(X))
        return layer

    assert was_checked(fluid_onnx.export(decorated(nn.Linear(3, 2)), out))
    with pytest.raises(fluid_onnx.UnsupportedError, match="through a view"):
        fluid_onnx.export(decorated(layer_of(writes_a_row)), out)


def test_inputs_that_cannot_be_made_up_can_be_given(out):
    def forward(self, x):
        return x.reshape([-1, 37]) * 2

    layer, specs = layer_of(forward), [Spec([None], name="x")]
    assert "was not checked" in fluid_onnx.export(layer, out, specs).warnings[0]
    assert was_checked(fluid_onnx.export(layer, out, specs, check_inputs={"x": paddle.ones([74])}))
    assert was_checked(fluid_onnx.export(layer, out, specs, input_shape={"x": [37]}))
    for given, cause in (({"y": X}, "no input 'y'"), ({"x": X}, "must fit"), ({"x": X[0]}, "Net fails on them")):
        with pytest.raises(fluid_onnx.UsageError, match=cause):
            fluid_onnx.export(layer, out, specs, check_inputs=given)


def test_the_layer_is_given_no_size_that_its_windows_overhang(out):
    layer, widths = nn.Sequential(nn.Conv1D(1, 1, 33), nn.MaxPool1D(33), nn.Conv1D(1, 1, 2)), set()

    @paddle.jit.not_to_static
    def note_width(layer, inputs):
        if paddle.in_dynamic_mode():
            widths.add(inputs[0].shape[2])

    layer[0].register_forward_pre_hook(note_width)
    assert was_checked(fluid_onnx.export(layer, out, [Spec([None, 1, None])]))
    assert widths == {224, 256}


def test_made_up_inputs_cannot_hang_the_export(out, monkeypatch):
    def forward(self, x):
        while x.sum() > -100:
            x = x * 2
        return x

    monkeypatch.setattr(checking, "_LOOP_SECONDS", 0.2)
    assert "a loop did not end" in fluid_onnx.export(layer_of(forward), out, ROWS).warnings[0]


def test_a_failed_export_leaves_nothing_for_the_next_to_trip_on(paddle, tmp_path):
    from paddle.jit.dy2static.parameter_recorder import _global_inplace_map

    class Writes(paddle.nn.Layer):
        fails = True

        def forward(self, x):
            y = x * 2
            y[0] = 1
            if self.fails:
                raise RuntimeError("not today")
            return y

    layer, specs = Writes(), [paddle.static.InputSpec([2, 3], "float32", name="x")]
    with pytest.raises(fluid_onnx.ModelError, match="not today"):
        fluid_onnx.export(layer, tmp_path / "model.onnx", specs, check=False)
    assert _global_inplace_map.params_dict
    layer.fails = False
    fluid_onnx.export(layer, tmp_path / "model.onnx", specs, check=False)
    assert not _global_inplace_map.params_dict


@pytest.mark.parametrize("is_one_loop", [False, True])
def test_a_decoder_generates_from_an_empty_cache(out, is_one_loop):
    paddle.seed(0)
    step = gpt2.Step(vocabulary=600, positions=32, width=32, heads=2, layers=2)
    result = (gpt2.export_loop if is_one_loop else gpt2.export_step)(step, out)
    assert was_checked(result)
    for ids, count in ((np.array([[5, 70, 9], [1, 2, 3]]), 6), (np.array([[8]]), 3)):
        if is_one_loop:
            (tokens,) = run(out, ids=ids, count=np.array(count))
        else:
            tokens = gpt2.generate_by_steps(open_session(out), ids, count)
        assert_matches(tokens, gpt2.Greedy(step)(paddle.to_tensor(ids), count).numpy())
    assert sum(list(weight.dims) in ([600, 32], [32, 600]) for weight in onnx.load(out).graph.initializer) == 1
