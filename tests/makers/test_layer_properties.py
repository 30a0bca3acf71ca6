"""Shapes and attributes drawn at random, against the installed Paddle. `pytest --deep` draws more."""

import random

import pytest

from tests.harness import check, floats

OPSETS = (11, 17, 23)


def image(draw, low=6, high=14, channels=2):
    """Each spatial axis is dynamic or fixed, as chance has it."""
    sizes = [(draw.randint(low, high), draw.randint(low, high)) for _ in range(2)]
    return floats((2, 1), channels, *(pair if draw.random() < 0.6 else pair[0] for pair in sizes))


def pair(draw, low, high):
    return [draw.randint(low, high), draw.randint(low, high)]


def padding(draw):
    return draw.choice(["SAME", "VALID", pair(draw, 0, 2), pair(draw, 0, 2) + pair(draw, 0, 2)])


def convolution(draw, paddle):
    transposed, groups, kernel = draw.random() < 0.5, draw.choice([1, 2]), pair(draw, 1, 3)
    options = {"stride": pair(draw, 1, 3), "padding": padding(draw), "dilation": pair(draw, 1, 2), "groups": groups}
    if transposed:
        options["output_padding"] = [draw.randrange(stride) for stride in options["stride"]]
    layer = paddle.nn.Conv2DTranspose if transposed else paddle.nn.Conv2D
    return (lambda x: layer(2, 4, kernel, **options)(x)), (layer.__name__, kernel, options)


def pooling(draw, paddle):
    options = {"kernel_size": pair(draw, 1, 5), "stride": pair(draw, 1, 4), "padding": padding(draw)}
    options["ceil_mode"] = options["padding"] != "VALID" and draw.random() < 0.5
    pool = paddle.nn.functional.max_pool2d
    if draw.random() < 0.7:
        pool, options["exclusive"] = paddle.nn.functional.avg_pool2d, draw.random() < 0.5
    return (lambda x: pool(x, **options)), (pool.__name__, options)


def adaptive_pooling(draw, paddle):
    sizes, functional = pair(draw, 1, 9), paddle.nn.functional
    return (
        lambda x: [functional.adaptive_avg_pool2d(x, sizes), *functional.adaptive_max_pool2d(x, sizes, True)]
    ), sizes


def padded(draw, paddle):
    options = {"pad": pair(draw, 0, 5) + pair(draw, 0, 5), "value": draw.choice([0.0, -1.5])}
    options["mode"] = draw.choice(["constant", "reflect", "replicate", "circular"])
    return (lambda x: paddle.nn.functional.pad(x, **options)), options


def resizing(draw, paddle):
    options = {"mode": draw.choice(["nearest", "bilinear", "bicubic"]), "align_mode": draw.randint(0, 1)}
    options["align_corners"] = options["mode"] != "nearest" and draw.random() < 0.4
    if draw.random() < 0.5:
        options["size"] = pair(draw, 1, 24)
    else:
        options["scale_factor"] = [draw.choice([0.2, 0.5, 0.7, 1, 1.05, 1.5, 2, 2.3, 3]) for _ in range(2)]
    return (lambda x: paddle.nn.functional.interpolate(x, **options)), options


@pytest.mark.parametrize("family", [convolution, pooling, adaptive_pooling, padded, resizing])
def test_matches_paddle(family, paddle, rounds):
    for seed in range(rounds):
        draw = random.Random(f"{family.__name__} {seed}")
        function, settings = family(draw, paddle)
        try:
            check(function, OPSETS, x=image(draw))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {settings}: {error}") from error
