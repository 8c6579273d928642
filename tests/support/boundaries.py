"""Points on both sides of every guard, and real runs of an exported program there."""

from shapeproof.analyzer.examples import example_inputs
from shapeproof.solvers import eq, ge, holds, le, not_, symbol
from shapeproof.solvers.prover import Prover


def _wishes(analysis):
    names = list(analysis.binder.symbols)
    guards = [guard.condition for guard in analysis.guards]
    equal = analysis.binder.kept.equalities()
    usual = [ge(symbol(name), 2) for name in names]
    yield guards
    yield [*guards, *usual]
    yield [
        *guards,
        *equal,
        *[ge(symbol(n), 3 + i % 3 + 7 * (i % 2)) for i, n in enumerate(names[:4])],
    ]
    yield [*guards, *equal, *analysis.declaration.conditions]
    for name in names[:4]:
        yield [*guards, eq(symbol(name), 1), *[ge(symbol(n), 2) for n in names if n != name]]
    for guard in guards:
        others = [other for other in guards if other is not guard]
        yield [*others, not_(guard)]
        yield [*others, not_(guard), *usual]
        for low, high in getattr(guard, "spans", ()):
            for end in (end for end in (low, high) if isinstance(end, int)):
                yield [*others, eq(guard.poly, end)]
                yield [*others, not_(guard), ge(guard.poly, end - 1), le(guard.poly, end + 1)]


def boundary_points(analysis, limit=24):
    prover = Prover()
    answers = (
        prover.solve([*analysis.binder.domain, *w], smallest=True) for w in _wishes(analysis)
    )
    points = {tuple(answer.model.items()): answer.model for answer in answers if answer.model}
    return list(points.values())[:limit]


def accepted(analysis, point):
    return all(holds(guard.condition, point) for guard in analysis.guards)


def real_inputs(analysis, program, point):
    """Made-up user inputs beside the program's own weights."""
    weights = {**program.state_dict, **program.constants}
    made_up = example_inputs(analysis.binder, point)
    return [
        value if item.kind == "user" else weights[item.label].detach().clone()
        for item, value in zip(analysis.program.graph.inputs, made_up)
    ]
