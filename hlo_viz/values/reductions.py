"""Rules for ops in which an element depends on a whole row: reduce, sort and top-k."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.ir.program import Instr, Ref, closure
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.indexing.pieces import Shape, within
from hlo_viz.values import floats, integers
from hlo_viz.values.bounded_shapes import index_below
from hlo_viz.values.integers import Interval
from hlo_viz.values.ranges import (
    MOST_ELEMENTS,
    Ranges,
    between,
    coarse,
    conjunction,
    cropped,
    hull,
    hull_along,
    is_integral,
    selected,
    unknown,
)
from hlo_viz.values.rule import Request, Rule, Source, State

_EXTREMES = {"maximum": np.maximum, "minimum": np.minimum, "or": np.maximum, "and": np.minimum}
_SELECTIONS = ("maximum", "minimum", "select")
"""The ops that return one of their last two operands."""


def _is_zero(x: Ranges) -> bool:
    return bool(x.known.all() and not x.low.any())


def _rows_known(operands: Sequence[State], axes: Sequence[int], limit: int) -> np.ndarray:
    return conjunction([np.asarray(operand.known.all(tuple(axes), keepdims=True)) for operand in operands], limit)


def _whole_rows(operands: Sequence[State], axes: Sequence[int], request: Request) -> list[Term]:
    """Returns the operands as terms that are expanded along `axes`, and stay compact along the other dimensions."""
    joint = np.broadcast_shapes(*(request.term(operand).shape for operand in operands))
    shape = tuple(operands[0].shape[axis] if axis in axes else size for axis, size in enumerate(joint))
    return [request.term(operand, within(shape, request.limit)) for operand in operands]


class ReduceRule(Rule):
    @cached_property
    def axes(self) -> list[int]:
        return attributes.DIMENSIONS.of(self.instr)

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        rows = _rows_known(operands[: self._count], self.axes, limit).squeeze(tuple(self.axes))
        return np.asarray(rows & all(init.known.all() for init in operands[self._count :]))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        terms = _whole_rows(operands[: self._count], self.axes, request)
        terms += map(request.term, operands[self._count :])
        shape = tuple(size for axis, size in enumerate(terms[0].shape) if axis not in self.axes)
        return request.apply(self.instr, terms, self.resized(shape))[self.leaf]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        x, init = operands[self.leaf], operands[self._count + self.leaf]
        if x.type.dtype != self.type.dtype or self.type.kind == "complex":
            return unknown(self.type)
        if not x.type.size:
            return coarse(init, self.shape)
        init, code = coarse(init, x.shape), self._combiner
        if code in _EXTREMES and (code in ("maximum", "minimum") or self.type.kind == "bool"):
            result = self._extreme(_EXTREMES[code], x, init)
        # XLA may add the initial value any number of times, so a sum has bounds only if that value is zero.
        elif code == "add" and _is_zero(init):
            result = self._sum(x)
        elif self._only_selects:
            result = hull(hull_along(x, self.axes), init)
        else:
            result = unknown(x.type)
        return result.map(lambda array: array.squeeze(tuple(self.axes)), self.shape)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        kept = iter(index)
        row = [None if axis in self.axes else next(kept) for axis in range(len(operands[0].shape))]
        return [(position, row if position < self._count else None) for position in range(len(operands))]

    def result_axis(self, position: int, axis: int) -> int | None:
        return None if axis in self.axes else axis - sum(other < axis for other in self.axes)

    def without_padding(self, operands: Sequence[Ranges], position: int, axis: int) -> Ranges | None:
        x, init = operands[position], operands[self._count + position]
        size = x.sizes[axis]
        assert size is not None
        if x.type.dtype != init.type.dtype or not all(each.sizes for each in operands[: self._count]):
            return None
        # XLA fills the padding with the initial value, which changes nothing only if that is the identity.
        x = cropped(x, axis, 0, int(size.high) if self._is_identity(init) else x.shape[axis])
        either = selected(index_below(x, axis, size.low), x, hull(x, coarse(init, x.shape)), MOST_ELEMENTS)
        return replace(either, sizes=operands[position].sizes)

    def _is_identity(self, init: Ranges) -> bool:
        """Whether combining the initial value once more leaves the result as it is."""
        return self._combiner in _EXTREMES or (self._combiner == "add" and _is_zero(init))

    @property
    def _count(self) -> int:
        """The number of inputs. The operands are the inputs, followed by as many initial values."""
        return len(self.operand_types) // 2

    @cached_property
    def _reducer_output(self) -> tuple[Instr, set[Ref]]:
        """The op in the reducer that computes this result, and the two parameters that belong to this result."""
        body = self.program.bodies[self.instr.bodies[0]]
        outputs = body.outputs
        if opcode(root := self.program.instr(outputs[0].name)) == "tuple":
            outputs = root.operands
        count = len(body.params) // 2
        return self.program.instr(outputs[self.leaf].name), set(map(Ref, body.params[self.leaf :: count]))

    @cached_property
    def _combiner(self) -> str:
        """The reducer's opcode if it only applies one op to its two parameters, and otherwise an empty string."""
        instr, arguments = self._reducer_output
        return opcode(instr) if len(instr.operands) == 2 and set(instr.operands) == arguments else ""

    @cached_property
    def _only_selects(self) -> bool:
        """Whether the reducer always returns one of its two parameters, as an argmax's does."""
        root, arguments = self._reducer_output
        instrs = self.program.instrs
        choices = closure([root.name], lambda name: [ref.name for ref in instrs[name].operands[-2:]])
        return all(Ref(name) in arguments or opcode(instrs[name]) in _SELECTIONS for name in choices)

    def _extreme(self, pick: np.ufunc, x: Ranges, init: Ranges) -> Ranges:
        def along(array: np.ndarray, start: np.ndarray) -> np.ndarray:
            return np.asarray(pick(pick.reduce(array, tuple(self.axes), keepdims=True), start))

        low, high = along(x.low, init.low), along(x.high, init.high)
        bounded = x.bounded.all(tuple(self.axes), keepdims=True) & init.bounded
        result = between(x.type, low, high, bounded)
        if x.type.dtype in floats.IEEE:
            return floats.to_ranges(x.type, *floats.intervals([result]))
        return result if is_integral(x.type) else unknown(x.type)

    def _sum(self, x: Ranges) -> Ranges:
        def add(array: np.ndarray) -> np.ndarray:
            repeats = math.prod(x.shape[axis] for axis in self.axes if array.shape[1 + axis] == 1)
            return np.asarray(array.sum(tuple(1 + axis for axis in self.axes), keepdims=True) * repeats)

        if x.type.kind in ("signed", "unsigned"):
            (interval,) = integers.intervals([x], unlimited=True)
            return integers.to_ranges(x.type, Interval(add(interval.low), add(interval.high)), x.bounded.all())
        if x.type.dtype not in floats.IEEE or not x.bounded.any():
            return unknown(x.type)
        count = math.prod(x.shape[axis] for axis in self.axes)
        return floats.to_ranges(x.type, floats.total(floats.intervals([x])[0], count, x.type, add))


class SortRule(Rule):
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

    def result_axis(self, position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class TopKRule(Rule):
    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        (x,) = operands
        if self.leaf == 1:
            return between(self.type, 0, x.shape[-1] - 1)
        return replace(hull_along(x, [len(x.shape) - 1]), type=self.type)
