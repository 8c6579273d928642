"""Steps as nodes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch.fx import Node

from ...analyzer.core.effects import Site
from ...analyzer.core.trace import Call
from ...analyzer.core.values import Dense, FakeValue, LongList, Value
from ...analyzer.ir import graph as ir
from ...analyzer.ir.dtypes import BOOL, INT64
from ...analyzer.ir.live_values import resolve_op
from ...analyzer.ir.trees import leaves
from ...analyzer.rules.control import autocast
from ...analyzer.torch_private import building, capturing, graphs
from ...errors import Error
from ...solvers import Real, symbol_name, symbols_of
from ...solvers.terms.arithmetic import is_condition
from ...solvers.terms.walk import Point
from .literals import literal
from .refusals import ExportError, refusal
from .regions import Autocast, Cond, While
from .scopes import MissingError, Scope, aten
from .steps import Alias, Branch, Check, Loop, Step, names_in
from .storages import Storages
from .symbols import Reading, read_symbols

_ARITHMETIC = ("operator.", "math.", "builtins.", "torch.sym_", "torch._sym_")
_READS_ONE = ("aten.item.default", "aten._local_scalar_dense.default", "aten.is_nonzero.default")


def _without_gradients(graph: ir.Graph, enabled: bool = True) -> Iterator[ir.Node]:
    """The nodes that the model runs under `no_grad`."""
    for node in graph.nodes:
        if node.target is capturing.grad_switch():
            enabled = bool(node.args[0])
        elif not enabled:
            yield node
        for inner in leaves(node.args, ir.Graph):
            yield from _without_gradients(inner, enabled)


def _casts(step: Step) -> tuple[autocast.Region, ...]:
    modes = step.modes if isinstance(step, Call) else ()
    regions = {r.device: r for m in modes if isinstance(m, autocast.Autocast) for r in m.regions}
    return tuple([region for region in regions.values() if region.enabled])


def _provenance(node: ir.Node, root: str) -> dict[str, object]:
    """What PyTorch's tools read of where a node comes from."""
    modules = {"": root} | {path: kind for path, kind in node.modules if path}
    stack = {f"L__self__{path and '_'}{path}": (path, kind) for path, kind in modules.items()}
    meta: dict[str, object] = {"nn_module_stack": stack, "torch_fn": (node.name, node.op)}
    return meta | {"stack_trace": trace} if (trace := node.meta.get("stack_trace")) else meta


class Emitter:
    def __init__(
        self,
        graph: ir.Graph,
        root: str,
        storages: Storages,
        lift: Callable[[torch.Tensor], Dense],
        example: Point,
    ) -> None:
        self._root, self._storages, self._lift, self._example = root, storages, lift, example
        self._no_gradient = set(_without_gradients(graph))
        self._detached: set[Value] = set()
        self._site: Site | None = None

    def run(self, scope: Scope, steps: Sequence[Step]) -> None:
        for casts, group in groupby(steps, _casts):
            self._cast(scope, list(group), casts)

    def _cast(self, scope: Scope, steps: list[Step], casts: Sequence[autocast.Region]) -> None:
        if casts:
            region = Autocast(scope, casts[0], self._storages)
            self._cast(region.scopes[0], steps, casts[1:])
            return region.close()
        for step in steps:
            self.enter(scope, step.site)
            try:
                self._step(scope, step)
            except MissingError as missing:
                raise self.lacking(step.site, missing) from None
            except ExportError:
                raise
            except Error as error:
                raise refusal(step.site, str(error)) from None

    def enter(self, scope: Scope, site: Site) -> None:
        scope.meta = _provenance(site.node, self._root)

    @staticmethod
    def lacking(site: Site, missing: MissingError) -> ExportError:
        what = "a number" if isinstance(missing.key, str) else "a tensor"
        return refusal(site, f"this call takes {what} that no operator of a program computes")

    def _step(self, scope: Scope, step: Step) -> None:
        if isinstance(step, Call):
            self._call(scope, step)
        elif isinstance(step, Alias):
            scope.define(step.merged, scope.get(step.source))
            if not step.is_exact or step.source in scope.loose:
                scope.loose.add(step.merged)
        elif isinstance(step, Check):
            if all(map(scope.has, symbols_of(step.condition))):
                scope.check(step.condition, step.message)
        elif isinstance(step, Branch):
            self._branch(scope, step)
        elif isinstance(step, Loop):
            self._loop(scope, step)

    def _loop(self, scope: Scope, loop: Loop) -> None:
        region = While(scope, loop, self._storages)
        for inner in region.scopes:
            nodes = [inner.placeholder("carried", None) for _ in region.given]
            self._define_tensors(inner, nodes, region.given)
            self.run(inner, loop.reading)
        region.begin_turn()
        self.run(region.scopes[1], loop.body)
        self._define_tensors(scope, region.finals(), loop.finals)

    def _define_tensors(
        self, scope: Scope, nodes: Sequence[Node], tensors: Sequence[Dense]
    ) -> None:
        """The numbers that their sizes follow are read later, so no symbol is solved for here."""
        for node, tensor in zip(nodes, tensors):
            bare = [pair for pair in enumerate(tensor.sizes) if symbol_name(pair[1])]
            read_symbols(scope, [self._size(scope, node, *pair) for pair in bare])
            node.meta["val"] = scope.metadata.of(tensor)
            scope.define(tensor, node)

    def _branch(self, scope: Scope, branch: Branch) -> None:
        region = Cond(scope, branch, self._storages, self._example)
        self.run(region.scopes[0], branch.then)
        self.run(region.scopes[1], branch.otherwise)
        region.close()

    def _call(self, scope: Scope, call: Call) -> None:
        op, result = call.op.name, call.result
        if leaves(call.args, ir.Graph):
            raise Error(
                f"`{op.partition('.')[2]}` takes a function, and is not yet exported for every size"
            )
        if op == "torch.tensor" and type(result) is Dense:
            return scope.define(result, literal(scope, call.args[0], result, self._lift))
        if op.startswith(_ARITHMETIC) or isinstance(result, LongList) or op.endswith("_autocast"):
            return None  # Terms are spelled, and items are cut out, where they are used.
        if op.startswith("torch.") and not op.startswith(graphs.PREDISPATCH_MODULE):
            raise Error(f"`{op}` is not an operator, and is not yet exported for every size")
        target = resolve_op(op)
        schema = building.schema_of(target)
        if not (schema is None or schema.is_mutable or result is None):
            fresh = [x for x in leaves(result, Value) if not scope.has(x)]
            if not fresh and all(map(scope.has, names_in(result))):
                return None
        if op in _READS_ONE:
            return self._read_one(scope, call)
        if target is aten.view.default and not self._storages.layouts_matter:
            target = aten.reshape.default  # The operand may have been laid out anew.
        argument = partial(self._argument, scope, call.site.node in self._no_gradient)
        args = [argument(value) for value in call.args]
        node = scope.emit(target, args, {k: argument(x) for k, x in call.kwargs.items()}, None)
        self._define(scope, node, result, call)
        if schema is not None and len(schema.returns) > 1:
            node.meta["val"] = tuple(node.meta["val"])

    def _argument(self, scope: Scope, detaches: bool, value: Any) -> Any:
        """Under `no_grad` the operands are detached, which needs no subgraph."""
        if detaches and isinstance(value, tuple):
            return [self._argument(scope, detaches, item) for item in value]
        given = scope.argument(value)
        is_attached = detaches and type(value) is Dense and value not in self._detached
        if is_attached and (value.dtype.is_float or value.dtype.is_complex):
            return scope.node(aten.detach.default, (given,), given.meta["val"])
        return given

    def _define(self, scope: Scope, node: Node, result: FakeValue, call: Call) -> None:
        if isinstance(result, tuple):
            items = [scope.node(operator.getitem, (node, at), None) for at in range(len(result))]
            for item, value in zip(items, result):
                self._define(scope, item, value, call)
            node.meta["val"] = [item.meta["val"] for item in items]
            return
        if isinstance(result, Value):
            sizes = enumerate(getattr(result, "sizes", ()))
            read_symbols(scope, [self._size(scope, node, *pair) for pair in sizes])
            if not scope.has(result):
                scope.define(result, node)
            if call.site.node in self._no_gradient and not call.written:
                self._detached.add(result)
        elif new := [name for name in names_in(result) if not scope.has(name)]:
            return self._define_number(scope, node, result, new)
        node.meta["val"] = scope.metadata.of(result)

    @staticmethod
    def _size(scope: Scope, tensor: Node, dim: int, size: Any) -> Reading:
        symbols = scope.metadata.symbols
        return size, lambda: scope.node(aten.sym_size.int, (tensor, dim), symbols.unbacked_size())

    @staticmethod
    def _define_number(scope: Scope, node: Node, result: Any, new: list[str]) -> None:
        kind = bool if is_condition(result) else float if isinstance(result, Real) else int
        node.meta["val"] = scope.metadata.symbols.unbacked(kind)
        if kind is int:
            read_symbols(scope, [(result, lambda: node)])
            scope.remember(result, node)
        elif len(new) == 1:
            flag = node if kind is float else scope.call(torch.sym_ite, node, 1, 0)
            assert isinstance(flag, Node)
            scope.define(new[0], flag)

    def _read_one(self, scope: Scope, call: Call) -> None:
        """A flag is read as an integer, which PyTorch can trace again without knowing it."""
        tensor = call.args[0]
        assert isinstance(tensor, Dense)
        node, (name, *_) = (
            scope.get(tensor),
            [n for n in names_in(call.result) if not scope.has(n)],
        )
        if isinstance(call.result, Real):
            return scope.define(name, scope.unboxed(node, float))
        if not tensor.dtype.is_integer:
            flags, counts = (scope.metadata.of(tensor.new(tensor.sizes, x)) for x in (BOOL, INT64))
            node = node if tensor.dtype is BOOL else scope.node(aten.ne.Scalar, (node, 0), flags)
            node = scope.node(aten.to.dtype, (node, torch.int64), counts)
        scope.define(name, scope.unboxed(node, int))
