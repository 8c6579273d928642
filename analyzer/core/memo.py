"""Remembering a node's result, so that a repeated layer costs a look-up.

An entry does not repeat its requirements: the node that made it stated them in the same scope, so
they are facts already. Rules that make symbols or findings are not remembered.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from ...solvers import Real
from ...solvers.terms.expr import Term
from ..ir.dtypes import DType
from .context import Context
from .elements import Elements
from .forms import Form
from .trace import Traced, can_be_repeated, repeated
from .values import Dense, FakeValue, Storage


class _Builder(Protocol):
    def __call__(
        self, given: Sequence[Dense], clock: int, new: dict[int, Storage] | None = None
    ) -> FakeValue:
        """Rebuild a result from the dense arguments. `new` has the storages made so far."""


_PLAIN = (int, float, str, complex, type(None), Term, Real, DType)


class _UnrepeatableError(Exception):
    pass


def _share_storage(tensors: Sequence[Dense]) -> bool:
    if len(tensors) < 2:
        return False
    seen: set[Storage] = set()
    for tensor in tensors:
        if not seen.isdisjoint(tensor.storages):
            return True
        seen.update(tensor.storages)
    return False


def _builder(value: FakeValue, tensors: Sequence[Dense]) -> _Builder:
    if type(value) is Dense:
        return _dense_builder(value, tensors)
    if type(value) is tuple:
        parts = [_builder(item, tensors) for item in value]

        def build(
            given: Sequence[Dense], clock: int, new: dict[int, Storage] | None = None
        ) -> FakeValue:
            shared = {} if new is None else new
            return tuple([part(given, clock, shared) for part in parts])

        return build
    if isinstance(value, _PLAIN):
        return lambda given, clock, new=None: value
    raise _UnrepeatableError


def _in_one_storage(
    form: Form,
    elements: Elements | None,
    owner: int,
    index: int,
    given: Sequence[Dense],
    clock: int,
    new: dict[int, Storage] | None = None,
) -> Dense:
    """A short cut for nearly every result."""
    if owner >= 0:
        return Dense(form, (given[owner].storages[index],), elements, clock)
    storage = Storage() if new is None else new.setdefault(index, Storage())
    return Dense(form, (storage,), elements, clock)


def _dense_builder(value: Dense, tensors: Sequence[Dense]) -> _Builder:
    if value in tensors:
        position = tensors.index(value)
        return lambda given, clock, new=None: given[position]
    form, elements = value.form, value.elements
    twins = [tensors.index(t) for t in value.twins if t in tensors] if value.twins else ()
    sources: list[tuple[int, int]] = []
    for storage in value.storages:
        for owner, tensor in enumerate(tensors):
            if storage in tensor.storages:
                sources.append((owner, tensor.storages.index(storage)))
                break
        else:
            if storage.origin or storage.peers:
                raise _UnrepeatableError
            sources.append((-1, id(storage)))
    if len(sources) == 1 and not twins:
        return partial(_in_one_storage, form, elements, *sources[0])

    def build(given: Sequence[Dense], clock: int, new: dict[int, Storage] | None = None) -> Dense:
        storages = []
        for owner, index in sources:
            if owner >= 0:
                storages.append(given[owner].storages[index])
            else:
                new = {} if new is None else new
                storages.append(new.get(index) or new.setdefault(index, Storage()))
        tensor = Dense(form, tuple(storages), elements, clock)
        if twins:
            tensor.twins = tuple([given[position] for position in twins])
        return tensor

    return build


class Entry:
    """One node's result, for a like node to take over."""

    has_conditions = has_effects = False

    def __init__(self, result: FakeValue, tensors: Sequence[Dense]) -> None:
        self.build = _builder(result, tensors)

    def applies(self, ctx: Context, tensors: Sequence[Dense]) -> bool:
        return True

    def repeat(self, ctx: Context, tensors: Sequence[Dense]) -> FakeValue:
        return self.build(tensors, ctx.clock)


class _EntryWithTerms(Entry):
    """With all that must hold or happen besides."""

    def __init__(
        self, ctx: Context, result: FakeValue, tensors: Sequence[Dense], traced: Sequence[Traced]
    ) -> None:
        super().__init__(result, tensors)
        written, read = ctx.written, ctx.slots_read
        if written and any(tensor not in tensors for tensor in written):
            raise _UnrepeatableError
        if traced and (_share_storage(tensors) or not can_be_repeated(traced)):
            raise _UnrepeatableError
        self._writes = (
            [(tensors.index(t), ctx.elements(t)) for t in dict.fromkeys(written)] if written else ()
        )
        self._traced, self._values = traced, (tensors, result) if traced else None
        self._needs_distinct = ctx.saw_aliasing and len(tensors) > 1
        self._read = [(slot, ctx.slots.get(slot, slot.default)) for slot in read] if read else ()
        self.has_conditions = bool(self._needs_distinct or self._read)
        self.has_effects = bool(self._writes or traced)

    def applies(self, ctx: Context, tensors: Sequence[Dense]) -> bool:
        if self._needs_distinct and _share_storage(tensors):
            return False
        return all(ctx.slots.get(slot, slot.default) == value for slot, value in self._read)

    def repeat(self, ctx: Context, tensors: Sequence[Dense]) -> FakeValue:
        for position, elements in self._writes:
            ctx.write(tensors[position], elements)
        result = self.build(tensors, ctx.clock)
        if ctx.trace is not None:
            ctx.trace += repeated(self._traced, ctx.site, self._values, (tensors, result))
        return result


def remember(
    ctx: Context, result: FakeValue, tensors: Sequence[Dense], traced: Sequence[Traced]
) -> Entry | None:
    """An entry for the call that just ran, unless its result could differ on a like call."""
    if not ctx.repeatable:
        return None
    if len(tensors) > 1 and _share_storage(tensors):
        results = result if type(result) is tuple else (result,)
        outputs = [value for value in results if type(value) is Dense]
        owned = {storage for tensor in tensors for storage in tensor.storages}
        if ctx.saw_aliasing or any(not owned.isdisjoint(t.storages) for t in outputs):
            return None
    try:
        if ctx.written or ctx.slots_read or ctx.saw_aliasing or traced:
            return _EntryWithTerms(ctx, result, tensors, traced)
        return Entry(result, tensors)
    except _UnrepeatableError:
        return None
