"""Finds tensors that a program changes in place while they have a second name.

A loop's argument shares its memory with the value that it starts from, a branch's result with the value that the branch
yields, and `detach` with its source. Here each is a variable of its own, so a change to one does not show in the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fluid.program import Block, Operator, Program

_READS_NO_VALUES = frozenset({"shape", "shape64", "size", "fill_any_like"})
_CHANGES_NO_VALUES = frozenset({"share_data", "write_to_array", "array_pop"})


@dataclass(frozen=True)
class StaleRead:
    """A read of a variable whose memory was changed under another name."""

    variable: str
    writer: Operator
    reader: Operator | None  # None if the variable is an output of the model


def stale_reads(program: Program) -> list[StaleRead]:
    operators = list(program.block.walk())
    if not any(map(_changed_in_place, operators)):
        return []
    if not any(operator.blocks or operator.type == "share_data" for operator in operators):
        return []
    search = _Search()
    while True:  # until no loop has learnt anything new from the end of its body
        search.has_news, memory = False, _Memory()
        search.follow(program.block, memory)
        search.read(program.outputs.values(), None, memory)
        if not search.has_news:
            return list(search.found)


def _changed_in_place(operator: Operator) -> set[str]:
    if operator.blocks or operator.type in _CHANGES_NO_VALUES:
        return set()
    return set(operator.input_names()).intersection(operator.output_names())


@dataclass
class _Memory:
    """What may be true at one point of the program."""

    sharers: dict[str, frozenset[str]] = field(default_factory=dict)  # the other names of each variable's memory
    stale: dict[str, Operator] = field(default_factory=dict)  # by what each was changed under another name

    def copy(self) -> _Memory:
        return _Memory(dict(self.sharers), dict(self.stale))

    def include(self, other: _Memory) -> None:
        self.stale = {**other.stale, **self.stale}
        for name, others in other.sharers.items():
            self.sharers[name] = self.sharers.get(name, frozenset()) | others

    def forget(self, name: str) -> None:
        self.stale.pop(name, None)
        for other in self.sharers.pop(name, ()):
            self.sharers[other] -= {name}

    def change(self, name: str, writer: Operator) -> None:
        for other in self.sharers.get(name, ()):
            self.forget(other)
            self.stale[other] = writer

    def share(self, names: Sequence[str], sources: Sequence[str]) -> None:
        """Point each name at the memory of its source, all at once."""
        pairs = list(zip(names, sources, strict=False))
        groups = {name: {source, *self.sharers.get(source, ())} for name, source in pairs}
        stale = {name: self.stale[source] for name, source in pairs if source in self.stale}
        for name in groups:
            self.forget(name)
        self.stale.update(stale)
        for name, group in groups.items():
            fellows = {other for other, source in pairs if source in group}
            others = (group - groups.keys() | fellows) - {name}
            self.sharers[name] = self.sharers.get(name, frozenset()) | others
            for other in others:
                self.sharers[other] = self.sharers.get(other, frozenset()) | {name}


@dataclass
class _Search:
    found: dict[StaleRead, None] = field(default_factory=dict)
    after_a_pass: dict[Operator, _Memory] = field(default_factory=dict)
    has_news: bool = False

    def read(self, names: Iterable[str], reader: Operator | None, memory: _Memory) -> None:
        for name in names:
            if name in memory.stale:
                self.found[StaleRead(name, memory.stale[name], reader)] = None

    def follow(self, block: Block, memory: _Memory) -> None:
        for operator in block.operators:
            if operator.type in ("while", "pd_op.while", "recurrent"):
                self._loop(operator, memory)
            elif operator.blocks:
                self._branches(operator, memory)
            elif operator.type == "share_data":
                memory.share(operator.output_names(), operator.input_names())
            else:
                self._ordinary(operator, memory)

    def _ordinary(self, operator: Operator, memory: _Memory) -> None:
        if operator.type not in _READS_NO_VALUES:
            self.read(operator.input_names(), operator, memory)
        for name in _changed_in_place(operator):
            memory.change(name, operator)
        for name in set(operator.output_names()).difference(operator.input_names()):
            memory.forget(name)

    def _branches(self, operator: Operator, memory: _Memory) -> None:
        self.read(operator.inputs.get("Cond", ()), operator, memory)
        before = memory.copy()
        if operator.type == "if":  # one of its arms is sure to run
            memory.sharers, memory.stale = {}, {}
        for arm in operator.blocks:
            after = before.copy()
            self.follow(arm, after)
            after.share(operator.output_names(), arm.results)
            memory.include(after)

    def _loop(self, operator: Operator, memory: _Memory) -> None:
        (body,) = operator.blocks
        self.read(operator.inputs.get("Cond", ()), operator, memory)
        memory.share(body.arguments, operator.inputs.get("X", []))
        known = self.after_a_pass.setdefault(operator, _Memory())
        memory.include(known)
        after = memory.copy()
        self.follow(body, after)
        self.read(body.results[:1], operator, after)
        after.share(body.arguments, body.results[1:])
        earlier = known.copy()
        known.include(after)
        self.has_news |= known != earlier
        memory.include(after)
        memory.share(operator.output_names(), body.arguments)
        for argument in body.arguments:
            memory.forget(argument)
