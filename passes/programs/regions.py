"""Branches, loops and autocast as PyTorch's operators for them."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from ...analyzer.core.forms import contiguous_strides, gapless_order
from ...analyzer.core.values import Dense, Value
from ...analyzer.ir.live_values import to_torch
from ...analyzer.rules.control import autocast
from ...errors import Error
from ...solvers import Expr, Size, ge, maximum, not_, symbols_of
from ...solvers.decide.facts import Facts
from ...solvers.terms.walk import Point
from ..size_nodes import Operand
from .metadata import dim_order
from .retracing import fails_at
from .scopes import Key, Region, Scope, aten
from .steps import Alias, Branch, Loop
from .storages import Storages


def is_packed(tensor: Dense) -> bool:
    """Whether it is contiguous, from the start of its storage."""
    strides = contiguous_strides(tensor.sizes)
    return all(x.strides == strides and x.offset == 0 for x in tensor.form.layouts)


def _is_gapless(tensor: Dense) -> bool:
    """Whether a clone has its strides."""
    return all(gapless_order(tensor.sizes, x.strides) is not None for x in tensor.form.layouts)


def packed_copy(scope: Scope, node: Node, tensor: Dense) -> Node:
    example = scope.metadata.of(tensor.new(tensor.sizes))
    options = {"memory_format": torch.contiguous_format}
    return scope.emit(aten.clone.default, (node,), options, example)


def _permuted(scope: Scope, node: Node, order: list[int], example: object) -> Node:
    if order == sorted(order):
        return node
    return scope.node(aten.permute.default, (node, order), example)


def blank(scope: Scope, like: Dense, target: Any = aten.empty.memory_format) -> Node:
    options = {"dtype": to_torch(like.dtype), "device": torch.device(like.device)}
    return scope.emit(target, (scope.argument(like.sizes),), options, scope.metadata.of(like))


class Cond(Region):
    target = torch.ops.higher_order.cond
    labels = ("true_graph", "false_graph")

    def __init__(self, outer: Scope, branch: Branch, storages: Storages, example: Point) -> None:
        super().__init__(outer, storages)
        self._branch = branch
        sides = (branch.then, branch.condition), (branch.otherwise, not_(branch.condition))
        for scope, (steps, condition) in zip(self.scopes, sides):
            scope.path = (*outer.path, condition)
            if scope.pins is not None or fails_at(steps, example):
                scope.pins = Facts([*outer.metadata.facts.conditions, *scope.path])
        self._predicate = outer.test(branch.condition)
        self._ahead = outer.names()  # A side that took a later symbol would wait for itself.

    def arguments(self) -> tuple[Any, ...]:
        return self._predicate, *self.graphs, tuple(self.operands.values())

    def take(self, key: Key, inner: Scope) -> Node:
        """Sizes that a side fixes are restated by `as_strided`, which tracing takes on trust."""
        node = self._taken(key, inner)
        if inner.pins is None or type(key) is not Dense or not self._has_sizes(key):
            return node
        if tuple(map(inner.pins.simplify, key.sizes)) == key.sizes:
            return node
        strides = [
            inner.node(aten.sym_stride.int, (node, dim), stride)
            for dim, stride in enumerate(node.meta["val"].stride())
        ]
        arguments = node, inner.argument(key.sizes), strides
        return inner.node(aten.as_strided.default, arguments, node.meta["val"])

    def _taken(self, key: Key, inner: Scope) -> Node:
        """A computed tensor travels flat.

        Inductor lays an operand out as it likes, and the sides read it by eager's strides.
        """
        node, storages = self.outer.get(key), self.storages
        if type(key) is not Dense or not key.ndim or node.op == "placeholder":
            return super().take(key, inner)
        keeps_layout = storages.layouts_matter and not is_packed(key)
        if (
            keeps_layout
            or not self._has_sizes(key)
            or not storages.may_copy_into(key, self._branch)
        ):
            return super().take(key, inner)
        order = dim_order(key.form)
        ordered = inner.metadata.of(key.new([key.sizes[dim] for dim in order]))
        flat = inner.metadata.of(key.new([key.numel]))

        def flattened(node: Node) -> Node:
            node = _permuted(self.outer, node, order, ordered)
            node = self.outer.node(aten.flatten.using_ints, (node,), flat)
            return self.outer.node(aten.contiguous.default, (node,), flat)

        taken = self.passed(key, inner, flattened, tuple(order))
        sizes = [self._as_outside(inner, key.sizes[dim]) for dim in order]
        back = [order.index(dim) for dim in range(key.ndim)]
        viewed = inner.node(aten.view.default, (taken, sizes), ordered)
        whole = _permuted(inner, viewed, back, None)
        whole.meta["val"] = node.meta["val"]
        return whole

    def _as_outside(self, inner: Scope, size: Size) -> Operand:
        pins = self.outer.pins
        return inner.term(size if pins is None else pins.simplify(size))

    def _has_sizes(self, tensor: Dense) -> bool:
        """Whether its sizes can be spelled outside the branch, and hold on every path."""
        names = [name for size in tensor.sizes for name in symbols_of(size)]
        return tensor not in self.outer.loose and all(map(self.outer.has, names))

    def export(self, key: Key) -> Node:
        if isinstance(key, Dense):
            return self._tensor(key)
        if not isinstance(key, str):
            raise Error(f"a tensor such as {key} cannot leave a branch")
        known = next(scope.get(key) for scope in self.scopes if key in scope.made)
        kind = float if isinstance(known.meta["val"], torch.SymFloat) else int
        boxes = [s.boxed(s.get(key) if key in s.made else kind(1)) for s in self.scopes]
        return self.outer.unboxed(self.result(boxes, boxes[0].meta["val"]), kind)

    def _tensor(self, tensor: Dense) -> Node:
        sides = self._branch.then, self._branch.otherwise
        sources = [
            next((x.source for x in steps if type(x) is Alias and x.merged is tensor), tensor)
            for steps in sides
        ]
        present = [x for x, scope in zip(sources, self.scopes) if tensor in scope.made]
        may_copy = self.storages.may_copy(tensor, self._branch)
        repacks = may_copy and (not self.storages.layouts_matter or all(map(is_packed, present)))
        nodes = [scope.get(tensor) if tensor in scope.made else None for scope in self.scopes]
        outer, sizes = self.outer, tensor.sizes
        shown = tensor.new(sizes if len(present) == 2 else [*map(self._anywhere, sizes)])
        # Tracing again keeps neither sizes nor strides that the sides spell differently.
        fills = len(present) == 2 or all(symbols_of(size) <= self._ahead for size in sizes)
        is_flat = repacks and fills and self._has_sizes(tensor) and type(shown.numel) is Expr
        if shown.sizes != sizes:
            outer.loose.add(tensor)
        passed = shown.new([shown.numel]) if is_flat else shown
        given = []
        for scope, node, source in zip(self.scopes, nodes, sources):
            if node is None:
                given.append(blank(scope, passed))  # Nothing reads it on this path.
            elif is_flat:
                flat = source.new([source.numel])
                node = scope.node(aten.flatten.using_ints, (node,), scope.metadata.of(flat))
                given.append(self._alike(scope, packed_copy(scope, node, flat), flat, passed))
            elif repacks:
                given.append(packed_copy(scope, node, source))
            else:
                given.append(node)
        node = self.result(given, outer.metadata.of(passed if repacks else tensor))
        if is_flat:
            arguments = node, outer.argument(shown.sizes)
            return outer.node(aten.view.default, arguments, outer.metadata.of(shown))
        return node

    def _alike(self, scope: Scope, node: Node, flat: Dense, passed: Dense) -> Node:
        """Where the sides spell a length differently, PyTorch asserts bounds that it guesses."""
        (length,) = passed.sizes
        is_spelled = flat.sizes == passed.sizes and scope.pins is self.outer.pins
        if is_spelled or not symbols_of(length) <= self._ahead:
            return node
        arguments = node, [self._as_outside(scope, length)], [1]
        return scope.node(aten.as_strided.default, arguments, scope.metadata.of(passed))

    def _anywhere(self, size: Size) -> Size:
        """The size, in a form that can be allocated on the path that does not have the tensor."""
        if not symbols_of(size) <= self._ahead:
            return 2
        return size if self.outer.metadata.facts.decide(ge(size, 0)) else maximum(size, 0)


class While(Region):
    """PyTorch cannot decompose a loop that writes to an operand, so a turn writes to a stand-in.

    That is the result of `lift_fresh`, which is a copy when it is traced, and in eager the operand
    itself, so a turn stays cheap. The loop carries it, and copies it back at the end.
    """

    target = torch.ops.higher_order.while_loop
    labels = ("test_graph", "body_graph")
    shows_inside = False

    def __init__(self, outer: Scope, loop: Loop, storages: Storages) -> None:
        super().__init__(outer, storages)
        self._loop = loop
        written = [] if storages.layouts_matter else storages.written_throughout(loop)
        self._stood_in = [tensor for tensor in written if _is_gapless(tensor)]
        self._added = [tensor for tensor in self._stood_in if tensor not in loop.given]
        self.given = [*loop.given, *self._added]
        self._repacks = [
            storages.may_copy(tensor, loop) and not storages.layouts_matter
            for tensor in loop.finals
        ]
        self._starts = self._handed_on(outer, loop.starts)

    def _handed_on(self, scope: Scope, tensors: list[Dense]) -> list[Node]:
        return [
            packed_copy(scope, scope.get(tensor), tensor) if repacks else scope.get(tensor)
            for tensor, repacks in zip(tensors, self._repacks)
        ] + [scope.get(tensor) for tensor in self._added]

    def begin_turn(self) -> None:
        body = self.scopes[1]
        for tensor in self._stood_in:
            node = body.get(tensor)
            body.define(tensor, body.node(aten.lift_fresh.default, (node,), node.meta["val"]))

    def finals(self) -> list[Node]:
        """Close the loop, whose subgraphs have their steps."""
        test, body = self.scopes
        self.results[0] = test.boxed(test.flag(self._loop.going), torch.bool)
        following = self._handed_on(body, self._loop.following)
        self.close()
        keys = [*self.given, *self.operands]
        own = [(at, key) for at, key in enumerate(keys) if key not in self._stood_in]
        if written := [str(at) for at, key in own if self.storages.is_written_in(self._loop, key)]:
            self.node.kwargs = {"mutated_arg_indices": ",".join(written)}
        finals = [
            self.result([node], start.meta["val"]) for node, start in zip(following, self._starts)
        ]
        for at, (tensor, start) in enumerate(zip(self.given, self._starts)):
            if tensor in self._stood_in:
                finals[at] = self.outer.node(
                    aten.copy_.default, (start, finals[at]), start.meta["val"]
                )
        return finals

    def arguments(self) -> tuple[Any, ...]:
        return *self.graphs, tuple(self._starts), tuple(self.operands.values())


class Autocast(Region):
    target = torch.ops.higher_order.wrap_with_autocast
    labels = ("autocast_graph",)
    always_runs = True

    def __init__(self, outer: Scope, region: autocast.Region, storages: Storages) -> None:
        super().__init__(outer, storages)
        self._region = region

    def arguments(self) -> tuple[Any, ...]:
        device, dtype, enabled = self._region
        return device, to_torch(dtype), enabled, None, *self.graphs, *self.operands.values()

    def export(self, key: Key) -> Node:
        node = self.scopes[0].get(key)
        if isinstance(key, Value):
            return self.result([node], node.meta["val"])
        box = self.scopes[0].boxed(node)
        kind = float if isinstance(node.meta["val"], torch.SymFloat) else int
        return self.outer.unboxed(self.result([box], box.meta["val"]), kind)
