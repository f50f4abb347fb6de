"""Holds what is known of each element of one array.

The numpy arrays here are compact: a dimension along which nothing varies has size one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type, leaves
from hlo_viz.ops.indexing.pieces import Shape, TooLarge, compact, same_bits, shape_of, within

MOST_ELEMENTS = 1 << 22
"""The largest number of distinct elements that are stored for one array."""


@dataclass(frozen=True, slots=True, eq=False)
class Ranges:
    """Bounds on each element of an array. Where `known` is true, both `low` and `high` hold the element's value.

    An integer always lies between `low` and `high`, which at worst are the limits of its type. There, `bounded` says
    that a bound equal to such a limit was inferred, and should be reported. A float lies between them only where
    `bounded` is true. Elsewhere it may be anything, including NaN.
    """

    type: Tensor
    """A static type, in which each bounded dimension has the size of its bound."""
    low: np.ndarray
    high: np.ndarray
    known: np.ndarray
    bounded: np.ndarray
    sizes: tuple[Ranges | None, ...] = ()
    """For each dimension, the facts about its run-time size, or None if it is static. It is empty if all are static."""
    forms: np.ndarray | None = None
    """For a small integer array, each element as a `linear.LinearForm`."""
    assumed: bool = False
    """Whether these facts depend on a `SetBound`."""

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
    def is_unconstrained(self) -> bool:
        """Whether no element has a known value or a bound."""
        return not (self.known.any() or self.has_lower.any() or self.has_upper.any())

    def _has_bound(self, this: np.ndarray, other: np.ndarray, side: int) -> np.ndarray:
        if is_integral(self.type):
            ends = limits(self.type.dtype)
            return np.asarray((this != ends[side]) | (self.bounded & (other != ends[1 - side])))
        if self.type.kind == "complex":
            return self.known
        return np.asarray(self.bounded & (self.known | np.isfinite(this)))

    def map(self, change: Callable[[np.ndarray], np.ndarray], shape: Shape) -> Ranges:
        """Rearranges the facts with a function that only moves elements, and gives an array of this shape."""
        return rearranged(lambda arrays: change(arrays[0]), [self], replace(self.type, shape=shape))


@cache
def static_type(type_: Type) -> Tensor:
    """Returns the type of the `Ranges` that describe a value of `type_`. An untracked type gets a placeholder."""
    if not isinstance(type_, Tensor):
        return Tensor("pred")
    return Tensor("pred" if type_.kind == "opaque" else type_.dtype, type_.max_shape or ())


def is_tracked(type_: Type) -> bool:
    """Whether inference has facts for this type: it must be an array of numbers whose size has a bound."""
    return isinstance(type_, Tensor) and type_.kind != "opaque" and type_.max_shape is not None


def why_untracked(type_: Type) -> str:
    """Returns the reason why a result of this type has no facts, or an empty string if it has some."""
    for leaf in leaves(type_):
        if not isinstance(leaf, Tensor) or leaf.kind == "opaque":
            return f"has the type {leaf}, which holds no plain numbers"
        if leaf.max_shape is None:
            return f"has the type {leaf}, whose size has no bound"
    return ""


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
    """Returns the shape that compact arrays broadcast to, or raises TooLarge if it has more than `limit` elements."""
    shapes = {array.shape for array in arrays}
    return within(shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes), limit)


def conjunction(masks: Sequence[np.ndarray], limit: int) -> np.ndarray:
    """Returns the logical and of compact masks, or raises TooLarge if that has more than `limit` elements."""
    extent(masks, limit)
    return np.asarray(reduce(np.logical_and, masks))


def compacted(array: np.ndarray) -> np.ndarray:
    """Returns the array with size one in each dimension along which it does not vary."""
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
    """Returns facts that say nothing. An array with no elements counts as known."""
    rank = type_.rank or 0
    low, high = limits(type_.dtype) if is_integral(type_) else (0, 0)
    empty = uniform(type_.size == 0, rank)
    return Ranges(type_, uniform(low, rank, type_.numpy_dtype), uniform(high, rank, type_.numpy_dtype), empty, empty)


def exactly(type_: Tensor, value: np.ndarray) -> Ranges:
    if 0 in shape_of(type_):
        return unknown(type_)
    value = compacted(compact(value))
    everywhere = uniform(True, value.ndim)
    bounded = compacted(~np.isnan(value)) if type_.kind == "float" else everywhere
    return Ranges(type_, value, value, everywhere, bounded)


def between(type_: Tensor, low: Any, high: Any, bounded: Any = True, known: Any = False) -> Ranges:
    """Returns the facts for these bounds, in normal form. An integer is known wherever its bounds are equal."""
    rank = type_.rank or 0
    low, high, bounded, known = (
        np.asarray(field, dtype) if np.ndim(field) == rank else uniform(field, rank, dtype)
        for field, dtype in ((low, type_.numpy_dtype), (high, type_.numpy_dtype), (bounded, bool), (known, bool))
    )
    if is_integral(type_):
        least, most = limits(type_.dtype)
        known = low == high
        bounded = bounded | known | ((high != most) & ((low != least) | (least == 0)))
    return Ranges(type_, compacted(low), compacted(high), compacted(known), compacted(bounded))


def rearranged(change: Callable[[list[np.ndarray]], np.ndarray], operands: Sequence[Ranges], type_: Tensor) -> Ranges:
    """Applies `change` to each field of the operands. It must only select or move elements."""

    def field(name: str) -> np.ndarray:
        return compacted(change([getattr(operand, name) for operand in operands]))

    low = field("low")
    high = low if all(operand.low is operand.high for operand in operands) else field("high")
    return Ranges(type_, low, high, field("known"), field("bounded"))


def fields(*operands: Ranges) -> list[np.ndarray]:
    return [array for each in operands for array in (each.low, each.high, each.known, each.bounded)]


def selected(where: np.ndarray, a: Ranges, b: Ranges, limit: int) -> Ranges:
    """Returns the facts of `a` where the mask is true, and those of `b` elsewhere."""
    if where.all() or not where.any():
        return replace(a if where.all() else b, sizes=())
    extent([where, *fields(a, b)], limit)
    return rearranged(lambda arrays: np.where(where, *arrays), [a, b], a.type)


def hull(a: Ranges, b: Ranges, limit: int = MOST_ELEMENTS) -> Ranges:
    """Returns the facts of an array in which each element may come from either `a` or `b`."""
    a, b = coarse_if_large([a, b], limit)
    known = a.known & b.known & same_bits(a.low, b.low)
    low, high = (np.where(known, a.low, end) for end in (np.minimum(a.low, b.low), np.maximum(a.high, b.high)))
    return between(a.type, low, high, a.bounded & b.bounded, known)


def hull_of(operands: Sequence[Ranges], limit: int = MOST_ELEMENTS) -> Ranges:
    return reduce(lambda a, b: a if a is b else hull(a, b, limit), operands)


def hull_along(ranges: Ranges, axes: Sequence[int]) -> Ranges:
    """Returns the facts of an array in which each element may be any element of its row along `axes`."""
    along: Any = {"axis": tuple(axes), "keepdims": True}
    first = ranges.low[(*(slice(1 if axis in axes else None) for axis in range(ranges.low.ndim)), ...)]
    known = ranges.known.all(**along) & same_bits(ranges.low, first).all(**along)
    low, high = (np.where(known, first, end) for end in (ranges.low.min(**along), ranges.high.max(**along)))
    return between(ranges.type, low, high, ranges.bounded.all(**along), known)


def coarse(ranges: Ranges, shape: Shape | None = None) -> Ranges:
    """Returns one range that covers all the elements, as the facts of an array of `shape` (by default, the same)."""
    shape = ranges.shape if shape is None else shape
    return hull_along(ranges, range(len(ranges.shape))).map(lambda array: array.reshape((1,) * len(shape)), shape)


def coarse_if_large(operands: Sequence[Ranges], limit: int) -> Sequence[Ranges]:
    """Returns the operands, or one range for each if combining them would take more than `limit` elements."""
    try:
        extent(fields(*operands), limit)
    except TooLarge:
        return [coarse(operand) for operand in operands]
    return operands


def cropped(ranges: Ranges, axis: int, start: int, size: int) -> Ranges:
    def crop(array: np.ndarray) -> np.ndarray:
        return array[(*(slice(None),) * axis, slice(start, start + size))] if array.shape[axis] > 1 else array

    shape = (*ranges.shape[:axis], size, *ranges.shape[axis + 1 :])
    return ranges.map(crop, shape) if size else unknown(replace(ranges.type, shape=shape))


def first_unknown(ranges: Ranges, index: Sequence[int | None] | None = None) -> Shape | None:
    """Returns the index of the first unknown element that matches `index`. None in `index` matches any position."""
    index = [None] * len(ranges.shape) if index is None else index
    picks = (slice(None) if i is None or size == 1 else slice(i, i + 1) for i, size in zip(index, ranges.known.shape))
    known = ranges.known[(*picks, ...)]
    if known.all():
        return None
    found = np.unravel_index(known.argmin(), known.shape)
    return tuple(int(free if i is None else i) for i, free in zip(index, found))


def element(array: np.ndarray, index: Shape) -> Any:
    return array[tuple(i if size > 1 else 0 for i, size in zip(index, array.shape))]
