"""The harness must notice a wrong export, or the operators' tests prove nothing."""

from dataclasses import replace

import numpy as np
import pytest

from tests.harness import (
    assert_matches,
    build,
    compare,
    fingerprints,
    floats,
    given,
    ints,
    ragged,
    recorded,
    reference,
    stamps,
)
from tests.harness.cases import TESTS, Options, families, source_path
from tests.harness.inputs import make_feeds
from tests.harness.installed import FLUID, PDMODEL
from tests.harness.recordings import read_family


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.float32([1.0001]), np.float32([1])),
        (np.float32([2e-9]), np.float32([1e-9])),
        (np.float32([1e30, 1]), np.float32([1e30, 2])),
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([1]), np.float32([np.nan])),
        (np.float32([-np.inf]), np.float32([np.inf])),
        (np.float16([1.01]), np.float16([1])),
        (np.float64([1]), np.float32([1])),
        (np.float32([1]), np.float32(1)),
        (np.int64([2**60 + 1]), np.int64([2**60])),
        (np.bool_(True), np.bool_(False)),
    ],
)
def test_differences_are_noticed(got, want):
    assert_matches(want, want)
    with pytest.raises(AssertionError, match="where Paddle gives"):
        assert_matches(got, want)


def test_a_failure_names_its_opset_run_and_output(tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    wrong = replace(example, expected=[example.expected[0], [example.expected[1][0] + 0.001]])
    with pytest.raises(AssertionError, match="opset 11: run 1: output 0: 15 of 15 values"):
        compare(wrong)


@pytest.mark.parametrize("options", [Options(opset=13), Options(refused="anything")])
def test_a_needless_expectation_of_refusal_fails(options, tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    with pytest.raises(AssertionError, match="the model converted"):
        compare(replace(example, options=options))


def test_a_missing_lod_is_noticed(tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    with pytest.raises(AssertionError, match=r"\.lod' is missing"):
        compare(replace(example, lods=[[[[0, 2]]], [[[0, 5]]]]))


def test_feeds_follow_their_descriptions():
    inputs = {"x": floats((2, 3), 4), "n": given(7), "w": ragged([[2], [1, 0]], [[1, 1], [2, 3]], of=ints(1))}
    feeds = make_feeds("name", inputs)
    assert [each.shape for each in inputs.values()] == [(-1, 4), (), (-1, 1)]
    assert [[feed[name].shape for name in inputs] for feed in feeds] == [[(2, 4), (), (1, 1)], [(3, 4), (), (5, 1)]]
    assert [feeds[1]["w.lod0"].tolist(), feeds[1]["w.lod1"].tolist()] == [[0, 1, 2], [0, 2, 5]]


@pytest.mark.parametrize("jit", [False, True])
def test_layers_are_saved_for_inference_with_real_statistics(jit, paddle, tmp_path):
    def layer():
        return paddle.nn.BatchNorm1D(3)

    x = given(np.zeros((2, 3), "float32"), np.float32([[0, 0, 0], [1, 1, 1]]))
    (zeros,), (mixed,) = build(layer if jit else lambda x: layer()(x), tmp_path, x=x, jit=jit).expected
    assert_matches(mixed[0], zeros[0])
    assert np.abs(zeros).min() > 1e-3
    assert np.abs(mixed[1] - mixed[0] - 1).min() > 1e-3


def test_a_judge_that_fails_is_not_replaced(tmp_path, monkeypatch):
    def fail(folder):
        raise RuntimeError("the predictor stops")

    monkeypatch.setattr(reference, "_load_predictor", fail)
    x = np.float32([1, 2])
    with pytest.raises(RuntimeError, match="the predictor stops"):
        build(lambda x: x * 3, tmp_path / "usual", x=x)
    assert_matches(build(lambda x: x * 3, tmp_path / "asked", x=x, judge="executor").expected[0], [x * 3])


def test_no_committed_model_holds_a_callstack():
    models = [path.read_bytes() for path in TESTS.parent.glob("extras/*/__model__")]
    for path in TESTS.glob("recorded/*/*.npz"):
        entries = filter(None, read_family(path.parent.name, path.stem).values())
        models += [content.tobytes() for entry in entries for content in entry["files"].values()]
    assert models
    assert not any(b'File "' in model for model in models)


def test_the_saved_model_fetches_what_the_case_returns(tmp_path):
    x = np.float32([1, 2])
    example = build(lambda x: [x + 1, x, x], tmp_path, x=x, judge="executor")  # the predictor loses the copies
    assert_matches(example.expected[0], [x + 1, x, x])


FAMILY = """
import numpy as np
from paddle.fluid import layers

from tests.cases.boxes import scores
from tests.harness import case, floats

FACTOR = 2


def scaled(x):
    return x[:, 1:] * FACTOR


@case(x=floats(2, 3), opset=13)
def first(x):
    return scaled(layers.relu(x))


@case(x=scores((2, 3)))
def second(x):
    return x + np.float32(1)
"""


def changed_cases(before, after, ignored_options=()):
    old, new = (fingerprints.declarations(source, ignored_options) for source in (before, after))
    return [each.label for each in new if each.fingerprint not in {known.fingerprint for known in old}]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("relu", "tanh", ["first"]),
        ("floats(2, 3)", "floats(2, 4)", ["first"]),
        ("opset=13", "opset=14", ["first"]),
        ("1:]", ":1]", ["first"]),
        ("FACTOR = 2", "FACTOR = 2.0", ["first"]),
        ("numpy as np", "cupy as np", ["second"]),
        ("FACTOR = 2", "FACTOR = 2\nlayers.relu = layers.tanh", ["first", "second"]),
        ("FACTOR = 2", "FACTOR = (\n    0x2  # a comment\n)", []),
        ("def scaled(x):", 'def scaled(x,):\n    "A docstring."', []),
        ("import case, floats", "import floats, case", []),
        ("FACTOR = 2", "FACTOR = 2\n@case()\ndef third(): return FACTOR", ["third"]),
    ],
)
def test_an_edit_changes_the_fingerprints_of_the_cases_that_it_reaches(old, new, changed):
    assert old in FAMILY
    assert changed_cases(FAMILY, FAMILY.replace(old, new)) == changed


def test_an_ignored_option_is_no_part_of_a_fingerprint():
    assert changed_cases(FAMILY, FAMILY.replace(", opset=13", ""), ["opset"]) == []


def test_shared_code_is_part_of_a_fingerprint(tmp_path, monkeypatch):
    before = fingerprints.declarations(FAMILY)
    shared = tmp_path / "tests" / "cases" / "boxes.py"
    shared.parent.mkdir(parents=True)
    shared.write_text((TESTS / "cases" / "boxes.py").read_text().replace("100 + seed", "101 + seed"))
    monkeypatch.setattr(fingerprints, "ROOT", tmp_path)
    assert [old == new for old, new in zip(before, fingerprints.declarations(FAMILY), strict=True)] == [True, False]


def edit_legacy_smoke(monkeypatch, old, new):
    edited = source_path(FLUID, "smoke").read_text().replace(old, new)
    monkeypatch.setattr(stamps, "declared_today", lambda release, family: fingerprints.declarations(edited))


def test_a_changed_case_fails_and_gives_the_command(tmp_path, monkeypatch):
    edit_legacy_smoke(monkeypatch, "weight(4, 3)", "weight(4, 5)")
    with pytest.raises(AssertionError, match=r"tests.harness.record smoke -k weights_and_constants` .* Paddle 1.8.5"):
        recorded(FLUID, "smoke", "weights_and_constants", tmp_path)
    assert stamps.unstamped(FLUID, "smoke") == ["weights_and_constants"]


def test_a_syntax_error_in_a_legacy_family_fails(tmp_path, monkeypatch):
    edit_legacy_smoke(monkeypatch, "def sequences(words):", "def sequences(words)")
    with pytest.raises(SyntaxError):
        recorded(FLUID, "smoke", "weights_and_constants", tmp_path)


def test_a_stamp_fits_only_its_own_recording():
    entries = read_family(FLUID, "smoke")
    assert stamps.is_current(FLUID, "smoke", "sequences", entries["sequences"])
    assert not stamps.is_current(FLUID, "smoke", "sequences", entries["nested_sequences"])


@pytest.mark.parametrize("release", [FLUID, PDMODEL])
def test_every_recorded_family_has_its_source(release):
    assert {path.stem for path in (TESTS / "recorded" / release).iterdir()} <= set(families(release))
