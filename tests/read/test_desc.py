"""The reader of protobuf programs."""

import numpy as np
import pytest

from fluid.errors import ModelError
from fluid.read import limits
from fluid.read.desc import program_desc_class
from fluid.read.load import load_program
from fluid.releases import dotted
from tests.tiny_models import WEIGHTS, add_block, add_op, add_var, combined, linear_desc, weights_of, write


@pytest.fixture
def load(tmp_path):
    return lambda message, params=None: load_program(
        write(tmp_path, {"m.pdmodel": message, "m.pdiparams": params or combined()})
    )


def test_a_program_is_read(load):
    program = load(linear_desc())
    assert (program.format, program.release, program.release_is_stated) == ("pdmodel", (2, 6, 2), True)
    assert (program.inputs, program.outputs, program.saved_operator_count) == (["x"], {"y": "y"}, 4)
    assert (program.variables["x"].dtype, program.variables["x"].shape) == (np.float32, (-1, 2))
    mul, add = program.block.operators
    assert (mul.type, mul.index, mul.inputs, mul.outputs) == ("mul", 1, {"X": ["x"], "Y": ["w"]}, {"Out": ["product"]})
    assert (add.attrs, add.defaults["axis"], mul.attr("y_num_col_dims")) == ({"axis": 1}, -1, 1)


def test_inputs_and_outputs_are_ordered_by_column(load):
    message = linear_desc()
    block = message.blocks[0]
    block.ops[0].attrs[0].i = block.ops[3].attrs[0].i = 1
    add_var(block, "first").type.lod_tensor.lod_level = 2
    add_op(block, "feed", {"X": "feed"}, {"Out": "first"}, col=0)
    add_op(block, "fetch", {"X": "y"}, {"Out": "fetch"}, col=2)
    add_op(block, "fetch", {"X": "product"}, {"Out": "fetch"}, col=0)
    program = load(message)
    assert (program.inputs, program.variables["first"].lod_level) == (["first", "x"], 2)
    assert list(program.outputs.items()) == [("product", "product"), ("y", "y"), ("y_1", "y")]


def test_attributes(load):
    message = linear_desc()
    stack = ['  File "/home/paddle/net.py", line 7, in f', "    g()", '  File "/site-packages/paddle/nn.py", line 9']
    noise = {"use_cudnn": True, "op_role": 0, "out_threshold": 1.5, "Input0_threshold": 2.0, "bit_length": 8}
    op = add_op(message.blocks[0], "conv2d", {"Bias": ""}, fuse_relu=True, op_callstack=stack, **noise)
    op.attrs.add(name="op_namescope", type=2, s="/head/")
    op.attrs.add(name="axis", type=13, var_name="b")
    op.attrs.add(name="dim", type=14, vars_name=["b", "x"])
    op.attrs.add(name="big", type=11, longs=[-(2**62) - 1])
    op.attrs.add(name="values", type=17, scalars=[{"type": 1, "b": True}, {"type": 2, "i": 5}, {"type": 3, "r": 0.1}])
    operator = load(message).block.operators[-1]
    assert operator.attrs == {"fuse_relu": True, "big": [-(2**62) - 1], "values": [True, 5, 0.1]}
    assert operator.inputs == {"axis": ["b"], "dim": ["b", "x"]}
    assert (operator.layer, operator.source) == ("/head/", "/home/paddle/net.py:7")


def test_an_operator_of_paddle_3_has_the_slots_that_it_has_in_pir(load):
    message = linear_desc(version=3003001)
    add_op(message.blocks[0], "copysign", {"x": "y", "y": "b"}, {"out": "y"})
    operator = load(message).block.operators[-1]
    assert (operator.inputs, operator.outputs) == ({"X": ["y"], "Y": ["b"]}, {"Out": ["y"]})


def test_blocks_are_numbered_in_place_and_hide_outer_names(load):
    message = linear_desc()
    for block in (add_block(message), add_block(message)):
        add_var(block, "product")
        add_var(block, "w", (2, 3), persistable=True)
        add_op(block, "mul", {"X": "x", "Y": "w"}, {"Out": "product"})
    operators = list(load(message).block.walk())
    assert [operator.index for operator in operators] == [1, 2, 4, 5, 6, 7]
    products = [operator for operator in operators if operator.type == "mul"]
    assert [operator.output_names() for operator in products] == [["product"], ["product_1"], ["product_2"]]
    assert [operator.input_names() for operator in products] == [["x", "w"]] * 3


def test_a_static_rnn_keeps_the_names_that_link_it_to_its_step(load):
    message = linear_desc()
    step = add_block(message, "recurrent")
    add_var(step, "y", (3,))
    add_var(step, "product", (3,))
    add_op(step, "relu", {"X": "y"}, {"Out": "product"})
    message.blocks[0].ops[-1].attrs.add(name="states", type=5, strings=["product"])
    rnn = load(message).block.operators[-1]
    (relu,) = rnn.blocks[0].operators
    assert (relu.input_names(), relu.output_names(), rnn.attr("states")) == (["y"], ["product_1"], ["product_1"])


def test_an_unused_parameter_takes_its_place_whatever_its_type(load):
    message = linear_desc()
    add_var(message.blocks[0], "a", (4,), dtype=32, persistable=True)
    float8 = combined({"a": np.zeros(4, "int8")}).replace(b"\x08\x15", b"\x08\x20")
    program = load(message, float8 + combined())
    assert weights_of(program) == {name: array.tolist() for name, array in WEIGHTS.items()}
    assert program.variables["a"].dtype is None


def revise(name, revision):
    return lambda message: message.op_version_map.pair.add(op_name=name, op_version={"version": revision})


def reduce_to_rank_0(message):
    add_var(message.blocks[0], "total", ())
    add_op(message.blocks[0], "reduce_sum", {"X": "y"}, {"Out": "total"})


@pytest.mark.parametrize(
    ("change", "earliest", "latest"),
    [
        (lambda message: None, "1.8", "1.8"),
        (lambda message: add_op(message.blocks[0], "matmul_v2"), "2.0", "3.3"),
        (revise("conv2d", 1), "2.0", "2.1"),
        (revise("set_value", 3), "2.2", "2.3"),
        (lambda message: message.blocks[0].ops[1].attrs.add(name="axis", type=13, var_name="b"), "2.4", "3.3"),
        (reduce_to_rank_0, "2.5", "3.3"),
        (revise("argsort", 1), "3.0", "3.3"),
    ],
)
def test_an_unstated_release_is_narrowed_down(load, change, earliest, latest):
    message = linear_desc(version=0)
    change(message)
    program = load(message)
    assert (dotted(program.release), dotted(program.latest_release)) == (earliest, latest)
    assert not program.release_is_stated


@pytest.mark.parametrize(("version", "dtype"), [(1008005, -1), (2006002, 3)])
def test_defaults_follow_the_release(load, version, dtype):
    message = linear_desc(version)
    add_op(message.blocks[0], "arg_max")
    assert load(message).block.operators[-1].attr("dtype") == dtype


def nest(message):
    for parent in range(limits.MAX_NESTING + 1):
        add_block(message, parent=parent)


def tensor_of(message, name):
    return next(var.type.lod_tensor.tensor for var in message.blocks[0].vars if var.name == name)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (nest, "nested deeper than the limit of 32"),
        (lambda message: add_op(add_block(message), "while", sub_block=1), "block 1 contains itself"),
        (lambda message: add_op(message.blocks[0], "while", sub_block=-1), "block -1, which does not exist"),
        (lambda message: tensor_of(message, "y").dims.extend([1] * 20), "22 axes, and the limit is 16"),
        (lambda message: tensor_of(message, "w").dims.append(2**50), "'w' has the shape"),
        (lambda message: setattr(tensor_of(message, "x"), "data_type", 29), "input 'x' has the type 'string'"),
        (lambda message: setattr(tensor_of(message, "w"), "data_type", 32), "parameter 'w' has the type 'float8"),
        (lambda message: add_op(message.blocks[0], "sgd"), "training program.*paddle.jit.save"),
        (lambda message: message.blocks[0].ops.pop(), "has no outputs"),
    ],
)
def test_a_bad_program_is_refused(load, change, text):
    message = linear_desc()
    change(message)
    with pytest.raises(ModelError, match=f"m.pdmodel: .*{text}"):
        load(message)


def test_the_message_class_keeps_fields_that_it_does_not_know():
    data = linear_desc().SerializeToString() + b"\x7a\x03new"
    assert program_desc_class().FromString(data).SerializeToString() == data
