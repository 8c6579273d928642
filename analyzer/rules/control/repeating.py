"""What a general turn states and writes, as what all the turns that it stands for do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar, cast

from ....solvers import (
    Bool,
    Expr,
    Size,
    all_of,
    conjuncts,
    eq,
    ge,
    implies,
    lt,
    not_,
    substitute,
    symbol,
    symbols_of,
)
from ....solvers.decide.projection import project
from ....solvers.decide.prover import related
from ...core.context import Context
from ...core.effects import Concern, Doubt, Effect, Limit, Note, PlainValue, Requirement, Role
from ...core.elements import DATA, UNKNOWN
from ...core.forms import Layout
from ...core.paths import Outcome
from ...core.steps import Step
from ...core.trace import Call
from ...core.values import Dense, Storage, next_serial, placed_dense
from ..fallback import made_from
from .indices import Clock, is_proved, mentions, name_of
from .quantifying import for_some

_T = TypeVar("_T")
_SPELLED = symbol("turn")  # How messages spell the index.


def _all_of(storage: Storage, written: Dense) -> Dense:
    """A tensor that covers a storage, or may, if the write only may have reached that."""
    layouts = dict(zip(written.storages, written.form.layouts))
    if storage not in layouts:
        return Dense(written.form, (Storage().may_be([storage]),) * len(written.storages))
    capacity = layouts[storage].capacity
    sizes, flat = (capacity // written.dtype.itemsize,), Layout((1,), 0, capacity)
    return placed_dense(sizes, written.dtype, written.device, flat, storage)


class Leftovers:
    """What earlier turns may have left in the tensors and slots from before the loop."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._serial = ctx, next_serial()
        self._from_data: dict[Storage, bool] = {}

    def allow_for(self, outcome: Outcome) -> bool:
        """Forget what a turn changed. True if the turn must run again, as it knew too much."""
        ctx, before = self._ctx, dict(self._from_data)
        for change in outcome.changes:
            tensor = change.tensor
            from_data = change.written.from_data or made_from(ctx, tensor) is DATA
            for storage in change.logs:
                known = self._from_data.get(storage)
                if storage.serial < self._serial and (known is None or from_data > known):
                    self._from_data[storage] = from_data
                    ctx.store(_all_of(storage, tensor), DATA if from_data else UNKNOWN)
        changed = before != self._from_data
        for slot, value in outcome.slots.items():
            if (merged := slot.merged([ctx.get(slot), value])) != ctx.get(slot):
                ctx.set(slot, merged)
                changed = True
        return changed


class Span(NamedTuple):
    """The turns that a general one stands for."""

    clock: Clock
    reached: Bool
    own: frozenset[str]  # The symbols that each turn makes anew.
    last: Size | None  # The last turn that is reached, if sizes say which.
    open_role: Role | None = None  # What alone decides how far the loop goes, if sizes do not.
    going: Bool = True  # Where a turn that is reached goes on.


class _Repeater:
    def __init__(self, ctx: Context, outcome: Outcome, span: Span) -> None:
        self._ctx, self._span, self._clock = ctx, span, span.clock
        self._effects = outcome.effects
        self._definitions = [
            e.formula for e in outcome.effects if type(e) is Requirement and e.kind == "definition"
        ]
        self._some_turn: Expr | None = None
        self._somewhere: dict[Bool, tuple[Bool, bool]] = {}

    def effects(self) -> list[Effect]:
        return [made for effect in self._effects for made in self._repeated(effect)]

    def _repeated(self, effect: Effect) -> Iterator[Effect]:
        ctx, span = self._ctx, self._span
        if isinstance(effect, Requirement):
            yield from self._requirement(effect)
        elif isinstance(effect, Limit):
            yield from self._limit(effect)
        elif isinstance(step := cast(object, effect), Step):
            yield cast(Effect, self._step(step))
        elif not isinstance(effect, PlainValue):
            names = self._clock.names | span.own
            where, exact = for_some(ctx, all_of(span.reached, effect.when), names)
            if type(effect) is Note:
                turn = span.open_role and ctx.fresh("the number of turns", 0, role=span.open_role)
                effect = effect._replace(loops=(*effect.loops, span.reached, turn or 0))
            if exact or type(effect) is not Concern:
                yield effect._replace(when=where)
            elif effect.severity == "error":
                reason = f"it is undecided whether this goes wrong in some turn: {effect.message}"
                yield Doubt(where, effect.site, reason, reach="failure")

    def _step(self, step: Step) -> Step:
        """It is sure if every turn that goes on makes it."""
        span, names = self._span, self._clock.names | self._span.own
        inside = all_of(span.reached, step.when)
        if inside not in self._somewhere:
            self._somewhere[inside] = for_some(self._ctx, inside, names)
        where, exact = self._somewhere[inside]
        usual = {*conjuncts(span.reached), *conjuncts(span.going)}
        varies = any(names & symbols_of(x) for x in conjuncts(step.when) if x not in usual)
        return step._replace(
            when=where,
            is_sure=step.is_sure and exact and not varies,
            loops=(names, *step.loops),
            in_turn=all_of(inside, step.in_turn, *self._definitions),
        )

    def _in_some_turn(self, effect: Requirement) -> Requirement:
        """The requirement as one on contents, whose words hold for whichever turn."""
        if self._some_turn is None:
            role = self._span.open_role or "data"
            self._some_turn = self._ctx.fresh("the number of a loop's turn", 0, role=role)
        when, condition = [
            self._clock.at(part, self._some_turn)
            for part in (all_of(self._span.reached, effect.when), effect.condition)
        ]
        return effect._replace(when=when, condition=condition)

    def _spelled(self, value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(self._spelled, value))
        return self._clock.at(value, _SPELLED) if isinstance(value, Expr) else value

    def _requirement(self, effect: Requirement) -> Iterator[Effect]:
        ctx, span = self._ctx, self._span
        effect = effect._replace(values=tuple(map(self._spelled, effect.values)))
        formula = effect.formula
        is_local = not span.own.isdisjoint(symbols_of(formula))
        if is_local or span.open_role or effect.kind == "definition":
            yield self._in_some_turn(effect)
        if effect.kind == "definition":
            return
        if is_local:
            # Contents may differ between turns, but each turn needs some that work.
            if self._zeros_work(formula):
                return
            given = [*ctx.facts.conditions, span.reached]
            formula = project([*self._definitions, formula], span.own, given, ctx.prover)[0]
        if span.open_role:
            yield effect._replace(when=True, condition=self._clock.at(formula, 0))
            return
        condition, unsure = self._always(formula)
        if condition is not True:
            yield effect._replace(when=True, condition=condition)
        if unsure is not False:
            yield Doubt(unsure, effect.site, "it is undecided whether it runs in every turn")

    def _zeros_work(self, formula: Bool) -> bool:
        """Whether it holds if data selects nothing, which is far quicker to see than to project."""
        bearing = related(self._definitions, symbols_of(formula) & self._span.own)
        about = self._ctx.symbols
        zeros = {name: 0 for name in self._span.own if about[name].role == "data"}
        facts = self._ctx.facts
        return all(facts.decide(substitute(part, zeros)) for part in (formula, *bearing))

    def _limit(self, limit: Limit) -> Iterator[Limit]:
        """Plain contents are plain in every turn, so their values take the symbols' places."""
        formula, filling = implies(limit.when, limit.condition), limit.filling
        for plain in reversed(self._effects):
            if type(plain) is not PlainValue or plain.name not in symbols_of(formula):
                continue
            if (both := filling.merged(plain.filling)) is not None:
                formula = substitute(implies(plain.when, formula), {plain.name: plain.value})
                filling = both
        if self._span.own.isdisjoint(symbols_of(formula)):
            condition = self._clock.at(formula, 0) if self._span.open_role else None
            condition = self._always(formula)[0] if condition is None else condition
            yield limit._replace(when=True, condition=condition, filling=filling)

    def _always(self, formula: Bool) -> tuple[Bool, Bool]:
        """What it takes for the formula to hold in all turns, and where more may be needed."""
        ctx, clock, reached = self._ctx, self._clock, self._span.reached
        if ctx.prover.follows(implies(reached, formula), ctx.facts.conditions):
            return True, False
        broken, exact = for_some(ctx, all_of(reached, not_(formula)), clock.names)
        if exact and not mentions(formula, clock.power):
            return not_(broken), False
        ends = clock.at(implies(reached, formula), 0)
        if (last := self._span.last) is not None:
            for turn in (last - 1, last):
                ends = all_of(ends, implies(ge(turn, 0), clock.at(formula, ctx.maximum(turn, 0))))
            if self._is_decided_at_ends(formula):
                return ends, False
        return ends, broken

    def _is_decided_at_ends(self, formula: Bool) -> bool:
        """Whether, before the last turn, it only ever turns true or only ever turns false."""
        ctx, clock = self._ctx, self._clock
        later = clock.following(formula)
        inside = clock.following(clock.following(self._span.reached))
        claims = implies(later, formula), implies(formula, later)
        return any(is_proved(ctx, claim, inside) for claim in claims)


def repeat(ctx: Context, outcome: Outcome, span: Span) -> None:
    """Put a general turn's effects and calls in force for all the turns."""
    for effect in _Repeater(ctx, outcome, span).effects():
        ctx.record(effect)
    if ctx.trace is not None:
        clock = span.clock
        scaled = clock.base == 1 or eq(clock.power, clock.power_at(clock.index))
        for entry in outcome.trace:
            entry = entry._replace(when=all_of(span.reached, scaled, entry.when))
            if type(entry) is Call:
                entry = entry._replace(turns=(name_of(clock.index), *entry.turns))
            ctx.trace.append(entry)


class Each(NamedTuple, Generic[_T]):
    """What a function gives at a general index."""

    value: _T
    position: Expr
    own: frozenset[str]


def for_each(ctx: Context, length: Size, run: Callable[[Expr], _T]) -> Each[_T] | None:
    """Run a function for each index below a length. None if it then never returns."""
    clock, leftovers = Clock(ctx), Leftovers(ctx)
    mark, inside = ctx.symbol_mark(), lt(clock.index, length)
    while (outcome := ctx.attempt(lambda: run(clock.index), inside)) is not None:
        if not leftovers.allow_for(outcome):
            own = ctx.symbols_since(mark)
            repeat(ctx, outcome, Span(clock, inside, own, length - 1))
            return Each(outcome.value, clock.index, own) if outcome.alive else None
    return None
