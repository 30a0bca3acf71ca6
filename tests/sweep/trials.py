"""From a row of a table to models (trials), and from each to what it is fed (runs)."""

import itertools
import math
import re
from dataclasses import dataclass, field

import numpy as np

from tests.harness.inputs import seeded
from tests.sweep import values
from tests.sweep.arguments import Choice, tensors_in
from tests.sweep.calls import Call

USUAL_SIZE = 3
LONG_SIZE = 19  # past the widest vector instruction, where kernels take another path
COMBINATIONS_FOR_OTHER_DTYPES = 2


@dataclass
class Run:
    """One feed of one model. A `PaddleBug` picks runs by these."""

    dtype: str
    arguments: tuple
    keywords: dict
    sizes: dict  # by letter
    values: str  # the kind: see values.py
    arrays: list = field(repr=False)  # one for each tensor, in order

    @property
    def is_empty(self):
        return any(array.size == 0 for array in self.arrays)

    def __str__(self):
        return " ".join([self.values, *(f"{letter}={size}" for letter, size in self.sizes.items())])


@dataclass
class Trial:
    """One model: a call with its choices made, a dtype, and either dynamic sizes or one set of static ones."""

    call: Call
    arguments: tuple
    keywords: dict
    dtype: str
    static_sizes: dict | None = None

    def __str__(self):
        parts = [*map(repr, self.arguments), *(f"{name}={value!r}" for name, value in self.keywords.items())]
        sizes = " ".join(f"{letter}={size}" for letter, size in (self.static_sizes or {}).items())
        layout = "dynamic" if self.static_sizes is None else f"static {sizes}".strip()
        return f"{self.call.name}({', '.join(parts)}) {self.dtype} {layout}"

    @property
    def tensors(self):
        return tensors_in([self.arguments, self.keywords])

    def dtype_of(self, tensor):
        return np.dtype(tensor.dtype or self.dtype)

    def size_sets(self):
        """Unequal usual sizes; then each letter at 0, and at 1; then all at 1."""
        formulas = [dim for tensor in self.tensors for dim in tensor.dims if isinstance(dim, str)]
        letters = dict.fromkeys(re.findall("[a-z]+", " ".join(formulas)))
        usual = {letter: USUAL_SIZE + position for position, letter in enumerate(letters)}
        small = [{**usual, letter: size} for size in (0, 1) for letter in letters]
        return [usual, *small, *([dict.fromkeys(letters, 1)] if len(letters) > 1 else [])]

    def runs(self):
        size_sets = self.size_sets() if self.static_sizes is None else [self.static_sizes]
        usual = size_sets[0]
        plans = [(sizes, values.ORDINARY) for sizes in size_sets]
        if 0 not in usual.values():
            plans += [(usual, kind) for kind in self._unusual_kinds()]
        if self.static_sizes is None and usual:
            long = {**usual, list(usual)[-1]: LONG_SIZE}
            plans += [(long, kind) for kind in self._unusual_kinds()[:2]]
        runs = [self._run(sizes, kind) for sizes, kind in plans]
        if self.static_sizes is None and self._edge_pools():
            runs.append(self._run_at_edges(usual))
        return runs

    def _unusual_kinds(self):
        kinds = {self.dtype_of(tensor).kind for tensor in self.tensors if not tensor.is_plain and tensor.array is None}
        floats = list(values.SPECIAL_FLOATS) if "f" in kinds else []
        limits = [values.LIMITS] if kinds & {"i", "u"} else []
        return [values.TIES, *floats, *limits]

    def _run(self, sizes, kind):
        arrays = []
        for position, tensor in enumerate(self.tensors):
            its_kind = values.ORDINARY if tensor.is_constant else kind
            random = seeded(f"{self.call.name} {position} {its_kind} {'' if tensor.is_constant else sizes}")
            arrays.append(values.draw(tensor, self.dtype_of(tensor), sizes, its_kind, random))
        return Run(self.dtype, self.arguments, self.keywords, sizes, kind, arrays)

    def _edge_pools(self):
        return {
            position: values.edge_values(tensor, self.dtype_of(tensor))
            for position, tensor in enumerate(self.tensors)
            if tensor.thresholds is not None and self.dtype_of(tensor).kind != "c"
        }

    def _run_at_edges(self, usual):
        pools = self._edge_pools()
        run = self._run({**usual, "n": math.prod(map(len, pools.values()))}, values.EDGES)
        for position, grid in zip(pools, np.meshgrid(*pools.values(), indexing="ij"), strict=True):
            run.arrays[position] = grid.flatten()
        return run


def trials_of(call, exhaustive=False):
    """Unless `exhaustive`, the dtypes after the first, and the static sizes, take turns over the combinations."""
    combinations = _combinations(call)
    if call.is_derived:
        return [Trial(call, *combinations[0], call.dtypes[0])]
    random = seeded(call.name)
    is_swept = any(tensor.dtype is None for combination in combinations for tensor in tensors_in(combination))
    trials = []
    for dtype in call.dtypes if is_swept else call.dtypes[:1]:
        in_full = exhaustive or dtype == call.dtypes[0]
        order = random.permutation(len(combinations))
        chosen = combinations if in_full else [combinations[at] for at in order[:COMBINATIONS_FOR_OTHER_DTYPES]]
        for turn, combination in enumerate(chosen):
            dynamic = Trial(call, *combination, dtype)
            size_sets = dynamic.size_sets()
            trials.append(dynamic)
            if in_full and size_sets != [{}]:
                share = size_sets if exhaustive else size_sets[turn % len(size_sets) :: len(chosen)]
                trials += [Trial(call, *combination, dtype, sizes) for sizes in share]
    return trials


def _combinations(call):
    given = [*call.arguments, *call.keywords.values()]
    options = [argument.options if isinstance(argument, Choice) else [argument] for argument in given]
    count = len(call.arguments)
    return [
        (chosen[:count], dict(zip(call.keywords, chosen[count:], strict=True)))
        for chosen in itertools.product(*options)
    ]
