"""A kernel that runs, with what it allocates, uses and leaves to autograd."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ...solvers import Bool, Size, all_of, any_of, total
from ..core.effects import Site
from ..core.facets import Flops
from ..core.values import Dense, Holder, LongList, Storage
from .caveats import Caveat

Place: TypeAlias = tuple[Storage, Size, Bool]  # Its bytes, and where a tensor lies in it.
_NO_FLOPS = Flops(0, {})


def both(first: Bool, second: Bool) -> Bool:
    return second if first is True else first if second is True else all_of(first, second)


def places(value: Holder) -> list[Place]:
    if type(value) is Dense and len(value.storages) == 1:  # As nearly all are.
        layout = value.form.layouts[0]
        return [(value.storages[0], layout.capacity, layout.when)]
    parts = () if isinstance(value, LongList) else value.dense_parts()
    return [
        (storage, layout.capacity, layout.when)
        for part in parts
        for storage, layout in zip(part.storages, part.form.layouts)
    ]


def packed_bytes(x: Holder) -> Size:
    parts = () if isinstance(x, LongList) else x.dense_parts()
    return total(part.numel * part.dtype.itemsize for part in parts)


@dataclass(slots=True, eq=False)
class Step:
    when: Bool
    site: Site
    op: str  # Empty where tensors are only held, or only get another name.
    uses: Sequence[Holder] = ()  # Its operands, then its results.
    makes: Sequence[Place] = ()
    # A storage that stands for another one where a condition holds.
    links: Sequence[tuple[Storage, Storage, Bool]] = ()
    flops: Flops = _NO_FLOPS
    turns: tuple[str, ...] = ()
    # The rest is autograd's record.
    results: Sequence[Holder] = ()
    wanted: Sequence[tuple[int, Holder]] = ()  # The operands that get gradients, by position.
    saved: Sequence[Holder] = ()
    scratch: Size = 0  # What its backward kernels hold beside those of its formulas.
    passes: Sequence[tuple[Holder, Holder, Bool]] = ()  # From a merged value to a side's.


@dataclass
class Steps:
    steps: list[Step] = field(default_factory=list)
    made: set[Storage] = field(default_factory=set)
    aliases: dict[Storage, Storage] = field(default_factory=dict)
    kept: list[Holder] = field(default_factory=list)  # The outputs, and all else that stays.
    leaves: list[Holder] = field(default_factory=list)  # They ask for gradients.
    needing: set[Holder] = field(default_factory=set)  # Empty in inference.
    caveats: list[Caveat] = field(default_factory=list)

    def new(self, results: Iterable[Holder]) -> list[Place]:
        """The places that no step has made so far. They count as made from here on.

        A new tensor is one buffer, in however many ways it may be laid out.
        """
        new = []
        for result in results:
            own = [x for x in places(result) if not x[0].origin and x[0] not in self.made]
            self.made.update(storage for storage, _, _ in own)
            if own[1:] and type(result) is Dense and len({size for _, size, _ in own}) == 1:
                self.aliases.update({storage: own[0][0] for storage, _, _ in own})
                own = [(own[0][0], own[0][1], any_of(*[when for _, _, when in own]))]
            new += own
        return new
