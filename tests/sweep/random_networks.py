"""Small networks drawn at random from the steps that the rewrites look for.

A step is drawn for a tensor's sizes (None where the runs differ), and is a function of that tensor and another one.
It is kept if Paddle computes moderate numbers with it in every run.
"""

import math

import numpy as np

from tests.harness import floats, import_paddle, parameter

paddle = import_paddle()
F = paddle.nn.functional


def numbers(draw, *shape, low=-1.0, high=1.0):
    """A function that gives the same weight whenever it is called."""
    values = np.random.default_rng(draw.getrandbits(32)).uniform(low, high, shape).astype("float32")
    return lambda: paddle.to_tensor(values) if paddle.in_dynamic_mode() else parameter(values)


def _spans(x, reach):
    return not paddle.in_dynamic_mode() or min(x.shape[2:]) >= reach


def convolution(draw, sizes):
    count, channels = len(sizes) - 2, sizes[1]
    groups, size = draw.choice([1, 1, channels, 2 - channels % 2]), draw.choice([1, 1, 2, 3, 3])
    width = draw.choice([channels, channels, 2 * groups])
    options = {"stride": draw.choice([1, 1, 1, 2]), "groups": groups, "dilation": draw.choice([1, 1, 1, 2])}
    options["padding"] = draw.choice([0, size // 2, size // 2, [0, 1] * count])
    if draw.random() < 0.25:
        layer = {1: F.conv1d_transpose, 2: F.conv2d_transpose}[count]
        kernel, options["padding"] = numbers(draw, channels, width // groups, *[size] * count), 0
    else:
        layer, kernel = {1: F.conv1d, 2: F.conv2d}[count], numbers(draw, width, channels // groups, *[size] * count)
    bias = draw.choice([numbers(draw, width), lambda: None])
    # Paddle lets a window overhang a small input, and runtimes do not.
    reach = (size - 1) * options["dilation"] + 1
    return lambda x, _: layer(x, kernel() / size, bias(), **options) if _spans(x, reach) else None


def parallel(draw, sizes):
    first, second = convolution(draw, sizes), draw.choice([convolution, batch_norm, affine])(draw, sizes)
    return draw.choice([lambda x, y: first(x, y) + second(x, y), lambda x, y: second(first(x, y), y)])


def shared_weight(draw, sizes):
    matrix, step = numbers(draw, sizes[-1], sizes[-1]), affine(draw, sizes)

    def twice(x, y):
        shared = matrix()
        return paddle.matmul(step(x @ shared, y), shared, transpose_y=True)

    return twice


def batch_norm(draw, sizes):
    is_last = len(sizes) > 2 and draw.random() < 0.3
    layout = {2: ["NC"], 3: ["NCL", "NLC"], 4: ["NCHW", "NHWC"]}[len(sizes)][is_last]
    statistics = [numbers(draw, sizes[-1 if is_last else 1] + 0, low=low, high=2) for low in (-1, 0.5, -1, -1)]
    return lambda x, _: F.batch_norm(x, *(each() for each in statistics), data_format=layout)


def affine(draw, sizes):
    shape = [1] * draw.choice([len(sizes), len(sizes), len(sizes) + 1, 1, 0])
    for _ in range(draw.choice([0, 1, 1, 1, 2]) if shape else 0):
        axis = -draw.randint(1, min(len(shape), len(sizes)))
        shape[axis] = draw.choice([1, 3]) if sizes[axis] == 1 else sizes[axis] or 1
    other, number = numbers(draw, *shape, low=0.5, high=2), draw.choice([0.0, 1.0, -1.0, 0.5, 3.0])
    return draw.choice(
        [
            lambda x, _: x + other(),
            lambda x, _: other() * x,
            lambda x, _: x - other(),
            lambda x, _: other() - x,
            lambda x, _: x / other(),
            lambda x, _: x * other() + other(),
            lambda x, _: paddle.maximum(x, other()),
            lambda x, _: paddle.where(x > other(), x, other()),
            lambda x, _: paddle.scale(x, number, 0.25),
        ]
    )


def dense(draw, sizes):
    width = draw.choice([1, 4, sizes[-1]])
    matrix, bias = numbers(draw, sizes[-1], width), draw.choice([numbers(draw, width), lambda: None])
    return lambda x, _: F.linear(x, matrix(), bias())


def head(draw, sizes):
    steps = [draw.choice([dense, dense, affine, activation, layer_norm, join])(draw, sizes) for _ in range(3)]
    index = (*[slice(None)] * draw.randrange(len(sizes)), draw.choice([0, -1]))
    return lambda x, y: steps[2](steps[1](steps[0](x, y), x), x)[index]


def activation(draw, sizes):
    function = draw.choice(
        [
            *(F.relu, F.tanh, F.sigmoid, F.hardswish, F.gelu, F.silu, F.relu6, F.softmax, paddle.abs),
            lambda x: x * F.relu6(x + 3) / 6,
            lambda x: 0.5 * x * (1 + paddle.erf(x / math.sqrt(2))),
            lambda x: x + x * F.sigmoid(x.mean(-1, keepdim=True)),
            lambda x: x.astype("float64").astype("float32"),
        ]
    )
    return lambda x, _: function(x)


def layer_norm(draw, sizes):
    axis = draw.choice([-1, draw.randrange(len(sizes)), [-2, -1]])

    def spelled(x, _):
        centred = x - x.mean(axis, keepdim=True)
        return centred / paddle.sqrt((centred * centred).mean(axis, keepdim=True) + 0.1)

    return draw.choice([spelled, lambda x, _: F.layer_norm(x, [sizes[-1] + 0], epsilon=0.1)])


def pad(draw, sizes):
    widths, value = [draw.randint(0, 2) for _ in range(2 * len(sizes) - 4)], draw.choice([0.0, 0.0, 1.5])
    mode, layout = draw.choice(["constant", "constant", "replicate"]), {3: "NCL", 4: "NCHW"}[len(sizes)]
    return lambda x, _: F.pad(x, widths, mode, value, layout)


def transpose(draw, sizes):
    perm = draw.sample(range(len(sizes)), len(sizes))
    inner = draw.choice([activation, affine])(draw, [sizes[axis] for axis in perm])
    back = np.argsort(perm).tolist()
    return draw.choice([lambda x, _: x.transpose(perm), lambda x, y: inner(x.transpose(perm), y).transpose(back)])


def reshape(draw, sizes):
    axis, ones = draw.randrange(len(sizes)), [axis for axis, size in enumerate(sizes) if size == 1]

    def dims(x):
        return [paddle.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes)]

    return draw.choice(
        [
            lambda x, _: x.unsqueeze(axis),
            lambda x, _: x.squeeze(ones[axis % len(ones)]),
            lambda x, _: x.squeeze(axis),
            lambda x, _: x.flatten(axis, axis + 1),
            lambda x, _: x.reshape([0] * axis + [-1]),
            lambda x, _: x.reshape([*dims(x)[:axis], 2, -1, *dims(x)[axis + 1 :]]),
            lambda x, _: x.reshape([*dims(x)[:axis], dims(x)[axis] * dims(x)[axis + 1], *dims(x)[axis + 2 :]]),
            lambda x, _: x.reshape(dims(x)[::-1]),
            lambda x, y: x.reshape(paddle.shape(y)),
        ]
    )


def part(draw, sizes):
    axis, start, end = draw.randrange(len(sizes)), draw.choice([0, 0, 1, -2]), draw.choice([1, 3, -1, 2**31 - 1])
    before = (slice(None),) * axis
    return draw.choice(
        [
            lambda x, _: paddle.slice(x, [axis], [start], [end]),
            lambda x, _: x[(*before, slice(start, None, 2))],
            lambda x, _: x[(*before, -1)],
            lambda x, _: x.flip(axis),
            lambda x, _: paddle.split(x, 2, axis)[start % 2],
            lambda x, y: paddle.slice(x, [axis], [0], [paddle.shape(y)[-1]]),
            lambda x, _: paddle.slice(x, [axis], [paddle.shape(x)[axis] // 2], [paddle.shape(x)[axis]]),
            lambda x, _: x.mean(axis, keepdim=start == 0),
        ]
    )


def join(draw, sizes):
    axis = draw.randrange(len(sizes))
    return draw.choice(
        [
            lambda x, y: x + y,
            lambda x, y: x * y,
            lambda x, y: y - x,
            lambda x, y: paddle.concat([x, y], axis),
            lambda x, y: paddle.concat([y, x, x], axis),
            lambda x, y: paddle.stack([x, y], axis),
            lambda x, y: paddle.matmul(x, y, transpose_y=True) * 0.25,
            lambda x, y: paddle.expand(x, paddle.shape(y)),
            lambda x, y: paddle.expand(x, paddle.shape(y)) * y,
            lambda x, y: x + paddle.zeros_like(y),
            lambda x, y: x * paddle.ones_like(y),
            lambda x, _: paddle.tile(x, [2 if each == axis else 1 for each in range(len(sizes))]),
            lambda x, y: x + paddle.arange(paddle.shape(y)[-1]).astype("float32"),
            lambda x, y: x / (paddle.shape(y)[0] * paddle.shape(x)[axis] + 1).astype("float32"),
        ]
    )


def resample(draw, sizes):
    return {
        4: draw.choice(
            [
                lambda x, _: F.max_pool2d(x, 3, 2, 1),
                lambda x, _: F.adaptive_avg_pool2d(x, 1),
                lambda x, _: F.interpolate(x, scale_factor=2),
                lambda x, y: F.interpolate(x, paddle.shape(y)[-2:].astype("int32") + 1, mode="bilinear"),
            ]
        )
    }[len(sizes)]


def vector_product(draw, sizes):
    vector = numbers(draw, sizes[-2] + 0)
    swapped = [*range(len(sizes) - 2), len(sizes) - 1, len(sizes) - 2]
    return draw.choice(
        [
            lambda x, _: paddle.matmul(x, vector(), transpose_x=True),
            lambda x, y: paddle.matmul(F.relu(x.transpose(swapped)), y.flatten()[: sizes[-2]]),
            lambda x, _: paddle.matmul(vector(), x),
        ]
    )


def on_a_grid(draw, sizes):
    """Steps that lose digits on purpose. Their inputs are exact, so that no rounding before them shows."""
    coarse = draw.choice(
        [
            lambda x: x + 1.5 * 2**23 - 1.5 * 2**23,
            lambda x: (x * 2 + 1.5 * 2**23 - 1.5 * 2**23) * 0.5,
            lambda x: paddle.sin((x * 700).astype("float16").astype("float32")),
            lambda x: paddle.sin(((x * 700).astype("float16") * 1.1).astype("float32")),
            lambda x: x.astype("int32").astype("float32"),
        ]
    )
    step = draw.randrange(1, 256) / 256
    return lambda x, y: x + coarse(paddle.cumsum(paddle.ones_like(y), -1) * step)


def saturated(draw, sizes):
    """Softmax has a floor in Paddle, which its logarithm shows."""
    axis = draw.randrange(len(sizes))
    return lambda x, _: paddle.log(F.softmax(x * 20, axis)) * 0.05


def control(draw, sizes):
    """A branch or a loop that reads tensors from outside. Eagerly, both arms are tried."""
    first, second = (draw.choice([affine, activation, dense, join, part, transpose])(draw, sizes) for _ in range(2))
    passes = draw.randint(0, 2)

    def branch(x, y):
        if paddle.in_dynamic_mode():
            return second(x, y) if first(x, y).shape == second(x, y).shape else None
        return paddle.static.nn.cond(y.sum() > 0, lambda: first(x, y), lambda: second(x, y))

    def loop(x, y):
        if paddle.in_dynamic_mode():
            return x if (first(x, y) + second(x, y)).shape == x.shape else None
        count = paddle.shape(y)[0].astype("int64") * passes

        def body(index, state, same):
            return index + 1, F.tanh(first(state, y) + second(same, y)), same

        return paddle.static.nn.while_loop(lambda index, *_: index < count, body, [count * 0, x, x])[1]

    return draw.choice([branch, loop])


KINDS = [control, control, vector_product, on_a_grid, saturated, parallel, shared_weight, layer_norm, pad, resample]
KINDS += 2 * [head, convolution, batch_norm, dense, activation, transpose, part] + 4 * [affine, reshape, join]


# How a step turns down a tensor: Paddle raises, or the step lacks a size, an axis or a form for that rank.
UNSUITABLE = (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError, SystemError)


def try_step(draw, kind, runs, first, second):
    """A step and its result in each run, or None if it does not suit these tensors."""
    sizes = [a if a == b else None for a, b in zip(*(run[first].shape for run in runs), strict=True)]
    try:
        step = kind(draw, sizes)
        results = [step(run[first], run[second]) for run in runs]
        is_moderate = all(0 < r.size < 20_000 and 0 < r.ndim < 6 and np.abs(r.numpy()).max() < 50 for r in results)
    except UNSUITABLE:
        return None
    return (step, results) if is_moderate and results[0].ndim == results[1].ndim else None


def draw_network(draw):
    """Return a function of `x` and `y`, and those inputs."""
    dims = [(2, 1), 4, (6, 8), (4, 7)][: draw.choice([2, 3, 4, 4, 4])]
    dims = [dim[0] if isinstance(dim, tuple) and draw.random() < 0.4 else dim for dim in dims]
    others = [draw.choice([dim, dim, 1, (1, dim[1])]) if isinstance(dim, tuple) else dim for dim in dims]
    shapes = [
        [[dim if isinstance(dim, int) else dim[run] for dim in each] for each in (others, dims)] for run in (0, 1)
    ]
    runs = [[numbers(draw, *shape, low=-2, high=2)() for shape in run] for run in shapes]
    # Where the first step starts from a weight, it is folded.
    start = numbers(draw, *shapes[1][1]) if draw.random() < 0.15 else None
    for run in runs:
        run.append(start() if start else run[1])
    plan, length = [], draw.randint(3, 12)
    while len(plan) < length:
        count = len(runs[0])
        first, second = count - 1 if draw.random() < 0.85 else draw.randrange(count), draw.randrange(count)
        if found := try_step(draw, draw.choice(KINDS), runs, first, second):
            plan.append((found[0], first, second))
            for run, result in zip(runs, found[1], strict=True):
                run.append(result)
    outputs = sorted({length + 2, *draw.sample(range(3, length + 3), draw.randint(0, 2))})

    def network(x, y):
        tensors = [y, x, start() if start else x]
        for step, first, second in plan:
            tensors.append(step(tensors[first], tensors[second]))
        return [F.leaky_relu(x), *(tensors[index] for index in outputs)]

    return network, {"x": floats(*dims), "y": floats(*others)}
