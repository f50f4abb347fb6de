"""Points a module's Python callbacks at the backend that compiles it. JAX has a custom call of its own for each."""

from __future__ import annotations

import re

from hlo_viz.ir.edits import expand
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ops.attributes import CALL_TARGET, call_target

_CALLBACK = re.compile(r"(xla_ffi(?:_partitioned)?_python)_[cg]pu_callback")


def calls_python(program: Program) -> bool:
    return any(_CALLBACK.fullmatch(call_target(instr)) for instr in program.instrs.values())


def with_callbacks_for(program: Program, backend: str) -> Program:
    """The CPU's and the GPU's calls take the same operands and attributes, so only the target's name changes."""

    def rule(instr: Instr) -> list[Instr]:
        if not (match := _CALLBACK.fullmatch(call_target(instr))):
            return [instr]
        return [
            instr._replace(attrs={**instr.attrs, CALL_TARGET.key(instr.syntax): f'"{match[1]}_{backend}_callback"'})
        ]

    return expand(program, rule) if backend in ("cpu", "gpu") else program
