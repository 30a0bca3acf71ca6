"""Whatever is done to a model's files, reading gives a sound program or a ModelError.

FUZZ_ROUNDS=10000 makes a long run.
"""

import os
import random

import pytest

from fluid.errors import ModelError
from fluid.read.load import load_program
from tests.read.mutating import mutate_bytes, mutate_json
from tests.tiny_models import add_block, add_op, combined, linear_desc, linear_pir, pir_op, pir_region, pir_value, write

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))


def desc_with_a_loop():
    message = linear_desc(version=0)
    add_op(add_block(message, "recurrent"), "reduce_sum", {"X": "y"}, {"Out": "y"}, states=["y"], op_namescope="/a/")
    return message.SerializeToString()


def pir_with_a_loop():
    vector = {"%": 8, "TT": {"#": "0.t_vec", "D": [pir_value(0)["TT"]] * 2}}
    dtype, axes = ("1.a_dtype", "int64"), ("0.a_array", [{"#": "0.a_i64", "D": 1}])
    body = pir_region([pir_op("1.relu_", [-1], [14]), pir_op("2.yield", [5, 14])], arguments=[-1])
    return linear_pir(
        pir_op("1.full", [], [6], shape=("1.a_intarray", [1]), value=("1.a_scalar", ["float64", 1.0]), dtype=dtype),
        pir_op("1.full_int_array", [], [7], value=axes, dtype=dtype),
        pir_op("1.split", [5, 7, 6], [vector], struct_name="/Split/"),
        pir_op("0.split", [8], [9, 10]),
        pir_op("0.combine", [10, 9], [11]),
        pir_op("1.concat", [11, 6], [12]),
        pir_op("1.while", [5, 12], [13]) | {"regions": [body]},
        fetched=13,
    )


def check_is_sound(program):
    names = [*program.inputs, *program.outputs.values()]
    for operator in program.block.walk():
        assert all([*operator.inputs.values(), *operator.outputs.values()])
        names += operator.input_names() + operator.output_names()
        names += [name for block in operator.blocks for name in block.arguments + block.results]
    for name in names:
        assert name.encode()
        stored = program.variables[name].stored
        assert stored is None or stored.load().shape == program.variables[name].shape


def is_read(folder):
    """Any other exception than a refusal that names a file fails the test."""
    try:
        program = load_program(folder)
    except ModelError as error:
        assert str(folder) in str(error)
        return False
    check_is_sound(program)
    return True


# Some damage is harmless, so a reader that refuses nearly everything is wrong too.
# Each floor is about two thirds of the share that is read.
@pytest.mark.parametrize(
    ("program", "mutated", "mutate", "least_share_read"),
    [
        ("m.pdmodel", "m.pdmodel", mutate_bytes, 0.07),
        ("m.pdmodel", "m.pdiparams", mutate_bytes, 0.09),
        ("m.json", "m.json", mutate_bytes, 0.02),
        ("m.json", "m.json", mutate_json, 0.2),
    ],
)
def test_mutated_files(tmp_path, program, mutated, mutate, least_share_read):
    files = {program: pir_with_a_loop() if program == "m.json" else desc_with_a_loop(), "m.pdiparams": combined()}
    assert is_read(write(tmp_path, files))
    read = 0
    for seed in range(ROUNDS):
        write(tmp_path, {mutated: mutate(files[mutated], random.Random(seed))})
        read += is_read(tmp_path)
    assert least_share_read <= read / ROUNDS < 1
