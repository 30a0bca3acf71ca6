"""The helpers for feeding sequences, their page in the docs, and the shape of the graphs that keeps them linear."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import fluid_onnx
from fluid_onnx.sequences import pack, unpack
from tests.harness import assert_matches, recorded

ROOT = Path(__file__).parents[2]


def test_the_page_prints_what_it_says(tmp_path, monkeypatch, capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/sequences.md").read_text(), re.DOTALL))
    (tmp_path / "extras").symlink_to(ROOT / "extras")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print.*  # (.*)", code, re.MULTILINE)


def test_pack_gives_paddles_types_and_shapes():
    feeds = pack("x", [[1, 2], [], [3]])
    assert (feeds["x"].dtype, feeds["x"].tolist()) == ("int64", [[1], [2], [3]])
    assert (feeds["x.lod"].dtype, feeds["x.lod"].tolist()) == ("int64", [0, 2, 2, 3])
    assert pack("x", [[[0.5, 1]], []])["x"].dtype == "float32"
    assert pack("x", [np.ones((2, 3)), []])["x"].dtype == "float64"
    assert pack("x", [[1, 2]], dtype="int32", row_shape=())["x"].tolist() == [1, 2]
    assert pack("x", [np.ones((0, 3), "float32")])["x"].shape == (0, 3)
    assert pack("x", [], row_shape=[4])["x"].shape == (0, 4)


@pytest.mark.parametrize(
    ("levels", "sequences"),
    [(1, [[[1, 2]], [], [[3, 4], [5, 6]]]), (2, [[[[1]], []], [], [[[2], [3]]]]), (3, [[[[[7]]]], [[], [[[8]]]]])],
)
def test_unpack_undoes_pack(levels, sequences):
    def plain(parts):
        return parts.tolist() if isinstance(parts, np.ndarray) else [plain(part) for part in parts]

    assert plain(unpack("x", pack("x", sequences, levels=levels))) == sequences


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pack("x", [1, 2]), "list of sequences"),
        (lambda: pack("x", [[1, 2]], levels=2), "list of lists of sequences"),
        (lambda: pack("x", [[[1], [2, 3]]]), "one shape"),
        (lambda: pack("x", [[1]], levels=0), "at least 1"),
        (lambda: unpack("x", {"x": np.ones(2)}), "not a sequence"),
        (lambda: unpack("y", pack("x", [[1]])), "not among the results"),
    ],
)
def test_data_that_does_not_fit_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_helpers_need_only_numpy():
    code = "import sys, fluid_onnx.sequences; print({'onnx', 'paddle', 'google.protobuf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_a_sentence_is_tagged_alike_in_any_batch(tmp_path, rounds):
    fluid_onnx.convert(ROOT / "extras/tagger.inference.model", tmp_path / "tagger.onnx")
    session, random = onnxruntime.InferenceSession(tmp_path / "tagger.onnx"), np.random.default_rng(0)

    def tags(sentences):
        return session.run(None, pack("words", sentences))[0].ravel().tolist()

    assert tags([[], []]) == tags([]) == []
    for _ in range(rounds):
        sentences = [random.integers(40, size=length) for length in random.choice([0, 1, 2, 7, 60, 150], size=12)]
        assert tags(sentences) == [tag for sentence in sentences for tag in tags([sentence])]


def test_layers_that_paddle_3_saves_as_loops_without_results(paddle, tmp_path):
    """Its predictor never returns from these, so the reference is the layer itself."""

    class Layers(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.cells = paddle.nn.BiRNN(paddle.nn.LSTMCell(3, 2), paddle.nn.LSTMCell(3, 2))
            self.projected = paddle.nn.LSTM(3, 4, proj_size=2)

        def forward(self, x, lengths):
            return paddle.utils.flatten([self.cells(x, sequence_length=lengths), self.projected(x)])

    paddle.seed(0)
    layers, spec = Layers(), paddle.static.InputSpec
    layers.eval()
    x = np.random.default_rng(0).normal(size=(3, 5, 3)).astype("float32")
    feeds = [{"x": x, "lengths": np.array([5, 1, 3])}, {"x": x[:1, :2], "lengths": np.array([2])}]
    expected = [layers(**{name: paddle.to_tensor(data) for name, data in feed.items()}) for feed in feeds]
    specs = [spec([None, None, 3], "float32", "x"), spec([None], "int64", "lengths")]
    paddle.jit.save(paddle.jit.to_static(layers, input_spec=specs, full_graph=True), str(tmp_path / "saved/model"))
    fluid_onnx.convert(tmp_path / "saved", tmp_path / "model.onnx", opset_version=11)
    for feed, wanted in zip(feeds, expected, strict=True):
        for got, want in zip(
            onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed), wanted, strict=True
        ):
            assert_matches(got, want.numpy())


def operator_types(graph):
    inner = [kind for node in graph.node for each in node.attribute for kind in operator_types(each.g)]
    return [node.op_type for node in graph.node] + inner


@pytest.mark.parametrize(
    ("release", "family", "name", "counts"),
    [
        # Each of two layers stands once for one sequence, and once for many.
        ("1.8.5", "recurrent", "lstm_after_its_projection", {"LSTM": 4, "MatMul": 0, "Gemm": 0}),
        ("1.8.5", "recurrent", "gru_after_its_projection", {"GRU": 4, "MatMul": 0, "Gemm": 0}),
        ("1.8.5", "control", "dynamic_decode", {"SequenceInsert": 0}),
        ("1.8.5", "control", "dynamic_rnn_of_many_steps", {"Loop": 2, "SequenceConstruct": 1, "SequenceAt": 0}),
        ("2.6.2", "control", "greedy_decoder", {"Loop": 1, "SequenceInsert": 0}),
        ("2.6.2", "control", "branches", {"If": 3}),
    ],
)
def test_the_cheap_form_is_chosen(release, family, name, counts, tmp_path):
    fluid_onnx.convert(recorded(release, family, name, tmp_path / "model").path, tmp_path / "model.onnx")
    found = operator_types(onnx.load(tmp_path / "model.onnx").graph)
    assert {kind: found.count(kind) for kind in counts} == counts


def test_the_layer_for_one_sequence_shares_its_weights(tmp_path):
    fluid_onnx.convert(ROOT / "extras/tagger.inference.model", tmp_path / "tagger.onnx", optimize=False)
    weights = [each.raw_data for each in onnx.load(tmp_path / "tagger.onnx").graph.initializer if len(each.dims) == 3]
    assert len(weights) == len(set(weights)) > 0
