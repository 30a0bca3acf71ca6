"""Mutated models convert to a valid file or are refused: no other exception, no hang, no flood of memory.

FUZZ_ROUNDS=10000 makes a long run.
"""

import os
import random
import shutil

import onnx
import onnxruntime
import pytest

import fluid_onnx
from fluid_onnx.write.serialise import only_ranked_outputs
from tests.harness import recorded
from tests.harness.building import save_case
from tests.harness.cases import load_family
from tests.harness.recordings import read_family, recording_path
from tests.read.mutating import mutate_bytes, mutate_desc, mutate_json, mutate_pir

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 240))
MUTANTS_A_MODEL = 10
DESC_MUTATIONS = [mutate_bytes, *[mutate_desc] * 4]
PIR_MUTATIONS = [mutate_bytes, mutate_json, *[mutate_pir] * 3]
# Much damage leaves a model that still has a meaning, so a converter that refuses nearly everything is wrong too.
LEAST_SHARE_CONVERTED = 0.25


def save_some_model(release, draw, folder):
    """Return the program file of one of the operator cases."""
    families = sorted(
        path.stem for path in recording_path("2.6.2" if release == "3" else release, "x").parent.iterdir()
    )
    family = draw.choice(families)
    if release == "3":
        cases = [case for case in load_family("modern", family).values() if not case.jit and case.only != "2.6"]
        if not cases:
            return save_some_model(release, draw, folder)
        save_case(draw.choice(cases), folder)
    else:
        recorded(release, family, draw.choice(sorted(read_family(release, family))), folder)
    return next(path for path in folder.iterdir() if path.name == "__model__" or path.suffix in (".pdmodel", ".json"))


def mutants(release, count, folder):
    for number in range(count // MUTANTS_A_MODEL):
        draw = random.Random(f"{release} {number}")
        shutil.rmtree(folder, ignore_errors=True)
        program = save_some_model(release, draw, folder)
        original = program.read_bytes()
        for _ in range(MUTANTS_A_MODEL):
            mutate = draw.choice(PIR_MUTATIONS if release == "3" else DESC_MUTATIONS)
            program.write_bytes(mutate(original, draw))
            yield program


def convert_or_refuse(program, target):
    """Return whether it converted. An InternalError is no refusal, and fails the test."""
    target.unlink(missing_ok=True)
    try:
        result = fluid_onnx.convert(program.parent, target)
    except (fluid_onnx.ModelError, fluid_onnx.UnsupportedError) as error:
        assert str(program.parent) in str(error)
        assert not target.exists()
        return False
    assert result.size < 10**7
    model = onnx.load(target)
    with only_ranked_outputs(model.graph):  # some models leave a rank to the run
        onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(str(target), options)
    return True


@pytest.mark.parametrize("release", ["1.8.5", "2.6.2", "3"])
def test_mutated_models(tmp_path, release):
    each = -(-ROUNDS // 3 // MUTANTS_A_MODEL) * MUTANTS_A_MODEL
    target = tmp_path / "out.onnx"
    converted = sum(convert_or_refuse(program, target) for program in mutants(release, each, tmp_path / "model"))
    assert LEAST_SHARE_CONVERTED <= converted / each < 1
