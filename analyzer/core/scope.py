"""The state of one path: what a split saves and restores, and a merge reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ...solvers import Bool, Expr, conjuncts, not_, symbol, symbols_of
from ...solvers.decide.facts import Facts
from ...solvers.decide.prover import Prover
from ...solvers.terms.expr import Atom, cached
from ...solvers.terms.floats import Rounded
from ...solvers.terms.walk import subterms
from .effects import Effect, Requirement, Role, Site, SymbolInfo, Write
from .elements import UNKNOWN, Elements, joined, overwritten, placed
from .slots import Slot, SlotMap, SlotValues, Store, Stores
from .values import Dense, Storage

_T = TypeVar("_T")
SymbolMark: TypeAlias = Mapping[str, int]


class DeadPath(BaseException):
    """The operator raises everywhere on this path. The requirement is already recorded."""


class Change(NamedTuple):
    tensor: Dense
    written: Elements
    before: Elements | None
    seen: int
    logs: dict[Storage, tuple[tuple[int, Elements], ...]]


@cached
def _has_floats(condition: Bool) -> bool:
    calls = (t for t in subterms(condition) if isinstance(t, Atom) and t.kind == "call")
    return any(isinstance(call.args[0], Rounded) for call in calls)


def _name(role: str, number: int) -> str:
    return f"{'u' if role == 'data' else 'unknown'}{number}"


def _needs_no_repeating(effect: Effect) -> bool:
    """A like node's requirements are facts already, and the memo makes its writes anew."""
    return effect.kind == "operator" if type(effect) is Requirement else type(effect) is Write


class Scope:
    """Facts, effects, writes, new symbols and slots."""

    def __init__(self, facts: Facts, prover: Prover) -> None:
        self.facts, self.prover = facts, prover
        self.site: Site
        self.effects: list[Effect] = []
        self.symbols: dict[str, SymbolInfo] = {}
        self.taken_names: set[str] = set()
        self.slots: SlotValues = {}  # Replaced whole, so that a split can keep the old one.
        self.stores = Stores()
        # What the memo needs to know of the current node. Only the core touches these.
        self.repeatable = True
        self.slots_read: set[Slot[Any]] = set()
        self.clock = 0  # Counts writes.
        self._changes: list[Change] = []
        self._counters: SymbolMark = {"data": 0, "opaque": 0}  # Replaced whole too.

    def get(self, slot: Slot[_T]) -> _T:
        """The slot's value on this path."""
        if isinstance(slot, SlotMap):
            self.repeatable = False
        self.slots_read.add(slot)
        value: _T = self.slots.get(slot, slot.default)
        return value

    def set(self, slot: Slot[_T], value: _T) -> None:
        self.repeatable = False
        self.slots = {**self.slots, slot: value}

    @contextmanager
    def holding(self, slot: Slot[_T], value: _T) -> Iterator[None]:
        """Give the slot a value for a part of the current node."""
        outer = self.slots.get(slot, slot.default)
        self.slots = {**self.slots, slot: value}
        try:
            yield
        finally:
            self.slots = {**self.slots, slot: outer}

    def shared(self, store: Store[_T]) -> _T:
        """The store's object, to read or to change."""
        if not store.is_cache:
            self.repeatable = False
        return self.stores[store]

    def new_symbol(self, role: Role, meaning: str) -> Expr:
        self.repeatable = False
        while True:
            name = _name(role, self._counters[role])
            self._counters = {**self._counters, role: self._counters[role] + 1}
            if name not in self.taken_names:
                break
        if name not in self.symbols or role == "opaque":
            self.symbols[name] = SymbolInfo(role, self.site, meaning)
        self.facts.derived.add(name)
        return symbol(name)

    def symbol_mark(self) -> SymbolMark:
        return self._counters

    def symbols_since(self, mark: SymbolMark) -> frozenset[str]:
        """Those made on this path. `symbols` cannot tell, since other paths use the same names."""
        made = [_name(role, n) for role in mark for n in range(mark[role], self._counters[role])]
        return frozenset(made) - self.taken_names

    def record(self, effect: Effect) -> None:
        """Add an effect; a requirement is a fact from here on."""
        self.effects.append(effect)
        if not _needs_no_repeating(effect):
            self.repeatable = False
        if isinstance(effect, Requirement) and not self.facts.assume(effect.formula):
            raise DeadPath

    def store(self, tensor: Dense, written: Elements) -> None:
        """Note that every element of the tensor is now one of `written`."""
        logs = {x: x.writes for storage in tensor.storages for x in (storage, *storage.peers)}
        self._changes.append(Change(tensor, written, tensor.elements, tensor.seen, logs))
        self.clock += 1
        for storage, log in logs.items():
            entry = placed(written, tensor.form) if storage in tensor.storages else written
            if len(log) > 8:
                log = ((log[1][0], joined(log[0][1], log[1][1])), *log[2:])
            storage.writes = (*log, (self.clock, entry))
        tensor.elements, tensor.seen = written, self.clock

    def _undo_changes(self, count: int) -> list[Change]:
        changes = self._changes[count:]
        del self._changes[count:]
        for change in reversed(changes):
            change.tensor.elements, change.tensor.seen = change.before, change.seen
            for storage, log in change.logs.items():
                storage.writes = log
        return changes

    def elements(self, tensor: Dense) -> Elements:
        """What is known of the tensor's elements now, after any writes through its aliases."""
        elements = tensor.elements or UNKNOWN
        if tensor.seen != self.clock:
            for storage in tensor.storages:
                for moment, written in storage.writes:
                    if moment > tensor.seen:
                        elements = overwritten(elements, tensor.form, written)
        return elements

    def is_possible(self, condition: Bool) -> bool:
        """False only if the condition is proved impossible on this path. May call z3."""
        decided = self.facts.decide(condition)
        if decided is not None:
            return decided
        given: Sequence[Bool] = self.facts.conditions
        about = [self.symbols.get(name) for name in symbols_of(condition)]
        if any(one and one.role == "data" for one in about):
            # Floats that bound what data decides cost z3 much, and hardly ever rule a value out.
            if _has_floats(condition):
                return True
            given = [part for fact in given for part in conjuncts(fact) if not _has_floats(part)]
        elif data := {name for name, one in self.symbols.items() if one.role == "data"}:
            # What data decides says little of sizes, and there may be hundreds of such facts.
            given = [fact for fact in given if data.isdisjoint(symbols_of(fact))]
        return not self.prover.follows(not_(condition), given)
