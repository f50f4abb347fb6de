"""Finds the values that depend only on constants, and the ops that such a value leaves without effect."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence

from hlo_viz import ops
from hlo_viz.changes.expressions import direction
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

_SPLAT = re.compile(r"(?:dense<)?[{ ]*(true|false|-?inf|-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)[} ]*(?:>.*)?")
_WHOLE_NUMBER = re.compile(r"\d+")
# For each op, the operand that leaves the other as it is.
_NEUTRAL = {"add": 0, "subtract": 0, "or": 0, "multiply": 1, "divide": 1, "maximum": -math.inf, "minimum": math.inf}
# These are applied only to 0 and 1, for which they are exact in every element type.
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "convert": float,
    "abs": abs,
    "chlo.square": abs,
}


class Constants:
    """`operands` gives the names of a node's operands, so the caller decides which wrappers are seen through."""

    def __init__(self, instrs: Mapping[str, Instr], operands: Callable[[str], Sequence[str]]) -> None:
        self._instrs, self._operands = instrs, operands
        self._values: dict[str, float | None] = {}

    @classmethod
    def of(cls, program: Program) -> Constants:
        """The constants of a program as it is written, with no wrapper seen through."""
        instrs = program.instrs
        return cls(instrs, lambda name: [operand for operand, _ in instrs[name].operands])

    def value(self, name: str) -> float | None:
        """The number in every element of a node. It is NaN for any other constant, and None if the node may vary."""
        values, pending = self._values, [name]
        while pending:
            instr = self._instrs[each := pending[-1]]
            values.setdefault(each, None)
            is_pure = ops.has(instr, Trait.ELEMENTWISE, Trait.REARRANGES, Trait.REPEATS) and not instr.bodies
            operands = self._operands(each) if is_pure else ()
            blocker = next((operand for operand in operands if values.get(operand) is None), None)
            if blocker is not None and blocker not in values:
                pending.append(blocker)
                continue
            pending.pop()
            if blocker is None:
                values[each] = _computed(instr, [values[operand] or 0.0 for operand in operands])
        return values[name]

    def passed_operand(self, name: str) -> int | None:
        """The index of the operand that an op only passes on, as `x + 0` does. It is None for any other op."""
        instr = self._instrs[name]
        code = ops.in_xla(instr).opcode
        if code not in _NEUTRAL and code not in ("select", "and", "compare"):
            return None
        operands = self._operands(name)
        if code == "select":
            condition = self.value(operands[0]) if len(operands) == 3 else None
            return 1 if condition == 1 else 2 if condition == 0 else None
        if len(operands) != 2:
            return None
        neutral = _NEUTRAL.get(code)
        type_ = self._instrs[operands[0]].type
        if neutral is None and isinstance(type_, Tensor) and type_.dtype == "pred":
            neutral = 1 if code == "and" else {"NE": 0, "EQ": 1}.get(direction(instr))
        for index in (0, 1) if ops.has(instr, Trait.COMMUTATIVE) else (0,):
            if neutral is not None and self.value(operands[1 - index]) == neutral:
                return index
        return None


def _computed(instr: Instr, operands: list[float]) -> float | None:
    code = opcode(instr)
    if code == "constant":
        found = _SPLAT.fullmatch(instr.attrs.get("value", ""))
        return float(found[1].replace("true", "1").replace("false", "0")) if found else math.nan
    if code == "iota":
        axis = _WHOLE_NUMBER.match(instr.attrs.get("iota_dimension", ""))
        shape = getattr(instr.type, "shape", None) or ()
        return 0.0 if axis and shape[int(axis[0]) :][:1] == (1,) else None
    if not operands:
        return None
    if code in ("broadcast", "reshape", "transpose"):
        return operands[0]
    if code == "negate":
        return -operands[0]
    if code == "multiply" and 0 in operands and all(map(math.isfinite, operands)):
        return 0.0
    is_exact = code in _ARITHMETIC and len(operands) == 1 + (code in _NEUTRAL) and {*operands} <= {0, 1}
    return result if is_exact and (result := _ARITHMETIC[code](*operands)) in (0, 1) else math.nan
