"""Random pointwise calls on permuted, sliced and expanded operands of symbolic sizes."""

import random

import torch

from support.oracle import analyze_function, aten, disagreements, grid

_SIZES = ("a", "b", "c", "d", "a", "1", "2", "3")
_STEPS = {
    "add": lambda x, y: aten.add.Tensor(x, y),
    "add again": lambda x, y: aten.add.Tensor(aten.add.Tensor(y, x), x),
    "scale": lambda x, y: aten.mul.Tensor(x, 2),
    "sin": lambda x, y: aten.sin.default(x),
    "clone": lambda x, y: aten.clone.default(x),
    "cast": lambda x, y: aten.add.Tensor(aten.to.dtype(x, torch.float64), y),
    "where": lambda x, y: aten.where.self(aten.gt.Scalar(y, 0), x, y),
    "contiguous": lambda x, y: aten.contiguous.default(aten.sin.default(x)),
    "cat": lambda x, y: aten.cat.default([aten.sin.default(x), x], 1),
}


class _Operand:
    """An input's spec, and the views that turn it into an operand of the wanted sizes."""

    def __init__(self, rng, sizes):
        rank = len(sizes)
        self.style = rng.choice(("plain", "permuted", "permuted", "channels", "sliced", "expanded"))
        self.order = list(range(rank))
        if self.style == "channels" and rank > 2:
            self.order = [0, *self.order[2:], 1]
        elif self.style != "plain" and rng.random() < 0.8:
            rng.shuffle(self.order)
        self.dim = rng.randrange(rank)
        stored = list(sizes)
        if self.style == "sliced":
            stored[self.dim] = f"2*{sizes[self.dim]}"
        self.spec = f"[{', '.join(stored[dim] for dim in self.order)}]"
        if self.style == "plain" and rank < 4 and rng.random() < 0.3:
            self.spec += "@any"

    def __call__(self, x):
        x = aten.permute.default(x, [self.order.index(dim) for dim in range(len(self.order))])
        if self.style == "sliced":
            return aten.slice.Tensor(x, self.dim, 0, None, 2)
        if self.style == "expanded":
            return aten.expand_as.default(aten.slice.Tensor(x, self.dim, 0, 1), x)
        return x

    def __repr__(self):
        return f"{self.spec} in order {self.order}, {self.style} at dim {self.dim}"


def stride_problems(seed, points=24):
    """A description of one random case, and how its strides differ from eager's."""
    rng = random.Random(seed)
    sizes = rng.sample(_SIZES, rng.choice((2, 3, 3, 4, 4)))
    other = [size if rng.random() < 0.8 else "1" for size in sizes][rng.choice((0, 0, 0, 1)) :]
    first, second, step = _Operand(rng, sizes), _Operand(rng, other), rng.choice(list(_STEPS))

    def function(x, y):
        return _STEPS[step](first(x), second(y))

    analysis = analyze_function(function, first.spec, second.spec)
    case = f"seed {seed}: {step} of {first} and {second}"
    for point in grid(analysis, (0, 1, 1, 1, 2, 2, 2, 3, 3, 4), points):
        if problems := disagreements(analysis, point, every_stride=True):
            return case, [f"at {point}: {problem}" for problem in problems]
    return case, []
