"""A value that a loop carries, as a few terms that each follow a formula of the turn's number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, TypeAlias

from ....solvers import Bool, Real, Size, not_, product, substitute, symbols_of
from ....solvers.terms.arithmetic import is_condition
from ...core.context import Context
from ...core.effects import Role
from ...core.elements import DATA, UNKNOWN
from ...core.forms import Layout, contiguous_strides, make_form
from ...core.values import Dense, FakeValue, Storage, next_serial, placed_dense
from ...ir.dtypes import INT64
from ..fallback import made_from
from ..shared.elementwise import with_open_strides
from .carrying import Open, is_number, physical, with_physical
from .subgraphs import under_modes

Term: TypeAlias = Size | Bool


class _Shape(Enum):
    """How a carried tensor's layout follows from its terms, the most exact way first."""

    UNCHANGED = auto()
    CONTIGUOUS = auto()
    STRIDED = auto()
    OPEN = auto()


def _is_plain(tensor: Dense) -> bool:
    (layout, *others) = tensor.form.layouts
    filled = layout.capacity == product(tensor.sizes) * tensor.dtype.itemsize
    in_order = layout.strides == contiguous_strides(tensor.sizes)
    return not others and in_order and filled and layout.offset == 0


class Carried:
    """A number, a condition or None. A float has no term, and stands as a new symbol."""

    def __init__(self, ctx: Context, start: FakeValue) -> None:
        self._ctx, self.start = ctx, start
        self._from_data = self._is_data(start)

    def _is_data(self, value: FakeValue) -> bool:
        about = self._ctx.symbols
        return any(about[name].role == "data" for name in symbols_in(value) if name in about)

    def is_like(self, value: FakeValue) -> bool:
        tests = (
            is_number,
            is_condition,
            lambda x: isinstance(x, float | Real),
            lambda x: x is None,
        )
        return any(test(self.start) and test(value) for test in tests)

    def widen(self, given: FakeValue, made: FakeValue) -> bool:
        """Make room for what a turn made of a value. False if there was room already."""
        was, self._from_data = self._from_data, self._from_data or self._is_data(made)
        return isinstance(made, Real) and was != self._from_data

    def terms(self, value: Any) -> list[Term]:
        return [] if isinstance(value, float | Real | None) else [value]

    def meaning(self, position: int) -> Open:
        """What is lost if the term at this position has no formula."""
        return Open.NUMBERS

    def lose(self, position: int) -> bool:
        """Do without a term that has no formula, if the value can be built without it."""
        return False

    @property
    def left_open(self) -> Open:
        return Open.NOTHING

    def built(self, terms: Sequence[Term], is_first: Bool) -> FakeValue:
        if not isinstance(self.start, float | Real):
            return terms[0] if terms else None
        role: Role = "data" if self._from_data else "opaque"
        return Real("item", (self._ctx.fresh("a float that a loop carries", role=role),))


class CarriedTensor(Carried):
    """Its terms are its sizes, then its layout, then the element of a one-element counter."""

    def __init__(self, ctx: Context, start: FakeValue) -> None:
        super().__init__(ctx, start)
        self._first: Dense = physical(start)
        self._shape, self._open_when = _Shape.UNCHANGED, False
        self._stays = True  # In the storage that it began in.
        self._left: dict[Storage, None] = {}  # Where turns have left it.
        self._serial = next_serial()
        self._counts = self._count_in(start) is not None

    def _is_data(self, value: FakeValue) -> bool:
        return made_from(self._ctx, physical(value)) is DATA

    def _count_in(self, value: FakeValue) -> Size | None:
        if type(value) is not Dense or value.has_one_element is not True or self._is_data(value):
            return None
        if not value.dtype.is_integer or value.dtype.itemsize < 4 or value.device == "meta":
            return None
        with under_modes(self._ctx, ()):
            count: Size = self._ctx.call("item.default", value)
        return count

    def is_like(self, value: FakeValue) -> bool:
        a, b = self._first, physical(value)
        batched_alike = getattr(value, "batches", ()) == getattr(self.start, "batches", ())
        return (
            type(b) is Dense
            and batched_alike
            and (a.dtype, a.device, a.ndim) == (b.dtype, b.device, b.ndim)
        )

    def _state(self) -> tuple[object, ...]:
        reached = {x for storage in self._left for x in (storage, *storage.peers)}
        old = {x for x in reached if x.serial < self._serial}.difference(self._first.storages)
        return self._shape, self._from_data, self._open_when, self._stays, self._counts, old

    def widen(self, given: FakeValue, made: FakeValue) -> bool:
        before, tensor = self._state(), physical(made)
        both = self._first, tensor
        self._from_data |= self._is_data(made)
        self._counts = self._counts and self._count_in(made) is not None
        self._stays &= (
            {*tensor.storages} == {*physical(given).storages} == {self._first.storages[0]}
        )
        self._left |= dict.fromkeys(tensor.storages)
        if self._shape is _Shape.UNCHANGED and tensor.form is not self._first.form:
            self._shape = _Shape.CONTIGUOUS
        if self._shape is _Shape.CONTIGUOUS and not all(map(_is_plain, both)):
            self._shape = _Shape.STRIDED
        if self._shape is _Shape.STRIDED and any(len(x.form.layouts) > 1 for x in both):
            self._shape = _Shape.OPEN
        if any(x.form.layouts[0].open_when is not False for x in both):
            self._open_when = self._shape is not _Shape.UNCHANGED
        return before != self._state()

    def terms(self, value: FakeValue) -> list[Term]:
        tensor: Dense = physical(value)
        found: list[Term] = [] if self._shape is _Shape.UNCHANGED else [*tensor.sizes]
        if self._shape is _Shape.STRIDED:
            layout = tensor.form.layouts[0]
            found += [*layout.strides, layout.offset, layout.capacity]
        count = self._count_in(value) if self._counts else None
        return found if count is None else [*found, count]

    def meaning(self, position: int) -> Open:
        rank = 0 if self._shape is _Shape.UNCHANGED else self._first.ndim
        if position < rank:
            return Open.SIZES
        is_stride = self._shape is _Shape.STRIDED and position < 2 * rank
        return Open.STRIDES if is_stride else Open.NOTHING

    def lose(self, position: int) -> bool:
        is_count = self._counts and position == len(self.terms(self.start)) - 1
        self._counts &= not is_count
        return is_count

    @property
    def left_open(self) -> Open:
        return Open.STRIDES if self._shape is _Shape.OPEN else Open.NOTHING

    def _formed(self, terms: Sequence[Size]) -> Dense:
        first, rank = self._first, self._first.ndim
        sizes = tuple(terms[:rank])
        if self._shape is _Shape.UNCHANGED:
            return first
        if self._shape is _Shape.OPEN:
            return with_open_strides(self._ctx, sizes, first.dtype, first.device)
        layout = first.new(sizes).form.layouts[0]
        if self._shape is _Shape.STRIDED:
            layout = Layout(tuple(terms[rank : 2 * rank]), terms[2 * rank], terms[2 * rank + 1])
        layout = layout._replace(open_when=self._open_when)
        return placed_dense(sizes, first.dtype, first.device, layout)

    def built(self, terms: Sequence[Any], is_first: Bool) -> FakeValue:
        ctx, form, first = self._ctx, self._formed(terms).form, self._first.storages
        if self._stays:
            storage = first[0]
        else:
            storage = Storage().may_be((*self._left, *(() if ctx.known(not_(is_first)) else first)))
        storages = (storage,) * len(form.layouts)
        tensor = Dense(form, storages, DATA if self._from_data else UNKNOWN, ctx.clock)
        if self._counts:
            with under_modes(ctx, ()):
                filled = ctx.dense("full.default", form.sizes, terms[-1], dtype=INT64)
                tensor.elements = ctx.elements(ctx.dense("to.dtype", filled, form.dtype))
        return with_physical(self.start, tensor)


def carried(ctx: Context, start: FakeValue) -> Carried:
    return (CarriedTensor if type(physical(start)) is Dense else Carried)(ctx, start)


def symbols_in(value: FakeValue) -> frozenset[str]:
    if type(tensor := physical(value)) is not Dense:
        return value.symbols if isinstance(value, Real) else symbols_of(value)
    parts: list[Term] = [*tensor.sizes]
    for strides, offset, capacity, open_when, when, *_ in tensor.form.layouts:
        parts += [*strides, offset, capacity, open_when, when]
    return frozenset().union(*map(symbols_of, parts))


def with_symbols(ctx: Context, value: FakeValue, values: Mapping[str, Size]) -> FakeValue:
    """A turn's result for another turn. A tensor's elements are forgotten."""

    def moved(term: Any) -> Any:
        if isinstance(term, Real):
            return Real(term.op, tuple(map(moved, term.args)))
        if isinstance(term, tuple):
            return tuple(map(moved, term))
        return ctx.facts.simplify(substitute(term, values)) if symbols_of(term) else term

    if type(tensor := physical(value)) is not Dense:
        other: FakeValue = moved(value)
        return other
    form = tensor.form
    layouts = tuple([Layout(*moved(tuple(layout))) for layout in form.layouts])
    made = make_form(form.dtype, form.device, moved(form.sizes), layouts, form.settled)
    storages = tuple([x if x.origin else Storage().may_be([x]) for x in tensor.storages])
    return with_physical(value, Dense(made, storages, made_from(ctx, tensor), ctx.clock))
