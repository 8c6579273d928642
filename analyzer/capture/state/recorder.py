"""Records the model's calls of PyTorch, and analyses each as it is made.

So the code gets true answers about ranks, dtypes and static sizes, and no tensor is allocated.
"""

from __future__ import annotations

import builtins
import keyword
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ...core.binding import Binder
from ...core.context import Context
from ...core.effects import Doubt
from ...core.engine import Engine
from ...core.values import Cases, LongList, Value
from ...ir.graph import Input, Node, Ref
from ...ir.live_values import contents_reader, op_name, recorded_value, to_torch
from ...ir.placement import placed_input, placed_node
from ...lowering.stand_ins import is_symbolic, python_type
from ...torch_private import capturing
from .blocks import Block, Branch, Region
from .signals import Unfollowed
from .stand_ins import Number, Obj, Tensor, Traced, is_tensor

MAX_NODES = 500_000
_STATISTICS = ("running_mean", "running_var")  # As bare data, they let like layers look alike.
_RESERVED = frozenset([*dir(builtins), *keyword.kwlist, "torch", "device", "inf", "nan"])  # By FX.


class Recorder:
    def __init__(self, binder: Binder, ctx: Context, owner: Obj) -> None:
        self.binder, self.ctx, self._engine = binder, ctx, Engine(ctx)
        self.block = Block()
        self.values: dict[str, Any] = dict(binder.values)  # By name.
        self.weights: list[Input] = []
        self.where: Callable[[], Mapping[str, Any]] = dict
        self._numbers: dict[Any, Number] = {}  # Equal terms share a node, while it is in scope.
        self._counts = Counter[str]()
        self._proxies: dict[int, Tensor] = {}
        self._labels: dict[int, tuple[str, Any]] = {}
        self._op_names: dict[int, tuple[str, Any]] = {}
        self.has_doubts = False  # If so, the graph must show what Python reads of its values.
        self.unrepeatable = 0  # Counts the calls whose like may give something else.
        self.module_paths: dict[int, str] = {}
        self.modules_by_class: dict[type, list[torch.nn.Module]] = {}
        if isinstance(owner, torch.nn.Module):
            self._label_parts(owner)

    def _label_parts(self, owner: Obj) -> None:
        for path, module in torch.nn.Module.named_modules(owner):
            self.module_paths[id(module)] = path
            self.modules_by_class.setdefault(type(module), []).append(module)
            parameters, buffers, *_ = capturing.module_tables(vars(module)) or ({}, {})
            parts = ("constant", vars(module)), ("buffer", buffers), ("parameter", parameters)
            for kind, named in parts:
                for name, value in named.items():
                    if is_tensor(value):
                        self._labels.setdefault(id(value), (f"{path}.{name}".lstrip("."), kind))

    def fresh_name(self, stem: str) -> str:
        name = stem
        while name in self.values or name in _RESERVED:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self.values[name] = None
        if len(self.values) > MAX_NODES and stem != "unfollowed":
            raise Unfollowed(f"it makes more than {MAX_NODES:,} calls")
        return name

    def tensor(self, tensor: Obj) -> Tensor:
        """The stand-in for a tensor. A real one becomes an input of the graph."""
        if type(tensor) is Tensor:
            return tensor
        found = self._proxies.get(id(tensor))
        if found is None:
            unlabelled: tuple[str, Any] = f"_constant_{len(self.weights)}", "constant"
            label, kind = self._labels.get(id(tensor), unlabelled)
            if isinstance(tensor, torch.nn.Parameter):
                kind = "parameter"
            name = self.fresh_name(label.replace(".", "_"))
            item = Input(name, kind, recorded_value(tensor), label, live=tensor)
            item = placed_input(item, self.binder.program.device)
            read = None if kind == "parameter" else contents_reader(item.recorded, lambda: tensor)
            item.read_contents = None if label.endswith(_STATISTICS) else read
            self.weights.append(item)
            self.values[name] = self.binder.late_input(item)
            item.read_contents = read
            found = self._proxies[id(tensor)] = Tensor(
                name, self.values[name], tensor.requires_grad
            )
            found.kind = type(tensor)
        return found

    def node(self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
        """A call of a function, or of the method of this name, that is not yet recorded."""
        if isinstance(target, str):
            op, stem = f"method.{target}", target
        else:
            if id(target) not in self._op_names:
                self._op_names[id(target)] = op_name(target), target
            op, stem = self._op_names[id(target)][0], getattr(target, "__name__", "call")
        stem = stem.strip("_").partition(".")[0]
        name = self.fresh_name(stem if stem.isidentifier() else "call")
        node = Node(name, op, tuple(args), kwargs, self.where(), target)
        return placed_node(node, self.binder.program.device)

    def evaluate(self, node: Node) -> Any:
        self.ctx.rebound, self.ctx.repeatable = None, True
        effects = len(self.ctx.effects)
        try:
            value = self._engine.step(node, self.values)
        finally:
            self.unrepeatable += not self.ctx.repeatable
        for effect in self.ctx.effects[effects:]:
            self.has_doubts |= type(effect) is Doubt and effect.reach != "failure"
        return value

    def add(self, item: Node | Branch | Region, removable: bool = False) -> None:
        self.block.items.append(item)
        self.block.names.add(item.name)
        if removable:
            self.block.removable.add(item.name)

    def emit(self, target: Any, /, *args: Any, **kwargs: Any) -> Traced:
        """Record a call whose arguments are in the graph's form. It stays whatever comes of it."""
        node = self.node(target, args, kwargs)
        self.add(node)
        self.values[node.name] = value = self.evaluate(node)
        return Traced(node.name, value)

    def ask(self, target: Any, *args: Any) -> Obj:
        """`emit` for a call that changes nothing. It leaves the graph if nothing needs it."""
        effects = len(self.ctx.effects)
        asked = self.emit(target, *args)
        if len(self.ctx.effects) == effects:
            self.block.removable.add(asked.name)
        return self.stand_in(asked.name, asked.value)

    def number(self, value: Any, target: Any, *args: Any) -> Obj:
        """A number that is known already, with the call that gives it."""
        if not is_symbolic(value):
            return value
        if (found := self._numbers.get(value)) is not None:
            return found
        node = self.node(target, args, {})
        self.add(node, removable=True)
        return self.stand_in(node.name, value)

    def stand_in(self, name: str, value: Any, shared: bool = True) -> Obj:
        """A node's value as the code sees it. Lists and `Cases` are not taken apart."""
        self.values[name] = value
        if isinstance(value, Value):
            return Tensor(name, value)
        if isinstance(value, tuple | LongList | Cases):
            return Traced(name, value)
        if not is_symbolic(value):
            return to_torch(value)
        number = Number(name, value, python_type(value))
        return self._numbers.setdefault(value, number) if shared else number

    def item(self, whole: Traced, index: int) -> Obj:
        """One of several results."""
        node = self.node(operator.getitem, (Ref(whole.name), index), {})
        node.target = None
        self.add(node, removable=True)
        return self.stand_in(node.name, whole.value[index])

    @contextmanager
    def inner_block(self) -> Iterator[Block]:
        outer, numbers = self.block, self._numbers
        self.block, self._numbers = Block(modes=outer.switched or outer.modes), dict(numbers)
        try:
            yield self.block
        finally:
            self.block.is_open = False
            self.block, self._numbers = outer, numbers

    def argument(self, value: Obj) -> Any:
        """A tensor or a number as a node takes it."""
        if isinstance(value, Traced):
            return Ref(value.name)
        return Ref(self.tensor(value).name) if is_tensor(value) else value

    def value_if_met(self, tensor: Obj) -> Any:
        """For a real tensor, which this does not make an input of the graph."""
        return getattr(self._proxies.get(id(tensor)), "value", None)

    def value_of(self, value: Obj) -> Any:
        if isinstance(value, Traced):
            return value.value
        return self.tensor(value).value if is_tensor(value) else value
