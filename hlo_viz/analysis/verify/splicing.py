"""Builds the program that a pass would have given had it made only some of its replacements.

XLA keeps no module between its rewrites, and a node inside a loop has no one value to compare. Running these programs
finds the rewrite all the same.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Body, Instr, Program


def spliced(before: Program, after: Program, replacements: Mapping[str, str], applied: set[str]) -> Program:
    """`before`, with each `applied` instruction swapped for what `replacements` has in `after`. Both are HLO."""
    swaps = {old: replacements[old] for old in applied}
    # What an applied rewrite built may use what another built, which then has to be the instruction that it replaced.
    undone = {new: old for old, new in replacements.items() if new not in before.instrs and new not in swaps.values()}
    edited = {before.body_of[old] for old in applied}
    bodies = {name: body for name, body in after.bodies.items() if name not in before.bodies}
    for name, body in before.bodies.items():
        bodies[name] = _rebuilt(body, after, {**undone, **swaps}) if name in edited else body
    return replace(before, bodies=bodies)


def _rebuilt(body: Body, after: Program, swaps: Mapping[str, str]) -> Body:
    def swapped(name: str) -> str:
        for _ in swaps:
            if name not in swaps:
                break
            name = swaps[name]
        return name

    instrs: dict[str, Instr] = {}
    pending = [*body.params, swapped(body.root)]
    for name in pending:
        if name not in instrs:
            instr = body.by_name.get(name) or after.instrs[name]
            operands = tuple(ref._replace(name=swapped(ref.name)) for ref in instr.operands)
            instrs[name] = instr._replace(operands=operands)
            pending.extend(ref.name for ref in operands)
    sorter = TopologicalSorter({name: dict(instr.operands) for name, instr in instrs.items()})
    try:
        return replace(body, instrs=tuple(instrs[name] for name in sorter.static_order()), root=swapped(body.root))
    except CycleError:
        raise HloVizError(f"the rewrites in {body.name} depend on each other") from None
