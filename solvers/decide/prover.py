"""Satisfiability and proof: ranges first, then small points, then z3."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import singledispatch
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..terms import spans as sets
from ..terms.clock import check_time, seconds_left
from ..terms.cond import Bool, Cond, Junction, Literal, conjuncts, not_
from ..terms.expr import Atom, Expr, TooComplexError, cached, symbol, symbols_of
from ..terms.functions import Function
from ..terms.walk import evaluate, holds, subterms
from .cases import LINEAR_DEPTH, by_cases, lowest_point
from .facts import Facts

if TYPE_CHECKING:
    from z3 import BoolRef, ModelRef

    from .z3_bridge import Translator

RLIMIT = 3_000_000  # z3's own count of work, so that answers repeat across machines.
_RLIMITS_PER_QUERY = 3  # One query may call z3 many times, for smaller or truer models.
_BACKSTOP_SECONDS = 10  # Parts of z3's nonlinear solver do not count their work.
_MAX_TRIED_SYMBOLS = 40
_FIRST_POINTS = 10
_TRIAL_POINTS = 96
_MAX_SPURIOUS_MODELS = 40
_T = TypeVar("_T")


class Verdict(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    """`satisfiable` is None if undecided. A model has always been checked by evaluation."""

    satisfiable: bool | None
    model: dict[str, Any] | None = None


class Proof(NamedTuple):
    verdict: Verdict
    counterexample: dict[str, Any] | None = None


def independent_groups(
    items: Iterable[_T], names: Callable[[_T], Iterable[str]] = symbols_of
) -> list[list[_T]]:
    """Split conditions, or anything with symbols, into groups that share none.

    A union-find of our own, since importing networkx takes longer than a whole check.
    """
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    listed = [(item, list(names(item)) or [""]) for item in items]
    for _, (first, *others) in listed:
        for other in others:
            parent[root(other)] = root(first)
    groups: dict[str, list[_T]] = {}
    for item, own in listed:
        groups.setdefault(root(own[0]), []).append(item)
    return list(groups.values())


def related(conditions: Iterable[Bool], names: Iterable[str]) -> list[Cond]:
    """The conjuncts that share symbols with `names`, directly or through others."""
    wanted = set(names)
    parts = [p for c in conditions for p in conjuncts(c) if not isinstance(p, bool)]
    groups = independent_groups(parts)
    return [c for g in groups if any(not wanted.isdisjoint(c.symbols) for c in g) for c in g]


@cached
def _candidates(spans: sets.Spans, count: int) -> list[int]:
    """The first few members, least magnitude first."""
    values: list[int] = []
    for sign, half in ((1, ((0, inf),)), (-1, ((1, inf),))):
        side = sets.intersection(sets.preimage(spans, sign, 0), half)
        ends = [(int(low), int(min(high, low + count))) for low, high in side]
        values += islice((sign * v for a, b in ends for v in range(a, b + 1)), count + 1)
    return sorted(values, key=abs)


def _diagonals(lengths: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Index tuples in order of their sum."""

    def summing_to(budget: int, position: int) -> Iterator[tuple[int, ...]]:
        if budget == 0:
            yield (0,) * (len(lengths) - position)
            return
        if position == len(lengths) - 1:
            yield from [(budget,)] if budget < lengths[position] else []
            return
        for first in range(min(budget, lengths[position] - 1) + 1):
            yield from ((first, *rest) for rest in summing_to(budget - first, position + 1))

    for budget in range(sum(lengths) - len(lengths) + 1):
        yield from summing_to(budget, 0)


@cached
def _functions_in(condition: Cond) -> Sequence[Function]:
    return [t.args[0] for t in subterms(condition) if isinstance(t, Atom) and t.kind == "call"]


class Prover:
    """Answers queries for one thread, counting its calls to z3."""

    def __init__(self, deadline: float | None = None) -> None:
        self.calls = 0
        self.deadline = deadline  # On `time.monotonic`; past it, z3 is no longer asked.
        self._translator: Translator | None = None
        self._work_done = 0  # By z3's count, in this prover's context.
        self._work_limit: float = inf
        self._failures = 0
        self._answers: dict[tuple[frozenset[Cond], bool], Answer] = {}

    def prove(self, goal: Bool, given: Iterable[Bool] = (), smallest: bool = True) -> Proof:
        """Whether the goal follows from `given`, which must be satisfiable.

        A counterexample covers only the symbols that bear on the goal.
        """
        names = () if isinstance(goal, bool) else goal.symbols
        answer = self.solve([*related(given, names), not_(goal)], smallest)
        if answer.satisfiable is None:
            return Proof(Verdict.UNKNOWN)
        return Proof(Verdict.REFUTED if answer.satisfiable else Verdict.PROVED, answer.model)

    def follows(self, goal: Bool, given: Iterable[Bool] = ()) -> bool:
        """True only if the goal is proved."""
        return goal is True or self.prove(goal, given, smallest=False).verdict is Verdict.PROVED

    def solve(self, conditions: Iterable[Bool], smallest: bool = False) -> Answer:
        """A point at which all the conditions hold; with `smallest`, one of least total size."""
        check_time()
        parts: dict[Cond, None] = {}
        for condition in conditions:
            for part in conjuncts(condition):
                if isinstance(part, bool):
                    return Answer(False)
                parts[part] = None
        model: dict[str, Any] = {}
        decided = True
        for group in reversed(independent_groups(parts)):
            key = (frozenset(group), smallest)
            if key not in self._answers:
                try:
                    self._answers[key] = self._solve_group(group, smallest)
                except TooComplexError:  # Rewriting one condition by the others made it grow.
                    self._answers[key] = Answer(None)
            answer = self._answers[key]
            if answer.satisfiable is False:
                return answer
            decided = decided and answer.satisfiable is True
            model.update(answer.model or {})
        return Answer(True, dict(sorted(model.items()))) if decided else Answer(None)

    def _solve_group(self, group: list[Cond], smallest: bool) -> Answer:
        self._work_limit = self._work_done + _RLIMITS_PER_QUERY * RLIMIT
        names = sorted({name for condition in group for name in condition.symbols})
        calls = [function for condition in group for function in _functions_in(condition)]
        if not calls:
            bounds: dict[Expr, sets.Spans] = {}
            for bound in (condition for condition in group if isinstance(condition, Literal)):
                known = bounds.get(bound.poly, sets.EVERYTHING)
                bounds[bound.poly] = sets.intersection(known, bound.spans)
            answer = self._try_points(group, names, bounds, smallest, _FIRST_POINTS)
            if answer.satisfiable is not None:
                return answer
        facts = Facts(sorted(group, key=lambda condition: condition.weight))
        if not facts.consistent:
            return Answer(False)
        for function in dict.fromkeys(calls):
            delegated = solve_in_theory(function, self, group, smallest)
            if delegated is not None:
                return delegated
        if not calls and (point := lowest_point(group, facts)) is not None:
            return Answer(True, point)
        if not calls and not smallest and (found := by_cases(group, facts)) is not None:
            return Answer(True, found) if found else Answer(False)
        answer = Answer(None) if smallest or calls else self._try_equations(group, names, facts)
        if answer.satisfiable is None:
            # z3 only encloses floats, so where they occur, trying points is the better search.
            limit = _TRIAL_POINTS * (12 if calls and len(names) < 3 else 1)
            answer = self._try_points(group, names, facts.known, smallest, limit)
        if answer.satisfiable is not None:
            return answer
        return (
            Answer(False) if self._every_case_fails(group) else self._ask_z3(group, names, smallest)
        )

    @staticmethod
    def _every_case_fails(group: list[Cond]) -> bool:
        """Whether the facts alone refute each alternative of some short disjunction."""
        ordered = sorted(group, key=lambda condition: condition.weight)
        plain = [c for c in ordered if isinstance(c, Literal) and c.depth <= LINEAR_DEPTH]
        rest = [c for c in ordered if not isinstance(c, Literal) or c.depth > LINEAR_DEPTH]
        facts = Facts(plain)

        def fails(case: Cond) -> bool:
            # The case comes first, so that the rest is read in its light.
            with facts.assuming(case) as possible:
                return not (possible and all(map(facts.assume, rest)))

        clauses = [c for c in rest if isinstance(c, Junction) and len(c.parts) <= 4][:3]
        return any(all(map(fails, clause.parts)) for clause in clauses)

    @staticmethod
    def _try_equations(group: list[Cond], names: list[str], facts: Facts) -> Answer:
        """Try small values of the symbols that no equation determines, and derive the rest."""
        values = {name: facts.simplify(symbol(name)) for name in names}
        free = [name for name, value in values.items() if value is symbol(name)]
        if not 0 < len(free) < min(len(names), _MAX_TRIED_SYMBOLS):
            return Answer(None)
        axes = [
            _candidates(facts.known.get(symbol(n), sets.EVERYTHING), _FIRST_POINTS) for n in free
        ]
        for indices in islice(_diagonals(list(map(len, axes))), _TRIAL_POINTS // 2):
            seed = {name: axis[i] for name, axis, i in zip(free, axes, indices)}
            with suppress(ArithmeticError):
                point = {name: evaluate(value, seed) for name, value in values.items()}
                if all(holds(condition, point) for condition in group):
                    return Answer(True, point)
        return Answer(None)

    @staticmethod
    def _try_points(
        group: list[Cond],
        names: list[str],
        known: Mapping[Expr, sets.Spans],
        smallest: bool,
        limit: int,
    ) -> Answer:
        axes = [_candidates(known.get(symbol(name), sets.EVERYTHING), limit) for name in names]
        if not all(axes):
            return Answer(False)
        # Where an axis has gaps, the order of indices is not the order of sizes.
        even = len(axes) == 1 or all(abs(a[-1]) - abs(a[0]) == len(a) - 1 for a in axes)
        few = 0 < len(names) <= _MAX_TRIED_SYMBOLS and (even or not smallest)
        trials = islice(_diagonals(list(map(len, axes))), limit) if few else [(0,) * len(names)]
        tried, order = 0, group[::-1]
        for indices in trials:
            tried += 1
            point = {name: axis[i] for name, axis, i in zip(names, axes, indices)}
            for place, condition in enumerate(order):
                if not holds(condition, point):
                    order.insert(0, order.pop(place))  # It is likely to fail at the next point too.
                    break
            else:
                return Answer(True, point)
        return Answer(False if few and tried < limit else None)

    def translator(self) -> Translator:
        """A fresh `z3_bridge.Translator` over this prover's context."""
        from .z3_bridge import Translator

        self._translator = Translator(self._translator)
        return self._translator

    def check(
        self, translator: Translator, formulas: Sequence[BoolRef]
    ) -> tuple[bool | None, ModelRef]:
        """One z3 call under the budget: whether the formulas are satisfiable, and z3's model."""
        z3 = translator.z3
        for make in (z3.SimpleSolver, z3.Solver):
            seconds = inf if self.deadline is None else self.deadline - time.monotonic()
            seconds = min(seconds, seconds_left())
            # A graph that z3 keeps giving up on gets less work for each query, so that it ends.
            work = min(RLIMIT >> min(self._failures, 5), self._work_limit - self._work_done)
            if seconds <= 0 or work <= 0:
                break
            solver = make(ctx=translator.context)
            milliseconds = int(1000 * min(seconds, _BACKSTOP_SECONDS * work / RLIMIT + 1)) + 1
            solver.set(rlimit=int(work), timeout=milliseconds, ctrl_c=False)
            solver.add(*translator.axioms, *formulas)
            self.calls += 1
            result = solver.check()
            with suppress(z3.Z3Exception):
                self._work_done = solver.statistics().get_key_value("rlimit count")
            if result != z3.unknown:
                return (True, solver.model()) if result == z3.sat else (False, None)
        self._failures += 1
        return None, None

    def _ask_z3(self, group: list[Cond], names: list[str], smallest: bool) -> Answer:
        translate = self.translator()
        z3 = translate.z3
        formulas = [translate(condition) for condition in group]
        variables = [translate.integer(name) for name in names]

        def search(*extra: BoolRef) -> Answer:
            for _ in range(max(_MAX_SPURIOUS_MODELS >> self._failures, 2)):
                satisfiable, model = self.check(translate, [*formulas, *extra])
                if not satisfiable:
                    return Answer(satisfiable)
                values = [model.eval(v, model_completion=True).as_long() for v in variables]
                point = dict(zip(names, values))
                if all(holds(condition, point) for condition in group):
                    return Answer(True, point)
                formulas.append(z3.Or([v != value for v, value in zip(variables, values)]))
            self._failures += 1
            return Answer(None)

        best = search()
        if not smallest or not best.model:
            return best
        size = z3.Sum([z3.If(v >= 0, v, -v) for v in variables])
        low, high = 0, sum(map(abs, best.model.values()))
        while low < high:
            middle = min((low + high) // 2, 4 * low + 64)
            smaller = search(size <= middle)
            if smaller.model is None:
                low = middle + 1
            else:
                best, high = smaller, sum(map(abs, smaller.model.values()))
        return best


@singledispatch
def solve_in_theory(
    function: Function, prover: Prover, conditions: Sequence[Bool], smallest: bool
) -> Answer | None:
    """Take over a query that mentions a function. A theory with its own method implements this."""
    return None
