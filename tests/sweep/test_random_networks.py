"""Random networks keep Paddle's results through the rewrites, and all that the file says of its tensors is true."""

import random

import onnx
import onnxruntime

import fluid_onnx
from tests.harness import assert_matches, build, compare
from tests.sweep.random_networks import draw_network

TOLERANCE = {"rtol": 2e-4, "atol": 2e-4}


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


def check_network(seed, folder):
    """Return False if Paddle cannot save the network, as where it has lost track of a size that a layer needs."""
    network, inputs = draw_network(random.Random(seed))
    try:
        example = build(network, folder, name="drawn", reason="a dozen steps add up errors", **TOLERANCE, **inputs)
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
        return False
    compare(example, (11, 17, 23))
    found = []
    for optimize in (True, False):
        fluid_onnx.convert(example.path, folder / "drawn.onnx", optimize=optimize)
        found.append([every_tensor(onnx.load(folder / "drawn.onnx"), feed) for feed in example.feeds][-1])
    for name in found[0].keys() & found[1].keys():
        if "/" not in name:  # one of Paddle's names
            assert_matches(found[0][name], found[1][name], **TOLERANCE)
    return True


def test_random_networks(rounds, tmp_path):
    checked, failures = 0, []
    for seed in range(2 * rounds):
        try:
            checked += check_network(seed, tmp_path / str(seed))
        except AssertionError as error:
            failures.append(f"seed {seed}: {error}")
    assert not failures, "\n".join(failures)
    assert checked > rounds
