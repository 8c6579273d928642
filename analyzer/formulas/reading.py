"""Working out the lazy `Elements` of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ...solvers import Bool, Size, all_of, any_of, eq
from ...solvers.expr import TooComplexError
from ..dtypes import DType
from ..elements import Constant, Derived, Either, Elements, Overwritten, Placed
from .casts import expanded
from .extremes import hull, loosened
from .moves import divisions_in, undivided
from .pieces import Contents, Piece, Target, anything, exactly, inside
from .tables import table_formula
from .writes import after_write

if TYPE_CHECKING:
    from ..context import Context
    from ..values import Dense

MAX_PIECES = 24
_Shaped = Constant | Derived | Overwritten


class Operand(NamedTuple):
    """A tensor argument of a recipe, which receives it as `Contents`."""

    elements: Elements
    dtype: DType
    sizes: tuple[Size, ...]


def contents_of(ctx: Context, tensor: Dense) -> Contents:
    """What the facts of this path tell of the tensor's elements."""
    operand = Operand(ctx.elements(tensor), tensor.dtype, tensor.sizes)
    return _Reader(ctx).read(operand)


def _is_plain(piece: Piece) -> bool:
    """Whether there is nothing in it that the ranges of positions could simplify."""
    return piece.when is True and piece.sure and not divisions_in(piece.low)


class _Reader:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._facts = ctx, ctx.facts
        self._memo = ctx.memo  # It lasts as long as the facts do.

    def read(self, operand: Operand) -> Contents:
        elements, dtype, sizes = operand
        if type(elements) is Elements:
            return Contents([anything(dtype, elements.from_data)], dtype, sizes)
        if operand not in self._memo:
            try:
                pieces = [] if 0 in sizes else self._tidied(self._pieces(operand), operand)
            except (TooComplexError, ArithmeticError):
                pieces = [anything(dtype, from_data=False)]
            self._memo[operand] = Contents(pieces, dtype, sizes)
        contents: Contents = self._memo[operand]
        return contents

    def _pieces(self, operand: Operand) -> Sequence[Piece]:
        elements, dtype, sizes = operand
        if isinstance(elements, Either):
            return [p for option in elements.options for p in self._somewhere(option, dtype)]
        assert isinstance(elements, _Shaped)
        own = elements.sizes
        if elements.dtype not in (None, dtype) or len(own) > len(sizes):
            return self._somewhere(elements, dtype)
        if own != sizes:
            # A copy hands on its source's elements, which broadcast to the target.
            fits = [any_of(eq(a, b), eq(a, 1)) for a, b in zip(reversed(own), reversed(sizes))]
            if not self._facts.decide(all_of(*fits)):
                return self._somewhere(elements, dtype)
            source = self.read(Operand(elements, dtype, own))
            return expanded(Target(self._ctx, dtype, sizes), source)
        if isinstance(elements, Constant):
            values = elements.read()
            fixed = [size for size in own if isinstance(size, int)]
            if not values or len(fixed) < len(own):
                return [anything(dtype, from_data=True)]
            return [exactly(table_formula(values, fixed))]
        if isinstance(elements, Overwritten):
            return self._overwritten(elements)
        target = Target(self._ctx, dtype, own, elements.which)
        kwargs = {name: self._argument(value) for name, value in elements.kwargs}
        pieces = elements.recipe(target, *self._argument(elements.args), **kwargs)
        return [anything(dtype, elements.from_data)] if pieces is None else pieces

    def _overwritten(self, elements: Overwritten) -> Sequence[Piece]:
        form, write = elements.form, elements.write
        before = self.read(Operand(elements.before, form.dtype, form.sizes))
        if write.form.dtype is form.dtype:
            written = self.read(Operand(write.written, form.dtype, write.form.sizes))
            target = Target(self._ctx, form.dtype, form.sizes)
            pieces = after_write(target, before, form.layouts[0], written, write.form.layouts[0])
            if pieces is not None:
                return pieces
        kept = [piece._replace(sure=False) for piece in before.pieces]
        return [*kept, *self._somewhere(write, form.dtype)]

    def _somewhere(self, elements: Elements, dtype: DType) -> Sequence[Piece]:
        """Pieces for some of the elements, in unknown places."""
        if isinstance(elements, Placed):
            if elements.form.dtype is dtype:
                return self._somewhere(elements.written, dtype)
            return [anything(dtype, elements.from_data)._replace(sure=False)]
        if not isinstance(elements, _Shaped):
            return [p._replace(sure=False) for p in self.read(Operand(elements, dtype, ())).pieces]
        if elements.dtype not in (None, dtype):
            return [anything(dtype, elements.from_data)._replace(sure=False)]
        contents = self.read(Operand(elements, dtype, elements.sizes))
        return loosened(self._facts, contents.pieces, contents.sizes)

    def _argument(self, value: Any) -> Any:
        if type(value) is Operand:
            return self.read(value)
        return tuple([self._argument(item) for item in value]) if type(value) is tuple else value

    def _tidied(self, pieces: Sequence[Piece], operand: Operand) -> Sequence[Piece]:
        facts, sizes = self._facts, operand.sizes
        if len(pieces) == 1 and 1 not in sizes and _is_plain(pieces[0]):
            return pieces
        names = sorted({name for piece in pieces for name in piece.positions})
        with facts.assuming(inside(sizes, names)) as possible:
            simple = [piece.mapped(partial(undivided, facts)) for piece in pieces if possible]
        alike: dict[Piece, list[Bool]] = {}
        for piece in simple:
            if piece.when is not False:
                alike.setdefault(piece._replace(when=True), []).append(piece.when)
        kept = [piece._replace(when=any_of(*whens)) for piece, whens in alike.items()]
        if len(kept) == 1:
            return [kept[0]._replace(when=True, sure=True)]
        if len(kept) <= MAX_PIECES:
            return kept
        loose = loosened(facts, kept, sizes)
        groups = [[piece for piece in loose if piece.from_data is data] for data in (False, True)]
        return [hull(group)._replace(sure=False) for group in groups if group]
