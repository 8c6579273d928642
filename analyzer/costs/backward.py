"""The memory and FLOPs of the backward pass, which goes through the steps last to first."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...solvers import Bool, Size, any_of, not_, total
from ..autograd.checkpoints import region_of
from ..autograd.flow import losses_of
from ..core.facets import POINTWISE
from ..core.propagation import Propagation
from ..core.values import Holder, LongList, holders_in
from ..ir.graph import Node
from ..ir.operators import functional
from .caveats import FLOPS, MEMORY, Caveat
from .recording import is_reentrant
from .saving import hands_gradient_on, sums_in_place_of_scaling, temporaries
from .steps import Step, Steps, both, packed_bytes
from .timeline import Shares, Timeline

_NO_ROOT = (
    "no output is seen to start the backward pass from, as when it is a list of records whose "
    "length is symbolic; return the loss, or give that length one value"
)
_LONG_ROOT = "the gradients of a list of outputs whose length is symbolic are not all counted"


class _Gradient(NamedTuple):
    shares: Shares
    when: Bool  # Where there is one.

    def where(self, when: Bool) -> _Gradient:
        shares = [(buffer, both(when, there)) for buffer, there in self.shares]
        return _Gradient(shares, both(when, self.when))


def _checkpointed(walk: Propagation, steps: Sequence[Step]) -> dict[Step, list[Step]]:
    """All the steps of a checkpointed region, by each of them.

    The next turn of a loop over layers has the same frames, and starts with the same call again.
    """
    regions: dict[Step, list[Step]] = {}
    current: Hashable = None
    node = opening = None
    run: list[Step] = []
    for step in steps:
        if step.site.node is not node and (step.op or current is not None):
            node = step.site.node
            may_be = step.site.prefix or "checkpoint" in str(node.meta.get("stack_trace"))
            region = region_of(step.site, walk.nodes) if may_be else None
            call = region and (node.op, node.frames)
            if step.op and (region != current or (call == opening and type(region) is not Node)):
                run, opening = [], call
            current = region if step.op or region is None else current
        if current is not None:
            run.append(step)
            regions[step] = run
    return regions


class _Backward:
    def __init__(self, walk: Propagation, found: Steps, timeline: Timeline) -> None:
        self._timeline, self._gradients = timeline, dict[Holder, _Gradient]()
        self._regions = _checkpointed(walk, found.steps)

    def seed(self, roots: Sequence[Holder]) -> None:
        """The gradient of a sum is one number, expanded."""
        self._gradients = dict.fromkeys(roots, _Gradient([], True))

    def _new(self, step: Step, like: Holder, when: Bool, size: Size | None = None) -> _Gradient:
        size = packed_bytes(like) if size is None else size
        device = getattr(like, "device", "cpu")
        return _Gradient(self._timeline.allocate(size, when, device, step.turns), when)

    def _give(self, step: Step, x: Holder, gradient: _Gradient) -> None:
        before = self._gradients.get(x)
        if before is not None:
            twice = both(before.when, gradient.when)
            shares = [*before.shares, *gradient.shares]
            if twice is not False:
                self._timeline.advance(step, "backward")
                self._timeline.use(shares, twice)
                alone = [] if twice is True else _Gradient(shares, True).where(not_(twice)).shares
                shares = [*alone, *self._new(step, x, twice).shares]
            gradient = _Gradient(shares, any_of(before.when, gradient.when))
        self._gradients[x] = gradient

    def _recompute(self, region: list[Step]) -> None:
        """PyTorch stops once it has all that was saved, which for operands is before the kernel."""
        last = max(at for at, step in enumerate(region) if step.saved)
        ends = region[last]
        runs_last = any(x in ends.saved for x in ends.results)
        for step in region if is_reentrant(ends.site.node) else region[: last + runs_last]:
            self._timeline.play(step, "recomputation")
        for step in region:
            del self._regions[step]

    def go_through(self, step: Step) -> None:
        gradients, timeline = self._gradients, self._timeline
        for merged, side, when in step.passes:
            if merged in gradients:
                self._give(step, side, gradients[merged].where(when))
        given = [gradients[x] for x in step.results if x in gradients]
        if not given:
            return
        if step.saved and step in self._regions:
            self._recompute(self._regions[step])
        # Where a write is not made, its target keeps the gradient that it has.
        for x in step.results:
            if (own := gradients.pop(x, None)) and step.when is not True and not step.makes:
                gradients[x] = own.where(not_(step.when))
        timeline.advance(step, "backward")
        shares = [share for gradient in given for share in gradient.shares]
        timeline.use([*shares, *timeline.shares(step.saved)], step.when)
        if step.scratch != 0:
            self._new(step, step.results[0], step.when, step.scratch)
        incoming = _Gradient(shares, True).where(step.when)
        for x, gradient in [(x, self._gradient(step, at, x, incoming)) for at, x in step.wanted]:
            self._give(step, x, gradient)
        counts = [step.flops.gradients.get(at, 0) for at in dict(step.wanted)]
        if (count := total([*counts, step.flops.backward])) != 0:
            timeline.flops.append((step, count))

    def _gradient(self, step: Step, position: int, x: Holder, incoming: _Gradient) -> _Gradient:
        result = step.results[0]
        size, is_alike = packed_bytes(result), packed_bytes(result) == packed_bytes(x)
        if hands_gradient_on(step.op, position, is_alike):
            return incoming
        broadcast = not is_alike and functional(step.op) in POINTWISE
        count = temporaries(step.op, position) + (
            broadcast and not sums_in_place_of_scaling(step.op)
        )
        if count:
            self._new(
                step,
                x,
                step.when,
                count * (size if functional(step.op) in POINTWISE else packed_bytes(x)),
            )
        return self._new(step, x, step.when)

    def finish(self, step: Step, leaves: Sequence[Holder]) -> None:
        """A leaf takes over a gradient that is all its own, and gets a copy of any other."""
        self._timeline.advance(step, "backward")
        taken = set()
        for leaf in leaves:
            if (gradient := self._gradients.get(leaf)) is not None:
                buffers, size = {buffer for buffer, _ in gradient.shares}, packed_bytes(leaf)
                if not buffers or any(b.size != size or b in taken for b in buffers):
                    gradient = self._new(step, leaf, gradient.when)
                taken |= buffers
                # The graph holds a leaf that the call has made, as the leaf does its gradient.
                self._timeline.use([*gradient.shares, *self._timeline.shares([leaf])])


def roots_of(walk: Propagation, found: Steps) -> list[Holder]:
    """What the code calls `backward` of, else an output that is one number, else all outputs."""
    called = list(losses_of(walk).values())
    outputs, chosen = walk.outputs or (), walk.program.user_outputs
    given = outputs if chosen is None or not outputs else [outputs[at] for at in chosen]
    roots = [x for x in holders_in(called or given) if x in found.needing]
    return [x for x in roots if getattr(x, "ndim", None) == 0] or roots


def play_backward(walk: Propagation, found: Steps, timeline: Timeline) -> None:
    backward = _Backward(walk, found, timeline)
    backward.seed(roots := roots_of(walk, found))
    if not roots and any(output is None for output in walk.outputs or ()):
        found.caveats.append(Caveat("unknown", True, _NO_ROOT, MEMORY + FLOPS))
    if any(isinstance(root, LongList) for root in roots):
        found.caveats.append(Caveat("estimate", True, _LONG_ROOT, MEMORY))
    for step in reversed(found.steps):
        if step.wanted or step.passes:
            backward.go_through(step)
    if first := next((step for step in found.steps if step.wanted), None):
        backward.finish(first, found.leaves)
