"""`harden`: adding the guards that a program lacks, as assertion nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ..analyzer.analysis import Analysis
from ..analyzer.declaration import DOOR_CHECK
from ..analyzer.guards import Guard
from ..analyzer.readers.live_values import resolve_op
from ..analyzer.remedies import symbol_sources
from ..analyzer.torch_private import graphs
from ..analyzer.torch_private.programs import (
    copied_module,
    isolate_shape_env,
    take_as_checked,
    with_module,
    without_new_guards,
)
from ..analyzer.values import Dense
from ..errors import Error
from ..solvers import any_of, eq, ge, substitute, symbol, symbol_name, symbols_of, text
from ..solvers.facts import Facts
from .rewriting import exact_analysis
from .size_nodes import SizeNodes


def _message(guard: Guard, analysis: Analysis) -> str:
    """The guard in short names, with what they stand for and which line needs it."""
    sources = symbol_sources(analysis.binder)
    names = [name for name in analysis.binder.symbols if name in symbols_of(guard.condition)]
    short = {name: "s" if len(names) == 1 else f"s{index}" for index, name in enumerate(names)}
    condition = substitute(guard.condition, {name: symbol(new) for name, new in short.items()})
    legend = " and ".join(f"{new} is {sources.get(name, name)}" for name, new in short.items())
    frame = guard.site.node.frame
    place = f"{guard.site.node.op} at {frame.location if frame else guard.site.path}"
    return f"{DOOR_CHECK}{text(condition)}, where {legend} (for {place})"


def _missing(analysis: Analysis) -> list[Guard]:
    """Guards beyond the declared ranges. PyTorch's do not count, as decomposing erases them."""
    prover, door = analysis.walk.prover, [*analysis.binder.domain, *analysis.declaration.bounds]
    return [guard for guard in analysis.guards if not prover.follows(guard.condition, door)]


def _sources(analysis: Analysis, placeholders: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """For each symbol, its placeholder, or an operator and the operands that read it."""
    aten = torch.ops.aten
    sources: dict[str | None, tuple[Any, ...]] = {}
    for name, value in analysis.binder.values.items():
        node = placeholders[name]
        if not isinstance(value, Dense):
            sources.setdefault(symbol_name(value), (node,))
            continue
        layout = value.form.layouts[0]
        for reader, sizes in (
            (aten.sym_size.int, value.sizes),
            (aten.sym_stride.int, layout.strides),
        ):
            for dim, size in enumerate(sizes):
                sources.setdefault(symbol_name(size), (reader, node, dim))
        sources.setdefault(symbol_name(layout.offset), (aten.sym_storage_offset.default, node))
    return {name: source for name, source in sources.items() if name is not None}


def harden(
    program: Any, *, allow_empty: bool = False, log: Callable[[str], object] | None = None
) -> Any:
    """A new program that refuses, before any work, the inputs on which its graph would fail.

    The checks are assertion nodes, so they survive saving, loading and decomposition. Unless
    `allow_empty` is set, inputs with a size of 0 are left to the graph. `log` is told each check.
    """
    analysis = exact_analysis(program, "harden", allow_empty)
    module = copied_module(program)
    guards = [] if analysis is None else _missing(analysis)
    if any(guard.condition is False for guard in guards):
        raise Error(
            f"the graph fails on every input, at {guards[0].site.path}; no check can mend that"
        )
    if analysis is not None and guards:
        isolate_shape_env(module)
        _add_checks(module.graph, analysis, guards, log)
    return with_module(program, module, graphs.guards_code(program))


def _add_checks(
    graph: Any, analysis: Analysis, guards: list[Guard], log: Callable[[str], object] | None
) -> None:
    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    sources = _sources(analysis, placeholders)
    first = next(node for node in graph.nodes if node.op != "placeholder")
    kept = {key: first.meta[key] for key in ("stack_trace",) if key in first.meta}
    modules = first.meta.get("nn_module_stack") or {"L__self__": ("", "torch.nn.Module")}
    kept |= {
        "nn_module_stack": dict(list(modules.items())[:1]),
        "torch_fn": ("harden", "shapeproof.harden"),
    }

    def source(name: str) -> Any:
        return sources[name][0] if len(sources[name]) == 1 else nodes.call(*sources[name])

    nodes = SizeNodes(graph, source, kept)
    sizes = [
        name for name, (reader, *_) in sources.items() if reader is torch.ops.aten.sym_size.int
    ]
    checked = []
    for guard in guards:
        names = sorted(symbols_of(guard.condition))
        condition = guard.condition
        if not analysis.binder.allow_empty:
            condition = any_of(condition, *[eq(symbol(name), 0) for name in sizes])
            condition = Facts(ge(symbol(name), 0) for name in sizes).simplify(condition)
        message = _message(guard, analysis)
        example = sources[names[0]][0 if len(sources[names[0]]) == 1 else 1].meta["val"]
        with graph.inserting_before(first), without_new_guards(example):
            passed = nodes.condition(condition)
            nodes.node(resolve_op("aten._assert_scalar.default"), (passed, message), None)
        checked.append(passed.meta["val"])
        if log is not None:
            log(f"added a check of {message.removeprefix(DOOR_CHECK)}")
    for condition in checked:
        take_as_checked(condition)
