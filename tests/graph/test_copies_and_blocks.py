"""A copy of a graph is independent of it, and a weight can be worked on without being in memory whole."""

import tracemalloc

import numpy as np
import pytest

from fluid.program import StoredTensor
from fluid.read.load import load_program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.translation import planned, translate_plan
from fluid_onnx.compress.half import to_half_precision
from fluid_onnx.compress.layer_weights import find_weights
from fluid_onnx.compress.plans import Scheme, WeightForm
from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.copying import copy_of
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32
from fluid_onnx.graph.printer import graph_text
from fluid_onnx.graph.values import Model, Value
from fluid_onnx.graph.verifier import verify
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.targets.narrow_forms import NarrowForms
from fluid_onnx.write.serialise import serialise
from fluid_onnx.write.writer import write_single_file
from tests.converting import DIGITS, TAGGER


@pytest.mark.parametrize("path", [DIGITS, TAGGER], ids=["layers", "loops"])
def test_a_change_to_a_copy_leaves_the_original(path):
    options = ConversionOptions()
    program = load_program(path)
    with planned(program, options) as plan:
        converted = translate_plan(program, plan, options)
    model = converted.model
    run_passes(model, converted.scope, options.passes)
    before = graph_text(model.graph)
    trial = copy_of(model)
    assert graph_text(trial.graph) == before
    to_half_precision(trial.graph, converted.scope, find_weights(trial.graph).values(), {})
    verify(trial.graph, trial.opset)
    assert graph_text(trial.graph) != before
    assert graph_text(model.graph) == before
    assert serialise(copy_of(model)).proto == serialise(model).proto


def stored(builder, array, path):
    path.write_bytes(b"head" + array.tobytes())
    return builder.stored(StoredTensor(path, 4, array.nbytes, array.dtype, array.shape))


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("rows", [None, 1, 7, 50, 51])
def test_blocks_make_up_the_whole(by_rows, rows, tmp_path):
    builder = Builder(17)
    array, gains = (np.random.default_rng(0).random(shape, "float32") for shape in ((50, 6, 5), (50, 1, 1)))
    sources = [stored(builder, array, tmp_path / "weight"), builder.constant(gains)]
    value = builder.computed(np.multiply, sources, FLOAT16, array.shape, by_rows=by_rows)
    blocks = list(value.blocks(rows))
    assert max(map(len, blocks)) == min(rows or 50, 50)
    np.testing.assert_array_equal(np.concatenate(blocks), (array * gains).astype(FLOAT16), strict=True)


@pytest.mark.parametrize(
    ("precision", "form", "share"),
    [
        ("fp16", WeightForm.HALF_ARITHMETIC, 1 / 2),
        ("int8", WeightForm.BYTES, 1 / 4),
        ("int4", WeightForm.NIBBLES, 5 / 32),
    ],
)
def test_narrowing_a_weight_takes_a_fraction_of_its_size(precision, form, share, tmp_path):
    builder = ControlBuilder(17)
    weight = stored(builder, np.ones((4096, 4096), FLOAT32), tmp_path / "weight")
    weight.name = "weight"
    x = Value(builder, FLOAT32, ("n", 4096))
    graph = builder.graph
    graph.inputs, graph.outputs = [x], [builder.MatMul(x, weight)]
    tracemalloc.start()
    model = Model(graph, 17, ["x"], ["y"])
    run_passes(model, builder, Scheme(precision, NarrowForms(), {weight: form}).passes())
    write_single_file(serialise(model), tmp_path / "model.onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weight.nbytes / 4
    assert (tmp_path / "model.onnx").stat().st_size == pytest.approx(weight.nbytes * share, rel=0.01)
