"""The types and shapes of a node's results: ONNX's own inference, and rules of ours that keep more symbols."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import BOOL, DType, is_signed_integer
from fluid_onnx.graph.protos import DTYPES, Schema, fill_attribute, fill_tensor, fill_type
from fluid_onnx.graph.symbols import Symbols
from fluid_onnx.graph.values import SMALL, Dim, Node, Shape, Value

Partial = list[Dim | None]  # None is a size of which nothing is known
Result = tuple[DType, Shape | None, bool]  # the last says whether it is a sequence

ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Sum", "And", "Or", "Xor", "PRelu"})
COMPARISONS = frozenset({"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"})
BROADCASTING = ARITHMETIC | COMPARISONS | {"Where"}
POINTWISE = frozenset(
    {"Abs", "Ceil", "Clip", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity"}
    | {"LeakyRelu", "Log", "Neg", "Not", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt"}
    | {"Tanh"}
)
LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "GRU", "LSTM", "RNN"})  # the heavy work
END = 2**31 - 1  # a slice that ends here or later runs to the end


def infer(node: Node, schema: Schema, count: int, opset: int, symbols: Symbols) -> list[Result]:
    if node.op_type in POINTWISE:
        return [(node.input(0).dtype, node.input(0).shape, node.input(0).is_sequence)]
    if node.op_type in BROADCASTING:
        shapes = [value.shape for value in node.inputs if value is not None and value.shape is not None]
        dtype = BOOL if node.op_type in COMPARISONS else node.input(node.op_type == "Where").dtype
        return [(dtype, symbols.broadcast(shapes) if len(shapes) == len(node.inputs) else None, False)]
    if node.op_type == "Reshape":
        _check_element_count(node)
    results: list[Result] = []
    rule = _RULES.get(node.op_type)
    for proto in _ask_onnx(node, schema, count, opset):
        is_sequence = proto.HasField("sequence_type")
        tensor = proto.sequence_type.elem_type.tensor_type if is_sequence else proto.tensor_type
        dims: Partial | None = None
        if tensor.HasField("shape"):
            dims = [_dim(dim) for dim in tensor.shape.dim]
        if rule and (dims is None or None in dims):
            dims = _merge(dims, rule(node, symbols))
        if tensor.elem_type not in DTYPES:
            raise UnsupportedError(f"the type of {node.op_type}'s result is unknown")
        if dims and any(isinstance(dim, int) and dim < 0 for dim in dims):
            raise UnsupportedError(f"the input is too small for {node.op_type}")
        unknown = symbols.counted if dims and None in dims and _may_be_empty(node, symbols) else symbols.fresh
        shape = None if dims is None else tuple(unknown() if dim is None else dim for dim in dims)
        results.append((DTYPES[tensor.elem_type], shape, is_sequence))
    return results


def _check_element_count(node: Node) -> None:
    """ONNX's inference lets a reshape to the wrong number of elements through, and the file then fails to run."""
    x, new = node.input(0), content(node.input(1))
    if x.shape is None or new is None or None in new or -1 in new:
        return
    copied = [axis for axis, dim in enumerate(new) if dim == 0 and not node.attrs.get("allowzero")]
    before, after = ([dim for axis, dim in enumerate(dims) if axis not in copied] for dims in (x.shape, new))
    fixed = [[dim for dim in dims if isinstance(dim, int)] for dims in (before, after)]
    if fixed == [before, after] and math.prod(fixed[0]) != math.prod(fixed[1]) and x.size != 0:
        raise UnsupportedError(f"{x!r} cannot be reshaped to {new}")


def _may_be_empty(node: Node, symbols: Symbols) -> bool:
    if node.op_type in ("Compress", "ConcatFromSequence", "NonMaxSuppression", "NonZero", "TopK", "Unique"):
        return True
    shapes = [value.shape or () for value in node.inputs if value is not None]
    return any(isinstance(dim, str) and symbols.is_counted(dim) for shape in shapes for dim in shape)


def _dim(proto: onnx.TensorShapeProto.Dimension) -> Dim | None:
    return proto.dim_value if proto.HasField("dim_value") else proto.dim_param or None


def _ask_onnx(node: Node, schema: Schema, count: int, opset: int) -> list[onnx.TypeProto]:
    proto = onnx.NodeProto(op_type=node.op_type, output=[f"o{index}" for index in range(count)])
    types, data = {}, {}
    for index, value in enumerate(node.inputs):
        name = "" if value is None else f"i{index}"
        proto.input.append(name)
        if value is not None:
            types[name] = fill_type(onnx.TypeProto(), value)
            if _may_decide_shape(node, value):
                data[name] = fill_tensor(onnx.TensorProto(), value.load())
    for name, attribute in node.attrs.items():
        fill_attribute(proto.attribute.add(), name, attribute, schema.attributes[name])
    try:
        imports = [onnx.OperatorSetIdProto(version=opset)]
        found = onnx.shape_inference.infer_node_outputs(schema.native, proto, types, data, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        inputs = ", ".join(repr(value) for value in node.inputs if value is not None)
        raise UnsupportedError(f"{node.op_type} cannot take {inputs}: {error}") from error
    return [found.get(name, onnx.TypeProto()) for name in proto.output]


def _may_decide_shape(node: Node, value: Value) -> bool:
    if not value.is_const or value.rank > 1 or (value.size or 0) > SMALL:
        return False
    return is_signed_integer(value.dtype) or node.op_type in ("Resize", "Range", "OneHot")


def _merge(theirs: Partial | None, ours: Sequence[Dim | None] | None) -> Partial | None:
    if theirs is None or ours is None:
        return theirs if ours is None else list(ours)
    return [mine if dim is None else dim for dim, mine in zip(theirs, ours, strict=True)]


def content(value: Value | None) -> Partial | None:
    """The elements of a list of sizes, as far as they are known."""
    if value is None or value.size is None or value.size > SMALL:
        return None
    if value.is_const:
        return list(value.load().reshape(-1).tolist())
    if value.sizes is not None:
        return [size if isinstance(size, int) else size.symbol for size in value.sizes]
    return [None] * value.size


def _reshape(node: Node, symbols: Symbols) -> Partial | None:
    old, new = node.input(0).shape, content(node.input(1))
    if new is None:
        return None
    if not node.attrs.get("allowzero"):
        new = [(old[axis] if old else None) if dim == 0 else dim for axis, dim in enumerate(new)]
    known = [dim for dim in new if dim is not None and dim != -1]
    rest = None
    if old is not None and len(known) == len(new) - 1:
        rest = symbols.quotient(old, known)
        if rest is None:
            rest = symbols.derived("quotient", symbols.product(old), symbols.product(known))
    return [rest if dim in (None, -1) else dim for dim in new]


def _expand(node: Node, symbols: Symbols) -> Shape | None:
    old, new = node.input(0).shape, content(node.input(1))
    if old is None or new is None:
        return None
    return symbols.broadcast([old, tuple(symbols.fresh() if dim is None else dim for dim in new)])


def _tile(node: Node, symbols: Symbols) -> Partial | None:
    old, repeats = node.input(0).shape, content(node.input(1))
    if old is None or repeats is None:
        return None
    return [None if n is None else symbols.product([dim, n]) for dim, n in zip(old, repeats, strict=True)]


def _range(node: Node, symbols: Symbols) -> Partial | None:
    return content(node.input(1)) if (content(node.input(0)), content(node.input(2))) == ([0], [1]) else None


def _slice(node: Node, symbols: Symbols) -> Partial | None:
    old, starts, ends = node.input(0).shape, content(node.input(1)), content(node.input(2))
    if old is None:
        return None
    axes = node.integers("axes", 3)
    if axes is None or starts is None or ends is None:
        return [None] * len(old)
    steps = content(node.optional(4)) or [1] * len(axes)
    new: Partial = list(old)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        dim = old[axis]
        if isinstance(dim, int) and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
            new[axis] = len(range(dim)[start:end:step])
        elif (start, step) != (0, 1) or not (end == dim or (isinstance(end, int) and end >= END)):
            is_reversal = (start, step) == (-1, -1) and isinstance(end, int) and end <= -END
            bounds = (start, end, step)
            new[axis] = dim if is_reversal else None if None in bounds else symbols.derived("slice", dim, bounds)
            if not is_reversal and start != 0:
                new[axis] = symbols.counted(new[axis])
    return new


def _pad(node: Node, symbols: Symbols) -> Partial | None:
    old, pads = node.input(0).shape, content(node.input(1))
    if old is None:
        return None
    if pads is None or node.optional(3) is not None:
        return [None] * len(old)
    new: Partial = []
    for dim, before, after in zip(old, pads, pads[len(old) :], strict=False):
        if isinstance(before, int) and isinstance(after, int):
            new.append(_shifted(dim, before + after, 1, symbols))
        else:
            new.append(None)
    return new


def _shifted(dim: Dim, shift: int, stride: int, symbols: Symbols) -> Dim:
    if isinstance(dim, int):
        return (dim + shift) // stride
    return dim if (shift, stride) == (0, 1) else symbols.derived("shifted", dim, shift, stride)


def _convolved(node: Node, symbols: Symbols) -> Partial | None:
    """ONNX infers not even the rank where the sizes of the kernel are dynamic."""
    old, weights = node.input(0).shape, node.input(1).shape
    if old is None or weights is None:
        return None
    channels = weights[0] if node.op_type == "Conv" else symbols.product([weights[1], node.attrs.get("group", 1)])
    return [old[0], channels, *[None] * (len(old) - 2)]


def _windows(node: Node, symbols: Symbols) -> Partial | None:
    old, attrs = node.input(0).shape, node.attrs
    if old is None or attrs.get("ceil_mode"):
        return None
    if "kernel_shape" not in attrs:
        return _convolved(node, symbols)
    count = len(old) - 2
    ones, pads = [1] * count, attrs.get("pads", [0] * 2 * count)
    new: Partial = [None, None]
    for axis in range(count):
        stride = attrs.get("strides", ones)[axis]
        reach = (attrs["kernel_shape"][axis] - 1) * attrs.get("dilations", ones)[axis]
        padding = reach if "SAME" in attrs.get("auto_pad", "") else pads[axis] + pads[axis + count]
        new.append(_shifted(old[2 + axis], padding - reach - 1 + stride, stride, symbols))
    return new


def _resize(node: Node, symbols: Symbols) -> Partial | None:
    old, scales = node.input(0).shape, node.optional(2)
    if node.optional(3) is not None:
        return content(node.input(3))
    if old is None or scales is None or not scales.is_const:
        return None if old is None else [None] * len(old)
    return [
        symbols.product([dim, int(scale)]) if scale == np.floor(scale) else None
        for dim, scale in zip(old, scales.load(), strict=True)
    ]


def _matmul(node: Node, symbols: Symbols) -> Partial | None:
    x, y = node.input(0).shape, node.input(1).shape
    if x is None or y is None or min(len(x), len(y)) < 2:
        return None
    return [*symbols.broadcast([x[:-2], y[:-2]]), x[-2], y[-1]]


def _flatten(node: Node, symbols: Symbols) -> Partial | None:
    old, axis = node.input(0).shape, node.attrs.get("axis", 1)
    return None if old is None else [symbols.product(old[:axis]), symbols.product(old[axis:])]


def _top_k(node: Node, symbols: Symbols) -> Partial | None:
    old = node.input(0).shape
    if old is None:
        return None
    new: Partial = list(old)
    new[node.attrs.get("axis", -1)] = (content(node.input(1)) or [None])[0]
    return new


def _split(node: Node, symbols: Symbols) -> Partial | None:
    old = node.input(0).shape
    if old is None:
        return None
    new: Partial = list(old)
    new[node.attrs.get("axis", 0)] = None
    return new


_RULES: dict[str, Callable[[Node, Symbols], Sequence[Dim | None] | None]] = {
    "AveragePool": _windows,
    "ConstantOfShape": lambda node, _: content(node.input(0)),
    "Conv": _windows,
    "ConvTranspose": _convolved,
    "Expand": _expand,
    "Flatten": _flatten,
    "MatMul": _matmul,
    "MaxPool": _windows,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "TopK": _top_k,
}
