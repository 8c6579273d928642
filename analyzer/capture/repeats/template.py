"""What a call recorded, wrote and returned, to be made again for the objects of a like call."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ...core.values import Dense, Storage, tensors_in
from ...ir.graph import Node, Ref, refs_in
from ..python.machine import Machine
from ..state.blocks import Block, Branch, Item
from ..state.joining import is_plain_tuple, tuple_like
from ..state.reads import OPTIONS, SCALARS
from ..state.signals import Raised
from ..state.stand_ins import Choice, Number, Obj, Record, Tensor
from ..state.trail import Trail
from .survey import Incomparable, Survey
from .writes import Write

_Builder: TypeAlias = Callable[["_Copy"], Any]
_ERRORS = (AttributeError, IndexError, KeyError)  # What look-ups raise in the usual course.
_COUNT = re.compile(r"_\d+$")


def _names_and_uses(items: Sequence[Item], uses: list[Ref]) -> Iterator[str]:
    for item in items:
        yield item.name
        if isinstance(item, Node):
            uses += item.refs
        elif isinstance(item, Branch):
            uses += refs_in((item.condition, item.merged))
            for side in item.sides:
                yield from _names_and_uses(side.items, uses)
            yield from item.merged
        else:
            raise Incomparable  # A loop.


class Template:
    def __init__(
        self,
        vm: Machine,
        survey: Survey,
        start: int,
        origin: Trail | None,
        outcome: Record,
        writes: Sequence[Write],
    ) -> None:
        """For the call that has just added the block's items from `start` on."""
        self._vm, self._survey, self.origin = vm, survey, origin
        self.block = vm.recorder.block
        self.items = self.block.items[start:]
        uses: list[Ref] = []
        self.stems = {name: _COUNT.sub("", name) for name in _names_and_uses(self.items, uses)}
        self.given, self.paths = survey.names, survey.paths
        # A number's node serves all later code of its block, but a tensor must be the call's own.
        others = {ref.name for ref in uses} - self.stems.keys() - self.given.keys()
        if any(any(tensors_in(vm.recorder.values[name])) for name in others):
            raise Incomparable
        self._builders: dict[int, _Builder] = {}
        self._tuples = {id(given): at for at, given in enumerate(survey.tuples)}
        self._outcome = self._ending(outcome)
        self._writes = [(write, self._builder(write.new)) for write in writes]
        self._kept = survey.objects  # The key holds the identities of some.

    def repeat(self, vm: Machine, survey: Survey, origin: Trail | None) -> Record:
        copy = _Copy(vm, self, survey, origin)
        if self.items:
            vm.recorder.block.extend(copy.block(self.items, self.block))
        for write, new in self._writes:
            write.apply(vm.heap, copy.objects, new(copy))
        return self._outcome(copy)

    def _ending(self, outcome: Record) -> Callable[[_Copy], Record]:
        if not isinstance(raised := outcome.tag, Raised):
            result = self._builder(outcome.values[0])
            return lambda copy: Record("return", (result(copy),))
        kind = type(error := raised.error)
        if kind not in _ERRORS or vars(error) or id(error) in self._survey.places:
            raise Incomparable
        if {*map(id, gc.get_referents(error))} - {id(error.args), id(vars(error))}:
            raise Incomparable  # It has a cause, or names an object.
        args = self._builder(error.args)
        return lambda copy: Record(Raised(kind(*args(copy)), copy.trail(raised.trail)), ())

    def _builder(self, value: Obj) -> _Builder:
        kind = type(value)
        if kind in SCALARS or kind in OPTIONS or kind is Number:
            return lambda copy: value
        if (place := self._survey.places.get(id(value))) is not None:
            return lambda copy: copy.objects[place]
        if (at := self._tuples.get(id(value))) is not None:
            return lambda copy: copy.tuples[at]
        return self._once(value, self._new_object)

    def _once(self, value: Obj, plan: Callable[[Obj], _Builder]) -> _Builder:
        """What the result holds twice is one object in each copy too."""
        key = id(value)
        if key not in self._builders:
            build = plan(value)

            def shared(copy: _Copy) -> Obj:
                if key not in copy.made:
                    copy.made[key] = build(copy)
                return copy.made[key]

            self._builders[key] = shared
        return self._builders[key]

    def _new_object(self, value: Obj) -> _Builder:
        kind = type(value)
        if kind is Tensor:
            return self._tensor(value)
        if kind is Choice:
            options = self._builder(value.options)
            return lambda copy: Choice(options(copy))
        if kind is dict:
            keys, values = (
                [self._builder(part) for part in value],
                [*map(self._builder, value.values())],
            )
            return lambda copy: copy.born({k(copy): v(copy) for k, v in zip(keys, values)})
        if kind is not list and not is_plain_tuple(value):
            raise Incomparable
        items = [self._builder(item) for item in value]
        if kind is list:
            return lambda copy: copy.born([item(copy) for item in items])
        return lambda copy: tuple_like(value, [item(copy) for item in items])

    def _tensor(self, tensor: Tensor) -> _Builder:
        name, kind, needs_gradient = tensor.name, tensor.kind, tensor.needs_gradient
        if name not in self.stems:
            raise Incomparable
        value, sides = self._dense(tensor.value), self._builder(tensor.sides)

        def build(copy: _Copy) -> Obj:
            made = Tensor(copy.refs[name].name, value(copy), needs_gradient)
            made.kind, made.sides = kind, sides(copy)
            copy.vm.recorder.values[made.name] = made.value
            return copy.born(made)

        return build

    def _dense(self, value: Obj) -> _Builder:
        if (place := self._survey.values.get(value)) is not None:
            return lambda copy: copy.values[place]
        return self._once(value, self._new_dense)

    def _new_dense(self, value: Obj) -> _Builder:
        if type(value) is not Dense:
            raise Incomparable
        form, elements = value.form, self._vm.ctx.elements(value)
        storages, twins = [*map(self._storage, value.storages)], [*map(self._dense, value.twins)]

        def build(copy: _Copy) -> Dense:
            made = Dense(form, tuple([one(copy) for one in storages]), elements, copy.vm.ctx.clock)
            made.twins = tuple([twin(copy) for twin in twins])
            return made

        return build

    def _storage(self, storage: Storage) -> _Builder:
        if (place := self._survey.storages.get(storage)) is not None:
            return lambda copy: copy.storages[place]
        if storage.origin or storage.peers:
            raise Incomparable
        return self._once(storage, lambda _: lambda copy: Storage())


class _Copy:
    """A template's parts under the names, modules and caller of one like call."""

    def __init__(
        self, vm: Machine, template: Template, survey: Survey, origin: Trail | None
    ) -> None:
        self.vm, self.born, self.objects = vm, vm.heap.born, survey.objects
        self.values, self.storages = list(survey.values), list(survey.storages)
        self.tuples = survey.tuples
        self.made: dict[int, Obj] = {}
        fresh = vm.recorder.fresh_name
        self.refs = {old: Ref(new) for old, new in zip(template.given, survey.names)}
        self.refs |= zip(template.stems, map(Ref, map(fresh, template.stems.values())))
        self._paths = dict(zip(template.paths, survey.paths))
        self._trails = {id(template.origin): origin}

    def block(self, items: Sequence[Item], source: Block) -> Block:
        block, refs = Block(modes=source.modes), self.refs
        for item in items:
            name, meta = refs[item.name].name, self.trail(item.meta)
            block.names.add(name)
            if item.name in source.removable:
                block.removable.add(name)
            if isinstance(item, Node):
                named = item.kwargs and dict(zip(item.kwargs, self._renamed(item.kwargs.values())))
                args = self._renamed(item.args)
                block.items.append(Node(name, item.op, args, named, meta, item.target))
            elif isinstance(item, Branch):
                then, otherwise = [self.block(side.items, side) for side in item.sides]
                merged = {refs[key].name: self._renamed(pair) for key, pair in item.merged.items()}
                condition = refs.get(item.condition.name, item.condition)
                block.items.append(Branch(name, condition, (then, otherwise), merged, meta))
                block.names.update(then.names, otherwise.names, merged)
        return block

    def _renamed(self, arguments: Any) -> Any:
        renamed = []
        for argument in arguments:
            kind = type(argument)
            if kind is Ref:
                argument = self.refs.get(argument.name, argument)
            elif kind is tuple:
                argument = self._renamed(argument)
            elif kind is slice:
                argument = slice(*self._renamed((argument.start, argument.stop, argument.step)))
            renamed.append(argument)
        return tuple(renamed)

    def trail(self, old: Mapping[str, Any] | None) -> Any:
        if id(old) not in self._trails:
            if type(old) is not Trail:
                return old
            module = old.module and (self._paths.get(old.module[0], old.module[0]), old.module[1])
            self._trails[id(old)] = Trail(self.trail(old.caller), old.code, old.line, module)
        return self._trails[id(old)]
