"""Random networks keep Paddle's results through the rewrites, and all that the file says of its tensors is true."""

import random
import re

import onnx
import onnxruntime
import pytest

import fluid_onnx
from tests.harness import assert_matches, build, compare
from tests.sweep.random_networks import KINDS, draw_network, numbers, try_step

TOLERANCE = {"rtol": 2e-4, "atol": 2e-4}
# A step is drawn for the sizes that it meets. A saved program may not know them, nor so the rank after a squeeze.
LOST_SIZES = re.compile(
    "Broadcast dimension mismatch|Input dimension size should be equal|greater than the axis's size"
    "|Size of 'paddings' dimension|only support 4-D tensor|should be 4-D or 5-D|number of input channels|slice_item"
    "|axes of FlipOp"
)
MOST_REDRAWN = 0.1  # of the networks


def every_tensor(model, feed):
    """Run a model; check each declared shape, and that sizes with one name are equal. Return the tensors by name."""
    graph = model.graph
    graph.output.extend(graph.value_info)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    tensors = {each.name: feed[each.name] for each in graph.input}
    tensors.update(zip((each.name for each in graph.output), session.run(None, tensors), strict=True))
    symbols = {}
    for each in (*graph.input, *graph.output):
        if not each.type.tensor_type.HasField("shape"):
            continue
        shape = tensors[each.name].shape
        declared = [
            symbols.setdefault(dim.dim_param, size) if dim.dim_param else dim.dim_value
            for dim, size in zip(each.type.tensor_type.shape.dim, shape, strict=True)
        ]
        assert tuple(declared) == shape, each.name
    return tensors


def saved_network(seed, folder):
    """None if Paddle cannot save or run the network, having lost track of a size that a step needs."""
    network, inputs = draw_network(random.Random(seed))
    options = {"name": "drawn", "reason": "a dozen steps add up errors", **TOLERANCE}
    try:
        # The predictor stops on about one in thirty of these, which the executor runs.
        return build(network, folder, judge="executor", **options, **inputs)
    except (ValueError, IndexError) as error:
        if LOST_SIZES.search(str(error)):
            return None
        raise


def check_network(example):
    compare(example, (11, 17, 23))
    path = example.path / "drawn.onnx"
    found = []
    for optimize in (True, False):
        fluid_onnx.convert(example.path, path, optimize=optimize)
        found.append([every_tensor(onnx.load(path), feed) for feed in example.feeds][-1])
    for name in found[0].keys() & found[1].keys():
        if "/" not in name:  # one of Paddle's names
            assert_matches(found[0][name], found[1][name], **TOLERANCE)


def test_random_networks(rounds, tmp_path):
    wanted = 2 * rounds
    checked, redrawn, failures = [], [], []
    while len(checked) < wanted:
        seed = len(checked) + len(redrawn)
        example = saved_network(seed, tmp_path / str(seed))
        if example is None:
            redrawn.append(seed)
            assert len(redrawn) <= MOST_REDRAWN * wanted, f"Paddle stops on too many seeds: {redrawn}"
            continue
        checked.append(seed)
        try:
            check_network(example)
        except AssertionError as error:
            failures.append(f"seed {seed}: {error}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("kind", dict.fromkeys(KINDS), ids=lambda kind: kind.__name__)
def test_each_kind_of_step_suits_an_image(kind):
    """A step that raises is left out of a network, so one with a mistake in it would never be missed."""
    draw = random.Random(0)
    runs = [[numbers(draw, batch, 4, 6, 6)()] for batch in (2, 1)]
    assert any(try_step(draw, kind, runs, 0, 0) for _ in range(20))
