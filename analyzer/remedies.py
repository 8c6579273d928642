"""The line to paste that makes a program declare a guard."""

from __future__ import annotations

import re
from math import inf
from typing import Any

from ..solvers import Bool, Expr, Size, conjuncts, ge, symbol, symbol_name, symbols_of, text
from ..solvers.cond import Literal
from ..solvers.facts import Facts
from .binding import Binder
from .graph import Input, TensorMeta
from .values import Dense


def _spelled(item: Input) -> str:
    """How `forward` refers to an input."""
    name, *keys = item.path or (item.label or item.name,)
    return f"{name}{''.join(f'[{key!r}]' for key in keys)}"


def symbol_sources(binder: Binder) -> dict[str, str]:
    """Python for each symbol that is a size, a stride or an integer argument."""
    sources: dict[str, str] = {}
    # Tensors come first, since Dynamo also passes their sizes as inputs.
    for item in sorted(
        binder.user_inputs, key=lambda i: not isinstance(binder.values[i.name], Dense)
    ):
        value, spelled = binder.values[item.name], _spelled(item)
        places: list[tuple[Any, str]] = [(value, spelled)]
        if isinstance(value, Dense):
            layout = value.form.layouts[0]
            places = [(size, f"{spelled}.shape[{dim}]") for dim, size in enumerate(value.sizes)]
            places += [
                (step, f"{spelled}.stride({dim})") for dim, step in enumerate(layout.strides)
            ]
            places.append((layout.offset, f"{spelled}.storage_offset()"))
        for size, source in places:
            if (name := symbol_name(size)) is not None:
                sources.setdefault(name, source)
    return sources


def _as_check(condition: Bool, binder: Binder) -> str | None:
    sources = symbol_sources(binder)
    if not symbols_of(condition) <= sources.keys():
        return None
    checks = []
    for part in conjuncts(condition):
        source = text(part)
        if " if " in source or (" or " in source and " and " in source):
            return None
        # `or` would make PyTorch guard on one side; `|` keeps the condition whole.
        pieces = [f"({piece})" for piece in re.split(" or | and ", source)]
        if len(pieces) > 1:
            source = (" | " if " or " in source else " & ").join(pieces)
        source = re.sub(r"\b(min|max)\(", r"torch.sym_\1(", source)
        checks.append(re.sub(r"(?<![\w.])[^\W\d]\w*", lambda m: sources.get(m[0], m[0]), source))
    return "; ".join(f"torch._check({check})" for check in checks)


def _dim(size: Size, name: str, bounds: str, named: bool) -> str:
    if symbol_name(size) != name:
        return "Dim.AUTO"
    return f'Dim("{name}"{bounds and ", "}{bounds})' if named else f"Dim.DYNAMIC({bounds})"


def _dynamic_shapes(binder: Binder, name: str, bounds: str, named: bool) -> str | None:
    """A whole `dynamic_shapes` argument, if the inputs are plain arguments."""
    entries: list[str] = []
    for item in binder.user_inputs:
        value = binder.values[item.name]
        if len(item.path) != 1 or len(entries) > 8:
            return None
        if isinstance(value, Dense):
            sizes = [(dim, size) for dim, size in enumerate(value.sizes) if isinstance(size, Expr)]
            dims = ", ".join(f"{dim}: {_dim(size, name, bounds, named)}" for dim, size in sizes)
            spec = f"{{{dims}}}" if dims else "None"
        else:
            spec = "Dim.DYNAMIC" if isinstance(value, Expr) else "None"
        entries.append(f'"{item.path[0]}": {spec}')
    return f"dynamic_shapes={{{', '.join(entries)}}}"


def _places(binder: Binder, name: str) -> list[tuple[Input, int]]:
    return [
        (item, dim)
        for item in binder.user_inputs
        if isinstance(value := binder.values[item.name], Dense)
        for dim, size in enumerate(value.sizes)
        if symbol_name(size) == name
    ]


def _was_static(item: Input, dim: int) -> bool:
    meta = item.recorded
    return (
        isinstance(meta, TensorMeta) and dim < len(meta.sizes) and isinstance(meta.sizes[dim], int)
    )


def _range_remedy(condition: Literal, name: str, binder: Binder) -> str | None:
    places = _places(binder, name)
    (low, high), *gaps = condition.spans
    if gaps or not places:
        return None
    item, dim = places[0]
    fixing = f"L{''.join(f'[{key!r}]' for key in item.path)}.size()[{dim}] == "
    if any(
        guard.source.startswith(fixing) for guard in binder.program.read_guards()
    ) and _was_static(item, dim):
        return "Python code, such as a loop or a branch, fixed this size during export"
    if low == high and _was_static(item, dim):
        shapes = (
            _dynamic_shapes(binder, "", "", named=False)
            or f"Dim.AUTO for dim {dim} of {_spelled(item)}"
        )
        return f"the export fixed this size; export again with {shapes}"
    if low == high or -inf < low <= 2:
        return None  # PyTorch does not enforce a minimum of 2 or less.
    recorded = item.recorded.sizes[dim] if isinstance(item.recorded, TensorMeta) else 0
    for size, old_low, old_high in binder.program.ranges:
        if size == recorded:
            low = max(low, old_low if old_low is not None and old_low > 2 else -inf)
            high = min(high, inf if old_high is None else old_high)
    bounds = ", ".join(
        f"{word}={end}" for word, end in (("min", low), ("max", high)) if abs(end) != inf
    )
    # A named Dim is refused if PyTorch has guards on it, or shares it with a dim that is not named.
    shared = sum(
        recorded in i.recorded.sizes
        for i in binder.user_inputs
        if isinstance(i.recorded, TensorMeta)
    )
    guarded = any(
        symbols_of(g.condition) & symbols_of(recorded) for g in binder.program.read_guards()
    )
    named = not guarded and shared <= len(places)
    single = f"{_dim(condition.poly, name, bounds, named)} for dim {dim} of {_spelled(item)}"
    return f"export with {_dynamic_shapes(binder, name, bounds, named) or single}"


def _unseen_by_export(condition: Bool) -> bool:
    """Export takes each dynamic size to be at least 2, and drops checks that follow from it."""
    return bool(Facts([ge(symbol(name), 2) for name in symbols_of(condition)]).decide(condition))


def remedy(condition: Bool, binder: Binder) -> str:
    if isinstance(condition, bool):
        return ""
    assumption = f"--assume '{text(condition)}'"
    if binder.program.kind == "export":
        name = symbol_name(condition.poly) if isinstance(condition, Literal) else None
        found = isinstance(condition, Literal) and name and _range_remedy(condition, name, binder)
        if found:
            return found
        if _unseen_by_export(condition):
            return "refuse such inputs with program = shapeproof.passes.harden(program)"
    check = _as_check(condition, binder)
    if check is not None and not binder.specs:
        return f"start forward with {check}"
    return f"if no caller passes such an input, say so with {assumption}"
