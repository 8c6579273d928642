"""Which calls the backward pass goes through, and under what conditions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ...solvers import Bool, not_
from ..core.propagation import Propagation
from ..core.steps import CARRIED_IN, CARRIED_ON, LINK, Step, are_alike
from ..core.values import Argument, FakeValue, Holder, LongList, Storage, holders_in, tensors_in
from ..ir.graph import Node
from ..rules.control.gradients import RECOMPUTED
from ..torch_private.transforms import GRAD_SWITCH, INFERENCE_SWITCHES
from .conditions import UNSURE, both, either
from .derivatives import formula_of
from .tape import MODULE_WEIGHTS, TRACED_LOOPS, reshapes_in_place, split_effects

_ASKS = "aten.requires_grad_"


class Wanted(NamedTuple):
    """An operand that needs a gradient."""

    position: int
    holder: Holder
    when: Bool


def storages_of(value: Holder) -> set[Storage]:
    parts = () if isinstance(value, LongList) else value.dense_parts()
    return {storage for part in parts for storage in part.storages}


def places(value: Argument) -> Iterator[tuple[Storage, Bool]]:
    for tensor in tensors_in(value):
        for part in tensor.dense_parts():
            yield from zip(part.storages, [layout.when for layout in part.form.layouts])


def _views_of(base: Holder, results: Sequence[Holder]) -> list[Holder]:
    """A long list counts as its items, of which it is not known that they are copies."""
    own = storages_of(base)
    return [x for x in results if LongList in (type(base), type(x)) or own & storages_of(x)]


def can_have_gradient(value: Holder) -> bool:
    dtype = getattr(value, "dtype", None)
    return dtype is None or bool(dtype.is_float or dtype.is_complex)


def owners_of(path: str) -> list[str]:
    """The paths of the nodes whose subgraphs hold this one, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts), 2)]


def paths_in_inference(nodes: dict[str, Node], initially: bool) -> set[str]:
    modes: tuple[bool, ...] = (initially,)
    at_start: dict[str, tuple[bool, ...]] = {}
    scope = ""
    for path, node in nodes.items():
        previous, scope = scope, path.rpartition("/")[0]
        if scope and scope != previous and not previous.startswith(f"{scope}/"):
            modes = at_start[scope.rpartition("/")[0]]  # Each side of a branch starts alike.
        switch = INFERENCE_SWITCHES.get(node.op, 0)
        if switch > 0:
            modes = (*modes, bool(node.args[0]))
        elif switch:
            modes = modes[:-1] or modes
        at_start[path] = modes
    return {path for path, stack in at_start.items() if stack[-1]}


def paths_without_gradients(nodes: dict[str, Node]) -> set[str]:
    off, enabled, inferring = set(), {"": True}, paths_in_inference(nodes, False)
    for path, node in nodes.items():
        scope = path.rpartition("/")[0]
        if scope not in enabled:
            owner = scope.rpartition("/")[0]
            switches = nodes[owner].op == "higher_order.wrap_with_set_grad_enabled"
            enabled[scope] = bool(nodes[owner].args[0]) if switches else owner not in off
        if node.op == GRAD_SWITCH:
            enabled[scope] = bool(node.args[0])
        if path in inferring or not enabled[scope]:
            off.add(path)
    return off


def losses_of(walk: Propagation) -> dict[str, FakeValue]:
    """What the code calls `backward` of, by the path of the call."""
    return {
        path: walk.values.get(path.removesuffix(node.name) + node.refs[0].name)
        for path, node in walk.nodes.items()
        if node.op == "method.backward"
    }


def has_own_backward(step: Step) -> bool:
    """An `autograd.Function`, as a reentrant checkpoint is too."""
    return step.own is not None or step.op == RECOMPUTED


def reads_data(step: Step) -> bool:
    node = step.site.node
    return node.op == "builtins.getattr" and node.args[1] == "data" and not step.is_link


def happens(step: Step) -> Bool:
    return step.when if step.is_sure else both(step.when, UNSURE)


def link_holds(step: Step) -> Bool:
    """Where a step's result stands for its operand. Only a link outside loops is sure to."""
    is_exact = step.is_link and step.op not in (CARRIED_IN, CARRIED_ON) and not step.loops
    return happens(step) if is_exact else both(step.when, UNSURE)


class Flow:
    """The steps of a walk, linked through the tensors that they share.

    With `only`, no other tensors ask for gradients. `forward` mode goes on under `no_grad`.
    What one turn of a loop leaves to the next may or may not need a gradient, or get one.
    """

    def __init__(
        self, walk: Propagation, only: Collection[Holder] | None = None, forward: bool = False
    ) -> None:
        self.walk, self._only = walk, only
        steps = split_effects(walk.effects)[0]
        self.leaves: dict[Holder, str] = {}  # The tensors that ask for gradients, and their names.
        self.leaf_since: dict[Holder, int] = {}  # The step at which one of those began to ask.
        for item in walk.program.graph.inputs:
            if item.shown_name in walk.binder.requires_grad:
                self.leaves |= dict.fromkeys(
                    holders_in(walk.binder.values[item.name]), item.shown_name
                )
        if only is not None:
            later = {x for step in steps if step.op.startswith(_ASKS) for x in step.target}
            self.leaves = {x: "an input" for x in only if x not in later or x in self.leaves}
        self._off = set() if forward else paths_without_gradients(walk.nodes)
        self._traced = {path for path, node in walk.nodes.items() if node.op in TRACED_LOOPS}
        self._homes: dict[Holder, str] = {}
        for path, value in walk.values.items():
            for holder in holders_in(value):
                self._homes.setdefault(holder, path)
        self._known = set(holders_in(walk.binder.values))
        self._needing: dict[Holder, Bool] = dict.fromkeys(self.leaves, True)
        self._detached: set[Holder] = set()
        self._partly_detached: set[Holder] = set()  # Merged from one of those, or views of such.
        self.unversioned: set[Holder] = set()  # `.data` and its views: autograd misses writes.
        # Calls of `requires_grad_(False)`, with the target and where it needed a gradient.
        self.frozen: list[tuple[Step, Holder, Bool]] = []
        self.cuts: list[Step] = []  # Those that detach in place what needs a gradient.
        self._tainted: dict[Storage, Bool] = {}  # Something that needs a gradient was written here.
        self._written_in: dict[frozenset[str], list[Storage]] = {}  # By the loops yet to begin.
        for step in steps:
            for loop in step.loops if self.is_recorded(step) else ():
                self._written_in.setdefault(loop, []).extend(_written(step))
        self._by_node: dict[str, list[Step]] = {}
        self.steps: list[Step] = []
        self.wanted: list[list[Wanted]] = []  # For each step.
        for step in steps:
            self._add(step)
        self.roots = [root for root in self._roots() if self.needs_gradient(root)]

    def needs(self, value: Holder) -> Bool:
        """Where it needs a gradient, after the steps so far."""
        own = self._needing.get(value, False)
        if own is True or not self._tainted or value in self._detached:
            return own
        shared = self._tied(value) if can_have_gradient(value) else ()
        return either([own, *[both(when, self._tainted.get(s, False)) for s, when in shared]])

    def _tied(self, value: Holder) -> list[tuple[Storage, Bool]]:
        """The storages through which a write gives it a history."""
        sure = UNSURE if value in self._partly_detached else True
        return [(storage, both(when, sure)) for storage, when in places(value)]

    def needs_gradient(self, value: Holder) -> bool:
        """Whether it may."""
        return self.needs(value) is not False

    def is_recorded(self, step: Step) -> bool:
        return (step.is_link and step.op != CARRIED_IN) or step.site.path not in self._off

    def _is_traced(self, step: Step) -> bool:
        return bool(self._traced) and not self._traced.isdisjoint(owners_of(step.site.path))

    def _roots(self) -> Iterator[Holder]:
        walk, chosen = self.walk, self.walk.program.user_outputs
        outputs = walk.outputs or ()
        roots = [outputs[i] for i in chosen if outputs] if chosen is not None else list(outputs)
        for root in holders_in((roots, *losses_of(walk).values())):
            if self.steps:
                self._link(root, self.steps[-1])
            yield root

    def _link(self, value: Holder, user: Step) -> None:
        """Connect a value that no step made, to all that it may stand for."""
        if value in self._known:
            return
        self._known.add(value)
        if value in self.walk.stores[MODULE_WEIGHTS] and self._only is None:
            self.leaves[value] = f"weight {len(self.leaves)}, of {user.site.path}"
            self._needing[value] = True
            return
        home = self._homes.get(value, user.site.path)
        if home not in self.walk.nodes and "/" in home:
            home = home.rsplit("/", 2)[0]
        if isinstance(value, LongList):
            sources = list(self._needing)
        else:
            made = holders_in([step.result for step in self._by_node.get(home, ())])
            sources = [*[x for x in made if are_alike(x, value)], *getattr(value, "twins", ())]
        link = Step(True, user.site, LINK, tuple(sources), {}, value)
        self._add(link._replace(is_sure=len(sources) == 1 and not isinstance(value, LongList)))

    def _wanted(self, step: Step) -> Iterator[Wanted]:
        least = UNSURE if step.op == CARRIED_IN or self._is_traced(step) else False
        operands = step.args if step.own else (*step.args, *step.kwargs.values())
        for position, operand in enumerate(operands):
            for holder in holders_in(operand):
                when = self.needs(holder)
                if least is not False and can_have_gradient(holder):
                    when = least if step.op == CARRIED_IN else either((when, least))
                if when is not False and _passes(step, position):
                    yield Wanted(position, holder, when)

    def _add(self, step: Step) -> None:
        for loop in step.loops:
            for storage in self._written_in.pop(loop, ()):
                self._tainted[storage] = either((self._tainted.get(storage, False), UNSURE))
        for holder in step.operands:
            self._link(holder, step)
        results = holders_in(step.result)
        carriers = [*filter(can_have_gradient, (*results, *step.written))]
        wanted = list(self._wanted(step)) if carriers and self.is_recorded(step) else []
        if step.op == CARRIED_IN and not wanted:
            step = step._replace(op=LINK, is_sure=False)
            wanted = list(self._wanted(step))
        self.steps.append(step)
        self.wanted.append(wanted)
        self._note_origins(step, results)
        if step.op == CARRIED_IN and isinstance(step.result, LongList):
            self._needing[step.result] = UNSURE
        if step.name == "aten.detach_":
            self.cuts += [step] * self.needs_gradient(step.target[0])
            self._stop_tracking(step, step.target[0])
        if wanted:
            self._note_needs(step, carriers, either(operand.when for operand in wanted))
        elif step.op.startswith("aten.detach") or not self._detached.isdisjoint(step.operands):
            self._detached.update(() if step.is_link else results)
        elif not self.is_recorded(step) and not step.written and not step.is_link:
            self._detached.update(set(results) - self._known)
        self._known.update(results)
        self._note_leaves(step, results, bool(wanted))
        for path in () if step.is_link else (*owners_of(step.site.path), step.site.path):
            self._by_node.setdefault(path, []).append(step)
        if reshapes_in_place(step.op) and not self.is_recorded(step):
            # Its result is the same object, whose history stays.
            self._add(step._replace(op=LINK, args=step.args[:1], kwargs={}, written=()))

    def _note_needs(self, step: Step, carriers: Sequence[Holder], when: Bool) -> None:
        here = both(happens(step), when)
        for x in carriers:
            is_new = not step.is_link and x not in self._known  # It exists only after this step.
            self._needing[x] = when if is_new else either((self._needing.get(x, False), here))
        if not self._detached.isdisjoint(step.written):  # The alias gets a history of its own.
            self._detached.difference_update(_views_of(step.written[0], list(self._detached)))
        for storage, there in _written(step).items():
            self._tainted[storage] = either((self._tainted.get(storage, False), both(here, there)))

    def _stop_tracking(self, step: Step, value: Holder) -> None:
        untouched = not_(step.when) if step.is_sure else either((not_(step.when), UNSURE))
        self._needing[value] = both(self.needs(value), untouched)

    def _note_leaves(self, step: Step, results: Sequence[Holder], tracked: bool) -> None:
        base = next(iter(holders_in(step.args)), None)
        asks = step.site.node.kwargs.get("requires_grad") is True
        if step.op.startswith(_ASKS):
            asks = step.args[1:] != (False,)
            if not asks and base is not None:
                self.frozen.append((step, base, self.needs(base)))
                self._stop_tracking(step, base)
        for result in results if asks and not tracked and not step.is_link else ():
            is_leaf = self._only is not None or self._needing.get(result) is not True
            if is_leaf and (self._only is None or result in self._only):
                if result not in self.leaves:
                    self.leaf_since[result] = len(self.steps) - 1
                self.leaves[result] = step.site.path
                here = happens(step) if result is base else True
                self._needing[result] = either((self._needing.get(result, False), here))

    def _note_origins(self, step: Step, results: Sequence[Holder]) -> None:
        base = next(iter(holders_in(step.args)), None)
        for operand in step.operands:
            if operand in self._partly_detached or (step.is_link and operand in self._detached):
                self._partly_detached.update(_views_of(operand, results))
        if base is not None and not step.is_link and (reads_data(step) or base in self.unversioned):
            self.unversioned.update(set(_views_of(base, results)) - self._known)

    def _arriving(self, step: Step, pending: dict[Holder, Bool]) -> Bool:
        """Where a gradient gets to a step."""
        written = _written(step)
        found = [pending.get(result, False) for result in holders_in(step.result)]
        is_detached = bool(written) and not self._detached.isdisjoint(step.written)
        for x, when in pending.items() if written else ():
            if is_detached or x not in self._detached:
                found += [both(when, at, written[s]) for s, at in self._tied(x) if s in written]
        if step.op == CARRIED_ON or (written and step.loops) or self._is_traced(step):
            found.append(UNSURE)
        return either(found)

    def reached(
        self,
        roots: Collection[Holder] | None = None,
        end: int | None = None,
        passed_to: Callable[[int, set[Holder]], Sequence[Holder]] | None = None,
    ) -> tuple[dict[int, Bool], set[Holder]]:
        """Where gradients go through the step at each position, last first, and all they may reach.

        `passed_to` may narrow where a step sends gradients, given the results that get some.
        """
        pending: dict[Holder, Bool] = dict.fromkeys(self.roots if roots is None else roots, True)
        found, seen = {}, set(pending)
        for position in reversed(range(len(self.steps) if end is None else end)):
            step, wanted = self.steps[position], self.wanted[position]
            if not wanted or not seen or (when := self._arriving(step, pending)) is False:
                continue
            found[position] = when = when if step.is_sure else both(when, UNSURE)
            results = holders_in(step.result)
            sources = [
                (x, both(when, step.when, _hands_on(step, at, wanted))) for at, x, _ in wanted
            ]
            if passed_to is not None:
                sources = [(x, when) for x in passed_to(position, pending.keys() & results)]
            if not step.written and step.when is True and not step.is_link:
                for result in results:
                    pending.pop(result, None)
            for source, there in [pair for pair in sources if pair[1] is not False]:
                pending[source] = either((pending.get(source, False), there))
                seen.add(source)
        return found, seen


def _written(step: Step) -> dict[Storage, Bool]:
    """Each with where it is the one that a target lies in."""
    found: dict[Storage, Bool] = {}
    for storage, when in places(step.written) if step.written else ():
        found[storage] = either((found.get(storage, False), when))
    return found


def _passes(step: Step, position: int) -> bool:
    formula = None if step.is_link or step.own else formula_of(step.op, position)
    return formula is None or formula.passes


def _hands_on(step: Step, position: int, wanted: Sequence[Wanted]) -> Bool:
    """After a gradient that is None, autograd skips some of what it would do."""
    if step.own is not None:
        return UNSURE if position in step.own.withheld else True
    if step.op == RECOMPUTED and position == 0:  # It runs again only for its inputs' sake.
        return either(operand.when for operand in wanted if operand.position == 1)
    return UNSURE if step.op in (CARRIED_IN, RECOMPUTED) else True
