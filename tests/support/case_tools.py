"""Building, exporting and evaluating the cases of `dense_cases`."""

import itertools

import torch
from torch.export import Dim

AUTO = Dim.AUTO


def upto(n):
    return list(range(n + 1))


def make_case(module, example, inputs, valid, outputs, grid, **extra):
    """Build a case in which every non-constant input size is ``Dim.AUTO``."""
    args = tuple(torch.randn(evaluate_all(dims, example)) for dims in inputs.values())
    dynamic_shapes = {
        name: {i: AUTO for i, dim in enumerate(dims) if not dim.isdigit()} or None
        for name, dims in inputs.items()
    }
    return {
        "module": module.eval(),
        "args": args,
        "dynamic_shapes": dynamic_shapes,
        "inputs": inputs,
        "valid": valid,
        "outputs": outputs,
        "grid": grid,
        **extra,
    }


def evaluate(expression, point):
    return eval(expression, {"__builtins__": {}, "min": min, "max": max}, point)


def evaluate_all(dims, point):
    return [None if dim is None else evaluate(dim, point) for dim in dims]


def grid_points(case):
    for values in itertools.product(*case["grid"].values()):
        yield dict(zip(case["grid"], values, strict=True))


def inputs_at(case, point):
    return [torch.randn(evaluate_all(dims, point)) for dims in case["inputs"].values()]


def export_case(case):
    return torch.export.export(case["module"], case["args"], dynamic_shapes=case["dynamic_shapes"])


def specs_of(case):
    return {name: f"[{', '.join(dims)}]" for name, dims in case["inputs"].items()}
