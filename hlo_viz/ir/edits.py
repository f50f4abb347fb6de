"""Small edits of whole programs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import NO_ATTRS, Body, Instr, Program, Ref

CONTROL = "control-predecessors"
"""The HLO attribute that names the instructions which must run before this one."""
_NAME = re.compile(r"[\w.-]+")


def map_bodies(program: Program, edit: Callable[[Body], Body]) -> Program:
    return replace(program, bodies={name: edit(body) for name, body in program.bodies.items()})


def expand(program: Program, rule: Callable[[Instr], Iterable[Instr]]) -> Program:
    """Replaces each instruction by those that `rule` returns for it."""
    return map_bodies(
        program, lambda body: replace(body, instrs=tuple(new for instr in body.instrs for new in rule(instr)))
    )


def with_main(program: Program, main: Body) -> Program:
    return replace(program, bodies={**program.bodies, program.entry: main})


def without(attrs: Mapping[str, str], keys: Iterable[str]) -> Mapping[str, str]:
    dropped = attrs.keys() & keys
    return {key: text for key, text in attrs.items() if key not in dropped} if dropped else attrs


def prune(program: Program) -> Program:
    """Drops the bodies that the entry does not reach."""
    reached = set(program.reachable(program.entry))
    if len(reached) == len(program.bodies):
        return program
    return replace(program, bodies={name: body for name, body in program.bodies.items() if name in reached})


def control_predecessors(instr: Instr) -> list[str]:
    return _NAME.findall(instr.attrs[CONTROL]) if CONTROL in instr.attrs else []


def with_control_predecessors(instr: Instr, names: list[str]) -> Instr:
    if names == control_predecessors(instr):
        return instr
    sigil = "%" if "%" in instr.attrs.get(CONTROL, "%") else ""
    text = "{" + ", ".join(sigil + name for name in names) + "}"
    return instr._replace(attrs={**instr.attrs, CONTROL: text} if names else without(instr.attrs, [CONTROL]))


def renamed(body: Body, names: Mapping[str, str], body_names: Mapping[str, str] = NO_ATTRS) -> Body:
    """Copies a body with new names for instructions and for bodies. A name that is not mapped stays as it is."""

    def new(name: str) -> str:
        return names.get(name, name)

    instrs = tuple(
        with_control_predecessors(instr, list(map(new, control_predecessors(instr))))._replace(
            name=new(instr.name),
            operands=tuple(Ref(new(ref.name), ref.result) for ref in instr.operands),
            bodies=tuple(body_names.get(name, name) for name in instr.bodies),
        )
        for instr in body.instrs
    )
    name = body_names.get(body.name, body.name)
    return replace(body, name=name, instrs=instrs, params=tuple(map(new, body.params)), root=new(body.root))


def rewired(body: Body, uses: Mapping[Ref, Ref]) -> Body:
    """Replaces each operand that is a key of `uses` by its value."""
    instrs = (instr._replace(operands=tuple(uses.get(ref, ref) for ref in instr.operands)) for instr in body.instrs)
    return replace(body, instrs=tuple(instrs))


def namer(program: Program) -> Callable[[str], str]:
    """Returns a function that turns a stem into a name that is new to the program, and never repeats one."""
    return NameSupply(program.instrs, program.bodies).fresh
