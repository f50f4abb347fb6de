"""Turns a GPU's library calls back into the ops that they stand for, so that any backend can run the module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hlo_viz.errors import IllTyped
from hlo_viz.ir.edits import expand, namer
from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ops import libraries
from hlo_viz.ops.libraries import Routine
from hlo_viz.xla.prepare.libraries import convolutions, matrices, sorting
from hlo_viz.xla.prepare.libraries.stand_in import Array, StandIn, Unsupported

_EXPANSIONS: dict[Routine, Callable[[StandIn], list[Array]]] = {
    Routine.MATMUL: matrices.matmul,
    Routine.TRIANGULAR_SOLVE: matrices.triangular_solve,
    Routine.CONVOLUTION: convolutions.forward,
    Routine.INPUT_GRADIENT: convolutions.input_gradient,
    Routine.KERNEL_GRADIENT: convolutions.kernel_gradient,
    Routine.SORT: sorting.radix_sort,
    Routine.TOP_K: sorting.top_k,
}


def without_library_calls(program: Program) -> Program:
    """Expands each call in HLO whose meaning is known. The others stay, and `refuse_library_calls` names them."""
    if not any(map(libraries.routine_of, program.instrs.values())):
        return program
    fresh = namer(program)
    bodies: list[Body] = []

    def rule(instr: Instr) -> list[Instr]:
        routine = libraries.routine_of(instr)
        if routine not in _EXPANSIONS:
            return [instr]
        expansion = StandIn(program, instr, fresh)
        try:
            instrs = expansion.finish(_EXPANSIONS[routine](expansion))
        except (Unsupported, IllTyped):
            return [instr]
        bodies.extend(expansion.bodies)
        return instrs

    expanded = expand(program, rule)
    return replace(expanded, bodies={**{body.name: body for body in bodies}, **expanded.bodies})
