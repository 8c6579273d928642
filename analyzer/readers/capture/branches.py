"""Trace every path through the code, and join the paths into one `GraphModule`."""

from __future__ import annotations

import contextlib
import inspect
import operator
import sys
import traceback
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_aggregate

from ...context import UnsupportedError
from ...graph import Program, Ref
from ...paths import DeadPath
from ...torch_level.markers import either, refuse
from ...torch_level.python_code import raised_on_purpose
from ...torch_private import frontend, graphs
from ..fx_graph import FxReader
from ..python_file import describe_failure
from .arguments import Call
from .redirects import missed_redirects, preserved, redirected_names
from .traced import is_traced, tracing
from .tracer import CannotTrace, Decision, Owned, Step, Tracer, is_model_code

MAX_PATHS = 64


class Path(NamedTuple):
    steps: list[Step]
    decisions: list[Decision]
    result: Any  # With `Ref`s for traced values; None if the path always fails.


class Block(NamedTuple):
    """Steps that always run together. The last may call `either` with two more blocks."""

    steps: list[Step]
    result: Any


class _AllResults(Ref):
    """The tuple of an `either` whose sides differ in their number of results."""

    __slots__ = ()


class _Side:
    """A block as an argument. Being no tuple, it is a leaf to `map_aggregate`."""

    def __init__(self, block: Block) -> None:
        whole = type(block.result) is _AllResults
        self.block = block if whole else block._replace(result=tuple(_leaves(block.result)))


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(value, found.append)
    return found


def _plain_result(value: Any) -> Any:
    """The result in plain containers. Objects that hold no tensors we can see are dropped."""
    if is_traced(value) or isinstance(value, torch.Tensor | int | float | str | None):
        return value
    if isinstance(value, dict):
        return {key: _plain_result(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain_result, value))
    if is_dataclass(value):
        return {part.name: _plain_result(getattr(value, part.name)) for part in fields(value)}
    leaves, structure = graphs.flatten(value)
    return None if structure.is_leaf() else _plain_result(leaves)


class _Explorer:
    def __init__(self, call: Call) -> None:
        self.call, self.owned = call, Owned()
        self._namespaces: list[dict[str, Any]] = [frontend.vmap_namespace()]
        self._namespaces += [vars(torch.overrides)] if call.has_nested else []
        self._paths_left = MAX_PATHS
        module = getattr(call.target, "__self__", call.target)
        if isinstance(module, torch.nn.Module):
            self.owned.module_paths = {id(sub): path for path, sub in module.named_modules()}
            named = [
                (f"{path}.{name}".lstrip("."), value)
                for path, sub in module.named_modules()
                for name, value in vars(sub).items()
                if isinstance(value, torch.Tensor)
            ]
            named += [*module.named_buffers(), *module.named_parameters()]
            self.owned.tensor_paths = {id(tensor): path for path, tensor in named}

    def trace(self, answers: Sequence[bool]) -> Path:
        self._paths_left -= 1
        if self._paths_left < 0:
            raise CannotTrace(f"its branches on sizes make more than {MAX_PATHS} paths")
        while True:
            try:
                with redirected_names(self._namespaces), preserved(self.call.target), _eager():
                    return self._run(answers)
            except CannotTrace as obstacle:
                known = {id(space) for space in self._namespaces}
                new = {id(space): space for space in obstacle.namespaces if id(space) not in known}
                if not new:
                    raise
                self._namespaces += new.values()

    def _run(self, answers: Sequence[bool]) -> Path:
        inputs = self.call.inputs
        ctx, values = self.call.fake_inputs()
        tracer = Tracer(ctx, self.owned, answers, {item.name for item in inputs})
        token, result = tracing.set(tracer), None
        tracer.entry = inspect.currentframe()
        try:
            args, kwargs = self.call.arguments(
                [
                    tracer.dress_input(item.name, value)
                    if self.call.is_symbolic(item)
                    else item.live
                    for item, value in zip(inputs, values)
                ]
            )
            with tracer:
                returned = self.call.target(*args, **kwargs)
            tracer.follow_autocast()
            result = tracer.with_refs(_plain_result(returned))
        except DeadPath:
            pass  # The last step fails for all sizes, so the graph ends with it.
        except CannotTrace as obstacle:
            obstacle.facts = list(ctx.facts.conditions)
            # Nothing else can capture nested inputs, and the verdict is `unknown` by now.
            if not (tracer.saw_unknown and self.call.has_nested):
                raise
        except Exception as error:
            if not (tracer.saw_unknown and self.call.has_nested):
                tracer.steps.append(_refusal(tracer, error))
        finally:
            tracing.reset(token)
        return Path(tracer.steps, tracer.decisions, result)

    def block(self, path: Path, answers: list[bool], start: int = 0) -> Block:
        """The code from a step on, given the answers to the questions before that step."""
        if len(path.decisions) == len(answers):
            return Block(path.steps[start:], path.result)
        decision = path.decisions[len(answers)]
        position = decision.position
        other = self.trace([*answers, False])
        if [s[:2] for s in other.steps[:position]] != [s[:2] for s in path.steps[:position]]:
            raise CannotTrace("it does different things each time it runs")
        then = self.block(path, [*answers, True], position)
        otherwise = self.block(other, [*answers, False], position)
        joined = _joined(decision, then, otherwise, f"branch_{len(answers)}")
        return Block(path.steps[start:position] + joined.steps, joined.result)


def _eager() -> Any:
    """Code under `torch.compile` is traced as written."""
    loaded = frontend.dynamo_is_loaded(sys.modules) and not torch.compiler.is_compiling()
    return torch.compiler.set_stance("force_eager") if loaded else contextlib.nullcontext()


def _refusal(tracer: Tracer, error: Exception) -> Step:
    """The step for an exception that the code raises for real tensors too."""
    frame = raised_on_purpose(error)
    foreign = frame is None or not is_model_code(frame.f_code.co_filename)
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    if foreign or tracer.saw_unknown or isinstance(error, UnsupportedError | ImportError):
        namespaces = missed_redirects([frame for frame, _ in reversed(frames)])
        reason = f"tracing stops with {describe_failure(error)}"
        if frontend.is_control_flow_error(error):
            reason = "it uses a control-flow operator"
        obstacle = CannotTrace(reason, namespaces)
        obstacle.facts = list(tracer.ctx.facts.conditions)
        raise obstacle from None
    message = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")[:300]
    return Step("raise_", refuse, (f"the code raises {message}",), {}, tracer.location(frames))


def _message(block: Block) -> str | None:
    """What a block raises, if it does nothing else."""
    steps = [step for step in block.steps if not step.removable]
    return steps[0].args[0] if len(steps) == 1 and steps[0].target is refuse else None


def _joined(decision: Decision, then: Block, otherwise: Block, name: str) -> Block:
    _, condition, meta = decision
    check = frontend.assert_function()
    if (message := _message(otherwise)) is not None:
        return Block([Step(name, check, (condition, message), {}, meta), *then.steps], then.result)
    if (message := _message(then)) is not None:
        negation = Step(f"{name}_not", operator.not_, (condition,), {}, meta)
        assertion = Step(name, check, (Ref(negation.name), message), {}, meta)
        return Block([negation, assertion, *otherwise.steps], otherwise.result)
    steps = [Step(name, either, (condition, _Side(then), _Side(otherwise)), {}, meta)]
    results = [block.result for block in (then, otherwise) if block.result is not None]
    counts = {len(_leaves(result)) for result in results}
    if len(counts) != 1 or _AllResults in map(type, results):
        return Block(steps, _AllResults(name) if results else None)

    def element(_: Any) -> Ref:
        index = len(steps) - 1
        steps.append(Step(f"{name}_{index}", operator.getitem, (Ref(name), index), {}, meta))
        return Ref(steps[-1].name)

    return Block(steps, map_aggregate(results[0], element))


def _free_names(block: Block) -> list[str]:
    """The values that a block takes from outside."""
    used: list[str] = []
    for leaf in _leaves(([step[2:4] for step in block.steps], block.result)):
        if isinstance(leaf, Ref | _Side):
            used += [leaf.name] if isinstance(leaf, Ref) else _free_names(leaf.block)
    own = {step.name for step in block.steps}
    return [name for name in dict.fromkeys(used) if name not in own]


def _graph_module(block: Block, inputs: Sequence[str], tensors: dict[str, Any]) -> Any:
    """Real tensors, whose names start with a dot, are attributes unless they are inputs."""
    graph, attributes = torch.fx.Graph(), {}
    nodes = {name: graph.placeholder(name) for name in inputs}
    for node in nodes.values():
        # FX has made the node's name safe to stand in code. Only `input` is safe and expected.
        node.target = node.target if node.target == "input" else node.name

    def node_of(leaf: Any) -> Any:
        if isinstance(leaf, Ref) and leaf.name not in nodes:
            attributes[leaf.name[1:]] = tensors[leaf.name[1:]]
            nodes[leaf.name] = graph.create_node("get_attr", leaf.name[1:])
        return nodes[leaf.name] if isinstance(leaf, Ref) else leaf

    for name, target, args, kwargs, meta, _ in block.steps:
        if target is either:
            shared = list(dict.fromkeys(n for side in args[1:] for n in _free_names(side.block)))
            sides = []
            for label, side in zip((f"{name}_then", f"{name}_else"), args[1:]):
                attributes[label] = _graph_module(side.block, shared, tensors)
                sides.append(graph.create_node("get_attr", label))
            args = (args[0], *sides, tuple(map(Ref, shared)))
        kind = "call_method" if isinstance(target, str) else "call_function"
        nodes[name] = graph.create_node(kind, target, *map_aggregate((args, kwargs), node_of), name)
        nodes[name].meta.update(meta)
    graph.output(map_aggregate(block.result, node_of))
    for step in reversed(block.steps):
        if step.removable and not nodes[step.name].users:
            graph.erase_node(nodes[step.name])
    return torch.fx.GraphModule(attributes, graph)


def trace_program(name: str, call: Call) -> Program:
    """Raises `CannotTrace`."""
    explorer = _Explorer(call)
    block = explorer.block(explorer.trace([]), [])
    module = _graph_module(block, [item.name for item in call.inputs], explorer.owned.used)
    graph = FxReader(module).read("model")
    given = [replace(item, name=placed.name) for item, placed in zip(call.inputs, graph.inputs)]
    graph.inputs = (*given, *graph.inputs[len(given) :])
    program = Program(name, graph, argument_names=call.names, source=module)
    program.example_inputs = call.example_inputs
    return program
