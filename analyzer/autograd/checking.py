"""What the gradient of one step requires."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from ...solvers import Bool, all_of, any_of, not_, symbols_of
from ...solvers.decide.facts import Facts
from ..core.context import Context, UnsupportedError, debugging
from ..core.effects import Advice, Concern, DataCondition, Doubt, Effect, Limit, Requirement
from ..core.facets import POINTWISE, VIEW, Formula, Op
from ..core.kind import kind_named
from ..core.paths import MAX_PATHS
from ..core.propagation import Propagation
from ..core.steps import Step
from ..core.values import Argument, Dense, as_data, holders_in, tensors_in
from ..ir.operators import functional
from ..rules.fallback import has_derivative
from .conditions import both, either, possibly, surely
from .derivatives import formula_of, serves_complex_tensors, serves_empty_tensors
from .flow import Flow, Wanted
from .layouts import gets_packed_gradient, may_get_part_of_a_gradient

_MISSING = Advice(
    "backward-missing",
    "the backward pass goes through an operator that has no derivative",
    "detach the operand, or compute the result with differentiable operators",
)
# It checks that what a formula reads has not been overwritten.
Intact = Callable[[Context, int, Step, Formula], None]


def context_after(
    walk: Propagation, forward: Sequence[Effect], kind: type[Context] = Context
) -> Context:
    stated = [effect.formula for effect in forward if isinstance(effect, Requirement)]
    ctx = kind(Facts([*walk.binder.domain, *stated]), walk.prover)
    ctx.symbols, ctx.graph = walk.symbols, walk.program.graph
    ctx.taken_names = {*walk.binder.symbols, *walk.symbols}
    ctx.facts.derived.update(walk.symbols)
    ctx.name_of = lambda tensor: "a tensor"
    return ctx


def _one(value: Argument) -> Argument:
    """A tensor as the rules take it: one example's share, if it is batched."""
    return getattr(value, "one", value)


def _is_checked_here(step: Step) -> bool:
    """The rules of some kinds state what their gradients need in the forward walk."""
    tensors = tensors_in((step.args, step.result))
    kinds = {name for x in tensors if (name := getattr(x, "kind", None))}
    return not step.is_link and not any(kind_named(name).checks_own_backward for name in kinds)


def _record(ctx: Context, step: Step, effect: Effect, flows: Bool) -> None:
    """Put an effect in force where a gradient `flows` through the step."""
    formula = effect.formula if isinstance(effect, Requirement) else effect.when
    varies = any(not loop.isdisjoint(symbols_of(formula)) for loop in step.loops)
    here = both(step.when, step.in_turn if varies else True, effect.when)
    sure, possible = False if varies else surely(flows), possibly(flows)
    if not isinstance(effect, Requirement | Limit):
        ctx.record(effect._replace(when=both(here, possible)))
    elif isinstance(effect, Requirement) and effect.kind == "definition":
        ctx.record(effect._replace(when=here))
    else:
        if sure is not possible:
            words = f"it is not known whether a gradient gets here, where it fails: {effect.reason}"
            fails = all_of(here, possible, not_(sure), not_(effect.condition))
            ctx.record(Doubt(fails, effect.site, words))
        if sure is not False:
            ctx.record(effect._replace(when=both(here, sure)))


def _check_where(ctx: Context, step: Step, flows: Bool, check: Callable[[], None]) -> None:
    ctx.site, ctx.paths_left = step.site, MAX_PATHS
    if outcome := ctx.attempt(check, both(step.when, step.in_turn)):
        for effect in outcome.effects:
            if step.own is not None or not isinstance(effect, DataCondition | Concern):
                _record(ctx, step, effect, flows)


def _check_shapes(ctx: Context, step: Step, wanted: Collection[int]) -> None:
    function = Op.named(step.op).gradient
    result = _one(step.first_result)
    if function is None or type(result) is not Dense:
        return
    operands = [_one(value) for value in step.args]
    try:
        found = function(ctx, as_data(result.new(result.sizes)), *operands, **step.kwargs)
    except Exception as error:
        if debugging() and not isinstance(error, UnsupportedError):
            raise
        ctx.doubt(f"the gradient of {step.op} is not analysed: {error}")
        return
    for at, (operand, made) in enumerate(zip(operands, found)):
        if at in wanted and type(operand) is Dense and type(made) is Dense:
            ctx.require_sizes(made.sizes, operand.sizes, "a gradient")


def _doubt_odd_tensors(ctx: Context, step: Step) -> None:
    if not step.op.startswith("aten.") or step.op in VIEW or functional(step.op) in POINTWISE:
        return
    tensors = [x for x in map(_one, tensors_in((step.args, step.first_result))) if type(x) is Dense]
    words = f"the gradient of {step.name} is not analysed for"
    if not serves_empty_tensors(step.op):
        ctx.doubt(f"{words} empty tensors", any_of(*[x.is_empty for x in tensors]), trustable=True)
    if not serves_complex_tensors(step.op) and any(x.dtype.is_complex for x in tensors):
        ctx.doubt(f"{words} complex tensors", trustable=True)


def _doubt_layouts(ctx: Context, flow: Flow, position: int) -> None:
    step = flow.steps[position]
    for result in holders_in(step.first_result):
        if step.name == "aten._grouped_mm" and not gets_packed_gradient(flow, result, position):
            ctx.doubt("it takes only a packed gradient, which the uses of its result may not give")
        if step.name == "aten.view_as_real" and may_get_part_of_a_gradient(flow, result, position):
            ctx.doubt("its gradient must begin at an even offset, and may be a part of another")


def _check_operands(
    ctx: Context, flow: Flow, position: int, wanted: Sequence[Wanted], intact: Intact
) -> None:
    step = flow.steps[position]
    if step.own is not None:
        intact(ctx, position, step, step.own.formula)
        for effect in step.own.effects:
            ctx.record(effect)
        return
    positions = dict.fromkeys(operand.position for operand in wanted)
    for at in positions:
        formula = formula_of(step.op, at) if at < len(step.args) else None
        if formula is None:
            known = has_derivative(ctx, step.op, step.args, step.kwargs, [x.holder for x in wanted])
            lack = "" if known else ", and PyTorch does not show that it has one"
            ctx.doubt(f"the gradient of {step.name} is not analysed{lack}", trustable=known)
            return
        if formula.is_missing:
            ctx.fail("PyTorch has no derivative for its operand {}", at, advice=_MISSING)
        intact(ctx, position, step, formula)
    _doubt_odd_tensors(ctx, step)
    _doubt_layouts(ctx, flow, position)
    _check_shapes(ctx, step, positions)


def check_step(ctx: Context, flow: Flow, position: int, reached: Bool, intact: Intact) -> None:
    """State what a step's gradients require, for a gradient that arrives where `reached` holds."""
    step, wanted = flow.steps[position], flow.wanted[position]
    if not wanted or not _is_checked_here(step):
        return
    groups: dict[Bool, list[Wanted]] = {}
    for operand in wanted:
        groups.setdefault(operand.when, []).append(operand)
    for needs, group in groups.items() if step.own is None else [(either(groups), wanted)]:
        check = partial(_check_operands, ctx, flow, position, group, intact)
        _check_where(ctx, step, both(reached, needs), check)
