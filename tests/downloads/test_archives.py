"""Archives, and several models at once."""

import json
import tarfile
import tempfile

import numpy as np
import pytest

import fluid_onnx
from fluid.read import limits
from tests.converting import DIGITS, X, Y, command, linear_model, run
from tests.downloads.configs import recogniser
from tests.downloads.models import echo, files_of, metadata_of, pack
from tests.tiny_models import combined, linear_desc, linear_pir, write

APPLE_DOUBLE = b"\x00\x05\x16\x07" + bytes(80)


def linear(prefix=""):
    return {f"{prefix}inference.pdmodel": linear_desc().SerializeToString(), f"{prefix}inference.pdiparams": combined()}


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.glob("fluid-onnx-*"))


@pytest.mark.parametrize("name", ["m.tar", "m.tar.gz", "m.tgz", "m.zip", "模型.TAR", "download"])
@pytest.mark.parametrize("prefix", ["", "./", "det/", "out/模型/det/"])
def test_an_archive_gives_the_same_file_as_its_folder(tmp_path, name, prefix):
    litter = {f"{prefix}._inference.pdmodel": APPLE_DOUBLE, f"__MACOSX/{prefix}._inference.pdmodel": APPLE_DOUBLE}
    archive = pack(tmp_path / name, litter | linear(prefix))
    plain = fluid_onnx.convert(write(tmp_path / "plain", linear()), tmp_path / "plain.onnx").path
    assert fluid_onnx.convert(archive, tmp_path / "m.onnx").path.read_bytes() == plain.read_bytes()


def test_backslashes_and_separate_parameters(tmp_path):
    archive = pack(tmp_path / "digits.zip", files_of(DIGITS, "out\\digits\\"))
    plain = fluid_onnx.convert(DIGITS, tmp_path / "plain.onnx").path
    assert fluid_onnx.convert(archive, tmp_path / "m.onnx").path.read_bytes() == plain.read_bytes()


def test_every_command_names_the_archive(tmp_path, capsys):
    archive = pack(tmp_path / "rec.tar", files_of(echo(tmp_path / "rec", recogniser()), "rec/"))
    for words in (
        ["inspect", archive],
        ["inspect", archive, "--json"],
        ["convert", "-m", archive, "-s", tmp_path / "m.onnx"],
    ):
        status, out, _ = command(capsys, *words)
        assert status == 0
        assert f"{archive}/rec/inference.yml" in out
        assert "fluid-onnx-" not in out
    assert "character" in metadata_of(tmp_path / "m.onnx")


def test_one_of_several_models_is_chosen_by_its_path(tmp_path):
    archive = pack(tmp_path / "all.tar", linear("a/") | files_of(DIGITS, "b/"))
    with pytest.raises(
        fluid_onnx.ModelError, match=r"all.tar: there are several models here \(a/inference.pdmodel, b/"
    ):
        fluid_onnx.convert(archive, tmp_path / "m.onnx")
    np.testing.assert_allclose(run(fluid_onnx.convert(archive / "a", tmp_path / "m.onnx").path, x=X)[0], Y)
    assert fluid_onnx.convert(archive, tmp_path / "m.onnx", model_filename="__model__").inputs[0].name == "img"


def test_of_both_formats_paddle_3_s_is_taken(tmp_path):
    archive = pack(tmp_path / "m.tar", linear("m/") | {"m/inference.json": linear_pir()})
    assert fluid_onnx.convert(archive, tmp_path / "m.onnx").format == "pir"


def cut_short(path):
    path.write_bytes(pack(path, files_of(DIGITS)).read_bytes()[:-12_000])


def with_a_wrong_checksum(path):
    content = bytearray(pack(path, linear()).read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)


BAD_ARCHIVES = {
    "m.tar": (cut_short, "m.tar: it is damaged"),
    "m.tgz": (cut_short, "m.tgz: it is damaged"),
    "m.zip": (cut_short, "m.zip: it is damaged"),
    "checksum.tgz": (with_a_wrong_checksum, "CRC check failed"),
    "m.7z": (lambda path: path.write_bytes(b"7z\xbc\xaf" + bytes(600)), "no tar or zip archive"),
    "up.tar": (lambda path: pack(path, linear("../../")), "leads outside the archive"),
    "up.zip": (lambda path: pack(path, linear("a/../../")), "leads outside the archive"),
    "notes.zip": (lambda path: pack(path, {"a/notes.txt": b"x"}), "notes.zip/a: the folder holds no Paddle model"),
    "half.tar": (lambda path: pack(path, {"m/m.pdmodel": linear()["inference.pdmodel"]}), "half.tar/m"),
    "train.tar": (lambda path: pack(path, {"m/best.pdparams": b"\x80\x04"}), "best.pdparams: this is a training"),
}


@pytest.mark.parametrize("name", BAD_ARCHIVES)
def test_a_bad_archive_is_explained(tmp_path, capsys, name):
    make, message = BAD_ARCHIVES[name]
    make(tmp_path / name)
    out = write(tmp_path, {"m.onnx": b"earlier"}) / "m.onnx"
    status, _, err = command(capsys, "convert", "-m", tmp_path / name, "-s", out)
    assert (status, out.read_bytes()) == (2, b"earlier")
    assert message in err
    assert "fluid-onnx-" not in err


def test_a_link_leads_no_member_outside(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        link = tarfile.TarInfo("m")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
        for file in linear_model(tmp_path).iterdir():
            archive.add(file, f"m/{file.name}")
    fluid_onnx.convert(tmp_path / "m.tar", tmp_path / "m.onnx")
    assert not list(outside.iterdir())


@pytest.mark.parametrize("name", ["m.tgz", "m.zip"])
@pytest.mark.parametrize(("limit", "what"), [("ANY_ARCHIVE_BYTES", "bytes when unpacked"), ("MAX_MEMBERS", "members")])
def test_limits(tmp_path, monkeypatch, name, limit, what):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(fluid_onnx.ModelError, match=f"{name}: it has more {what} than the limit"):
        fluid_onnx.convert(pack(tmp_path / name, linear() | {"zeros": bytes(10**6)}), tmp_path / "m.onnx")


def test_the_archive_is_not_overwritten(tmp_path):
    archive = pack(tmp_path / "m.tar", linear())
    with pytest.raises(fluid_onnx.OutputError, match="overwrite the input"):
        fluid_onnx.convert(archive, archive)


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if path.is_file())


def test_a_tree_is_converted_model_by_model(tmp_path, capsys):
    tree = write(tmp_path / "tree", linear("det/") | linear("more/cls/") | linear(".git/") | {"broken/m.pdmodel": b"?"})
    pack(tree / "det.tar", linear("det/"))
    pack(tree / "more" / "pair.zip", linear("a/") | linear("b/"))
    pack(tree / "pictures.zip", {"a.png": b""})
    status, out, err = command(capsys, "convert", "-m", tree, "-s", tmp_path / "out")
    assert status == 2
    assert written(tmp_path / "out") == [
        "det-2.onnx",
        "det.onnx",
        "more/cls.onnx",
        "more/pair/a.onnx",
        "more/pair/b.onnx",
    ]
    assert "[6/6]" in err
    table = out[out.index("Model  ") :].splitlines()[1:]
    assert ["ERROR" in row for row in table] == [True, False, False, False, False, False]


def test_several_models_give_a_list(tmp_path, capsys):
    paths = [pack(tmp_path / "a.v2.tar.gz", linear()), tmp_path / "absent.tar", DIGITS]
    status, out, _ = command(capsys, "convert", "-m", *paths, "-s", tmp_path / "out", "--json")
    first, second, third = json.loads(out)
    assert (status, first["path"], second["error"]["type"]) == (2, str(tmp_path / "out" / "a.v2.onnx"), "ModelError")
    assert third["path"].endswith("recognize_digits_conv.inference.model.onnx")


def test_several_models_cannot_go_to_one_file(tmp_path, capsys):
    status, _, err = command(capsys, "convert", "-m", DIGITS, DIGITS, "-s", tmp_path / "m.onnx")
    assert (status, written(tmp_path)) == (2, [])
    assert "--onnx_model takes a folder" in err
    assert "is for one model" in command(capsys, "convert", "-m", DIGITS, "-mf", "__model__", "-s", tmp_path)[2]


def test_several_archives_are_validated(tmp_path, capsys):
    models = [pack(tmp_path / "a.tar", linear()), pack(tmp_path / "b.zip", linear("b/"))]
    out = tmp_path / "out"
    assert command(capsys, "convert", "-m", *models, "-s", out)[0] == 0
    fluid_onnx.convert(linear_model(tmp_path, ("scale", {"scale": 2.0})), out / "b.onnx")
    status, text, _ = command(capsys, "validate", "-m", *models, "-s", out, "--report", tmp_path / "reports")
    assert (status, written(tmp_path / "reports")) == (1, ["a.html", "b.html"])
    assert ["MISMATCH" in row for row in text.splitlines()[-2:]] == [False, True]
    assert "was made from other files" in text
    assert "fluid-onnx-" not in text + (tmp_path / "reports" / "a.html").read_text(encoding="utf-8")
