"""NumPy's arrays that share their memory with a tensor, for which the graph holds a copy."""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Iterable
from typing import NamedTuple

from ...core.values import Dense
from .signals import Unfollowed
from .stand_ins import NumPyValue, Obj


class _Loan(NamedTuple):
    memory: Obj
    before: Obj
    tensor: Dense

    def covers(self, memory: Obj) -> bool:
        if list in (type(memory), type(self.memory)):
            return memory is self.memory
        return bool(sys.modules["numpy"].may_share_memory(memory, self.memory))

    @property
    def has_diverged(self) -> bool:
        if any(storage.writes for storage in self.tensor.storages):
            return True
        if type(self.memory) is list:
            return any(map(operator.is_not, self.memory, self.before))
        return bool(self.memory.tobytes() != self.before.tobytes())


def _memory_of(value: Obj) -> Obj:
    """A real array, or the numbers of a table. Our other arrays are tensors, and truly share."""
    if isinstance(value, NumPyValue):
        return vars(value).get("numbers")
    return value if type(value).__name__ == "ndarray" else None


class Loans(list[_Loan]):
    def lend(self, array: Obj, tensor: object) -> None:
        if (memory := _memory_of(array)) is not None and type(tensor) is Dense:
            self.append(_Loan(memory, copy.copy(memory), tensor))

    def require_alike(self, used: Iterable[Obj]) -> None:
        """Call this after each use of what may be arrays."""
        for memory in map(_memory_of, used) if self else ():
            if memory is not None and any(x.covers(memory) and x.has_diverged for x in self):
                raise Unfollowed("a write reaches across memory that a tensor shares with NumPy")
