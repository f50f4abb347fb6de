"""Recognises the step that splits a program among devices. Shapes are no evidence across it, since it changes them."""

from __future__ import annotations

from collections.abc import Iterable

from hlo_viz import ops
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ops.definition import Trait

_SUFFIX = "_spmd"


def is_partitioning(before: Program, after: Program) -> bool:
    """Whether a step turned a program of whole arrays into that of one device. XLA renames the entry when it does."""
    return after.entry.endswith(_SUFFIX) and not before.entry.endswith(_SUFFIX) and before.syntax == after.syntax


def collectives(program: Program, names: Iterable[str]) -> list[Instr]:
    """The ops that send data between devices. One that only asks for its device's number has no operand."""
    return [instr for instr in map(program.instr, names) if instr.operands and ops.has(instr, Trait.ACROSS_DEVICES)]
