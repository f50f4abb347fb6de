"""Bounded dimensions, and the bounds that a program asserts.

An array with a bounded dimension is held at its bound. An element that may be padding has no value, and bounds that
hold if it exists; one that is certainly padding has neither.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hlo_viz.formats import hlo
from hlo_viz.ir import literals
from hlo_viz.ir.syntax import hlo_attributes
from hlo_viz.ir.types import Tensor, Tuple
from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape, TooLarge, within
from hlo_viz.values import linear
from hlo_viz.values.ranges import (
    MOST_ELEMENTS,
    Ranges,
    between,
    chosen,
    exactly,
    hull_of,
    is_framed,
    is_integral,
    limits,
    shrunk,
    unknown,
)
from hlo_viz.values.rule import NOWHERE, Rule, Source, State, size_between

_LITERAL_TYPE = re.compile(r"(\w+\[[\d,]*\])(?:\{[\d,]*\}(?=\s*[{,)]))?")


def before(ranges: Ranges, axis: int, end: np.ndarray) -> np.ndarray:
    """The mask of the elements whose index along a dimension is less than `end`."""
    shape = [size if other == axis and 0 < end < size else 1 for other, size in enumerate(ranges.shape)]
    return (np.arange(within(shape, MOST_ELEMENTS)[axis]) < end).reshape(shape)


def present(ranges: Ranges, axis: int) -> Ranges:
    """Forgets the elements that may be padding along a dimension, for an op that could bring padding to light."""
    size = ranges.sizes[axis]
    assert size is not None
    kept = chosen(before(ranges, axis, size.low), ranges, unknown(ranges.type), MOST_ELEMENTS)
    return replace(kept, sizes=ranges.sizes, forms=None)


def sized(ranges: Ranges, sizes: Sequence[Ranges | None]) -> Ranges:
    """The facts about an array that has these sizes at run time."""
    if not any(sizes) or not ranges.type.size:
        return replace(ranges, sizes=()) if ranges.sizes else ranges
    try:
        for axis, size in enumerate(sizes):
            if size and not ranges.is_blank:
                ranges = chosen(before(ranges, axis, size.high), ranges, unknown(ranges.type), MOST_ELEMENTS)
                ranges = replace(ranges, known=shrunk(ranges.known & before(ranges, axis, size.low)))
    except TooLarge:
        ranges = unknown(ranges.type)
    return replace(ranges, sizes=tuple(size and linear.named(size) for size in sizes), forms=None)


def sizes_of_any(arrays: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
    """The sizes of an array that is one of these."""
    columns = zip(*(array.sizes or [None] * len(array.shape) for array in arrays))
    return tuple(
        hull_of([size or size_between(bound, bound) for size in sizes]) if any(sizes) else None
        for sizes, bound in zip(columns, arrays[0].shape)
    )


class _WithoutXla(Rule):
    evaluates = False

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return NOWHERE


class GetDimensionSize(_WithoutXla):
    reason = "reads the size of a dynamic dimension"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        axis, declared, sizes = attributes.DIMENSION.of(self.instr), self.operand_types[0], operands[0].sizes
        assert isinstance(declared, Tensor)
        if is_framed(declared) and sizes and (size := sizes[axis]):
            return size if size.type == self.type else between(self.type, size.low, size.high)
        written = declared.shape and declared.shape[axis]
        if isinstance(written, int):
            return between(self.type, written, written)
        bound = (is_framed(declared) and operands[0].shape[axis]) or (declared.bounds and declared.bounds[axis])
        return between(self.type, 0, bound or limits(self.type.dtype)[1], closed=False)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return []

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        return operands[position]


class SetDimensionSize(_WithoutXla):
    reason = "may make this element padding"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        return operands[0]

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return (
            [(0, index), (1, None)] if index[attributes.DIMENSION.of(self.instr)] >= operands[1].low else [(0, index)]
        )

    def carried(self, position: int, axis: int) -> int | None:
        return None if axis == attributes.DIMENSION.of(self.instr) else axis

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        return present(operands[position], axis)

    def sizes(self, operands: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
        axis, size = attributes.DIMENSION.of(self.instr), operands[1]
        bound, low, high = self.shape[axis], int(size.low), int(size.high)
        # A size outside the dimension's bound is an error in the program.
        if low < 0 or high > bound or size.type.dtype != "s32":
            size = replace(size_between(min(max(low, 0), bound), max(min(high, bound), 0)), assumed=size.assumed)
        sizes = list(operands[0].sizes or [None] * len(self.shape))
        sizes[axis] = None if size.low == bound else size
        return tuple(sizes)


class SetBound(_WithoutXla):
    """The program's word that its operand is at most a literal, or equal to it where a second literal is false."""

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        (x,) = operands
        asserted = self._asserted()
        if asserted is None or self.type.kind == "complex":
            return x
        bound, dynamic = asserted
        if is_integral(self.type):
            bound = np.clip(bound.astype(object), *limits(self.type.dtype))
        bound = np.array(bound, self.type.numpy_dtype, ndmin=len(self.shape))
        low, high = x.low, x.high
        if not is_integral(self.type):
            ends = np.array([-np.inf, np.inf]).astype(bound.dtype)
            low, high = np.where(x.closed, low, ends[0]), np.where(x.closed, high, ends[1])
        capped = between(self.type, low, np.minimum(high, bound), closed=x.closed | (not is_integral(self.type)))
        pinned = np.asarray(~dynamic & (bound <= high))
        result = chosen(pinned, exactly(self.type, bound), capped, limit)
        # What has been proved outranks an assertion that contradicts it.
        return replace(chosen(np.asarray(x.known | ~(low <= bound)), x, result, limit), forms=None, assumed=True)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return [(0, index)]

    def carried(self, position: int, axis: int) -> int | None:
        return axis

    def _asserted(self) -> tuple[np.ndarray, np.ndarray] | None:
        key = next((key for key in self.instr.attrs if key.rpartition(".")[2] == "literal"), None)
        if key is None or "..." in (text := self.instr.attrs[key]):
            return None
        if self.instr.syntax == "hlo":
            types = Tuple(tuple(map(hlo.read_type, _LITERAL_TYPE.findall(text))))
            parts = hlo_attributes.decode_literal(_LITERAL_TYPE.sub("", text), types)
        else:
            value = literals.attribute(self.instr, key)
            parts = tuple(map(np.asarray, value if isinstance(value, list) else [value]))
        return parts[0], parts[1].astype(bool) if len(parts) > 1 else np.array(True)
