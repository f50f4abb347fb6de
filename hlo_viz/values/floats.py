"""Interval arithmetic on floats. Bounds are rounded outwards, and are dropped wherever the result could be NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz import ops
from hlo_viz.ir.types import Tensor
from hlo_viz.ops.definition import Trait
from hlo_viz.values.integers import Interval, corners, magnitude, maximum, minimum
from hlo_viz.values.ranges import Ranges, between, coarse_if_large
from hlo_viz.xla import dispatch

IEEE = ("bf16", "f16", "f32", "f64")
"""The types that get bounds. The narrower ones differ in whether they have infinities and in how they saturate."""

_MOST_FLOATS = 1 << 20
_APPROXIMATION_ERROR = 2.0**-17
_GPU_ERROR = 2.0**-22  # Two units in the last place of an f32.


def intervals(operands: Sequence[Ranges]) -> list[Interval]:
    """Returns the operands' bounds as doubles, with NaN for no bound. A large operand gets one interval in all."""
    operands = coarse_if_large(operands, _MOST_FLOATS)
    rank = max(len(operand.shape) for operand in operands)

    def wide(operand: Ranges, array: np.ndarray) -> np.ndarray:
        array = np.where(operand.bounded, array.astype(np.float64), np.nan)
        return array.reshape((1,) * (1 + rank - array.ndim) + array.shape)

    return [_allowing_flush(Interval(wide(each, each.low), wide(each, each.high)), each.type) for each in operands]


def to_ranges(type_: Tensor, x: Interval) -> Ranges:
    """Rounds an interval outwards to the given type."""
    x = _allowing_flush(x, type_)
    dtype = type_.numpy_dtype
    low, high = x.low.astype(dtype), x.high.astype(dtype)
    low = np.where(low.astype(np.float64) > x.low, np.nextafter(low, np.array(-np.inf, dtype)), low)
    high = np.where(high.astype(np.float64) < x.high, np.nextafter(high, np.array(np.inf, dtype)), high)
    bounded = ~(np.isnan(x.low) | np.isnan(x.high))
    return between(type_, low[0, ...], high[0, ...], bounded[0, ...])


def bounds(code: str, operands: Sequence[Ranges], type_: Tensor) -> Ranges | None:
    if not all(each.dtype in IEEE for each in (type_, *(operand.type for operand in operands))):
        return None
    if code not in _RULES or not all(operand.bounded.any() for operand in operands):
        return None
    low, high = _RULES[code](*intervals(operands))
    row = ops.BY_OPCODE[code]
    if not row.has(Trait.APPROXIMATE):
        if row.has(Trait.APPROXIMATE_ON_GPU) and type_.dtype != "f64" and dispatch.runs_on_gpu():
            low, high = (end * (1 + side * np.sign(end) * _GPU_ERROR) for side, end in ((-1, low), (1, high)))
        return to_ranges(type_, Interval(low, high))
    floor = 0 if code in _NEVER_NEGATIVE else -np.inf
    error = max(_APPROXIMATION_ERROR, 2 * float(ml_dtypes.finfo(type_.numpy_dtype).eps))
    # An approximation may return the largest finite number in place of an infinity, so the margin starts there.
    largest = float(ml_dtypes.finfo(type_.numpy_dtype).max)
    low, high = np.minimum(low, largest), np.maximum(high, -largest)
    return to_ranges(type_, Interval(np.maximum(low - (abs(low) + 1) * error, floor), high + (abs(high) + 1) * error))


def total(x: Interval, count: int, type_: Tensor, add: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """Returns bounds on a sum of `count` terms that hold for any order of addition."""
    info = ml_dtypes.finfo(type_.numpy_dtype)
    relative = count * float(info.eps)
    magnitudes = add(magnitude(x).high)
    error = np.where(
        (relative < 0.5) & (2 * magnitudes < float(info.max)),
        2 * relative * magnitudes + count * float(info.tiny),
        np.nan,
    )
    return Interval(add(x.low) - error, add(x.high) + error)


def _allowing_flush(x: Interval, type_: Tensor) -> Interval:
    """Widens subnormal bounds to zero, because XLA may flush a subnormal operand or result to zero."""
    tiny = float(ml_dtypes.finfo(type_.numpy_dtype).tiny)
    return Interval(
        np.where((x.low > 0) & (x.low < tiny), 0, x.low), np.where((x.high < 0) & (x.high > -tiny), 0, x.high)
    )


def _unbounded_where(condition: np.ndarray, x: Interval) -> Interval:
    return Interval(np.where(condition, np.nan, x.low), np.where(condition, np.nan, x.high))


def _has_zero(x: Interval) -> Any:
    return (x.low <= 0) & (x.high >= 0)


def _has_infinity(x: Interval) -> Any:
    return ~(np.isfinite(x.low) & np.isfinite(x.high))


def _monotone(op: Callable[[Any], Any]) -> Callable[[Interval], Interval]:
    return lambda x: Interval(*(reduce(pick, map(op, x)) for pick in (np.minimum, np.maximum)))


def _multiply(a: Interval, b: Interval) -> Interval:
    return _unbounded_where(
        (_has_zero(a) & _has_infinity(b)) | (_has_zero(b) & _has_infinity(a)), corners(np.multiply, a, b)
    )


def _sine_or_cosine(x: Interval) -> Interval:
    return _unbounded_where(_has_infinity(x), Interval(-1.0, 1.0))


_RULES: dict[str, Callable[..., Interval]] = {
    "abs": magnitude,
    "add": partial(corners, np.add),
    "ceil": _monotone(np.ceil),
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "divide": lambda a, b: _unbounded_where(_has_zero(b), corners(np.divide, a, b)),
    "floor": _monotone(np.floor),
    "maximum": maximum,
    "minimum": minimum,
    "multiply": _multiply,
    "negate": _monotone(np.negative),
    "round-nearest-afz": lambda x: Interval(np.floor(x.low), np.ceil(x.high)),
    "round-nearest-even": _monotone(np.rint),
    "sign": _monotone(np.sign),
    "subtract": partial(corners, np.subtract),
    "cbrt": _monotone(np.cbrt),
    "cosine": _sine_or_cosine,
    "exponential": _monotone(np.exp),
    "exponential-minus-one": _monotone(np.expm1),
    "log": _monotone(np.log),
    "log-plus-one": _monotone(np.log1p),
    "logistic": _monotone(lambda x: 1 / (1 + np.exp(-x))),
    "power": lambda a, b: _unbounded_where(~(a.low > 0) | _has_infinity(b), corners(np.power, a, b)),
    "rsqrt": lambda x: _unbounded_where(x.low <= 0, _monotone(lambda end: end**-0.5)(x)),
    "sine": _sine_or_cosine,
    "sqrt": _monotone(np.sqrt),
    "tanh": _monotone(np.tanh),
}
_NEVER_NEGATIVE = frozenset({"exponential", "logistic", "power", "rsqrt", "sqrt"})
"""The functions for which XLA's approximations never return a negative number."""
