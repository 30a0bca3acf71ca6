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
from fluid.read.desc import program_desc_class
from fluid_onnx.ops import node_maker
from tests.harness import recorded
from tests.harness.building import save_case
from tests.harness.cases import load_family
from tests.harness.recordings import read_family, recording_path
from tests.read.test_fuzz import mutate_bytes, mutate_json

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 240))
MUTANTS_A_MODEL = 10
ODD_INTEGERS = [0, 1, -1, 2, 3, -7, 100, 2**31 - 1, -(2**31)]
ODD_FLOATS = [0.0, -1.0, 1e30, 1e-30, float("inf"), float("nan")]


def mutate_desc(data, draw):
    """Keep the file well formed, so that the damage reaches the makers."""
    message = program_desc_class().FromString(data)
    block = draw.choice([block for block in message.blocks if block.ops])
    op, var = draw.choice(block.ops), draw.choice(message.blocks[0].vars)
    slots, way = [*op.inputs, *op.outputs], draw.randrange(8)
    if way == 0:
        op.type = draw.choice(sorted(node_maker))
    elif way == 1 and slots:
        draw.choice(slots).arguments[:] = [var.name] * draw.choice([0, 1, 1, 1, 2])
    elif way == 2:
        var.type.lod_tensor.tensor.dims[:] = draw.choices([-1, 0, 1, 3, 2**20], k=draw.randrange(6))
        var.type.lod_tensor.tensor.data_type = draw.choice([0, 2, 3, 4, 5, 5, 5, 6, 20])
    elif op.attrs:
        attr = draw.choice(op.attrs)
        attr.i, attr.l, attr.f = draw.choice(ODD_INTEGERS), draw.choice(ODD_INTEGERS), draw.choice(ODD_FLOATS)
        attr.b = not attr.b
        for values in (attr.ints, attr.longs):
            values[:] = [
                draw.choice([v, v, *ODD_INTEGERS]) for v in [*values, 1][: len(values) + draw.choice([0, 0, 1, -1])]
            ]
    return message.SerializeToString()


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
            mutate = mutate_bytes if draw.random() < 0.2 else mutate_json if release == "3" else mutate_desc
            program.write_bytes(mutate(original, draw))
            yield program


def convert_or_refuse(program, target):
    """Return whether it converted."""
    target.unlink(missing_ok=True)
    try:
        result = fluid_onnx.convert(program.parent, target)
    except fluid_onnx.FluidOnnxError as error:
        assert str(program.parent) in str(error)
        assert not target.exists()
        return False
    assert result.size < 10**7
    onnx.checker.check_model(target, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(str(target), options)
    return True


@pytest.mark.parametrize("release", ["1.8.5", "2.6.2", "3"])
def test_mutated_models(tmp_path, release):
    each = -(-ROUNDS // 3 // MUTANTS_A_MODEL) * MUTANTS_A_MODEL
    outcomes = {
        convert_or_refuse(program, tmp_path / "out.onnx") for program in mutants(release, each, tmp_path / "model")
    }
    assert outcomes == {True, False}
