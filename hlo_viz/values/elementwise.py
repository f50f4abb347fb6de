"""Rules for elementwise ops: arithmetic, compare, convert and select."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from hlo_viz.evaluator.assembly import Term
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import attributes, opcode
from hlo_viz.ops.indexing.pieces import Shape, within
from hlo_viz.values import floats, integers, linear
from hlo_viz.values.integers import Interval
from hlo_viz.values.ranges import (
    Ranges,
    between,
    coarse,
    conjunction,
    element,
    extent,
    hull,
    is_integral,
    limits,
    selected,
    unknown,
)
from hlo_viz.values.rule import Request, Rule, Source, State


class ElementwiseRule(Rule):
    keeps_axes = True

    def computable(self, operands: Sequence[State], limit: int) -> np.ndarray:
        masks = [operand.known for operand in operands]
        empty = [mask for mask in masks if not mask.any()]
        return empty[0] if empty else conjunction(masks, limit)

    def term(self, operands: Sequence[State], request: Request) -> Term:
        terms = [request.term(operand) for operand in operands]
        shape = within(np.broadcast_shapes(*(term.shape for term in terms)), request.limit)
        expanded = [request.batch.broadcast(term, shape) for term in terms]
        return request.apply(self.instr, expanded, self.resized(shape))[0]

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

    def _compare(self, left: Ranges, right: Ranges) -> Ranges | None:
        if is_integral(left.type):
            a, b = integers.intervals([left, right])
        elif left.type.dtype in floats.IEEE and left.bounded.any() and right.bounded.any():
            a, b = floats.intervals([left, right])
        else:
            return None
        order = attributes.COMPARE_TYPE.of(self.instr)
        if order == ("UNSIGNED" if left.type.kind == "signed" else "SIGNED"):
            return None
        less, greater = a.high < b.low, a.low > b.high
        # The total order tells -0 from +0 and bounds do not, so bounds that merely touch decide nothing.
        at_most, at_least = (less, greater) if order == "TOTALORDER" else (a.high <= b.low, a.low >= b.high)
        always, never = {
            "LT": (less, at_least),
            "LE": (at_most, greater),
            "GT": (greater, at_most),
            "GE": (at_least, less),
            "EQ": (at_most & at_least, less | greater),
            "NE": (less | greater, at_most & at_least),
        }[attributes.DIRECTION.of(self.instr)]
        return between(self.type, always[0, ...], ~never[0, ...], bounded=False)


class SelectRule(ElementwiseRule):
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
        return selected(predicate.low, on_true, selected(~predicate.high, on_false, either, limit), limit)

    def rough_bounds(self, operands: Sequence[Ranges]) -> Ranges:
        return hull(coarse(operands[1]), coarse(operands[2]))

    def sources(self, operands: Sequence[Ranges], index: Shape) -> Iterable[Source]:
        at = index if operands[0].shape else ()
        return [(0, at), (1 if element(operands[0].low, at) else 2, index)]


def _convert(x: Ranges, to: Tensor) -> Ranges | None:
    if is_integral(x.type):
        (interval,) = integers.intervals([x], unlimited=to.dtype in ("s64", "u64"))
    elif x.type.dtype in floats.IEEE and x.bounded.any():
        (interval,) = floats.intervals([x])
    else:
        return None
    if to.kind == "bool":
        always, never = (interval.low > 0) | (interval.high < 0), (interval.low == 0) & (interval.high == 0)
        return between(to, always[0, ...], ~never[0, ...], bounded=False)
    if to.dtype in floats.IEEE:
        return floats.to_ranges(to, Interval(interval.low.astype(np.float64), interval.high.astype(np.float64)))
    if not is_integral(to):
        return None
    if is_integral(x.type):
        return integers.to_ranges(to, interval, x.bounded.all())
    # The backend decides the result for a NaN, and for a float outside the range of the integer type.
    least, most = limits(to.dtype)
    fits = (interval.low >= max(least, -(2**53))) & (interval.high <= min(most, 2**53))
    low, high = (np.where(fits, end, 0).astype(np.int64).astype(object) for end in interval)
    return integers.to_ranges(to, Interval(np.where(fits, low, least), np.where(fits, high, most)), bounded=False)


def _is_finite(x: Ranges, to: Tensor) -> Ranges | None:
    if x.type.dtype not in floats.IEEE:
        return None
    (interval,) = floats.intervals([x])
    return between(to, (np.isfinite(interval.low) & np.isfinite(interval.high))[0, ...], True, bounded=False)
