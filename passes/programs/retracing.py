"""PyTorch traces both sides of a branch again at one example, which only one side may fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...analyzer.core.context import Context
from ...analyzer.core.trace import Call
from ...analyzer.core.values import Dense, as_data, new_dense
from ...analyzer.ir.trees import leaves, map_leaves
from ...solvers import Expr, evaluate
from ...solvers.terms.walk import Point
from .steps import Step, names_in


def _at(value: Any, point: Point) -> Any:
    if isinstance(value, Expr):
        return evaluate(value, point)
    sizes = [evaluate(size, point) for size in value.sizes]
    return as_data(new_dense(sizes, value.dtype, value.device))


def _fails_at(call: Call, point: Point) -> bool:
    given = call.args, dict(call.kwargs)
    names = names_in((given, *[tensor.sizes for tensor in leaves(given, Dense)]))
    if not call.op.name.startswith("aten.") or not names or not names <= point.keys():
        return False
    try:
        args, kwargs = map_leaves(given, (Dense, Expr), lambda value: _at(value, point))
    except ArithmeticError:
        return True
    ctx = Context()
    ctx.site, ctx.name_of = call.site, lambda tensor: "a tensor"
    outcome = ctx.attempt(lambda: ctx.apply(call.op.name, args, kwargs))
    return outcome is not None and not outcome.alive


def fails_at(steps: Sequence[Step], point: Point) -> bool:
    """Whether one of a side's own calls refuses the sizes that its operands have there."""
    return any(_fails_at(step, point) for step in steps if isinstance(step, Call))
