"""The data-movement ops whose indices are operands: dynamic-slice, dynamic-update-slice and gather."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hlo_viz.ir.program import Instr
from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Piece, Position, Shape, unmoved


def clamped(starts: np.ndarray, room: int) -> np.ndarray:
    """Clamps start indices as XLA does, so that the window stays inside its operand."""
    if starts.dtype == np.uint64:
        starts = np.minimum(starts, np.uint64(room))
    return np.asarray(np.clip(starts.astype(np.int64), 0, room))


def starts_of(indices: Sequence[np.ndarray], operand: Shape, window: Shape) -> list[int]:
    """A window's start, from one scalar for each dimension or, as in old modules, one vector of them."""
    if len(indices) == 1 and indices[0].ndim == 1:
        indices = list(np.broadcast_to(indices[0], len(operand)))
    return [int(clamped(np.asarray(start), size - part)) for start, size, part in zip(indices, operand, window)]


def dynamic_slice(starts: Sequence[int], shape: Shape) -> list[Piece]:
    return [Piece.whole(shape, lambda at, axis: starts[axis] + at(axis))]


def dynamic_update_slice(starts: Sequence[int], update: Shape, shape: Shape) -> list[Piece]:
    region = tuple(range(start, start + size) for start, size in zip(starts, update))
    return [Piece.whole(shape, unmoved), Piece(1, region, unmoved)]


@dataclass(frozen=True)
class Gather:
    """A gather's dimension numbers, inverted so that they say where each index into the operand comes from."""

    shape: Shape
    window: Shape
    components: list[int]
    """For each entry of an index vector, the operand's dimension that it indexes."""
    vector_axis: int
    batch_axes: dict[int, int]
    """Maps each dimension of the indices, other than `vector_axis`, to a dimension of the result."""
    offset_axes: dict[int, int]
    """Maps each dimension of the operand that the result keeps to its dimension in the result."""

    @staticmethod
    def of(instr: Instr, indices: Shape, shape: Shape) -> Gather:
        numbers = attributes.dimension_numbers(instr)
        window, vector_axis = tuple(attributes.GATHER_SIZES.of(instr)), numbers.get("index_vector_dim", 0)
        offsets, batching = numbers.get("offset_dims", []), numbers.get("operand_batching_dims", [])
        dropped = [*numbers.get("collapsed_slice_dims", []), *batching]
        batch_axes = dict(
            zip(
                (axis for axis in range(len(indices)) if axis != vector_axis),
                (axis for axis in range(len(shape)) if axis not in offsets),
                strict=True,
            )
        )
        offset_axes = dict(zip((axis for axis in range(len(window)) if axis not in dropped), offsets, strict=True))
        offset_axes.update(zip(batching, (batch_axes[axis] for axis in numbers.get("start_indices_batching_dims", []))))
        return Gather(shape, window, numbers.get("start_index_map", []), vector_axis, batch_axes, offset_axes)

    def index_piece(self, component: int = 0) -> Piece:
        """Maps each element of the result to the element of the indices that selects it."""
        return Piece.whole(
            self.shape, lambda at, axis: component if axis == self.vector_axis else at(self.batch_axes[axis])
        )

    def pieces(self, operand: Shape, indices: np.ndarray) -> list[Piece]:
        def coordinate(at: Position, axis: int) -> Any:
            offset = at(self.offset_axes[axis]) if axis in self.offset_axes else 0
            if axis not in self.components or operand[axis] == self.window[axis]:
                return offset
            selecting = self.index_piece(self.components.index(axis)).coordinate
            start = indices[tuple(selecting(at, other) if size > 1 else 0 for other, size in enumerate(indices.shape))]
            return offset + clamped(np.asarray(start), operand[axis] - self.window[axis])

        return [Piece.whole(self.shape, coordinate)]
