"""The `convert` command and function: what they write, say and refuse."""

import errno
import os
import pickle
import signal

import numpy as np
import onnx
import pytest

import fluid_onnx
from fluid_onnx.ops import register
from fluid_onnx.translate.plugins import plugged_in
from fluid_onnx.write import writer
from tests.converting import DIGITS, TAGGER, X, Y, command, linear_model, python, run, shape_of
from tests.harness import assert_matches, build, compare, floats
from tests.tiny_models import combined, linear_desc, linear_pir, write

IMAGES = np.random.default_rng(0).random((2, 1, 28, 28), "float32")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "model.onnx"


@pytest.fixture
def earlier(out):
    """An existing output, which must be as it was, and alone, when the test ends."""
    out.parent.mkdir()
    out.write_bytes(b"earlier")
    yield out
    assert [(path, path.read_bytes()) for path in out.parent.iterdir()] == [(out, b"earlier")]


def test_summary_and_defaults(capsys, tmp_path, out):
    status, said, errors = command(capsys, "convert", "--fluid_model", linear_model(tmp_path), "--onnx_model", out)
    assert (status, errors) == (0, "")
    for fact in (
        "Paddle 2.6.2",
        "x: float32[x_0, 2]",
        "y: float32[x_0, 3]",
        "4 operators in, 1 nodes out",
        "36 B read",
    ):
        assert fact in said
    model = onnx.load(out)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert shape_of(model.graph.output[0]) == ["x_0", 3]
    assert_matches(run(out, x=X)[0], Y)


@pytest.mark.parametrize("opset", range(11, min(onnx.defs.onnx_opset_version(), 27) + 1))
def test_every_opset(out, opset):
    fluid_onnx.convert(DIGITS, out)
    (want,) = run(out, img=IMAGES)
    assert fluid_onnx.convert(DIGITS, out, opset_version=opset).opset == opset
    onnx.checker.check_model(out, full_check=True)
    assert_matches(run(out, img=IMAGES)[0], want)


def test_the_same_bytes_whatever_the_hash_seed_and_without_paddle(tmp_path):
    script = "import sys, fluid_onnx; fluid_onnx.convert(*sys.argv[1:]); print(*{m.split('.')[0] for m in sys.modules})"
    for seed in "12":
        done = python(
            "-c",
            script,
            DIGITS.with_name("tagger.inference.model"),
            tmp_path / seed,
            env={**os.environ, "PYTHONHASHSEED": seed},
        )
        assert "onnx" in done.stdout.split()
        assert not {"paddle", "onnxruntime", "sympy"} & set(done.stdout.split())
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "convert.py", "--help")
    assert "--fluid_model" in done.stdout
    assert not [line for line in done.stderr.splitlines() if line.split("|")[-1].strip() in ("numpy", "onnx")]


def test_the_command_skips_what_it_does_not_need_of_onnx(tmp_path, out):
    done = python("-X", "importtime", "convert.py", "-m", DIGITS, "-s", out, "--fp16")
    assert "ml_dtypes" not in done.stderr
    assert out.read_bytes() == fluid_onnx.convert(DIGITS, tmp_path / "whole.onnx", fp16=True).path.read_bytes()
    (tmp_path / "plugin.py").write_text("import onnx\nprint(onnx.__version__, onnx.helper.__name__)")
    assert "onnx.helper" in python("convert.py", "-m", DIGITS, "-s", out, "--plugin", tmp_path / "plugin.py").stdout


@pytest.mark.parametrize(
    ("flags", "options"), [([], {}), (["--outputs", "fc_0.tmp_0"], {"outputs": ["fc_0.tmp_0"]})], ids=["whole", "cut"]
)
@pytest.mark.parametrize("model", [DIGITS, TAGGER], ids=["digits", "tagger"])
def test_makers_loaded_on_demand_write_the_same_file(model, flags, options, tmp_path, out):
    assert python("convert.py", "-m", model, "-s", out, *flags).returncode == 0
    assert out.read_bytes() == fluid_onnx.convert(model, tmp_path / "whole.onnx", **options).path.read_bytes()


def test_paddle2onnx_command_line(capsys, tmp_path, out):
    words = ["--model_dir", linear_model(tmp_path), "-mf", "m.pdmodel", "-pf", "m.pdiparams", "-s", out, "-ov", 9]
    more = [
        "--enable_onnx_checker",
        "True",
        "--enable_auto_update_opset",
        "True",
        "--input_shape_dict",
        "{'x': [2, 2]}",
    ]
    status, said, _ = command(capsys, "convert", *words, *more)
    assert status == 0
    assert "The opset is 11, not 9" in said
    assert "--enable_onnx_checker has no effect: the checker always runs." in said
    assert shape_of(onnx.load(out).graph.input[0]) == [2, 2]


@pytest.mark.parametrize(
    ("flags", "opset"),
    [
        (["--opset_version", 7], 18),
        (["--opset_version", 11, "--enable_auto_update_opset", "True"], 18),
        (["--opset_version", 11], None),
        (["--enable_auto_update_opset", "False"], None),
    ],
)
def test_when_the_opset_may_rise(capsys, tmp_path, out, flags, opset):
    with plugged_in([]):
        register("late")(lambda operator, scope: scope.Mish(scope.input(operator, "X")))
        status, said, errors = command(capsys, "convert", "-m", linear_model(tmp_path, ("late", {})), "-s", out, *flags)
    if opset:
        assert onnx.load(out).opset_import[0].version == opset
        assert f"The opset is {opset}, not {flags[1]}" in said
    else:
        assert status == 2
        assert "needs opset 18" in errors


def test_flags_without_effect_are_named(capsys, tmp_path, out):
    model, data = linear_model(tmp_path), tmp_path / "x.npz"
    np.savez(data, x=X)
    fluid_onnx.convert(model, out)
    said = command(capsys, "validate", "-m", model, "-s", out, "--data", data, "--seed", 3, "--input_shape", "x=5,2")[1]
    assert "--a, --b and --seed had no effect" in said
    assert "--input_shape did not choose the sizes" in said
    assert "--plugin has no effect" in command(capsys, "inspect", model, "--variables", "--plugin", "makers.py")[2]


def test_unsupported_operators_are_listed_together(capsys, tmp_path, earlier):
    model = linear_model(tmp_path, ("warp", {}), ("weft\x1b[2J", {}), ("warp", {}))
    status, _, errors = command(capsys, "convert", "-m", model, "-s", earlier)
    assert status == 2
    assert "m.pdmodel: 2 unsupported operators:\n  warp x2\n  weft\\x1b[2J x1\n" in errors


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (("relu", {"leak": 0.5}), "does not handle the attribute leak=0.5"),
        (("dropout", {"is_test": False}), "as in training"),
        (("lrn", {"beta": 0.0}), "beta=0 above 0"),
        (("softmax", {"axis": 5}), "axis 5 is out of range"),
    ],
)
def test_refusals_name_the_operator_and_the_reason(tmp_path, earlier, step, reason):
    with pytest.raises(fluid_onnx.UnsupportedError, match=f"operator '{step[0]}' .*{reason}"):
        fluid_onnx.convert(linear_model(tmp_path, step), earlier)


def test_a_damaged_operator_is_refused_with_its_file_and_the_cause(capsys, tmp_path, earlier):
    model = linear_model(tmp_path, ("softmax", {"axis": "last"}))
    with pytest.raises(fluid_onnx.ModelError, match=r"m\.pdmodel: operator 'softmax' .*'axis' is 'last'.*damaged"):
        fluid_onnx.convert(model, earlier)
    status, _, errors = command(capsys, "convert", "-m", model, "-s", earlier)
    assert status == 2
    assert "bug" not in errors


def test_a_count_past_its_limit_is_refused_before_it_is_built(tmp_path, earlier):
    with pytest.raises(fluid_onnx.ModelError, match="groups=1073741824, past the limit of 65,536"):
        fluid_onnx.convert(linear_model(tmp_path, ("group_norm", {"groups": 2**30})), earlier)


def test_an_input_that_no_maker_reads_is_refused(tmp_path, earlier):
    message = linear_desc()
    message.blocks[0].ops[1].inputs.add(parameter="Mask", arguments=["b"])
    with pytest.raises(fluid_onnx.UnsupportedError, match="the input 'Mask'"):
        fluid_onnx.convert(write(tmp_path, {"m.pdmodel": message, "m.pdiparams": combined()}), earlier)


def test_the_opset_rises_unasked_and_is_refused_when_asked(tmp_path, out):
    model = linear_model(tmp_path, ("early", {}), ("late", {}))
    with plugged_in([]):
        register("early", opset=14)(lambda operator, scope: scope.input(operator, "X"))
        register("late")(lambda operator, scope: scope.Mish(scope.input(operator, "X")))
        result = fluid_onnx.convert(model, out)
        with pytest.raises(fluid_onnx.OpsetError, match=r"'late'.* needs opset 18 or later, but 11") as refusal:
            fluid_onnx.convert(model, out, opset_version=11)
    assert result.opset == pickle.loads(pickle.dumps(refusal.value)).needed == 18
    assert "The opset is 18, not 17, because operator 'late'" in result.summary()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--opset_version", "28"], "from 11 to 27"),
        (["--opset_version", "6"], "from 11 to 27"),
        (["--opset_version", "7", "--enable_auto_update_opset", "False"], "keeps it from rising"),
        (["--fp16", "--export_fp16_model", "False"], "contradict"),
        (["--input_shape", "img=1,1,28,28", "--input_shape_dict", '{"img": [2, 1, 28, 28]}'], "different sizes"),
        (["--outputs", ""], "--outputs names no variable"),
        (["--int8", "--calibration", ""], "--calibration is empty"),
        (["--fp16", "--int8"], "cannot be combined"),
        (["--calibration", "x.npz"], "only with --int8"),
        (["--max_error", "0"], "only with --int8"),
        (["--int8", "--max_error", "2"], "a share below 1"),
        (["--int8", "--max_error", "nan"], "a share below 1"),
        (["--custom_ops", "[1]"], "not a JSON object"),
        (["--input_shape", "img=1,2.5"], "'2.5' is not a size"),
        (["--metadata", "words=@missing.txt"], "missing.txt"),
        (["--report", "report.html"], "--report applies only with --validate"),
        (["--a", "0"], "--a applies only with --validate"),
        (["--validate", "--batch_size", "0"], "--batch_size must be"),
    ],
)
def test_bad_flags(capsys, earlier, flags, cause):
    status, _, errors = command(capsys, "convert", "-m", DIGITS, "-s", earlier, *flags)
    assert status == 2
    assert cause in errors


def test_outputs_that_cannot_be_written(tmp_path):
    model = linear_model(tmp_path)
    (tmp_path / "link.onnx").symlink_to(model / "m.pdiparams")
    for target, cause in (
        (model / "m.pdmodel", "would overwrite the input"),
        (tmp_path / "link.onnx", "would overwrite the input"),
        (tmp_path, "it is a folder"),
        (f"{tmp_path}/new/", "it is a folder"),
        (model / "m.pdmodel" / "below.onnx", "cannot write it"),
    ):
        with pytest.raises(fluid_onnx.OutputError, match=cause):
            fluid_onnx.convert(model, target)
    assert (model / "m.pdiparams").read_bytes() == combined()


def fail_while_writing(monkeypatch, failure):
    monkeypatch.setattr(writer, "_write_elements", lambda *arguments: failure())


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("flags", [[], ["--external_data"]])
@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (disk_full, 2, "No space left"),
        (lambda: signal.raise_signal(signal.SIGINT), 130, "Interrupted"),
        (lambda: signal.raise_signal(signal.SIGTERM), 130, "Interrupted"),
    ],
)
def test_a_failure_while_writing_leaves_nothing_behind(capsys, monkeypatch, earlier, flags, failure, status, message):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs start with it ignored.
    fail_while_writing(monkeypatch, failure)
    for target in (earlier, earlier.parent / "new" / "folder" / "model.onnx"):
        outcome, _, errors = command(capsys, "convert", "-m", DIGITS, "-s", target, *flags)
        assert outcome == status
        assert message in errors


def test_external_data(monkeypatch, tmp_path, out):
    fluid_onnx.convert(DIGITS, tmp_path / "single.onnx")
    monkeypatch.setattr(writer, "LARGEST_MESSAGE", 10_000)
    result = fluid_onnx.convert(DIGITS, out)
    assert result.data_path == out.with_name("model.onnx.data")
    assert "belong together" in result.summary()
    assert (
        fluid_onnx.convert(DIGITS, tmp_path / "named.onnx", external_data=tmp_path / "w.bin").data_path.name == "w.bin"
    )
    onnx.checker.check_model(out, full_check=True)
    np.testing.assert_array_equal(run(out, img=IMAGES)[0], run(tmp_path / "single.onnx", img=IMAGES)[0])


def test_external_data_leaves_the_sizes_of_a_long_split_in_the_graph(paddle, tmp_path):
    sizes = [1, 2] * 600

    def parts(x):
        return paddle.concat(paddle.split(x, sizes, 1)[::-1], 1)

    compare(build(parts, tmp_path, x=floats((2, 3), sum(sizes))), (17,), external_data=True)


def test_copying_without_the_kernel_gives_the_same_file(monkeypatch, tmp_path, out):
    fluid_onnx.convert(DIGITS, out, optimize=False)
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    monkeypatch.setattr(writer, "CHUNK", 1000)
    assert fluid_onnx.convert(DIGITS, tmp_path / "plain.onnx", optimize=False).path.read_bytes() == out.read_bytes()


def test_a_failed_export_leaves_an_earlier_pair_intact(monkeypatch, out):
    fluid_onnx.convert(DIGITS, out, external_data=True)
    before, replace = {path: path.read_bytes() for path in out.parent.iterdir()}, os.replace
    monkeypatch.setattr(os, "replace", lambda source, target: disk_full() if target == out else replace(source, target))
    with pytest.raises(fluid_onnx.OutputError):
        fluid_onnx.convert(DIGITS, out, external_data=True, fp16=True)
    assert {path: path.read_bytes() for path in out.parent.iterdir()} == before


def test_spaces_and_chinese_whatever_the_terminal(tmp_path):
    folder = write(
        tmp_path / "我的 模型", {"m.json": linear_pir().replace(b'"x"', '"输入 1"'.encode()), "m.pdiparams": combined()}
    )
    target = tmp_path / "导出 1" / "M.ONNX"
    done = python("convert.py", "-m", f"{folder}/", "-s", target, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert_matches(run(target, **{"输入 1": X})[0], Y)


def test_inspect(capsys, tmp_path):
    status, said, _ = command(capsys, "inspect", DIGITS)
    assert status == 0
    for fact in (
        "Fluid, written by Paddle 1.8.5",
        "img: float32[-1, 1, 28, 28]",
        "conv2d x2",
        "Lowest opset  11",
        "folded",
    ):
        assert fact in said
    assert "Unsupported   warp x1" in command(capsys, "inspect", linear_model(tmp_path, ("warp", {})))[1]
    listed = command(capsys, "inspect", tmp_path / "model", "--variables", "mul")[1]
    assert listed.split() == ["1", "mul(x)", "->", "product:", "float32[-1,", "3]"]
    assert "No operator" in command(capsys, "inspect", tmp_path / "model", "--variables", "nms")[2]
    assert f"({fluid_onnx.convert(DIGITS, tmp_path / 'digits.onnx').operators} with those" in said
