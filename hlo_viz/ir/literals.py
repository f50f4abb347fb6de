"""The values of constants and attributes, whichever syntax they were written in."""

from __future__ import annotations

from typing import Any

from hlo_viz.ir.ops import is_constant, is_hlo
from hlo_viz.ir.program import Instr
from hlo_viz.ir.syntax import hlo_attributes, mlir_attributes


def attribute(instr: Instr, key: str, default: Any = None) -> Any:
    """An attribute as a Python value."""
    if key not in instr.attrs:
        return default
    return (hlo_attributes if is_hlo(instr) else mlir_attributes).decode(instr.attrs[key])


def is_elided(instr: Instr) -> bool:
    """Whether this is a constant whose elements the dump left out."""
    return is_constant(instr) and (hlo_attributes if is_hlo(instr) else mlir_attributes).is_elided(instr.attrs["value"])


def constant_value(instr: Instr) -> Any:
    """A constant's read-only array, or tuple of them. None for an elided constant, and for any other op."""
    if not is_constant(instr) or is_elided(instr):
        return None
    return (hlo_attributes if is_hlo(instr) else mlir_attributes).decode_literal(instr.attrs["value"], instr.type)
