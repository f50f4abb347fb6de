"""Ops in which an element depends on a whole row: reduce, sort and top-k."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.ir.program import Instr, Ref
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.indexing.pieces import Shape, within
from hlo_viz.values import floats, integers
from hlo_viz.values.bounded_shapes import before
from hlo_viz.values.integers import Interval
from hlo_viz.values.ranges import (
    MOST_ELEMENTS,
    Ranges,
    between,
    chosen,
    coarse,
    cropped,
    extent,
    hull,
    hull_along,
    is_integral,
    unknown,
)
from hlo_viz.values.rule import Request, Rule, Source, State

_EXTREMES = {"maximum": np.maximum, "minimum": np.minimum, "or": np.maximum, "and": np.minimum}


def _is_zero(x: Ranges) -> bool:
    return bool(x.known.all() and not x.low.any())


def _rows_known(operands: Sequence[State], axes: Sequence[int], limit: int) -> np.ndarray:
    masks = [np.asarray(operand.known.all(tuple(axes), keepdims=True)) for operand in operands]
    extent(masks, limit)
    return np.asarray(reduce(np.logical_and, masks))


def _whole_rows(operands: Sequence[State], axes: Sequence[int], request: Request) -> list[Term]:
    """The operands, spelled out along `axes` and still compact across them."""
    joint = np.broadcast_shapes(*(request.term(operand).shape for operand in operands))
    shape = tuple(operands[0].shape[axis] if axis in axes else size for axis, size in enumerate(joint))
    return [request.term(operand, within(shape, request.limit)) for operand in operands]


class Reduce(Rule):
    @cached_property
    def axes(self) -> list[int]:
        return attributes.DIMENSIONS.of(self.instr)

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        inputs, inits = self._halves(operands)
        rows = _rows_known(inputs, self.axes, limit).squeeze(tuple(self.axes))
        return np.asarray(rows & all(init.known.all() for init in inits))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        inputs, inits = self._halves(operands)
        terms = _whole_rows(inputs, self.axes, request)
        shape = tuple(size for axis, size in enumerate(terms[0].shape) if axis not in self.axes)
        return request.apply(self.instr, [*terms, *map(request.term, inits)], self.resized(shape))[self.leaf]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        x, init = operands[self.leaf], operands[len(operands) // 2 + self.leaf]
        if x.type.dtype != self.type.dtype or self.type.kind == "complex":
            return unknown(self.type)
        if not x.type.size:
            return coarse(init, self.shape)
        init, code = coarse(init, x.shape), self._combiner
        if code in _EXTREMES and (code in ("maximum", "minimum") or self.type.kind == "bool"):
            result = self._extreme(_EXTREMES[code], x, init)
        # XLA may fold the initial value in any number of times, so only the identity leaves a sum predictable.
        elif code == "add" and _is_zero(init):
            result = self._sum(x)
        elif self._only_picks:
            result = hull(hull_along(x, self.axes), init)
        else:
            result = unknown(x.type)
        return result.map(lambda array: array.squeeze(tuple(self.axes)), self.shape)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        kept, count = iter(index), len(operands) // 2
        row = [None if axis in self.axes else next(kept) for axis in range(len(operands[0].shape))]
        return [(position, row if position < count else None) for position in range(len(operands))]

    def carried(self, position: int, axis: int) -> int | None:
        return None if axis in self.axes else axis - sum(other < axis for other in self.axes)

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        x, init = operands[position], operands[len(operands) // 2 + position]
        size = x.sizes[axis]
        assert size is not None
        if x.type.dtype != init.type.dtype or not all(each.sizes for each in operands[: len(operands) // 2]):
            return None
        # XLA fills the padding with the initial value, which changes nothing only if that is the identity.
        x = cropped(x, axis, 0, int(size.high) if self._ignores(init) else x.shape[axis])
        either = chosen(before(x, axis, size.low), x, hull(x, coarse(init, x.shape)), MOST_ELEMENTS)
        return replace(either, sizes=operands[position].sizes)

    def _ignores(self, init: Ranges) -> bool:
        return self._combiner in _EXTREMES or (self._combiner == "add" and _is_zero(init))

    @staticmethod
    def _halves(operands: Sequence[State]) -> tuple[Sequence[State], Sequence[State]]:
        return operands[: len(operands) // 2], operands[len(operands) // 2 :]

    @cached_property
    def _own(self) -> tuple[Instr, set[Ref]]:
        """The op that gives this result in the reducer, and the two arguments that it is a result for."""
        body = self.program.bodies[self.instr.bodies[0]]
        outputs = body.outputs
        if opcode(root := self.program.instr(outputs[0].name)) == "tuple":
            outputs = root.operands
        count = len(body.params) // 2
        return self.program.instr(outputs[self.leaf].name), set(map(Ref, body.params[self.leaf :: count]))

    @cached_property
    def _combiner(self) -> str:
        """The one op that the reducer applies to its two arguments, if that is all it does."""
        instr, arguments = self._own
        return opcode(instr) if len(instr.operands) == 2 and set(instr.operands) == arguments else ""

    @cached_property
    def _only_picks(self) -> bool:
        """Whether the reducer always returns one of its two arguments, as that of an argmax does."""
        instr, arguments = self._own
        reached, seen = [instr], {instr.name}
        for instr in reached:
            if Ref(instr.name) not in arguments:
                if opcode(instr) not in ("maximum", "minimum", "select"):
                    return False
                names = {ref.name for ref in instr.operands[-2:]} - seen
                seen |= names
                reached += map(self.program.instr, names)
        return True

    def _extreme(self, pick: np.ufunc, x: Ranges, init: Ranges) -> Ranges:
        def along(array: np.ndarray, start: np.ndarray) -> np.ndarray:
            return np.asarray(pick(pick.reduce(array, tuple(self.axes), keepdims=True), start))

        low, high = along(x.low, init.low), along(x.high, init.high)
        closed = x.closed.all(tuple(self.axes), keepdims=True) & init.closed
        result = between(x.type, low, high, closed)
        if x.type.dtype in floats.IEEE:
            return floats.fitted(x.type, *floats.spans([result]))
        return result if is_integral(x.type) else unknown(x.type)

    def _sum(self, x: Ranges) -> Ranges:
        def add(array: np.ndarray) -> np.ndarray:
            repeats = math.prod(x.shape[axis] for axis in self.axes if array.shape[1 + axis] == 1)
            return np.asarray(array.sum(tuple(1 + axis for axis in self.axes), keepdims=True) * repeats)

        if x.type.kind in ("signed", "unsigned"):
            (span,) = integers.spans([x], unlimited=True)
            return integers.fitted(x.type, Interval(add(span.low), add(span.high)), x.closed.all())
        if x.type.dtype not in floats.IEEE or not x.closed.any():
            return unknown(x.type)
        count = math.prod(x.shape[axis] for axis in self.axes)
        return floats.fitted(x.type, floats.total(floats.spans([x])[0], count, x.type, add))


class Sort(Rule):
    @cached_property
    def axis(self) -> int:
        return attributes.DIMENSION.of(self.instr, -1) % len(self.shape)

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        return _rows_known(operands, [self.axis], limit)

    def term(self, operands: Sequence[State], request: Request) -> Term:
        terms = _whole_rows(operands, [self.axis], request)
        return request.apply(self.instr, terms, self.resized(terms[0].shape))[self.leaf]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        return hull_along(operands[self.leaf], [self.axis])

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        row = [None if axis == self.axis else i for axis, i in enumerate(index)]
        return [(position, row) for position in range(len(operands))]

    def carried(self, position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class TopK(Rule):
    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        (x,) = operands
        if self.leaf == 1:
            return between(self.type, 0, x.shape[-1] - 1)
        return replace(hull_along(x, [len(x.shape) - 1]), type=self.type)
