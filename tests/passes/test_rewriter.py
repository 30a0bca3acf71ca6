"""The rewriter's own promises, on graphs built by hand."""

import pytest

from fluid_onnx import InternalError
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import BOOL, FLOAT32, FLOAT64
from fluid_onnx.graph.values import Value
from fluid_onnx.graph.verifier import verify
from fluid_onnx.passes.rewriter import rewrite

OPSET = 17


@pytest.fixture
def builder():
    return ControlBuilder(OPSET)


@pytest.fixture
def x(builder):
    builder.graph.inputs.append(Value(builder, FLOAT32, ("n", 4)))
    return builder.graph.inputs[0]


def rewritten(builder, outputs, op_type, rule, rounds=1):
    """Return the types of the nodes that are left."""
    graph = builder.graph
    graph.outputs = list(outputs)
    rewrite(graph, builder, [([op_type], rule)], rounds)
    verify(graph, OPSET)
    return [node.op_type for node in graph.walk()]


def without_double_negation(node, rewriter):
    inner = rewriter.sole(node.input(0), "Neg")
    return inner and inner.input(0)


def test_nodes_that_a_rule_makes_needless_are_removed(builder, x):
    assert rewritten(builder, [builder.Relu(-(-x))], "Neg", without_double_negation) == ["Relu"]  # noqa: B002


def test_a_value_with_another_reader_is_not_sole(builder, x):
    once = -x
    assert rewritten(builder, [-once, once], "Neg", without_double_negation) == ["Neg", "Neg"]


def test_a_node_outside_a_branch_is_not_sole_inside_it(builder, x):
    condition = Value(builder, BOOL, ())
    builder.graph.inputs.append(condition)
    once = -x
    results = builder.branch(condition, lambda: [-once], lambda: [x])
    assert rewritten(builder, results, "Neg", without_double_negation) == ["Neg", "If", "Neg"]


def test_nodes_that_become_equal_are_shared(builder, x):
    once = -x
    assert rewritten(builder, [builder.Relu(x), builder.Relu(-once)], "Neg", without_double_negation) == ["Relu"]


def test_random_nodes_that_become_equal_stay_apart(builder, x):
    once = -x
    draws = [builder.RandomUniformLike(x), builder.RandomUniformLike(-once)]
    assert rewritten(builder, draws, "Neg", without_double_negation) == ["RandomUniformLike"] * 2


def test_what_a_rule_makes_constant_is_folded(builder, x):
    def as_constant(node, rewriter):
        return builder.constant([0, 1, 2, 3], FLOAT32)

    row = builder.Relu(builder.Gather(x, 0))
    assert rewritten(builder, [x + -row], "Relu", as_constant) == ["Add"]
    assert builder.graph.nodes[0].input(1).load().tolist() == [0, -1, -2, -3]


def test_a_branch_reads_the_replacement_of_an_outer_value(builder, x):
    condition = Value(builder, BOOL, ())
    builder.graph.inputs.append(condition)
    once = -x
    twice = -once
    results = builder.branch(condition, lambda: [builder.Relu(twice)], lambda: [x])
    assert rewritten(builder, results, "Neg", without_double_negation) == ["If", "Relu"]


def test_a_rule_for_a_node_of_several_results(builder, x):
    def as_slices(node, rewriter):
        return [builder.slice(node.input(0), [1], [start], [end]) for start, end in ((0, 1), (1, 4))]

    assert rewritten(builder, builder.split(x, [1, 3], 1), "Split", as_slices) == ["Slice", "Slice"]


def test_a_new_node_takes_the_name_and_the_origins_of_those_it_replaces(builder, x):
    builder.origins = ("neg.1",)
    negated = -x
    builder.origins = ("abs.2",)
    result = builder.Abs(negated)
    result.name = "size"

    def without_negation(node, rewriter):
        inner = rewriter.sole(node.input(0), "Neg")
        return inner and builder.Abs(inner.input(0))

    assert rewritten(builder, [result], "Abs", without_negation) == ["Abs"]
    assert builder.graph.outputs[0].name == "size"
    assert builder.graph.nodes[0].origins == ("abs.2", "neg.1")


@pytest.mark.parametrize(("rounds", "alpha"), [(1, 2), (5, 3)])
def test_rounds_go_on_until_their_limit_or_nothing_changes(builder, x, rounds, alpha):
    def one_step_further(node, rewriter):
        return None if node.attrs["alpha"] == 3 else builder.Elu(node.input(0), alpha=node.attrs["alpha"] + 1)

    rewritten(builder, [builder.Elu(x, alpha=1.0)], "Elu", one_step_further, rounds)
    assert builder.graph.nodes[0].attrs == {"alpha": alpha}


def test_what_a_jump_reads_is_exact(builder, x):
    found = []
    outputs = [builder.Floor(x * 3), builder.Floor(builder.Tanh(x * 5))]
    rewritten(builder, outputs, "Mul", lambda node, rewriter: found.append(rewriter.is_exact(node.outputs[0])))
    assert found == [True, False]


@pytest.mark.parametrize(
    "wrong",
    [
        lambda builder, x: builder.cast(x, FLOAT64),
        lambda builder, x: builder.slice(x, [1], [0], [2]),
        lambda builder, x: builder.unsqueeze(x, [0]),
        lambda builder, x: [x, x],
    ],
    ids=["type", "size", "rank", "count"],
)
def test_a_replacement_of_another_form_is_a_bug(builder, x, wrong):
    def careless(node, rewriter):
        return wrong(builder, node.input(0))

    with pytest.raises(InternalError, match="after the rule careless"):
        rewritten(builder, [builder.Relu(x)], "Relu", careless)
