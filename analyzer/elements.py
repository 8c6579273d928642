"""What is known of a tensor's elements."""

from __future__ import annotations

from dataclasses import dataclass

from ..solvers import Size


@dataclass(frozen=True, eq=False, slots=True)
class Elements:
    """Claims about the elements of a tensor that is not empty. None claims nothing."""

    from_data: bool  # They come from inputs, weights or randomness, and not from sizes alone.
    low: Size | None = None  # No element is below this,
    high: Size | None = None  # or above this.
    least: Size | None = None  # Some element is at most this,
    greatest: Size | None = None  # and some element is at least this.


DATA = Elements(from_data=True)
UNKNOWN = Elements(from_data=False)


def joined(first: Elements, second: Elements) -> Elements:
    """What holds of a tensor in which each element may come from either."""
    return DATA if first.from_data and second.from_data else UNKNOWN
