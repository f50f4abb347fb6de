"""Has XLA compute each dot, convolution or reduction whose partial sums may overflow, which 64 bits would hide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.interpreter import Evaluate, Moment, Operation, rounded, widened
from hlo_viz.interpreter.kernels import combiner
from hlo_viz.interpreter.precision import magnitude
from hlo_viz.nans.probes import is_float
from hlo_viz.ops.definition import Trait

_F16_MAX = 65504


def combines_by(op: Operation) -> str:
    """The op that joins the terms of a dot, a convolution or a reduction; or "" for any other op."""
    if op.has(Trait.CONTRACTION):
        return "add"
    return combiner(op.program, op.instr) if op.has(Trait.REDUCTION) and not op.exchange else ""


class WithXlaSums:
    """An `Evaluate` that is `evaluate`, except where an op's result depends on the order of its terms.

    Such an op is compiled as in an executable if `is_compiled`, and is otherwise run as written.
    """

    def __init__(self, evaluate: Evaluate, *, is_compiled: bool) -> None:
        self._evaluate, self._is_compiled = evaluate, is_compiled
        self._order_dependent: set[tuple[str, tuple[str | int, ...]]] = set()

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        if not _may_overflow_part_way(op, operands, moment):
            return self._evaluate(op, operands, moment)
        result = (op.optimized if self._is_compiled else op.as_written)(*operands)
        # XLA usually accumulates a dot of f16 in f32, where its terms fit.
        is_accumulated_wider = op.has(Trait.CONTRACTION) and _largest(op) <= _F16_MAX
        if not is_accumulated_wider or (_kinds(result) != _kinds(rounded(op, operands, moment))).any():
            self._order_dependent.add((op.instr.name, moment.place))
        return result

    def depended_on_order(self, op: Operation, moment: Moment) -> bool:
        """Whether the op's result depended on the order of its terms at this moment of an earlier run."""
        return (op.instr.name, moment.place) in self._order_dependent


def _may_overflow_part_way(op: Operation, operands: Sequence[Any], moment: Moment) -> bool:
    """Whether some order of the terms reaches an infinity that the result in 64 bits does not account for."""
    combine = combines_by(op)
    if combine not in ("add", "multiply") or not op.is_numpy or widened(np.zeros((), op.dtypes[0])).dtype.kind != "f":
        return False
    largest, floats = _largest(op), [each for each in operands if is_float(each)]
    if combine == "multiply":
        bound = op(*(np.maximum(magnitude(each), 1) if is_float(each) else each for each in operands))
        return bool((bound > largest).any() and ((bound > largest) & np.isfinite(rounded(op, operands, moment))).any())
    is_product = op.has(Trait.CONTRACTION)
    peaks = [float(magnitude(each).max(initial=0)) for each in floats]
    if (math.prod(peaks) if is_product else sum(peaks)) * sum(each.size for each in floats) <= largest:
        return False
    # Scaled down, even the terms of an f64 op have a finite total.
    scale = 2**-16 / math.sqrt(largest)
    limit = largest * scale * (scale if is_product else 1)
    finite = [np.where(np.isfinite(each), each * scale, 0) if is_float(each) else each for each in operands]
    total, size = op(*finite), op(*(np.asarray(abs(each)) if is_float(each) else each for each in finite))
    positive, negative, result = (size + total) / 2, (size - total) / 2, rounded(op, operands, moment)
    return bool((((positive > limit) & (result < np.inf)) | ((negative > limit) & (result > -np.inf))).any())


def _largest(op: Operation) -> float:
    return float(ml_dtypes.finfo(op.dtypes[0]).max)


def _kinds(array: np.ndarray) -> np.ndarray:
    """A different number for a finite element, a NaN, and each infinity."""
    return np.nan_to_num(np.where(np.isfinite(array), 0, array), nan=1)
