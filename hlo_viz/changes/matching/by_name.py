"""Matches instructions by name, where names can be trusted. It looks only at the bodies that are not shared."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.ir.program import Instr, Program


@dataclass(frozen=True)
class Identity:
    """What is left once names have been matched. Both dicts are in program order."""

    trusted: bool
    gone: dict[str, Instr]
    fresh: dict[str, Instr]
    edited: list[tuple[Instr, Instr]]
    """Pairs of one name that are not the same object in the same body."""
    bodies: list[str]
    """The bodies of one name that are not the same object."""


def by_name(before: Program, after: Program) -> Identity:
    gone: dict[str, Instr] = {}
    fresh: dict[str, Instr] = {}
    bodies = []
    for name, body in after.bodies.items():
        old = before.bodies.get(name)
        if old is None:
            fresh.update(body.by_name)
        elif old is not body:
            bodies.append(name)
            known = old.by_name.get
            fresh.update({instr.name: instr for instr in body.instrs if known(instr.name) is not instr})
    for name, body in before.bodies.items():
        new = after.bodies.get(name)
        if new is None:
            gone.update(body.by_name)
        elif new is not body:
            known = new.by_name.get
            gone.update({instr.name: instr for instr in body.instrs if known(instr.name) is not instr})
    edited = [(gone[name], instr) for name, instr in fresh.items() if name in gone and gone[name].op == instr.op]
    for _, instr in edited:
        del gone[instr.name], fresh[instr.name]
    return Identity(True, gone, fresh, edited, bodies)


def identify(before: Program, after: Program) -> Identity:
    """Trusts names only between snapshots of one history: those share objects, and a name keeps its op."""
    if before.syntax == after.syntax:
        found = by_name(before, after)
        shares = len(found.fresh) + len(found.edited) < len(after.instrs)
        reused = len(found.fresh.keys() & found.gone.keys())
        if shares and reused * 20 <= len(found.edited):
            return found
    return Identity(False, dict(before.instrs), dict(after.instrs), [], [])
