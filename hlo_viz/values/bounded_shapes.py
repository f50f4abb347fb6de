"""Rules for bounded dynamic dimensions, and for the bounds that a program asserts.

The facts of an array cover each bounded dimension up to its bound, and the elements past the run-time size are padding.
An element that may be padding has no known value, and its bounds hold only if it is not padding. An element that is
certainly padding has no bounds either.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hlo_viz.formats import hlo
from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr
from hlo_viz.ir.syntax import hlo_attributes
from hlo_viz.ir.types import Tensor, Tuple
from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape, TooLarge, within
from hlo_viz.values import linear
from hlo_viz.values.ranges import (
    MOST_ELEMENTS,
    Ranges,
    between,
    compacted,
    exactly,
    hull_of,
    is_integral,
    is_tracked,
    limits,
    selected,
    unknown,
)
from hlo_viz.values.rule import BoundsOnlyRule, Source, size_between

_LITERAL_TYPE = re.compile(r"(\w+\[[\d,]*\])(?:\{[\d,]*\}(?=\s*[{,)]))?")


def index_below(ranges: Ranges, axis: int, end: np.ndarray) -> np.ndarray:
    """Returns the mask of the elements whose index along `axis` is less than `end`."""
    shape = [size if other == axis and 0 < end < size else 1 for other, size in enumerate(ranges.shape)]
    return (np.arange(within(shape, MOST_ELEMENTS)[axis]) < end).reshape(shape)


def without_padding_facts(ranges: Ranges, axis: int) -> Ranges:
    """Makes the elements that may be padding along `axis` unknown, for an op that may turn them into real elements."""
    size = ranges.sizes[axis]
    assert size is not None
    kept = selected(index_below(ranges, axis, size.low), ranges, unknown(ranges.type), MOST_ELEMENTS)
    return replace(kept, sizes=ranges.sizes, forms=None)


def with_sizes(ranges: Ranges, sizes: Sequence[Ranges | None]) -> Ranges:
    """Attaches run-time sizes to the facts, and drops what cannot be known of padding."""
    if not any(sizes) or not ranges.type.size:
        return replace(ranges, sizes=()) if ranges.sizes else ranges
    try:
        for axis, size in enumerate(sizes):
            if size and not ranges.is_unconstrained:
                ranges = selected(index_below(ranges, axis, size.high), ranges, unknown(ranges.type), MOST_ELEMENTS)
                ranges = replace(ranges, known=compacted(ranges.known & index_below(ranges, axis, size.low)))
    except TooLarge:
        ranges = unknown(ranges.type)
    return replace(ranges, sizes=tuple(size and linear.with_forms(size) for size in sizes), forms=None)


def sizes_of_any(arrays: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
    """Returns the sizes of an array that may be any one of these."""
    columns = zip(*(array.sizes or [None] * len(array.shape) for array in arrays))
    return tuple(
        hull_of([size or size_between(bound, bound) for size in sizes]) if any(sizes) else None
        for sizes, bound in zip(columns, arrays[0].shape)
    )


class GetDimensionSizeRule(BoundsOnlyRule):
    reason = "reads the size of a dynamic dimension"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        axis, declared, sizes = attributes.DIMENSION.of(self.instr), self.operand_types[0], operands[0].sizes
        assert isinstance(declared, Tensor)
        if is_tracked(declared) and sizes and (size := sizes[axis]):
            return size if size.type == self.type else between(self.type, size.low, size.high)
        written = declared.shape and declared.shape[axis]
        if isinstance(written, int):
            return between(self.type, written, written)
        bound = (is_tracked(declared) and operands[0].shape[axis]) or (declared.bounds and declared.bounds[axis])
        return between(self.type, 0, bound or limits(self.type.dtype)[1], bounded=False)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return []

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        return operands[position]


class SetDimensionSizeRule(BoundsOnlyRule):
    reason = "may make this element padding"

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        return operands[0]

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        may_be_padding = index[attributes.DIMENSION.of(self.instr)] >= operands[1].low
        return [(0, index), (1, None)] if may_be_padding else [(0, index)]

    def result_axis(self, position: int, axis: int) -> int | None:
        return None if axis == attributes.DIMENSION.of(self.instr) else axis

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        return without_padding_facts(operands[position], axis)

    def sizes(self, operands: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
        axis, size = attributes.DIMENSION.of(self.instr), operands[1]
        bound, low, high = self.shape[axis], int(size.low), int(size.high)
        # A size outside the dimension's bound is an error in the program.
        if low < 0 or high > bound or size.type.dtype != "s32":
            size = replace(size_between(min(max(low, 0), bound), max(min(high, bound), 0)), assumed=size.assumed)
        sizes = list(operands[0].sizes or [None] * len(self.shape))
        sizes[axis] = None if size.low == bound else size
        return tuple(sizes)


class SetBoundRule(BoundsOnlyRule):
    """The custom call `SetBound`, which asserts that its operand is at most a literal.

    It may have a second literal of booleans. Where that is false, the operand is asserted to equal the first.
    """

    keeps_axes = True

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        (x,) = operands
        asserted = asserted_bound(self.instr)
        if asserted is None or self.type.kind == "complex":
            return x
        bound, dynamic = asserted
        if is_integral(self.type):
            bound = np.clip(bound.astype(object), *limits(self.type.dtype))
        bound = np.array(bound, self.type.numpy_dtype, ndmin=len(self.shape))
        low, high = x.low, x.high
        if not is_integral(self.type):
            ends = np.array([-np.inf, np.inf]).astype(bound.dtype)
            low, high = np.where(x.bounded, low, ends[0]), np.where(x.bounded, high, ends[1])
        capped = between(self.type, low, np.minimum(high, bound), bounded=x.bounded | (not is_integral(self.type)))
        pinned = np.asarray(~dynamic & (bound <= high))
        result = selected(pinned, exactly(self.type, bound), capped, limit)
        # If the assertion contradicts what has been proved, it is ignored.
        return replace(selected(np.asarray(x.known | ~(low <= bound)), x, result, limit), forms=None, assumed=True)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return [(0, index)]


def asserted_bound(instr: Instr) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the bound in a `SetBound`, and the mask of where it is only a bound. None if it has no literal."""
    key = next((key for key in instr.attrs if key.rpartition(".")[2] == "literal"), None)
    if key is None or "..." in (text := instr.attrs[key]):
        return None
    if instr.syntax == "hlo":
        types = Tuple(tuple(map(hlo.read_type, _LITERAL_TYPE.findall(text))))
        parts = hlo_attributes.decode_literal(_LITERAL_TYPE.sub("", text), types)
    else:
        value = literals.attribute(instr, key)
        parts = tuple(map(np.asarray, value if isinstance(value, list) else [value]))
    return parts[0], parts[1].astype(bool) if len(parts) > 1 else np.array(True)
