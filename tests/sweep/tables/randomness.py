"""Random tensors, of which only the shapes and dtypes can be compared."""

from functools import partial

from tests.sweep import FLOATS, call, each, exact, tensor

MATRIX = tensor("n", "m", plain=True)
CHANCES = tensor("n", "m", low=0.1, high=1, plain=True)
SHAPES = each([], [0, 2], [2, 3], exact([2, 3], "int64"), [exact(2, "int32"), 3])
FLOAT_TYPES = each(None, "float64", "float16")

draw = partial(call, check={"random": True})

CALLS = [
    draw("rand randn standard_normal uniform", SHAPES, dtype=FLOAT_TYPES),
    draw("uniform", [2, 3], min=each(-3.0, exact(0.5, "float32")), max=4.0, seed=each(0, 7)),
    draw("normal log_normal", 1.0, 2.0, SHAPES),
    draw("normal log_normal", each(0.5, CHANCES), CHANCES, dtypes=FLOATS),
    draw("randint", -3, each(None, 5, 2**40), SHAPES, dtype=each("int64", "int32")),
    draw("randperm", each(1, 5), dtype=each("int64", "int32", "float32")),
    draw("rand_like randn_like", MATRIX, dtype=FLOAT_TYPES, dtypes=FLOATS),
    draw("randint_like", MATRIX, 0, 5, dtype=each(None, "int32")),
    draw("bernoulli poisson standard_gamma", CHANCES, dtypes=FLOATS),
    draw("binomial", tensor("n", "m", low=1, high=9, plain=True), CHANCES, dtypes=FLOATS),
    draw(
        "multinomial",
        each(CHANCES, tensor("n", low=0.1, high=1, plain=True)),
        each(1, 3),
        each(False, True),
        dtypes=FLOATS,
    ),
]

EXCLUDED = {"it runs only eagerly": "bernoulli_ cauchy_ geometric_ log_normal_ normal_"}
