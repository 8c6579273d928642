"""Which checks each operator makes of the tensor that it writes, as eager shows them."""

from __future__ import annotations

from collections.abc import Sequence

from ..context import Context
from ..values import Dense
from .overlap import (
    is_expanded,
    require_no_overlap,
    require_no_partial_overlap,
    require_not_expanded,
    spans_meet,
    warn_of_shared_elements,
)
from .pointwise import is_pointwise


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The target must have the result's dtype. Other pointwise operators cast to it.
KEEPS_DTYPE = _names("""neg negative ceil floor round trunc fix""")
CASTS_RESULT = _names("cat concat concatenate stack hstack vstack dstack row_stack column_stack")
# These compute in the dtype of `out`.
TAKES_DTYPE_OF_OUT = _names(
    """zeros ones empty full arange linspace logspace eye rand randn randint randperm sum nansum
    prod cumsum cumprod"""
)

# These refuse an expanded target and any overlap with another operand.
_EXCLUSIVE = _names(
    """cat concat concatenate index_select gather take scatter scatter_add scatter_reduce index_add
    index_copy index_reduce put"""
)
# These take an expanded target.
_TOLERANT = _names("masked_fill index_fill index_put _index_put_impl tril triu")


def check_write(
    ctx: Context, op: str, functional: str, target: Dense, operands: Sequence[Dense], in_place: bool
) -> None:
    """State what the operator requires of a target that it writes while it reads the operands."""
    name = functional.split(".")[1]
    if target.device == "meta":
        return
    shared = [operand for operand in operands if ctx.same_storage(target, operand)]
    if name in _EXCLUSIVE:
        require_not_expanded(ctx, target)
        for operand in shared:
            require_no_overlap(ctx, target, operand)
    elif name in _TOLERANT and in_place:
        for operand in shared:
            check = require_no_partial_overlap if name == "masked_fill" else require_no_overlap
            check(ctx, target, operand)
    elif is_pointwise(functional):
        require_not_expanded(ctx, target)
        for operand in shared:
            require_no_partial_overlap(ctx, target, operand)
        for operand in [target] * in_place + [
            other for other in shared if other is not target or not in_place
        ]:
            warn_of_shared_elements(ctx, target, operand)
    else:
        ctx.doubt(f"whether {op} takes an expanded target is not known", is_expanded(ctx, target))
        for operand in shared:
            reason = f"whether {op} takes a target that overlaps an operand is not known"
            ctx.doubt(reason, spans_meet(ctx, target, operand))
