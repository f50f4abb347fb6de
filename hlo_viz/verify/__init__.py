"""Finds the step, the rewrite, the node and the source line at which a trace's results change."""

from hlo_viz.verify.comparison import Tolerance
from hlo_viz.verify.inputs import sample_arguments
from hlo_viz.verify.nodes import differing_nodes
from hlo_viz.verify.report import verify
from hlo_viz.verify.verdict import Culprit, Mark, Outcome, Unchecked, Verdict

__all__ = [
    "Culprit", "Mark", "Outcome", "Tolerance", "Unchecked", "Verdict", "differing_nodes", "sample_arguments", "verify",
]  # fmt: skip
