"""Open questions: the code runs under each answer, and what it did is merged again."""

from __future__ import annotations

import gc
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any, NamedTuple, NoReturn

from ....solvers import Bool, evaluate, ne, not_, symbols_of, text
from ....solvers.decide.prover import related
from ....solvers.terms.expr import TooComplexError
from ...core.paths import Outcome
from ...core.scope import DeadPath
from ...core.values import next_serial
from ...ir.graph import Ref
from ...lowering import markers
from ...lowering.python_flow import commit_sides
from ...torch_private import frontend
from .blocks import Block, Branch
from .heap import VIEWS, Heap, Scope
from .joining import Joiner
from .recorder import Recorder
from .signals import Split, Unfollowed
from .stand_ins import Choice, Number, Obj, Record, Tensor, Traced, Truth

MAX_DEPTH = 100  # Splits inside one another.
MAX_SPLITS = 20_000
MAX_VALUES = 300  # That one number is split over.
LEFT = Record("left", ())  # An outcome after which nothing that the side did matters.
_OPEN = object()
_CONTAINERS = (list, tuple, dict, set, deque)


class _Side(NamedTuple):
    outcome: Outcome
    block: Block
    scope: Scope


def _signature(action: Obj, args: Sequence[Obj]) -> list[Obj]:
    """What tells the calls of one step apart. Objects that it makes anew each time do not."""

    def mark(value: Obj) -> Obj:
        if type(value) in (int, str, bool) or callable(value):
            return (
                getattr(value, "__code__", None) if type(value) is FunctionType else _label(value)
            )
        return value.name if type(value) is Ref else None

    return [mark(getattr(action, "__func__", action)), *map(mark, args)]


def _label(value: Obj) -> Obj:
    if type(value) in (int, str, bool):
        return value
    return (
        value.__name__
        if type(value) in (BuiltinFunctionType, MethodDescriptorType)
        else type(value)
    )


class Splits:
    """A step that asks something open is run again, so what it has done so far is logged."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.ctx, self.heap = recorder, recorder.ctx, Heap()
        self.log: list[Obj] = []
        self.replayed = 0
        self.depth = 0
        self._splits = 0
        self._answers: dict[Bool, bool] = {}

    def once(self, action: Callable[..., Obj], *args: Obj) -> Obj:
        """The action's result. If the step is being run again, the one that it gave before."""
        log, start = self.log, self.replayed
        if start == len(log):
            log.append((action, args, _OPEN))
        else:
            # An answer may spare the step a call, or cost it one more.
            wanted = _signature(action, args)
            later = (at for at in range(start, len(log)) if _signature(*log[at][:2]) == wanted)
            if (found := next(later, None)) is None:
                log.insert(start, (action, args, _OPEN))
            start = start if found is None else found
        self.replayed = start + 1
        result = log[start][2]
        if result is _OPEN:
            result = action(*args)
            log[start : self.replayed] = [(action, args, result)]
            self.replayed = start + 1
        return result

    def bounds(self, number: Number) -> tuple[float, float]:
        """As they were when the step first asked, so that it goes the same way again."""
        return self.once(self.ctx.facts.bounds, number.value)  # type: ignore[no-any-return]

    def ask(self, target: Any, *args: Obj) -> Obj:
        """A function of numbers and of tensors' metadata."""
        answer = self.once(self.recorder.ask, target, *map(self.recorder.argument, args))
        if isinstance(answer, Traced) and type(answer) is not Number:
            raise Unfollowed(f"the result of `{getattr(target, '__name__', target)}` is not known")
        return answer

    def settled(self, condition: Truth) -> bool | None:
        """The truth of a condition, if it is the same for all inputs on this path."""
        if type(condition) is not Number:
            return bool(condition)
        value, ctx = condition.value, self.ctx
        answer = self._answers.get(value, ctx.facts.decide(value))
        if answer is None and not ctx.is_possible(value):
            answer = self._answers[value] = False
        elif answer is None and not ctx.is_possible(not_(value)):
            answer = self._answers[value] = True
        return answer

    def decide(self, condition: Truth, ends_loop: bool = False, raises: bool = False) -> bool:
        if condition is True or condition is False:
            return condition
        answer = self.settled(condition)
        if answer is None:
            raise Split(condition, ends_loop, raises)
        return answer

    def resolve(self, value: Obj, raises: bool = False) -> Obj:
        """The object on this path, with its own state settled too."""
        while type(value) is Choice:
            *others, (_, last) = value.options
            value = next((v for when, v in others if self.decide(when, raises=raises)), last)
        if not self.heap.unsettled:
            return value
        self.heap.require_own_state(value)
        if id(value) in self.heap.unsettled:
            if not self.heap.unsettled[id(value)].options:
                raise Unfollowed("it reads a list's item that may have changed under another name")
            self.heap.settle(value, self.resolve(self.heap.unsettled[id(value)]))
        return value

    def itself(self, value: Obj) -> Obj:
        """`resolve` for a use that tells objects apart: a merged tensor is one of its sides."""
        value = self.resolve(value)
        while type(value) is Tensor and value.sides is not None:
            condition, then, otherwise = value.sides
            value = then if self.decide(condition) else otherwise
        return value

    def settle_within(self, values: Iterable[Obj], depth: int) -> None:
        """C code reads containers as they stand, so they must stand as on this path."""
        for value in values if self.heap.unsettled else ():
            if issubclass(type(value), VIEWS):
                self.resolve(value := gc.get_referents(value)[0])
            if depth and issubclass(type(value), _CONTAINERS):
                self.settle_within(gc.get_referents(self.resolve(value)), depth - 1)

    def concrete(self, value: Obj) -> Obj:
        """A number as Python has it, splitting over its values if they are few."""
        value = self.resolve(value)
        if type(value) is not Number:
            return value
        if value.kind is bool:
            return self.decide(value)
        if value.kind is int:
            low, high = self.bounds(value)
            if high - low <= MAX_VALUES:
                return self.among(value, int(low), int(high))
            for option in self.once(self._few_values, value, 12 if high - low < inf else 1):
                if self.decide(self.ask(operator.eq, value, option)):
                    return option
        raise Unfollowed(f"Python needs the value of `{text(value.value)}`")

    def among(self, number: Obj, low: int, high: int) -> int:
        """The value of a number that is known to lie between these two."""
        while low < high:
            middle = (low + high) // 2
            below = self.decide(self.ask(operator.le, number, middle))
            low, high = (low, middle) if below else (middle + 1, high)
        return low

    def _few_values(self, number: Number, most: int) -> list[int]:
        given: list[Bool] = [*related(self.ctx.facts.conditions, symbols_of(number.value))]
        found: list[int] = []
        while len(found) <= most:
            others = [ne(number.value, option) for option in found]
            answer = self.ctx.prover.solve([*given, *others])
            if answer.model is None:
                return sorted(found) if answer.satisfiable is False else []
            found.append(
                evaluate(number.value, dict.fromkeys(number.value.symbols, 1) | answer.model)
            )
        return []

    def give_up(self, stop: Unfollowed) -> NoReturn:
        """End this path with a doubt."""
        recorder = self.recorder
        node = recorder.node(markers.unfollowed, (stop.reason,), {})
        node.meta = node.meta if stop.trail is None else stop.trail
        recorder.add(node)
        recorder.evaluate(node)
        raise DeadPath

    @contextmanager
    def apart(self) -> Iterator[tuple[Block, Scope]]:
        """Code whose calls and changes are collected, and are not in force afterwards."""
        saved = self.log, self.replayed, self._answers, self.depth
        self.log, self.replayed, self._answers = list(self.log), 0, dict(self._answers)
        self.depth += 1
        try:
            with self.recorder.inner_block() as block, self.heap.scope() as scope:
                yield block, scope
        finally:
            self.log, self.replayed, self._answers, self.depth = saved

    def guarded(self, run: Callable[[], Obj]) -> Obj:
        """Raises nothing but `DeadPath`, once the graph says why."""
        try:
            return self.finished(run())
        except Unfollowed as stop:
            self.give_up(stop)
        except TooComplexError as error:
            self.give_up(Unfollowed(str(error)))

    def finished(self, result: Obj) -> Obj:
        """Called as a block ends."""
        return result

    def _side(self, condition: Number, answer: bool, run: Callable[[], Obj]) -> _Side | None:
        with self.apart() as (block, scope):
            self._answers[condition.value] = answer
            when = condition.value if answer else not_(condition.value)
            outcome = self.ctx.attempt(lambda: self.guarded(run), when)
        return None if outcome is None else _Side(outcome, block, scope)

    def split(self, condition: Number, run: Callable[[], Obj]) -> Obj:
        """Run a function where the condition holds and where it does not, and merge the two."""
        self._splits += 1
        if self.depth >= MAX_DEPTH or self._splits > MAX_SPLITS:
            raise Unfollowed("its branches on sizes make too many paths")
        recorder, serial = self.recorder, next_serial()
        meta, name = recorder.where(), recorder.fresh_name("branch")
        then, otherwise = [self._side(condition, answer, run) for answer in (True, False)]
        sides = [side for side in (then, otherwise) if side is not None]
        live = [side for side in sides if side.outcome.alive]
        blocks = [Block() if s is None or live == [s] else s.block for s in (then, otherwise)]
        branch = Branch(name, Ref(condition.name), (blocks[0], blocks[1]), {}, meta)
        if len(live) != 1 or not self._as_assertion(branch):
            recorder.add(branch)
            recorder.block.names |= blocks[0].names | blocks[1].names
        if len(live) == 1:
            recorder.block.extend(live[0].block)
            self._answers[condition.value] = live[0] is then
        merger = commit_sides(self.ctx, [side.outcome for side in sides], serial)
        joiner = Joiner(recorder, branch, condition, merger.merge)
        mattering = [side for side in live if side.outcome.value is not LEFT]
        for side in live:
            self.heap.adopt(side.scope)
        if len(mattering) == 2:
            joiner.merge_heaps(self.heap, live[0].scope, live[1].scope)
        for change in mattering[0].scope.changes.values() if len(mattering) == 1 else ():
            self.heap.assign(change.place, change.after)
        return joiner.merge(live[0].outcome.value, live[-1].outcome.value)

    def _as_assertion(self, branch: Branch) -> bool:
        """A side that does nothing but raise is an assertion of the other's condition."""
        recorder = self.recorder
        for fails_if, side in zip((True, False), branch.sides):
            steps: list[Any] = [item for item in side.items if item.name not in side.removable]
            if len(steps) == 1 and getattr(steps[0], "target", None) is markers.refuse:
                holds = branch.condition
                if fails_if:
                    recorder.add(negation := recorder.node(operator.not_, (holds,), {}))
                    holds = Ref(negation.name)
                check = recorder.node(frontend.assert_function(), (holds, *steps[0].args), {})
                check.meta = branch.meta
                recorder.add(check)
                return True
        return False

    def explore(self, run: Callable[[], Obj]) -> Obj:
        """The merged result of a function that may ask open questions."""

        def again() -> Obj:
            try:
                return run()
            except Split as split:
                return self.split(split.condition, again)

        saved, self.log, self.replayed = (self.log, self.replayed), [], 0
        try:
            return again()
        finally:
            self.log, self.replayed = saved
