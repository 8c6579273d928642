"""The backward pass from all outputs, checked with no data and no example.

The calls that gradients flow through are checked last to first, each given a gradient with its
result's sizes, at all the sizes where the forward pass runs.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..core.context import Context
from ..core.effects import Advice, Doubt, Effect, Requirement, Site
from ..core.propagation import Propagation
from ..core.scope import DeadPath
from ..core.values import Holder, holders_in
from ..ir.graph import Node
from .checking import check_step, context_after
from .checkpoints import check_recomputation
from .flow import Flow, losses_of, owners_of
from .overwrites import Overwrites
from .tape import split_effects
from .writes import refuse_writes

_MAX_NAMED = 4


def _in_autograd_function(node: Node) -> bool:
    """PyTorch's captures inline one. Its `forward` is one that no module accounts for."""
    frames = node.frames
    if any(".apply(" in frame.code for frame in frames):
        return True
    own = [f for f in frames if f.function == "forward" and not f.file.startswith("<")]
    explicit = sum(".forward(" in frame.code for frame in frames)
    paths = {path for path, _ in node.modules}
    if not paths:
        # From 2.14 on `apply` leaves no frame, so its `forward` hangs right under the caller.
        return sum(frame in own for frame in frames[1:]) > explicit
    return len(own) - explicit > len(paths | {""})


def _doubt_autograd_functions(ctx: Context, flow: Flow) -> set[Node]:
    """Returns the nodes inside them. A gradient passes one even if its `forward` detaches."""
    inside: set[Node] = set()
    if hasattr(flow.walk.program.source, "is_generalised"):
        return inside  # Our own capture has a node for each.
    for step in flow.steps:
        if any(map(flow.needs_gradient, step.operands)) and _in_autograd_function(step.site.node):
            ctx.site = step.site
            inside.add(step.site.node)
            words = "the graph does not hold the backward of the autograd.Function around this node"
            ctx.doubt(words, step.when)
    return inside


def _doubt_repeated_passes(ctx: Context, flow: Flow) -> None:
    """A pass frees what it has read, unless it is told to retain that."""
    looping = {path for step in flow.steps if step.loops for path in owners_of(step.site.path)}
    freed: set[int] = set()
    for path, loss in losses_of(flow.walk).items():
        node, passed = flow.walk.nodes[path], flow.reached(holders_in(loss))[0].keys()
        ctx.site = Site(node, path.removesuffix(node.name))
        if not freed.isdisjoint(passed) or not looping.isdisjoint(owners_of(path)):
            ctx.doubt("an earlier backward pass may have freed what this one reads")
        if node.kwargs.get("retain_graph", node.kwargs.get("create_graph")) is not True:
            freed.update(passed)


def _in_backward(effect: Effect) -> Effect:
    if isinstance(effect, Doubt):
        return effect._replace(reach="failure")  # The forward pass has run by then.
    if not isinstance(effect, Requirement) or effect.kind == "definition":
        return effect
    usual = Advice("backward-fails", "the backward pass fails where the forward pass runs")
    return effect._replace(advice=effect.advice or usual, in_backward=True)


def _summary(flow: Flow, reached: set[Holder], settled: bool, traced_here: bool) -> list[str]:
    if not flow.roots:
        return [
            "no backward pass: no output depends on a parameter or an input with @requires_grad"
        ]
    names = list(dict.fromkeys(name for leaf, name in flow.leaves.items() if leaf in reached))
    unused = [name for name in dict.fromkeys(flow.leaves.values()) if name not in names]
    notes = []
    if settled:
        notes.append(
            "where the guards hold, the backward pass runs and each gradient has its parameter's "
            f"shape ({len(names)} checked)"
        )
        unseen = "" if traced_here else ", and no autograd.Function that left no trace in the graph"
        notes.append(f"taken for granted: no gradient hooks{unseen}")
    if unused:
        listed = ", ".join(unused[:_MAX_NAMED]) + ", ..." * (len(unused) > _MAX_NAMED)
        notes.append(f"no gradient reaches {len(unused)} of the parameters: {listed}")
    return notes


def with_backward(flow: Flow) -> Propagation:
    """The walk of a flow, with what its backward pass requires."""
    walk = replace(flow.walk, has_backward=True)
    _, forward = split_effects(walk.effects)
    if walk.outputs is None:
        return replace(walk, effects=forward)
    ctx, (passed, reached) = context_after(walk, forward), flow.reached()
    overwrites = Overwrites(flow)
    try:
        custom = _doubt_autograd_functions(ctx, flow)
        _doubt_repeated_passes(ctx, flow)
        refuse_writes(ctx, flow, overwrites, flow.roots)
        kept_until = check_recomputation(ctx, flow, passed) if flow.roots and not flow.cuts else {}
        for cut in flow.cuts:
            ctx.site = cut.site
            ctx.doubt("what detach_ does to a tensor with a history is not followed")
        for position, when in () if flow.cuts else passed.items():
            if flow.steps[position].site.node not in custom:
                intact = partial(overwrites.require_intact, end=kept_until.get(position))
                check_step(ctx, flow, position, when, intact)
        settled = not any(isinstance(e, Doubt) for e in (*forward, *ctx.effects))
    except DeadPath:
        settled = False
    notes = _summary(flow, reached, settled, walk.program.source is None)
    return replace(walk, effects=[*forward, *map(_in_backward, ctx.effects)], notes=notes)
