"""What a compiler can know of each element before the program runs: its value, or bounds on it."""

from __future__ import annotations

from hlo_viz.ir.program import Program
from hlo_viz.values.blame import Why
from hlo_viz.values.cells import Unrolled
from hlo_viz.values.facts import Fact, ProgramFacts
from hlo_viz.values.solver import Solver

__all__ = ["Fact", "ProgramFacts", "Why", "infer"]


def infer(program: Program) -> ProgramFacts:
    graph = Unrolled(program)
    Solver(graph).solve()
    return ProgramFacts(program, graph.cells)
