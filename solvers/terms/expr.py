"""Interned integer expressions in a normal form: sums of products of atoms.

Constants stay plain `int`. Equal normal forms are one object, so `a == b` means "spelled alike"
and never "equal for all sizes"; `cond.eq` asks the second question. Every rewrite here holds for
all integers, negative ones too, wherever no divisor is zero.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, singledispatch
from math import gcd
from operator import attrgetter, itemgetter
from typing import Any, NoReturn, TypeAlias, TypeVar, cast
from weakref import ref

from ...errors import LimitError
from .clock import check_time, limits_in_force

MAX_DEPTH = 120
MAX_WEIGHT = 200_000
MAX_PRODUCT_TERMS = 20_000
PLAIN_DEPTH = 2  # That of a polynomial in bare symbols.

_TOO_COMPLEX = "an expression is nested too deeply or has too many terms"
_NO_SYMBOLS: frozenset[str] = frozenset()
# Swept by hand: a WeakValueDictionary doubles the cost of making a term.
_table: dict[Hashable, ref[Any]] = {}
_SMALLEST_SWEEP = 1 << 15
_sweep_at = _SMALLEST_SWEEP
_table_lock = threading.Lock()
_cache_resets: list[Callable[[], None]] = []
_F = TypeVar("_F", bound=Callable[..., Any])
_I = TypeVar("_I")
_T = TypeVar("_T", bound="Term")


class TooComplexError(LimitError):
    """An expression grew past the limits on depth or size."""


def cached(function: _F) -> _F:
    """Memoise a pure function of terms, in a cache that `clear_caches` empties.

    Entries are evicted, so this gives no identity. They outlive the analysis, so neither an
    argument nor a result may hold on to an object of the user's.
    """
    wrapper = lru_cache(maxsize=1 << 14, typed=True)(function)  # 1, 1.0 and True hash alike.
    _cache_resets.append(wrapper.cache_clear)
    return cast(_F, wrapper)


def clear_caches() -> None:
    """Forget everything that earlier analyses worked out."""
    for reset in _cache_resets:
        reset()
    with _table_lock:
        _sweep()


@singledispatch
def spelled(term: object) -> str:
    """How a term prints. `syntax.printing` implements this."""
    return object.__repr__(term)


class Term:
    """What atoms, expressions and conditions share."""

    __slots__ = ("__weakref__", "depth", "order", "symbols", "weight")
    depth: int
    order: int  # A structural hash: sorting by it does not depend on history or the hash seed.
    symbols: frozenset[str]
    weight: int  # Nodes in the printed tree.

    def _wrap(self, seed: tuple[int, ...], child: Term) -> None:
        """`_measure` for a term with one child, as most are."""
        if child.depth >= MAX_DEPTH or child.weight >= MAX_WEIGHT:
            raise TooComplexError(_TOO_COMPLEX)
        self.depth, self.weight, self.symbols = child.depth + 1, child.weight + 1, child.symbols
        self.order = hash((*seed, child.order))

    def _measure(self, seed: list[int], children: Sequence[Term]) -> None:
        depth, weight, symbols, new = 0, 1, _NO_SYMBOLS, []
        for child in children:
            if child.depth > depth:
                depth = child.depth
            if symbols <= child.symbols:
                symbols = child.symbols
            elif not child.symbols <= symbols:
                new.append(child.symbols)
            weight += child.weight
            seed.append(child.order)
        if depth >= MAX_DEPTH or weight > MAX_WEIGHT:
            raise TooComplexError(_TOO_COMPLEX)
        self.depth, self.weight = depth + 1, weight
        self.symbols = symbols.union(*new) if new else symbols
        self.order = hash(tuple(seed))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`{self}` is symbolic: it has no truth value until it is decided")

    def __repr__(self) -> str:
        return spelled(self)

    def __copy__(self: _T) -> _T:
        return self

    def __deepcopy__(self: _T, memo: object) -> _T:
        return self


def interned(kind: Callable[..., _I], *fields: Any) -> _I:
    """Return the one object of this kind with these fields, for as long as anything holds it."""
    reference = _table.get(fields)
    if reference is None or (term := reference()) is None:
        if limits_in_force:
            check_time()
        fresh = kind(*fields)
        mine = ref(fresh)
        if _table.setdefault(fields, mine) is mine and len(_table) <= _sweep_at:
            return fresh  # Adding a new key is atomic. Replacing a dead one is not.
        with _table_lock:
            term = _table.setdefault(fields, mine)()
            if term is None:
                term, _table[fields] = fresh, mine
            if len(_table) > _sweep_at:
                _sweep()
    return term


def _sweep() -> None:
    """Drop the entries of dead terms, newest first, since a key keeps its parts alive."""
    global _sweep_at
    keys = list(_table)
    while keys:
        key = keys.pop()
        if _table[key]() is None:
            del _table[key]
    _sweep_at = max(4 * len(_table), _SMALLEST_SWEEP)


def _literal_order(value: object) -> int:
    return (
        2 * value if isinstance(value, int) else zlib.crc32(str(value).encode("utf-8", "replace"))
    )


class Atom(Term):
    """A factor that sums and products cannot express.

    Kinds and their arguments: `symbol` (name), `div` and `mod` (a, b), `min` and `max` (a, b),
    `ite` (condition, a, b), `call` (a `functions.Function`, then its arguments).
    """

    __slots__ = ("args", "kind")

    def __init__(self, kind: str, args: tuple[Any, ...]) -> None:
        self.kind, self.args = kind, args
        seed, children = [_literal_order(kind)], []
        for arg in args:
            if isinstance(arg, Term):
                children.append(arg)
                seed.append(-7)
            else:
                seed.append(2 * arg if type(arg) is int else _literal_order(arg))
        self._measure(seed, children)
        if kind == "symbol":
            self.symbols = frozenset(args)

    def __reduce__(self) -> tuple[Any, ...]:
        return interned, (Atom, self.kind, self.args)


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Expr(Term):
    """`const + sum(coefficient * product(monomial))`, with at least one monomial."""

    __slots__ = ("atom", "const", "name", "terms")

    def __init__(self, terms: Terms, const: int) -> None:
        self.terms, self.const = terms, const
        self.atom: Atom | None = None  # Set if it is one atom and nothing else,
        self.name: str | None = None  # and this too if that is a symbol.
        monomial, coefficient = terms[0]
        # Numbers are doubled in a seed, because -1 and -2 hash alike.
        if len(terms) == 1 == len(monomial):
            self._wrap((2 * const, 2 * coefficient, 1), monomial[0])
            if coefficient == 1 and not const:
                self.atom = alone = monomial[0]
                self.name = alone.args[0] if alone.kind == "symbol" else None
            return
        seed = [2 * const]
        factors: list[Atom] = []
        for monomial, coefficient in terms:
            seed += (2 * coefficient, len(monomial))
            factors += monomial
        self._measure(seed, factors)

    def __reduce__(self) -> tuple[Any, ...]:
        return interned, (Expr, self.terms, self.const)

    def __add__(self, other: Size) -> Size:
        return _add(self, other, 1) if isinstance(other, _SIZES) else NotImplemented

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        return _add(self, other, -1) if isinstance(other, _SIZES) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __neg__(self) -> Size:
        return _scale(self, -1)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            return self if other == 1 else _scale(self, other)
        return _multiply(self, other) if isinstance(other, Expr) else NotImplemented

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return mod(self, other)

    def __rmod__(self, other: Size) -> Size:
        return mod(other, self)


Size: TypeAlias = int | Expr
_SIZES = (int, Expr)
by_order = attrgetter("order")
_coefficient = itemgetter(1)


@cached
def from_atom(factor: Atom) -> Expr:
    return interned(Expr, (((factor,), 1),), 0)


def atom(kind: str, *args: Any) -> Expr:
    """Wrap a new atom, with no rewriting."""
    return from_atom(interned(Atom, kind, args))


@cached
def symbol(name: str) -> Expr:
    return atom("symbol", name)


def symbol_name(value: object) -> str | None:
    """The name of a bare symbol, else None."""
    return value.name if type(value) is Expr else None


def symbols_of(value: object) -> frozenset[str]:
    return value.symbols if isinstance(value, Term) else _NO_SYMBOLS


def _term_order(term: tuple[Monomial, int]) -> tuple[int, list[int]]:
    # Graded lexicographic order, which polynomial division relies on.
    return -len(term[0]), list(map(by_order, term[0]))


def polynomial(coefficients: dict[Monomial, int], const: int = 0) -> Size:
    terms = list(filter(_coefficient, coefficients.items()))
    if not terms:
        return const
    if len(terms) > 1:
        terms.sort(key=_term_order)
    return interned(Expr, tuple(terms), const)


@cached
def _add(left: Expr, right: Size, sign: int) -> Size:
    if isinstance(right, int):
        return interned(Expr, left.terms, left.const + sign * right) if right else left
    coefficients = dict(left.terms)
    for monomial, coefficient in right.terms:
        coefficients[monomial] = coefficients.get(monomial, 0) + sign * coefficient
    return polynomial(coefficients, left.const + sign * right.const)


@cached
def _scale(value: Expr, factor: int) -> Size:
    if factor == 0:
        return 0
    if len(value.terms) == 1:
        ((monomial, coefficient),) = value.terms
        return interned(Expr, ((monomial, coefficient * factor),), value.const * factor)
    return interned(Expr, tuple([(m, c * factor) for m, c in value.terms]), value.const * factor)


def _with_constant(value: Size) -> Terms:
    if isinstance(value, int):
        return (((), value),) if value else ()
    return (*value.terms, ((), value.const)) if value.const else value.terms


def _join(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right, key=by_order)) if left and right else left or right


@cached
def _multiply(left: Expr, right: Expr) -> Size:
    if len(left.terms) * len(right.terms) > MAX_PRODUCT_TERMS:
        raise TooComplexError("a product of sums has too many terms")
    if len(left.terms) == len(right.terms) == 1 and left.const == right.const == 0:
        ((first, a),), ((second, b),) = left.terms, right.terms
        return interned(Expr, ((_join(first, second), a * b),), 0)
    coefficients: dict[Monomial, int] = {}
    for first, a in _with_constant(left):
        for second, b in _with_constant(right):
            monomial = _join(first, second)
            coefficients[monomial] = coefficients.get(monomial, 0) + a * b
    const = coefficients.pop((), 0)
    return polynomial(coefficients, const)


def total(values: Iterable[Size]) -> Size:
    """The sum of many values, in linear time."""
    coefficients: dict[Monomial, int] = {}
    const = 0
    for value in values:
        if isinstance(value, int):
            const += value
            continue
        const += value.const
        for monomial, coefficient in value.terms:
            coefficients[monomial] = coefficients.get(monomial, 0) + coefficient
    return polynomial(coefficients, const)


def product(values: Iterable[Size]) -> Size:
    const = 1
    symbolic: Size = 1
    for value in values:
        if isinstance(value, int):
            const *= value
        else:
            symbolic = value if isinstance(symbolic, int) else value * symbolic
    return symbolic if const == 1 else symbolic * const


def without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    """`monomial / factors`, or None if that leaves a remainder."""
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


@cached
def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """The polynomial `q` with `q * divisor == dividend`, or None if there is none."""
    divisor_terms = _with_constant(divisor)
    if not divisor_terms:
        return None
    lead, lead_coefficient = divisor_terms[0]
    rest = dict(_with_constant(dividend))
    quotient: dict[Monomial, int] = {}
    while rest:
        monomial, coefficient = min(rest.items(), key=_term_order)
        factor = without(monomial, lead)
        if factor is None or coefficient % lead_coefficient:
            return None
        quotient[factor] = step = coefficient // lead_coefficient
        for other, other_coefficient in divisor_terms:
            key = _join(factor, other)
            rest[key] = rest.get(key, 0) - step * other_coefficient
            if not rest[key]:
                del rest[key]
    const = quotient.pop((), 0)
    return polynomial(quotient, const)


def content(value: Size) -> int:
    """The largest integer that divides every coefficient and the constant."""
    return abs(value) if isinstance(value, int) else gcd(value.const, *[c for _, c in value.terms])


def constant_division(factor: Atom) -> tuple[Expr, int] | None:
    """The `(a, c)` of an atom `a // c` with a constant `c`, which is then at least 2."""
    if factor.kind == "div" and isinstance(factor.args[1], int):
        return factor.args[0], factor.args[1]
    return None


def _divide_one_atom(value: Expr, divisor: int) -> Size | None:
    """A short cut for `(a + c) // divisor`, which is what every strided layer asks."""
    (monomial, coefficient), *others = value.terms
    if others or coefficient != 1 or len(monomial) > 1:
        return None
    outside, const = divmod(value.const, divisor)
    if (inner := constant_division(monomial[0])) is not None:
        return floordiv(inner[0] + const * inner[1], inner[1] * divisor) + outside
    return atom("div", interned(Expr, value.terms, const), divisor) + outside


def _divide_by_constant(value: Size, divisor: int) -> Size:
    if isinstance(value, int):
        return value // divisor
    if divisor < 0:
        return floordiv(-value, -divisor)
    if (quick := _divide_one_atom(value, divisor)) is not None:
        return quick
    whole = {m: c // divisor for m, c in value.terms if c % divisor == 0}
    rest = {m: c for m, c in value.terms if c % divisor}
    outside = polynomial(whole, value.const // divisor)
    const = value.const % divisor
    if not rest:
        return outside
    common = gcd(divisor, *rest.values())
    if common > 1:
        reduced = polynomial({m: c // common for m, c in rest.items()}, const // common)
        return outside + floordiv(reduced, divisor // common)
    for monomial, coefficient in rest.items():
        inner = constant_division(monomial[0]) if len(monomial) == 1 else None
        if inner is not None and coefficient in (1, -1):
            # (a // m + r) // d == (a + m*r) // (m*d), and -(a // m) == (m - 1 - a) // m.
            others = polynomial({m: c for m, c in rest.items() if m != monomial}, const)
            numerator = inner[0] if coefficient == 1 else inner[1] - 1 - inner[0]
            return outside + floordiv(numerator + others * inner[1], inner[1] * divisor)
    inside = polynomial(rest, const)
    if next(iter(rest.values())) < 0:
        return outside - floordiv(divisor - 1 - inside, divisor)
    return outside + atom("div", inside, divisor)


def _cancel(dividend: Size, divisor: Expr) -> tuple[Size, Size, Size]:
    """Split off the constant and the atoms that divide every term of both."""
    shared = list(divisor.terms[0][0])
    for monomial, _ in _with_constant(dividend) + _with_constant(divisor):
        pool = list(monomial)
        kept = []
        for factor in shared:
            if factor in pool:
                pool.remove(factor)
                kept.append(factor)
        shared = kept
    common = product(map(from_atom, shared)) * gcd(content(dividend), content(divisor))
    left, right = exact_quotient(dividend, common), exact_quotient(divisor, common)
    assert left is not None and right is not None
    return common, left, right


@cached
def floordiv(dividend: Size, divisor: Size) -> Size:
    """Python's `//`. The caller must have ruled out a zero divisor."""
    if isinstance(divisor, int):
        if divisor == 0:
            raise ZeroDivisionError("integer division by zero")
        return dividend if divisor == 1 else _divide_by_constant(dividend, divisor)
    quotient = exact_quotient(dividend, divisor)
    if quotient is not None:
        return quotient
    common, left, right = _cancel(dividend, divisor)
    return atom("div", dividend, divisor) if common == 1 else floordiv(left, right)


@cached
def mod(dividend: Size, divisor: Size) -> Size:
    """Python's `%`. A constant modulus is spelled with `//`, so that the two cancel."""
    if isinstance(divisor, int):
        return dividend - floordiv(dividend, divisor) * divisor
    if exact_quotient(dividend, divisor) is not None:
        return 0
    common, left, right = _cancel(dividend, divisor)
    return atom("mod", dividend, divisor) if common == 1 else common * mod(left, right)


def ceildiv(dividend: Size, divisor: Size) -> Size:
    return -floordiv(-dividend, divisor)
