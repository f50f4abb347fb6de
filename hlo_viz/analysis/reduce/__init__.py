"""From a verdict to a bug report: a smaller program with the same culprit, and a script that shows the fault."""

from hlo_viz.analysis.reduce.fault import Fault
from hlo_viz.analysis.reduce.script import script
from hlo_viz.analysis.reduce.search import CANDIDATES, shrink

__all__ = ["CANDIDATES", "Fault", "script", "shrink"]
