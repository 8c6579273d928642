"""Random guards through `shapeproof.export`, against brute force.

Usage: python tests/sweeps/export_guards.py [COUNT]
"""

import random
import re
import sys
from collections import Counter
from contextlib import suppress

import torch
from torch.export import Dim

from shapeproof.passes.export import ExportError, export


def random_size(rng, depth):
    if depth == 0:
        return "n"
    inner, k = random_size(rng, depth - 1), rng.randint(2, 5)
    other = random_size(rng, rng.randrange(depth))
    forms = ["{0} // {2}", "{0} % {2}", "{0} + {2}", "{0} * {1}", "{0} + {1}", "{2} * {0} - {1}"]
    return f"({rng.choice(forms).format(inner, other, k)})"


def random_guard(rng):
    sign = rng.choice(["==", "!=", "!=", "<=", ">="])
    other = rng.choice([str(rng.randint(0, 6)), random_size(rng, 2)])
    return f"{random_size(rng, rng.randint(1, 3))} {sign} {other}"


class Branches(torch.nn.Module):
    def __init__(self, guards):
        super().__init__()
        self.guards = guards

    def forward(self, x):
        return x + sum(
            2**i for i, guard in enumerate(self.guards) if eval(guard, {"n": x.shape[0]})
        )


def trial(seed):
    """Raises if a false guard is accepted, a true one refused, or a suggestion fails."""
    rng = random.Random(seed)
    module = Branches([random_guard(rng) for _ in range(rng.randint(1, 2))])
    low = rng.randint(2, 9)
    high = low + rng.randint(2, 30)
    example = (torch.ones(rng.randint(low, high)),)
    traced = module(example[0])[0]
    breaking = [n for n in range(low, high + 1) if module(torch.ones(n))[0] != traced]
    try:
        program = export(module, example, dynamic_shapes=({0: Dim("n", min=low, max=high)},))
    except ExportError as error:
        assert breaking, (seed, module.guards, str(error))
        points = [f.counterexample["n"] for f in error.findings if f.counterexample]
        assert points, (seed, module.guards, str(error))
        assert set(points) <= set(breaking), (seed, module.guards, str(error))
        shapes = re.search("`dynamic_shapes=(.*)`", error.findings[0].help)[1]
        with suppress(ValueError):  # PyTorch's solver crashes on a few guards, however declared.
            torch.export.export(module, example, dynamic_shapes=eval(shapes, {"Dim": Dim}))
        return "refused"
    for n in breaking[:3]:  # PyTorch keeps some false guards as run-time checks.
        try:
            program.module()(torch.ones(n))
        except (AssertionError, RuntimeError):
            continue
        raise AssertionError((seed, module.guards, n))
    return "exported"


if __name__ == "__main__":
    print(Counter(map(trial, range(int(sys.argv[1]) if sys.argv[1:] else 500))))
