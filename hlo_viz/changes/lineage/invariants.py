"""Finds the values that a loop carries unchanged, so that an op can be followed when it is moved out of the loop."""

from __future__ import annotations

from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ops import opcode
from hlo_viz.ops.flow import ELEMENT, element_index


def invariant_source(program: Program, instr: Instr) -> Ref | None:
    """If an instruction reads a value that its loop never changes, the value that the loop was given."""
    name = instr.operands[0].name if instr.op == ELEMENT and instr.operands else instr.name
    if opcode(program.instrs[name]) != "parameter" or (program.syntax == "hlo" and name == instr.name):
        return None
    home = program.bodies[program.body_of[name]]
    callers = program.callers.get(home.name, ()) if home.name != program.entry else ()
    if len(callers) != 1 or opcode(loop := program.instrs[callers[0]]) != "while" or len(loop.bodies) != 2:
        return None
    body = program.bodies[loop.bodies[1]]
    if program.syntax == "mlir":
        index = home.params.index(name)
        is_there = index < min(len(body.params), len(body.outputs), len(loop.operands))
        return loop.operands[index] if is_there and body.outputs[index].name == body.params[index] else None
    if not body.root or not loop.operands:
        return None
    index, first, last = element_index(instr), program.instrs[loop.operands[0].name], body.by_name[body.root]
    if not first.op == last.op == "tuple" or not 0 <= index < min(len(first.operands), len(last.operands)):
        return None
    result = program.instrs[last.operands[index].name]
    is_kept = result.op == ELEMENT and element_index(result) == index and (result.operands[0].name,) == body.params
    return first.operands[index] if is_kept else None
