"""A program's text, in its own syntax."""

from __future__ import annotations

from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.program import Program


def write(program: Program) -> str:
    return hlo.write(program) if program.syntax == "hlo" else mlir.write(program)
