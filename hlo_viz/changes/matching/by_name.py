"""Matches instructions by name, where names can be trusted. Bodies that both programs share are skipped."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.ir.program import Instr, Program

# Names are trusted if, for each name that now has another op, at least this many names kept theirs.
_KEPT_PER_REUSED_NAME = 20


@dataclass(frozen=True)
class Identity:
    """The result of matching by name. `gone` and `fresh` hold the unmatched instructions, in program order."""

    trusted: bool
    gone: dict[str, Instr]
    fresh: dict[str, Instr]
    edited: list[tuple[Instr, Instr]]
    """The instructions that kept their name and op, but were edited or moved to another body."""
    bodies: list[str]
    """The bodies that kept their name, but were edited."""


def by_name(before: Program, after: Program) -> Identity:
    gone, fresh = _unshared(before, after), _unshared(after, before)
    bodies = [name for name, body in after.bodies.items() if before.bodies.get(name, body) is not body]
    edited = [(gone[name], instr) for name, instr in fresh.items() if name in gone and gone[name].op == instr.op]
    for _, instr in edited:
        del gone[instr.name], fresh[instr.name]
    return Identity(True, gone, fresh, edited, bodies)


def _unshared(program: Program, other: Program) -> dict[str, Instr]:
    """The instructions of a program that the other does not have as the same object in the same body."""
    found: dict[str, Instr] = {}
    for name, body in program.bodies.items():
        if other.bodies.get(name) is not body:
            known = other.bodies[name].by_name if name in other.bodies else {}
            found.update({instr.name: instr for instr in body.instrs if known.get(instr.name) is not instr})
    return found


def identify(before: Program, after: Program) -> Identity:
    """Matches by name if the programs are snapshots of one compile: they share objects, and names keep their ops."""
    if before.syntax == after.syntax:
        found = by_name(before, after)
        shares = len(found.fresh) + len(found.edited) < len(after.instrs)
        reused = len(found.fresh.keys() & found.gone.keys())
        if shares and reused * _KEPT_PER_REUSED_NAME <= len(found.edited):
            return found
    return Identity(False, dict(before.instrs), dict(after.instrs), [], [])
