"""The inputs that a program says it accepts, over our symbols."""

from __future__ import annotations

from functools import cached_property

from ..solvers import Bool, ge, le
from .binding import Binder


class Declaration:
    """What PyTorch checks of the inputs that have no spec. It never simplifies our guards."""

    def __init__(self, binder: Binder) -> None:
        self._binder = binder
        self._program = binder.program

    @cached_property
    def bounds(self) -> list[Bool]:
        """The enforced ranges and the equalities between sizes."""
        kept = self._binder.kept
        conditions = kept.equalities()
        for recorded, low, high in self._program.ranges:
            size = kept.translate(recorded)
            if size is None:
                continue
            if low is not None and (low > 2 or self._program.enforces_small_minimum):
                conditions.append(ge(size, low))
            if high is not None:
                conditions.append(le(size, high))
        return [condition for condition in conditions if condition is not True]

    @cached_property
    def _guards(self) -> tuple[list[Bool], list[str], int]:
        """The enforced guards, those that could not be read, and how many are not enforced."""
        conditions, unread, unenforced = [], [], 0
        for guard in self._program.read_guards() if self._binder.kept.values else ():
            if not guard.enforced:
                unenforced += 1
            elif guard.condition is None:
                unread.append(guard.source)
            elif (condition := self._binder.kept.translate(guard.condition)) is not None:
                conditions.append(condition)
        return conditions, unread, unenforced

    @property
    def conditions(self) -> list[Bool]:
        return [*self.bounds, *self._guards[0]]

    @property
    def unread(self) -> list[str]:
        return self._guards[1]
