"""What a compiler can know of each element before the program runs: its value, or bounds on it."""

from __future__ import annotations

from hlo_viz.analysis.inference.blame import Why
from hlo_viz.analysis.inference.cells import Unrolled
from hlo_viz.analysis.inference.facts import Fact, Facts
from hlo_viz.analysis.inference.solver import Solver
from hlo_viz.ir.program import Program

__all__ = ["Fact", "Facts", "Why", "infer"]


def infer(program: Program) -> Facts:
    graph = Unrolled(program)
    Solver(graph).solve()
    return Facts(program, graph.cells)
