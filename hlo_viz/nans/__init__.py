"""Finds where a NaN that reaches an output was born, and the infinity that led to it."""

from hlo_viz.nans.finding import Finding, Operand, OriginRecord, turns_of
from hlo_viz.nans.search import first_nan
from hlo_viz.nans.sentences import sentence

__all__ = ["Finding", "Operand", "OriginRecord", "first_nan", "sentence", "turns_of"]
