"""Finds the step, the rewrite, the node and the source line at which a trace's results change."""

from hlo_viz.analysis.verify.search import sample_arguments, verify
from hlo_viz.analysis.verify.tolerance import differing
from hlo_viz.analysis.verify.verdict import Culprit, Mark, Unchecked, Verdict

__all__ = ["Culprit", "Mark", "Unchecked", "Verdict", "differing", "sample_arguments", "verify"]
