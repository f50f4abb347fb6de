"""Which ops have no value before the program runs, whatever their operands are, and why."""

from __future__ import annotations

from collections.abc import Callable

from hlo_viz import ops
from hlo_viz.ir import dialects, literals
from hlo_viz.ir.dialects import Support
from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ops.attributes import call_target
from hlo_viz.ops.definition import Trait


def run_time_only(instr: Instr) -> str:
    """Why XLA cannot compute this op ahead of time, as words that follow its name. It is empty if XLA can."""
    row = ops.of(instr)
    code = row.opcode
    if row.run_time_only:
        return row.run_time_only
    if code == "custom-call":
        return f"calls {call_target(instr) or 'code'}, which the compiler cannot see into"
    if code.endswith(("-start", "-update", "-done")):
        return "is part of an asynchronous operation"
    if literals.is_elided(instr):
        return "is a constant whose elements were left out of the text"
    if code == "call" and not instr.bodies:
        return "calls a function that is not defined in this module"
    if dialects.lookup(instr.dialect).support < Support.NATIVE and not row.has(Trait.STRUCTURE, Trait.CALL):
        return "is not one of XLA's ops, so it has to be lowered first"
    return "has side effects" if ops.has_effects(instr) else ""


class Obstacles:
    """Finds the first op to which `objection` applies, in an op or in anything that it calls."""

    def __init__(self, program: Program, objection: Callable[[Instr], str]) -> None:
        self._program = program
        self._objection = objection
        self._in_body: dict[str, str] = {}

    def of(self, instr: Instr) -> str:
        """Why `instr` cannot be computed, as words that follow its name. It is empty if there is no obstacle."""
        return self._objection(instr) or next(filter(None, map(self._inside, instr.bodies)), "")

    def _inside(self, top: str) -> str:
        stack = [top]
        while top not in self._in_body:
            body = self._program.bodies[stack[-1]]
            callees = [callee for callee in body.callees if callee not in self._in_body]
            if not callees:
                self._in_body[stack.pop()] = self._first_in(body)
            elif callees[0] in stack:
                self._in_body[stack.pop()] = f"calls {callees[0]}, which is recursive"
            else:
                stack.append(callees[0])
        return self._in_body[top]

    def _first_in(self, body: Body) -> str:
        if not body.root:
            return f"calls {body.name}, which is not defined in this module"
        for instr in body.instrs:
            if objection := self._objection(instr):
                return f"contains {instr.name}, which {objection}"
            if nested := next(filter(None, (self._in_body[callee] for callee in instr.bodies)), ""):
                return nested
        return ""
