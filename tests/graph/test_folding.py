"""Constant folding gives what ONNX's reference implementation does, and for layers what onnxruntime does."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.folding import FOLDS
from fluid_onnx.graph.folding_layers import LAYER_FOLDS
from tests.harness import assert_matches

OPSET = 18
random = np.random.default_rng(0)
A, B = random.uniform(0.1, 0.9, (2, 3, 4)).astype("float32")
WHOLE, DIVISORS = np.array([-7, 7, -6, 2**62 + 1]), np.array([2, -2, 3, 3])
TRUTHS = np.array([[True, False], [True, True]])
PLACES = np.array([[2, 0, -1, 1]])


def ints(*values):
    return np.array(values, "int64")


UNARY = "Abs Acos Asin Atan Cos Cosh Erf Exp IsNaN Log Neg Reciprocal Sigmoid Sin Sinh Softplus Sqrt Tan Tanh"
BINARY = "Add Sub Mul Div Pow Max Min Sum Equal Less LessOrEqual Greater GreaterOrEqual"
REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
NODES = [
    *((name, [A], {}) for name in UNARY.split()),
    *(
        (name, [np.array([-2.5, -0.5, 0, 1.5, 2.7], "float32")], {})
        for name in ("Ceil", "Floor", "Round", "Sign", "Relu")
    ),
    *((name, [A, B[0]], {}) for name in BINARY.split()),
    *((name, [TRUTHS, TRUTHS[0]], {}) for name in ("And", "Or", "Xor")),
    *((name, [A, ints(-1)], {"keepdims": 0}) for name in REDUCTIONS.split()),
    *(
        (name, [np.floor(A * 2)], {"axis": 1, "select_last_index": last})
        for name in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ),
    *(("CumSum", [A, np.array(-1)], {"exclusive": way, "reverse": way}) for way in (0, 1)),
    *(("Mod", [WHOLE, DIVISORS], {"fmod": way}) for way in (0, 1)),
    *(("TopK", [np.floor(A * 2), ints(3)], {"largest": way}) for way in (0, 1)),
    *(("Pad", [A, ints(1, 0, 2, 1)], {"mode": mode}) for mode in ("constant", "edge", "reflect")),
    *(("ScatterND", [A, ints([2], [0]), B[:2]], {"reduction": way}) for way in ("none", "add", "max")),
    ("Div", [WHOLE[:3], DIVISORS[:3]], {}),
    ("Cast", [A * -9], {"to": onnx.TensorProto.INT32}),
    ("Clip", [A, np.float32(0.3), np.float32(0.6)], {}),
    ("Concat", [A, B], {"axis": -1}),
    ("ConstantOfShape", [ints(2, 0, 3)], {"value": ints(7)}),
    ("Einsum", [A, B], {"equation": "ij,kj->ik"}),
    ("Expand", [A[:, :1], ints(2, 1, 5)], {}),
    ("Flatten", [A], {"axis": 0}),
    ("Gather", [A, PLACES], {"axis": 1}),
    ("GatherElements", [A, PLACES], {}),
    ("GatherND", [A, ints([1], [3], [0])], {"batch_dims": 1}),
    ("Gemm", [A, B, B[:, 0]], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("IsInf", [np.array([-np.inf, 1, np.inf], "float32")], {"detect_negative": 0}),
    ("ReduceMax", [A[:0], ints(0)], {}),
    ("MatMul", [A, B[0]], {}),
    ("NonZero", [TRUTHS], {}),
    ("Not", [TRUTHS], {}),
    ("Range", [np.array(7), np.array(-3), np.array(-4)], {}),
    ("Range", [np.float32(0.5), np.float32(2), np.float32(0.4)], {}),
    ("Reshape", [A, ints(0, -1, 2)], {}),
    ("ScatterElements", [A, PLACES, B[:1]], {"reduction": "mul"}),
    ("Slice", [A, ints(-1, 1), ints(-99, 99), ints(1, 0), ints(-2, 1)], {}),
    ("Softmax", [A], {"axis": 0}),
    ("Split", [A, ints(1, 3)], {"axis": 1}),
    ("Squeeze", [A[None], ints(0)], {}),
    ("Tile", [A, ints(2, 1)], {}),
    ("Transpose", [A], {"perm": [1, 0]}),
    ("Trilu", [A, np.array(1)], {"upper": 0}),
    ("Unsqueeze", [A, ints(0, -1)], {}),
    ("Where", [A > 0.5, A, B[0]], {}),
]


@pytest.mark.parametrize(("op_type", "arrays", "attrs"), NODES, ids=[node[0] for node in NODES])
def test_folds_as_the_reference_computes(op_type, arrays, attrs):
    count, builder = 2 if op_type in ("Split", "TopK") else 1, Builder(OPSET)
    folded = builder.node(op_type, [builder.constant(array) for array in arrays], count, **attrs)
    assert not builder.graph.nodes
    feed = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    as_protos = {k: onnx.numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attrs.items()}
    node = onnx.helper.make_node(op_type, list(feed), [f"y{index}" for index in range(count)], **as_protos)
    for value, want in zip(folded, ReferenceEvaluator(node, opsets={"": OPSET}).run(None, feed), strict=True):
        assert_matches(value.load(), want)


def floats(*shape):
    return random.uniform(-2, 2, shape).astype("float32")


IMAGE = floats(2, 4, 7, 6)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1]}
WAYS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
PLAIN = "Elu Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish LeakyRelu LogSoftmax Selu Softsign"
LAYERS = [
    *((name, [], {}) for name in PLAIN.split()),
    *(("AveragePool", [], {**WINDOW, "count_include_pad": way}) for way in (0, 1)),
    *(("DepthToSpace", [], {"blocksize": 2, "mode": mode}) for mode in ("CRD", "DCR")),
    *(
        ("Resize", [None, *target], {"mode": mode, "coordinate_transformation_mode": way, "nearest_mode": "floor"})
        for mode in ("nearest", "linear", "cubic")
        for way in WAYS
        for target in ([None, ints(2, 4, 17, 4)], [np.array([1, 1, 0.5, 3], "float32")])
    ),
    ("BatchNormalization", [*floats(3, 4), floats(4) + 3], {"epsilon": 0.1}),
    ("Conv", [floats(6, 2, 3, 2), floats(6)], {**WINDOW, "group": 2, "dilations": [2, 1]}),
    ("ConvTranspose", [floats(4, 3, 3, 2), floats(6)], {**WINDOW, "group": 2, "output_padding": [1, 2]}),
    ("Gelu", [], {"approximate": "tanh"}),
    ("InstanceNormalization", [*floats(2, 4)], {}),
    ("LayerNormalization", [*floats(2, 7, 6)], {"axis": -2}),
    ("MaxPool", [], {**WINDOW, "dilations": [1, 2]}),
    ("PRelu", [floats(4, 1, 1)], {}),
    ("Resize", [None, None, ints(2, 4, 14, 4)], {}),
]


@pytest.mark.parametrize(("op_type", "rest", "attrs"), LAYERS, ids=[layer[0] for layer in LAYERS])
def test_layers_fold_as_onnxruntime_computes(op_type, rest, attrs):
    builder, helper, arrays = Builder(20), onnx.helper, [IMAGE, *rest]
    (folded,) = builder.node(op_type, [None if array is None else builder.constant(array) for array in arrays], **attrs)
    names = ["" if array is None else f"x{index}" for index, array in enumerate(arrays)]
    given = [onnx.numpy_helper.from_array(array, name) for array, name in zip(arrays, names, strict=True) if name]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node(op_type, names, ["y"], **attrs)], "layer", [], [result], given)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    assert_matches(folded.load(), onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})[0])


def test_a_layer_with_other_attributes_is_left_to_the_run():
    builder = Builder(OPSET)
    assert not builder.MaxPool(builder.constant(IMAGE), **WINDOW, ceil_mode=1).is_const


def test_every_fold_is_tried():
    assert {layer[0] for layer in LAYERS} == set(LAYER_FOLDS)
    assert {node[0] for node in NODES} == set(FOLDS)


def test_integer_division_is_exact_beyond_float64():
    builder = Builder(OPSET)
    assert (builder.constant(WHOLE) / DIVISORS).load().tolist() == [-3, -3, -2, (2**62 + 1) // 3]
