"""Tracks integers as linear combinations of unknown integers, so that `a + (b - a)` is found to be `b`.

A linear form equals its element modulo the range of the type. Floats have no forms, because their rounding errors do
not cancel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hlo_viz.values.ranges import Ranges, between, limits

MOST_FORMS = 64
"""Only arrays of up to this many elements have forms. That is enough for sizes and indices."""
_MOST_TERMS = 16


@dataclass(frozen=True, slots=True, eq=False)
class Atom:
    """One unknown integer, with its bounds."""

    low: int
    high: int


@dataclass(frozen=True, slots=True, eq=False)
class LinearForm:
    """A constant plus a weighted sum of atoms."""

    constant: int
    terms: dict[Atom, int]

    def __add__(self, other: LinearForm) -> LinearForm:
        if not other.terms:
            return LinearForm(self.constant + other.constant, self.terms)
        terms = {atom: self.terms.get(atom, 0) + other.terms.get(atom, 0) for atom in self.terms | other.terms}
        return LinearForm(self.constant + other.constant, {atom: weight for atom, weight in terms.items() if weight})

    def __neg__(self) -> LinearForm:
        return self.scaled(-1)

    def __sub__(self, other: LinearForm) -> LinearForm:
        return self + -other

    def __mul__(self, other: LinearForm) -> LinearForm | None:
        if self.terms and other.terms:
            return None
        return self.scaled(other.constant) if self.terms else other.scaled(self.constant)

    def scaled(self, by: int) -> LinearForm:
        return LinearForm(self.constant * by, {atom: weight * by for atom, weight in self.terms.items() if by})

    @property
    def ends(self) -> tuple[int, int]:
        low = high = self.constant
        for atom, weight in self.terms.items():
            low += weight * (atom.low if weight > 0 else atom.high)
            high += weight * (atom.high if weight > 0 else atom.low)
        return low, high


_OPERATIONS: dict[str, Callable[..., LinearForm | None]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "negate": operator.neg,
    "subtract": operator.sub,
}


def with_forms(ranges: Ranges) -> Ranges:
    """Gives each unknown element of a small integer array its own atom, unless the array already has forms."""
    if ranges.forms is not None or ranges.sizes or ranges.type.kind not in ("signed", "unsigned"):
        return ranges
    if ranges.known.all() or (ranges.type.size or 0) > MOST_FORMS:
        return ranges
    ends = (np.broadcast_to(end, ranges.shape) for end in (ranges.low, ranges.high))
    return replace(ranges, forms=_each(_atom, *ends))


def forms_of(operands: Sequence[Ranges]) -> list[np.ndarray] | None:
    """Returns the forms of every operand, or None if none has any or one cannot be given any.

    An operand without forms is given constant ones if it is small and fully known.
    """
    if all(operand.forms is None for operand in operands):
        return None
    if any(each.forms is None and not (each.known.all() and each.low.size <= MOST_FORMS) for each in operands):
        return None
    return [_each(_atom, each.low, each.low) if each.forms is None else each.forms for each in operands]


def tightened(code: str, operands: Sequence[Ranges], result: Ranges) -> Ranges:
    """Narrows the bounds of an op's result by cancelling terms in its forms, and attaches those forms."""
    forms = forms_of(operands) if code in _OPERATIONS else None
    if forms is None or np.broadcast(*forms, result.low, result.high).size > MOST_FORMS:
        return result
    least, most = limits(result.type.dtype)
    columns = np.broadcast_arrays(result.low, result.high, *forms)
    rows, narrowed = [], False
    for low, high, *arguments in zip(*(column.flat for column in columns)):
        form, low, high = _OPERATIONS[code](*arguments), int(low), int(high)
        if form is not None and (ends := form.ends)[0] >= least and ends[1] <= most:
            narrowed |= ends[0] > low or ends[1] < high
            low, high = max(low, ends[0]), min(high, ends[1])
        rows.append((low, high, form if form is not None and _is_small(form) and low != high else _atom(low, high)))
    lows, highs, new = (np.array(column, object).reshape(columns[0].shape) for column in zip(*rows))
    if narrowed:
        machine = np.uint64 if result.type.dtype == "u64" else np.int64
        result = between(result.type, lows.astype(machine), highs.astype(machine), result.bounded)
    return replace(result, forms=new)


def _is_small(form: LinearForm) -> bool:
    weights = (form.constant, *form.terms.values())
    return len(form.terms) <= _MOST_TERMS and all(weight.bit_length() <= 128 for weight in weights)


def _atom(low: int, high: int) -> LinearForm:
    low, high = int(low), int(high)
    return LinearForm(low, {}) if low == high else LinearForm(0, {Atom(low, high): 1})


def _each(function: Callable[..., LinearForm], *arrays: np.ndarray) -> np.ndarray:
    return np.array(list(map(function, *(array.flat for array in arrays))), object).reshape(arrays[0].shape)
