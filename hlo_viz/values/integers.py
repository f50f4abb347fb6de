"""Interval arithmetic on integers. Each rule computes without overflow, and the result then wraps into its type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.ir.types import Tensor
from hlo_viz.values.ranges import Ranges, between, coarse_if_large, limits, unknown

_MOST_MACHINE_INTEGERS = 1 << 20
_MOST_PYTHON_INTEGERS = 1 << 16
_OVERFLOW_INT64 = ("s64", "u32", "u64")


class Interval(NamedTuple):
    """Inclusive bounds. They have an extra leading dimension, which keeps numpy from turning them into scalars."""

    low: Any
    high: Any


@dataclass(frozen=True)
class Domain:
    """The range of an integer type."""

    least: int
    most: int

    @property
    def bits(self) -> int:
        return (self.most - self.least).bit_length()

    @property
    def signed(self) -> Domain:
        return Domain(-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1)

    @property
    def unsigned(self) -> Domain:
        return Domain(0, 2**self.bits - 1)

    def wrap(self, x: Interval) -> Interval:
        """Returns bounds on the same bit patterns, read as numbers of this domain."""
        if (x.low >= self.least).all() and (x.high <= self.most).all():
            return x
        shift = (x.low - self.least) // 2**self.bits * 2**self.bits
        return _where(
            x.high - shift <= self.most, Interval(x.low - shift, x.high - shift), _all(x, self.least, self.most)
        )


def intervals(operands: Sequence[Ranges], *, unlimited: bool = False) -> list[Interval]:
    """Returns the operands' bounds in a type that no rule overflows. A large operand gets one interval in all."""
    unlimited = unlimited or any(operand.type.dtype in _OVERFLOW_INT64 for operand in operands)
    operands = coarse_if_large(operands, _MOST_PYTHON_INTEGERS if unlimited else _MOST_MACHINE_INTEGERS)
    rank = max(len(operand.shape) for operand in operands)

    def wide(array: np.ndarray) -> np.ndarray:
        array = array.reshape((1,) * (1 + rank - array.ndim) + array.shape)
        array = array if array.dtype == np.uint64 else array.astype(np.int64)
        return array.astype(object) if unlimited else array

    return [Interval(*np.broadcast_arrays(wide(operand.low), wide(operand.high))) for operand in operands]


def to_ranges(type_: Tensor, x: Interval, bounded: Any = True) -> Ranges:
    """Wraps an interval into the given type."""
    low, high = Domain(*limits(type_.dtype)).wrap(x)
    machine = np.uint64 if type_.dtype == "u64" else np.int64
    low, high = (end.astype(machine).astype(type_.numpy_dtype)[0, ...] for end in (low, high))
    return between(type_, low, high, bounded)


def bounds(code: str, operands: Sequence[Ranges], type_: Tensor) -> Ranges | None:
    rule = _RULES.get(code)
    if rule is None or (type_.kind == "bool" and code not in _ON_BOOLEANS):
        return None
    if code in _BIJECTIONS and any(_covers_type(operand) for operand in operands):
        return unknown(type_)
    result = rule(Domain(*limits(type_.dtype)), *intervals(operands, unlimited=code == "power"))
    limiting = operands[::2] if code == "clamp" else operands
    return to_ranges(type_, result, all(operand.bounded.all() for operand in limiting))


def _covers_type(x: Ranges) -> bool:
    return x.low.size == x.high.size == 1 and (x.low.item(), x.high.item()) == limits(x.type.dtype)


def _all(like: Interval, low: int, high: int) -> Interval:
    return Interval(np.full_like(like.low, low), np.full_like(like.low, high))


def _where(condition: np.ndarray, a: Interval, b: Interval) -> Interval:
    return Interval(np.where(condition, a.low, b.low), np.where(condition, a.high, b.high))


def _union(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))


def corners(op: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    """Returns the range of an op that is monotone in each operand while the other is fixed."""
    values = [op(x, y) for x in a for y in b]
    return Interval(reduce(np.minimum, values), reduce(np.maximum, values))


def minimum(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.minimum(a.high, b.high))


def maximum(a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.low, b.low), np.maximum(a.high, b.high))


def magnitude(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def _bit_length(x: np.ndarray) -> np.ndarray:
    return np.frompyfunc(lambda number: int(number).bit_length(), 1, 1)(x).astype(x.dtype)


def _quotient(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Divides and rounds towards zero, as XLA does."""
    return np.sign(x) * np.sign(y) * (abs(x) // abs(y))


def _divide(domain: Domain, a: Interval, b: Interval) -> Interval:
    """Bounds a quotient. In XLA, a division by zero gives a result with all bits set."""
    by_negative = corners(_quotient, a, Interval(np.minimum(b.low, -1), np.minimum(b.high, -1)))
    by_positive = corners(_quotient, a, Interval(np.maximum(b.low, 1), np.maximum(b.high, 1)))
    ones = -1 if domain.least else domain.most
    by_zero = _all(by_positive, ones, ones)
    result = _where(b.low < 0, by_negative, _where(b.low > 0, by_positive, by_zero))
    result = _where((b.low <= 0) & (b.high >= 0), _union(result, by_zero), result)
    return _where(b.high > 0, _union(result, by_positive), result)


def _remainder(domain: Domain, a: Interval, b: Interval) -> Interval:
    """Bounds a remainder. It has the dividend's sign, and equals the dividend if the divisor is zero."""
    least, most = magnitude(b)
    by_zero = least == 0
    divisor = np.maximum(most, 1)
    result = Interval(np.maximum(np.minimum(a.low, 0), 1 - divisor), np.minimum(np.maximum(a.high, 0), divisor - 1))
    quotient = _quotient(a.low, divisor)
    same_quotient = (least == most) & (quotient == _quotient(a.high, divisor))
    result = _where(same_quotient, Interval(a.low - quotient * divisor, a.high - quotient * divisor), result)
    return _where((magnitude(a).high < least) | (most == 0), a, _where(by_zero, _union(result, a), result))


def _width(a: Interval, b: Interval) -> Interval:
    """Returns the range of the fewest bits that hold both operands. It also holds any bitwise op of them."""
    both = _union(a, b)
    top = np.ones_like(both.low) << _bit_length(np.maximum(both.high, -1 - both.low))
    return Interval(np.where(both.low < 0, -top, 0 * top), top - 1)


def _or_exact(op: Callable[[Any, Any], Any], a: Interval, b: Interval, otherwise: Interval) -> Interval:
    exact = op(a.low, b.low)
    return _where((a.low == a.high) & (b.low == b.high), Interval(exact, exact), otherwise)


def _and(domain: Domain, a: Interval, b: Interval) -> Interval:
    result = _width(a, b)
    for operand in (a, b):
        result = _where(operand.low >= 0, Interval(0 * result.low, np.minimum(result.high, operand.high)), result)
    return _or_exact(np.bitwise_and, a, b, result)


def _or(domain: Domain, a: Interval, b: Interval) -> Interval:
    result = _width(a, b)
    result = _where(result.low == 0, Interval(np.maximum(a.low, b.low), result.high), result)
    return _or_exact(np.bitwise_or, a, b, result)


def _shift(op: Callable[[Any, Any], Any], domain: Domain, x: Interval, by: Interval) -> Interval:
    """Bounds a shift. XLA reads the amount as unsigned, and a shift by the width or more removes every bit."""
    low, high = domain.unsigned.wrap(by)
    return corners(op, x, Interval(np.minimum(low, domain.bits), np.minimum(high, domain.bits)))


def _power(domain: Domain, a: Interval, b: Interval) -> Interval:
    is_monotone = (a.low >= 1) & (b.low >= 0) & (b.high < domain.bits)
    one = _all(a, 1, 1)
    return _where(
        is_monotone,
        corners(np.power, _where(is_monotone, a, one), _where(is_monotone, b, one)),
        _all(a, 0, 2**domain.bits),
    )


def _leading_zeros(domain: Domain, x: Interval) -> Interval:
    low, high = domain.unsigned.wrap(x)
    return Interval(domain.bits - _bit_length(high), domain.bits - _bit_length(low))


def _popcount(domain: Domain, x: Interval) -> Interval:
    low, high = domain.unsigned.wrap(x)
    return Interval(np.sign(low), _bit_length(high))


_BIJECTIONS = frozenset({"add", "negate", "not", "subtract", "xor"})
"""The ops whose result can be any integer of the type if one operand can."""
_ON_BOOLEANS = frozenset({"and", "clamp", "maximum", "minimum", "not", "or", "xor"})
_RULES: dict[str, Callable[..., Interval]] = {
    "abs": lambda domain, x: magnitude(x),
    "add": lambda domain, a, b: Interval(a.low + b.low, a.high + b.high),
    "and": _and,
    "clamp": lambda domain, low, x, high: minimum(maximum(x, low), high),
    "count-leading-zeros": _leading_zeros,
    "divide": _divide,
    "maximum": lambda domain, a, b: maximum(a, b),
    "minimum": lambda domain, a, b: minimum(a, b),
    "multiply": lambda domain, a, b: corners(np.multiply, a, b),
    "negate": lambda domain, x: Interval(-x.high, -x.low),
    "not": lambda domain, x: Interval(domain.least + domain.most - x.high, domain.least + domain.most - x.low),
    "or": _or,
    "popcnt": _popcount,
    "power": _power,
    "remainder": _remainder,
    "shift-left": lambda domain, x, by: _shift(np.left_shift, domain, Interval(*(end.astype(object) for end in x)), by),
    "shift-right-arithmetic": lambda domain, x, by: _shift(np.right_shift, domain, domain.signed.wrap(x), by),
    "shift-right-logical": lambda domain, x, by: _shift(np.right_shift, domain, domain.unsigned.wrap(x), by),
    "sign": lambda domain, x: Interval(np.sign(x.low), np.sign(x.high)),
    "subtract": lambda domain, a, b: Interval(a.low - b.high, a.high - b.low),
    "xor": lambda domain, a, b: _or_exact(np.bitwise_xor, a, b, _width(a, b)),
}
