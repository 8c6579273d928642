"""Merging the values of two sides of a split into one."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Final

from ...solvers import Bool, Cond, Expr, Size, all_of, any_of, eq, not_, product, select
from ...solvers.terms.expr import TooComplexError
from ...solvers.terms.walk import can_replace
from .elements import joined
from .forms import Layout, Sizes, gapless_order, is_empty, make_form, ordered_strides
from .history import selected
from .kind import kind_named
from .scope import Scope
from .values import Cases, Dense, FakeValue, Storage, Unknown, Value, storages_in

MAX_CASES = 32
MAX_LAYOUTS = 48
_MAX_UNSETTLED_WEIGHT = 80
_Option = tuple[Layout, Storage]


class _Unmerged(Enum):
    APART = auto()


_APART: Final = _Unmerged.APART


def _for_sizes(layout: Layout, tensor: Dense, sizes: Sizes) -> Layout:
    """A gapless layout spelled in the merged sizes, so that like layouts of both sides are one."""
    if sizes == tensor.sizes or 0 in tensor.sizes:
        return layout
    rank, itemsize = len(sizes), tensor.dtype.itemsize
    for order in (
        tuple(range(rank)),
        (0, *range(2, rank), 1),
        gapless_order(tensor.sizes, layout.strides),
    ):
        if order and len(order) == rank and layout.strides == ordered_strides(tensor.sizes, order):
            is_full = layout.capacity == tensor.numel * itemsize
            capacity = product(sizes) * itemsize if is_full else layout.capacity
            return layout._replace(strides=ordered_strides(sizes, order), capacity=capacity)
    return layout


class Merger:
    """Merges a value that holds where `here` does with one that holds where `rest` does."""

    def __init__(
        self,
        scope: Scope,
        here: Bool,
        rest: Bool,
        settled: bool,
        serial: int,
        selector: Callable[[], Bool],
    ) -> None:
        self._scope, self._facts = scope, scope.facts
        self._here, self._rest, self._settled = here, rest, settled
        self._serial = serial
        self._selector = selector  # Lazy, as an unsettled split pays an opaque symbol for it.
        # What stands for each storage of the values merged so far. All must share as the sides did.
        self._standing: dict[Storage, Storage] = {}
        self._became: dict[Dense, Dense] = {}  # For each side's tensor, the first merged one.

    def tie_unmerged(self, values: FakeValue) -> None:
        """A tensor that only one side has may lie in a storage for which another now stands."""
        for storage in storages_in(values):
            if (other := self._standing.get(storage, storage)) is not storage:
                storage.may_be([other])

    def merge(self, first: FakeValue, second: FakeValue) -> Any:
        if not isinstance(first, Cases) and not isinstance(second, Cases):
            merged = self._pair(first, second)
            if merged is not _APART:
                return merged
        return self._cases(first, second)

    def _cases(self, first: FakeValue, second: FakeValue) -> FakeValue:
        options: list[tuple[Bool, FakeValue]] = []
        for side, value in ((self._selector(), first), (not_(self._selector()), second)):
            for inner, option in value.options if isinstance(value, Cases) else ((True, value),):
                when = self._facts.simplify(all_of(side, inner))
                if self._scope.is_possible(when):
                    self._add_case(options, when, option)
        if len(options) > MAX_CASES:
            raise TooComplexError(f"its result has more than {MAX_CASES} forms")
        return Cases(options) if len(options) > 1 else options[0][1] if options else first

    def _add_case(
        self, options: list[tuple[Bool, FakeValue]], when: Bool, value: FakeValue
    ) -> None:
        for index, (other_when, other) in enumerate(options):
            merger = Merger(self._scope, when, other_when, True, self._serial, lambda: when)
            merger._standing = self._standing
            merged = merger._pair(value, other)
            if merged is not _APART:
                options[index] = (self._facts.simplify(any_of(when, other_when)), merged)
                return
        options.append((when, value))

    def _pair(self, first: FakeValue, second: FakeValue) -> FakeValue | _Unmerged:
        if first is second:
            return first
        if isinstance(first, Dense) and isinstance(second, Dense):
            return self._dense(first, second)
        if isinstance(first, Unknown):
            return first
        if isinstance(first, Value) and not isinstance(first, Dense):
            kind = kind_named(first.kind)
            merged = kind.merge(self._scope, self._selector(), first, second, self.merge)
            return _APART if merged is None else merged
        if isinstance(first, tuple) and isinstance(second, tuple):
            if type(first) is not type(second) or len(first) != len(second):
                return _APART
            items = [x for a, b in zip(first, second) if (x := self._pair(a, b)) is not _APART]
            if len(items) < len(first):
                return _APART
            rebuilt: FakeValue = getattr(type(first), "_make", type(first))(items)
            return rebuilt
        if type(first) is type(second) and first == second:
            return first
        if isinstance(first, bool | Cond) and isinstance(second, bool | Cond):
            return select(self._selector(), first, second)
        if bool in (type(first), type(second)):
            return _APART
        if isinstance(first, int | Expr) and isinstance(second, int | Expr):
            return self._size(first, second)
        return _APART

    def _size(self, first: Size, second: Size) -> Size:
        if first == second:
            return first
        for side, own, survivor in ((self._here, first, second), (self._rest, second, first)):
            with self._facts.assuming(side) as possible:
                if not possible or self._facts.decide(can_replace(survivor, own)):
                    return survivor
        return self._facts.choose(self._selector(), first, second)

    def _dense(self, first: Dense, second: Dense) -> Dense | _Unmerged:
        a, b = first.form, second.form
        if a.dtype is not b.dtype or a.device != b.device or len(a.sizes) != len(b.sizes):
            return _APART
        sizes = tuple([self._size(x, y) for x, y in zip(a.sizes, b.sizes)])
        options: list[_Option] = []
        for side, tensor in ((self._here, first), (self._rest, second)):
            for layout, storage in zip(tensor.form.layouts, tensor.storages):
                when = self._facts.simplify(all_of(side, layout.when))
                if when is not False:
                    layout = _for_sizes(layout, tensor, sizes)._replace(when=when)
                    self._add_layout(options, sizes, layout, self._standing.get(storage, storage))
        self._standing.update({storage: storage for _, storage in options})
        if not options:
            return first
        if len(options) > MAX_LAYOUTS:
            raise TooComplexError(f"its result has more than {MAX_LAYOUTS} layouts")
        settled = len(options) == 1 or (self._settled and a.settled and b.settled)
        layouts = [self._finished(layout, len(options), settled) for layout, _ in options]
        form = make_form(a.dtype, a.device, sizes, tuple(layouts), settled)
        merged = Dense(form, tuple([storage for _, storage in options]))
        if first.elements is not None and second.elements is not None:
            x, y = self._scope.elements(first), self._scope.elements(second)
            if x is not y and self._settled:
                x = selected(self._scope, merged, self._here, first, second)
            elif x is not y:
                x = joined(x, y)
            merged.elements, merged.seen = x, self._scope.clock
        sides = [twin for tensor in (first, second) for twin in (tensor, *tensor.twins)]
        old = [twin for twin in sides if twin.storages[0].serial < self._serial]
        earlier = [self._became.setdefault(twin, merged) for twin in sides if twin not in old]
        merged.twins = (*old, *[twin for twin in earlier if twin is not merged])[:8]
        return merged

    @staticmethod
    def _finished(layout: Layout, count: int, settled: bool) -> Layout:
        # Only an unsettled layout's condition may be widened, since it is merely necessary.
        heavy = not isinstance(layout.when, bool) and layout.when.weight > _MAX_UNSETTLED_WEIGHT
        return layout._replace(when=True) if count == 1 or (heavy and not settled) else layout

    def _add_layout(
        self, options: list[_Option], sizes: Sizes, layout: Layout, storage: Storage
    ) -> None:
        for index, (other, other_storage) in enumerate(options):
            unified = self._unified(sizes, other, layout) if other.lazy == layout.lazy else None
            if unified is None:
                continue
            other, layout = unified
            if storage is other_storage or self._are_free(storage, other_storage):
                options[index] = (self._combined(other, layout), other_storage)
                if storage is not other_storage:
                    self._standing[storage] = other_storage.may_be(storage.peers)
                    options[:] = [(x, other_storage if s is storage else s) for x, s in options]
                return
            options[index] = (other, other_storage)
        options.append((layout, storage))

    def _are_free(self, *storages: Storage) -> bool:
        """Whether they are new, and no other merged tensor lies in them."""
        return all(x.serial > self._serial and x not in self._standing for x in storages)

    def _unified(self, sizes: Sizes, first: Layout, second: Layout) -> tuple[Layout, Layout] | None:
        """Both layouts with one spelling of the strides, if they differ only where it is moot."""
        if first.strides == second.strides:
            return first, second
        if (respelled := self._respelled(sizes, first, second.strides)) is not None:
            return respelled, second
        if (respelled := self._respelled(sizes, second, first.strides)) is not None:
            return first, respelled
        return None

    def _respelled(self, sizes: Sizes, layout: Layout, strides: Sizes) -> Layout | None:
        facts = self._facts
        exact = True
        with facts.assuming(all_of(layout.when, not_(is_empty(sizes)))) as possible:
            for size, old, new in zip(sizes, layout.strides, strides) if possible else ():
                if old != new and not facts.decide(can_replace(new, old)):
                    exact = False
                    if not facts.decide(any_of(eq(size, 1), can_replace(new, old))):
                        return None
        return layout._replace(strides=strides, open_when=layout.open_when if exact else True)

    def _combined(self, first: Layout, second: Layout) -> Layout:
        open_when = first.open_when
        if open_when is not second.open_when:
            sides = [all_of(layout.when, layout.open_when) for layout in (first, second)]
            open_when = self._facts.simplify(any_of(*sides))
        between = self._between(first.when, second.when)
        return Layout(
            first.strides,
            between._size(first.offset, second.offset),
            between._size(first.capacity, second.capacity),
            open_when,
            self._facts.simplify(any_of(first.when, second.when)),
            first.lazy,
        )

    def _between(self, here: Bool, rest: Bool) -> Merger:
        def selector() -> Bool:
            if self._facts.decide(all_of(here, rest)) is False or self._settled:
                return here
            unsure = self._scope.new_symbol("opaque", "a layout that is left open")
            return all_of(here, any_of(not_(rest), eq(unsure, 0)))

        return Merger(self._scope, here, rest, self._settled, self._serial, selector)
