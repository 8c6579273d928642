"""Writes that autograd refuses in the forward pass: to leaves, and to some views."""

from __future__ import annotations

from collections.abc import Sequence

from ...solvers import Bool, all_of, any_of, gt, not_
from ..core.context import Context
from ..core.effects import Advice
from ..core.facets import POINTWISE
from ..core.steps import UNTRACKED, Step
from ..core.values import Holder, Storage, holders_in
from ..ir.operators import functional
from ..rules.control.gradients import RECOMPUTED
from .checkpoints import region_of
from .conditions import UNSURE, both, either, possibly, refuse
from .flow import Flow, happens, has_own_backward, places, storages_of
from .lineage import SEVERAL_VIEWS, Lineage, only_passes_on
from .overwrites import Overwrites

_GIVES_NO_VIEW = ("aten.clone", "aten.mm", "aten.bmm", "aten.addmm", "aten.cat")
_LEAF = Advice(
    "backward-inplace",
    "a tensor that autograd tracks is changed in place",
    "use the out-of-place operator, or write under torch.no_grad()",
)
_SPLIT = _LEAF._replace(help="use the out-of-place operator, or take each view by a slice")
_FROZEN = _LEAF._replace(help="call .detach() instead")
_ONE_OF = "one of several views that a call such as split returned"


def _check_target(ctx: Context, flow: Flow, lineage: Lineage, position: int) -> None:
    step, wanted = flow.steps[position], flow.wanted[position]
    for origin in [origin for target in step.target for origin in lineage.of(target)]:
        if origin.untracked_at is not None and (wanted or flow.needs_gradient(origin.base)):
            words = "autograd may refuse a write to a view that was made under no_grad"
            ctx.doubt(words, possibly(both(step.when, origin.when)))
    if wanted and "out" in step.kwargs:
        tracked = both(happens(step), either(operand.when for operand in wanted))
        refuse(ctx, tracked, "out= is given with a tensor that requires a gradient", _LEAF)
    for target in step.written if wanted else ():
        expanded = [
            all_of(layout.when, gt(size, 1))
            for layout in target.form.layouts
            for size, stride in zip(target.sizes, layout.strides)
            if stride == 0
        ]
        words = "the gradient of a write to an expanded tensor is not analysed"
        ctx.doubt(words, all_of(step.when, any_of(*expanded)))


def _is_target(step: Step, position: int, operand: Holder) -> bool:
    if step.own is not None:
        return operand in step.written
    return position == 0 and step.name.endswith("_") and bool(step.written)


def refuse_leaf_writes(ctx: Context, flow: Flow, lineage: Lineage) -> None:
    """Autograd refuses a write to a leaf that requires a gradient, or to a view of one."""
    frozen = {leaf for _, leaf, _ in flow.frozen}
    for now, (step, wanted) in enumerate(zip(flow.steps, flow.wanted)):
        ctx.site = step.site
        for position, target, needs in wanted:
            for origin in lineage.of(target) if _is_target(step, position, target) else ():
                is_leaf = flow.leaf_since.get(origin.base, -1) < now or bool(step.loops)
                if is_leaf and (name := flow.leaves.get(origin.base)):
                    words = f"the target is `{name}` or a view of it, which requires a gradient"
                    # Its other names do not learn that it was frozen.
                    sure = origin.base is target or origin.base not in frozen or UNSURE
                    refuse(ctx, both(step.when, origin.when, needs, sure), words, _LEAF)
    if flow.leaf_since:
        _doubt_views_older_than_a_leaf(ctx, flow, lineage)


def _doubt_views_older_than_a_leaf(ctx: Context, flow: Flow, lineage: Lineage) -> None:
    """Such a view begins to require a gradient with its base."""
    born: dict[Holder, int] = {}
    for now, step in enumerate(flow.steps):
        for view in step.operands if flow.is_recorded(step) else ():
            for origin in lineage.of(view):
                if (
                    origin.is_view
                    and born.get(view, -1) < flow.leaf_since.get(origin.base, -1) < now
                ):
                    ctx.site = step.site
                    words = "it uses a view whose base has since begun to require a gradient"
                    ctx.doubt(words, possibly(both(step.when, origin.when)))
        for result in holders_in(step.result):
            born.setdefault(result, now)


def _refuse_changed_splits(
    ctx: Context, flow: Flow, lineage: Lineage, overwrites: Overwrites, roots: Sequence[Holder]
) -> None:
    """Autograd cannot give a new history to a view that one call made together with others.

    So it refuses a tracked write to one, and a tracked use of one after any write to its storage.
    """

    def check_use(view: Holder, tracked: Bool, end: int, loops: Sequence[frozenset[str]]) -> None:
        for origin in lineage.of(view):
            if (start := origin.split_at) is not None:
                inner = [loop for loop in loops if loop not in flow.steps[start].loops]
                stale = both(tracked, origin.when, overwrites.written(view, start, end, inner))
                refuse(ctx, stale, f"it takes {_ONE_OF}, whose base has since changed", _SPLIT)

    for position, (step, wanted) in enumerate(zip(flow.steps, flow.wanted)):
        ctx.site = step.site
        for target in step.target if wanted and step.written and step.name.endswith("_") else ():
            split = either(x.when for x in lineage.of(target) if x.split_at is not None)
            tracked = both(happens(step), either(operand.when for operand in wanted))
            refuse(ctx, both(tracked, split), f"the target is {_ONE_OF}", _SPLIT)
        for _, view, needs in () if only_passes_on(step) else wanted:
            check_use(view, both(happens(step), needs), position, step.loops)
    for root in roots:
        check_use(root, flow.needs(root), len(flow.steps), ())


def _doubt_stale_untracked_views(
    ctx: Context, flow: Flow, lineage: Lineage, overwrites: Overwrites
) -> None:
    """The same holds of a view that was made without gradients, of a tensor that needs them.

    A write after its use counts too, since autograd tracks such a view and may have saved it.
    """
    end = len(flow.steps)
    for step in flow.steps:
        ctx.site = step.site
        is_use = not step.is_link or step.op == UNTRACKED
        for view in step.operands if flow.is_recorded(step) and is_use else ():
            for origin in lineage.of(view):
                if origin.untracked_at is not None and flow.needs_gradient(origin.base):
                    stale = overwrites.written(view, origin.untracked_at, end, step.loops)
                    words = "autograd may refuse a view from under no_grad whose base has changed"
                    ctx.doubt(words, possibly(both(step.when, origin.when, stale)))


def _doubt_writes_to_early_views(ctx: Context, flow: Flow, lineage: Lineage) -> None:
    """A view from before its base needed a gradient passes for a leaf until it is next read."""
    current: set[Holder] = set()
    mixed: set[Holder] = set()  # Merged from sides of which one is not current.
    for step, wanted in zip(flow.steps, flow.wanted):
        for position, target, needs in wanted:
            if _is_target(step, position, target) and (target not in current or target in mixed):
                ctx.site = step.site
                is_view = either(origin.when for origin in lineage.of(target) if origin.is_view)
                words = (
                    "autograd may refuse a write to a view that is older than its base's history"
                )
                ctx.doubt(words, possibly(both(step.when, needs, is_view)))
        if not step.is_link:
            mixed.difference_update(operand.holder for operand in wanted)
        elif not all(x in current and x not in mixed for x in step.operands):
            mixed.update(holders_in(step.result))
        if wanted:
            current.update(holders_in(step.result), [operand.holder for operand in wanted])


def _doubt_rebased_leaves(
    ctx: Context, flow: Flow, lineage: Lineage, overwrites: Overwrites
) -> None:
    """A view that was made a leaf stops being one when its base changes."""
    for position, step in enumerate(flow.steps):
        for leaf in step.target if step.name == "aten.requires_grad_" else ():
            is_view = either(origin.when for origin in lineage.of(leaf) if origin.is_view)
            if leaf in flow.leaves and is_view is not False:
                ctx.site = step.site
                changed = overwrites.written(leaf, position, len(flow.steps), step.loops)
                words = "autograd may refuse a view that is made a leaf, if its base then changes"
                ctx.doubt(words, possibly(both(step.when, is_view, changed)))


def _doubt_writes_to_own_views(ctx: Context, flow: Flow) -> None:
    """A view that an `autograd.Function` returns must not change, and composites may give one."""
    whole: set[Storage] = set()  # No view of these has been made.
    returned: set[Storage] = set()
    for step, wanted in zip(flow.steps, flow.wanted):
        given = {storage for x in step.operands for storage in storages_of(x)}
        made = [x for x in holders_in(step.result) if x not in step.written]
        stored = {storage for x in made for storage in storages_of(x)}
        if not returned.isdisjoint(dict(places(step.written))):
            ctx.site = step.site
            words = "autograd may refuse a write to a view that an autograd.Function returned"
            ctx.doubt(words, step.when)
        if has_own_backward(step):
            inputs = {s for x in holders_in(step.args[not step.own :]) for s in storages_of(x)}
            returned |= stored - (whole - inputs) if wanted else set()
        elif step.is_link:
            continue
        elif functional(step.op) in POINTWISE or step.name in _GIVES_NO_VIEW:
            whole |= stored - given
        else:
            whole -= stored


def _check_freezing(ctx: Context, flow: Flow, lineage: Lineage) -> None:
    frozen = [(step, target, needs) for step, target, needs in flow.frozen if needs is not False]
    runs_again = bool(frozen) and any(
        x.op == RECOMPUTED or region_of(x.site, flow.walk.nodes) for x in flow.steps
    )
    for step, target, needs in frozen:
        ctx.site = step.site
        if runs_again:
            ctx.doubt("a checkpoint may run again on a tensor that was frozen since", step.when)
        leaves = [x.when for x in lineage.of(target) if x.base in flow.leaves and not x.is_view]
        refused = both(step.when, needs, not_(possibly(either(leaves))))
        refuse(ctx, refused, "only a leaf can stop requiring a gradient", _FROZEN)
        if flow.needs_gradient(target):
            words = "a leaf that stops and starts requiring a gradient is not followed"
            ctx.doubt(words, step.when)


def refuse_writes(
    ctx: Context, flow: Flow, overwrites: Overwrites, roots: Sequence[Holder] = ()
) -> None:
    """These fail in the forward pass already, once gradients are asked for.

    A backward pass starts from `roots`.
    """
    lineage = Lineage(flow)
    if not all(map(flow.is_recorded, flow.steps)):
        _doubt_stale_untracked_views(ctx, flow, lineage, overwrites)
    refuse_leaf_writes(ctx, flow, lineage)
    _doubt_writes_to_early_views(ctx, flow, lineage)
    _doubt_rebased_leaves(ctx, flow, lineage, overwrites)
    _check_freezing(ctx, flow, lineage)
    for step, wanted in zip(flow.steps, flow.wanted):
        if wanted and step.op == UNTRACKED:
            ctx.site = step.site
            words = "a write through a view makes an autograd.Function's input need a gradient"
            ctx.doubt(words, step.when)
    if any(map(has_own_backward, flow.steps)):
        _doubt_writes_to_own_views(ctx, flow)
    for position, step in enumerate(flow.steps):
        if step.written and flow.is_recorded(step):
            ctx.site = step.site
            _check_target(ctx, flow, lineage, position)
    if any(step.name in SEVERAL_VIEWS for step in flow.steps):
        _refuse_changed_splits(ctx, flow, lineage, overwrites, roots)
