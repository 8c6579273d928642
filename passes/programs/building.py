"""From a model and its declared inputs to one graph of ATen calls that serves them all."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...analyzer.capture.model_state import ModelState
from ...analyzer.capture.results import for_export
from ...analyzer.capture.runnable import CapturedCode
from ...analyzer.core.binding import Binder
from ...analyzer.core.collector import collector_paused
from ...analyzer.core.effects import Limit, PlainValue, Site
from ...analyzer.core.specs import Spec, parse_spec
from ...analyzer.core.trace import Call
from ...analyzer.core.values import Cases, Dense, FakeValue, LongList, new_dense
from ...analyzer.ir.graph import Input, Node
from ...analyzer.ir.live_values import dtype_from_torch
from ...analyzer.ir.trees import leaves
from ...analyzer.pipeline import bind
from ...analyzer.proof.analysis import Analysis, conclude
from ...analyzer.proof.inexactness import inexact_findings
from ...analyzer.proof.walk import propagate
from ...analyzer.python_file import load_python
from ...analyzer.reading import split_target
from ...analyzer.torch_private import frontend
from ...analyzer.torch_private.building import Symbols
from ...errors import TargetError
from ...solvers import Bool
from ...solvers.decide.facts import Facts
from ...solvers.decide.prover import Prover
from ..rewriting import InexactWarning
from .arranging import arranged
from .emitting import Emitter
from .entry import Entry
from .loops import LoopLowerer
from .metadata import Metadata, example_point
from .refusals import ExportError, refusal
from .scopes import MissingError, Scope
from .steps import Alias, Step, every_step
from .storages import Storages
from .transcript import Transcriber, branch_over, steps_of

_ADMITS_ZERO = re.compile(r"\s*(?:(\w+)\s*>=\s*0\s*|0\s*<=\s*(\w+)\s*(?:<.*)?)")


@dataclass(frozen=True)
class AtenProgram:
    """`module` takes the weights, then the inputs, and gives a flat tuple.

    It equals the model wherever the analysis's domain and guards hold, and begins by asserting
    them. Each node has a `meta["val"]` whose symbols have their examples from `point`.
    """

    module: torch.fx.GraphModule
    weights: Sequence[Input]  # Parameters, buffers and constants. `live` is the model's own tensor.
    inputs: Sequence[Input]  # `analysis.program.arguments` says how they make up a call.
    results: Any  # The pytree structure of what the model returns.
    point: Mapping[str, int]  # Sizes that run, at least 2 where they can be.
    symbols: Symbols
    analysis: Analysis


def _bound(
    target: Any,
    inputs: Mapping[str, str | Spec] | None,
    assume: Iterable[str] | str,
    allow_empty: bool,
    **options: Any,
) -> Binder:
    assumptions = [assume] if isinstance(assume, str) else list(assume or ())
    matches = [_ADMITS_ZERO.fullmatch(a) for a in assumptions if isinstance(a, str)]
    if (empty := {match[1] or match[2] for match in matches if match}) and not allow_empty:
        # Assuming `past >= 0` would otherwise say nothing, as a size is at least 1.
        specs = [parse_spec(s) if isinstance(s, str) else s for s in (inputs or {}).values()]
        sizes = tuple([size for spec in specs for size in getattr(spec, "sizes", ())])
        names = {name for size in sizes for name in getattr(size, "symbols", ())}
        assumptions += [f"{name} >= 1" for name in sorted(names - empty)]
        allow_empty = True
    if isinstance(target, torch.fx.GraphModule):
        target = target.forward
    if isinstance(target, str | os.PathLike) and (parts := split_target(os.fspath(target)))[
        0
    ].endswith(".py"):
        loaded = load_python(*parts)
        target = loaded.target
        if options["example_inputs"] is None:
            options["example_inputs"] = loaded.example_inputs
    with for_export(state := ModelState(frontend.uncompiled(target))):
        binder = bind(target, inputs, assumptions, allow_empty, **options)
    if not isinstance(binder.program.source, CapturedCode):
        raise TargetError(
            f"{binder.program.name} is a graph that was traced at an example; only the model's "
            "Python says what it does at other sizes, so give that"
        )
    read = {id(item.live) for item in binder.program.graph.inputs}
    if lost := [k for k, x in state.lost.items() if id(x) in read or not torch.is_tensor(x)]:
        message = f"the model assigns to `{lost[0]}`, which a program cannot keep between calls"
        warnings.warn(
            f"{message}: each does what the model's next would", InexactWarning, stacklevel=4
        )
    return binder


def _analysed(binder: Binder, prover: Prover) -> Analysis:
    walk = propagate(binder, prover, traced=True, context=Transcriber)
    # Other contents may get past a limit on plain ones, so the kernel is left to check it.
    analysis = conclude(
        replace(walk, effects=[e for e in walk.effects if not isinstance(e, Limit | PlainValue)])
    )
    stated = set(map(id, walk.effects))
    if grave := [d for d in analysis.doubts if d.reach != "failure" and id(d) in stated]:
        raise ExportError([replace(f, severity="error") for f in inexact_findings(grave, False)])
    if analysis.doubts:
        doubt = analysis.doubts[0]
        place = doubt.site.node.frame.location if doubt.site.node.frame else doubt.site.path
        message = (
            "the program equals the model, but may fail inside where it should refuse at entry"
        )
        warnings.warn(f"{message}: {doubt.reason} ({place})", InexactWarning, stacklevel=5)
    return analysis


def _single_forms(site: Site, outputs: Sequence[FakeValue], steps: list[Step]) -> list[FakeValue]:
    """The outputs, with one tensor for each whose rank or dtype depends on sizes."""
    single: list[FakeValue] = []
    for output in outputs:
        options: Sequence[tuple[Bool, Any]] = (
            output.options if isinstance(output, Cases) else ((True, output),)
        )
        if isinstance(output, Cases) and all(type(x) is Dense for _, x in options):
            first: Any = options[0][1]
            output = Dense(first.form, first.storages)
            steps += branch_over(site, [(w, [Alias(site, output, x, False)]) for w, x in options])
        elif isinstance(output, Cases):
            help = f"assume `{options[0][0]}` or its opposite, and export once for each"
            raise refusal(site, "the model returns values of different kinds or structures", help)
        elif isinstance(output, LongList):
            help = f"return the tensors stacked, or give `{output.length}` one value in the specs"
            raise refusal(site, f"the model returns a list of {output.length} items", help)
        single.append(output)
    return single


class _Builder:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, binder, walk = analysis, analysis.binder, analysis.walk
        self._graph = binder.program.graph
        self._end = Site(
            self._graph.nodes[-1] if self._graph.nodes else Node("output", "output", (), {}, {})
        )
        given = [*binder.domain, *[guard.condition for guard in analysis.guards]]
        self._facts = Facts(given)
        steps = steps_of(walk.trace or (), walk.prover, given)
        self._outputs = _single_forms(self._end, walk.outputs or (), steps)
        lowerer = LoopLowerer(steps, binder.symbols, self._facts)
        self._steps = arranged(lowerer.lowered(steps), self._facts)
        self._storages = Storages(self._steps, self._outputs)
        for turns, tensor in lowerer.lists.copied:
            if self._storages.changes_later(tensor, turns.site):
                message = "a loop collects a tensor that is written to afterwards"
                raise refusal(turns.site, message, "collect a clone of it")
        made = [leaves(s.result, Dense) for s in every_step(self._steps) if isinstance(s, Call)]
        sizes = [size for tensors in made for tensor in tensors for size in tensor.sizes]
        point = example_point(
            [name for name in binder.symbols if name.isidentifier()], given, sizes, walk.prover
        )
        if point is None or walk.outputs is None:
            errors = [finding for finding in analysis.findings if finding.severity == "error"]
            raise (
                ExportError(errors)
                if errors
                else refusal(self._end, "no declared input was found on which the model runs")
            )
        self._point = point
        self._scope = Scope(Metadata(self._facts), {}, None)
        self._weights: list[Input] = []

    def _weight(self, item: Input, value: FakeValue) -> None:
        if type(value) is not Dense:
            raise refusal(self._end, f"`{item.shown_name}` is not a dense tensor")
        name = f"{item.kind[0]}_{item.name.lower().lstrip('_')}"
        self._scope.define(value, self._scope.placeholder(name, self._scope.metadata.of(value)))
        self._weights.append(item)

    def _lift(self, tensor: torch.Tensor) -> Dense:
        name = f"_literal_{len(self._weights)}"
        value = new_dense(tensor.shape, dtype_from_torch(tensor.dtype), "cpu")
        self._weight(Input(name, "constant", label=name, live=tensor), value)
        return value

    def built(self) -> AtenProgram:
        analysis, scope = self._analysis, self._scope
        binder, module = analysis.binder, analysis.program.module
        storages = self._storages
        root = type(module).__name__ if isinstance(module, torch.nn.Module) else "Module"
        emitter, entry = (
            Emitter(self._graph, root, storages, self._lift, self._point),
            Entry(scope, binder, self._point),
        )
        emitter.enter(scope, Site(Node("entry", "shapeproof.export", (), {}, {})))
        inputs = [entry.add(item) for item in binder.user_inputs]
        for item in self._graph.inputs:
            if item.kind != "user":
                self._weight(item, binder.values[item.name])
        entry.read(storages)
        entry.check(analysis.guards)
        emitter.run(scope, self._steps)
        try:
            results = [scope.argument(output) for output in self._outputs]
        except MissingError as missing:
            raise emitter.lacking(self._end, missing) from None
        last = scope.graph.find_nodes(op="placeholder")[-1:]
        for node in reversed(inputs if self._weights else ()):
            last[0].append(node)
        structure = analysis.program.source.structure
        return AtenProgram(
            scope.finished(results),
            self._weights,
            binder.user_inputs,
            structure,
            self._point,
            scope.metadata.symbols,
            analysis,
        )

    def build(self) -> AtenProgram:
        with self._scope.metadata.symbols.unguarded():
            return self.built()


def aten_program(
    target: Any,
    inputs: Mapping[str, str | Spec] | None = None,
    assume: Iterable[str] | str = (),
    allow_empty: bool = False,
    *,
    example_inputs: Any = None,
    device: object = None,
) -> AtenProgram:
    """Takes what `analyze` does. Raises `ExportError` for what cannot be one program."""
    prover = Prover()
    binder = _bound(
        target,
        inputs,
        assume,
        allow_empty,
        example_inputs=example_inputs,
        prover=prover,
        device=device,
    )
    with collector_paused():
        return _Builder(_analysed(binder, prover)).build()
