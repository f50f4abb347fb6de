"""Makes instructions' names unique in a module. HLO asks only that they be unique in their computation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hlo_viz.formats.hlo.calls import NAMES
from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Instr, Program, Ref

CONTROL = "control-predecessors"


def with_unique_names(program: Program) -> Program:
    """The entry's instructions keep their names, as does the first to bear any other. The rest gain a number."""
    if len(program.instrs) == sum(len(body.instrs) for body in program.bodies.values()):
        return program
    claimed: set[str] = set()
    supply = NameSupply(program.instrs)
    bodies = dict(program.bodies)
    for body in sorted(bodies.values(), key=lambda body: body.name != program.entry):
        new_names = {name: supply.numbered(name) for name in body.by_name if name in claimed}
        claimed.update(body.by_name)
        if new_names:
            bodies[body.name] = _renamed_body(body, new_names)
    return replace(program, bodies=bodies)


def _renamed_body(body: Body, names: Mapping[str, str]) -> Body:
    return replace(
        body,
        instrs=tuple(_renamed(instr, names) for instr in body.instrs),
        params=tuple(names.get(name, name) for name in body.params),
        root=names.get(body.root, body.root),
    )


def _renamed(instr: Instr, names: Mapping[str, str]) -> Instr:
    attrs = instr.attrs
    if CONTROL in attrs:
        attrs = {**attrs, CONTROL: NAMES.sub(lambda name: names.get(name[0], name[0]), attrs[CONTROL])}
    operands = tuple(Ref(names.get(operand.name, operand.name)) for operand in instr.operands)
    return instr._replace(name=names.get(instr.name, instr.name), operands=operands, attrs=attrs)
