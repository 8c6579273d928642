"""Terms as z3 formulas. Importing this module imports z3."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

import z3

from .cond import Junction, Literal
from .expr import Atom, Expr, Term
from .functions import Function


class Translator:
    """Translates into one z3 context, which one thread at a time may use."""

    z3 = z3

    def __init__(self, context: Any = None) -> None:
        self.context = context or z3.Context()
        self.axioms: list[Any] = []  # Must be asserted beside whatever was translated.
        self._done: dict[Term, Any] = {}
        self._functions: dict[Function, Any] = {}

    def integer(self, name: str) -> Any:
        return z3.Int(name, self.context)

    def uninterpreted(self, function: Function, args: Sequence[Any]) -> Any:
        if function not in self._functions:
            sorts = [z3.IntSort(self.context)] * (len(args) + 1)
            self._functions[function] = z3.Function(f"f!{len(self._functions)}", *sorts)
        return self._functions[function](*args)

    def __call__(self, value: bool | int | Term) -> Any:
        if isinstance(value, bool):
            return z3.BoolVal(value, self.context)
        if isinstance(value, int):
            return z3.IntVal(value, self.context)
        if value not in self._done:
            self._done[value] = self._translate(value)
        return self._done[value]

    def _translate(self, term: Term) -> Any:
        if isinstance(term, Expr):
            summands = [self(term.const)] if term.const else []
            for monomial, coefficient in term.terms:
                factors = [self(coefficient)] * (coefficient != 1) + [self(f) for f in monomial]
                summands.append(z3.Product(factors) if len(factors) > 1 else factors[0])
            return z3.Sum(summands) if len(summands) > 1 else summands[0]
        if isinstance(term, Literal):
            return self._membership(term)
        if isinstance(term, Junction):
            return (z3.And if term.conjunctive else z3.Or)([self(part) for part in term.parts])
        assert isinstance(term, Atom)
        return self._atom(term)

    def _membership(self, term: Literal) -> Any:
        value = self(term.poly)
        options = []
        for low, high in term.spans:
            if low == high:
                options.append(value == low)
            elif low == -inf or high == inf:
                options.append(value <= high if low == -inf else value >= low)
            else:
                options.append(z3.And(value >= low, value <= high))
        return z3.Or(options) if len(options) > 1 else options[0]

    def _atom(self, factor: Atom) -> Any:
        kind, args = factor.kind, factor.args
        if kind == "symbol":
            return self.integer(args[0])
        if kind == "call":
            return args[0].to_z3(self, [self(arg) for arg in args[1:]])
        if kind == "ite":
            return z3.If(*map(self, args))
        left, right = map(self, args)
        if kind in ("min", "max"):
            return z3.If(left <= right if kind == "min" else left >= right, left, right)
        if isinstance(args[1], int):
            return left / right
        # z3's division is Euclidean; Python's is floored. They differ for a negative divisor.
        if kind == "div":
            return z3.If(right > 0, left / right, -left / -right)
        return z3.If(right > 0, left % right, -(-left % -right))
