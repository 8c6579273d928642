"""Looking up rows of a table."""

from __future__ import annotations

from ...solvers import Size, text
from ..context import Context
from ..dtypes import INT32, INT64
from ..registry import rule
from ..values import Dense
from .index_bounds import require_indices
from .operands import common_device


def require_index_dtype(ctx: Context, index: Dense, narrow: bool = True) -> None:
    """Indices are int64, and most kernels also take the `narrow` int32."""
    if index.dtype is not INT64 and (index.dtype is not INT32 or not narrow):
        wanted = "int64 or int32" if narrow else "int64"
        ctx.fail("the indices are {}, and must be {}", index.dtype.name, wanted)


def _require_rows(ctx: Context, weight: Dense, indices: Dense) -> None:
    if weight.ndim != 2:
        ctx.fail("the table has {} dims, and must have 2", weight.ndim)
    require_index_dtype(ctx, indices)
    rows = weight.sizes[0]
    require_indices(ctx, indices, 0, rows - 1, f"the table has {text(rows)} rows")


@rule("embedding")
def embedding(
    ctx: Context,
    weight: Dense,
    indices: Dense,
    padding_idx: Size = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Dense:
    common_device(ctx, (weight, indices), cpu_scalars=False)
    _require_rows(ctx, weight, indices)
    return weight.new((*indices.sizes, weight.sizes[1]))
