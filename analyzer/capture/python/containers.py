"""Subscripts, membership and the methods of Python's containers."""

from __future__ import annotations

import operator
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import torch

from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import (
    MISSING,
    Choice,
    Number,
    NumPyValue,
    Obj,
    Range,
    Run,
    Shape,
    Truth,
    as_shape,
    holds_stand_ins,
    is_tensor,
    native_base,
)
from .attributes import call_method, special
from .comparing import SET_METHODS, by_members, hides_sizes, require_comparable
from .iteration import (
    SymbolicKey,
    is_iterator,
    items_of,
    iterator_of,
    long_slice,
    snapshot,
    without_key,
)
from .machine import Machine, models
from .numbers import all_hold, any_holds, compute, is_below
from .operators import binary, equal, truth
from .run_items import Copy, backwards, set_in_copy
from .sequences import (
    as_index,
    checked_index,
    concrete_slice,
    fixed_items,
    is_long,
    item_inside,
    length,
    replace_item,
)
from .text import is_marked, plain

_KEYED = frozenset(
    """__getitem__ __setitem__ __delitem__ __contains__ get pop setdefault add discard remove
    move_to_end
    """.split()  # noqa: SIM905
)
_READING = frozenset(
    """__getitem__ __contains__ __len__ __iter__ __eq__ __repr__ get keys values items copy
    index count
    """.split()  # noqa: SIM905
)
_ANY_LENGTH = frozenset({"append", "extend", "copy", "clear", "__add__", "__iadd__", "__repr__"})
_TAKES_ITEMS = frozenset({"extend", "extendleft", "join"})
_COMPARING = re.compile(r"index|count|remove|\w+_update|__([ir]?(or|and|sub|xor)|[lg][te]|eq|ne)__")
_COMPOSES = frozenset({"format", "join", "__add__", "__str__"})
_TRIMS = frozenset({"strip", "lstrip", "rstrip"})


def _is_symbolic_key(vm: Machine, key: Obj) -> bool:
    if isinstance(key, tuple):
        return any(_is_symbolic_key(vm, item) for item in key)
    if type(key) is frozenset:
        return hides_sizes(vm, key)
    return type(key) in (Number, Choice, Run, Range) or is_marked(vm, key)


def stored_key(vm: Machine, table: Obj, key: Obj) -> Obj:
    """The table's own key that equals this one on this path, or else one to store."""
    if type(key) is str and not vm.texts:
        return key
    key = vm.itself(key)
    if isinstance(key, NumPyValue) and key.number is not None:
        key = vm.resolve(key.number)
    symbolic = _is_symbolic_key(vm, key)
    if symbolic or vm.has_symbolic_keys:
        for stored in vm.once(lambda: list(dict.keys(table) if isinstance(table, dict) else table)):
            candidate = (symbolic or type(stored) is SymbolicKey) and not is_tensor(stored)
            if candidate and vm.decide(equal(vm, without_key(stored), key)):
                return stored
    vm.has_symbolic_keys |= symbolic
    return SymbolicKey(key) if symbolic else key


def _has_keys(value: Obj) -> bool:
    return isinstance(value, dict | set | frozenset) or type(value).__name__ in (
        "mappingproxy",
        "dict_keys",
        "odict_keys",
    )


@models(operator.getitem)
def get_item(vm: Machine, container: Obj, key: Obj) -> Obj:
    container = vm.resolve(container)
    if type(container) in (tuple, list, Shape) and type(key) is int and not vm.has_runs:
        if not -len(container) <= key < len(container):
            raise Raised(
                IndexError(f"{'list' if type(container) is list else 'tuple'} index out of range")
            )
        return container[key]
    if is_tensor(container):
        return vm.record(operator.getitem, (container, key))
    method = special(vm, container, "__getitem__")
    return _own_item(vm, container, key) if method is None else vm.call(method, (container, key))


def _own_item(vm: Machine, container: Obj, key: Obj) -> Obj:
    key = vm.resolve(key)
    if isinstance(container, dict):
        return _entry(vm, container, key)
    if type(container) is Number:
        raise Raised(TypeError(f"'{container.kind.__name__}' object is not subscriptable"))
    if not isinstance(container, list | tuple | range | Range | deque | str):
        if holds_stand_ins(key) or is_tensor(key):
            return call_method(vm, container, "__getitem__", key)
        return vm.native(operator.getitem, container, plain(vm, key))
    container = plain(vm, container)
    varies = type(container) is Range or is_long(vm, container)
    if type(key) is not slice:
        if varies or isinstance(key, Number | NumPyValue) or is_tensor(key):
            return item_inside(vm, container, checked_index(vm, container, key))
        return vm.native(_base(container).__getitem__, container, key)
    if varies:
        items = long_slice(vm, container, key)
        return tuple(items) if isinstance(container, tuple) else items
    items = vm.native(
        _base(container).__getitem__, container, concrete_slice(vm, key, len(container))
    )
    return as_shape(items) if type(container) in (Shape, torch.Size) else items


def _base(container: Obj) -> Obj:
    return native_base(type(container))


def _entry(vm: Machine, table: dict[Obj, Obj], key: Obj) -> Obj:
    stored = stored_key(vm, table, key)
    found = vm.native(dict.get, table, stored, MISSING)
    if type(found) is Choice and id(table) in vm.heap.namespaces:
        found = vm.resolve(found)
    if found is not MISSING:
        return found
    if (method := special(vm, table, "__missing__")) is not None:
        return vm.call(method, (table, key))
    if not isinstance(table, defaultdict) or table.default_factory is None:
        raise Raised(KeyError(key))
    found = vm.call(table.default_factory)
    vm.heap.touch(table)
    table[stored] = found
    return found


@models(operator.setitem)
def set_item(vm: Machine, container: Obj, key: Obj, value: Obj) -> None:
    container = vm.resolve(container)
    if is_tensor(container):
        vm.record(operator.setitem, (container, key, value))
    elif type(copy := vm.heap.copies.get(id(container))) is Copy:
        set_in_copy(vm, copy, _position_of(vm, container, vm.resolve(key)), value)
    else:
        _call_special(vm, container, "__setitem__", key, value)


def _position_of(vm: Machine, container: Obj, key: Obj) -> int:
    if type(container) is list and type(key) is not slice:
        return int(vm.concrete(checked_index(vm, container, key)))
    if type(container) is list or (key := stored_key(vm, container, key)) not in container:
        raise Unfollowed("it adds to an item of a list whose length is symbolic")
    return list(container).index(key)


@models(operator.delitem)
def delete_item(vm: Machine, container: Obj, key: Obj) -> None:
    _call_special(vm, vm.resolve(container), "__delitem__", key)


def _call_special(vm: Machine, container: Obj, name: str, *args: Obj) -> None:
    method = vm.member(type(container), name)
    if method is MISSING:
        raise Raised(TypeError(f"'{type(container).__name__}' object does not support changes"))
    vm.call(method, (container, *args))


def _holds_item(items: Obj, wanted: Obj) -> bool:
    for item in items:  # noqa: SIM110
        if item is wanted or item == wanted:
            return True
    return False


@models(operator.contains)
def contains(vm: Machine, container: Obj, item: Obj) -> Truth:
    container = vm.resolve(container)
    if is_tensor(container):
        return truth(vm, vm.record("any", (binary(vm, "eq", container, item),)))
    if (method := special(vm, container, "__contains__")) is not None:
        return truth(vm, vm.call(method, (container, item)))
    return _own_membership(vm, container, vm.resolve(item))


def _own_membership(vm: Machine, container: Obj, item: Obj) -> Truth:
    symbolic = _is_symbolic_key(vm, item)
    if _has_keys(container):
        if is_tensor(item) or not (symbolic or vm.has_symbolic_keys):
            return vm.native(_base(container).__contains__, container, vm.itself(item))  # type: ignore[no-any-return]
        keys = [without_key(key) for key in _base(container).__iter__(container)]
        return any_holds(vm, (equal(vm, key, item) for key in keys if not is_tensor(key)))
    if isinstance(container, range | Range) and type(item) in (int, Number):
        offset = compute(vm, operator.sub, item, container.start)
        index = compute(vm, operator.floordiv, offset, container.step)
        hits = compute(vm, operator.eq, compute(vm, operator.mul, index, container.step), offset)
        return all_hold(
            vm, (hits, is_below(vm, -1, index), is_below(vm, index, length(vm, container)))
        )
    if isinstance(container, str):
        return vm.native(operator.contains, plain(vm, container), plain(vm, item))  # type: ignore[no-any-return]
    if isinstance(container, list | tuple) and not is_long(vm, container):
        if not any(map(is_tensor, (item, *container))):
            return any_holds(vm, (equal(vm, other, item) for other in container))
    elif hasattr(type(container), "__contains__") and not holds_stand_ins((container, item)):
        return vm.native(operator.contains, container, item)  # type: ignore[no-any-return]
    return truth(vm, vm.interpret(_holds_item, (container, item)))


def _updated(table: Obj, source: Obj) -> None:
    if hasattr(source, "keys"):
        for key in source.keys():  # noqa: SIM118
            table[key] = source[key]
    else:
        for key, value in source:
            table[key] = value


def update(vm: Machine, table: Obj, source: Obj) -> None:
    source = vm.resolve(source)
    if type(source) is dict and type(table) is dict and not vm.has_symbolic_keys:
        vm.heap.touch(table)
        table.update(source)
    else:
        vm.interpret(_updated, (table, source))


def _added(members: Obj, items: Obj) -> Obj:
    for item in items:
        members.add(item)
    return members


def new_set(vm: Machine, items: Sequence[Obj]) -> Obj:
    if not any(_is_symbolic_key(vm, item) for item in items):
        return vm.native(set, items)
    return vm.interpret(_added, (vm.native(set), items))


def _list_method(vm: Machine, items: Obj, name: str, args: Sequence[Obj]) -> Obj:
    """Those that need more than C code can do with stand-ins."""
    long = is_long(vm, items)
    if name == "__getitem__":
        return _own_item(vm, items, *args)
    if name == "__len__" and long:
        return length(vm, tuple(items))
    if name == "__setitem__" and long and type(vm.resolve(args[0])) is not slice:
        return replace_item(vm, items, *args)
    if name == "reverse" and long and (turned := backwards(vm, items)) is not None:
        vm.heap.touch(items)
        items[:] = turned
        return None
    if long and name not in _ANY_LENGTH:
        ends = {"insert": (0,), "pop": (0, -1)}.get(name, ())
        where = vm.resolve(args[0]) if args else -1
        if (
            type(where) is not int
            or where not in ends
            or (name != "insert" and type(items[where]) is Run)
        ):
            raise Unfollowed(f"it calls `{name}` of a list whose length is symbolic")
    return NotImplemented


def container_method(
    vm: Machine,
    method: Obj,
    name: str,
    receiver: Obj,
    args: Sequence[Obj],
    kwargs: Mapping[str, Obj],
) -> Obj:
    """A method that C code gives a builtin type. `method` takes the receiver first."""
    if name == "__contains__":
        return _own_membership(vm, receiver, vm.resolve(args[0]))
    if name in ("__iter__", "__reversed__"):
        is_sequence = name == "__iter__" and type(receiver) in (list, tuple, Shape)
        return (
            iterator_of(vm, receiver)
            if is_sequence
            else snapshot(vm, receiver, vm.native(method, receiver))
        )
    if isinstance(receiver, list | tuple | range):
        if (result := _list_method(vm, receiver, name, args)) is not NotImplemented:
            return result
        if name == "__setitem__" and type(key := vm.resolve(args[0])) is slice:
            args = (concrete_slice(vm, key, len(receiver)), items_of(vm, args[1]))
    elif isinstance(receiver, dict) and name == "__getitem__":
        return _entry(vm, receiver, *args)
    elif (
        isinstance(receiver, dict)
        and name in ("update", "__init__")
        and type(receiver) is not defaultdict
    ):
        for source in (*args, dict(kwargs)):
            update(vm, receiver, source)
        return None
    elif isinstance(receiver, set) and name == "update":
        for source in args:
            vm.interpret(_added, (receiver, source))
        return None
    elif _has_keys(receiver) and name in _KEYED and args:
        args = (stored_key(vm, receiver, args[0]), *args[1:])
    elif _has_keys(receiver) and name in SET_METHODS:
        args = [vm.resolve(_set(vm, arg)) for arg in args]
        if len(args) == 1 and hides_sizes(vm, (receiver, *args)):
            found = by_members(vm, SET_METHODS[name], receiver, *args)
            if found is not NotImplemented:
                return found
        require_comparable(vm, receiver, *args)
    elif type(receiver) is str and name not in _COMPOSES and (args or name not in _TRIMS):
        receiver, args = plain(vm, receiver), [plain(vm, vm.concrete(arg)) for arg in args]
    if _COMPARING.fullmatch(name) and not (name in _KEYED and _has_keys(receiver)):
        require_comparable(vm, receiver, *args)
    if name in _TAKES_ITEMS or (name == "__init__" and isinstance(receiver, list | set | deque)):
        args = [items_of(vm, arg) if at == 0 else arg for at, arg in enumerate(args)]
        if args and not (name == "extend" and isinstance(receiver, list)):
            args[0] = [vm.resolve(item) for item in fixed_items(vm, args[0])]
        if isinstance(receiver, set | frozenset) and (
            holds_stand_ins(args) or vm.has_symbolic_keys
        ):
            args = [[vm.concrete(item) for item in arg] for arg in args]
    if name not in _READING:
        vm.heap.touch(receiver)
    result = vm.native(method, receiver, *args, **kwargs)
    return without_key(result) if name in ("pop", "popitem") else result


@models(list)
def _list(vm: Machine, items: Obj = ()) -> Obj:
    return vm.native(list, items_of(vm, items))


@models(tuple)
def _tuple(vm: Machine, items: Obj = ()) -> Obj:
    return tuple(items_of(vm, items))


@models("tuple.__new__")
def _new_tuple(vm: Machine, kind: type, items: Obj = ()) -> Obj:
    return vm.native(tuple.__new__, kind, items_of(vm, items))


@models(torch.Size)
def _size(vm: Machine, sizes: Obj = ()) -> Obj:
    items = [vm.resolve(item) for item in fixed_items(vm, items_of(vm, sizes))]
    items = [as_index(vm, item) for item in items]
    return Shape(items) if Number in map(type, items) else vm.native(torch.Size, items)


@models(set)
def _set(vm: Machine, items: Obj = ()) -> Obj:
    return new_set(vm, items_of(vm, items))


@models(frozenset)
def _frozenset(vm: Machine, items: Obj = ()) -> Obj:
    return frozenset(vm.resolve(_set(vm, items)))


@models(dict)
def _dict(vm: Machine, /, *sources: Obj, **entries: Obj) -> Obj:
    table = vm.native(dict)
    for source in (*sources, entries):
        update(vm, table, source)
    return table


def as_native_argument(vm: Machine, value: Obj) -> Obj:
    """C code cannot run our iterators, nor the Python of a container, so it gets their items."""
    value = vm.resolve(value)
    return (
        fixed_items(vm, items_of(vm, value))
        if is_iterator(value) or type(value) is Range
        else value
    )
