"""The calls inside the composite layers that make temporaries, or save more than they are given."""

from __future__ import annotations

from functools import partial

from ....solvers import Size, all_of, eq, product
from ...core.context import Context
from ...core.facets import parts
from ...core.forms import CONTIGUOUS, Sizes
from ...core.layout import suggest_memory_format
from ...core.values import Argument, Dense, Scalar
from ...ir.dtypes import FLOAT16, FLOAT32, DType
from ..shared.holding import ASKS_GRADIENT, hold
from .checks import HALVES

_WHOLE: Dense = NotImplemented  # One kernel does it all.


def _first(ctx: Context, op: str, *args: Argument, **kwargs: Argument) -> Dense:
    results: tuple[Dense, ...] = ctx.call(op, *args, **kwargs)
    return results[0]


@parts("layer_norm.default")
def layer_norm_parts(
    ctx: Context,
    x: Dense,
    normalized_shape: Sizes,
    weight: Dense | None = None,
    bias: Dense | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Dense:
    return _first(ctx, "native_layer_norm.default", x, normalized_shape, weight, bias, eps)


@parts("rms_norm.default")
def rms_norm_parts(
    ctx: Context,
    x: Dense,
    normalized_shape: Sizes,
    weight: Dense | None = None,
    eps: Scalar | None = None,
) -> Dense:
    if ctx.target.uses_cuda(x.device) and (weight is None or weight.dtype is x.dtype):
        return _first(ctx, "_fused_rms_norm.default", x, normalized_shape, weight, eps)
    wide = ctx.dense("to.dtype", x, FLOAT32) if x.dtype in HALVES else x
    dims = tuple(range(-len(normalized_shape), 0))
    mean = ctx.dense("mean.dim", ctx.dense("pow.Tensor_Scalar", wide, 2), dims, True)
    result = ctx.dense("mul.Tensor", wide, ctx.dense("rsqrt.default", mean))
    result = result if weight is None else ctx.dense("mul.Tensor", result, weight)
    result = ctx.dense("to.dtype", result, x.dtype)
    hold(ctx, wide)
    return result


@parts("group_norm.default")
def group_norm_parts(
    ctx: Context,
    x: Dense,
    num_groups: Size,
    weight: Dense | None = None,
    bias: Dense | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Dense:
    memory_format = suggest_memory_format(ctx, x) if x.device == "cpu" else CONTIGUOUS
    packed = ctx.dense("contiguous.default", x, memory_format=memory_format)
    sizes = (*x.sizes[:2], product(x.sizes[2:]), num_groups)
    return _first(ctx, "native_group_norm.default", packed, weight, bias, *sizes, eps)


def _softmax_parts(
    kernel: str, ctx: Context, x: Dense, dim: int, dtype: DType | None = None
) -> Dense:
    widens = ctx.target.uses_cuda(x.device) and (x.dtype, dtype) == (FLOAT16, FLOAT32)
    if dtype in (None, x.dtype) or widens:
        return _WHOLE
    return ctx.dense(kernel, ctx.dense("to.dtype", x, dtype), dim, False)


parts("softmax.int")(partial(_softmax_parts, "_softmax.default"))
parts("log_softmax.int")(partial(_softmax_parts, "_log_softmax.default"))


@parts("cross_entropy_loss.default")
def cross_entropy_parts(
    ctx: Context,
    x: Dense,
    target: Dense,
    weight: Dense | None = None,
    reduction: int = 1,
    ignore_index: Size = -100,
    label_smoothing: float = 0.0,
) -> Dense:
    logs = ctx.dense("_log_softmax.default", x, min(x.ndim - 1, 1), False)
    if target.dtype.is_float:
        return ctx.dense("sum.default", ctx.dense("mul.Tensor", logs, target))
    return ctx.dense("nll_loss_nd.default", logs, target, weight, reduction, ignore_index)


@parts("l1_loss.default")
def l1_loss_parts(ctx: Context, x: Dense, target: Dense, reduction: int = 1) -> Dense:
    losses = ctx.dense("abs.default", ctx.dense("sub.Tensor", x, target))
    return ctx.dense("mean.default", losses) if reduction else losses


@parts("kl_div.default")
def kl_div_parts(
    ctx: Context, x: Dense, target: Dense, reduction: int = 1, log_target: bool = False
) -> Dense:
    own = ctx.dense("xlogy.Tensor", target, target)
    losses = ctx.dense("sub.Tensor", own, ctx.dense("mul.Tensor", target, x))
    return ctx.dense("mean.default", losses) if reduction else losses


@parts("cosine_similarity.default")
def cosine_parts(ctx: Context, x: Dense, other: Dense, dim: int = 1, eps: float = 1e-8) -> Dense:
    units = [
        ctx.dense("div.Tensor", one, ctx.dense("linalg_vector_norm.default", one, 2, (dim,), True))
        for one in ctx.call("broadcast_tensors.default", (x, other))
    ]
    return ctx.dense("sum.dim_IntList", ctx.dense("mul.Tensor", *units), (dim,))


@parts("_weight_norm.default")
def weight_norm_parts(ctx: Context, v: Dense, g: Dense, dim: int = 0) -> Dense:
    if dim in (0, v.ndim - 1):
        return _first(ctx, "_weight_norm_interface.default", v, g, dim)
    return ctx.dense("mul.Tensor", v, g)


@parts("feature_dropout.default")
def channel_dropout_parts(ctx: Context, x: Dense, p: Scalar, train: bool) -> Dense:
    if not train or p in (0, 1):
        return _WHOLE
    noise = ctx.dense("new_empty.default", x, (*x.sizes[:2], *[1] * (x.ndim - 2)))
    return ctx.dense("mul.Tensor", x, noise)


@parts("dropout.default")
def dropout_parts(ctx: Context, x: Dense, p: Scalar, train: bool) -> Dense:
    """The CPU's mask has the input's dtype, and a GPU's is of bools."""
    if not train or p in (0, 1):
        return _WHOLE
    if ctx.target.uses_cuda(x.device):
        return _first(ctx, "native_dropout.default", x, p, train)
    return ctx.dense("mul.Tensor", x, ctx.dense("empty_like.default", x))


@parts("dropout_.default")
def dropout_in_place_parts(ctx: Context, x: Dense, p: Scalar, train: bool) -> Dense:
    if not train or p in (0, 1):
        return _WHOLE
    return ctx.dense("mul_.Tensor", x, ctx.dense("empty_like.default", x))


def _max_pool_parts(
    rank: int, ctx: Context, x: Dense, *args: Argument, **kwargs: Argument
) -> Dense:
    """The kernel gives indices even where nothing reads them."""
    if rank == 1 and x.device == "cpu" and x not in ctx.shared(ASKS_GRADIENT):
        return _WHOLE
    return _first(ctx, f"max_pool{rank}d_with_indices.default", x, *args, **kwargs)


def _adaptive_pool_parts(rank: int, ctx: Context, x: Dense, output_size: Sizes) -> Dense:
    """A mean saves nothing."""
    if not ctx.known(all_of(*[eq(size, 1) for size in output_size])):
        return _WHOLE
    return ctx.dense("mean.dim", x, tuple(range(-rank, 0)), True)


for _rank in (1, 2, 3):
    parts(f"max_pool{_rank}d.default")(partial(_max_pool_parts, _rank))
    parts(f"adaptive_avg_pool{_rank}d.default")(partial(_adaptive_pool_parts, _rank))


@parts("pad.default")
def pad_parts(
    ctx: Context, x: Dense, pad: Sizes, mode: str = "constant", value: Scalar | None = None
) -> Dense:
    """Of the modes, two save their input."""
    kernel = {"reflect": "reflection", "replicate": "replication"}.get(mode)
    op = f"{kernel}_pad{len(pad) // 2}d.default" if kernel else "constant_pad_nd.default"
    return ctx.dense(op, x, pad)
