"""The operator calls of a walk, in order: what a real run would do on each path.

A node of an exported graph makes one call, and a node with a live target makes those that it is
lowered to. The calls in a subgraph come before that of the operator which holds it. What rules ask
of one another is not listed. A value is the same object wherever it appears.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...solvers import Bool
from ..ir.trees import map_leaves
from .effects import Site
from .facets import Op
from .values import (
    Argument,
    Dense,
    FakeValue,
    Storage,
    Value,
    holders_in,
    tensors_in,
)


class Call(NamedTuple):
    when: Bool  # It is made only where this holds.
    site: Site
    op: Op
    args: tuple[Argument, ...]
    kwargs: Mapping[str, Argument]
    result: FakeValue
    written: tuple[Dense, ...]
    modes: tuple[Hashable, ...]  # Autocast and vmap have yet to see the call.
    # In loops it is made once for each value of these symbols, from 0 up, at which `when` holds.
    turns: tuple[str, ...] = ()


class Join(NamedTuple):
    """Where paths meet again: `result` is the value of the side whose condition holds."""

    when: Bool
    site: Site
    sides: tuple[tuple[Bool, FakeValue], ...]
    result: FakeValue


Traced: TypeAlias = Call | Join


def can_be_repeated(traced: Sequence[Traced]) -> bool:
    return all(type(holder) is Dense for holder in holders_in(traced))


def repeated(traced: Sequence[Traced], site: Site, old: object, new: object) -> list[Traced]:
    """A node's calls as a like node makes them, with the tensors of `new` for those of `old`."""
    tensors: dict[Value, Value] = dict(zip(tensors_in(old), tensors_in(new)))
    storages = {
        before: after
        for first, second in tensors.items()
        if isinstance(first, Dense) and isinstance(second, Dense)
        for before, after in zip(first.storages, second.storages)
    }

    def stored(held: Iterable[Storage]) -> tuple[Storage, ...]:
        return tuple([storages.get(one) or storages.setdefault(one, Storage()) for one in held])

    def renewed(old: Dense) -> Value:
        if old not in tensors:
            tensors[old] = Dense(old.form, stored(old.storages), old.elements)
        return tensors[old]

    def each(items: Sequence[object]) -> tuple[Any, ...]:
        """Most are tensors, which need no walk."""
        return tuple(
            [renewed(x) if type(x) is Dense else map_leaves(x, Dense, renewed) for x in items]
        )

    def moved(entry: Traced) -> Traced:
        if not isinstance(entry, Call):  # A join, or an entry that an export adds.
            return type(entry)(entry.when, site, *map_leaves(entry[2:], Dense, renewed))
        args, result = each(entry.args), each((entry.result,))[0]
        kwargs = entry.kwargs and map_leaves(entry.kwargs, Dense, renewed)
        written = entry.written and each(entry.written)
        return Call(entry.when, site, entry.op, args, kwargs, result, written, *entry[7:])

    return [moved(entry) for entry in traced]
