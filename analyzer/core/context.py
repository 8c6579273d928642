"""What a rule sees: the first argument of every rule."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from ...solvers import Bool, all_of, any_of
from ...solvers.decide.facts import Facts
from ...solvers.decide.prover import Prover
from ...solvers.terms.expr import TooComplexError
from ..ir.graph import Graph, Node
from ..ir.operators import qualified
from ..ir.trees import leaves
from .effects import Write
from .elements import UNKNOWN, Elements, origin
from .facets import Op
from .forms import Layout, Sizes
from .kind import AnyKind, kind_named
from .statements import Statements
from .statements import UnsupportedError as UnsupportedError
from .target import Target
from .trace import Call, Traced
from .values import Argument, Cases, Dense, FakeValue, Storage, Unknown, Value

_T = TypeVar("_T")
_DENSE, _CPU = frozenset({Dense}), frozenset({"cpu"})
_COMPOUND = frozenset({Cases, tuple})


class Mode(Hashable, Protocol):
    """Ambient state that sees every call, as autocast does."""

    def call(
        self, ctx: Context, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> FakeValue: ...


class Lowering(Protocol):
    """Turns calls of PyTorch's Python API into calls of operators."""

    def call(
        self, ctx: Context, node: Node, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> FakeValue:
        """The value of a node that has a live `target`."""

    def run_python(
        self, ctx: Context, target: object, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> FakeValue:
        """The result of a Python function or a module, whose calls are lowered in turn."""


def debugging() -> bool:
    """With SHAPEPROOF_DEBUG set, a rule's crash is raised and not reported as a doubt."""
    return bool(os.environ.get("SHAPEPROOF_DEBUG"))


class Context(Statements):
    """`Statements`, with the layouts of tensors, writes to them, and calls of other rules."""

    modes: tuple[Mode, ...]  # The last one sees a call first.
    lowering: Lowering  # Set by `new_context`.

    def __init__(self, facts: Facts | None = None, prover: Prover | None = None) -> None:
        super().__init__(facts or Facts(), prover or Prover())
        self.target = Target.installed()
        self.kinds: dict[str, AnyKind] = {}  # Those that the walk has met.
        self.written: list[Dense] = []  # By the current node.
        self.rebound: Value | None = None
        self.saw_aliasing = False
        # How and when each index vector was made, as it may become a jagged tensor's offsets.
        self.derivations: dict[
            Dense, tuple[str, Sequence[Argument], Mapping[str, Argument], int]
        ] = {}
        self.logs_derivations = True
        # Set by the engine.
        self.graph: Graph
        self.run_graph: Callable[[Graph, Sequence[FakeValue]], tuple[FakeValue, ...]]
        self.name_of: Callable[[Value], str]

    # Layouts and storage

    def _layout_index(self, tensor: Dense) -> int:
        form = tensor.form
        if len(form.layouts) == 1:
            return 0
        if not form.settled:
            return self.choose(form, [layout.when for layout in form.layouts])
        last = len(form.layouts) - 1
        return next((i for i in range(last) if self.branch(form.layouts[i].when)), last)

    def layout(self, tensor: Dense) -> Layout:
        """The tensor's layout on this path, splitting if it has several."""
        return tensor.form.layouts[self._layout_index(tensor)]

    def strides(self, tensor: Dense) -> tuple[Sizes, Bool]:
        """The strides and their `open_when`. Splits less often than `layout`."""
        first, *others = tensor.form.layouts
        if not others:
            return first.strides, first.open_when
        if any(other.strides != first.strides for other in others):
            layout = self.layout(tensor)
            return layout.strides, layout.open_when
        return first.strides, any_of(*[all_of(x.when, x.open_when) for x in (first, *others)])

    def storage(self, tensor: Dense) -> Storage:
        self.saw_aliasing = True
        return tensor.storages[self._layout_index(tensor)]

    def same_storage(self, first: Dense, second: Dense) -> bool:
        self.saw_aliasing = True
        if not any(storage in second.storages for storage in first.storages):
            return False
        return self.storage(first) is self.storage(second)

    def write(self, tensor: Dense, elements: Elements) -> None:
        """The operator writes to the tensor, whose elements are afterwards as given."""
        self.saw_aliasing = True
        self.written.append(tensor)
        self.store(tensor, elements)
        for layout, storage in zip(tensor.form.layouts, tensor.storages):
            for reached in (storage, *storage.peers):
                if reached.origin:
                    self.record(Write(layout.when, self.site, reached))

    def rebind(self, tensor: Value) -> None:
        """The node's result replaces this tensor object under all its names, as for `t_`."""
        self.repeatable = False
        self.rebound = tensor

    # What the memo cannot see

    def surroundings(self) -> tuple[Node, Graph]:
        """The current node and its graph, for a rule whose result depends on them."""
        self.repeatable = False
        return self.site.node, self.graph

    def run_foreign(self, function: Callable[[], _T]) -> _T:
        """Run code that may read anything, such as a user's rule."""
        self.repeatable = False
        return function()

    # Other rules

    def call(self, op: str, *args: Any, **kwargs: Any) -> Any:
        """Apply another operator, as in `ctx.call("permute", x, (1, 0))`."""
        return self.resolve(self.apply(qualified(op), args, kwargs))

    def dense(self, op: str, *args: Argument, **kwargs: Argument) -> Dense:
        """`call` for an operator that returns one dense tensor."""
        result = self.call(op, *args, **kwargs)
        if type(result) is not Dense:
            raise UnsupportedError(f"it needs a dense tensor from {op}")
        return result

    def resolve(self, value: Any) -> Any:
        """The value on this path, with no `Cases` left in it."""
        if type(value) is Cases:
            *others, last = value.options
            return next((option for when, option in others if self.branch(when)), last[1])
        if type(value) is tuple:
            if _COMPOUND.isdisjoint(map(type, value)):
                return value
            return tuple([self.resolve(item) for item in value])
        return value

    def apply(self, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]) -> FakeValue:
        """`call` for a qualified name. The result may be `Cases`."""
        if self.trace is not None and not self.in_rule:
            return self._traced(self.trace, op, args, kwargs)
        if self.modes:
            mode = self.modes[-1]
            return self._merged(lambda: mode.call(self, op, args, kwargs))
        return self.dispatch(op, args, kwargs)

    def _traced(
        self, trace: list[Traced], op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> FakeValue:
        count, modes, self.in_rule = len(self.written), self.modes, True
        try:
            result = self.apply(op, args, kwargs)
        finally:
            self.in_rule = False
        written = tuple(dict.fromkeys(self.written[count:]))
        given = tuple(args), dict(kwargs)
        trace.append(Call(True, self.site, Op.named(op), *given, result, written, modes))
        return result

    def dispatch(
        self, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> FakeValue:
        """`apply` without the modes: to the kind of tensor that handles it, or the dense rule."""
        tensors: list[Any] = leaves((args, kwargs) if kwargs else args, Value)
        if not self.kinds and _DENSE.issuperset(map(type, tensors)):
            return self.apply_rule(op, args, kwargs, tensors)
        special = [tensor for tensor in tensors if type(tensor) is not Dense]
        if special and (op != "operator.getitem" or isinstance(args[0], Value)):
            if unknown := next((tensor for tensor in special if type(tensor) is Unknown), None):
                return unknown
            if not op.startswith("higher_order."):
                kinds = [kind_named(tensor.kind) for tensor in special]
                kind = max(kinds, key=lambda kind: kind.wraps_others)
                return self._guarded(
                    op, args, kwargs, lambda: kind.dispatch(self, op, args, kwargs)
                )
        for met in () if special else self.kinds.values():
            if (run := met.intercept(self, op, args, kwargs)) is not None:
                return self._guarded(op, args, kwargs, run)
        return self.apply_rule(op, args, kwargs)

    def apply_rule(
        self,
        op: str,
        args: Sequence[Argument],
        kwargs: Mapping[str, Argument],
        given: list[Dense] | None = None,
    ) -> FakeValue:
        """Run the operator's own rule, whatever the kinds of its arguments.

        `given` lists the dense tensors among them, if the caller has those at hand.
        """
        operator = Op.named(op)
        function, limit = operator.shape, operator.limit
        if given is None:
            given = leaves((args, kwargs), Dense)
        if kwargs and "from" in kwargs:
            kwargs = {"from_" if key == "from" else key: value for key, value in kwargs.items()}

        def run() -> FakeValue:
            if limit is not None:
                limit(self, *args, **kwargs)
            if function is None:
                raise UnsupportedError("it has no rule")
            result: FakeValue | list[FakeValue] = function(self, *args, **kwargs)
            if operator.cuda_limit is not None and self._runs_on_cuda(args):
                operator.cuda_limit(self, result, *args, **kwargs)
            return tuple(result) if isinstance(result, list) else result

        result = self._guarded(op, args, kwargs, run)
        if op != "operator.getitem":
            self._fill_elements(operator, result, args, kwargs, given)
            if self.logs_derivations and type(result) is Dense:
                self._log_derivation(op, result, args, kwargs)
        return result

    def _runs_on_cuda(self, args: Sequence[Argument]) -> bool:
        devices = {x.form.device for x in args if type(x) is Dense}
        return devices != _CPU and any(map(self.target.uses_cuda, devices))

    def _log_derivation(
        self, op: str, result: Dense, args: Sequence[Argument], kwargs: Mapping[str, Argument]
    ) -> None:
        if result.dtype.is_integer and result.ndim == 1 and all(result is not a for a in args):
            self.repeatable = False
            self.derivations[result] = (op, args, kwargs, self.clock)

    def _merged(self, run: Callable[[], FakeValue]) -> FakeValue:
        result: FakeValue = self.explore(run)
        return result

    def _guarded(
        self,
        op: str,
        args: Sequence[Argument],
        kwargs: Mapping[str, Argument],
        run: Callable[[], FakeValue],
    ) -> FakeValue:
        crashed = False
        try:
            result: FakeValue = self.explore(run)
            return result
        except UnsupportedError as error:
            reason = str(error)
        except (TooComplexError, RecursionError) as error:
            reason = str(error) if isinstance(error, TooComplexError) else "it nests too deeply"
        except Exception as error:
            if debugging():
                raise
            reason = f"its rule does not cover this call ({type(error).__name__}: {error})"
            crashed = True
        fall_back = Op.named(op).fallback
        return self._merged(lambda: fall_back(self, op, args, kwargs, reason, crashed))

    def _fill_elements(
        self,
        operator: Op,
        result: FakeValue,
        args: Sequence[Argument],
        kwargs: Mapping[str, Argument],
        given: list[Dense],
    ) -> None:
        """Give new tensors what the element rule says, else what they have, else the default."""
        made: Sequence[tuple[int, Dense]] = ()
        if type(result) is Dense:
            made = () if result in given else ((0, result),)
        elif type(result) is Cases:
            for _, option in result.options:
                self._fill_elements(operator, option, args, kwargs, given)
        elif isinstance(result, tuple):
            old = set(given)
            made = [
                (position, tensor)
                for position, value in enumerate(result)
                for tensor in leaves(value, Dense)
                if tensor not in old
            ]
        known: Elements | tuple[Elements | None, ...] | None = None
        if made and operator.contents is not None:
            try:
                known = operator.contents(self, result, *args, **kwargs)
            except TooComplexError:
                known = UNKNOWN
        for position, tensor in made:
            elements = known[position] if isinstance(known, tuple) else known
            elements = elements or (tensor.elements and self.elements(tensor))
            tensor.elements = elements or origin(list(map(self.elements, given)), tensor.dtype)
            tensor.seen = self.clock
