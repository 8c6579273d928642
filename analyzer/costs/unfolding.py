"""Taking a call of the trace apart, into autocast's casts or a composite's `parts`."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from ...solvers import Bool, all_of, any_of
from ..autograd.checking import context_after
from ..core.context import Context, debugging
from ..core.paths import MAX_PATHS
from ..core.propagation import Propagation
from ..core.slots import Store
from ..core.trace import Call, Join, Traced, repeated
from ..core.values import Dense, Holder, Storage, Value, as_data
from ..ir.trees import leaves, map_leaves
from ..rules.control.autocast import Autocast
from ..rules.shared.holding import ASKS_GRADIENT


class _Unfolded(NamedTuple):
    operands: Sequence[Dense]
    entries: Sequence[Traced]  # The last one joins what they give.
    guessed: Bool


_GUESSES = Store(list[Bool])


class _OneWay(Context):
    """A composite takes one way. Covering each that may be the real one would count them all."""

    def choose(self, key: Hashable, options: Sequence[Bool]) -> int:
        if self.in_rule:
            return super().choose(key, options)
        last = len(options) - 1
        index = next((at for at in range(last) if self.branch(options[at])), last)
        others = self.facts.simplify(any_of(*options[index + 1 :]))
        self.shared(_GUESSES).append(all_of(options[index], others))
        return index


def _key(value: object) -> Hashable:
    if type(value) is Dense:
        return value.form
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    return type(value), value


def is_cast(call: Call) -> bool:
    """Whether autocast has yet to see the call."""
    return Autocast in map(type, call.modes)


class Unfolder:
    """It has a context of its own, so the analysis is the same with and without costs."""

    def __init__(self, walk: Propagation) -> None:
        self.ctx = context_after(walk, walk.effects, _OneWay)
        self.guessed: list[Bool] = []  # Where it took the likeliest of several ways.
        self.ctx.symbols, self.ctx.trace = dict(walk.symbols), []
        self.ctx.logs_derivations = False
        self._known: dict[Hashable, _Unfolded | None] = {}

    def unfolded(self, call: Call, asking: Collection[Holder]) -> list[Traced] | None:
        """The calls inside, then a `Join` from their result to the call's. None if it has none.

        `asking` has the operands whose `requires_grad` is true.
        """
        casting = tuple([mode for mode in call.modes if isinstance(mode, Autocast)])
        if call.op.parts is None and not casting:
            return None
        operands = leaves((call.args, call.kwargs), Value)
        if any(type(x) is not Dense for x in operands):
            return None
        asks = tuple([x in asking for x in operands])
        key = (call.op, casting, call.when, asks, _key((call.args, *call.kwargs.items())))
        if key not in self._known:
            self._known[key] = self._run(call, casting, asks)
        if (found := self._known[key]) is None:
            return None
        if found.guessed is not False:
            self.guessed.append(all_of(call.when, found.guessed))
        *entries, last = repeated(found.entries, call.site, found.operands, operands)
        return [*entries, Join(True, call.site, ((True, last.result),), call.result)]

    def _run(
        self, call: Call, casting: tuple[Autocast, ...], asks: Sequence[bool]
    ) -> _Unfolded | None:
        ctx = self.ctx
        args, kwargs = map_leaves((call.args, dict(call.kwargs)), Dense, _stand_in)
        operands = leaves((args, kwargs), Dense)
        ctx.shared(ASKS_GRADIENT).update(x for x, flag in zip(operands, asks) if flag)
        ctx.site, ctx.paths_left, ctx.modes, ctx.written = call.site, MAX_PATHS, casting, []
        parts, guesses = call.op.parts, ctx.shared(_GUESSES)
        guesses.clear()

        def run() -> object:
            if casting or parts is None:
                return casting[0].call(ctx, call.op.name, args, kwargs)
            return parts(ctx, *args, **kwargs)

        try:
            outcome = ctx.attempt(run, call.when)
        except Exception:
            if debugging():
                raise
            return None
        if outcome is None or not outcome.alive or outcome.value is NotImplemented:
            return None
        entries = [*outcome.trace, Join(True, call.site, (), outcome.value)]
        return _Unfolded(operands, entries, any_of(*guesses))


def _stand_in(tensor: Dense) -> Dense:
    """It shares its storage with no other operand, so that what comes of it serves any call."""
    return as_data(Dense(tensor.form, tuple([Storage() for _ in tensor.storages])))
