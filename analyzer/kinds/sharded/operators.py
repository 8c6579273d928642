"""A call on DTensors: the global result, then PyTorch's strategy, then each rank's local call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch.distributed.tensor import Partial, Replicate, Shard

from ....solvers import Expr, eq, symbols_of
from ...core.context import Context, UnsupportedError
from ...core.forms import gapless_order, ordered_strides
from ...core.values import Argument, Dense, FakeValue, Unknown, Value, tensors_in
from ...ir.live_values import from_torch, to_torch
from ...ir.trees import leaves, map_leaves
from ...rules.fallback import live_operator
from ...torch_private import distributed, subclasses
from ..foreign.tensors import Bridge
from .moving import redistributed
from .strategies import strategy_for
from .value import Sharded, local_sizes

if TYPE_CHECKING:
    from ...torch_private.operators import OpOverload

_QUERIES = (
    "aten.sym_",
    "aten.size.",
    "aten.stride.",
    "aten.is_contiguous",
    "aten.is_same_size",
    "aten.item.",
    "aten._local_scalar_dense.",
)
_CONVOLUTION = "aten.convolution.default"
_SQUEEZES = ("aten.squeeze.default", "aten.squeeze.dim", "aten.squeeze.dims")


class _Decomposer(Bridge):
    def tensor(self, value: Value) -> torch.Tensor:
        if not isinstance(value, Sharded):
            return super().tensor(value)
        return subclasses.hollow(*self.geometry(value.whole()), to_torch(value.dtype), value.device)


def _symbols(values: object) -> set[str]:
    sizes = [x.sizes for x in leaves(values, Dense)]
    numbers = leaves((values, sizes), Expr) if sizes else []
    return {name for number in numbers for name in symbols_of(number)}


def _on_whole(
    ctx: Context, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
) -> tuple[FakeValue, dict[Dense, Sharded]]:
    """The result for the global forms, and the operand that each dense one stood for."""
    wholes = {x: x.whole() for x in leaves((args, kwargs), Sharded)}
    given, named = map_leaves((tuple(args), dict(kwargs)), Sharded, wholes.__getitem__)
    written = list(ctx.written)
    result = ctx.resolve(ctx.dispatch(op, given, named))
    ctx.written = written
    if any(isinstance(x, Unknown) for x in tensors_in(result)):
        raise UnsupportedError("it has no rule for dense tensors either")
    if ctx.rebound is not None or _symbols(result) - _symbols((given, named)):
        ctx.rebound = None
        raise UnsupportedError("it changes a shape in place, or contents decide its sizes")
    return result, {whole: x for x, whole in wholes.items()}


def _as_replicated(ctx: Context, x: Value, like: Sharded) -> Sharded:
    if isinstance(x, Sharded):
        return x
    if not isinstance(x, Dense):
        raise UnsupportedError("it mixes DTensors with another kind of tensor")
    if not distributed.replicates_plain_tensors():
        reason = "a plain tensor beside a DTensor must have one element, and has {}"
        ctx.require(eq(x.numel, 1), reason, x.numel)
    return replace(like, form=x.form, local=x, placements=(Replicate(),) * len(like.groups))


def _local_arguments(
    ctx: Context, op: str, overload: OpOverload, args: Sequence[Argument], made: Sharded | None
) -> tuple[str, list[Argument]]:
    """Arguments that spell the result's sizes are given each rank's own."""
    local = list(map_leaves(tuple(args), Sharded, lambda x: x.local))
    if op in _SQUEEZES and made is not None and isinstance(x := args[0], Sharded):
        asked = ctx.dims(args[1], x.ndim) if args[1:] else range(x.ndim)  # type: ignore[arg-type]
        dims = [dim for dim in asked if x.ndim and ctx.branch(eq(x.sizes[dim], 1))]
        return "aten.squeeze.dims", [x.local, tuple(dims)]
    positions = distributed.size_arguments(overload)
    if made is not None and positions:
        sizes = local_sizes(made.sizes, made.groups, made.placements, ctx.simplify)
        if sizes != made.sizes:
            local[positions[0]] = sizes
            for position in positions[1:]:
                order = gapless_order(made.sizes, ctx.strides(made.whole())[0])
                if order is None:
                    raise UnsupportedError("its result has gaps")
                local[position] = ordered_strides(sizes, order)
    return op, local


def _require_ordinary(
    ctx: Context, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
) -> None:
    """DTensor runs some operators by code of its own, which in these cases follows the strategy."""
    first, *others = leaves((args, kwargs), Sharded)
    placements = {*first.placements}
    if op in ("aten.argmin.default", "aten.argmax.default"):
        ordinary = all(type(x) in (Replicate, Shard, Partial) for x in placements)
        ctx.dispatch(op, (first.local, *args[1:]), kwargs)  # It starts with each rank's own.
    else:
        placements -= {Shard(0)} if op == _CONVOLUTION else set()
        placements |= {placement for x in others for placement in x.placements}
        ordinary = placements <= {Replicate()} and op != "aten.as_strided.default"
    if not ordinary:
        raise UnsupportedError("DTensor runs it by code of its own")


def _leaf(
    ctx: Context, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
) -> FakeValue:
    first = next(iter(leaves((args, kwargs), Sharded)), None)
    if first is None:
        return ctx.dispatch(op, args, kwargs)
    overload = live_operator(op)
    if overload is None:
        raise UnsupportedError("it is no operator that DTensor can take")
    args, kwargs = from_torch(distributed.by_position(overload, args, kwargs))
    whole, operands = _on_whole(ctx, op, args, kwargs)
    if op.startswith(_QUERIES):
        return whole
    args, kwargs = map_leaves(
        (tuple(args), dict(kwargs)), Value, lambda x: _as_replicated(ctx, x, first)
    )
    for x in leaves((args, kwargs), Sharded):
        if x.mesh != first.mesh:
            raise UnsupportedError("its operands lie on different meshes")
        if not x.is_computed and any(hasattr(p, "split_factor") for p in x.placements):
            raise UnsupportedError("an operand was given with a strided shard")
    if distributed.has_own_handler(overload):
        _require_ordinary(ctx, op, args, kwargs)
    strategy = strategy_for(ctx, overload, args, kwargs, whole)
    if strategy.operands is not None and op != _CONVOLUTION:  # That one moves nothing.
        wanted = iter(strategy.operands)
        args = map_leaves(args, Sharded, lambda x: redistributed(ctx, x, next(wanted)))
    wholes = whole if isinstance(whole, tuple) else (whole,)
    results = [
        replace(first, form=x.form, placements=placements, is_computed=True)
        if isinstance(x, Dense) and placements is not None
        else None
        for x, placements in zip(wholes, (*strategy.results, *[None] * len(wholes)))
    ]
    op, given = _local_arguments(ctx, op, overload, args, results[0] if results else None)
    local = ctx.resolve(ctx.dispatch(op, given, map_leaves(kwargs, Sharded, lambda x: x.local)))
    parts = local if isinstance(local, tuple) else (local,)
    if len(parts) != len(wholes):
        raise UnsupportedError("the ranks get different numbers of results")

    def wrapped(x: FakeValue, result: Sharded | None, part: FakeValue) -> FakeValue:
        if not isinstance(part, Dense):
            return part
        if result is None:
            raise UnsupportedError("DTensor gives one of its results no placements")
        if part.ndim != result.ndim:
            raise UnsupportedError("a rank's own result has other dims than the whole")
        if isinstance(x, Dense) and x in operands and distributed.writes(overload):
            if operands[x].placements != result.placements:
                raise UnsupportedError("it changes placements in place")
            return operands[x]
        return replace(result, local=part)

    made = tuple(map(wrapped, wholes, results, parts))
    return made if isinstance(whole, tuple) else made[0]


def call(
    ctx: Context, op: str, args: Sequence[Argument], kwargs: Mapping[str, Argument]
) -> FakeValue:
    overload = live_operator(op)
    if overload is None or op.startswith(_QUERIES) or not subclasses.is_composite(overload):
        return _leaf(ctx, op, args, kwargs)
    _on_whole(ctx, op, args, kwargs)  # So that PyTorch's own checks in the composite all pass.

    def answer(name: str, given: Sequence[Argument], named: Mapping[str, Argument]) -> FakeValue:
        result: FakeValue = ctx.explore(lambda: _leaf(ctx, name, given, named))
        return result

    try:
        return _Decomposer(ctx, answer).call(overload, args, kwargs)
    except (RuntimeError, TypeError) as error:
        words = str(error).partition("\n")[0]
        raise UnsupportedError(f"PyTorch cannot take it apart for these sizes ({words})") from None
