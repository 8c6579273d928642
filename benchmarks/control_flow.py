"""How time grows with the number of conds in a row."""

import operator
import sys
from functools import partial

import torch
from _measure import cold_seconds, goal

import shapeproof

aten = torch.ops.aten


def conds(count, on_data):
    """No two predicates are alike, and each true branch has a requirement of its own."""
    root, graph = torch.nn.Module(), torch.fx.Graph()
    x, call = graph.placeholder("x"), graph.call_function
    for index in range(count):
        subject = call(aten.sum.default, (x,)) if on_data else call(aten.sym_size.int, (x, 0))
        predicate = call(aten.gt.Scalar if on_data else operator.gt, (subject, index + 1))
        branches = []
        for name, body in zip(("then", "otherwise"), bodies(index)):
            root.add_module(f"{name}_{index}", torch.fx.symbolic_trace(body))
            branches.append(graph.get_attr(f"{name}_{index}"))
        both = call(torch.ops.higher_order.cond, (predicate, *branches, (x,)))
        x = call(operator.getitem, (both, 0))
    graph.output(x)
    return torch.fx.GraphModule(root, graph)


def bodies(row):
    return (
        lambda x: (aten.add.Tensor(x, aten.select.int(x, 0, row)),),
        lambda x: (aten.sin.default(x),),
    )


def main():
    met = []
    for name, on_data in (("sizes", False), ("data", True)):
        runs = [partial(shapeproof.analyze, conds(n, on_data), {"x": "[n, 8]"}) for n in (10, 100)]
        assert runs[1]().exact
        few, many = map(cold_seconds, runs)
        print(f"predicates on {name}: {few * 1e3:.0f} ms for 10 conds, {many * 1e3:.0f} ms for 100")
        met.append(goal("  times longer for ten times the conds", many / few, 15, at_least=False))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
