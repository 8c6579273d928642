"""In-place and `out=` forms, derived from the rules of the functional operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...solvers import all_of, eq
from ..context import Context, UnsupportedError
from ..elements import DATA, UNKNOWN, Elements
from ..elementwise import with_open_strides
from ..layout import CONTIGUOUS
from ..registry import Rule, packet_of, rule
from ..values import Dense, contiguous_strides, tensors_in
from .copies import require_copyable, require_fill_value
from .operands import common_device, require_castable
from .out_forms import OutForm, out_form
from .overlap import (
    require_no_partial_overlap,
    require_not_expanded,
    same_strides,
    warn_of_shared_elements,
)
from .pointwise import is_pointwise
from .resizing import resized
from .write_checks import CASTS_RESULT, KEEPS_DTYPE, TAKES_DTYPE_OF_OUT, check_write

_DUNDERS = {f"__i{name}__": f"__{name}__" for name in ("and", "or", "xor", "lshift", "rshift")}


def elements_as(ctx: Context, source: Dense, target: Dense) -> Elements:
    """What is known of the source's elements once they have the target's dtype."""
    if source.dtype is not target.dtype:
        source = ctx.call("_to_copy.default", source, dtype=target.dtype, memory_format=CONTIGUOUS)
    return ctx.elements(source)


def _functional(ctx: Context, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    # Not `ctx.call`: modes such as autocast leave calls that write alone.
    return ctx.resolve(ctx.apply_rule(op, args, kwargs))


def _dense_in(*arguments: Any) -> list[Dense]:
    return [tensor for tensor in tensors_in(arguments) if type(tensor) is Dense]


def _in_place(op: str, functional: str, ctx: Context, x: Dense, *args: Any, **kwargs: Any) -> Any:
    result = _functional(ctx, functional, (x, *args), kwargs)
    if not isinstance(result, Dense):
        ctx.write(x, UNKNOWN)
        return x
    if result.sizes != x.sizes:
        ctx.require_sizes(result.sizes, x.sizes, "the result, which is written in place,")
    if result.device != x.device:
        common_device(ctx, (x, result), cpu_scalars=False)
    if result.dtype is not x.dtype:
        _check_dtype(ctx, functional, result, x)
        if x.dtype.is_complex and packet_of(functional) in ("aten.abs", "aten.absolute"):
            ctx.fail("the absolute value of a complex tensor cannot be taken in place")
    check_write(ctx, op, functional, x, _dense_in(args, kwargs), in_place=True)
    ctx.write(x, elements_as(ctx, result, x))
    return x


def _check_dtype(ctx: Context, functional: str, result: Dense, target: Dense) -> None:
    name = functional.split(".")[1]
    if name in KEEPS_DTYPE:
        ctx.fail("the result is {}, and the target is {}", result.dtype.name, target.dtype.name)
    if is_pointwise(functional) or name in CASTS_RESULT:
        require_castable(ctx, result.dtype, target.dtype)
    else:
        ctx.doubt(
            f"whether it writes a {result.dtype} result to a {target.dtype} tensor is not known"
        )


def _resized_out(ctx: Context, functional: str, out: Dense, result: Dense) -> Dense:
    """An `out` of other sizes takes the result's, and some kernels give it the strides too."""
    strides, open_when = ctx.strides(result)
    if strides != contiguous_strides(result.sizes):
        open_when = True
        if not is_pointwise(functional):
            strides = ctx.strides(with_open_strides(ctx, result.sizes, out.dtype, out.device))[0]
    return resized(ctx, out, result.sizes, strides, open_when)


def _write_out(
    ctx: Context, op: str, functional: str, out: Dense, result: Dense, operands: list[Dense]
) -> Dense:
    if result.device != out.device and (result.ndim or result.device != "cpu"):
        common_device(ctx, (out, result), cpu_scalars=False)
    if result.dtype is not out.dtype:
        _check_dtype(ctx, functional, result, out)
    if is_pointwise(functional) and out in operands:
        ctx.require_sizes(result.sizes, out.sizes, "the result, which is written to an operand,")
    check_write(ctx, op, functional, out, operands, in_place=False)
    if not ctx.branch(out.ndim == result.ndim and all_of(*map(eq, out.sizes, result.sizes))):
        if any(ctx.same_storage(out, operand) for operand in operands):
            ctx.doubt("it resizes an output that shares memory with an operand")
        out = _resized_out(ctx, functional, out, result)
    ctx.write(out, elements_as(ctx, result, out))
    return out


def _into_out(op: str, form: OutForm, ctx: Context, *args: Any, **kwargs: Any) -> Any:
    given = [kwargs.pop(name) for name in form.outputs if name in kwargs]
    outs = _dense_in(given)
    if not outs:
        raise UnsupportedError("its outputs are not named as usual")
    if form.functional.split(".")[1] in TAKES_DTYPE_OF_OUT and kwargs.get("dtype") is None:
        kwargs["dtype"] = outs[0].dtype
    operands = _dense_in(args, kwargs)
    if not operands and "dtype" in kwargs:
        kwargs["device"] = outs[0].device
    results = _dense_in(_functional(ctx, form.functional, args, kwargs))
    if len(results) != len(outs):
        raise UnsupportedError("its results do not match its outputs")
    written = [_write_out(ctx, op, form.functional, *pair, operands) for pair in zip(outs, results)]
    changed = [out for out, new in zip(outs, written) if new is not out]
    if changed and len(outs) == 1 and not isinstance(given[0], tuple):
        ctx.rebind(outs[0])
    elif changed:
        ctx.doubt("it resizes several outputs")
    if isinstance(given[0], tuple):
        return None
    return written[0] if len(written) == 1 else tuple(written)


@rule.deriver
def derive(op: str) -> Rule | None:
    form = out_form(op)
    if form is not None:
        return partial(_into_out, op, form) if rule.find(form.functional) else None
    space, name, overload = (*op.split("."), "", "")[:3]
    if space != "aten" or packet_of(op) in rule.entries:
        return None
    plain = _DUNDERS.get(name) or (name[:-1] if name[-1:] == "_" and name[-2:] != "__" else "")
    functional = f"aten.{plain}.{overload or 'default'}"
    return partial(_in_place, op, functional) if plain and rule.find(functional) else None


@rule("polygamma_")
def polygamma_(ctx: Context, x: Dense, n: int) -> Any:
    ctx.require(n >= 0, "the order {} cannot be negative", n)
    return _in_place("aten.polygamma_.default", "aten.digamma.default", ctx, x)


def _is_same_view(ctx: Context, x: Dense, src: Dense) -> bool:
    if src.dtype is not x.dtype or src.ndim != x.ndim:
        return False
    first, second = ctx.layout(x), ctx.layout(src)
    same = all_of(*map(eq, x.sizes, src.sizes), eq(first.offset, second.offset))
    return ctx.branch(all_of(same, same_strides(first, second)))


@rule("copy_")
def copy_(ctx: Context, x: Dense, src: Any, non_blocking: bool = False) -> Dense:
    if not isinstance(src, Dense):
        src = ctx.call("full.default", (), src)
    require_copyable(ctx, x, src)
    shared = ctx.same_storage(x, src)
    if x.device != "meta" and not (shared and _is_same_view(ctx, x, src)):
        require_not_expanded(ctx, x)
        if shared:
            require_no_partial_overlap(ctx, x, src)
            warn_of_shared_elements(ctx, x, src)
    ctx.write(x, elements_as(ctx, src, x))
    return x


@rule("fill_", "zero_")
def fill_(ctx: Context, x: Dense, value: Any = 0) -> Dense:
    require_fill_value(ctx, x, value)
    source = value if isinstance(value, Dense) else ctx.call("full.default", (), value)
    ctx.write(x, elements_as(ctx, source, x))
    return x


@rule("fill_diagonal_")
def fill_diagonal_(ctx: Context, x: Dense, fill_value: Any, wrap: bool = False) -> Dense:
    if x.ndim < 2:
        ctx.fail("the tensor has {} dims, and needs at least 2", x.ndim)
    if x.ndim > 2:
        square = all_of(*[eq(size, x.sizes[0]) for size in x.sizes])
        ctx.require(square, "the sizes {} must all be equal", x.sizes)
    ctx.write(x, DATA if ctx.elements(x).from_data else UNKNOWN)
    return x
