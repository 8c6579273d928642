"""Writes that PyTorch refuses in the forward pass, because of what autograd knows of the target."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from ...solvers import Bool, all_of, any_of, not_
from ..core.ambient import in_inference_mode
from ..core.context import Context
from ..core.effects import Advice, Effect
from ..core.propagation import Propagation
from ..core.scope import DeadPath
from ..core.steps import Step
from ..core.values import Argument, Holder, Storage, holders_in, storages_in
from .checking import context_after
from .checkpoints import region_of
from .conditions import UNSURE, both, either, refuse
from .flow import Flow, has_own_backward, paths_in_inference, places, storages_of
from .grad_modes import inference_weights, refuses_leaf_writes
from .lineage import UNTIED, Lineage, only_passes_on
from .writes import refuse_leaf_writes

_INFERENCE = Advice(
    message="a tensor that was made under inference_mode is changed outside it",
    help="clone it first, or make it under torch.no_grad()",
)


class _Marked:
    """Tensors that have some property wherever they lie in one of certain storages."""

    def __init__(self) -> None:
        self._storages: dict[Holder, set[Storage]] = {}

    def add(self, holder: Holder, storages: Collection[Storage]) -> None:
        if storages:
            self._storages.setdefault(holder, set()).update(storages)

    def inherit(self, holder: Holder, sources: Argument) -> None:
        for source in holders_in(sources):
            self.add(holder, self._storages.get(source, set()))

    def where(self, value: Argument) -> Bool:
        return any_of(
            *[
                when
                for holder in holders_in(value)
                for storage, when in places(holder)
                if storage in self._storages.get(holder, ())
            ]
        )


def _tracked(step: Step) -> Argument:
    starts = step.name == "aten.requires_grad_" and step.args[1:] != (False,)
    return step.args[0] if starts else ()


def _written(step: Step) -> Argument:
    # A norm's update of its running statistics passes autograd by.
    return step.written if step.name.endswith("_") or "out" in step.op.split(".")[-1] else ()


def _refuse_changes(ctx: Context, flow: Flow, lineage: Lineage, records: bool) -> None:
    """An inference tensor cannot change outside its mode, nor a view be detached in place."""
    inside = paths_in_inference(flow.walk.nodes, in_inference_mode())
    # Detaching gives an inference tensor a version counter, so that it can be written.
    inference, uncounted, detached = _Marked(), _Marked(), set[Holder]()
    sure = _Marked()  # An item of a long list may be an ordinary view.
    for value in inference_weights(flow.walk):
        sure.add(value, storages_in(value))
        inference.add(value, storages_in(value))
        uncounted.add(value, storages_in(value))
    for step, wanted in zip(flow.steps, flow.wanted):
        ctx.site, operands = step.site, tuple(step.operands)
        inferring, shared = step.site.path in inside, set(storages_in(operands))
        if not inferring and not step.is_link:
            changed = any_of(uncounted.where(_written(step)), sure.where(_tracked(step)))
            refused = all_of(step.when, changed)
            ctx.require(not_(refused), "the target is an inference tensor", advice=_INFERENCE)
            aliases = tuple(x for x in holders_in(_written(step)) if x not in detached)
            unclear = all_of(step.when, inference.where((aliases, _tracked(step))), not_(changed))
            if unclear is not False:
                ctx.doubt("the target may be an inference tensor", unclear)
            saved = records and all_of(step.when, inference.where(operands))
            if saved is not False and (wanted or region_of(step.site, flow.walk.nodes)):
                ctx.doubt("autograd cannot save an operand that is an inference tensor", saved)
        if step.name == "aten.detach_" and not inferring:
            origins = [origin for target in step.target for origin in lineage.of(target)]
            is_view = either(origin.when for origin in origins if origin.is_view)
            if any(map(has_own_backward, flow.steps)):
                is_view = both(is_view, UNSURE)  # Their results only look like views.
            tracked = not_(uncounted.where(step.args[0]))
            refuse(ctx, both(step.when, is_view, tracked), "a view cannot be detached in place")
        for result in set(holders_in(step.result)).difference(operands):
            inference.inherit(result, operands)
            sure.inherit(result, operands)
            if inferring or not step.op.startswith(UNTIED):
                uncounted.inherit(result, operands)
            elif not step.op.startswith(("aten.unsafe_", "aten._unsafe_")):
                detached.add(result)
            if inferring and not step.is_link:
                inference.add(result, storages_of(result) - shared)
                if not only_passes_on(step):
                    sure.add(result, storages_of(result) - shared)
                    uncounted.add(result, storages_of(result) - shared)


def forward_refusals(walk: Propagation, flow: Flow) -> list[Effect]:
    """What `walk` requires besides, as the flow of the same walk under a `Tape` shows."""
    ctx, backward = context_after(walk, walk.effects), walk.has_backward
    with suppress(DeadPath):
        lineage = Lineage(flow)
        _refuse_changes(ctx, flow, lineage, backward or refuses_leaf_writes(walk))
        if not backward and refuses_leaf_writes(walk):
            refuse_leaf_writes(ctx, flow, lineage)
    return ctx.effects
