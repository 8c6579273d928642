"""How far apart indices lie whatever the contents are, as those of a sort or after an offset do."""

from __future__ import annotations

from ....solvers import Expr, Size, ge, implies
from ....solvers.terms.cond import linear_in
from ...contents.extremes import reach
from ...contents.pieces import Contents, inside, position_names
from ...contents.reading import read
from ...contents.recipes import made_by
from ...core.context import Context
from ...core.elements import Derived
from ...core.history import Operand, by_case

# The elements of the result are as far apart as those of the first argument.
_KEEPING = (
    *("clone.default", "neg.default", "sort.default", "reshape.default", "permute.default"),
    *("transpose.int", "t.default", "movedim.int", "flip.default", "roll.default"),
    *("repeat.default", "repeat_interleave.self_int"),
)


def least_spread(ctx: Context, x: Operand) -> Size:
    """The least distance between the extremes of an integer tensor that is not empty."""
    elements = x.elements
    if not x.dtype.is_integer or x.dtype.itemsize < 4:
        return 0
    if not elements.from_data:
        return _spread(ctx, read(ctx, x))
    if not isinstance(elements, Derived) or elements.dtype is not x.dtype or not elements.sizes:
        return 0
    args = elements.args
    if (dim := _ordered_dim(elements)) is not None:
        return elements.sizes[dim] - 1
    if elements.recipe is by_case:
        return ctx.ite(args[2], least_spread(ctx, args[0]), least_spread(ctx, args[1]))
    if made_by(elements, *_KEEPING):
        return least_spread(ctx, args[0])
    unscaled = len(args) == 2 and dict(elements.kwargs).get("alpha", 1) == 1
    if made_by(elements, "add.Tensor", "sub.Tensor") and unscaled:
        return _first_known([_shifted(ctx, *args), _shifted(ctx, *args[::-1])])
    if made_by(elements, "mul.Tensor") and isinstance(args[1], int):
        return least_spread(ctx, args[0]) * abs(args[1])
    if made_by(elements, "cat.default"):
        parts = [part for part in args[0] if ctx.known(inside(part.sizes, ()))]
        return _first_known([least_spread(ctx, part) for part in parts])
    return _looked_up(ctx, elements)


def is_permutation(x: Operand) -> bool:
    """Whether a vector holds each of its own places once."""
    elements = x.elements
    if not isinstance(elements, Derived) or len(x.sizes) != 1 or elements.sizes != x.sizes:
        return False
    return _ordered_dim(elements) is not None and not made_by(elements, "topk.default")


def _first_known(spreads: list[Size]) -> Size:
    return next((spread for spread in spreads if spread != 0), 0)


def _ordered_dim(elements: Derived) -> int | None:
    """The dim along which these are the places that a sort or a shuffle gives."""
    if made_by(elements, "randperm.default"):
        return 0
    is_second = elements.which and made_by(elements, "sort.default", "topk.default")
    if not (is_second or made_by(elements, "argsort.default")):
        return None
    given = elements.args[2 if made_by(elements, "topk.default") else 1 :]
    dim: int = given[0] if given else dict(elements.kwargs).get("dim", -1)
    return dim


def _spread(ctx: Context, x: Contents) -> Size:
    if len(x.pieces) != 1:
        return 0
    found = reach(ctx.facts, x.pieces[0], x.sizes)
    if found.least is None or found.greatest is None:
        return 0
    whole = ctx.known(implies(inside(x.sizes, ()), found.when))
    return found.greatest - found.least if whole else 0


def _shifted(ctx: Context, x: object, offset: object) -> Size:
    """The spread that `x` keeps, if the offset is constant along the dims in which `x` varies."""
    if not isinstance(x, Operand):
        return 0
    sizes = offset.sizes if isinstance(offset, Operand) else ()
    moving = {name for name, size in zip(position_names(len(sizes)), sizes) if size != 1}
    varying = {name for name, size in zip(position_names(len(x.sizes)), x.sizes) if size != 1}
    if not x.elements.from_data:
        varying = {name for piece in read(ctx, x).pieces for name in piece.positions}
    return 0 if moving & varying else least_spread(ctx, x)


def _lookup(elements: Derived) -> tuple[int, Operand] | None:
    """The one dim of the first argument that the operator indexes, and the indices."""
    args, named = elements.args, dict(elements.kwargs)
    if made_by(elements, "index.Tensor"):
        given = [(dim, item) for dim, item in enumerate(args[1]) if item is not None]
        return given[0] if len(given) == 1 else None
    if made_by(elements, "gather.default", "index_select.default") and len(args) > 2:
        return args[1], args[2]
    if made_by(elements, "take.default", "take_along_dim.default"):
        dim = args[2] if len(args) > 2 else named.get("dim")
        return (0, args[1]) if len(args[0].sizes) == 1 else None if dim is None else (dim, args[1])
    return None


def _looked_up(ctx: Context, elements: Derived) -> Size:
    """The spread of elements that are picked by indices."""
    if (found := _lookup(elements)) is None or not elements.args[0].sizes:
        return 0
    (dim, places), x = found, read(ctx, elements.args[0])
    along = position_names(len(x.sizes))[dim]
    if len(x.sizes) > 1 and (x.from_data or any(p.positions - {along} for p in x.pieces)):
        return 0
    if _is_ordering(places) and least_spread(ctx, places) == x.sizes[dim] - 1:
        return least_spread(ctx, elements.args[0])
    line = linear_in(x.formula, along) if isinstance(x.formula, Expr) else None
    from_front = all(
        p.lower is not None and ctx.known(ge(p.lower, 0)) for p in read(ctx, places).pieces
    )
    return abs(line[0]) * least_spread(ctx, places) if line is not None and from_front else 0


def _is_ordering(places: Operand) -> bool:
    return isinstance(places.elements, Derived) and _ordered_dim(places.elements) is not None
