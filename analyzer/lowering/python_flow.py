"""What the markers of Python's control flow mean to the analysis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...solvers import Bool, Size, all_of, eq, le, not_, symbols_of
from ...solvers.terms.bits import BitLength
from ..core.context import Context, UnsupportedError
from ..core.effects import Doubt, Requirement
from ..core.merging import Merger
from ..core.paths import Outcome
from ..core.scope import DeadPath
from ..core.slots import BACKWARD
from ..core.values import Argument, Dense, FakeValue, LongList, next_serial
from ..ir.graph import Graph
from ..rules.control.branching import commit_each
from ..rules.control.carrying import IrregularLoop, NoTurn, Open
from ..rules.control.claims import state_claim
from ..rules.control.collected import Part
from ..rules.control.long_lists import Chain, only_if
from ..rules.control.overwriting import WithItem, as_part
from ..rules.control.tracing import traceable
from ..rules.control.turns import Turn, run_turns
from ..rules.shared.holding import KEPT, hold
from . import markers
from .operators import truth


def commit_sides(ctx: Context, outcomes: Sequence[Outcome], serial: int) -> Merger:
    """Put the sides of an `if` in force. Gives what merges their values."""
    ordered = sorted(outcomes, key=lambda outcome: outcome.alive)
    live = [outcome for outcome in outcomes if outcome.alive]
    # A `raise` under a condition on data is how code states a condition on data.
    commit_each(ctx, ordered, conditional=lambda effect: effect.kind != "operator")
    if not live:
        raise DeadPath
    if len(live) == 1 and not ctx.facts.assume(live[0].condition):
        raise DeadPath
    here, rest = live[0].condition, live[-1].condition
    return Merger(ctx, here, rest, True, serial, lambda: here)


def _either(
    ctx: Context,
    condition: Argument,
    then: Graph,
    otherwise: Graph,
    operands: Sequence[FakeValue],
    one_sided: Sequence[bool] = (),
) -> tuple[FakeValue, ...]:
    holds, serial = truth(ctx, condition), next_serial()
    sides = [
        ctx.attempt(partial(ctx.run_graph, graph, operands), when)
        if not ctx.known(not_(when))
        else None
        for graph, when in ((then, holds), (otherwise, not_(holds)))
    ]
    merger = commit_sides(ctx, [side for side in sides if side is not None], serial)
    live = [side for side in sides if side is not None and side.alive]
    merged = tuple(
        a if a is b or (alone and b is None) else b if alone and a is None else merger.merge(a, b)
        for a, b, alone in zip(live[0].value, live[-1].value, one_sided)
    )
    merger.tie_unmerged(merged)
    ctx.trace_join(live, merged)
    return merged


def _cond(ctx: Context, *args: Argument) -> tuple[FakeValue, ...]:
    results = ctx.call("torch.cond", *args)
    return results if isinstance(results, tuple) else (results,)


def _loop(
    ctx: Context,
    body: Graph,
    carried: Sequence[FakeValue],
    lists: int,
    operands: Sequence[FakeValue],
    ends_midway: bool,
) -> tuple[FakeValue, ...]:
    def turn(index: Size, values: Sequence[FakeValue], so_far: Sequence[LongList]) -> Turn:
        going, *results = ctx.run_graph(body, (index, *values, *so_far, *operands))
        parts = [as_part(ctx, part) for part in results[len(values) :]]
        return Turn(truth(ctx, going), results[: len(values)], parts)

    try:
        count, values, collected = run_turns(ctx, carried, turn, Open.ANYTHING, lists)
    except NoTurn:
        count, values, collected = 0, list(carried), [Chain(ctx, ())] * lists
        turn(count, values, collected)
    except IrregularLoop as irregular:
        _unfollowed(ctx, f"a loop is not followed: {irregular.reason}")
    return (count, *values, *collected)


def _chain(ctx: Context, *parts: Part | None) -> Chain:
    whole = Chain(ctx, [part or () for part in parts])
    ctx.link(whole, parts)
    return whole


def _backwards(ctx: Context, part: Part) -> LongList:
    items = Chain(ctx, (part,))
    turned = LongList(items.length, lambda at: items.item(items.length - 1 - at))
    ctx.link(turned, part)
    return turned


def _mapped_scan(ctx: Context, *args: Argument) -> FakeValue:
    return ctx.apply("higher_order.associative_scan", args, {"by_rows": True})


def _flex_attention(ctx: Context, *args: Any) -> FakeValue:
    *operands, scale, blocks, score, mask, shared = args
    arguments = (*operands, score, (*blocks, mask), scale, None, shared, shared)
    return ctx.apply("higher_order.flex_attention", arguments, {})


def requirements_of(ctx: Context, run: Callable[[], object]) -> list[Requirement] | None:
    """What a call needs, without stating it. None if that is not known exactly."""
    mark = ctx.symbol_mark()
    outcome = ctx.attempt(run)
    effects = outcome.effects if outcome is not None else []
    stated = [e for e in effects if isinstance(e, Requirement) and e.kind != "definition"]
    own = ctx.symbols_since(mark)
    unsure = any(isinstance(effect, Doubt) for effect in effects)
    return None if unsure or any(own & symbols_of(e.formula) for e in stated) else stated


def _succeeds(ctx: Context, call: Graph, operands: Sequence[FakeValue]) -> Bool:
    stated = requirements_of(ctx, partial(ctx.run_graph, call, operands))
    if stated is None:
        raise UnsupportedError("it is not known where the call fails")
    return all_of(*[requirement.formula for requirement in stated])


def _refuse(ctx: Context, message: str) -> None:
    ctx.assertion(False, message)


def _unfollowed(ctx: Context, reason: str) -> None:
    ctx.doubt(reason, reach="run")
    raise DeadPath


def _unseen_in_backward(ctx: Context, reason: str) -> None:
    if ctx.get(BACKWARD):
        ctx.doubt(reason)


def _impossible(ctx: Context, condition: Argument) -> None:
    ctx.define(not_(truth(ctx, condition)))


def _same_object(ctx: Context, first: Argument, second: Argument) -> Bool:
    """A call that gives back its operand at some sizes makes a new storage at the others."""
    if type(first) is not Dense or type(second) is not Dense:
        return first is second
    related = first is second or first in second.twins or second in first.twins
    alike = first.ndim == second.ndim and all_of(*map(eq, first.sizes, second.sizes))
    return related and ctx.same_storage(first, second) and alike


def _random_integer(ctx: Context, low: Size, high: Size, meaning: str = "") -> Size:
    ctx.require(le(low, high), "there is nothing from {} to {} to choose at random", low, high)
    return ctx.fresh(meaning or "a random number", low, high)


HANDLERS: dict[Callable[..., object], Callable[..., FakeValue]] = {
    markers.either: _either,
    markers.cond: _cond,
    markers.loop: _loop,
    markers.traceable: traceable,
    markers.mapped_scan: _mapped_scan,
    markers.flex_attention: _flex_attention,
    markers.succeeds: _succeeds,
    markers.claim: state_claim,
    markers.refuse: _refuse,
    markers.unfollowed: _unfollowed,
    markers.unsure: lambda ctx, reason: ctx.doubt(reason, reach="run"),
    markers.unseen_in_backward: _unseen_in_backward,
    markers.impossible: _impossible,
    markers.held: hold,
    markers.kept: partial(hold, op=KEPT),
    markers.chain: _chain,
    markers.only_if: lambda ctx, condition, items: only_if(ctx, truth(ctx, condition), items),
    markers.backwards: _backwards,
    markers.with_item: WithItem,
    markers.identity: lambda ctx, value: value,
    markers.any_layout: lambda ctx, tensor: ctx.call("shapeproof::any_layout", tensor),
    markers.pack: lambda ctx, *values: values,
    markers.same_object: _same_object,
    markers.bit_length: lambda ctx, number: ctx.simplify(BitLength()(number)),
    markers.random_integer: _random_integer,
}
