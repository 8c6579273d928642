"""A graph under construction, and the subgraphs of its operators for control flow.

Nothing is declared ahead. A value enters a subgraph, or leaves one, when it is first asked for on
the other side, so a subgraph has just the operands and results that are used.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from math import inf
from typing import Any, TypeAlias

import torch
from torch.fx import Node

from ...analyzer.core.values import Argument, Dense, Value
from ...analyzer.ir.live_values import to_torch
from ...analyzer.torch_private import building
from ...solvers import Bool, Expr, Real, Size, symbols_of
from ...solvers.decide.facts import Facts
from ...solvers.terms.cond import Junction, Literal
from ...solvers.terms.functions import Function as Applied
from ..size_nodes import Example, Function, Operand, SizeNodes, example_of
from .lengths import ragged_term
from .metadata import Metadata
from .storages import Storages

aten = torch.ops.aten
Key: TypeAlias = Value | str  # A tensor, or the name of a symbol.


class MissingError(Exception):
    """No node computes this tensor or symbol."""

    def __init__(self, key: Key) -> None:
        self.key = key


class Scope(SizeNodes):
    def __init__(self, metadata: Metadata, meta: dict[str, object], region: Region | None) -> None:
        super().__init__(torch.fx.Graph(), self.get, meta)
        self.metadata, self.region = metadata, region
        self.nodes: dict[Key, Node] = {}
        self.made: dict[Key, Region | None] = {}  # Here, or in which of the regions here.
        self.regions: list[Region] = []
        # Tensors whose nodes may have other sizes on the paths that do not read them.
        self.loose: set[Value] = set() if region is None else region.outer.loose
        self.path: tuple[Bool, ...] = () if region is None else region.outer.path
        # If set, a size that the path fixes is spelled as its number.
        self.pins: Facts | None = None if region is None else region.outer.pins
        self._last_input: Node | None = None

    def example(self, target: Function, *examples: Example) -> Example:
        return self.metadata.call(target, *examples)

    def is_nonzero(self, divisor: Expr | int) -> bool:
        return self.metadata.is_nonzero(divisor)

    def applied(self, function: Applied, operands: tuple[Size, ...]) -> Operand:
        return ragged_term(self, function, operands)

    def float_function(self, name: str, operand: Operand) -> Operand:
        boxed = self.boxed(operand)
        target, *rest = (
            (aten.to.dtype, torch.float32) if name == "float32" else (getattr(aten, name).default,)
        )
        return self.unboxed(self.node(target, (boxed, *rest), boxed.meta["val"]), float)

    def boxed(self, number: Operand, dtype: torch.dtype | None = None) -> Node:
        is_float = isinstance(example_of(number), float | torch.SymFloat)
        dtype = dtype or (torch.float64 if is_float else torch.int64)
        example = self.metadata.symbols.tensor((), (), dtype, "cpu")
        return self.emit(aten.scalar_tensor.default, (number,), {"dtype": dtype}, example)

    def unboxed(self, tensor: Node, kind: type) -> Node:
        return self.node(aten.item.default, (tensor,), self.metadata.symbols.unbacked(kind))

    def emit(
        self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: object
    ) -> Node:
        node = self.node(target, tuple(args), example)
        node.kwargs = dict(kwargs)
        return node

    def placeholder(self, name: str, example: object) -> Node:
        last, graph = self._last_input, self.graph
        with graph.inserting_before() if last is None else graph.inserting_after(last):
            node = self._last_input = graph.placeholder(name)
        node.target, node.meta["val"] = node.name, example
        return node

    def test(self, condition: Bool) -> Operand:
        """A condition as one comparison, since AOTInductor cannot write `and` or `or` of sizes."""
        spans = condition.spans if isinstance(condition, Literal) else ()
        is_one = len(spans) == 1 and (spans[0][0] == spans[0][1] or inf in map(abs, spans[0]))
        is_unequal = len(spans) == 2 and spans == ((-inf, spans[0][1]), (spans[0][1] + 2, inf))
        if isinstance(condition, bool) or is_one or is_unequal:
            return self.term(condition)
        return self.call(operator.eq, self.flag(condition), 1)

    def check(self, condition: Bool, message: str) -> None:
        """PyTorch takes an assertion on numbers as a fact everywhere, even one in a branch."""
        if condition is True:
            return
        if any(map(self._is_known_on_other_paths, symbols_of(condition))):
            flag = self.boxed(self.flag(condition), torch.bool)
            self.node(building.tensor_assertion(), (flag, message), None)
        else:
            self.node(building.scalar_assertion(), (self.test(condition), message), None)

    def _is_known_on_other_paths(self, name: str) -> bool:
        if (region := self.region) is None:
            return False
        outer = region.outer
        return outer._is_known_on_other_paths(name) if region.always_runs else outer.has(name)

    def define(self, key: Key, node: Node) -> None:
        self.nodes[key], self.made[key] = node, None
        if isinstance(key, str):
            self.metadata.bind(key, node.meta["val"])

    def has(self, key: Key) -> bool:
        return key in self.made or (self.region is not None and self.region.outer.has(key))

    def names(self) -> set[str]:
        """The symbols that it has so far."""
        own = {key for key in self.made if isinstance(key, str)}
        return own if self.region is None else own | self.region.outer.names()

    def get(self, key: Key) -> Node:
        if key not in self.nodes:
            if (inner := self.made.get(key)) is not None:
                self.nodes[key] = inner.export(key)
            elif self.region is not None:
                self.nodes[key] = self.region.take(key, self)
            else:
                raise MissingError(key)
        return self.nodes[key]

    def argument(self, value: Argument) -> Any:
        if isinstance(value, Value):
            return self.get(value)
        if isinstance(value, tuple):
            return [self.argument(item) for item in value]
        if isinstance(value, Expr) and self.pins is not None:
            return self.term(self.pins.simplify(value))
        if isinstance(value, Expr | Real | Literal | Junction):
            return self.term(value)
        return to_torch(value)

    def finished(self, results: Sequence[Any] | Node) -> torch.fx.GraphModule:
        """Call it once, on the outermost scope, when nothing more will be asked for."""
        root = torch.nn.Module()
        for region in self.regions:
            for name, module in region.finished().items():
                root.add_module(name, module)
        self.graph.output(results if isinstance(results, Node) else tuple(results))
        _put_in_order(self.graph)
        _hide_assertions_on_data(self.graph)
        return torch.fx.GraphModule(root, self.graph)


def _hide_assertions_on_data(graph: torch.fx.Graph) -> None:
    """Loading would replace a symbol that one pins down, and then miss the node that makes it."""
    for node in graph.find_nodes(op="call_function", target=building.scalar_assertion()):
        for test in node.all_input_nodes:
            if isinstance(value := test.meta["val"], torch.SymBool) and value.node.hint is None:
                test.meta["val"] = True


def _put_in_order(graph: torch.fx.Graph) -> None:
    """Move what was made on a late request, all of it without effects, ahead of its first use."""
    placed: set[Node] = set()

    def place(node: Node) -> None:
        for needed in node.all_input_nodes:
            if needed not in placed:
                node.prepend(needed)
                place(needed)
        placed.add(node)

    for node in list(graph.nodes):
        if node not in placed:
            place(node)


class Region:
    """A node that runs subgraphs, all of which take the same operands from outside."""

    target: Any
    labels: Sequence[str]
    shows_inside = True  # What its subgraphs compute can be asked for afterwards.
    always_runs = False

    def __init__(self, outer: Scope, storages: Storages) -> None:
        self.outer, self.storages = outer, storages
        self.scopes = [Scope(outer.metadata, outer.meta, self) for _ in self.labels]
        self.results: list[Any] = [[] for _ in self.labels]
        self.operands: dict[Key, Node] = {}
        self._inputs: dict[tuple[Node, Hashable], list[Node]] = {}
        self._items: list[Node] = []

    def take(self, key: Key, inner: Scope) -> Node:
        """A value from outside. A float travels as a tensor."""
        if isinstance(self.outer.get(key).meta["val"], torch.SymFloat):
            return inner.unboxed(self.passed(key, inner, self.outer.boxed), float)
        return self.passed(key, inner, lambda node: node)

    def passed(
        self, key: Key, inner: Scope, prepare: Callable[[Node], Node], way: Hashable = None
    ) -> Node:
        """The placeholder for an outer value. Keys of one node share it, if prepared one way."""
        node = self.outer.get(key)
        if (node, way) not in self._inputs:
            given = self.operands[key] = self._apart(key, prepare(node))
            example = given.meta["val"]
            self._inputs[node, way] = [s.placeholder(node.name, example) for s in self.scopes]
        return self._inputs[node, way][self.scopes.index(inner)]

    def _apart(self, key: Key, node: Node) -> Node:
        """PyTorch does not trace an operator again if two of its operands share memory."""
        others = [other for other in self.operands if type(other) is Dense]
        if type(key) is Dense and self.storages.is_copied_among(key, others):
            return self.outer.node(aten.clone.default, (node,), node.meta["val"])
        return node

    def close(self) -> None:
        """Place the node, once the steps of the subgraphs are there."""
        outer = self.outer
        self.graphs = []
        for label in self.labels:
            self.graphs.append(outer.graph.create_node("get_attr", f"{label}_{len(outer.regions)}"))
            self.graphs[-1].meta.update(outer.meta)
        self.node = outer.node(self.target, (), None)
        outer.regions.append(self)
        for scope in self.scopes if self.shows_inside else ():
            outer.made.update({key: self for key in scope.made if not outer.has(key)})

    def result(self, given: Sequence[Any], example: object) -> Node:
        """One more result, for which each subgraph gives a node."""
        for results, node in zip(self.results[-len(given) :], given):
            results.append(node)
        self._items.append(
            self.outer.node(operator.getitem, (self.node, len(self._items)), example)
        )
        return self._items[-1]

    def export(self, key: Key) -> Node:
        """A value from inside."""
        raise NotImplementedError

    def arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def finished(self) -> dict[str, torch.fx.GraphModule]:
        if not self._items:  # It runs for its effects, and PyTorch wants a result.
            fillers = [scope.boxed(0) for scope in self.scopes]
            self.result(fillers, fillers[0].meta["val"])
        self.node.args = self.arguments()
        self.node.meta["val"] = tuple([item.meta["val"] for item in self._items])
        return {
            str(graph.target): scope.finished(results)
            for graph, scope, results in zip(self.graphs, self.scopes, self.results)
        }
