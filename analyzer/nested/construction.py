"""Strided nested tensors made from dense ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...solvers import all_of, any_of, ge, gt, lt, ne, product
from ...solvers.ragged import INDEX, listed
from ..context import Context, UnsupportedError
from ..dtypes import DType
from ..values import Dense, Layout, LongList, Value, new_dense, placed_dense
from . import needs
from .table import kernel
from .value import Nested, new_nested


def _generic_item(ctx: Context, items: LongList) -> Dense:
    """The item at the component index, whose sizes are then bodies."""
    effects = len(ctx.effects)
    with ctx.facts.assuming(all_of(ge(INDEX, 0), lt(INDEX, items.length))):
        item = ctx.explore(lambda: items.item(INDEX))
    if not isinstance(item, Dense) or len(ctx.effects) > effects:
        raise UnsupportedError("the items of its list have no one formula")
    return item


def from_list(
    ctx: Context, items: Sequence[Any] | LongList, dtype: DType | None, device: str | None
) -> Nested:
    """A copy of the items, with the dtype and device of the first unless others are given."""
    if isinstance(items, LongList):
        batch, parts = items.length, [_generic_item(ctx, items)]
    else:
        needs.only_dense(ctx, "a component", *items)
        batch = len(items)
        parts = [t if isinstance(t, Value) else ctx.call("torch.tensor", t) for t in items]
    if not ctx.branch(gt(batch, 0)):
        raise UnsupportedError("a nested tensor has no components")
    first = parts[0]
    if any(part.ndim != first.ndim for part in parts):
        ctx.fail("the components must have the same number of dims")
    if "meta" in (device, *[part.device for part in parts]):
        raise UnsupportedError("it involves the meta device")
    sizes = tuple([listed(column) for column in zip(*[part.sizes for part in parts])])
    like = needs.like_contents(
        ctx, new_dense((), dtype or first.dtype, device or first.device), *parts
    )
    return needs.fresh(ctx, new_nested(batch, sizes, like, ""), sizes)


def from_batch(ctx: Context, x: Dense, dtype: DType | None, device: str | None) -> Nested:
    """The rows of a dense tensor as components, over the whole storage of its flat form."""
    if x.ndim < 2:
        ctx.fail("the tensor must have at least 2 dims")
    ctx.require(gt(x.sizes[0], 0), "the tensor must have at least one row")
    flat = ctx.call(
        "to.device", ctx.call("reshape", x, (-1,)), device or x.device, dtype or x.dtype
    )
    layout = ctx.layout(flat)
    length = ctx.simplify(layout.capacity // flat.dtype.itemsize)
    whole = Layout((1,), 0, layout.capacity)
    buffer = placed_dense((length,), flat.dtype, flat.device, whole, ctx.storage(flat))
    buffer = needs.like_contents(ctx, buffer, flat)
    result = new_nested(x.sizes[0], x.sizes[1:], buffer, ctx.site.node.name)
    ctx.require(ge(length, x.numel), "the tensor's storage must be as long as the tensor")
    repair = "pass a tensor that owns its storage, such as t.clone()"
    moved = any_of(ne(layout.offset, 0), all_of(gt(x.numel, 1), ne(layout.strides[0], 1)))
    ctx.warn(
        all_of(gt(product(x.sizes), 0), moved),
        "silent-wrong-result",
        "a strided nested view of a dense tensor ignores where that tensor lies in its storage",
        severity="error",
        notes=("the components are read end to end from the start of the storage",),
        help=repair,
    )
    if ctx.known(ge(x.numel, length)):
        return result
    blame = needs.blame_here(ctx, "{} takes the whole storage of a view for its buffer", repair)
    return replace(result, slack_from=blame, shares_slack=True)


@kernel("torch.nested.as_nested_tensor")
def as_nested_tensor(
    ctx: Context, x: Any, dtype: DType | None = None, device: str | None = None, layout: Any = None
) -> Any:
    if not isinstance(x, Nested) or layout != "strided":
        needs.refuse(ctx, "it takes a nested tensor only alone, and with layout=torch.strided")
    return ctx.call("to.dtype_layout", x, dtype=dtype, device=device)


@kernel("torch.nested.nested_tensor", "_nested_tensor_from_tensor_list")
def nest_again(ctx: Context, *args: Any, **kwargs: Any) -> None:
    needs.refuse(ctx, "a component cannot be nested")
