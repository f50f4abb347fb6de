"""Value inference: finds the value of each element, or bounds on it, before the program runs.

`graph` flattens the program, `rule_table` picks a rule for each op, `solver` applies the rules, and `facts` presents
the results.
"""

from __future__ import annotations

from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.program import Program
from hlo_viz.values.constants import static_value
from hlo_viz.values.explanation import Why
from hlo_viz.values.facts import Fact, ProgramFacts
from hlo_viz.values.graph import Unrolled
from hlo_viz.values.solver import Solver

__all__ = ["Fact", "ProgramFacts", "Why", "infer", "static_value"]


@no_cycle_collection()
def infer(program: Program) -> ProgramFacts:
    """Infers what is known of every node of the program.

    The cycle collector is paused meanwhile. It would scan the growing graph again and again, and free next to nothing.
    """
    graph = Unrolled(program)
    Solver(graph).solve()
    return ProgramFacts(program, graph.arrays)
