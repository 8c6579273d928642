"""Where the examples of a new batched tensor lie in memory.

PyTorch's batching rules decide that, each in its own way. The lists hold the operators for which
it is known; the strides of all other results are left open.
"""

from __future__ import annotations

from collections.abc import Sequence

from ....solvers import ge
from ...core.context import Context
from ...core.forms import PRESERVE, Sizes, contiguous_strides, gapless_order, ordered_strides
from ...core.values import Argument, Dense, new_dense, tensors_in
from ...ir.graph import MemoryFormat
from ...rules.pointwise.kernels import is_pointwise
from ...rules.shared.elementwise import new_elementwise, new_like, with_open_strides
from .value import Batch, Batched, batches_of, physical_of


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# They keep the order of their operand's dims.
_LIKE = _names("clone to _to_copy type_as empty_like zeros_like ones_like full_like")
# Their results are contiguous, with the batch in front.
_PACKED = _names("""
    reshape reshape_as flatten ravel contiguous new_empty new_zeros new_ones new_full sum mean amax
    amin argmax argmin prod all any logsumexp var std softmax _softmax log_softmax _log_softmax
    layer_norm cumsum cumprod linalg_vector_norm
""")
_PRODUCTS = _names("matmul mm bmm mv dot linear")
# The same, if their operands are contiguous and the first has every batch.
_PACKED_FROM_PACKED = _names("""
    max min cat stack concat hstack vstack flip roll tril triu repeat tile gather index_select
    scatter scatter_add sort argsort topk outer constant_pad_nd pad conv1d conv2d conv3d convolution
    max_pool2d avg_pool2d adaptive_avg_pool2d mse_loss l1_loss rms_norm group_norm norm
    diag_embed trace addmm cosine_similarity glu var_mean std_mean nansum count_nonzero diff
    dropout native_dropout feature_dropout alpha_dropout rand randn randint randperm rand_like
    randn_like randint_like bernoulli multinomial normal poisson masked_fill
""")
# One kernel runs on the operands as they lie, with their batch dims in front.
_ONE_KERNEL = _names("""
    add sub rsub mul div neg abs exp log sqrt rsqrt sin cos tanh sigmoid relu gelu silu square pow
    reciprocal erf maximum minimum eq ne lt le gt ge where clamp logical_not logical_and logical_or
    bitwise_and bitwise_or bitwise_not __and__ __or__
""")


def _is_packed(tensor: Dense) -> bool:
    expected = contiguous_strides(tensor.sizes)
    return all(
        size == 1 or stride == wanted
        for layout in tensor.form.layouts
        for size, stride, wanted in zip(tensor.sizes, layout.strides, expected)
    )


def _has_clear_order(tensor: Dense) -> bool:
    """Its strides are spelled as those of a gapless tensor, or of slices of a contiguous one."""
    sizes, strides = tensor.sizes, tensor.form.layouts[0].strides
    if gapless_order(sizes, strides) is not None:
        return True
    spans = zip(strides, sizes[1:], strides[1:])
    plain = all(type(number) is int for number in (*sizes[1:], *strides))
    return plain and 0 not in strides and all(ge(a, n * b) is True for a, n, b in spans)


def _aligned(value: Dense | Batched, batches: Sequence[Batch], ndim: int) -> Dense:
    """All examples of an operand, with the dims of size 1 that make it broadcast as they do."""
    own, physical = batches_of(value), physical_of(value)
    if not own:
        return physical

    def spread(items: Sizes, filler: int) -> Sizes:
        leading = [items[own.index(b)] if b in own else filler for b in batches]
        return (*leading, *[filler] * (ndim - value.ndim), *items[len(own) :])

    return physical.viewed(
        spread(physical.sizes, 1),
        lambda x: x._replace(strides=spread(x.strides, 0), open_when=True),
    )


class Placement:
    """Lays out the new results of one call."""

    def __init__(
        self, ctx: Context, op: str, arguments: Sequence[Argument], batches: tuple[Batch, ...]
    ) -> None:
        self._ctx, self._op, self._name, self._batches = ctx, op, op.split(".")[1], batches
        self._operands = [x for x in tensors_in(arguments) if isinstance(x, Dense | Batched)]
        self._formats = [x for x in arguments if type(x) is MemoryFormat and x != PRESERVE]

    def of(self, one: Dense) -> Dense:
        """A tensor for all examples of a result, of which only the strides matter."""
        sizes = (*[batch.size for batch in self._batches], *one.sizes)
        known = (
            new_dense(sizes, one.dtype, one.device) if len(sizes) < 2 else self._known(one, sizes)
        )
        return known or with_open_strides(self._ctx, sizes, one.dtype, one.device)

    def _known(self, one: Dense, sizes: Sizes) -> Dense | None:
        ctx, name, operands = self._ctx, self._name, self._operands
        packed = new_dense(sizes, one.dtype, one.device)
        plain = all(_is_packed(physical_of(x)) for x in operands)
        # With one operand the batch dim stays where it was, which settles ties between strides.
        if (name in _LIKE or (name in _ONE_KERNEL and len(operands) == 1)) and not all(
            _has_clear_order(physical_of(x)) for x in operands[:1]
        ):
            return None
        if name in _LIKE and not self._formats:
            return new_like(ctx, physical_of(operands[0]), one.dtype, one.device)
        if name in _PACKED or (name == "clone" and self._formats):
            by_first = name != "layer_norm" or not any(map(batches_of, operands[1:]))
            return packed if by_first and _is_packed(one) else None
        if name in _PRODUCTS:
            return self._product(packed)
        if is_pointwise(self._op) and plain and self._order_is_plain(one, sizes):
            return packed
        if self._op == "aten.pow.Scalar":
            return None
        if name in _ONE_KERNEL and len({x.dtype for x in operands[name == "where" :]}) == 1:
            aligned = [_aligned(x, self._batches, one.ndim) for x in operands]
            if all(x.sizes != sizes for x in aligned):
                return None  # Strides of size-1 dims, which are open, could decide the order.
            return new_elementwise(ctx, sizes, one.dtype, one.device, aligned, scalars=True)
        if name == "embedding":
            return packed if plain and not batches_of(operands[0]) else None
        if name in _PACKED_FROM_PACKED and plain and _is_packed(one) and one.device == "cpu":
            weights = operands[1:] if name.startswith("conv") or name.endswith("norm") else ()
            leads = not operands or batches_of(operands[0]) in ((), self._batches)
            return packed if leads and not any(map(batches_of, weights)) else None
        if name == "index" and plain and all(x.ndim < 2 for x in operands[1:]):
            return packed if not batches_of(operands[0]) and not one.ndim else None
        return None

    def _order_is_plain(self, one: Dense, sizes: Sizes) -> bool:
        """Unless some operand has every dim, the strides of size-1 dims can reorder the others."""
        tensors = [physical_of(x) for x in self._operands]
        usual = [y.strides == contiguous_strides(x.sizes) for x in tensors for y in x.form.layouts]
        aligned = (_aligned(x, self._batches, one.ndim) for x in self._operands)
        return all(usual) or any(x.sizes == sizes for x in aligned)

    def _product(self, packed: Dense) -> Dense | None:
        left, right, *bias = self._operands
        if any(map(batches_of, bias)) and not _is_packed(physical_of(bias[0])):
            return None
        if batches_of(left) == self._batches and (len(self._batches) == 1 or not batches_of(right)):
            return packed
        if len(self._batches) > 1 or batches_of(left) or not batches_of(right):
            return None
        if right.ndim > 1 or left.ndim == 1:
            return packed
        if left.ndim > 2 or bias:
            return None
        # A shared matrix takes all the vectors as the columns of one.
        return new_dense(
            packed.sizes, packed.dtype, packed.device, ordered_strides(packed.sizes, (1, 0))
        )
