"""The types in which TensorRT 10.15 parses each operator, from docs/operators.md of its ONNX parser."""

from __future__ import annotations

from fluid_onnx.graph.element_types import BOOL, FLOAT16, FLOAT32, INT8, INT32, INT64, DType

_FLOATS = (FLOAT32, FLOAT16)
_NUMBERS = (*_FLOATS, INT32, INT64)
_ANY = (*_NUMBERS, BOOL)

_OPERATORS_BY_TYPES = {
    _FLOATS: """
        Acos Acosh Asin Asinh Atan Atanh Attention AveragePool BatchNormalization Ceil Celu Clip Conv ConvTranspose Cos
        Cosh CumSum DeformConv Einsum Elu Erf Exp Floor GRU Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
        GridSample GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization IsInf LRN LSTM
        LayerNormalization LeakyRelu Log LogSoftmax LpNormalization LpPool MatMul MaxPool Mish NonMaxSuppression NonZero
        PRelu QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike
        Reciprocal Resize RoiAlign RotaryEmbedding Round Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh
        ThresholdedRelu
        """,
    _NUMBERS: """
        Abs Add ArgMax ArgMin DepthToSpace Div Equal Greater GreaterOrEqual IsNaN Less LessOrEqual Max Mean Min Mod Mul
        Neg Pad Pow Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ReduceSumSquare Relu ScatterElements ScatterND Shrink Sign SpaceToDepth Sub Sum TopK
        """,
    _ANY: """
        Cast Concat ConstantOfShape Expand EyeLike Flatten Gather GatherElements GatherND Identity If Loop OneHot
        Reshape ReverseSequence Shape Size Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where
        """,
    (BOOL,): "And Not Or Xor",
    (INT8,): "DequantizeLinear",
}

# Of its first input.
TYPES: dict[str, tuple[DType, ...]] = {
    op_type: types for types, op_types in _OPERATORS_BY_TYPES.items() for op_type in op_types.split()
}
