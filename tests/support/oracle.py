"""Eager PyTorch as the judge of an analysis."""

import inspect
import itertools
import random

import torch

from shapeproof.analyzer.core.compare import differences, learn
from shapeproof.analyzer.eager.examples import example_inputs
from shapeproof.analyzer.eager.interpreter import NodeError, run_graph
from shapeproof.analyzer.pipeline import analyze
from shapeproof.solvers import holds, text
from support.contents import fillers

aten = torch.ops.aten


def trace(function):
    """The graph of a function that calls `torch.ops.aten` overloads, or anything else traceable."""
    return torch.fx.symbolic_trace(function)


def analyze_function(function, *specs, assume=(), allow_empty=True):
    names = list(inspect.signature(function).parameters)
    return analyze(trace(function), dict(zip(names, specs)), assume, allow_empty)


def grid(analysis, sizes, limit=400, **ranges):
    """Points of the domain: all of them, or a seeded sample if there are more than `limit`."""
    names = list(analysis.binder.symbols)
    axes = [list(ranges.get(name, sizes)) for name in names]
    count = 1
    for axis in axes:
        count *= len(axis)
    if count <= limit:
        values = itertools.product(*axes)
    else:
        rng = random.Random(0)
        values = ([rng.choice(axis) for axis in axes] for _ in range(limit))
    points = (dict(zip(names, point)) for point in values)
    return [p for p in points if all(holds(c, p) for c in analysis.binder.domain)]


def _gets_past(analysis, point, path, fill, also=()):
    """Whether a run with other contents gets past the node, and the operands that it met there.

    Uninitialised tensors and the values at the paths of `also` get such contents too.
    """
    graph, seen = analysis.program.graph, {}
    inputs = example_inputs(analysis.binder, point)
    fill([x for item, x in zip(graph.inputs, inputs) if item.kind == "user" and torch.is_tensor(x)])

    def observe(made, node, real):
        seen[made] = real
        if made in also or "empty" in node.op:
            fill([real])

    try:
        with torch.no_grad():
            run_graph(graph, inputs, observe)
    except NodeError as error:
        if error.path == path:
            node = analysis.walk.nodes[path]
            paths = [path.removesuffix(node.name) + ref.name for ref in node.refs]
            met = [p for p in paths if torch.is_tensor(seen.get(p))]
            return False, {p: torch.func.debug_unwrap(seen[p]).tolist() for p in met}
        return path in seen, None
    return True, None


def _other_contents_pass(analysis, point, path):
    """Whether the node has a data condition, and some contents do meet it."""
    if all(condition.site.path != path for condition in analysis.data_conditions):
        return False
    numbers, met = range(max([3, *point.values()]) + 1), []
    for fill in fillers(numbers):
        passed, operands = _gets_past(analysis, point, path, fill)
        if passed:
            return True
        met += [operands] if operands else []
    # An operand such as `x * 0` counts as data, though no input's contents can change it.
    fixed = [
        name
        for name, contents in (met[0] if met else {}).items()
        if all(other.get(name) == contents for other in met)
        and getattr(getattr(analysis.walk.values[name], "elements", None), "from_data", False)
    ]
    retries = (_gets_past(analysis, point, path, fill, fixed)[0] for fill in fillers(numbers))
    return bool(fixed) and any(retries)


def disagreements(analysis, point, inputs=None, every_stride=False):
    """How the analysis differs from a real run at one point, node by node."""
    graph = analysis.program.graph
    inputs = example_inputs(analysis.binder, point) if inputs is None else inputs
    by_label = {item.label or item.name: real for item, real in zip(graph.inputs, inputs)}
    accepted = all(holds(guard.condition, point) for guard in analysis.guards)
    learned, found = dict(point), []

    def observe(path, node, real):
        if accepted and "/" not in path:
            value = analysis.walk.values[path]
            learn(value, real, learned)
            problems = differences(value, real, learned, by_label, every_stride)
            found.extend(f"{path} ({node.op}): {problem}" for problem in problems)

    try:
        with torch.no_grad():
            run_graph(graph, inputs, observe)
    except NodeError as error:
        missed = accepted and not _other_contents_pass(analysis, point, error.path)
        return [*found, f"accepted, but {error}"] if missed else found
    return found if accepted else ["rejected, but it runs"]


def assert_agrees(analysis, points, exact=True, every_stride=False):
    assert points, "no point of the grid is in the domain"
    assert analysis.exact == exact, [doubt.reason for doubt in analysis.doubts]
    guards = [text(guard.condition) for guard in analysis.guards]
    for point in points:
        problems = disagreements(analysis, point, every_stride=every_stride)
        assert not problems, f"at {point}, with guards {guards}: {problems}"


def assert_matches_eager(
    function, *specs, sizes=range(4), assume=(), exact=True, every_stride=False, limit=400, **ranges
):
    """Analyse a function with one spec for each argument, and compare with eager over a grid.

    Keyword arguments give single symbols their own values, as in `h=range(40)`. A data condition
    excuses a real failure only if other contents get past the node. Returns the analysis.
    """
    analysis = analyze_function(function, *specs, assume=assume)
    assert_agrees(analysis, grid(analysis, sizes, limit, **ranges), exact, every_stride)
    return analysis


def guard_texts(analysis):
    return sorted(text(guard.condition) for guard in analysis.guards)
