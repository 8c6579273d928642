"""Values that a loop carries from one step to the next."""

from __future__ import annotations

from collections.abc import Set
from enum import Flag, auto
from typing import Any

from ....solvers import Bool, Expr, Size, all_of, eq, symbols_of
from ...core.context import Context, UnsupportedError
from ...core.elements import DATA
from ...core.steps import Step, record_step
from ...core.values import Dense, FakeValue, Storage, Value
from ..fallback import made_from


class Open(Flag):
    """What the analysis of a loop may leave without a formula."""

    NOTHING = 0
    STRIDES = auto()
    NUMBERS = auto()  # The number of turns is among them.
    SIZES = auto()
    ANYTHING = STRIDES | NUMBERS | SIZES


class IrregularLoop(BaseException):
    """No one turn stands for the others, unless what is `lost` may be left open."""

    def __init__(self, reason: str, lost: Open = Open.NOTHING) -> None:
        self.reason, self.lost = reason, lost


class NoTurn(IrregularLoop):
    """Its first turn ends it, or fails."""


def physical(value: FakeValue) -> Any:
    """The dense tensor that holds all the examples of a batched one; anything else as it is."""
    return getattr(value, "physical", value)


def with_physical(like: Any, tensor: Dense) -> FakeValue:
    made: FakeValue = like.with_physical(tensor) if hasattr(like, "batches") else tensor
    return made


def is_number(value: object) -> bool:
    return type(value) is int or isinstance(value, Expr)


def forgotten(ctx: Context, value: Any) -> Any:
    """A carried value as it may be after any number of steps that keep its form."""
    if is_number(value):
        return ctx.fresh("a number that a loop carries", role="opaque")
    if value is None:
        return None
    if hasattr(value, "batches"):
        return value.with_physical(forgotten(ctx, value.physical))
    if type(value) is not Dense:
        raise UnsupportedError("it carries something other than dense tensors and integers")
    storages = (Storage().may_be(value.storages),) * len(value.storages)
    return Dense(value.form, storages, made_from(ctx, value), ctx.clock)


def same_shape(before: FakeValue, after: FakeValue) -> Bool:
    before, after = physical(before), physical(after)
    if type(before) is not Dense or type(after) is not Dense:
        return (is_number(before) and is_number(after)) or before is after
    alike = (before.dtype, before.device, before.ndim) == (after.dtype, after.device, after.ndim)
    return alike and all_of(*map(eq, before.sizes, after.sizes))


def stacked(ctx: Context, item: Any, length: Size, own: Set[str], like_stack: bool) -> Any:
    """`length` results of one form, one for each step. The symbols in `own` vary by step."""
    if item is None:
        return None
    if hasattr(item, "batches"):
        # vmap puts the batches innermost, the outermost level last.
        count, rank = len(item.batches), item.physical.ndim
        order = (*range(count, rank), *reversed(range(count)))
        whole = stacked(ctx, ctx.call("permute", item.physical, order), length, own, False)
        back = (*range(rank, rank - count, -1), *range(rank - count + 1))
        return item.with_physical(ctx.call("permute", whole, back))
    if not isinstance(item, Value):
        ctx.fail("its body returns a number, and only tensors can be stacked")
    if type(item) is not Dense:
        raise UnsupportedError("its body returns something other than dense tensors")
    if any(name in own for size in item.sizes for name in symbols_of(size)):
        if made_from(ctx, item) is DATA:
            ctx.require_data("every step gives a result of the same sizes")
        else:
            ctx.doubt("the sizes of its body's result may differ from step to step")
    result = item.new((length, *item.sizes))
    if like_stack and item.ndim > 3:
        pair = ctx.call("stack.default", (item, item))
        strides, open_when = ctx.strides(pair)
        result = result.viewed(
            result.sizes, lambda layout: layout._replace(strides=strides, open_when=open_when)
        )
    result.elements, result.seen = made_from(ctx, item), ctx.clock
    if ctx.records_steps:
        record_step(ctx, Step(True, ctx.site, "aten.stack.default", ((item,),), {}, result))
    return result
