"""Small edits of whole programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Instr, Program


def map_bodies(program: Program, edit: Callable[[Body], Body]) -> Program:
    return replace(program, bodies={name: edit(body) for name, body in program.bodies.items()})


def expand(program: Program, rule: Callable[[Instr], Iterable[Instr]]) -> Program:
    """Each instruction replaced by what `rule` gives for it."""
    return map_bodies(
        program, lambda body: replace(body, instrs=tuple(new for instr in body.instrs for new in rule(instr)))
    )


def with_main(program: Program, main: Body) -> Program:
    return replace(program, bodies={**program.bodies, program.entry: main})


def without(attrs: Mapping[str, str], keys: Iterable[str]) -> Mapping[str, str]:
    dropped = attrs.keys() & keys
    return {key: text for key, text in attrs.items() if key not in dropped} if dropped else attrs


def prune(program: Program) -> Program:
    """Only the bodies that the entry reaches."""
    reached = set(program.reachable(program.entry))
    if len(reached) == len(program.bodies):
        return program
    return replace(program, bodies={name: body for name, body in program.bodies.items() if name in reached})


def namer(program: Program) -> Callable[[str], str]:
    """A function that turns a stem into a name that no instruction has, and that it has not given before."""
    return NameSupply(program.instrs).fresh
