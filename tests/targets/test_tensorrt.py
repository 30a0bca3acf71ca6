"""Files for TensorRT keep within what its parser documents. They are run in onnxruntime."""

import shlex

import onnx
import pytest

from fluid_onnx import UnsupportedError, convert
from fluid_onnx.running.onnx_file import graphs_within
from fluid_onnx.targets.tensorrt.parser_table import TYPES
from tests.converting import DIGITS, node_types
from tests.harness import bools, build, floats, ints, recorded


def types_in(graph):
    values = [value for each in graphs_within(graph) for value in each.value_info]
    return {onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name for value in values}


@pytest.mark.parametrize("name", ["nms_of_shared_boxes", "matrix_nms"])
def test_suppression_needs_no_loop_at_a_fixed_batch(name, assert_right, tmp_path):
    example = recorded("2.6.2", "detection", name, tmp_path / "model")
    shapes = {name: array.shape for name, array in example.feeds[0].items()}
    graph = onnx.load(assert_right(example, "tensorrt", input_shape=shapes).path).graph
    assert set(node_types(graph)) <= set(TYPES) - {"Loop"}
    assert types_in(graph) <= {"bool", "float32", "int32", "int64"}


def test_quantised_models_stay_symmetric_int8(assert_right, tmp_path):
    result = assert_right(recorded("1.8.5", "quantisation", "frozen_layers", tmp_path / "model"), "tensorrt")
    graph = onnx.load(result.path).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [weights[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert zeros
    assert all(zero.dtype == "int8" and not zero.any() for zero in zeros)
    assert any(" --int8" in note for note in result.notes)


def test_types_and_ranks_that_the_parser_lacks_are_written_otherwise(paddle, assert_right, tmp_path):
    def function(x, mask, index):
        pooled = paddle.nn.functional.max_pool1d(x, 2)
        counts = paddle.cumsum(mask.astype("int32"), 1)
        return pooled, counts, paddle.nonzero(mask), mask == mask.flip(0), paddle.gather(x, index.clip(0, 1))

    inputs = {"x": floats(2, 3, (6, 8)), "mask": bools((2, 4), 3), "index": ints(3, high=5, dtype="int32")}
    graph = onnx.load(assert_right(build(function, tmp_path / "model", **inputs), "tensorrt").path).graph
    declared = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    for node in graph.node:
        if node.input[0] in declared and node.op_type != "Cast":
            assert onnx.helper.tensor_dtype_to_np_dtype(declared[node.input[0]].elem_type) in TYPES[node.op_type]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("2.6.2-control-growing_tensor", "no loop that changes a tensor's shape"),
        ("2.6.2-control-two_appends", "has no S"),
        ("1.8.5-recurrent-gru_after_its_projection", "no shape that depends on the data inside Loop"),
    ],
)
def test_loops_beyond_its_limits_are_refused(name, cause, tmp_path):
    with pytest.raises(UnsupportedError, match=cause):
        convert(recorded(*name.split("-"), tmp_path / "model").path, tmp_path / "model.onnx", target="tensorrt")


def test_a_long_sort_is_refused(paddle, tmp_path):
    model = build(lambda x: paddle.topk(x, 3840)[0], tmp_path / "model", x=floats(4000)).path
    with pytest.raises(UnsupportedError, match="sorts at most 3,839"):
        convert(model, tmp_path / "model.onnx", target="tensorrt")


def test_the_summary_gives_the_trtexec_line(tmp_path):
    def words(**options):
        result = convert(DIGITS, tmp_path / "my digits.onnx", target="tensorrt", **options)
        (line,) = (note for note in result.notes if "trtexec" in note)
        return shlex.split(line.partition("with: ")[2])

    start = ["trtexec", "--onnx=my digits.onnx", "--saveEngine=my digits.engine"]
    ranges = ["--minShapes=img:1x1x28x28", "--optShapes=img:1x1x28x28", "--maxShapes=img:8x1x28x28"]
    assert words() == [*start, *ranges]
    assert words(input_shape={"img": [2, 1, 28, 28]}, fp16=True) == [*start, "--fp16"]
