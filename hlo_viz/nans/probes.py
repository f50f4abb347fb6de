"""Finds which operand element each element of an op's result depends on, without needing a rule for the op.

Arithmetic, selection and data movement preserve a NaN's payload. So the op is run on operands in which the chosen
elements are NaNs with numbered payloads, and the numbers are read from its result.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hlo_viz.interpreter import Operation
from hlo_viz.interpreter.kernels import combiner
from hlo_viz.ir.types import Tuple, flattened, nested
from hlo_viz.nans.finding import Index, index_of

NONE = np.iinfo(np.int64).max
"""The label of an element that depends on none of the chosen ones."""
LOST = NONE - 1
"""The label of a NaN that has no number: either the op dropped the payload, or it made the NaN itself."""

_QUIET = 0x7FF8 << 48
_PAYLOAD = (1 << 51) - 1
# A number this small goes in the payload's top bits, which a kernel that computes in f32 keeps.
_FEW, _F32_SHIFT = 1 << 20, 29
_HARMLESS = 0.5

Masks = Sequence[np.ndarray | None]


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def probe(op: Operation, operands: Sequence[Any], chosen: Masks, labels: Masks) -> list[np.ndarray]:
    """For each array of the result, the label of a chosen operand element that each element depends on.

    `chosen` and `labels` have an entry for each flat operand. NaNs that are not chosen are replaced by a number.
    """
    extreme = combiner(op.program, op.instr) if op.code in ("reduce", "reduce-window") else op.code
    if op.is_numpy and extreme in ("maximum", "minimum"):
        return [_least_label(op, operands, chosen, labels, -1 if extreme == "maximum" else 1)]
    picked = [np.zeros(0, np.int64) if mask is None or of is None else of[mask] for mask, of in zip(chosen, labels)]
    table = np.concatenate([*picked, [LOST, NONE]])
    count = len(table) - 2
    shift = _F32_SHIFT if count < _FEW and not op.exchange else 0
    # The devices share no table, so a collective's payloads are the labels themselves.
    numbers = table[:count] if op.exchange else np.arange(count)
    # The lowest bit is set, so that a payload that was cut short is not misread.
    nans = ((numbers * 2 + 1) << shift | _QUIET).view(np.float64)
    arrays = []
    for array, mask, part in zip(flattened(operands), chosen, np.split(nans, np.cumsum(list(map(len, picked))))):
        if is_float(array) and ((is_nan := np.isnan(array)).any() or part.size):
            array = np.where(is_nan, _HARMLESS, array)
            if part.size:
                array.real[mask] = part
                if array.dtype.kind == "c":
                    array.imag[mask] = part
        arrays.append(array)

    def read(array: np.ndarray) -> np.ndarray:
        if array.dtype.kind == "c":
            return np.asarray(np.minimum(read(array.real), read(array.imag)))
        if array.dtype.kind != "f":
            return np.broadcast_to(NONE, array.shape)
        number = (array.view(np.int64) & _PAYLOAD) >> shift
        found = number >> 1 if op.exchange else table[np.minimum(number >> 1, count)]
        return np.where(np.isnan(array), np.where(number & 1, found, LOST), NONE)

    signature = Tuple(tuple(map(op.program.type_of, op.program.inputs(op.instr))))
    return [read(np.asarray(array)) for array in flattened(op(*nested(signature, iter(arrays))))]


def _least_label(op: Operation, operands: Sequence[Any], chosen: Masks, labels: Masks, sign: int) -> np.ndarray:
    """numpy's maximum and minimum drop payloads, but they can compare the labels themselves."""
    numbers = (
        np.full(array.shape, np.inf) if mask is None or of is None else np.where(mask, of, np.inf)
        for array, mask, of in zip(operands, chosen, labels)
    )
    least = sign * op(*(np.asarray(sign * each) for each in numbers))
    return np.where(np.isinf(least), NONE, np.asarray(least).astype(np.int64))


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
