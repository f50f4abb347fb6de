"""Splits a replaced expression where its outermost rule is known, so that neighbouring rewrites are told apart.

If `a / 4` became `b * 0.25`, then b has the value of a, whatever the pass did to a.
"""

from __future__ import annotations

import math
from collections.abc import Container

from hlo_viz.changes.constants import Constants
from hlo_viz.changes.matching.signatures import same_shapes
from hlo_viz.ir.program import Instr, Program

# A reciprocal in bfloat16 is within this share of the exact one.
_ROUNDING = 2**-7


class Neighbours:
    def __init__(self, before: Program, after: Program, removed: Container[str]) -> None:
        self._before, self._after, self._removed = before.instrs, after.instrs, removed
        self._constants = Constants.of(before), Constants.of(after)

    def replaced_under(self, old: str, new: str) -> list[tuple[str, str]]:
        """The removed ops under `old` that were replaced by a rule of their own, each with its replacement."""
        pairs = {old: new}
        pending = [old]
        for name in pending:
            for first, second in self._same_operands(self._before[name], self._after[pairs[name]]):
                if first.name in self._removed and first.name not in pairs and same_shapes(first, second):
                    pairs[first.name] = second.name
                    pending.append(first.name)
        return [(name, pairs[name]) for name in pending[1:]]

    def _same_operands(self, old: Instr, new: Instr) -> list[tuple[Instr, Instr]]:
        """The values that must be equal for a known rule to have turned one op into the other."""
        if not len(old.operands) == len(new.operands) == 2:
            return []
        a, x = (self._before[name] for name, _ in old.operands)
        b, y = (self._after[name] for name, _ in new.operands)
        if (old.op, x.op, new.op, y.op) == ("divide", "sqrt", "multiply", "rsqrt"):
            return [(a, b), (self._before[x.operands[0].name], self._after[y.operands[0].name])]
        first, second = self._constants[0].value(x.name), self._constants[1].value(y.name)
        if (old.op, new.op) == ("power", "multiply"):
            return [(a, b)] * (first == 2 and b is y)
        if first is None or second is None:
            return []
        if (old.op, new.op) == ("divide", "multiply"):
            return [(a, b)] * math.isclose(first * second, 1, rel_tol=_ROUNDING)
        return [(a, b)] * ((old.op, new.op) == ("subtract", "add") and first == -second)
