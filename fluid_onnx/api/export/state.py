"""What running or tracing a layer can change in it, so that it can be noticed and undone."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

Container = list[Any] | dict[Any, Any] | set[Any]


class Snapshot:
    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._parts = dict(layer.named_sublayers(include_self=True))
        self._attributes = {path: dict(vars(part)) for path, part in self._parts.items()}
        values = (value for attributes in self._attributes.values() for value in attributes.values())
        holders: list[Container] = [vars(part) for part in self._parts.values()]
        holders += [value for value in values if isinstance(value, list | dict | set)]
        self._contents = [(holder, _items(holder)) for holder in holders]
        self._tensors = {name: (tensor, np.array(tensor.numpy())) for name, tensor in self._named_tensors().items()}

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the layer in evaluation mode. Afterwards it, and the generators of random numbers, are as they were."""
        paddle_state, numpy_state, python_state = paddle.get_rng_state(), np.random.get_state(), random.getstate()
        try:
            self._layer.eval()
            yield
        finally:
            self._restore()
            paddle.set_rng_state(paddle_state)
            np.random.set_state(numpy_state)
            random.setstate(python_state)

    def changed_tensors(self) -> dict[str, str]:
        """The buffers and parameters that hold other values now, each with its name in a saved program."""
        now = self._named_tensors()
        return {
            name: tensor.name
            for name, (tensor, values) in self._tensors.items()
            if name in now and not _holds(now[name], values)
        }

    def changed_attributes(self) -> list[str]:
        """The plain numbers that have changed, and the tensors that have appeared."""
        numbers = [
            f"{path}.{name}".lstrip(".")
            for path, attributes in self._attributes.items()
            for name, value in attributes.items()
            if isinstance(value, int | float) and name != "training" and vars(self._parts[path]).get(name) is not value
        ]
        return numbers + [name for name in self._named_tensors() if name not in self._tensors]

    def _named_tensors(self) -> dict[str, Any]:
        named = (*self._layer.named_parameters(), *self._layer.named_buffers())
        return {name: t for name, t in named if isinstance(t, paddle.Tensor) and t._is_initialized()}

    def _restore(self) -> None:
        for holder, items in self._contents:
            if list(map(id, _items(holder))) != list(map(id, items)):
                _refill(holder, items)
        for tensor, values in self._tensors.values():
            if not _holds(tensor, values):
                with paddle.no_grad():
                    paddle.assign(paddle.to_tensor(values, place=tensor.place), tensor)


def _holds(tensor: Any, values: np.ndarray) -> bool:
    now = tensor.numpy()
    return bool(now.shape == values.shape and now.tobytes() == values.tobytes())


def _items(holder: Container) -> list[Any]:
    """For a dict, keys and values in turn."""
    return [part for pair in holder.items() for part in pair] if isinstance(holder, dict) else list(holder)


def _refill(holder: Container, items: list[Any]) -> None:
    holder.clear()
    if isinstance(holder, dict):
        holder.update(zip(items[::2], items[1::2], strict=True))
    elif isinstance(holder, list):
        holder.extend(items)
    else:
        holder.update(items)
