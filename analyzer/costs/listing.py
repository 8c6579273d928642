"""From the trace to the kernels that run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from ...solvers import Bool, all_of, any_of
from ..autograd.flow import can_have_gradient, storages_of
from ..core.facets import VIEW, Op, Rule
from ..core.kind import kind_named
from ..core.propagation import Propagation
from ..core.steps import are_alike, paired
from ..core.trace import Call, Join, Traced
from ..core.values import Argument, Cases, Dense, FakeValue, Holder, holders_in
from ..ir.operators import packet_of
from ..rules.shared.holding import HELD, KEPT
from .caveats import FLOPS, MEMORY, Caveat
from .loops import Loops
from .recording import Recording
from .saving import is_opaque_composite
from .steps import Step, Steps, both, places
from .unfolding import Unfolder, is_cast

_OPEN_COPY = "a copy is counted where strides that are left open may spare it"
_GUESSED = "strides that are left open decide which kernels run, so the likeliest are counted"


def _may_be_a_copy_or_not(x: Dense) -> Bool:
    newest = max(x.storages, key=lambda storage: storage.serial)
    sides = [[w for one, _, w in places(x) if (one is newest) == side] for side in (True, False)]
    return all_of(*[any_of(*whens) for whens in sides])


def _may_hide_temporaries(step: Step, operands: Sequence[Holder]) -> bool:
    of_floats = operands and can_have_gradient(operands[0]) and can_have_gradient(step.uses[-1])
    return bool(of_floats) and is_opaque_composite(step.op)


class _Lister:
    def __init__(self, walk: Propagation, unfolder: Unfolder, training: bool) -> None:
        self._unfolder, self._found = unfolder, Steps()
        self._steps, self._loops = self._found.steps, Loops(walk, self._found)
        self._found.leaves = [
            holder
            for item in walk.program.graph.inputs
            if item.shown_name in walk.binder.requires_grad
            for holder in holders_in(walk.binder.values[item.name])
        ]
        self._weights = frozenset(self._found.leaves)
        self._found.needing.update(self._weights if training else ())
        self._asking = self._found.needing if training else set(self._weights)
        self._recording = Recording(walk, self._found) if training else None
        self._casts: dict[tuple[Argument, ...], FakeValue] = {}  # Autocast's cache of weights.

    def listed(self, trace: Sequence[Traced]) -> Steps:
        last_cast = None
        for loop, group in groupby(trace, self._loops.around):
            start, entries = len(self._steps), list(group)
            carried = [] if loop is None else self._loops.begin(loop, entries)
            for entry in entries:
                self._add(entry, True, entry.turns if type(entry) is Call else (), False)
                if self._casts and type(entry) is Call and is_cast(entry):
                    last_cast = self._steps[-1]
            if loop is not None and len(self._steps) > start:
                self._loops.end(loop, start, carried)
        if last_cast is not None:
            cache = Step(True, last_cast.site, "", holders_in(list(self._casts.values())))
            self._steps.insert(self._steps.index(last_cast) + 1, cache)
        return self._found

    def _add(self, entry: Traced, outer: Bool, turns: tuple[str, ...], by_autocast: bool) -> None:
        when = both(outer, entry.when)
        if isinstance(entry, Join):
            self._join(entry, when)
            return
        name = entry.op.name
        if name in (HELD, KEPT):
            held = holders_in(entry.args)
            self._steps.append(Step(when, entry.site, "", held))
            self._found.kept += held if name == KEPT else ()
            return
        is_unpacking = name == "operator.getitem" and isinstance(entry.args[0], tuple)
        if is_unpacking or not (entry.written or holders_in(entry.result)):
            return
        call = (
            entry
            if outer is True and turns == entry.turns
            else entry._replace(when=when, turns=turns)
        )
        if by_autocast and name == "aten.to.dtype" and call.args[0] in self._weights:
            self._cast_weight(call)
        elif name == "torch.join_long_list":
            self._kernel(self._loops.joined(call)._replace(op=Op.named("aten.cat.default")))
        elif name.startswith(("higher_order.", "torch.cond")) and call.op.flops is None:
            self._around_subgraph(call)
        elif (inside := self._unfolder.unfolded(call, self._asking)) is None:
            self._kernel(call)
        else:
            for part in inside:
                self._add(part, when, turns, is_cast(call))
            self._steps.append(Step(when, call.site, "", holders_in((call.args, call.kwargs))))

    def _cast_weight(self, call: Call) -> None:
        if call.args in self._casts:
            side = True, self._casts[call.args]
            self._join(Join(True, call.site, (side,), call.result), call.when)
        else:
            self._casts[call.args] = call.result
            self._kernel(call)

    def _around_subgraph(self, call: Call) -> None:
        """Its calls are listed already. What it makes of their results stands in for those."""
        inside = f"{call.site.path}/"
        for result in holders_in(call.result):
            if makes := self._found.new([result]):
                last = {
                    step.when: step.results[0]
                    for step in self._steps
                    if step.results and step.site.path.startswith(inside)
                    if are_alike(step.results[0], result)
                }
                passes = [(result, made, when) for when, made in last.items()]
                self._found.needing.update([result] if passes else ())
                step = Step(call.when, call.site, "", [result], makes, passes=passes)
                step.turns = call.turns
                self._steps.append(step)

    def _join(self, join: Join, when: Bool) -> None:
        """A merged tensor keeps one storage for the new ones of all sides: its youngest."""
        links, passes, recording = [], [], self._recording
        for condition, value in join.sides:
            for merged, side in paired(join.result, value):
                if merged is side:
                    continue
                if own := [storage for storage, _, _ in places(merged)]:
                    youngest = max(own, key=lambda storage: storage.serial)
                    dropped = [place for place in places(side) if place[0] not in own]
                    links += [(youngest, one, both(condition, there)) for one, _, there in dropped]
                if side in self._found.needing:
                    passes.append((merged, side, condition))
                if recording and side in recording.bases and len(join.sides) == 1:
                    recording.bases[merged] = recording.bases[side]
        self._found.made.update(storage for storage, _, _ in links)
        self._found.needing.update(merged for merged, _, _ in passes)
        if links or passes:
            self._steps.append(Step(when, join.site, "", links=links, passes=passes))

    def _count(self, call: Call, flops: Rule, step: Step) -> None:
        """The formulas are written for the kinds of tensor that have sizes and a storage."""
        result = call.result.options[0][1] if type(call.result) is Cases else call.result
        try:
            step.flops = flops(result, *call.args, **call.kwargs)
        except (AttributeError, IndexError, TypeError):
            reason = f"the FLOPs of {call.op.name} are not known for these operands"
            self._found.caveats.append(Caveat("unknown", call.when, reason))

    def _kernel(self, call: Call) -> None:
        operands, results = holders_in((call.args, call.kwargs)), holders_in(call.result)
        step = Step(call.when, call.site, call.op.name, [*operands, *results], turns=call.turns)
        step.makes = self._found.new(results)
        viewed = [storage for x in operands for storage in storages_of(x)] if step.makes else []
        for x in results if viewed else ():
            may_be_a_view = not storages_of(x).isdisjoint(viewed)
            if type(x) is Dense and not x.form.settled and may_be_a_view:
                when = both(call.when, _may_be_a_copy_or_not(x))
                self._found.caveats.append(Caveat("bound", when, _OPEN_COPY, MEMORY))
        if step.makes and call.op.parts is None and _may_hide_temporaries(step, operands):
            reason = f"the tensors inside {packet_of(step.op)} are not all counted"
            self._found.caveats.append(Caveat("estimate", call.when, reason, MEMORY))
        kinds = [kind_named(name) for x in operands if (name := getattr(x, "kind", None))]
        formulas = [*[kind.flops(call.op.name) for kind in kinds], call.op.flops]
        if (formula := next(filter(None, formulas), None)) is not None:
            self._count(call, formula, step)
        if self._recording is not None:
            self._recording.record(call, step, results)
        elif call.op.name in VIEW and "detach" not in call.op.name and operands[0] in self._asking:
            self._asking.update(results)  # A view of a weight asks even under `no_grad`.
        self._steps.append(step)


def steps_of(walk: Propagation, unfolder: Unfolder, training: bool) -> Steps:
    found = _Lister(walk, unfolder, training).listed(walk.trace or ())
    found.kept += holders_in(walk.outputs or ())
    figures = MEMORY + FLOPS * training  # A fused kernel's backward pass does more work.
    found.caveats += [Caveat("estimate", when, _GUESSED, figures) for when in unfolder.guessed]
    return found
