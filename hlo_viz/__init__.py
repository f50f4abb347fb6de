"""A time-travel debugger for the XLA compiler."""

from hlo_viz import examples, passes
from hlo_viz.api.facts import Facts, infer
from hlo_viz.api.module import Module
from hlo_viz.api.nan import FirstNan
from hlo_viz.api.report import Report
from hlo_viz.api.step import Rewrite, Step, diff
from hlo_viz.api.trace import Trace, entries, load, trace
from hlo_viz.errors import HloVizError
from hlo_viz.ir.node import Node
from hlo_viz.rewrite import Builder, Decline, Pass, pattern

__all__ = [
    "Builder",
    "Decline",
    "Facts",
    "FirstNan",
    "HloVizError",
    "Module",
    "Node",
    "Pass",
    "Report",
    "Rewrite",
    "Step",
    "Trace",
    "diff",
    "entries",
    "examples",
    "infer",
    "load",
    "passes",
    "pattern",
    "trace",
]
