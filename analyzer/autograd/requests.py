"""Derivatives that the code asks for as it runs, by `autograd.grad` or `torch.func`.

Their sizes are plain. Whether they can be computed is checked afterwards, on a second walk that
records every call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...solvers import implies, not_
from ..core.context import Context
from ..core.effects import Advice, Concern, DataCondition, Doubt
from ..core.facets import VIEW
from ..core.propagation import Propagation
from ..core.scope import DeadPath
from ..core.steps import Step
from ..core.values import Holder, holders_in
from ..ir.operators import functional, packet_of
from ..rules.control.gradients import DUAL, GRAD, RECOMPUTED, TANGENT
from ..torch_private import transforms
from .checking import check_step, context_after
from .conditions import UNSURE, both, surely
from .derivatives import formula_of
from .flow import Flow, happens
from .overwrites import Overwrites
from .writes import refuse_writes

_REQUESTS = ("torch.autograd.grad", transforms.GRAD_OF_A_TRANSFORM, transforms.MAKE_DUAL)
# Autograd takes their gradients to depend on all that their formulas read.
_CURVED = """
    mul div square exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan sinh cosh tanh atan erf
    sigmoid softplus silu gelu elu relu leaky_relu softmax log_softmax mm bmm mv dot matmul linear
    addmm
"""
# These have derivatives of any order, in both modes.
_SMOOTH = f"""{_CURVED}
    add sub rsub neg abs pow clone contiguous to _to_copy type_as sum mean var std logsumexp cumsum
    cat stack repeat flip roll index index_select gather where masked_fill clamp maximum minimum
    einsum outer dropout layer_norm conv1d conv2d avg_pool2d mse_loss linalg_vector_norm pad
    requires_grad
"""
_UNUSED = Advice(
    message="a gradient is asked for a tensor that the outputs do not depend on",
    help="compute the outputs from this very tensor, or pass allow_unused=True",
)


def asks_for_derivatives(walk: Propagation) -> bool:
    return any(op.removeprefix("function.") in _REQUESTS for op in walk.ops)


def _is_among(step: Step, names: str) -> bool:
    return packet_of(functional(step.op)).removeprefix("aten.") in names.split()


def _is_smooth(step: Step) -> bool:
    is_marker = step.is_link or step.op in (GRAD, DUAL, TANGENT, "operator.getitem")
    is_marker |= step.op.startswith(transforms.MARKERS)
    return is_marker or step.op in VIEW or _is_among(step, _SMOOTH)


class _Requests:
    def __init__(self, ctx: Context, flow: Flow) -> None:
        self._ctx, self._taped, self.whole = ctx, flow.walk, flow
        self._steps = self.whole.steps
        self._passed: dict[int, list[int]] = {}  # The steps that each request goes through.
        # Those whose saved tensors are gone. Each transform saves its own, filed by its inputs.
        self.released = defaultdict[frozenset[Holder], set[int]](set)

    def _require_smooth(self, positions: Sequence[int], what: str) -> None:
        for position in positions:
            step = self._steps[position]
            if not _is_smooth(step):
                self._ctx.site = step.site
                self._ctx.doubt(f"{what} of {step.name} is not analysed", step.when, trustable=True)

    def _read_by(self, position: int, result: Holder) -> Iterator[Holder]:
        """Some tensors that one gradient of a request surely depends on."""
        request = self._steps[position]
        outputs, inputs, _ = map(holders_in, request.args)
        flow = Flow(self._taped, [inputs[holders_in(request.result).index(result)]])
        passed = flow.reached(outputs, position)[0]
        if any(self._steps[at].op == GRAD or self._steps[at].when is not True for at in passed):
            return
        for at in passed:
            step = self._steps[at]
            powers = step.op == "aten.pow.Tensor_Scalar" and step.args[1] != 0
            for operand, *_ in flow.wanted[at] if powers or _is_among(step, _CURVED) else ():
                for name in getattr(formula_of(step.op, operand), "reads", ()):
                    read = (
                        step.first_result if isinstance(name, str) else step.args[name : name + 1]
                    )
                    yield from holders_in(read)

    def _surely_passed(
        self, flow: Flow, request: Step, position: int, results: set[Holder]
    ) -> list[Holder]:
        step = self._steps[position]
        is_sure = self._ctx.known(implies(request.when, surely(happens(step))))
        if not is_sure or step.loops or (step.own and step.own.withheld):
            return []
        if step.op == GRAD:
            return [source for result in results for source in self._read_by(position, result)]
        return [operand.holder for operand in flow.wanted[position]]

    def _require_used(self, flow: Flow, position: int, reached: set[Holder]) -> None:
        ctx, request = self._ctx, self._steps[position]
        outputs, inputs, _ = map(holders_in, request.args)
        sure = flow.reached(outputs, position, partial(self._surely_passed, flow, request))[1]
        for number, value in enumerate(inputs):
            if value not in reached and request.kwargs["unused"] == "refused":
                words = "the outputs do not depend on input {}"
                ctx.require(not_(request.when), words, number, advice=_UNUSED)
            elif value not in sure:
                ctx.doubt(f"the outputs may not depend on input {number}", request.when)

    def check_backward(self, position: int) -> None:
        ctx, request = self._ctx, self._steps[position]
        outputs, inputs, _ = map(holders_in, request.args)
        flow = Flow(self._taped, inputs)
        arriving, reached = flow.reached(outputs, position)
        again = [at for earlier in arriving for at in self._passed.get(earlier, ())]
        self._require_smooth(again, "the second derivative")
        self._passed[position] = passed = sorted({*arriving, *again}, reverse=True)
        ctx.site = request.site
        if request.kwargs["unused"] != "zeros":
            self._require_used(flow, position, reached)
        alone = request.kwargs.get("alone")
        released = self.released[frozenset(inputs if alone else ())]
        if not released.isdisjoint(passed) or request.loops:
            ctx.doubt("an earlier backward pass may have freed what this one reads", request.when)
        if not request.kwargs["retains"]:
            released.update(passed)
        tracked = flow if alone else self.whole
        overwrites = Overwrites(tracked, position)
        for at in passed:
            step = self._steps[at]
            if step.op == TANGENT:
                ctx.doubt("the gradient of a tangent is not analysed", request.when)
            elif step.op == RECOMPUTED:
                ctx.doubt("autograd.grad refuses a reentrant checkpoint", request.when)
            elif step.op != GRAD:
                when = both(request.when, arriving.get(at, UNSURE))
                check_step(ctx, tracked, at, when, overwrites.require_intact)

    def check_forward(self) -> None:
        ends = [at for at, step in enumerate(self._steps) if step.op == TANGENT]
        duals = holders_in([step.result for step in self._steps if step.op == DUAL])
        flow = Flow(self._taped, duals, forward=True)
        passed = [at for at in range(ends[-1] if ends else len(flow.steps)) if flow.wanted[at]]
        again = [at for earlier in passed for at in self._passed.get(earlier, ())]
        self._require_smooth([*passed, *again], "the forward derivative")


def with_requests(walk: Propagation, flow: Flow) -> Propagation:
    """The walk with what its derivatives require. The flow is that of the same walk."""
    ctx = context_after(walk, walk.effects)
    requests = _Requests(ctx, flow)
    with suppress(DeadPath):
        refuse_writes(ctx, requests.whole, Overwrites(requests.whole))
        for position, step in enumerate(requests.whole.steps):
            if step.op == GRAD:
                requests.check_backward(position)
        if any(step.op == DUAL for step in requests.whole.steps):
            requests.check_forward()
        if walk.has_backward and requests.released[frozenset()]:
            ctx.doubt("an earlier backward pass may have freed what the last one reads")
    known = {(e.site.path, e.reason) for e in walk.effects if isinstance(e, Doubt)}
    # Hooks and the like are in doubt only where a backward pass is to be checked.
    doubts = [effect for effect in flow.walk.effects if type(effect) is Doubt]
    found = [doubt for doubt in doubts if (doubt.site.path, doubt.reason) not in known]
    added = [
        effect._replace(reach="failure") if isinstance(effect, Doubt) else effect
        for effect in (*found, *ctx.effects)
        if not isinstance(effect, DataCondition | Concern)
    ]
    return replace(walk, effects=[*walk.effects, *added])
