"""Where each element of a data-movement op comes from.

Arrays here are compact: a dimension along which nothing varies has size one, so a broadcast is never expanded.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np

from hlo_viz.ir.program import Instr
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import attributes, opcode

Shape = tuple[int, ...]
Position = Callable[[int], Any]
"""Given a dimension of the result, returns the offset into a piece's region: an int, or an open mesh of ints."""
Coordinate = Callable[[Position, int], Any]
"""Given a position and a dimension of the operand, the index along that dimension."""


class TooLarge(Exception):
    """The array would hold more distinct elements than allowed."""


@dataclass(frozen=True)
class Piece:
    """A part of the result that one operand supplies. Later pieces overwrite earlier ones."""

    operand: int
    region: tuple[range, ...]
    coordinate: Coordinate

    @staticmethod
    def whole(shape: Shape, coordinate: Coordinate, operand: int = 0) -> Piece:
        return Piece(operand, tuple(map(range, shape)), coordinate)

    def varies_along(self, axes: Sequence[int]) -> set[int]:
        """The dimensions of the result on which the operand's index along `axes` depends."""
        asked: set[int] = set()

        def first(axis: int) -> int:
            asked.add(axis)
            return 0

        for axis in axes:
            self.coordinate(first, axis)
        return asked


def within(shape: Sequence[int], limit: int) -> Shape:
    if math.prod(shape) > limit:
        raise TooLarge
    return tuple(shape)


def compact(array: np.ndarray) -> np.ndarray:
    """The array without the repeats that `np.broadcast_to` made."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)] if 0 in array.strides else array


def same_bits(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Like `==`, but a NaN equals itself and the two zeros differ."""
    if a.dtype.kind == "c":
        return np.asarray(same_bits(a.real, b.real) & same_bits(a.imag, b.imag))
    if _is_float(a.dtype):
        a, b = a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}")
    return np.asarray(a == b)


@cache
def _is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def move(pieces: Sequence[Piece], arrays: Sequence[np.ndarray], shape: Shape, limit: int) -> np.ndarray:
    """Applies the op to its operands, each a compact array. The result must not be empty."""
    parts = [(piece, _take(piece, arrays[piece.operand], limit)) for piece in pieces if all(piece.region)]
    first = parts[0][1]
    if len(parts) == 1 or all(part.size == 1 and same_bits(part, first).all() for _, part in parts):
        return first
    varies = [
        any(part.shape[axis] > 1 or len(piece.region[axis]) < size for piece, part in parts)
        for axis, size in enumerate(shape)
    ]
    result = np.empty(within([size if vary else 1 for size, vary in zip(shape, varies)], limit), first.dtype)
    for piece, part in parts:
        slices = (slice(r.start, r.stop, r.step) if vary else slice(None) for r, vary in zip(piece.region, varies))
        result[(*slices, ...)] = part
    return result


def _take(piece: Piece, array: np.ndarray, limit: int) -> np.ndarray:
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    varying = piece.varies_along(axes)
    extent = within([len(span) if axis in varying else 1 for axis, span in enumerate(piece.region)], limit)
    mesh = np.indices(extent, sparse=True)
    index = tuple(piece.coordinate(mesh.__getitem__, axis) if axis in axes else 0 for axis in range(array.ndim))
    taken = np.asarray(array[index], array.dtype)
    return taken if taken.ndim else taken.reshape((1,) * len(extent))


def locate(pieces: Sequence[Piece], shapes: Sequence[Shape], index: Shape) -> tuple[int, Shape]:
    """The operand and the element of it that end up at `index`."""
    piece = next(piece for piece in reversed(pieces) if all(i in span for i, span in zip(index, piece.region)))
    position = [span.index(i) for i, span in zip(index, piece.region)]
    axes = range(len(shapes[piece.operand]))
    return piece.operand, tuple(int(piece.coordinate(position.__getitem__, axis)) for axis in axes)


def pieces_of(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    """Returns the pieces of an op for which `is_movement` holds: its attributes alone say where its elements go."""
    if opcode(instr) == "bitcast":
        return [Piece.whole(shape_of(result), _refill(operands[0], result, by_layout=True))]
    return _PIECES[opcode(instr)](instr, operands, result)


def shape_of(type_: Tensor) -> Shape:
    return cast(Shape, type_.shape) if type_.is_static else type_.max_shape or ()


def is_movement(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> bool:
    if opcode(instr) == "bitcast":
        tiled = any(re.search(r"T\(", type_.layout) for type_ in (operands[0], result))
        return not tiled and (operands[0].dtype, operands[0].size) == (result.dtype, result.size)
    if opcode(instr) == "dynamic-reshape":
        return operands[0].is_static and result.is_static
    return opcode(instr) in _PIECES


def broadcast_axes(instr: Instr, old_rank: int, new_rank: int) -> list[int]:
    """The result's dimension for each of the operand's. `stablehlo.broadcast` adds its dimensions in front."""
    return attributes.BROADCAST_DIMENSIONS.of(instr) or list(range(new_rank - old_rank, new_rank))


def unmoved(at: Position, axis: int) -> Any:
    return at(axis)


def _transpose(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    permutation = attributes.PERMUTATION.of(instr)
    return [Piece.whole(shape_of(result), lambda at, axis: at(permutation.index(axis)))]


def _broadcast(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    old, new = shape_of(operands[0]), shape_of(result)
    axes = broadcast_axes(instr, len(old), len(new))
    return [Piece.whole(new, lambda at, axis: at(axes[axis]) if old[axis] == new[axes[axis]] else 0)]


def _reverse(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    shape, axes = shape_of(result), attributes.DIMENSIONS.of(instr)
    return [Piece.whole(shape, lambda at, axis: shape[axis] - 1 - at(axis) if axis in axes else at(axis))]


def _slice(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    kept = attributes.slices(instr)
    return [Piece.whole(shape_of(result), lambda at, axis: kept[axis].start + kept[axis].step * at(axis))]


def _concatenate(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    joined = attributes.DIMENSION.of(instr)
    pieces, start = [], 0
    for number, shape in enumerate(map(shape_of, operands)):
        region = (range(start, start + size) if axis == joined else range(size) for axis, size in enumerate(shape))
        pieces.append(Piece(number, tuple(region), unmoved))
        start += shape[joined]
    return pieces


def _pad(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    edges = attributes.padding(instr)
    # Negative padding cuts elements off either end.
    skipped = [max(0, -(low // (interior + 1))) for low, _, interior in edges]
    region = tuple(
        range(low + skip * (interior + 1), max(0, min(new, low + old * (interior + 1))), interior + 1)
        for (low, _, interior), skip, old, new in zip(edges, skipped, shape_of(operands[0]), shape_of(result))
    )
    return [Piece.whole(shape_of(result), unmoved, 1), Piece(0, region, lambda at, axis: skipped[axis] + at(axis))]


def _reshape(instr: Instr, operands: Sequence[Tensor], result: Tensor) -> list[Piece]:
    return [Piece.whole(shape_of(result), _refill(operands[0], result, by_layout=False))]


def _refill(operand: Tensor, result: Tensor, *, by_layout: bool) -> Coordinate:
    """Reads the operand's elements in memory order, and lays them out again in the result's."""
    old, new = shape_of(operand), shape_of(result)
    old_strides, new_strides = _strides(operand, by_layout), _strides(result, by_layout)

    def coordinate(at: Position, axis: int) -> Any:
        stride, size = old_strides[axis], old[axis]
        # A result dimension cannot change this index if its stride is a multiple of the index's whole period, or if its
        # own period divides the index's stride.
        offset = sum(
            at(other) * step
            for other, step in enumerate(new_strides)
            if new[other] > 1 and step % (stride * size) and stride % (step * new[other])
        )
        return offset // stride % size

    return coordinate


def _strides(type_: Tensor, by_layout: bool) -> list[int]:
    shape = shape_of(type_)
    written = [int(axis) for axis in re.findall(r"\d+", type_.layout.partition(":")[0])] if by_layout else []
    strides, stride = [0] * len(shape), 1
    for axis in written or reversed(range(len(shape))):
        strides[axis] = stride
        stride *= shape[axis]
    return strides


_PIECES = {
    "broadcast": _broadcast,
    "concatenate": _concatenate,
    "dynamic-broadcast-in-dim": _broadcast,
    "dynamic-reshape": _reshape,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "transpose": _transpose,
}
