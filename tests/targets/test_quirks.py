"""A target without a quirk gets plain ONNX, which ONNX's reference evaluator holds to Paddle's results."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from fluid_onnx import convert
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.graph.builder import STANDARD
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.targets import DEFAULT_TARGET, TARGETS
from tests.converting import node_types
from tests.harness import bools, build, constant, floats, given, import_paddle, ints
from tests.harness.comparing import difference
from tests.tiny_models import add_op, combined, linear_desc, write

paddle = import_paddle()
F = paddle.nn.functional
DOUBLES = floats((2, 3), 4, dtype="float64")
LARGEST_END = 2**31 - 1


@dataclass
class Probe:
    """A model that meets a quirk."""

    function: Callable
    is_plain: Callable  # of a graph
    arguments: dict  # of `build`
    opset: int = 17


def just(op_types):
    return lambda graph: [node.op_type for node in graph.node] == op_types.split()


def having(op_type, without=None):
    return lambda graph: op_type in node_types(graph) and without not in node_types(graph)


def holding(number):
    return lambda graph: any(number in onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer)


def has_a_constant_exponent(graph):
    constants = {tensor.name for tensor in graph.initializer}
    return any(node.op_type == "Pow" and node.input[1] in constants for node in graph.node)


def scatters_float16(graph):
    (result,) = (node.output[0] for node in graph.node if node.op_type == "ScatterElements")
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    return types[result] == onnx.TensorProto.FLOAT16


def pooled_regions(x):
    regions = constant([[0.5, 1, 4, 4.5], [1, 0, 3, 2]])
    return paddle.vision.ops.roi_align(x, regions, constant([2], "int32"), 2, sampling_ratio=2)


def added_to_rows(x, index):
    half = x.astype("float16")
    return paddle.index_add(half, index, 0, half).astype("float32")


def overwritten_list(x, n):
    parts = []
    for i in range(n):
        parts.append(x > i)
    for i in range(n):
        parts[n - 1 - i] = paddle.logical_not(parts[i])
    return paddle.stack(parts)


def cubic_with_channels_last(x):
    return F.interpolate(x, [7, 9], mode="bicubic", data_format="NHWC")


PROBES = {
    Quirk.NO_RANDOM_FROM_OPSET_22: Probe(
        lambda x: x + paddle.rand([4]), having("RandomUniform"), {"x": floats(4), "random": True}, opset=22
    ),
    Quirk.NO_REGION_POOLING_FROM_OPSET_22: Probe(pooled_regions, just("RoiAlign"), {"x": floats(1, 2, 6, 6)}, opset=22),
    Quirk.NO_FLOAT16_SCATTER_REDUCTION: Probe(
        added_to_rows, scatters_float16, {"x": given([[1.0, 2], [-3, 0.5]]), "index": given([1, 1])}
    ),
    Quirk.NO_FLOAT64_COSINE_OR_NORM: Probe(
        lambda x: (x.cos(), paddle.norm(x, 1, axis=1), paddle.norm(x, 2, axis=1)),
        just("Cos ReduceL1 ReduceL2"),
        {"x": DOUBLES},
    ),
    Quirk.MULTIPLIES_ONLY_FLOAT32: Probe(
        lambda x: x.prod(1), just("ReduceProd"), {"x": given([[2**40 + 1, 2**30 + 3], [-3, 5]])}
    ),
    Quirk.NO_WHERE_OF_TRUTHS: Probe(lambda x: paddle.tril(x), having("Where"), {"x": bools(4, 4)}, opset=13),
    Quirk.SPLITS_FEW_TYPES: Probe(
        overwritten_list, having("SplitToSequence"), {"x": floats(3, high=4), "n": given(1, 4), "jit": True}
    ),
    Quirk.CANNOT_REDUCE_NOTHING: Probe(
        lambda x: x[x > 0].sum(), having("ReduceSum", without="Pad"), {"x": given([1.0, -2, 3], [-1.0, -2, -3])}
    ),
    Quirk.EINSUM_NEEDS_PAIRS: Probe(
        lambda x, y: paddle.einsum("ij,jk->k", x, y), just("Einsum"), {"x": floats(2, 3), "y": floats(3, 4)}
    ),
    Quirk.TRANSPOSES_CUBIC_RESIZE: Probe(cubic_with_channels_last, having("Resize"), {"x": floats(1, 4, 5, 2)}),
    Quirk.ROUNDS_INTEGER_SUMS: Probe(lambda x: x.sum(1), just("ReduceSum"), {"x": given([[2**60, 1], [2**63 - 1, 2]])}),
    Quirk.LOG_SOFTMAX_HIDES_NAN: Probe(
        lambda x: F.log_softmax(x), having("LogSoftmax"), {"x": given([[1, 2, 3], [1, np.nan, 3]], dtype="float64")}
    ),
    Quirk.COARSE_FLOAT32_DFT: Probe(
        lambda x: paddle.as_real(paddle.fft.rfft(x)), having("DFT", without="Cast"), {"x": floats(2, (6, 9))}
    ),
    Quirk.MULTIPLIES_OUT_POWERS: Probe(
        lambda x: x**3, has_a_constant_exponent, {"x": ints((4, 6), low=-900, high=900)}
    ),
    Quirk.SLICES_BACK_FROM_THE_LARGEST_END: Probe(
        lambda x: paddle.strided_slice(x, [0], [3], [LARGEST_END], [-1]), holding(LARGEST_END), {"x": floats((5, 6))}
    ),
    Quirk.DROPS_EXPAND_TO_NOTHING: Probe(lambda x: x.expand([0, 3]), just("Expand"), {"x": floats(1, 3)}),
    Quirk.FUSES_DIVISION_BY_ZERO: Probe(
        lambda x: x @ x / constant([0.0]), just("MatMul Div"), {"x": given([[1.0, 0], [-2, 0]])}
    ),
    Quirk.MISFUSES_VECTOR_PRODUCT: Probe(
        lambda x, y: paddle.mv(x.T, y), just("Transpose MatMul"), {"x": floats(3, 4), "y": floats(3)}
    ),
}


class SequenceInsert(OpRun):
    """Stands in for the evaluator's own, which takes the place after the last element for the first."""

    op_domain = ""

    def _run(self, sequence, tensor, position=None):
        longer = list(sequence)
        longer.insert(len(longer) if position is None else int(position), tensor)
        return (longer,)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Converts for a runtime that has all of standard ONNX, and only the given quirks."""

    def with_quirks(folder, opset, *quirks):
        abilities = replace(STANDARD, quirks=frozenset(quirks))
        target = replace(DEFAULT_TARGET, name="standard", abilities=abilities, passes_after={})
        monkeypatch.setattr(ConversionOptions, "runtime", target)
        return onnx.load(convert(folder, tmp_path / "model.onnx", opset_version=opset).path)

    return with_quirks


def test_every_quirk_has_a_probe():
    """The quirks of the other targets are tested in those runtimes."""
    assert {*PROBES, Quirk.EINSUM_CRASHES_IF_EMPTY} == DEFAULT_TARGET.abilities.quirks
    assert set().union(*(target.abilities.quirks for target in TARGETS.values())) == set(Quirk)


@pytest.mark.parametrize("quirk", PROBES, ids=lambda quirk: quirk.name.lower())
def test_only_a_target_with_the_quirk_works_round_it(quirk, export, tmp_path):
    probe = PROBES[quirk]
    example = build(probe.function, tmp_path / "model", **probe.arguments)
    plain = export(example.path, probe.opset)
    worked_round = export(example.path, probe.opset, quirk)
    assert probe.is_plain(plain.graph), onnx.printer.to_text(plain.graph)
    assert not probe.is_plain(worked_round.graph), onnx.printer.to_text(worked_round.graph)

    onnx.checker.check_model(plain, full_check=True)
    for feed, expected in zip(example.feeds, example.expected, strict=True):
        with np.errstate(divide="ignore", invalid="ignore"):
            results = ReferenceEvaluator(plain, new_ops=[SequenceInsert]).run(None, feed)
        for got, want in zip(results, expected, strict=True):
            assert difference(np.asarray(got), want, example.options) is None


def test_only_a_target_with_the_quirk_splits_a_long_einsum(export, tmp_path):
    """Paddle saves and runs an einsum only in pairs, so this one is written by hand, and only its form is checked."""
    message = linear_desc()
    block = message.blocks[0]
    del block.ops[1:]
    add_op(block, "einsum", {"Operands": "x w b"}, {"Out": "y"}, equation="ij,jk,k->ik")
    add_op(block, "fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    folder = write(tmp_path / "model", {"m.pdmodel": message, "m.pdiparams": combined()})
    assert node_types(export(folder, 17).graph) == {"Einsum": 1}
    assert "Einsum" not in node_types(export(folder, 17, Quirk.EINSUM_CRASHES_IF_EMPTY).graph)
