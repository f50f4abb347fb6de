"""Fetches the large constants that a trace left out of its dumps so that they would not fill the disk."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from hlo_viz.formats import hlo
from hlo_viz.ir.edits import expand
from hlo_viz.ir.literals import is_elided
from hlo_viz.ir.program import Instr, Program
from hlo_viz.xla.capture.dump_folder import DumpFolder

MOST_ELEMENTS = 2**17
"""XLA prints every constant again after every pass, at about 12 bytes an element."""

NOTE = (
    "The function closes over large arrays, so XLA's snapshots show no elements of large constants. "
    "Running one compiles again to fetch them. To avoid both, pass the arrays as arguments."
)

_CONSTANT = re.compile(r"\s*(?:ROOT )?(%\S+ = \S+) constant\(")


def has_large_constants(module: Any) -> bool:
    from jaxlib.mlir import ir

    sizes = []

    def visit(op: Any) -> Any:
        if op.name == "stablehlo.constant":
            sizes.append(math.prod(op.result.type.shape))
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return sum(sizes) > MOST_ELEMENTS


class LeftOutConstants:
    """Puts the constants back in a snapshot.

    `build` compiles again with full dumps, and XLA gives the constants the same names as before.
    """

    def __init__(self, build: Callable[[DumpFolder], object]) -> None:
        self._build = build

    def __call__(self, program: Program) -> Program:
        def rule(instr: Instr) -> list[Instr]:
            value = self._values.get((instr.name, str(instr.type))) if is_elided(instr) else None
            return [instr._replace(attrs={**instr.attrs, "value": value}) if value else instr]

        return expand(program, rule) if program.syntax == "hlo" else program

    @cached_property
    def _values(self) -> Mapping[tuple[str, str], str]:
        lines: dict[str, str] = {}
        folder = DumpFolder()
        self._build(folder)  # The steps of a compile that failed need their constants too.
        for path in folder.path.glob("*.txt"):
            with path.open(encoding="utf-8") as file:
                for line in file:
                    if constant := _CONSTANT.match(line):
                        lines.setdefault(constant[1], line)
        constants = (hlo.read(f"ENTRY constant {{\n{line}}}").main.instrs[0] for line in lines.values())
        return {(instr.name, str(instr.type)): instr.attrs["value"] for instr in constants}
