"""The costs of products. A multiplication and an addition count one each, and a bias nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....solvers import Size, any_of, ne, product, total
from ...core.context import Context
from ...core.facets import Flops, flops, parts
from ...core.values import Argument, Dense, Value
from ..shared.elementwise import broadcast
from ..shared.holding import ASKS_GRADIENT, hold
from .einsum import parse_equation


def stored_count(x: Value) -> Size:
    """The elements of all the components of a ragged tensor, or all the examples of a batch."""
    return x.dense_parts()[0].numel


def _of_two(count: Size, first: int = 0) -> Flops:
    """The gradient of each factor is another product of the same size."""
    return Flops(count, {first: count, first + 1: count})


@flops("mm", "bmm", "matmul", "linalg_matmul", "linear", "_int_mm", "_scaled_mm")
def product_flops(
    result: Dense, x: Dense, other: Dense, *args: Argument, **kwargs: Argument
) -> Flops:
    if other.ndim == 1:
        return _of_two(0)  # PyTorch's counter leaves out products with a vector.
    if getattr(x, "dim", None) == x.ndim - 1:  # The ragged dim is summed.
        return _of_two(2 * stored_count(x) * other.sizes[-1])
    return _of_two(2 * stored_count(result) * x.sizes[-1])


@flops("addmm", "baddbmm", "_addmm_activation", "addmm_", "baddbmm_")
def added_flops(
    result: Dense, added: Dense, x: Dense, *args: Argument, **kwargs: Argument
) -> Flops:
    return _of_two(2 * stored_count(result) * x.sizes[-1], first=1)


@flops("addbmm")
def summed_flops(result: Dense, added: Dense, x: Dense, other: Dense, **scales: Argument) -> Flops:
    return _of_two(2 * stored_count(x) * other.sizes[-1], first=1)


@flops("_grouped_mm")
def grouped_flops(
    result: Dense, x: Dense, other: Dense, *args: Argument, **kwargs: Argument
) -> Flops:
    return _of_two(
        2 * (x.numel * other.sizes[-1] if other.ndim == 3 else other.numel * x.sizes[-2])
    )


@flops("bilinear")
def bilinear_flops(result: Dense, x: Dense, other: Dense, *rest: Argument) -> Flops:
    count = 2 * stored_count(result) * (x.sizes[-1] + 1) * other.sizes[-1]
    return Flops(count, dict.fromkeys(range(3), count))


def _convolution_flops(slid: Value, weight: Dense, groups: Size) -> Flops:
    """`slid` is the result, or a transposed convolution's input.

    PyTorch's counter takes no account of groups in the weight's gradient.
    """
    count = 2 * stored_count(slid) * product(weight.sizes[1:])
    return Flops(count, {0: count, 1: count * groups})


def _layer_flops(
    transposed: bool, result: Dense, x: Dense, weight: Dense, *args: Size, **kwargs: Size
) -> Flops:
    groups = args[4] if len(args) > 4 else kwargs.get("groups", 1)
    return _convolution_flops(x if transposed else result, weight, groups)


flops("conv1d", "conv2d", "conv3d", "_convolution_mode")(partial(_layer_flops, False))
flops("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")(partial(_layer_flops, True))


@flops("convolution", "_convolution")
def convolution_flops(result: Dense, x: Dense, weight: Dense, *args: Size) -> Flops:
    return _convolution_flops(x if args[4] else result, weight, args[6])


@flops("convolution_backward")
def convolution_backward_flops(
    result: Argument, grad: Dense, x: Dense, weight: Dense, *args: Argument
) -> Flops:
    transposed, _, groups, wanted = args[4:8]
    each = _convolution_flops(x if transposed else grad, weight, groups).gradients  # type: ignore[arg-type]
    return Flops(total(count for at, count in each.items() if wanted[at]), {})  # type: ignore[index]


def _recurrent_flops(x: Dense, weights: Sequence[Dense]) -> Flops:
    """Each step of each example meets every matrix once."""
    count = 2 * product(x.sizes[:-1]) * total(w.numel for w in weights if w.ndim == 2)
    first = 2 * product(x.sizes[:-1]) * weights[0].numel
    return Flops(count, {0: first}, 2 * count - first)


@flops(*[f"{name}.input" for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")])
def layers_flops(
    result: Argument, x: Dense, hx: Argument, weights: Sequence[Dense], *rest: Argument
) -> Flops:
    return _recurrent_flops(x, weights)


@flops(*[f"{name}.data" for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")])
def packed_flops(
    result: Argument,
    x: Dense,
    sizes: Dense,
    hx: Argument,
    weights: Sequence[Dense],
    *rest: Argument,
) -> Flops:
    return _recurrent_flops(x, weights)


@flops("mkldnn_rnn_layer")
def onednn_flops(result: Argument, x: Dense, w_ih: Dense, w_hh: Dense, *rest: Argument) -> Flops:
    return _recurrent_flops(x, (w_ih, w_hh))


@flops("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell")
def cell_flops(
    result: Argument, x: Dense, hx: Argument, w_ih: Dense, w_hh: Dense, *biases: Argument
) -> Flops:
    own, hidden = (2 * x.sizes[0] * weight.numel for weight in (w_ih, w_hh))
    return Flops(own + hidden, {0: own, 1: hidden, 2: own, 3: hidden})


def _rows(ctx: Context, x: Dense) -> Dense:
    return ctx.dense("reshape", x, (product(x.sizes[:-1]), x.sizes[-1]))


def _folds_freely(ctx: Context, x: Dense) -> bool:
    rows = ctx.attempt(lambda: _rows(ctx, x))
    return rows is not None and set(rows.value.storages) <= set(x.storages)


@parts("linear.default")
def linear_parts(ctx: Context, x: Dense, weight: Dense, bias: Dense | None = None) -> Dense:
    """Rows that cannot be viewed as one matrix are copied, if the weight asks for a gradient."""
    if x.ndim <= 2 or _folds_freely(ctx, x):
        return NotImplemented  # type: ignore[no-any-return]
    if weight.ndim == 2 and weight not in ctx.shared(ASKS_GRADIENT):
        return _batched(ctx, x, ctx.dense("t", weight))
    return ctx.dense("linear.default", _rows(ctx, x), weight, bias)


@parts("matmul.default", "linalg_matmul.default")
def matmul_parts(ctx: Context, x: Dense, other: Dense) -> Dense:
    if max(x.ndim, other.ndim) <= 2:
        return NotImplemented  # type: ignore[no-any-return]
    if other.ndim == 1 or (
        other.ndim == 2 and (other in ctx.shared(ASKS_GRADIENT) or _folds_freely(ctx, x))
    ):
        return ctx.dense("matmul.default", _rows(ctx, x), other)
    if x.ndim == 1 or (x.ndim == 2 and x in ctx.shared(ASKS_GRADIENT)):
        rows = _rows(ctx, ctx.dense("transpose.int", other, -1, -2))
        flipped = ctx.dense("matmul.default", rows, ctx.dense("t", x))
        return ctx.dense("clone", flipped) if x.ndim == 2 else flipped
    return _batched(ctx, x, other)


def _batched(ctx: Context, x: Dense, other: Dense) -> Dense:
    batch = broadcast(ctx, x.sizes[:-2], other.sizes[:-2])

    def stacked(factor: Dense) -> Dense:
        spread = ctx.dense("expand", factor, (*batch, *factor.sizes[-2:]))
        return ctx.dense("reshape", spread, (product(batch), *factor.sizes[-2:]))

    result = ctx.dense("bmm.default", stacked(x), stacked(other))
    return ctx.dense("view", result, (*batch, *result.sizes[1:]))


@parts("outer.default")
def outer_parts(ctx: Context, x: Dense, other: Dense) -> Dense:
    return ctx.dense("mul.Tensor", ctx.dense("unsqueeze.default", x, 1), other)


def _grouped(ctx: Context, x: Dense, *groups: Sequence[int]) -> Dense:
    """One dim for each group of dims. Those in no group have size 1."""
    order = [dim for group in groups for dim in group]
    moved = ctx.dense("permute", x, (*order, *[d for d in range(x.ndim) if d not in order]))
    return ctx.dense("reshape", moved, tuple([product(x.sizes[d] for d in g) for g in groups]))


@parts("tensordot.default")
def tensordot_parts(
    ctx: Context, x: Dense, other: Dense, dims_self: Sequence[int], dims_other: Sequence[int]
) -> Dense:
    left, right = ctx.dims(dims_self, x.ndim), ctx.dims(dims_other, other.ndim)
    rows = _grouped(ctx, x, [d for d in range(x.ndim) if d not in left], left)
    columns = _grouped(ctx, other, right, [d for d in range(other.ndim) if d not in right])
    return ctx.dense("mm.default", rows, columns)


@parts("inner.default")
def inner_parts(ctx: Context, x: Dense, other: Dense) -> Dense:
    if x.ndim <= 1 and other.ndim <= 1:
        return NotImplemented  # type: ignore[no-any-return]
    return tensordot_parts(ctx, x, other, (-1,), (-1,))


def _lined_up(ctx: Context, x: Dense, own: list[str | int], every: list[str | int]) -> Dense:
    """A view with a dim for each label."""
    for label in every:
        while own.count(label) > 1:
            first = own.index(label)
            second = own.index(label, first + 1)
            x = ctx.dense("diagonal.default", x, 0, first, second)
            own = [*[kept for d, kept in enumerate(own) if d not in (first, second)], label]
        if label not in own:
            x, own = ctx.dense("unsqueeze", x, -1), [*own, label]
    return ctx.dense("permute", x, tuple([own.index(label) for label in every]))


def _contraction(ctx: Context, a: Dense, b: Dense, finished: Sequence[int]) -> Dense:
    both = [dim for dim in finished if a.sizes[dim] != 1 and b.sizes[dim] != 1]
    a, b = (
        ctx.dense("sum.dim_IntList", x, alone, True)
        if (alone := tuple([d for d in finished if d not in both and x.sizes[d] != 1]))
        else x
        for x in (a, b)
    )
    if not ctx.branch(any_of(*[ne(a.sizes[dim], 1) for dim in both])):
        return ctx.dense("mul.Tensor", a, b)
    kept = [dim for dim in range(a.ndim) if dim not in both]
    shared = [dim for dim in kept if a.sizes[dim] != 1 and b.sizes[dim] != 1]
    left = [dim for dim in kept if a.sizes[dim] != 1 and dim not in shared]
    right = [dim for dim in kept if a.sizes[dim] == 1]
    factors = _grouped(ctx, a, shared, left, both), _grouped(ctx, b, shared, both, right)
    order = [*shared, *left, *both, *right]
    sizes = [1 if dim in both else (b if dim in right else a).sizes[dim] for dim in order]
    result = ctx.dense("view", ctx.dense("bmm.default", *factors), tuple(sizes))
    return ctx.dense("permute", result, tuple([order.index(dim) for dim in range(a.ndim)]))


@parts("einsum.default")
def einsum_parts(
    ctx: Context, equation: str, tensors: Sequence[Dense], path: Sequence[int] | None = None
) -> Dense:
    inputs, output, summed = parse_equation(ctx, equation, tensors)
    operands = [_lined_up(ctx, x, own, output + summed) for x, own in zip(tensors, inputs)]
    inner = range(len(output), len(output + summed))
    if len(operands) == 1 and summed:
        return ctx.dense("sum.dim_IntList", operands[0], tuple(inner))
    for step in range(len(operands) - 1):
        i, j = sorted(path[2 * step : 2 * step + 2]) if path else (0, 1)
        b, a = operands.pop(j), operands.pop(i)
        finished = [dim for dim in inner if all(x.sizes[dim] == 1 for x in operands)]
        operands.insert(len(operands) if path else 0, _contraction(ctx, a, b, finished))
        hold(ctx, a, b)
    return operands[0]
