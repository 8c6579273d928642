"""`torch.tensor`, which torch-level graphs call with lists of numbers and sizes."""

from __future__ import annotations

from functools import reduce
from typing import Any

from ...solvers import Expr, Real, Size, all_of, ge, le
from ...solvers.arithmetic import as_size, is_condition
from ..context import Context, UnsupportedError
from ..dtypes import BOOL, COMPLEX64, FLOAT32, INT64, DType, promote
from ..elements import DATA, UNKNOWN, Elements
from ..registry import rule
from ..values import Dense, new_dense

_MAX_COMPARED = 64  # More symbolic elements than this have no useful least and greatest.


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


def _elements(ctx: Context, items: list[Any], dtype: DType) -> Elements:
    tensors = [item for item in items if isinstance(item, Dense)]
    if tensors:
        return DATA if any(ctx.elements(tensor).from_data for tensor in tensors) else UNKNOWN
    whole = all(isinstance(item, int | Expr) or is_condition(item) for item in items)
    if not items or not whole or dtype.is_float or dtype.is_complex:
        return UNKNOWN
    values: list[Size] = list(dict.fromkeys(map(as_size, items)))
    if sum(isinstance(value, Expr) for value in values) > _MAX_COMPARED:
        return UNKNOWN
    low, high = reduce(ctx.minimum, values), reduce(ctx.maximum, values)
    fits = all_of(ge(low, dtype.limits[0]), le(high, dtype.limits[1]))
    if dtype is not BOOL and (dtype is not INT64 or fits is False):
        # Unsigned dtypes also take negative numbers, which wrap.
        least = dtype.limits[0] or -dtype.limits[1]
        inside = all_of(ge(low, least), le(high, dtype.limits[1]))
        ctx.require(inside, "the numbers must fit in {}", dtype.name)
    return Elements(False, low, high, low, high) if dtype is INT64 or ctx.known(fits) else UNKNOWN


@rule("torch.tensor")
def tensor(ctx: Context, data: Any, dtype: DType | None = None, device: str = "cpu") -> Dense:
    sizes, items = _flattened(ctx, data)
    kinds = list(dict.fromkeys(_dtype_of(ctx, item) for item in items)) or [FLOAT32]
    dtype = dtype or reduce(lambda a, b: promote(a, b) or ctx.fail("the dtypes do not mix"), kinds)
    result = new_dense(sizes, dtype, device)
    result.elements, result.seen = _elements(ctx, items, dtype), ctx.clock
    return result
