"""All that a call can see, as a key. Calls with equal keys do the same, each to its own objects.

Modules, containers, tensors and the plain objects that are written to or selected count by what
they hold, and any other object by its identity too. Of a selection, only the item counts.
Objects, storages and names are numbered as they are met, so the key also shows what is shared.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import product
from types import CellType, MethodType, WrapperDescriptorType
from typing import TypeAlias

import torch

from ...core.values import Dense, Storage
from ...torch_private import capturing
from ..python.attributes import namespace_of, special
from ..python.machine import Machine
from ..state.containers import is_plain_object
from ..state.heap import Attribute, can_change
from ..state.reads import OPTIONS, SCALARS, Identity, Reads, Selection
from ..state.stand_ins import MISSING, Choice, Number, NumPyValue, Obj, StandIn, is_tensor

MAX_OBJECTS = 5000
_EXACT = (SCALARS | OPTIONS | {type(MISSING)}) - {float, complex, range}
_PARTS: dict[type, Callable[[Obj], Iterable[Obj]]] = {
    # A counter's options note that they are read, so it is like no other.
    Choice: lambda choice: choice.options if type(choice.options) is tuple else (id(choice),),
    slice: lambda part: (part.start, part.stop, part.step),
    CellType: lambda cell: Attribute(cell, "cell_contents").read().values,
    functools.partial: lambda call: (call.func, call.args, call.keywords),
}
_END = object()
Look: TypeAlias = Callable[["Survey", Obj, type], None]


class Incomparable(Exception):
    """The call meets something of which no like copy could be recognised or made."""


class Survey:
    def __init__(
        self, vm: Machine, reads: Reads, given: Iterable[Obj], looks: dict[type, Look]
    ) -> None:
        """`looks` remembers, between surveys, how each class is dealt with."""
        self._vm, self._attributes, self._looks = vm, reads.attributes, looks
        self._selectors, self._written = reads.selectors, reads.written
        self._held_lists: list[list[Obj]] = []  # What the selectors hold.
        self._selected: Obj = MISSING
        self._indices: list[tuple[int, str, int]] = []
        self.selections: set[Selection] = set()  # All that the call may make.
        self.lists: set[int] = set()  # Those of the selections, by identity.
        self.namespaces: dict[int, int] = {}  # The place of the object that each belongs to.
        self.tuples: list[Obj] = []
        self._tokens: list[object] = []
        self.objects: list[Obj] = []
        self.places: dict[int, int] = {}  # In `objects`, by identity.
        self.names: dict[str, int] = {}  # Of the tensors' nodes.
        self.values: dict[Dense, int] = {}
        self.storages: dict[Storage, int] = {}
        self.paths: list[str] = []  # Of the modules that have one.
        self._has_modules = False
        self._reads = reads
        self._each(given)
        self._each(vm.settings.values())
        self._each([table.get(name, MISSING) for (_, name), table in reads.globals.items()])
        self._each(reads.shared.values())
        for function in reads.functions.values():
            self._each((function.__defaults__, function.__kwdefaults__, function.__closure__))
        if self._indices:
            self._selected_items()
        self._tokens += map(self.places.get, self.namespaces)  # Any may be met as a dict too.
        if reads.has_identities:  # An integer may stand for one of the objects.
            self._tokens += [self.places.get(t) for t in self._tokens if type(t) is int]
        self.key = tuple(self._tokens)

    def sources(self) -> set[int] | None:
        """All that it looked into, by identity, if the journal sees each change to those."""
        if self.names or self._has_modules or self._held_lists:
            return None
        tables = [id(self._vm.settings), *[table for table, _ in self._reads.globals]]
        return {*self.places, *self.namespaces, *tables, *self._reads.functions}

    def _selected_items(self) -> None:
        """Any index may have been used on any list, and an item may lead to more of both."""
        done: set[tuple[int, int]] = set()
        while len(done) < len(self._held_lists) * len(self._indices):
            for pair in product(range(len(self._held_lists)), range(len(self._indices))):
                if pair not in done:
                    done.add(pair)
                    items, (module, name, at) = self._held_lists[pair[0]], self._indices[pair[1]]
                    self.selections.add(Selection(id(items), module, name, at))
                    self._selected = items[at] if 0 <= at < len(items) else MISSING
                    self._each((self._selected,))
        self.lists = set(map(id, self._held_lists))
        self._tokens += [self.places.get(id(items)) for items in self._held_lists]

    def _each(self, values: Iterable[Obj]) -> None:
        tokens = self._tokens
        for value in values:
            kind = type(value)
            if kind in _EXACT:
                tokens += (kind, value)
            elif kind in SCALARS:
                tokens += (kind, repr(value))  # Equal ones may differ, as 0.0 and -0.0 do.
            elif kind is Number:
                tokens += (Number, value.kind, value.value)
            elif kind is tuple:
                tokens.append(tuple)
                self.tuples.append(value)
                self._each(value)
            elif kind is MethodType:
                tokens.append(MethodType)
                self._each((value.__func__, value.__self__))
            elif kind is Identity:
                tokens.append(Identity)
                self._each((value.owner,))
            else:
                self._object(value, kind)
        tokens.append(_END)

    def _object(self, value: Obj, kind: type) -> None:
        objects = self.objects
        place = self.places.setdefault(id(value), len(objects))
        self._tokens += (place, kind)
        if place == len(objects):
            objects.append(value)
            if place > MAX_OBJECTS:
                raise Incomparable
            if (look := self._looks.get(kind)) is None:
                look = self._looks[kind] = _way_to_look(value, kind)
            look(self, value, kind)

    def _itself(self, value: Obj, kind: type) -> None:
        is_own = kind in self._written or value is self._selected
        if not is_own or not _is_only_attributes(value):
            self._tokens.append(id(value))
        self._read_attributes(value, kind, ())

    def _container(self, value: Obj, kind: type) -> None:
        # An ordered dict keeps its order apart from the dict below it.
        base = _native_base(kind)
        self._row(tuple(base.__iter__(value)))
        if issubclass(kind, dict):
            self._row(tuple(base.values(value)))
        if kind is not base:
            self._read_attributes(value, kind, ())

    def _row(self, values: tuple[Obj, ...]) -> None:
        """`_each`, but quick for the names that are most dicts' keys."""
        if set(map(type, values)) == {str}:
            self._tokens.append(values)
        else:
            self._each(values)

    def _holder(self, value: Obj, kind: type) -> None:
        self._each(_PARTS[_native_base(kind)](value))
        self._read_attributes(value, kind, ())

    def _module(self, module: Obj, kind: type) -> None:
        path, self._has_modules = self._vm.recorder.module_paths.get(id(module)), True
        if path is not None:
            self.paths.append(path)
        has_own_hash = special(self._vm, module, "__hash__") is not None  # C code runs it unseen.
        self._tokens += (path is None, has_own_hash and id(module))
        if kind in self._attributes or kind in self._selectors:
            self._tokens.append(capturing.call_with_hooks(module))
            self._read_attributes(module, kind, capturing.module_tables(vars(module)))

    def _read_attributes(self, value: Obj, kind: type, tables: Iterable[Obj]) -> None:
        if kind not in self._attributes and kind not in self._selectors:
            return
        namespace, found = namespace_of(value), []
        if namespace is None:
            namespace = {}
        else:
            self._tokens.append(self.namespaces.setdefault(id(namespace), self.places[id(value)]))
        for name in self._selectors.get(kind, ()):
            held = namespace.get(name, MISSING)
            self._tokens.append(type(held))
            if type(held) is list:
                self._held_lists.append(held)
            elif type(held) is int:
                self._indices.append((id(value), name, held))
        for name, slot in self._attributes.get(kind, {}).items():
            found.append(namespace.get(name, MISSING) if slot is None else _in_slot(slot, value))
            for table in tables:
                if name in table:
                    self._tokens.append(name)
                    found.append(table[name])
                    break
        self._each(found)

    def _tensor(self, given: Obj, kind: type) -> None:
        vm, tokens = self._vm, self._tokens
        tensor = vm.recorder.tensor(given)
        value = tensor.value
        if type(value) is not Dense or tensor in vm.remembered:
            raise Incomparable
        names, values, storages = self.names, self.values, self.storages
        tokens += (value.form, vm.ctx.elements(value), tensor.kind, tensor.needs_gradient)
        tokens.append(names.setdefault(tensor.name, len(names)))
        for storage in value.storages:
            tokens += (storages.setdefault(storage, len(storages)), *storage.peers)
        for same in (value, *value.twins):
            tokens.append(values.setdefault(same, len(values)))
        tokens.append(_END)
        self._each(tensor.sides or () if given is tensor else [*vars(given), *vars(given).values()])


def _way_to_look(value: Obj, kind: type) -> Look:
    if is_tensor(value):
        return Survey._tensor
    if issubclass(kind, torch.nn.Module):
        return Survey._module
    if issubclass(kind, tuple | list | dict | set | frozenset):
        return Survey._container
    if _native_base(kind) in _PARTS:
        return Survey._holder
    # The interpreter reads these in other ways than by their attributes.
    has_items = type(getattr(kind, "__iter__", None)) is WrapperDescriptorType
    is_stream = hasattr(kind, "__next__") or (has_items and _native_base(kind) not in SCALARS)
    if is_stream or isinstance(value, StandIn) or can_change(value):
        raise Incomparable
    return Survey._itself


def _is_only_attributes(value: Obj) -> bool:
    """C code may run an object's own hash unseen, and a model may look inside one unseen."""
    kind: Obj = type(value)
    is_compared_by_identity = kind.__hash__ is object.__hash__ and kind.__eq__ is object.__eq__
    is_modelled = callable(value) or issubclass(kind, NumPyValue)
    return is_compared_by_identity and not is_modelled and is_plain_object(value)


def _native_base(kind: type) -> Obj:
    while kind.__flags__ & 1 << 9 and kind not in _PARTS:
        kind = kind.__base__ or object
    return kind


def _in_slot(slot: Obj, value: Obj) -> Obj:
    try:
        return slot.__get__(value)
    except (AttributeError, ValueError):
        return MISSING
