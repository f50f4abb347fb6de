"""Turns a verdict into a bug report: a smaller program with the same culprit, and a script that shows the fault."""

from hlo_viz.shrink.fault import Fault
from hlo_viz.shrink.script import script
from hlo_viz.shrink.search import CANDIDATES, shrink

__all__ = ["CANDIDATES", "Fault", "script", "shrink"]
