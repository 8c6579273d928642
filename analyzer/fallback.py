"""Operators without a rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .values import Unknown

if TYPE_CHECKING:
    from .context import Context


def fall_back(
    ctx: Context, op: str, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str
) -> Any:
    """The best available result of a call that no rule covers."""
    ctx.doubt(f"{op} is not analysed: {reason}", fallback_op=op)
    return Unknown()
