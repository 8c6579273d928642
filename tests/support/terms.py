"""Random terms, each beside a plain Python function that computes the same thing."""

import operator

from shapeproof import solvers as s

NAMES = ("a", "b", "c")
_ARITHMETIC = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (operator.mod, operator.mod),
    (s.minimum, min),
    (s.maximum, max),
]
_COMPARISONS = [
    (s.eq, operator.eq),
    (s.ne, operator.ne),
    (s.lt, operator.lt),
    (s.le, operator.le),
    (s.gt, operator.gt),
    (s.ge, operator.ge),
]


def _combined(ours, plain, *parts):
    return ours(*[term for term, _ in parts]), lambda p: plain(*[f(p) for _, f in parts])


def random_size(rng, depth=3):
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.35:
            value = rng.randint(-6, 8)
            return value, lambda point: value
        name = rng.choice(NAMES)
        return s.symbol(name), lambda point: point[name]
    if rng.random() < 0.1:
        parts = random_condition(rng, 0, depth - 1), *[random_size(rng, depth - 1) for _ in "xy"]
        return _combined(s.ite, lambda c, x, y: x if c else y, *parts)
    ours, plain = rng.choice(_ARITHMETIC)
    left, right = random_size(rng, depth - 1), random_size(rng, depth - 1)
    if plain in (operator.floordiv, operator.mod) and (right[0] == 0 or rng.random() < 0.7):
        divisor = rng.choice([-4, -3, -2, -1, 1, 2, 2, 3, 4, 6, 8])
        right = divisor, lambda point: divisor
    return _combined(ours, plain, left, right)


def random_condition(rng, depth=2, size_depth=2):
    if depth == 0 or rng.random() < 0.3:
        sides = [random_size(rng, rng.randint(0, size_depth)) for _ in "xy"]
        return _combined(*rng.choice(_COMPARISONS), *sides)
    parts = [random_condition(rng, depth - 1, size_depth) for _ in range(3)]
    return rng.choice(
        [
            lambda: _combined(s.all_of, lambda *v: all(v), *parts[: rng.randint(2, 3)]),
            lambda: _combined(s.any_of, lambda *v: any(v), *parts[: rng.randint(2, 3)]),
            lambda: _combined(s.not_, operator.not_, parts[0]),
            lambda: _combined(s.select, lambda c, x, y: x if c else y, *parts),
        ]
    )()


def defined_values(plain, points):
    """`(point, value)` for each point at which no divisor is zero."""
    for point in points:
        try:
            yield point, plain(point)
        except ZeroDivisionError:
            continue


def random_points(rng, count=40, low=-9):
    return [{name: rng.randint(low, 14) for name in NAMES} for _ in range(count)]
