"""What is known of a tensor's elements.

These objects only record how the elements came about. `formulas.reading` works them out when an
index or a size depends on them, so masks and activations cost next to nothing. They hash by
identity, and equal histories give one object, which lets repeated layers hit the memo.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..solvers import Size
from ..solvers.expr import cached
from .dtypes import DType, Kind

if TYPE_CHECKING:
    from .values import Form

MAX_HISTORY = 100  # Operators in a row that are followed; reading them back is recursive.


class Elements:
    """Elements of which only the origin is known."""

    __slots__ = ("depth", "from_data")

    def __init__(self, from_data: bool, depth: int = 0) -> None:
        self.from_data = from_data  # Inputs, weights or randomness have a part in them.
        self.depth = depth


DATA = Elements(from_data=True)
UNKNOWN = Elements(from_data=False)  # From sizes alone, in a way that is not followed.


class Constant(Elements):
    """The stored elements of an integer or bool tensor. If they cannot be read, they are data."""

    __slots__ = ("read", "sizes")
    dtype = None

    def __init__(self, read: Callable[[], Sequence[int] | None], sizes: tuple[Size, ...]) -> None:
        super().__init__(from_data=False)
        self.read, self.sizes = read, sizes


class Derived(Elements):
    """The result of an operator, which `recipe(target, *args, **kwargs)` describes."""

    __slots__ = ("args", "dtype", "kwargs", "recipe", "sizes", "which")

    def __init__(
        self,
        recipe: Callable[..., Any],
        result: tuple[DType, tuple[Size, ...], int],
        args: tuple[Any, ...],
        kwargs: tuple[tuple[str, Any], ...],
        sources: tuple[Elements, ...],
    ) -> None:
        depth = max([source.depth for source in sources], default=0) + 1
        super().__init__(any(source.from_data for source in sources), depth)
        self.recipe, self.args, self.kwargs = recipe, args, kwargs
        self.dtype, self.sizes, self.which = result


class Either(Elements):
    """Each element comes from one of the options, from any place in it."""

    __slots__ = ("options",)

    def __init__(self, first: Elements, second: Elements) -> None:
        super().__init__(first.from_data or second.from_data, max(first.depth, second.depth) + 1)
        self.options = first, second


class Overwritten(Elements):
    """A tensor's elements after a write through an alias, with how both lie in the storage."""

    __slots__ = ("before", "dtype", "form", "sizes", "write")

    def __init__(self, before: Elements, form: Form, write: Placed) -> None:
        super().__init__(before.from_data or write.from_data, max(before.depth, write.depth) + 1)
        self.before, self.form, self.write = before, form, write
        self.dtype, self.sizes = form.dtype, form.sizes


class Placed(Elements):
    """An entry of a storage's log: what was written, and the form of the view that took it."""

    __slots__ = ("form", "written")

    def __init__(self, written: Elements, form: Form) -> None:
        super().__init__(written.from_data, written.depth + 1)
        self.written, self.form = written, form


def of_constant(read: Callable[[], Sequence[int] | None], sizes: Sequence[Size]) -> Elements:
    """The elements of a buffer or constant, which are read only if something depends on them."""
    return Constant(read, tuple(sizes))


@cached
def joined(first: Elements, second: Elements) -> Elements:
    """What holds of a tensor in which each element may come from anywhere in either."""
    if first is second and type(first) is Elements:
        return first
    if isinstance(first, Either) and second in first.options:
        return first
    return Either(first, second) if max(first.depth, second.depth) < MAX_HISTORY else UNKNOWN


@cached
def placed(written: Elements, form: Form) -> Elements:
    """The entry for a storage's log when every element of a view with this form is written."""
    plain = written is DATA and form.dtype.kind > Kind.INTEGER
    return written if plain or len(form.layouts) > 1 else Placed(written, form)


@cached
def overwritten(before: Elements, form: Form, write: Elements) -> Elements:
    """The elements of a tensor with this form after a write that its storage logged."""
    if form.dtype.kind > Kind.INTEGER and (before.from_data or write.from_data):
        return DATA
    if not isinstance(write, Placed) or len(form.layouts) > 1:
        return joined(before, write)
    if before is write.written is DATA:
        return DATA
    return (
        Overwritten(before, form, write)
        if max(before.depth, write.depth) < MAX_HISTORY
        else UNKNOWN
    )
