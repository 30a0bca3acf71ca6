"""What onnxruntime-web runs on the GPU. Every other node falls back to the CPU, at the cost of two copies."""

from __future__ import annotations

from fluid_onnx.graph.element_types import BOOL, FLOAT16, FLOAT32, INT32
from fluid_onnx.graph.values import Node

# The standard operators in the package's docs/webgpu-operators.md, which a test compares with this.
OPERATORS = frozenset(
    """
    Abs Acos Acosh Add ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat Conv
    ConvTranspose Cos Cosh CumSum DFT DepthToSpace DequantizeLinear Div Einsum Elu Equal Erf Exp Expand Flatten Floor
    Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample
    HardSigmoid HardSwish If InstanceNormalization LayerNormalization LeakyRelu Less LessOrEqual Log MatMul MaxPool Mul
    Neg Not Pad Pow Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ScatterND Shape Sigmoid Sin Sinh Slice Softmax Split Sqrt
    Squeeze Sub Tan Tanh ThresholdedRelu Tile Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)
LAST_OPSETS = {"GridSample": 19}
_TYPES = (FLOAT32, FLOAT16, INT32, BOOL)  # shaders have no others


def is_on_gpu(node: Node, opset: int) -> bool:
    if node.domain or node.op_type not in OPERATORS or opset > LAST_OPSETS.get(node.op_type, opset):
        return False
    if node.op_type == "MaxPool" and len(node.outputs) > 1:
        return False
    checked = [node.input(0)] if node.op_type in ("ArgMax", "ArgMin", "Shape") else [node.input(0), *node.outputs]
    return all(value.dtype in _TYPES for value in checked)
