"""Weights, constants and bare operators for the body of a case, in any release."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from tests.harness.inputs import as_array, seeded
from tests.harness.installed import FLUID, PIR, framework, import_paddle, release


@dataclass
class Weights:
    """The values of the parameters of the model that is being built."""

    random: np.random.RandomState
    jit: bool
    chosen: dict = field(default_factory=dict)  # by the case, for `weight` and `parameter`

    def value(self, name, initial):
        """Choose a parameter's value. One that starts as a positive constant, as a variance does, stays positive."""
        if name in self.chosen or initial.dtype.kind != "f" or not initial.size:
            return self.chosen.get(name, initial)
        first = initial.flat[0]
        if first > 0 and (initial == first).all():
            value = first * self.random.uniform(0.5, 1.5, initial.shape)
        else:
            fan_in = initial.size // len(initial) if initial.ndim > 2 else len(initial) if initial.ndim == 2 else 1
            value = min(1, (3 / fan_in) ** 0.5) * self.random.uniform(-1, 1, initial.shape)
        return np.array(value, initial.dtype)


_building = []


@contextlib.contextmanager
def weights_of(case):
    _building.append(Weights(seeded(case.name), case.jit))
    try:
        yield _building[-1]
    finally:
        _building.pop()


def weight(*shape, low=-1, high=1, dtype="float32"):
    """A parameter, uniform in [low, high)."""
    values = _building[-1].random.uniform(low, high, shape)
    return parameter(np.array(values if np.dtype(dtype).kind == "f" else np.floor(values), dtype))


def parameter(values, dtype=None):
    """A parameter with exactly these values. Code that `jit` traces cannot make one, and gets a constant."""
    array, paddle, weights = as_array(values, dtype), import_paddle(), _building[-1]
    if weights.jit and not paddle.in_dynamic_mode():
        return paddle.to_tensor(array)
    if release() == FLUID:
        create, zeros = paddle.fluid.layers.create_parameter, paddle.fluid.initializer.Constant(0)
    else:
        create, zeros = paddle.create_parameter, paddle.nn.initializer.Constant(0)
    variable = create(list(array.shape), array.dtype.name, default_initializer=zeros)
    weights.chosen[variable.name] = array
    if weights.jit:
        variable.set_value(array)
    return variable


def constant(values, dtype=None):
    """A tensor that the program itself holds, or a parameter where Paddle's `assign` cannot hold the values."""
    array, paddle = as_array(values, dtype), import_paddle()
    if _building[-1].jit:
        return paddle.to_tensor(array)
    if not array.size:
        return (paddle.fluid.layers if release() == FLUID else paddle).zeros(list(array.shape), array.dtype.name)
    if array.dtype == "bool" and release() == FLUID:  # which cannot save a parameter of this type
        return paddle.fluid.layers.cast(constant(array, "int32"), "bool")
    if array.dtype.name not in ("float32", "int32", "int64"):
        return parameter(array)
    return paddle.fluid.layers.assign(array) if release() == FLUID else paddle.assign(array)


def raw_op(type, inputs=None, attrs=None, outputs=None):
    """Append a protobuf operator, and return what it writes: one slot's value alone, or a list in the order given.

    `outputs` maps each slot to a dtype, a list of dtypes, or a variable to overwrite. It defaults to a float32 `Out`.
    """
    if release() == PIR:
        raise RuntimeError('PIR has no protobuf operators: give a case that uses raw_op only="2.6"')
    helper = framework().layer_helper.LayerHelper(type)

    def declare(wanted):
        if isinstance(wanted, (list, tuple)):
            return [declare(each) for each in wanted]
        if isinstance(wanted, framework().framework.Variable):
            return wanted
        return helper.create_variable_for_type_inference(wanted)

    results = {slot: declare(wanted) for slot, wanted in (outputs or {"Out": "float32"}).items()}
    inputs = {slot: value for slot, value in (inputs or {}).items() if value is not None}
    helper.append_op(type=type, inputs=inputs, outputs=results, attrs=dict(attrs or {}))
    values = list(results.values())
    return values[0] if len(values) == 1 else values
