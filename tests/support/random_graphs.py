"""Random ATen programs over symbolic sizes, as Python source.

A step is a function from a `Builder` to the source of one call, filed with `@step(weight)`. Each
call is tried on real tensors at one point, and kept if it runs, so most programs run somewhere.
To add a family, file its steps in another module and pass them to `random_program`.
"""

import operator
import random
import warnings
from dataclasses import dataclass

import torch

NAMESPACE = {"aten": torch.ops.aten, "torch": torch, "operator": operator}
SYMBOLS = ("n", "m", "k")
INPUTS = ("x", "y", "z")
_MAX_ELEMENTS = 3000


class NoOperandError(Exception):
    """The program has no value yet that suits the step."""


@dataclass
class Program:
    specs: dict[str, str]
    lines: list[str]
    home: dict[str, int]  # The point at which it was built.

    @property
    def source(self):
        result = self.lines[-1].partition(" = ")[0] if self.lines else "None"
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {result}"])
        return f"def program({', '.join(self.specs)}):\n{body}"

    @property
    def function(self):
        scope = dict(NAMESPACE)
        exec(self.source, scope)
        return scope["program"]


class Builder:
    """The values made so far, by name, and random choices among them."""

    def __init__(self, rng):
        self.rng = rng
        self.values = {}
        # Half of the programs work mostly on what they make from sizes, such as indices.
        self.avoids_inputs = rng.random() < 0.5

    def pick(self, *options):
        return self.rng.choice(options)

    def tensor(self, test=None, ndim=None):
        """A tensor's name; later ones are likelier, which makes chains."""
        names = [
            name
            for name, value in self.values.items()
            if isinstance(value, torch.Tensor)
            and (test is None or test(value))
            and (ndim is None or value.dim() in ndim)
        ]
        if not names:
            raise NoOperandError
        if self.avoids_inputs and self.rng.random() < 0.85:
            names = [name for name in names if name not in INPUTS] or names
        return names[max(self.rng.randrange(len(names)) for _ in range(2))]

    def floats(self, ndim=None):
        return self.tensor(lambda t: t.is_floating_point(), ndim)

    def integers(self, ndim=None):
        return self.tensor(lambda t: not t.is_floating_point() and t.dtype != torch.bool, ndim)

    def indices(self, ndim=None):
        return self.tensor(lambda t: t.dtype == torch.int64, ndim)

    def mask(self, ndim=None):
        return self.tensor(lambda t: t.dtype == torch.bool, ndim)

    def like(self, name):
        """A tensor with the same rank and dtype."""
        own = self.values[name]
        return self.tensor(lambda t: t.dtype == own.dtype, [own.dim()])

    def ndim(self, name):
        return self.values[name].dim()

    def dim(self, name, extra=0):
        count = max(self.ndim(name) + extra, 1)
        return self.rng.randrange(-count, count)

    def size_of(self, name, dim):
        return f"aten.sym_size.int({name}, {dim % self.ndim(name)})"

    def sizes_of(self, name):
        return [self.size_of(name, dim) for dim in range(self.ndim(name))]

    def size(self):
        """An expression over the sizes of some tensor, or over a number taken out of one."""
        numbers = [name for name, value in self.values.items() if type(value) is int]
        if numbers and self.rng.random() < 0.3:
            return self.pick(*numbers)
        name = self.tensor(ndim=range(1, 9))
        size = self.size_of(name, self.dim(name))
        return self.pick(*["{}"] * 6, "({} + 1)", "({} - 1)", "({} // 2)", "({} * 2)").format(size)

    def number(self, low=-3, high=5):
        return self.size() if self.rng.random() < 0.3 else self.rng.randint(low, high)


def listed(items):
    return f"[{', '.join(map(str, items))}]"


def step_table():
    """An empty list of steps, and the decorator that files a step in it with a weight."""
    steps = []

    def step(weight):
        def file(function):
            steps.extend([function] * weight)
            return function

        return file

    return steps, step


def _random_input(rng, home):
    dtype = rng.choice(["float32"] * 5 + ["int64", "bool"])
    ndim = rng.choice([1, 1, 2, 2, 2, 3, 3, 4])
    dims = [rng.choice([*SYMBOLS[:2] * 2, SYMBOLS[2], "1", "2", "3", "6"]) for _ in range(ndim)]
    sizes = [home[dim] if dim in home else int(dim) for dim in dims]
    real = (torch.rand(sizes) + 0.5 if dtype == "float32" else torch.zeros(sizes)).to(
        getattr(torch, dtype)
    )
    spec, chance = f"{dtype}{listed(dims)}", rng.random()
    if ndim == 4 and chance < 0.5:
        return f"{spec}@channels_last", real.contiguous(memory_format=torch.channels_last)
    if ndim == 2 and chance < 0.15:
        return f"{spec}@strides(1, {dims[0]})", real.t().contiguous().t()
    return (f"{spec}@any" if ndim < 3 and chance > 0.92 else spec), real


def _try(builder, call):
    """The call's result at the home point, or None if it raises or is of no use."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = eval(call, {**NAMESPACE, **builder.values})
    except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
        return None
    if not isinstance(value, torch.Tensor):
        return value
    # Eager lets `expand` make a negative size beside an empty dim, which nothing can use.
    usable = value.numel() <= _MAX_ELEMENTS and value.dim() <= 5 and min((0, *value.shape)) == 0
    return value if usable else None


def random_program(seed, steps, length=(3, 12)):
    """The first of the steps must make a tensor from sizes."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    builder = Builder(rng)
    program = Program({}, [], {name: rng.choice([2, 3, 4, 4, 6]) for name in SYMBOLS})
    for name in INPUTS[: rng.randint(1, 3)]:
        program.specs[name], builder.values[name] = _random_input(rng, program.home)
    wanted = rng.randint(*length)
    for _ in range(wanted * 20):
        try:
            opening = builder.avoids_inputs and not program.lines
            call = (steps[0] if opening else rng.choice(steps))(builder)
        except NoOperandError:
            continue
        value = _try(builder, call)
        if value is not None:
            name = f"v{len(program.lines)}"
            builder.values[name] = value
            program.lines.append(f"{name} = {call}")
        if len(program.lines) == wanted:
            break
    return program
