"""Iterators whose state the heap can undo and merge. Real ones have no way back."""

from __future__ import annotations

import copy
import gc
import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from types import GeneratorType
from typing import NoReturn

from ...core.effects import Requirement
from ..state.frames import FINISHED, SINK, Generator
from ..state.heap import VIEWS, Own
from ..state.joining import options_of
from ..state.signals import Raised, Unfollowed
from ..state.stand_ins import (
    MISSING,
    Count,
    Number,
    Obj,
    Range,
    Record,
    Run,
    is_tensor,
    real_type,
    special_method,
)
from .attributes import special
from .machine import Machine, models
from .numbers import add, compute, is_below, least
from .running_ahead import Sight
from .sequences import as_index, is_long, item_inside, length, make_range, slice_range
from .text import plain

END = type("End", (), {})()
MAX_ITEMS = 10_000_000


class SymbolicKey:
    """A key of a dict or set that holds symbolic numbers. It equals only itself."""

    __slots__ = ("value",)

    def __init__(self, value: Obj) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


def without_key(item: Obj) -> Obj:
    if type(item) is tuple and item and type(item[0]) is SymbolicKey:
        return (item[0].value, *item[1:])
    return item.value if type(item) is SymbolicKey else item


class Walker(Own):
    __slots__ = ()
    _is: type = type(iter(()))

    def remaining(self, vm: Machine) -> Count | None:
        """How many items are left at most, if that is known without taking one."""
        return None

    def take(self, vm: Machine) -> Obj:
        """The next item, or `END`."""
        raise NotImplementedError

    def finish(self, vm: Machine) -> None:
        """What finding that no item is left does to others."""

    def moved(self, vm: Machine, step: int = 1) -> Obj:
        """The state, which is a count, before it moves on."""
        before = vm.resolve(vm.once(getattr, self, "state"))
        after = add(vm, before, step)
        vm.heap.touch(self)
        self.state = after
        return before

    def __iter__(self) -> Iterator[Obj]:
        raise Unfollowed("it hands an iterator to code that is not Python")


class Cursor(Walker):
    """A position in a sequence, a range or a tensor."""

    __slots__ = ("source", "table")

    def __init__(self, source: Obj, table: Obj = None) -> None:
        self.source, self.state = source, 0
        self.table = table  # The dict or set of which the source is a copy.

    def check_table(self, vm: Machine) -> None:
        is_watched = self.table is not None and id(self.table) not in vm.heap.namespaces
        if is_watched and len(vm.resolve(self.table, raises=True)) != len(self.source):
            raise Raised(RuntimeError("a dict or set changed size during iteration"))

    def remaining(self, vm: Machine) -> Count:
        position = vm.once(getattr, self, "state")
        return compute(vm, operator.sub, length(vm, self.source), position)  # type: ignore[no-any-return]

    def take(self, vm: Machine) -> Obj:
        self.check_table(vm)
        if not vm.decide(is_below(vm, 0, self.remaining(vm))):
            return END
        return item_inside(vm, self.source, self.moved(vm))


class Stream(Walker):
    """A real iterator, whose items are kept so that each path can read them."""

    __slots__ = ("_is_spoilt", "_items", "_source")

    def __init__(self, source: Iterator[Obj]) -> None:
        self._source, self.state, self._is_spoilt = source, 0, False
        self._items: list[Obj] = []

    def take(self, vm: Machine) -> Obj:
        position = vm.concrete(self.moved(vm))
        while len(self._items) <= position and not self._is_spoilt:
            usual = special_method.set(self._spoil)
            try:
                self._items.append(next(self._source, END))
            except Exception as error:
                raise Raised(error) from None
            finally:
                special_method.reset(usual)
        return self._items[position] if position < len(self._items) else self._spoil()

    def _spoil(self, *asked: Obj) -> NoReturn:
        """An answer would hold for one path, and the iterator cannot go back for the others."""
        self._is_spoilt = True
        raise Unfollowed("an iterator that is not Python looks at what is symbolic")


class Zip(Walker):
    """Also `map`, with a function, and `enumerate`, whose first source counts."""

    __slots__ = ("_function", "_is_shared", "_sources")

    def __init__(self, sources: Sequence[Obj], function: Obj, is_shared: bool) -> None:
        self._sources, self._function, self.state = sources, function, None
        self._is_shared = is_shared  # Some source before the last was an iterator already.

    def finish(self, vm: Machine) -> None:
        """The sources before the shortest each lose an item."""
        if self._is_shared:
            self.take(vm)
        for source in () if self._is_shared else self._sources:
            if isinstance(source, Walker):
                source.finish(vm)

    def remaining(self, vm: Machine) -> Count | None:
        fewest = None
        for source in self._sources:
            if (count := remaining(vm, source)) is not None:
                fewest = count if fewest is None else least(vm, fewest, count)
        return fewest

    def take(self, vm: Machine) -> Obj:
        items = []
        for source in self._sources:
            items.append(next_item(vm, source))
            if items[-1] is END:
                return END
        if self._function is not MISSING:
            return vm.call(self._function, items)
        return tuple(items) if items else END


class Counter(Walker):
    __slots__ = ()

    def __init__(self, start: Count) -> None:
        self.state = start

    def take(self, vm: Machine) -> Obj:
        return self.moved(vm)


def is_iterator(value: Obj) -> bool:
    return isinstance(value, Walker | Generator)


def _made(vm: Machine, kind: type, *args: Obj) -> Obj:
    return vm.once(lambda: vm.heap.born(kind(*args)))


def own_stream(vm: Machine, made: Obj) -> Obj:
    """Our iterator for a real one that has just been made."""
    return _made(vm, Stream, made)


def _borrowed(vm: Machine, real: Obj) -> Obj:
    """Taking from the model's own iterator would leave a trace, so a copy stands in."""
    if ("iterator", id(real)) not in vm.remembered:
        try:
            vm.remembered["iterator", id(real)] = Stream(copy.copy(real)), real
        except TypeError:
            raise Unfollowed(f"it takes an item from a {type(real).__name__}") from None
    return vm.remembered["iterator", id(real)][0]


def _by_index(value: Obj) -> Obj:
    for index in itertools.count():
        try:
            item = value[index]
        except IndexError:
            return
        yield item


@models(iter)
def iterator_of(vm: Machine, value: Obj, *sentinel: Obj) -> Obj:
    if sentinel:
        raise Unfollowed("it calls `iter` with a sentinel")
    value = vm.resolve(value)
    kind = type(value)
    if kind in (list, tuple, range, Range):
        return _made(vm, Cursor, value)
    if is_iterator(value):
        return value
    if is_tensor(value):
        if vm.tensor_attribute(value, "is_nested"):
            return _made(vm, Cursor, vm.record("unbind", (value,)))
        if vm.decide(compute(vm, operator.eq, vm.tensor_attribute(value, "ndim"), 0), raises=True):
            raise Raised(TypeError("iteration over a 0-d tensor"))
        # Only autograd can tell the items of `unbind` from those of an index.
        return _made(vm, Cursor, vm.record("unbind", (value,)) if vm.captures_backward else value)
    if (method := special(vm, value, "__iter__")) is not None:
        return vm.call(method, (value,))
    if isinstance(value, list | tuple):
        return _made(vm, Cursor, value)
    if not hasattr(kind, "__iter__") and special(vm, value, "__getitem__"):
        return vm.interpret(_by_index, (value,))
    if kind is Number or not (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")):
        raise Raised(TypeError(f"'{real_type(value).__name__}' object is not iterable"))
    if hasattr(kind, "__next__"):
        return _borrowed(vm, value)
    return snapshot(vm, value, vm.native(iter, plain(vm, value)))


def snapshot(vm: Machine, container: Obj, real: Iterator[Obj]) -> Obj:
    """Our iterator for one that C code made. A container may change under it, so it is read now."""
    if not hasattr(type(container), "__len__"):
        return own_stream(vm, real)
    table = gc.get_referents(container)[0] if type(container) in VIEWS else container
    items = vm.native(tuple, map(without_key, real))
    return _made(vm, Cursor, items, table if type(table) in (dict, set) else None)


def remaining(vm: Machine, iterator: Obj) -> Count | None:
    iterator = vm.resolve(iterator)
    if type(iterator) is Generator:
        state = vm.resolve(vm.once(getattr, iterator, "state"))
        iterator = vm.resolve(state.values[0]) if state.tag == "drained" else None
    return iterator.remaining(vm) if isinstance(iterator, Walker) else None


def next_item(vm: Machine, iterator: Obj, exhausts: bool = False) -> Obj:
    """`END` after the last. A caller that `exhausts` the iterator will take all its items."""
    iterator = vm.resolve(iterator)
    if isinstance(iterator, Walker):
        return iterator.take(vm)
    if type(iterator) is Generator:
        step = advance(vm, iterator, exhausts=exhausts)
        return step.values[0] if step.tag == "yield" else END
    if (method := special(vm, iterator, "__next__")) is None:
        if not hasattr(type(iterator), "__next__"):
            raise Raised(TypeError(f"'{real_type(iterator).__name__}' object is not an iterator"))
        return _borrowed(vm, iterator).take(vm)
    try:
        return vm.call(method, (iterator,))
    except Raised as raised:
        if isinstance(raised.error, StopIteration):
            return END
        raise


def _run_generator(
    vm: Machine, generator: Generator, state: Record, sent: Obj, error: Obj, drains: bool
) -> Obj:
    frame = generator.frame.copy().load(state)
    if state.tag != 0:
        # It stopped after its `yield`, and an exception comes from that step itself.
        frame.stack.append(sent)
        frame.position -= error is not None
    if drains:
        frame.variables[SINK] = vm.heap.born([])
    before, clock = len(vm.ctx.effects), vm.ctx.clock
    with vm.heap.watched() as run:
        outcome = vm.execute(frame, error)
    if drains or all(option.tag != "drained" for _, option in options_of(outcome)):
        return outcome, False, None
    stated = [effect for effect in vm.ctx.effects[before:] if isinstance(effect, Requirement)]
    sight = Sight(vm, generator)
    has_side_effects = sight.was_changed_by(vm, run, clock)
    # Our own Python for the likes of `sum` looks at the items alone.
    if has_side_effects and vm.frame.function.__globals__.get("__package__") != __package__:
        raise Unfollowed("a generator that loops over a size changes what its caller may read")
    return outcome, has_side_effects or any(x.kind != "definition" for x in stated), sight


def advance(
    vm: Machine,
    generator: Generator,
    sent: Obj = None,
    error: Raised | None = None,
    exhausts: bool = False,
    drains: bool = False,
) -> Record:
    """A `yield` or a `return` with its value."""
    state = vm.resolve(vm.once(getattr, generator, "state"))
    if type(state.tag) is int:
        outcome, matters, sight = vm.once(_run_generator, vm, generator, state, sent, error, drains)
        outcome = vm.resolve(outcome, raises=True)
        state = FINISHED
        if outcome.tag == "drained":
            if matters and not exhausts:
                raise Unfollowed("it takes some items of a generator that loops over a size")
            state = Record("drained", (_made(vm, Cursor, vm.resolve(outcome.values[0])), sight))
        elif isinstance(outcome.tag, tuple):
            state = Record(outcome.tag[1], outcome.values[1:])
        vm.heap.touch(generator)
        generator.state = state
        if isinstance(outcome.tag, Raised):
            stops = isinstance(outcome.tag.error, StopIteration) and outcome.tag is not error
            raise Raised(RuntimeError("generator raised StopIteration")) if stops else outcome.tag
        if outcome.tag != "drained":
            return Record("return" if state is FINISHED else "yield", outcome.values[:1])
    elif error is not None:
        raise error
    elif state is not FINISHED and state.values[1] is not None:
        vm.resolve(state.values[1]).require_unchanged(vm)
    item = END if state is FINISHED or drains else next_item(vm, state.values[0])
    return Record("return", (None,)) if item is END else Record("yield", (item,))


def _collected(iterator: Obj) -> list[Obj]:
    items = []
    for item in iterator:
        items.append(item)
    return items


def items_of(vm: Machine, value: Obj) -> Sequence[Obj]:
    """All the items, among which there may be runs. The caller must not change them."""
    value = vm.resolve(value)
    if type(value) in (list, tuple):
        return value  # type: ignore[no-any-return]
    iterator = vm.resolve(iterator_of(vm, value))
    if type(iterator) is Generator:
        # Run in one go, its own branches join again before the next item.
        advance(vm, iterator, exhausts=True, drains=True)
        state = vm.resolve(vm.once(getattr, iterator, "state"))
        if state is FINISHED:
            return ()
        iterator = vm.resolve(state.values[0])
    if type(iterator) is Cursor and isinstance(iterator.source, list | tuple | range):
        position, source = vm.once(getattr, iterator, "state"), vm.resolve(iterator.source)
        if type(position) is int and not (position and is_long(vm, source)):
            if len(source) > MAX_ITEMS:
                raise Unfollowed(f"it makes a list of more than {MAX_ITEMS:,} items")
            iterator.moved(vm, compute(vm, operator.sub, length(vm, source), position))
            return list(source)[position:]
    return vm.resolve(vm.interpret(_collected, (iterator,)))  # type: ignore[no-any-return]


@models(next)
def _next(vm: Machine, iterator: Obj, default: Obj = END) -> Obj:
    item = next_item(vm, iterator)
    if item is END and default is END:
        raise Raised(StopIteration())
    return default if item is END else item


@models(enumerate)
def _enumerate(vm: Machine, iterable: Obj, start: Obj = 0) -> Obj:
    sources = _made(vm, Counter, as_index(vm, start)), iterator_of(vm, iterable)
    return _made(vm, Zip, sources, MISSING, False)


def _strictly_zipped(*iterables: Obj) -> Obj:
    lists = [list(iterable) for iterable in iterables]
    for items in lists:
        if len(items) != len(lists[0]):
            raise ValueError("zip() has arguments of different lengths")
    return zip(*lists)


@models(zip)
def _zip(vm: Machine, *iterables: Obj, strict: Obj = False) -> Obj:
    if strict:
        return vm.interpret(_strictly_zipped, iterables)
    return _map(vm, MISSING, *iterables)


@models(map)
def _map(vm: Machine, function: Obj, *iterables: Obj) -> Obj:
    sources = [iterator_of(vm, iterable) for iterable in iterables]
    return _made(vm, Zip, sources, function, any(map(is_iterator, iterables[:-1])))


def _backwards(items: Obj) -> Obj:
    return map(items.__getitem__, range(len(items) - 1, -1, -1))


@models(reversed)
def _reversed(vm: Machine, value: Obj) -> Obj:
    value = vm.resolve(value)
    if is_tensor(value):
        return _made(vm, Cursor, vm.record("flip", (value, 0)))
    if (method := special(vm, value, "__reversed__")) is not None:
        return vm.call(method, (value,))
    if type(value) is Range or is_long(vm, value) or special(vm, value, "__getitem__"):
        return vm.interpret(_backwards, (value,))
    return snapshot(vm, value, vm.native(reversed, plain(vm, value)))


@models(itertools.count)
def _count(vm: Machine, start: Obj = 0, step: Obj = 1) -> Obj:
    return _made(vm, Counter, start) if type(step) is int and step == 1 else NotImplemented


def picked(items: Obj, indices: Obj) -> list[Obj]:
    return [items[index] for index in indices]


def long_slice(vm: Machine, items: Obj, part: slice) -> Obj:
    """A slice of a list or range of symbolic length."""
    indices = slice_range(vm, part, length(vm, items))
    if type(items) is not Range:
        return vm.resolve(vm.interpret(picked, (items, indices)))
    start, stop = [item_inside(vm, items, end) for end in (indices.start, indices.stop)]
    return make_range(vm, start, stop, compute(vm, operator.mul, items.step, indices.step))


def generator_method(vm: Machine, generator: Obj, name: str, *args: Obj) -> Obj:
    if name == "__iter__":
        return generator
    if name == "__next__" or real_type(generator) is not GeneratorType:
        return _next(vm, generator)
    if name == "send":
        step = advance(vm, generator, *args)
    else:
        error = GeneratorExit() if name == "close" else args[1] if args[1:] and args[1] else args[0]
        try:
            step = advance(
                vm, generator, error=Raised(error() if isinstance(error, type) else error)
            )
        except Raised as raised:
            if name == "close" and isinstance(raised.error, GeneratorExit):
                return None
            raise
    if step.tag != "yield" and name != "close":
        raise Raised(StopIteration(step.values[0]))
    return step.values[0]


def one_run(
    vm: Machine,
    turns: Count,
    patterns: Sequence[Obj],
    columns: Sequence[Obj],
    needs: Collection[bool | None] = (),
) -> Run:
    """`needs` says whether its tensors need gradients, with each answer that some item gives."""
    vm.has_runs = True
    for column in columns if len(needs) == 1 else ():
        (vm.remembered["needs gradient", column.name],) = needs
    return Run(turns, patterns, columns)


def needs_gradient(vm: Machine, column: Obj) -> bool | None:
    """Of the tensors in a run's column. None if that is not known."""
    unsure = None if vm.follows_gradients else False
    return vm.remembered.get(("needs gradient", column.name), unsure)
