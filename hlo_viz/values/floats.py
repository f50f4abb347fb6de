"""Bounds on float arithmetic. They are rounded outwards, and given up wherever the result could be NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz import ops
from hlo_viz.ir.types import Tensor
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing.pieces import TooLarge
from hlo_viz.values.integers import Interval, corners, magnitude, maximum, minimum
from hlo_viz.values.ranges import Ranges, between, coarse, extent, fields

IEEE = ("bf16", "f16", "f32", "f64")
"""The narrower types lack infinities, or saturate, each in its own way."""

_MOST_FLOATS = 1 << 20
_APPROXIMATION_ERROR = 2.0**-17


def spans(operands: Sequence[Ranges]) -> list[Interval]:
    """The operands' bounds as doubles: NaN where there are none. Past a size, one bound stands for all."""
    try:
        extent(fields(*operands), _MOST_FLOATS)
    except TooLarge:
        operands = [coarse(operand) for operand in operands]
    rank = max(len(operand.shape) for operand in operands)

    def wide(operand: Ranges, array: np.ndarray) -> np.ndarray:
        array = np.where(operand.closed, array.astype(np.float64), np.nan)
        return array.reshape((1,) * (1 + rank - array.ndim) + array.shape)

    return [_flushable(Interval(wide(each, each.low), wide(each, each.high)), each.type) for each in operands]


def fitted(type_: Tensor, x: Interval) -> Ranges:
    x = _flushable(x, type_)
    dtype = type_.numpy_dtype
    low, high = x.low.astype(dtype), x.high.astype(dtype)
    low = np.where(low.astype(np.float64) > x.low, np.nextafter(low, np.array(-np.inf, dtype)), low)
    high = np.where(high.astype(np.float64) < x.high, np.nextafter(high, np.array(np.inf, dtype)), high)
    closed = ~(np.isnan(x.low) | np.isnan(x.high))
    return between(type_, low[0, ...], high[0, ...], closed[0, ...])


def bounds(code: str, operands: Sequence[Ranges], type_: Tensor) -> Ranges | None:
    if not all(each.dtype in IEEE for each in (type_, *(operand.type for operand in operands))):
        return None
    if not all(operand.closed.any() for operand in operands):
        return None
    if code not in _RULES:
        return None
    low, high = _RULES[code](*spans(operands))
    if not ops.BY_OPCODE[code].has(Trait.APPROXIMATE):
        return fitted(type_, Interval(low, high))
    floor = 0 if code in _NEVER_NEGATIVE else -np.inf
    error = max(_APPROXIMATION_ERROR, 2 * float(ml_dtypes.finfo(type_.numpy_dtype).eps))
    # An overflow may stop at the largest finite number instead, so the margin is taken from there.
    largest = float(ml_dtypes.finfo(type_.numpy_dtype).max)
    low, high = np.minimum(low, largest), np.maximum(high, -largest)
    return fitted(type_, Interval(np.maximum(low - (abs(low) + 1) * error, floor), high + (abs(high) + 1) * error))


def total(x: Interval, count: int, type_: Tensor, add: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """Bounds on a sum of `count` terms, in whatever order it is rounded."""
    info = ml_dtypes.finfo(type_.numpy_dtype)
    drift = count * float(info.eps)
    bulk = add(magnitude(x).high)
    error = np.where((drift < 0.5) & (2 * bulk < float(info.max)), 2 * drift * bulk + count * float(info.tiny), np.nan)
    return Interval(add(x.low) - error, add(x.high) + error)


def _flushable(x: Interval, type_: Tensor) -> Interval:
    """XLA may flush a subnormal number to zero, on its way into an op or out of it."""
    tiny = float(ml_dtypes.finfo(type_.numpy_dtype).tiny)
    return Interval(
        np.where((x.low > 0) & (x.low < tiny), 0, x.low), np.where((x.high < 0) & (x.high > -tiny), 0, x.high)
    )


def _unless(condition: np.ndarray, x: Interval) -> Interval:
    return Interval(np.where(condition, np.nan, x.low), np.where(condition, np.nan, x.high))


def _has_zero(x: Interval) -> Any:
    return (x.low <= 0) & (x.high >= 0)


def _has_infinity(x: Interval) -> Any:
    return ~(np.isfinite(x.low) & np.isfinite(x.high))


def _monotone(op: Callable[[Any], Any]) -> Callable[[Interval], Interval]:
    return lambda x: Interval(*(reduce(pick, map(op, x)) for pick in (np.minimum, np.maximum)))


def _multiply(a: Interval, b: Interval) -> Interval:
    return _unless((_has_zero(a) & _has_infinity(b)) | (_has_zero(b) & _has_infinity(a)), corners(np.multiply, a, b))


def _wave(x: Interval) -> Interval:
    return _unless(_has_infinity(x), Interval(-1.0, 1.0))


_RULES: dict[str, Callable[..., Interval]] = {
    "abs": magnitude,
    "add": partial(corners, np.add),
    "ceil": _monotone(np.ceil),
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "convert": lambda x: x,
    "divide": lambda a, b: _unless(_has_zero(b), corners(np.divide, a, b)),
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
    "cosine": _wave,
    "exponential": _monotone(np.exp),
    "exponential-minus-one": _monotone(np.expm1),
    "log": _monotone(np.log),
    "log-plus-one": _monotone(np.log1p),
    "logistic": _monotone(lambda x: 1 / (1 + np.exp(-x))),
    "power": lambda a, b: _unless(~(a.low > 0) | _has_infinity(b), corners(np.power, a, b)),
    "rsqrt": lambda x: _unless(x.low <= 0, _monotone(lambda end: end**-0.5)(x)),
    "sine": _wave,
    "sqrt": _monotone(np.sqrt),
    "tanh": _monotone(np.tanh),
}
_NEVER_NEGATIVE = frozenset({"exponential", "logistic", "power", "rsqrt", "sqrt"})
"""Even XLA's approximations of these return nothing below zero."""
