"""Finds the products that make one element of a dot or a convolution NaN."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from hlo_viz.interpreter import Operation
from hlo_viz.nans.finding import Index
from hlo_viz.nans.tracking import index_of

Factors = tuple[Index, Index]
"""An element of each operand."""


def products_at_fault(op: Operation, left: np.ndarray, right: np.ndarray, at: Index) -> list[Factors]:
    """A product of zero and an infinity, or else a product of each sign that has an infinite factor."""
    is_left_infinite, is_right_infinite = np.isinf(left), np.isinf(right)

    def first(choices: Iterable[tuple[np.ndarray, np.ndarray]]) -> Factors | None:
        return next(filter(None, (_product_of(op, these, those, at) for these, those in choices)), None)

    def with_sign(sign: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        for left_sign in 1, -1:
            these, those = left * left_sign > 0, right * left_sign * sign > 0
            yield these & is_left_infinite, those
            yield these, those & is_right_infinite

    if with_zero := first([(is_left_infinite, right == 0), (left == 0, is_right_infinite)]):
        return [with_zero]
    return [factors for sign in (1, -1) if (factors := first(with_sign(sign)))]


def _product_of(op: Operation, these: np.ndarray, those: np.ndarray, at: Index) -> Factors | None:
    """The first product in the element `at` that has a factor in each mask. Running the op on masks counts these."""
    candidates, partners = np.flatnonzero(these), np.asarray(those, float)

    def total(chosen: np.ndarray, right: np.ndarray) -> float:
        left = np.zeros(these.shape)
        left.flat[chosen] = 1
        return float(op(left, np.asarray(right))[at])

    if not (candidates.size and those.any() and total(candidates, partners)):
        return None
    i = bisect_left(range(candidates.size), True, key=lambda i: total(candidates[: i + 1], partners) > 0)
    partner = total(candidates[i : i + 1], partners * np.arange(those.size).reshape(those.shape))
    return index_of(candidates[i], these.shape), index_of(round(partner), those.shape)
