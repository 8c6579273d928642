"""Indices that differ whatever the contents are, as those of a sort do."""

from __future__ import annotations

from ...solvers import Size
from ..elements import Derived, Elements
from ..formulas.reading import Operand
from . import elements_moves as moves
from .elements_factories import randperm, same
from .elements_pointwise import add, neg, sub
from .elements_reductions import argsort, sort, topk

# With no other tensor beside it, every value of the first argument leaves its own in the result.
_ONE_TO_ONE = (
    *(same, add, sub, neg),
    *(moves.reshape, moves.permute, moves.transpose, moves.reversed_dims, moves.movedim),
    *(moves.flip, moves.roll, moves.repeat, moves.repeat_interleave),
)
_PLACE_OF_DIM = {argsort: 1, sort: 1, topk: 2}


def distinct_values(elements: Elements) -> Size:
    """How many different values an integer tensor holds at least, if it is not empty."""
    while isinstance(elements, Derived) and elements.dtype.is_integer and elements.sizes:
        recipe, args = elements.recipe, elements.args
        if elements.dtype.itemsize < 4:
            break
        if recipe is randperm:
            return elements.sizes[0]
        if recipe in _PLACE_OF_DIM and (elements.which or recipe is argsort):
            given = args[_PLACE_OF_DIM[recipe] :]
            dim: int = given[0] if given else dict(elements.kwargs).get("dim", -1)
            return elements.sizes[dim]
        operands = [arg for arg in args if isinstance(arg, Operand)]
        if recipe not in _ONE_TO_ONE or not operands or operands[0] is not args[0]:
            break
        if len(operands) > 1 and recipe in (add, sub):
            break
        elements = operands[0].elements
    return 1
