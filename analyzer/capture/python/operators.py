"""Truth, identity, comparison and arithmetic, for values of any type."""

from __future__ import annotations

import operator
from collections import deque

import torch

from ...core.values import Dense, Value, storages_in, tensors_in
from ...lowering import markers
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import (
    Choice,
    Number,
    NumPyValue,
    Obj,
    Range,
    Shape,
    Truth,
    as_shape,
    holds_stand_ins,
    is_tensor,
    real_type,
)
from .attributes import special
from .comparing import by_members, hides_sizes, require_comparable
from .iteration import items_of
from .machine import Machine, models
from .numbers import all_hold, any_holds, as_number, compute, negated
from .sequences import fixed_items, is_long, length
from .text import percent_formatted, plain, texts_equal

ARITHMETIC = dict(
    zip(
        "+ - * / // % ** @ & | ^ << >>".split(),  # noqa: SIM905
        "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split(),  # noqa: SIM905
    )
)
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
NAMES = ARITHMETIC | {f"{sign}=": f"i{name}" for sign, name in ARITHMETIC.items()}
NAMES |= {"==": "eq", "!=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge"}
FUNCTIONS = {name: getattr(operator, f"__{name}__") for name in NAMES.values()}
_NOT_IN_PLACE = {f"i{name}": name for name in ARITHMETIC.values()}
_PLAIN = frozenset({int, float, bool, type(None)})
# A like call may have an equal one in its place, which `is` would tell apart.
_KNOWN_BY_VALUE = frozenset({int, float, complex, str, bytes, tuple, torch.Size, torch.device})


@models(bool, operator.truth)
def truth(vm: Machine, value: Obj = False) -> Truth:
    if type(value) in _PLAIN or type(value) is str:
        return bool(value)
    value = vm.resolve(value)
    if type(value) is Number:
        return value if value.kind is bool else compute(vm, operator.ne, value, 0)
    if is_tensor(value):
        return vm.record(bool, (value,))  # type: ignore[no-any-return]
    if (method := special(vm, value, "__bool__")) is not None:
        return truth(vm, vm.call(method, (value,)))
    if type(value) is Range or is_long(vm, value) or special(vm, value, "__len__"):
        return truth(vm, length(vm, value))
    return vm.native(bool, value)  # type: ignore[no-any-return]


@models(operator.not_)
def is_false(vm: Machine, value: Obj) -> Truth:
    return negated(vm, truth(vm, value))


@models(operator.is_)
def identical(vm: Machine, first: Obj, second: Obj) -> Truth:
    if type(first) is type(second) in _KNOWN_BY_VALUE:
        vm.read_unlisted()
    if first is second:
        return True
    if type(first) is Choice and second is None:
        return any_holds(vm, [when for when, option in first.options if option is None])
    first, second = vm.resolve(first), vm.resolve(second)
    if is_tensor(first) and is_tensor(second):
        return _same_tensor(vm, vm.recorder.tensor(first), vm.recorder.tensor(second))
    if Number not in (type(first), type(second)) or first is second:
        return first is second
    if real_type(first) is not real_type(second):
        return False
    constants = [side for side in (first, second) if type(side) is int and -5 <= side <= 256]
    if real_type(first) is bool or constants:
        return compute(vm, operator.eq, first, second)  # type: ignore[no-any-return]
    raise Unfollowed("it asks whether two numbers are one object")


def _same_tensor(vm: Machine, first: Obj, second: Obj) -> Truth:
    if first is second:
        return True
    for one, other in ((first, second), (second, first)):
        if one.sides is not None and not _comes_from(other, one):
            condition, then, otherwise = one.sides
            return identical(vm, then if vm.decide(condition) else otherwise, other)
    ours, theirs = ({*tensors_in(tensor.value)} for tensor in (first, second))
    related = bool(_with_twins(ours) & theirs or _with_twins(theirs) & ours)
    if not related and _may_be_one_after_a_loop(ours, theirs):
        raise Unfollowed("it asks whether a tensor from a loop is the same object as another")
    return related and vm.ask(markers.same_object, first, second)


def _may_be_one_after_a_loop(ours: set[Value], theirs: set[Value]) -> bool:
    other = set(storages_in([*theirs]))
    return any(not other.isdisjoint(storage.peers) for storage in storages_in([*ours]))


def _with_twins(values: set[Value]) -> set[Value]:
    return values | {twin for value in values if type(value) is Dense for twin in value.twins}


def _comes_from(tensor: Obj, merged: Obj) -> bool:
    """Whether a later branch, or a call that gives back its operand, may make it the other."""
    sources = _sources(tensor)
    values = tensors_in([getattr(x, "value", None) for x in (tensor, *sources)])
    twins = {twin for value in values if type(value) is Dense for twin in value.twins}
    return merged in sources or not twins.isdisjoint(tensors_in(merged.value))


def _sources(tensor: Obj) -> set[Obj]:
    sides = getattr(tensor, "sides", None) or (None,)
    return {found for side in sides[1:] for found in (side, *_sources(side))}


def equal(vm: Machine, first: Obj, second: Obj) -> Truth:
    """As containers compare their items."""
    return first is second or truth(vm, binary(vm, "eq", first, second))


def _sequences_equal(vm: Machine, first: Obj, second: Obj) -> Truth:
    if is_long(vm, first) or is_long(vm, second):
        if not vm.decide(compute(vm, operator.eq, length(vm, first), length(vm, second))):
            return False
        first, second = fixed_items(vm, first), fixed_items(vm, second)
    if len(first) != len(second):
        return False
    if any(map(is_tensor, (*first, *second))):
        return all(vm.decide(equal(vm, a, b)) for a, b in zip(first, second))
    return all_hold(vm, (equal(vm, a, b) for a, b in zip(first, second)))


def _repeated(items: Obj, count: Obj) -> list[Obj]:
    return [item for _ in range(count) for item in items]


def _on_sequences(vm: Machine, name: str, first: Obj, second: Obj) -> Obj:
    """Lists, tuples and strings that hold stand-ins or meet one."""
    alike = any(isinstance(first, kind) and isinstance(second, kind) for kind in (list, tuple))
    if name in ("eq", "ne") and (alike or type(first) is type(second) is str):
        same = _sequences_equal(vm, first, second) if alike else texts_equal(vm, first, second)
        return same if name == "eq" else negated(vm, same)
    if name in ("add", "iadd") and alike and isinstance(first, tuple):
        sized = real_type(first).__name__ == "Size" or real_type(second).__name__ == "Size"
        return as_shape((*first, *second)) if sized else (*first, *second)
    if name in ("mod", "imod") and type(first) is str:
        return percent_formatted(vm, first, second)
    if name in ("mul", "imul") and Number in (type(first), type(second)):
        items, count = (first, second) if type(second) is Number else (second, first)
        if isinstance(items, list | tuple) and not (name == "imul" and isinstance(items, list)):
            made = vm.resolve(vm.interpret(_repeated, (items, count)))
            return made if isinstance(items, list) else tuple(made)
    return NotImplemented


def _by_methods(vm: Machine, name: str, first: Obj, second: Obj) -> Obj:
    """Python's own protocol, if either side has a method for it that is written in Python."""
    plain_name = _NOT_IN_PLACE.get(name, name)
    tries = [(first, name, second), (first, plain_name, second)][name == plain_name :]
    tries.append((second, _MIRRORED.get(name, f"r{plain_name}"), first))
    if name == "ne" and special(vm, first, "__eq__") and not special(vm, first, "__ne__"):
        return is_false(vm, binary(vm, "eq", first, second))
    methods = [None if is_tensor(a) else special(vm, a, f"__{word}__") for a, word, _ in tries]
    if not any(methods):
        return NotImplemented
    for (receiver, word, other), method in zip(tries, methods):
        if method is not None:
            result = vm.resolve(vm.call(method, (receiver, other)))
        elif is_tensor(receiver) or type(receiver) is Number:
            continue
        else:
            own = getattr(receiver, f"__{word}__", None)
            vm.heap.touch(receiver)
            result = NotImplemented if own is None else vm.native(own, other)
        if result is not NotImplemented:
            return result
    return _unsupported(name, first, second)


def _unsupported(name: str, first: Obj, second: Obj) -> Obj:
    if name in ("eq", "ne"):
        return (first is second) == (name == "eq")
    kinds = f"'{real_type(first).__name__}' and '{real_type(second).__name__}'"
    sign = next(sign for sign, word in NAMES.items() if word == name)
    raise Raised(TypeError(f"unsupported operand types for {sign}: {kinds}"))


def _is_for_numpy(one: Obj, other: Obj) -> bool:
    kind = type(one)
    if kind.__module__ != "numpy":
        return issubclass(kind, NumPyValue)
    if is_tensor(other):
        return kind.__name__ == "ndarray"
    return hasattr(kind, "__array__") and type(other) is not str and holds_stand_ins(other)


def binary(vm: Machine, name: str, first: Obj, second: Obj) -> Obj:
    """`name` is the operator's in the module `operator`, such as `add` or `iadd`."""
    function = FUNCTIONS[name]
    if type(first) in _PLAIN and type(second) in _PLAIN:
        try:
            return function(first, second)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Raised(error) from None
    if type(first) is type(second) is str and name in _MIRRORED and not vm.texts:
        return function(first, second)
    first, second = vm.resolve(first), vm.resolve(second)
    tensors = is_tensor(first), is_tensor(second)
    if all(tensors):
        return vm.record(function, (first, second))
    if _is_for_numpy(first, second) or _is_for_numpy(second, first):
        if (result := vm.array_operator(name, first, second)) is not NotImplemented:
            return result
    elif any(tensors) or Number in (type(first), type(second)):
        other = first if tensors[1] or (type(second) is Number and not tensors[0]) else second
        if (number := other if type(other) is complex else as_number(other)) is not None:
            operands = (number, second) if other is first else (first, number)
            if tensors[1] and name in ("sub", "isub"):
                return vm.record(torch.rsub, operands[::-1])  # A kernel of its own.
            if any(tensors):
                return vm.record(function, operands)
            return compute(vm, FUNCTIONS[_NOT_IN_PLACE.get(name, name)], *operands)
        if other is None or (
            isinstance(other, str | list | tuple) and name not in ("mul", "imul", "mod", "imod")
        ):
            return _unsupported(name, first, second)
    if (result := _by_methods(vm, name, first, second)) is not NotImplemented:
        return result
    return _natively(vm, name, first, second)


def _natively(vm: Machine, name: str, first: Obj, second: Obj) -> Obj:
    hidden = hides_sizes(vm, (first, second))
    if hidden and (result := by_members(vm, name, first, second)) is not NotImplemented:
        return result
    if hidden or holds_stand_ins((first, second)):
        if (result := _on_sequences(vm, name, first, second)) is not NotImplemented:
            return result
        if name in ("eq", "ne") and Number in (type(first), type(second)):
            return name == "ne"
        if name not in ("add", "iadd"):
            first, second = [plain(vm, vm.concrete(side)) for side in (first, second)]
            first, second = [
                tuple(side) if type(side) is Shape else side for side in (first, second)
            ]
    if hidden and name not in ("add", "iadd", "mul", "imul"):
        require_comparable(vm, first, second)
    if name in _NOT_IN_PLACE:
        if name == "iadd" and isinstance(first, list | deque):
            second = items_of(vm, second)
            second = second if isinstance(first, list) else fixed_items(vm, second)
        vm.heap.touch(first)
    return vm.native(FUNCTIONS[name], first, second)


def unary(vm: Machine, name: str, value: Obj) -> Obj:
    value, function = vm.resolve(value), getattr(operator, name)
    if is_tensor(value) or type(value) is Number:
        return vm.record(function, (value,))
    method = special(vm, value, f"__{name}__")
    return vm.native(function, value) if method is None else vm.call(method, (value,))


def _register(name: str) -> None:
    models(FUNCTIONS[name])(lambda vm, first, second: binary(vm, name, first, second))


for _name in FUNCTIONS:
    _register(_name)
for _name in ("neg", "pos", "invert", "abs"):
    models(getattr(operator, _name))(lambda vm, value, name=_name: unary(vm, name, value))
models(abs)(lambda vm, value: unary(vm, "abs", value))
models(operator.is_not)(lambda vm, first, second: negated(vm, identical(vm, first, second)))
