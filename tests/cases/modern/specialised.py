"""Message passing, and layers that belong to one kind of model."""

import paddle
from paddle import geometric

from tests.harness import case, floats, given, ints

GRAPH = {"x": floats((5, 4), 2, 3), "source": ints((7, 3), high=4), "target": ints((7, 3), high=3)}
SEGMENTS = {"x": floats((5, 3), 2), "ids": given([0, 0, 2, 2, 3], [1, 1, 1], dtype="int32")}


@case(**GRAPH, edges=floats((7, 3), 3), size=given([6], [0], dtype="int32"), opset=16)
def messages_added(x, source, target, edges, size):
    return (
        geometric.send_u_recv(x, source, target),
        geometric.send_u_recv(x, source, target, "mean", size),
        geometric.send_ue_recv(x, edges, source, target, "mul", "mean", 3),
        geometric.send_uv(x, x[:, 0], source, target, "sub"),
    )


@case(**GRAPH, opset=18)
def extreme_messages(x, source, target):
    return [geometric.send_u_recv(x, source, target, how) for how in ("max", "min")]


@case(**SEGMENTS, opset=16)
def segments_added(x, ids):
    return geometric.segment_sum(x, ids), geometric.segment_mean(x, ids)


@case(**SEGMENTS, opset=18)
def segment_extremes(x, ids):
    return geometric.segment_max(x, ids), geometric.segment_min(x, ids)


@case(x=floats((9, 4), 5), label=ints((9, 4), 1, high=5))
def accuracy(x, label):
    return paddle.metric.accuracy(x, label, 2)


@case(x=given([[0.0, 90.0, 0.0], [90.0, 0.0, -90.0]], [[0.0, 0.0, 90.0]]))
def gumbel_softmax_of_clear_winners(x):
    draw = paddle.nn.functional.gumbel_softmax
    return draw(x, 0.5), draw(x, hard=True), draw(x.T, hard=True, axis=0)


@case(x=floats((2, 3), 2), count=given([2], [3]), only="3", opset=13)
def array_like_another(x, count):
    def step(index, array):
        return index + 1, paddle.tensor.array_write(x * index.astype("float32"), index, array)

    first = paddle.tensor.create_array("float32", [x])
    _, array = paddle.static.nn.while_loop(lambda index, _: index < count, step, [paddle.ones([1], "int64"), first])
    return paddle.concat(paddle._pir_ops.create_array_like(array, 1.5))
