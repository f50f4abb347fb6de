"""Ops in which each element depends on the operands' at the same place: arithmetic, compare, convert and select."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.indexing.pieces import Shape, within
from hlo_viz.values import floats, integers, linear
from hlo_viz.values.integers import Interval
from hlo_viz.values.ranges import Ranges, between, chosen, coarse, element, extent, hull, is_integral, limits, unknown
from hlo_viz.values.rule import Request, Rule, Source, State


class Elementwise(Rule):
    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        masks = [operand.known for operand in operands]
        if blank := [mask for mask in masks if not mask.any()]:
            return blank[0]
        extent(masks, limit)
        return np.asarray(reduce(np.logical_and, masks))

    def term(self, operands: Sequence[State], request: Request) -> Term:
        terms = [request.term(operand) for operand in operands]
        shape = within(np.broadcast_shapes(*(term.shape for term in terms)), request.limit)
        spread = [request.batch.broadcast(term, shape) for term in terms]
        return request.apply(self.instr, spread, self.resized(shape))[0]

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        code = opcode(self.instr)
        if code == "compare":
            result = self._compare(*operands)
        elif code == "convert":
            result = _convert(operands[0], self.type)
        elif code == "is-finite":
            result = _is_finite(operands[0], self.type)
        elif is_integral(self.type) and all(operand.type.dtype == self.type.dtype for operand in operands):
            result = integers.bounds(code, operands, self.type)
            result = result and linear.tightened(code, operands, result)
        else:
            result = floats.bounds(code, operands, self.type)
        return result or unknown(self.type)

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        return [(position, index if operand.shape else ()) for position, operand in enumerate(operands)]

    def carried(self, position: int, axis: int) -> int | None:
        return axis

    def _compare(self, left: Ranges, right: Ranges) -> Ranges | None:
        if is_integral(left.type):
            a, b = integers.spans([left, right])
        elif left.type.dtype in floats.IEEE and left.closed.any() and right.closed.any():
            a, b = floats.spans([left, right])
        else:
            return None
        order = attributes.COMPARE_TYPE.of(self.instr)
        if order == ("UNSIGNED" if left.type.kind == "signed" else "SIGNED"):
            return None
        less, greater = a.high < b.low, a.low > b.high
        # In the total order the two zeros differ, and bounds do not tell them apart.
        at_most, at_least = (less, greater) if order == "TOTALORDER" else (a.high <= b.low, a.low >= b.high)
        always, never = {
            "LT": (less, at_least),
            "LE": (at_most, greater),
            "GT": (greater, at_most),
            "GE": (at_least, less),
            "EQ": (at_most & at_least, less | greater),
            "NE": (less | greater, at_most & at_least),
        }[attributes.DIRECTION.of(self.instr)]
        return between(self.type, always[0, ...], ~never[0, ...], closed=False)


class Select(Elementwise):
    evaluates = False

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        predicate, on_true, on_false = operands
        if not isinstance(predicate, Ranges):
            return super().computable(operands, limit)
        extent([predicate.known, predicate.low, on_true.known, on_false.known], limit)
        return np.asarray(predicate.known & np.where(predicate.low, on_true.known, on_false.known))

    def bounds(self, operands: Sequence[Ranges], limit: int) -> Ranges:
        predicate, on_true, on_false = operands
        either = on_false if predicate.known.all() else hull(on_true, on_false, limit)
        return chosen(predicate.low, on_true, chosen(~predicate.high, on_false, either, limit), limit)

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        return hull(coarse(operands[1]), coarse(operands[2]))

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        at = index if operands[0].shape else ()
        return [(0, at), (1 if element(operands[0].low, at) else 2, index)]


def _convert(x: Ranges, to: Tensor) -> Ranges | None:
    if is_integral(x.type):
        (span,) = integers.spans([x], unlimited=to.dtype in ("s64", "u64"))
    elif x.type.dtype in floats.IEEE and x.closed.any():
        (span,) = floats.spans([x])
    else:
        return None
    if to.kind == "bool":
        always, never = (span.low > 0) | (span.high < 0), (span.low == 0) & (span.high == 0)
        return between(to, always[0, ...], ~never[0, ...], closed=False)
    if to.dtype in floats.IEEE:
        return floats.fitted(to, Interval(span.low.astype(np.float64), span.high.astype(np.float64)))
    if not is_integral(to):
        return None
    if is_integral(x.type):
        return integers.fitted(to, span, x.closed.all())
    # Outside the integer's range, and for NaN, the result is up to the backend.
    least, most = limits(to.dtype)
    fits = (span.low >= max(least, -(2**53))) & (span.high <= min(most, 2**53))
    low, high = (np.where(fits, end, 0).astype(np.int64).astype(object) for end in span)
    return integers.fitted(to, Interval(np.where(fits, low, least), np.where(fits, high, most)), closed=False)


def _is_finite(x: Ranges, to: Tensor) -> Ranges | None:
    if x.type.dtype not in floats.IEEE:
        return None
    (span,) = floats.spans([x])
    return between(to, (np.isfinite(span.low) & np.isfinite(span.high))[0, ...], True, closed=False)
