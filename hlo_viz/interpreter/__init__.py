"""Runs a program one op at a time with every float held in 64 bits, so that an analysis can intercept each op.

The values that users see come from XLA. The interpreter finds what XLA cannot: what a program computes without
rounding, how far rounding can move each element, and what happens in one iteration of a loop.
"""

from hlo_viz.interpreter.machine import Evaluate, Interpreter, Moment, Operation, exactly, rounded
from hlo_viz.interpreter.precision import narrowed, widened

__all__ = ["Evaluate", "Interpreter", "Moment", "Operation", "exactly", "narrowed", "rounded", "widened"]
