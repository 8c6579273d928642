"""A journal of what the interpreted code changes in real objects, so that all can be undone."""

from __future__ import annotations

import copy
import sys
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from .signals import Unfollowed
from .stand_ins import MISSING, Choice, Obj, Record, Tensor, native_base

VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_PLAIN_KEYS = frozenset({str, int, bool, float, type(None)})


class Own:
    """An object of the interpreter, all of whose changing state is in one attribute."""

    __slots__ = ("__weakref__", "state")
    state: Obj


class Keys:
    """A dict's keys as a tag. It compares them without running any of their code."""

    __slots__ = ("_identity", "keys")

    def __init__(self, keys: tuple[Obj, ...]) -> None:
        self.keys = keys
        self._identity = [k if type(k) in _PLAIN_KEYS else (id(k),) for k in keys]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keys) and self._identity == other._identity

    def __hash__(self) -> int:
        return len(self.keys)


class Place:
    """Something that can change. Its state is a `Record`."""

    __slots__ = ("owner",)

    def __init__(self, owner: Obj) -> None:
        self.owner = owner

    def read(self) -> Record:
        return Record("own", (self.owner.state,))

    def write(self, state: Record) -> None:
        (self.owner.state,) = state.values


class Items(Place):
    """A list, deque or byte array."""

    __slots__ = ()

    def read(self) -> Record:
        """Only a list may hold a run, so only its tag lets a loop add to it. Bytes never merge."""
        base = self._base()
        items = tuple(base.__iter__(self.owner))
        return Record("items" if base is list else "queue" if base is deque else items, items)

    def write(self, state: Record) -> None:
        self._base().clear(self.owner)
        self._base().extend(self.owner, state.values)

    def _base(self) -> Any:
        return next(kind for kind in (list, deque, bytearray) if isinstance(self.owner, kind))


class Entries(Place):
    __slots__ = ()

    def _base(self) -> Any:
        """An ordered dict keeps its order apart from the dict below it."""
        return native_base(type(self.owner))

    def read(self) -> Record:
        entries = dict(self._base().items(self.owner))
        return Record(Keys(tuple(entries)), tuple(entries.values()))

    def write(self, state: Record) -> None:
        base, keys = self._base(), state.tag.keys  # type: ignore[attr-defined]
        if self.read().tag != state.tag:
            base.clear(self.owner)
        for key, value in zip(keys, state.values):
            base.__setitem__(self.owner, key, value)


class Members(Place):
    __slots__ = ()

    def read(self) -> Record:
        return Record(Keys(tuple(set.__iter__(self.owner))), ())

    def write(self, state: Record) -> None:
        set.clear(self.owner)
        set.update(self.owner, state.tag.keys)  # type: ignore[attr-defined]


class Array(Place):
    """A NumPy array. Two states never merge."""

    __slots__ = ()

    def read(self) -> Record:
        return Record(Keys((self.owner.copy(),)), ())

    def write(self, state: Record) -> None:
        if self.owner.flags.writeable:
            self.owner[...] = state.tag.keys[0]  # type: ignore[attr-defined]


class TensorObject(Place):
    __slots__ = ()

    def read(self) -> Record:
        return Record("tensor", (copy.copy(self.owner),))

    def write(self, state: Record) -> None:
        (source,) = state.values
        tensor = self.owner
        tensor.name, tensor.value = source.name, source.value
        tensor.needs_gradient = source.needs_gradient


class Attribute(Place):
    """A slot, a cell's contents or an attribute of a class."""

    __slots__ = ("name",)

    def __init__(self, owner: Obj, name: str) -> None:
        self.owner, self.name = owner, name

    def read(self) -> Record:
        if isinstance(self.owner, type):
            return Record("one", (vars(self.owner).get(self.name, MISSING),))
        try:
            return Record("one", (object.__getattribute__(self.owner, self.name),))
        except (AttributeError, ValueError):
            return Record("one", (MISSING,))

    def write(self, state: Record) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        if state.values[0] is not MISSING:
            base.__setattr__(self.owner, self.name, state.values[0])
        else:
            with suppress(AttributeError, ValueError):
                base.__delattr__(self.owner, self.name)


class Entry(Attribute):
    """One global. The others stay as they are, since imports and threads add to them."""

    __slots__ = ()

    def read(self) -> Record:
        return Record("one", (self.owner.get(self.name, MISSING),))

    def write(self, state: Record) -> None:
        if state.values[0] is MISSING:
            self.owner.pop(self.name, None)
        else:
            self.owner[self.name] = state.values[0]


class Change(NamedTuple):
    place: Place
    before: Record | Choice
    after: Record | Choice


def _place_of(owner: Obj) -> Place | None:
    kind = type(owner)
    for bases, place in _PLACES:
        if issubclass(kind, bases):
            return place(owner)
    return Array(owner) if (kind.__module__, kind.__name__) == ("numpy", "ndarray") else None


def can_change(owner: Obj) -> bool:
    """Whether it has contents, apart from its attributes, that the journal follows."""
    return _place_of(owner) is not None


_PLACES: tuple[tuple[Any, type[Place]], ...] = (
    (dict, Entries),
    ((list, deque, bytearray), Items),
    (Own, Place),
    (set, Members),
    (Tensor, TensorObject),
)


class Scope:
    def __init__(self) -> None:
        self.saved: dict[Hashable, tuple[Place, Record | Choice]] = {}
        self.born: dict[int, Obj] = {}  # Made in this scope, so there is nothing to go back to.
        self.collected: dict[int, Obj] = {}  # The pattern of each of those that a loop keeps.
        self.changes: dict[Hashable, Change] = {}  # Once the scope has ended.


class Heap:
    def __init__(self) -> None:
        self._scopes: list[Scope] = []
        # Containers whose state differs between paths in a way that cannot merge.
        self.unsettled: dict[int, Choice] = {}
        self._arrays: dict[int, Obj] = {}  # NumPy's, if they have ever been among those.
        self.namespaces: dict[int, Obj] = {}  # Dicts of attributes, where a key may be absent.
        # Items of lists of symbolic length. Each read makes them anew, so a change would be lost.
        self.copies: dict[int, Obj] = {}
        # Objects that someone has looked at. The set is replaced as soon as one of them changes.
        self.unchanged: set[int] = set()
        self.globals: dict[Hashable, Place] = {}  # Those assigned so far, and classes' attributes.

    def born(self, made: Obj) -> Obj:
        if len(self._scopes) > 1:
            self._scopes[-1].born[id(made)] = made
        return made

    @property
    def innermost(self) -> Scope:
        return self._scopes[-1]

    def is_open(self, scope: Scope) -> bool:
        return scope in self._scopes

    def outdate(self, copied: Obj) -> None:
        """A copy whose original may have changed has no state that could be read."""
        self.unsettled[id(copied)] = Choice(())

    def require_own_state(self, value: Obj) -> None:
        """An array has no state to read while that of another view of its memory is unsettled."""
        for key, other in self._arrays.items():
            is_another = key in self.unsettled and type(other) is type(value) and other is not value
            if is_another and sys.modules["numpy"].may_share_memory(other, value):
                raise Unfollowed("it reads an array after a branch used another view of it")

    def adopt(self, scope: Scope) -> None:
        """What an ended scope made is new to the present one too."""
        self._scopes[-1].born.update(scope.born)

    def touch(self, owner: Obj) -> None:
        """Call this before a container or one of our own objects changes."""
        if id(owner) in self.copies:
            raise Unfollowed("it changes an item of a list whose length is symbolic")
        self.save(owner)

    def save(self, owner: Obj) -> None:
        """`touch` for a copy too, whose list the caller changes alike."""
        scope = self._scopes[-1]
        if id(owner) in self.unchanged:
            self.unchanged = set()
        if id(owner) not in scope.saved and id(owner) not in scope.born:
            place = _place_of(owner)
            if place is not None:
                scope.saved[id(owner)] = place, self.read(place)

    def assign(self, place: Place, state: Record | Choice) -> None:
        scope, owner = self._scopes[-1], id(place.owner)
        key = (owner, place.name) if isinstance(place, Attribute) else owner
        if type(place) is Entry or isinstance(place.owner, type):
            self.globals.setdefault(key, place)
        if key not in scope.saved and owner not in scope.born:
            scope.saved[key] = place, self.read(place)
        self._write(place, state)

    def put(self, place: Attribute, value: Obj) -> None:
        self.assign(place, Record("one", (value,)))

    def settle(self, owner: Obj, state: Record) -> None:
        place = _place_of(owner)
        assert place is not None
        self.assign(place, state)

    def read(self, place: Place) -> Record | Choice:
        unsettled = None if isinstance(place, Attribute) else self.unsettled.get(id(place.owner))
        return place.read() if unsettled is None else unsettled

    def _write(self, place: Place, state: Record | Choice) -> None:
        if id(place.owner) in self.unchanged:
            self.unchanged = set()
        if isinstance(state, Choice):
            self.unsettled[id(place.owner)] = state
            if type(place) is Array:
                self._arrays[id(place.owner)] = place.owner
            return
        if not isinstance(place, Attribute):
            self.unsettled.pop(id(place.owner), None)
        place.write(state)

    @contextmanager
    def scope(self) -> Iterator[Scope]:
        """Undoes the changes made inside it, and lists them."""
        scope = Scope()
        self._scopes.append(scope)
        try:
            yield scope
            for key, (place, before) in scope.saved.items():
                scope.changes[key] = Change(place, before, self.read(place))
        finally:
            self._unwind(scope)

    @contextmanager
    def watched(self) -> Iterator[Scope]:
        """Lists what changes inside it, and leaves that in force."""
        outer, scope = self._scopes[-1], Scope()
        self._scopes.append(scope)
        try:
            yield scope
        finally:
            if self._scopes[-1] is scope:  # Else Ctrl-C came between, and an outer scope unwinds.
                for key, saved in scope.saved.items():
                    if id(saved[0].owner) not in outer.born:
                        outer.saved.setdefault(key, saved)
                if len(self._scopes) > 2:
                    outer.born |= scope.born
                self._scopes.pop()

    def _unwind(self, last: Scope) -> None:
        """Ctrl-C must not leave the model half restored, so it waits for the end."""
        interrupt = None
        while last in self._scopes:
            try:
                saved = self._scopes[-1].saved
                for place, before in reversed(saved.values()):
                    self._write(place, before)
                self._scopes.pop()
            except KeyboardInterrupt as raised:
                interrupt = raised
        if interrupt is not None:
            raise interrupt
