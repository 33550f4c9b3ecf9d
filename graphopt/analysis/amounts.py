"""Sums and maxima of amounts that depend on the sizes of a model's inputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from itertools import product

from graphopt.ir.dims import Dim, Monomial, Symbol, from_terms, symbols, terms

_MAX_CANDIDATES = 12
_MAX_TERMS = 48
_MAX_DEGREE = 8
#: Symbols nest once per strided layer at worst, and their text can double at each level.
_MAX_NESTING = 6


def total(amounts: Iterable[Dim]) -> Dim:
    """Like `sum`, but linear in the number of terms."""
    factors: Counter[Monomial] = Counter()
    for amount in amounts:
        factors.update(terms(amount))
    return from_terms(factors)


def is_determined(amount: Dim, depth: int = _MAX_NESTING) -> bool:
    """Whether the sizes of the inputs decide an amount, by a formula that can be written down."""
    return isinstance(amount, int) or all(
        symbol.kind != "unknown"
        and (depth > 0 or not symbol.args)
        and all(is_determined(arg, depth - 1) for arg in symbol.args)
        for symbol in symbols(amount)
    )


def covers(a: Dim, b: Dim) -> bool:
    """Whether a >= b for certain: with each symbol written as low + rest, no term is negative."""
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    shifted: Counter[tuple[Symbol, ...]] = Counter()
    for monomial, factor in terms(a - b).items():
        if len(monomial) > _MAX_DEGREE:
            return False
        for kept in product((False, True), repeat=len(monomial)):
            pairs = list(zip(monomial, kept, strict=True))
            lows = math.prod(int(symbol.low) for symbol, keep in pairs if not keep)
            shifted[tuple(symbol for symbol, keep in pairs if keep)] += factor * lows
    return all(factor >= 0 for factor in shifted.values())


class Maximum:
    """The greatest of some amounts, as those that no other is known to cover."""

    def __init__(self) -> None:
        #: None once they are too many or too long to be of use.
        self.candidates: list[Dim] | None = [0]

    def add(self, amount: Dim) -> None:
        if self.candidates is None or any([covers(c, amount) for c in self.candidates]):
            return
        self.candidates = [*(c for c in self.candidates if not covers(amount, c)), amount]
        if len(self.candidates) > _MAX_CANDIDATES or len(terms(amount)) > _MAX_TERMS:
            self.candidates = None

    def include(self, other: Maximum, base: Dim) -> None:
        """Add `base` plus the other maximum."""
        if other.candidates is None:
            self.candidates = None
        for amount in other.candidates or ():
            self.add(base + amount)
