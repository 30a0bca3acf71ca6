"""Finding a model's files, and saying what is wrong when they are not a model."""

import gzip
import json
import pickle
import struct

import numpy as np
import pytest

from fluid.errors import ModelError
from fluid.read import counting, limits, load
from fluid.read.load import load_program
from tests.tiny_models import WEIGHTS, combined, linear_desc, linear_pir, tensor_record, weights_of, write

DESC, PIR, PARAMS = linear_desc().SerializeToString(), linear_pir(), combined()
SEPARATE = {name: tensor_record(array) for name, array in WEIGHTS.items()}
EXPECTED = {name: array.tolist() for name, array in WEIGHTS.items()}
STALE = combined({name: -array for name, array in WEIGHTS.items()})
MODEL = {"m.pdmodel": DESC, "m.pdiparams": PARAMS}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
CHECKPOINT = pickle.dumps({"w": [1.0]}, protocol=2)
ONNX = b"\x08\x08\x12\x04test"
INDENTED = json.dumps(json.loads(PIR), indent=2).replace("\n", "\r\n")
STRAY = {"config.json": b'{"a": 1}', "inference.yml": b"a: 1", "m.pdiparams.info": CHECKPOINT, "m.onnx": ONNX}

LAYOUTS = {
    "separate": {"__model__": DESC, **SEPARATE},
    "separate with stale files": {"__model__": DESC, **SEPARATE, "old.w_0": SEPARATE["w"], "m.pdopt": CHECKPOINT},
    "separate with row offsets": {"__model__": DESC, **SEPARATE, "w": tensor_record(WEIGHTS["w"], [[0, 1, 2]])},
    "separate and combined alike": {"__model__": DESC, **SEPARATE, "params": PARAMS},
    "separate PIR": {"__model__.json": PIR, **SEPARATE},
    "__params__": {"__model__": DESC, "__params__": PARAMS},
    "params": {"__model__": DESC, "params": PARAMS, "older": STALE},
    "model": {"model": DESC, "params": PARAMS},
    "any names": {"net.bin": DESC, "weights.bin": PARAMS},
    "pdmodel": MODEL,
    "PIR": {"m.json": PIR, "m.pdiparams": PARAMS},
    "dotted stem": {"m.v1.json": PIR, "m.v1.pdiparams": PARAMS, "m.pdiparams": STALE},
    "upper case": {"M.PDMODEL": DESC, "M.PDIPARAMS": PARAMS},
    "upper case PIR": {"m.JSON": PIR, "m.PdiParams": PARAMS},
    "stray files": {**MODEL, **STRAY, "m.json": b"[1]", "._m.pdmodel": DESC, "m.tar.gz": gzip.compress(DESC)},
    "beside a training program": {**MODEL, "train.pdmodel": DESC, "train.pdparams": CHECKPOINT},
    "indented, CRLF and BOM": {"m.json": INDENTED.encode("utf-8-sig"), "m.pdiparams": PARAMS},
    "UTF-16": {"m.json": INDENTED.encode("utf-16"), "m.pdiparams": PARAMS},
    "keys reversed": {"m.json": json.dumps(dict(reversed(json.loads(PIR).items()))).encode(), "m.pdiparams": PARAMS},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_is_enough(tmp_path, layout):
    folder = write(tmp_path / "我的 模型", LAYOUTS[layout])
    assert weights_of(load_program(f"{folder}/")) == EXPECTED


def test_a_quantiser_stores_other_tensors_than_it_declares(tmp_path):
    stored = {"w": WEIGHTS["w"].astype("int8"), "b": WEIGHTS["b"][None]}
    program = load_program(write(tmp_path, {**MODEL, "m.pdiparams": combined(stored)}))
    assert weights_of(program) == {name: array.tolist() for name, array in stored.items()}
    assert program.variables["w"].dtype == "int8"


@pytest.mark.parametrize("given", ["m", "m.pdmodel", "m.pdiparams"])
def test_a_file_or_a_prefix_picks_one_of_several_models(tmp_path, given):
    write(tmp_path, {**MODEL, "a.json": PIR, "a.pdiparams": STALE})
    program = load_program(tmp_path / given)
    assert weights_of(program) == EXPECTED
    assert program.files() == {tmp_path / "m.pdmodel", tmp_path / "m.pdiparams"}


def test_file_names_settle_an_ambiguous_folder(tmp_path, monkeypatch):
    write(tmp_path / "dir", {"a.json": PIR, "a.pdiparams": STALE, **MODEL})
    monkeypatch.chdir(tmp_path)
    assert weights_of(load_program("dir", "a.json", "m.pdiparams")) == EXPECTED
    assert weights_of(load_program("dir", "dir/a.json", "dir/m.pdiparams")) == EXPECTED
    assert load_program("dir", params_filename="m.pdiparams").path.name == "m.pdmodel"
    assert load_program("dir", model_filename="a.json").params_path.name == "a.pdiparams"
    with pytest.raises(ModelError, match=r"b\.json: there is no such file.*a\.json, m\.pdmodel"):
        load_program("dir", "b.json")
    with pytest.raises(ModelError, match="nothing: the parameter file is missing"):
        load_program("dir", "a.json", "nothing")


def test_parameters_are_never_guessed(tmp_path):
    crowded = write(tmp_path / "a", {**LAYOUTS["any names"], "other.bin": SEPARATE["w"]})
    with pytest.raises(ModelError, match=r"give --params_filename weights\.bin"):
        load_program(crowded)
    assert weights_of(load_program(crowded, params_filename="weights.bin")) == EXPECTED
    both = write(tmp_path / "b", {"__model__": DESC, "params": STALE, **SEPARATE})
    with pytest.raises(ModelError, match="params: it and the separate file 'b' hold different values"):
        load_program(both)
    assert weights_of(load_program(both, params_filename="params"))["b"] == [-7, -8, -9]


def test_a_model_filename_counts_beside_a_prefix(tmp_path):
    write(tmp_path, {**MODEL, "m.json": PIR})
    assert load_program(tmp_path / "m", "m.json").format == "pir"


def test_functions_find_their_parameters_in_a_shared_file(tmp_path):
    weights = {**WEIGHTS, "a": WEIGHTS["w"] + 100}
    files = {"m.pdmodel": DESC, "m.infer.pdmodel": linear_desc(weight="a"), "m.pdiparams": combined(weights)}
    write(tmp_path, {**files, "m.meta": b""})
    assert weights_of(load_program(tmp_path / "m")) == EXPECTED
    assert weights_of(load_program(tmp_path / "m.infer")) == {"a": weights["a"].tolist(), "b": EXPECTED["b"]}
    (tmp_path / "m.infer.pdmodel").unlink()
    with pytest.raises(ModelError, match="belongs to another model"):
        load_program(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "program", "count"), [("m.pdmodel", DESC, 4), ("m.json", PIR, 6), ("m.json", INDENTED.encode(), 6)]
)
@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
def test_too_many_operators_are_refused_before_parsing(tmp_path, monkeypatch, name, program, count, chunk):
    write(tmp_path, {name: program, "m.pdiparams": PARAMS})
    monkeypatch.setattr(counting, "_CHUNK", chunk)
    monkeypatch.setattr(limits, "MAX_OPERATORS", count)
    assert load_program(tmp_path).saved_operator_count == count
    monkeypatch.setattr(limits, "MAX_OPERATORS", count - 1)
    for reader in ("read_pir", "read_desc"):
        monkeypatch.delattr(load, reader)
    with pytest.raises(ModelError, match=f"more operators than the limit of {count - 1}"):
        load_program(tmp_path)


def test_a_model_without_parameters_needs_no_file(tmp_path):
    message = linear_desc()
    for var in message.blocks[0].vars:
        var.persistable = False
    program = load_program(write(tmp_path, {"m.pdmodel": message}), "m.pdmodel", "m.pdiparams")
    assert program.params_path is None
    assert program.warnings == ["--params_filename had no effect: the model has no parameters."]


def test_a_slash_in_a_name_is_a_subfolder(tmp_path):
    write(tmp_path, {"__model__": linear_desc(weight="层/w"), "层/w": SEPARATE["w"], "b": SEPARATE["b"]})
    assert weights_of(load_program(tmp_path))["层/w"] == EXPECTED["w"]


@pytest.mark.parametrize("name", ["../w", "sub/../../w", "..\\w", "ABSOLUTE"])
def test_a_name_cannot_lead_outside_the_folder(tmp_path, name):
    name = name.replace("ABSOLUTE", str(tmp_path / "w"))
    files = {"w": SEPARATE["w"], "m/__model__": linear_desc(weight=name), "m/b": SEPARATE["b"], "m/sub/x": b""}
    with pytest.raises(ModelError, match="leads outside the model's folder"):
        load_program(write(tmp_path, files) / "m")


def with_params(content):
    return {"m.pdmodel": DESC, "m.pdiparams": content}


HUGE_RECORD = struct.pack("<IQIi", 0, 0, 0, 8) + b"\x08\x05\x10\x80\x80\x80\x80\x7f"
OLD_PICKLE = pickle.dumps({"program_desc_str": "x"}, protocol=0)
BAD = {  # the files, the path given, and the message
    "missing path": ({}, "nothing", "nothing: there is no such file or folder"),
    "empty folder": ({}, "", "the folder is empty"),
    "other files": ({"config.json": b"{}"}, "", "holds no Paddle model, only config.json"),
    "one level up": ({"det/m.pdmodel": DESC}, "", "one of its subfolders: det"),
    "several": ({**MODEL, "a.json": PIR}, "", r"several models here \(a.json, m.pdmodel\).*--model_filename"),
    "two formats": ({**MODEL, "m.json": PIR}, "m", "several models"),
    "two that fit": ({"__model__": DESC, "one": PARAMS, "two": STALE}, "", "several parameter files fit"),
    "archive": ({"m.tar.gz": gzip.compress(DESC)}, "m.tar.gz", "m.tar.gz: this is an archive. Give its own"),
    "tar in a folder": ({"m.tar": b"m/".ljust(257, b"\0") + b"ustar"}, "", "m.tar: this is an archive"),
    "LFS program": ({"m.json": LFS, "m.pdiparams": LFS}, "", "m.json: .*git lfs pull"),
    "LFS parameters": (with_params(LFS), "", "m.pdiparams: .*git lfs pull"),
    "ONNX": ({"m.onnx": ONNX}, "m.onnx", "an ONNX model already"),
    "web page": ({"m.pdmodel": b"\n<!DOCTYPE html>"}, "", "a web page"),
    "checkpoint": ({"m.pdparams": CHECKPOINT}, "m.pdparams", "training checkpoint.*paddle.jit.save"),
    "checkpoint folder": ({"m.pdparams": CHECKPOINT, "m.pdopt": CHECKPOINT}, "", "training checkpoint"),
    "checkpoint prefix": ({"m.pdopt": CHECKPOINT}, "m", "training checkpoint"),
    "before 2018": ({"__model__": OLD_PICKLE}, "", "until early 2018"),
    "only parameters": ({"m.pdiparams": PARAMS}, "m.pdiparams", "m.json or m.pdmodel"),
    "folder of parameters": (SEPARATE, "", "parameters, but no program"),
    "parameters as program": ({"params": PARAMS}, "params", "parameters, not a program"),
    "other JSON": ({"config.json": b"{}"}, "config.json", "lacks the .base_code. header"),
    "empty program": ({"__model__": b""}, "", "__model__: the file is empty"),
    "short program": ({"m.pdmodel": DESC[:-40]}, "", "m.pdmodel: .*cut short"),
    "short JSON": ({"m.json": PIR[:-40]}, "", "m.json: .*cut short"),
    "deep JSON": ({"m.json": b"[" * 200_000}, "m.json", "nested too deeply"),
    "no parameter file": ({"m.pdmodel": DESC}, "", "there is no m.pdiparams beside it"),
    "a neighbour's file": ({"a.json": PIR, **MODEL}, "a.json", "there is no a.pdiparams"),
    "one file missing": ({"__model__": DESC, "b": SEPARATE["b"]}, "", "the parameter file 'w' is missing"),
    "empty parameters": (with_params(b""), "", "m.pdiparams: the file is empty"),
    "short parameters": (with_params(PARAMS[:-1]), "", "m.pdiparams: .*cut short"),
    "garbled parameters": (with_params(b"\x07" + PARAMS[1:]), "", "garbled at byte 0"),
    "huge tensor": (with_params(HUGE_RECORD), "", "cut short: it has 28 bytes"),
    "too few": (with_params(SEPARATE["b"]), "", "ends after 1 of the program's 2 parameters"),
    "too many": (with_params(PARAMS + SEPARATE["b"]), "", "more than the 2 parameters"),
    "other shape": (with_params(combined({**WEIGHTS, "w": WEIGHTS["w"].T})), "", r"\[3, 2\] where .* 'w'"),
    "other type": (with_params(combined({**WEIGHTS, "b": np.ones(3, "int32")})), "", "int32 .* another model"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_explained(tmp_path, case):
    files, given, message = BAD[case]
    with pytest.raises(ModelError, match=message) as caught:
        load_program(write(tmp_path, files) / given)
    assert str(caught.value).startswith(str(tmp_path))


def test_an_oversized_program_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PROGRAM_BYTES", 100)
    with pytest.raises(ModelError, match="the limit for a program is 100"):
        load_program(write(tmp_path, MODEL))


@pytest.mark.parametrize("path", ["", "a\0b", "x" * 5000])
def test_an_impossible_path_is_explained(path):
    with pytest.raises(ModelError, match=r"not a path|cannot be read|no such file"):
        load_program(path)
