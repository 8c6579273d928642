"""Copying exported programs, and finding compile backends."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch

from . import private


def copied_module(program: Any) -> Any:
    """A graph module whose top-level nodes are copies, with the same names and metadata."""
    source = program.graph_module
    graph = torch.fx.Graph()
    copies: dict[Any, Any] = {}
    for node in source.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].name = node.name
        graph._graph_namespace._used_names.add(node.name)
    graph._codegen = copy.deepcopy(source.graph._codegen)
    module = torch.fx.GraphModule(source, graph)
    module.meta = {key: value for key, value in source.meta.items() if key != "shapeproof"}
    return module


def with_module(program: Any, module: Any, guards: Sequence[str]) -> Any:
    """A new, verified program with this graph and these input guards. It shares the weights."""
    module.graph.lint()
    module.recompile()
    updated = private("torch.export:ExportedProgram._update")(
        program,
        module,
        copy.deepcopy(program.graph_signature),
        state_dict=dict(program.state_dict),
        constants=dict(program.constants),
    )
    updated._guards_code = list(guards)
    return updated


def without_new_guards(value: Any) -> Any:
    """A context in which arithmetic on this fake tensor's or `SymInt`'s sizes records nothing."""
    env = value.node.shape_env if hasattr(value, "node") else value.fake_mode.shape_env
    return env.suppress_guards()


def find_backend(backend: Any, mode: str | None = None, options: Any = None) -> Any:
    """A backend by name or as given, as a function of `(graph, example_inputs)`."""
    if backend == "inductor":
        return private("torch:_TorchCompileInductorWrapper")(mode, options, None)
    return private("torch:_TorchCompileWrapper")(backend, mode, options, None)


def custom_graph_pass() -> Any:
    return private("torch._inductor.custom_graph_pass:CustomGraphPass")
