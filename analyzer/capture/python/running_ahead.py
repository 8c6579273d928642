"""A generator that loops over a size runs to its end before its first item is used.

That is right only if neither it nor the code between its items changes what the other sees.
"""

from __future__ import annotations

import gc
import operator
import types

from ...core.values import storages_in
from ..state.frames import Generator
from ..state.heap import Own, Scope
from ..state.signals import Unfollowed
from ..state.stand_ins import Obj, Record, StandIn, Tensor, is_tensor
from .machine import Machine

_MOST_SEEN = 200_000
_NOT_ENTERED = (type, types.ModuleType, types.BuiltinFunctionType, types.FrameType, StandIn)


def _write_logs(vm: Machine, tensor: Obj) -> list[Obj]:
    value = tensor.value if type(tensor) is Tensor else vm.recorder.value_if_met(tensor)
    return [storage.writes for storage in storages_in(value) if storage.writes]


def _leads_to(value: Obj) -> list[Obj]:
    if type(value) is types.FunctionType:
        named = map(value.__globals__.get, value.__code__.co_names)
        return [value.__closure__, *named]
    if isinstance(value, Own):  # Its position is the generator's own.
        return [getattr(value, "source", None)]
    return [] if issubclass(type(value), _NOT_ENTERED) else gc.get_referents(value)


def _in_sight(vm: Machine, generator: Generator) -> tuple[list[Obj], list[Obj]]:
    """Every reference that its arguments and all global state lead to, and the tensors' writes."""
    found = [generator.frame.function, *generator.frame.variables, vm.settings]
    found += [place.read().values[0] for place in vm.heap.globals.values()]
    logs, seen = list[Obj](), set[int]()
    for value in found:
        if id(value) not in seen:
            seen.add(id(value))
            logs += _write_logs(vm, value) if is_tensor(value) else ()
            found += () if is_tensor(value) else _leads_to(value)
        if len(found) > _MOST_SEEN:
            raise Unfollowed("a generator that loops over a size can reach too many objects")
    return found, logs


def _differ(first: Obj, second: Obj) -> bool:
    return len(first) != len(second) or any(map(operator.is_not, first, second))


class Sight:
    """What a generator could see when it ended."""

    def __init__(self, vm: Machine, generator: Generator) -> None:
        self._generator = generator
        self._found, self._logs = _in_sight(vm, generator)

    def was_changed_by(self, vm: Machine, run: Scope, since: int) -> bool:
        seen = {*map(id, self._found), *[id(place.owner) for place in vm.heap.globals.values()]}
        states = [
            (before, vm.heap.read(place))
            for place, before in run.saved.values()
            if id(place.owner) in seen and not isinstance(place.owner, Own | Tensor)
        ]
        # A mode that it sets and restores may be in force at a `yield`.
        has_written = id(vm.settings) in run.saved or any(x[-1][0] > since for x in self._logs)
        return has_written or any(
            type(a) is not Record or type(b) is not Record or _differ(a.values, b.values)
            for a, b in states
        )

    def require_unchanged(self, vm: Machine) -> None:
        found, logs = _in_sight(vm, self._generator)
        if _differ(found, self._found) or _differ(logs, self._logs):
            raise Unfollowed("it changes what a generator that loops over a size may read")
