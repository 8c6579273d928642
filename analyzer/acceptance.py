"""Whether real inputs meet an analysis's specs, assumptions and guards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from ..errors import SpecError
from ..solvers import Expr, Size, eq, evaluate, holds, substitute, symbols_of
from ..solvers.cond import Junction, Literal, linear_in
from ..solvers.prover import Prover
from .graph import Input
from .layout import FORMAT_OF_RANK, looks_channels_last
from .values import Dense, Unknown, Value, extent

if TYPE_CHECKING:
    from .analysis import Analysis

Equation = tuple[Size, int]
# Operators that see where a tensor starts and how long its storage is.
_STORAGE_READERS = (
    "as_strided",
    "storage_offset",
    "view.dtype",
    "view_as_complex",
    "set_",
    "resize",
)


_STRIDE_READERS = (*_STORAGE_READERS, "view", "stride", "is_contiguous", "module.")


def _follow(value: Any, keys: Sequence[str | int]) -> Any:
    for key in keys:
        value = (
            getattr(value, key)
            if isinstance(key, str) and not isinstance(value, Mapping)
            else value[key]
        )
    return value


def real_inputs(
    analysis: Analysis, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The caller's arguments by placeholder name, given as to `forward`, by label, or flat."""
    users = analysis.binder.user_inputs
    names = list(analysis.program.argument_names) or list(
        dict.fromkeys(_argument(i) for i in users)
    )
    named = dict(zip(names, args)) | dict(kwargs)
    found = {}
    for item in users:
        try:
            labelled = item.label in kwargs and len(item.path) != 1
            found[item.name] = (
                kwargs[item.label] if labelled else _follow(named[_argument(item)], item.path[1:])
            )
        except (LookupError, AttributeError, TypeError):
            if not isinstance(analysis.binder.values[item.name], Value | Expr):
                continue  # A constant that the caller left at its default.
            break
    else:
        if len(args) <= len(names):
            return found
    from .torch_private import private

    flat = private("torch.utils._pytree:tree_leaves")([list(args), dict(kwargs)])
    tensors = [item for item in users if isinstance(analysis.binder.values[item.name], Value)]
    for candidates in (users, tensors):
        if len(flat) == len(candidates):
            return {item.name: value for item, value in zip(candidates, flat)}
    expected = ", ".join(item.shown_name for item in users)
    raise SpecError(f"the graph takes {len(users)} inputs ({expected}), and got {len(flat)}")


def _argument(item: Input) -> str:
    return str(item.path[0]) if item.path else item.shown_name


def _measure_dense(value: Dense, real: Any, reads_storage: bool) -> list[Equation] | None:
    if not hasattr(real, "stride") or real.is_nested or str(real.layout) != "torch.strided":
        return None
    same_device = real.device.type == value.device.partition(":")[0]
    if str(real.dtype) != f"torch.{value.dtype}" or real.dim() != value.ndim or not same_device:
        return None
    layout = value.form.layouts[0]
    equations: list[Equation] = list(zip(value.sizes, real.shape))
    own = {name for size in value.sizes for name in symbols_of(size)}
    for size, stride, actual in zip(real.shape, layout.strides, real.stride()):
        if (size > 1 and real.numel()) or not symbols_of(stride) <= own:
            equations.append((stride, actual))
    free = bool(symbols_of(layout.offset))
    if free or (reads_storage and real.numel()):
        equations.append((layout.offset, real.storage_offset()))
        if not symbols_of(layout.capacity) <= own:
            itemsize = value.dtype.itemsize
            equations.append(
                (layout.capacity, real.untyped_storage().nbytes() // itemsize * itemsize)
            )
    return equations


def _solve_linear(equations: list[Equation], point: dict[str, Any]) -> None:
    """Extend the point by each equation that is left with one unknown, in which it is linear."""
    known = {name: value for name, value in point.items() if isinstance(value, int)}
    count = -1
    while count < len(known):
        count = len(known)
        for size, actual in equations:
            missing = [name for name in symbols_of(size) if name not in point]
            reduced = substitute(size, known) if missing else 0
            line = linear_in(reduced, missing[0]) if isinstance(reduced, Expr) else None
            if line is not None and line[0] and isinstance(line[1], int):
                point[missing[0]] = known[missing[0]] = (actual - line[1]) // line[0]


def _same_format(value: Dense, real: Any, point: Mapping[str, Any]) -> bool:
    """Kernels read a memory format from the strides of size-1 dims too."""
    if value.ndim not in FORMAT_OF_RANK or not real.numel():
        return True
    ours = tuple([evaluate(stride, point) for stride in value.form.layouts[0].strides])
    looks = [looks_channels_last(tuple(real.shape), s) for s in (ours, tuple(real.stride()))]
    return looks[0] == looks[1]


def _span(real: Any) -> range:
    start = real.data_ptr()
    reach = extent(tuple(real.shape), tuple(real.stride())) if real.numel() and start else 0
    assert isinstance(reach, int)
    return range(start, start + reach * real.element_size())


def _overlap(first: Any, second: Any) -> bool:
    parts = [real.values() if real.is_nested else real for real in (first, second)]
    a, b = map(_span, parts)
    return (
        bool(a and b)
        and a.start < b.stop
        and b.start < a.stop
        and parts[0].device == parts[1].device
    )


def measure(analysis: Analysis, reals: Mapping[str, Any]) -> dict[str, Any] | None:
    """The point that real inputs stand for, or None if they do not fit the specs."""
    binder = analysis.binder
    ops = " ".join({node.op for node in analysis.walk.nodes.values()})
    reads_storage = any(word in ops for word in _STORAGE_READERS)
    point: dict[str, Any] = {}
    equations: list[Equation] = []
    for name, real in reals.items():
        value = binder.values[name]
        found: list[Equation] | None = []
        if isinstance(value, Dense):
            found = _measure_dense(value, real, reads_storage)
        elif isinstance(value, Value):
            found = [] if isinstance(value, Unknown) else value.measure(real, point)
        elif isinstance(value, Literal | Junction):
            point.update(dict.fromkeys(value.symbols, int(bool(real))))
        elif isinstance(value, Expr):
            found = [(value, real)] if isinstance(real, int) else None
        elif hasattr(real, "shape") or value != real:
            found = None
        if found is None:
            return None
        equations += found
    _solve_linear(equations, point)
    known = {name: value for name, value in point.items() if isinstance(value, int)}
    if any(name not in point for name in binder.symbols):
        rest = [*binder.domain, *[eq(size, actual) for size, actual in equations]]
        open_ = [substitute(c, known) for c in rest if not symbols_of(c) <= point.keys()]
        model = Prover().solve(open_, smallest=True).model
        if model is None:
            return None
        point = dict.fromkeys(binder.symbols, 0) | model | point
    if not all(holds(eq(size, actual), point) for size, actual in equations):
        return None
    dense = [
        (binder.values[n], real) for n, real in reals.items() if isinstance(binder.values[n], Dense)
    ]
    if any(word in ops for word in _STRIDE_READERS) and not all(
        _same_format(value, real, point) for value, real in dense
    ):
        return None
    return point


def accepts(analysis: Analysis, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    reals = real_inputs(analysis, args, kwargs)
    point = measure(analysis, reals)
    conditions = [*analysis.binder.domain, *[guard.condition for guard in analysis.guards]]
    if point is None or not all(holds(condition, point) for condition in conditions):
        return False
    written = set(analysis.written_inputs)
    tensors = [
        (item.shown_name in written, reals[item.name])
        for item in analysis.binder.user_inputs
        if written and hasattr(reals.get(item.name), "data_ptr")
    ]
    return not any((a[0] or b[0]) and _overlap(a[1], b[1]) for a, b in combinations(tensors, 2))
