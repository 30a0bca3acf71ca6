"""Tiny model files, written without Paddle, for the tests of the readers."""

import json
import struct

import numpy as np

from fluid.dtypes import TYPE_NUMBERS
from fluid.read.desc import program_desc_class

# In the order of a combined file, which is not that of the declarations.
WEIGHTS = {"b": np.array([7, 8, 9], "float32"), "w": np.arange(6, dtype="float32").reshape(2, 3)}


def tensor_record(array, lod=()):
    desc = program_desc_class()().blocks.add().vars.add().type.lod_tensor.tensor
    desc.data_type = TYPE_NUMBERS[array.dtype.name]
    desc.dims.extend(array.shape)
    levels = b"".join(struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level) for level in lod)
    header = struct.pack("<IQ", 0, len(lod)) + levels + struct.pack("<Ii", 0, desc.ByteSize())
    return header + desc.SerializeToString() + array.tobytes()


def combined(weights=WEIGHTS):
    return b"".join(tensor_record(weights[name]) for name in sorted(weights))


def add_var(block, name, shape=(-1, 3), dtype=5, persistable=False):
    var = block.vars.add(name=name, persistable=persistable)
    var.type.type = 7
    var.type.lod_tensor.tensor.data_type = dtype
    var.type.lod_tensor.tensor.dims.extend(shape)
    return var


def add_op(block, kind, inputs=None, outputs=None, **attrs):
    op = block.ops.add(type=kind)
    for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
        for slot, names in (given or {}).items():
            slots.add(parameter=slot, arguments=names.split())
    fields = {bool: (6, "b"), int: (0, "i"), float: (1, "f"), str: (2, "s"), list: (5, "strings")}
    for name, value in attrs.items():
        number, field = (8, "block_idx") if name == "sub_block" else fields[type(value)]
        op.attrs.add(name=name, type=number, **{field: value})
    return op


def linear_desc(version=2006002, weight="w"):
    """y = x @ w + b, as a protobuf message."""
    message = program_desc_class()()
    message.version.version = version
    block = message.blocks.add(idx=0, parent_idx=-1)
    block.vars.add(name="feed", persistable=True).type.type = 9
    block.vars.add(name="fetch", persistable=True).type.type = 10
    add_var(block, weight, (2, 3), persistable=True)
    add_var(block, "b", (3,), persistable=True)
    add_var(block, "x", (-1, 2))
    add_var(block, "product")
    add_var(block, "y")
    add_op(block, "feed", {"X": "feed"}, {"Out": "x"}, col=0)
    add_op(block, "mul", {"X": "x", "Y": weight}, {"Out": "product"}, x_num_col_dims=1)
    add_op(block, "elementwise_add", {"X": "product", "Y": "b"}, {"Out": "y"}, axis=1)
    add_op(block, "fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    return message


def add_block(message, kind="while", parent=0):
    block = message.blocks.add(idx=len(message.blocks), parent_idx=parent)
    add_op(message.blocks[parent], kind, {"X": "y"}, {"Out": "y"}, sub_block=block.idx)
    return block


def pir_value(number, shape=(-1, 3), element="f32"):
    return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, list(shape), "NCHW", [], 0]}}


def pir_op(tag, operands=(), results=(), **attrs):
    """Attributes are (type, data) pairs, or plain text, flags and whole numbers."""
    tags = {str: "0.a_str", bool: "0.a_bool", int: "0.a_i32"}
    pairs = {name: value if isinstance(value, tuple) else (tags[type(value)], value) for name, value in attrs.items()}
    return {
        "#": tag,
        "I": [{"%": number} for number in operands],
        "O": [pir_value(result) if isinstance(result, int) else result for result in results],
        "A": [{"N": name, "AT": {"#": kind, "D": data}} for name, (kind, data) in pairs.items()],
    }


def pir_region(operations, arguments=()):
    args = [{"#": number, "TT": pir_value(number)["TT"]} for number in arguments]
    return {"blocks": [{"args": args, "ops": operations}]}


def linear_pir(*extra, version=4, fetched=5):
    """y = x @ w + b, as JSON. x is value 3 and y is value 5; `extra` operations come before the fetch."""
    operations = [
        {"#": "p", "A": [0, 1, 1, "w"], "O": pir_value(1, (2, 3)), "OA": [1, 0, 1]},
        {"#": "p", "A": [0, 1, 1, "b"], "O": pir_value(2, (3,)), "OA": [1, 0, 1]},
        pir_op("1.data", [], [pir_value(3, (-1, 2))], name="x"),
        pir_op("1.matmul", [3, 1], [4], transpose_x=False, transpose_y=False),
        pir_op("1.add", [4, 2], [5]),
        *extra,
        pir_op("1.fetch", [fetched], [999], name="y", col=0),
    ]
    header = {"magic": "pir", "trainable": True, "version": version}
    return json.dumps({"base_code": header, "program": {"regions": [pir_region(operations)]}}).encode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return folder


def weights_of(program):
    return {name: variable.stored.load().tolist() for name, variable in program.variables.items() if variable.stored}
