"""What is known of each element of one array, held compactly: a dimension along which nothing varies has size one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type
from hlo_viz.ops.indexing.pieces import Shape, TooLarge, compact, same_bits, shape_of, within

MOST_ELEMENTS = 1 << 22
"""The most distinct elements that are kept of one array."""

_FIELDS = ("low", "high", "known", "closed")


@dataclass(frozen=True, slots=True, eq=False)
class Ranges:
    """Where `known`, both `low` and `high` hold the value.

    An integer always lies between the two, which at worst are its type's limits; `closed` says that a bound at the
    limit is a real one. A float lies between them only where `closed`: elsewhere it may be anything, NaN included.
    """

    type: Tensor
    """Static, with each bounded dimension at its bound."""
    low: np.ndarray
    high: np.ndarray
    known: np.ndarray
    closed: np.ndarray
    sizes: tuple[Ranges | None, ...] = ()
    """Empty, or for each dimension the scalar that is its size at run time, None if it is static."""
    forms: np.ndarray | None = None
    """For a few integers, each as a linear form in other unknown integers."""
    assumed: bool = False

    @property
    def shape(self) -> Shape:
        return shape_of(self.type)

    @property
    def has_lower(self) -> np.ndarray:
        return self._has_bound(self.low, self.high, 0)

    @property
    def has_upper(self) -> np.ndarray:
        return self._has_bound(self.high, self.low, 1)

    @property
    def is_blank(self) -> bool:
        return not (self.known.any() or self.has_lower.any() or self.has_upper.any())

    def _has_bound(self, this: np.ndarray, other: np.ndarray, side: int) -> np.ndarray:
        if is_integral(self.type):
            ends = limits(self.type.dtype)
            return np.asarray((this != ends[side]) | (self.closed & (other != ends[1 - side])))
        if self.type.kind == "complex":
            return self.known
        return np.asarray(self.closed & (self.known | np.isfinite(this)))

    def map(self, change: Callable[[np.ndarray], np.ndarray], shape: Shape) -> Ranges:
        """The same facts about elements that have been rearranged."""
        return rearranged(lambda arrays: change(arrays[0]), [self], replace(self.type, shape=shape))


@cache
def frame(type_: Type) -> Tensor:
    """The static type in which facts about `type_` are held: a lone unknown if it has no size or holds no numbers."""
    if not isinstance(type_, Tensor):
        return Tensor("pred")
    return Tensor("pred" if type_.kind == "opaque" else type_.dtype, type_.max_shape or ())


def is_framed(type_: Type) -> bool:
    return isinstance(type_, Tensor) and type_.kind != "opaque" and type_.max_shape is not None


def is_integral(type_: Tensor) -> bool:
    return type_.kind in ("bool", "signed", "unsigned")


@cache
def limits(dtype: str) -> tuple[int, int]:
    if dtype == "pred":
        return 0, 1
    info = ml_dtypes.iinfo(NUMPY_DTYPES[dtype])
    return int(info.min), int(info.max)


def uniform(value: Any, rank: int, dtype: Any = bool) -> np.ndarray:
    return np.full((1,) * rank, value, dtype)


def extent(arrays: Sequence[np.ndarray], limit: int) -> Shape:
    """The shape in which compact arrays can be combined element by element."""
    shapes = {array.shape for array in arrays}
    return within(shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes), limit)


def shrunk(array: np.ndarray) -> np.ndarray:
    """The array with size one in each dimension along which it does not vary."""
    array = np.asarray(array)
    if 1 < array.size <= 64 and (data := array.tobytes()) == data[: array.itemsize] * array.size:
        return array[(slice(1),) * array.ndim]
    for axis, size in enumerate(array.shape):
        if size > 1:
            first = array.take([0], axis)
            if array.take([-1], axis).tobytes() == first.tobytes() and same_bits(array, first).all():
                array = first
    return array


@cache
def unknown(type_: Tensor) -> Ranges:
    """Nothing known, unless there are no elements to know."""
    rank = type_.rank or 0
    low, high = limits(type_.dtype) if is_integral(type_) else (0, 0)
    empty = uniform(type_.size == 0, rank)
    return Ranges(type_, uniform(low, rank, type_.numpy_dtype), uniform(high, rank, type_.numpy_dtype), empty, empty)


def exactly(type_: Tensor, value: np.ndarray) -> Ranges:
    if 0 in shape_of(type_):
        return unknown(type_)
    value = shrunk(compact(value))
    everywhere = uniform(True, value.ndim)
    closed = shrunk(~np.isnan(value)) if type_.kind == "float" else everywhere
    return Ranges(type_, value, value, everywhere, closed)


def between(type_: Tensor, low: Any, high: Any, closed: Any = True, known: Any = False) -> Ranges:
    """Ranges in their normal form. An integer is known wherever its bounds meet."""
    rank = type_.rank or 0
    low, high, closed, known = (
        np.asarray(field, dtype) if np.ndim(field) == rank else uniform(field, rank, dtype)
        for field, dtype in ((low, type_.numpy_dtype), (high, type_.numpy_dtype), (closed, bool), (known, bool))
    )
    if is_integral(type_):
        least, most = limits(type_.dtype)
        known = low == high
        closed = closed | known | ((high != most) & ((low != least) | (least == 0)))
    return Ranges(type_, shrunk(low), shrunk(high), shrunk(known), shrunk(closed))


def rearranged(change: Callable[[list[np.ndarray]], np.ndarray], operands: Sequence[Ranges], type_: Tensor) -> Ranges:
    """Applies to every field a function that only picks elements from among the operands'."""

    def field(name: str) -> np.ndarray:
        return shrunk(change([getattr(operand, name) for operand in operands]))

    low = field("low")
    high = low if all(operand.low is operand.high for operand in operands) else field("high")
    return Ranges(type_, low, high, field("known"), field("closed"))


def fields(*operands: Ranges) -> list[np.ndarray]:
    return [getattr(operand, name) for operand in operands for name in _FIELDS]


def chosen(where: np.ndarray, a: Ranges, b: Ranges, limit: int) -> Ranges:
    """`a` where the mask holds, and `b` elsewhere."""
    if where.all() or not where.any():
        return replace(a if where.all() else b, sizes=())
    extent([where, *fields(a, b)], limit)
    return rearranged(lambda arrays: np.where(where, *arrays), [a, b], a.type)


def hull(a: Ranges, b: Ranges, limit: int = MOST_ELEMENTS) -> Ranges:
    """What holds of an element that is one of the two."""
    try:
        extent(fields(a, b), limit)
    except TooLarge:
        a, b = coarse(a), coarse(b)
    known = a.known & b.known & same_bits(a.low, b.low)
    low, high = (np.where(known, a.low, end) for end in (np.minimum(a.low, b.low), np.maximum(a.high, b.high)))
    return between(a.type, low, high, a.closed & b.closed, known)


def hull_of(operands: Sequence[Ranges], limit: int = MOST_ELEMENTS) -> Ranges:
    return reduce(lambda a, b: a if a is b else hull(a, b, limit), operands)


def hull_along(ranges: Ranges, axes: Sequence[int]) -> Ranges:
    """What holds of an element that is any of those in its row."""
    along: Any = {"axis": tuple(axes), "keepdims": True}
    first = ranges.low[(*(slice(1 if axis in axes else None) for axis in range(ranges.low.ndim)), ...)]
    known = ranges.known.all(**along) & same_bits(ranges.low, first).all(**along)
    low, high = (np.where(known, first, end) for end in (ranges.low.min(**along), ranges.high.max(**along)))
    return between(ranges.type, low, high, ranges.closed.all(**along), known)


def coarse(ranges: Ranges, shape: Shape | None = None) -> Ranges:
    """One range that holds every element, for an array of the same shape or of another."""
    shape = ranges.shape if shape is None else shape
    return hull_along(ranges, range(len(ranges.shape))).map(lambda array: array.reshape((1,) * len(shape)), shape)


def cropped(ranges: Ranges, axis: int, start: int, size: int) -> Ranges:
    def crop(array: np.ndarray) -> np.ndarray:
        return array[(*(slice(None),) * axis, slice(start, start + size))] if array.shape[axis] > 1 else array

    shape = (*ranges.shape[:axis], size, *ranges.shape[axis + 1 :])
    return ranges.map(crop, shape) if size else unknown(replace(ranges.type, shape=shape))


def first_unknown(ranges: Ranges, index: Sequence[int | None] | None = None) -> Shape | None:
    """The first element that is not known, among those that match `index`, in which None matches any."""
    index = [None] * len(ranges.shape) if index is None else index
    picks = (slice(None) if i is None or size == 1 else slice(i, i + 1) for i, size in zip(index, ranges.known.shape))
    known = ranges.known[(*picks, ...)]
    if known.all():
        return None
    found = np.unravel_index(known.argmin(), known.shape)
    return tuple(int(free if i is None else i) for i, free in zip(index, found))


def element(array: np.ndarray, index: Shape) -> Any:
    return array[tuple(i if size > 1 else 0 for i, size in zip(index, array.shape))]
