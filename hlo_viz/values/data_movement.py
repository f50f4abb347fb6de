"""Rules for ops that only move elements. Each element's facts move with it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hlo_viz import ops
from hlo_viz.evaluator.assembly import Term
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing import dynamic
from hlo_viz.ops.indexing.pieces import (
    Piece,
    Shape,
    TooLarge,
    broadcast_axes,
    locate,
    move,
    pieces_of,
    shape_of,
    within,
)
from hlo_viz.values import linear
from hlo_viz.values.bounded_shapes import sizes_of_any, without_padding_facts
from hlo_viz.values.ranges import Ranges, coarse, compacted, cropped, hull, hull_of, rearranged, selected, static_type
from hlo_viz.values.rule import NONE_KNOWN, PendingArray, Request, Rule, Source, State

_RESHAPES = ("reshape", "dynamic-reshape")
_MOST_EXPANDED = 1 << 16
"""XLA is asked to expand a broadcast only up to this size. A larger one waits a round for its operand's values."""


def _moved(pieces: Sequence[Piece], operands: Sequence[Ranges], type_: Tensor, limit: int) -> Ranges:
    """Moves the facts of the operands as `pieces` says."""
    shape = shape_of(type_)
    result = rearranged(lambda arrays: move(pieces, arrays, shape, limit), operands, type_)
    if result.known.all() or (forms := linear.forms_of(operands)) is None:
        return result
    try:
        return replace(result, forms=move(pieces, forms, shape, linear.MOST_FORMS))
    except TooLarge:
        return result


def _any_of(operands: Sequence[Ranges], shape: Shape) -> Ranges:
    """Returns the facts of an array in which each element may be any element of any operand."""
    return hull_of([coarse(operand, shape) for operand in operands if operand.type.size])


def _sliding_hull(ranges: Ranges, axis: int, first: int, last: int, window: int) -> Ranges:
    """Returns the facts of a window along `axis` that may start anywhere from `first` to `last`."""
    ranges = cropped(ranges, axis, first, last - first + window)
    covered = 1
    while covered <= last - first:
        step = min(covered, last - first + 1 - covered)
        size = ranges.shape[axis] - step
        ranges = hull(cropped(ranges, axis, 0, size), cropped(ranges, axis, step, size))
        covered += step
    return ranges


class MovementRule(Rule):
    """The rule of slice, transpose, broadcast, reverse, concatenate, reshape, pad and bitcast."""

    evaluates = False

    @cached_property
    def pieces(self) -> list[Piece]:
        operands = [type_ for type_ in self.operand_types if isinstance(type_, Tensor)]
        assert isinstance(self.declared, Tensor)
        return pieces_of(self.instr, operands, self.declared)

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return compacted(move(self.pieces, [operand.known for operand in operands], self.shape, limit))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        used = [operands[piece.operand] for piece in self.pieces]
        code = opcode(self.instr)
        if len(used) == 1:
            term = request.term(used[0])
            varying = self.pieces[0].varies_along([axis for axis, size in enumerate(term.shape) if size > 1])
            extent = tuple(size if axis in varying else 1 for axis, size in enumerate(self.shape))
            if term.type.size == math.prod(extent) and (not varying or code in _RESHAPES):
                return request.batch.reshape(term, extent)
            if code in ("reverse", "transpose"):
                return request.apply(self.instr, [term], self.resized(extent))[0]
            if ops.has(self.instr, Trait.REPEATS):
                axes = broadcast_axes(self.instr, len(term.shape), len(extent))
                if axes == sorted(axes):
                    return request.batch.reshape(term, extent)
        if any(request.term(operand).shape != operand.shape for operand in used):
            for shape in (self.shape, *(operand.shape for operand in used)):
                within(shape, _MOST_EXPANDED)
        if code in _RESHAPES:
            return request.batch.reshape(request.term(used[0], used[0].shape), self.shape)
        return super().term(operands, request)

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        return _moved(self.pieces, self._data(operands), self.type, limit)

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        return _any_of(self._data(operands), self.shape)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return [locate(self.pieces, [operand.shape for operand in operands], index)]

    def result_axis(self, position: int, axis: int) -> int | None:
        piece = next((piece for piece in self.pieces if piece.operand == position), None)
        old = self.operand_types[position]
        if piece is None or not isinstance(old, Tensor) or len(targets := piece.varies_along([axis])) != 1:
            return None
        (target,) = targets
        size = self.shape[target]
        ends = [piece.coordinate(lambda _, at=at: at, axis) for at in (0, size - 1)]  # type: ignore[misc]
        whole = shape_of(old)[axis] == size and piece.region[target] == range(size) and ends == [0, size - 1]
        return target if whole and not (size == 1 and opcode(self.instr) == "concatenate") else None

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        # For any op but a slice, where an element ends up depends on the size at run time.
        return without_padding_facts(operands[position], axis) if opcode(self.instr) == "slice" else None

    def _data(self, operands: Sequence[Ranges]) -> Sequence[Ranges]:
        return operands[:1] if len(self.pieces) == 1 else operands


class _IndexedRule(Rule):
    """A rule for an op whose first `arrays` operands are data, and whose other operands are indices into the data."""

    evaluates = False
    arrays = 1

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        return _any_of(operands[: self.arrays], self.shape)

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        if all(operand.known.all() for operand in operands):
            return np.array(True, ndmin=len(self.shape))
        indices = [each for each in operands[self.arrays :] if isinstance(each, Ranges) and each.known.all()]
        if self.arrays + len(indices) < len(operands):
            return NONE_KNOWN
        pieces = self.pieces(operands, [each.low for each in indices])
        return compacted(move(pieces, [operand.known for operand in operands], self.shape, limit))

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        yield from ((position, None) for position in range(self.arrays, len(operands)))
        pieces = self.pieces(operands, [each.low for each in operands[self.arrays :]])
        yield locate(pieces, [operand.shape for operand in operands], index)

    def pieces(self, operands: Sequence[State], indices: Sequence[np.ndarray]) -> list[Piece]:
        raise NotImplementedError

    def _start_range(self, operands: Sequence[Ranges], window: Shape) -> list[list[int]]:
        """Returns the lowest and the highest index at which the window may start."""
        ends = zip(*((each.low, each.high) for each in operands[self.arrays :]))
        return [dynamic.starts_of(end, operands[0].shape, window) for end in ends] or [[], []]


class DynamicSliceRule(_IndexedRule):
    def pieces(self, operands: Sequence[State], indices: Sequence[np.ndarray]) -> list[Piece]:
        return dynamic.dynamic_slice(dynamic.starts_of(indices, operands[0].shape, self.shape), self.shape)

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        firsts, lasts = self._start_range(operands, self.shape)
        if firsts == lasts:
            return _moved(dynamic.dynamic_slice(firsts, self.shape), operands[:1], self.type, limit)
        result = operands[0]
        for axis, (first, last, size) in enumerate(zip(firsts, lasts, self.shape, strict=True)):
            result = _sliding_hull(result, axis, first, last, size)
        return result


class DynamicUpdateSliceRule(_IndexedRule):
    arrays = 2

    def pieces(self, operands: Sequence[State], indices: Sequence[np.ndarray]) -> list[Piece]:
        update = operands[1].shape
        return dynamic.dynamic_update_slice(dynamic.starts_of(indices, self.shape, update), update, self.shape)

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        target, update = operands[:2]
        firsts, lasts = self._start_range(operands, update.shape)
        if firsts == lasts or 0 in update.shape:
            pieces = dynamic.dynamic_update_slice(firsts, update.shape, self.shape)
            return _moved(pieces, operands[:2], self.type, limit)
        reach = tuple(last - first + size for first, last, size in zip(firsts, lasts, update.shape, strict=True))
        pieces = dynamic.dynamic_update_slice(firsts, reach, self.shape)
        return hull(target, _moved(pieces, [target, coarse(update, reach)], self.type, limit), limit)


class GatherRule(_IndexedRule):
    @cached_property
    def numbers(self) -> dynamic.Gather:
        return dynamic.Gather.of(self.instr, shape_of(static_type(self.operand_types[1])), self.shape)

    def pieces(self, operands: Sequence[State], indices: Sequence[np.ndarray]) -> list[Piece]:
        return self.numbers.pieces(operands[0].shape, indices[0])

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        data, indices = operands
        picked = _moved(self.pieces(operands, [indices.low]), [data], self.type, limit)
        if indices.known.all():
            return picked
        numbers, vector = self.numbers, self.numbers.vector_axis < len(indices.shape)
        for component, axis in enumerate(numbers.components):
            starts = cropped(indices, numbers.vector_axis, component, 1) if vector else indices
            room = data.shape[axis] - numbers.window[axis]
            first, last = dynamic.clamped(starts.low, room).min(), dynamic.clamped(starts.high, room).max()
            data = _sliding_hull(data, axis, int(first), int(last), numbers.window[axis])
        anywhere = _moved(numbers.pieces(data.shape, indices.low), [data], self.type, limit)
        index_known = np.asarray(indices.known.all(numbers.vector_axis if vector else (), keepdims=True))
        return selected(move([numbers.index_piece()], [index_known], self.shape, limit), picked, anywhere, limit)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        axes = self.numbers.batch_axes
        yield 1, [index[axes[axis]] if axis in axes else None for axis in range(len(operands[1].shape))]
        yield locate(self.pieces(operands, [operands[1].low]), [operands[0].shape], index)


class ConditionalRule(Rule):
    """One result of a conditional. Its operands are the selector, followed by that result of each branch."""

    evaluates = False
    keeps_axes = True

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        taken = self._possible(operands)
        return operands[taken[0]].known if len(taken) == 1 else NONE_KNOWN

    def term(self, operands: Sequence[State], request: Request) -> Term:
        return request.term(operands[self._possible(operands)[0]])

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        return hull_of([operands[position] for position in self._possible(operands)], limit)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return [(0, None), *((position, index) for position in self._possible(operands))]

    def sizes(self, operands: Sequence[Ranges]) -> tuple[Ranges | None, ...]:
        return sizes_of_any([operands[position] for position in self._possible(operands)])

    @staticmethod
    def _possible(operands: Sequence[State]) -> list[int]:
        """Returns the positions, among the operands, of the branches that may be taken."""
        selector, last = operands[0], len(operands) - 2
        if isinstance(selector, PendingArray):
            return list(range(1, len(operands)))
        low, high = int(selector.low.flat[0]), int(selector.high.flat[0])
        if selector.type.kind == "bool":
            return sorted({2 - low, 2 - high})
        # An index out of range takes the last branch.
        taken = {*range(max(low, 0), min(high, last) + 1), *([last] if low < 0 or high > last else [])}
        return sorted(1 + branch for branch in taken)
