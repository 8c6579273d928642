"""`torch.tensor`, which torch-level graphs call with lists of numbers and sizes."""

from __future__ import annotations

from functools import reduce
from typing import Any

from ...solvers import Expr, Real, all_of, ge, le
from ...solvers.arithmetic import is_condition
from ..context import Context, UnsupportedError
from ..dtypes import BOOL, COMPLEX64, FLOAT32, INT64, DType, promote
from ..elements import DATA, UNKNOWN, of_constant
from ..registry import rule
from ..values import Dense, new_dense

_MAX_STACKED = 64  # The elements of a longer list of sizes are not followed.


def _flattened(ctx: Context, data: Any) -> tuple[list[int], list[Any]]:
    """The sizes of nested sequences, and their elements."""
    sizes: list[int] = []
    level = [data]
    while level and isinstance(level[0], tuple):
        sizes.append(len(level[0]))
        if any(not isinstance(row, tuple) or len(row) != sizes[-1] for row in level):
            ctx.fail("the sequences at dim {} differ in length", len(sizes) - 1)
        level = [item for row in level for item in row]
    if any(isinstance(item, tuple) for item in level):
        ctx.fail("numbers and sequences are mixed at dim {}", len(sizes) - 1)
    return sizes, level


def _dtype_of(ctx: Context, item: Any) -> DType:
    if isinstance(item, Dense):
        ctx.require(item.has_one_element, "a tensor in the list must have one element")
        return item.dtype
    if is_condition(item):
        return BOOL
    if isinstance(item, int | Expr):
        return INT64
    if not isinstance(item, float | Real | complex):
        raise UnsupportedError(f"its data holds a {type(item).__name__}")
    return COMPLEX64 if isinstance(item, complex) else FLOAT32


def _require_in_range(ctx: Context, items: list[Any], dtype: DType) -> None:
    # Unsigned dtypes also take negative numbers, which wrap.
    low, high = dtype.limits[0] or -dtype.limits[1], dtype.limits[1]
    for item in dict.fromkeys(items):
        if type(item) is int or (type(item) is Expr and dtype is not INT64):
            inside = all_of(ge(item, low), le(item, high))
            ctx.require(inside, "the number {} must fit in {}", item, dtype.name)


def _stacked(ctx: Context, items: list[Any], dtype: DType, device: str) -> Dense:
    """Built from operators, whose element rules then describe the result."""
    scalars = [
        ctx.call("to.dtype", ctx.call("view.default", item, ()), dtype)
        if isinstance(item, Dense)
        else ctx.call("scalar_tensor.default", item, dtype=dtype, device=device)
        for item in items
    ]
    return ctx.call("stack.default", tuple(scalars))  # type: ignore[no-any-return]


@rule("torch.tensor")
def tensor(ctx: Context, data: Any, dtype: DType | None = None, device: str = "cpu") -> Dense:
    sizes, items = _flattened(ctx, data)
    kinds = list(dict.fromkeys(_dtype_of(ctx, item) for item in items)) or [FLOAT32]
    dtype = dtype or reduce(lambda a, b: promote(a, b) or ctx.fail("the dtypes do not mix"), kinds)
    if dtype.is_integer:
        _require_in_range(ctx, items, dtype)
    tensors = [item for item in items if isinstance(item, Dense)]
    result = new_dense(sizes, dtype, device)
    result.elements = DATA if any(ctx.elements(t).from_data for t in tensors) else UNKNOWN
    result.seen = ctx.clock
    if dtype.is_float or dtype.is_complex:
        return result
    low, high = dtype.limits
    if all(isinstance(item, int) and low <= item <= high for item in items):
        result.elements = of_constant(lambda: [int(item) for item in items], sizes)
    elif len(items) <= _MAX_STACKED and all(t.device == device for t in tensors):
        return ctx.call("view.default", _stacked(ctx, items, dtype, device), tuple(sizes))  # type: ignore[no-any-return]
    return result
