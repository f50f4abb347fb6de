"""Finds the nodes that a step left without users, and those that nothing needed in the first place."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.changes.diff import ProgramDiff
from hlo_viz.changes.lineage.links import StepLineage
from hlo_viz.changes.lineage.skeleton import is_wrapper
from hlo_viz.ir.program import Program
from hlo_viz.ops.flow import ELEMENT


def superseded(before: Program, after: Program, diff: ProgramDiff) -> list[str]:
    """The nodes that lost their last user, and those that only they use. Some passes leave them for a later one."""
    losers = (*diff.removed, *(diff.backward.of(name) or name for name in diff.changed))
    pending = [ref.name for name in losers for ref in before.instrs[name].operands]
    found: dict[str, str] = {}
    for old in pending:
        new = diff.forward.of(old)
        if new is None or new in found or ops.has_effects(instr := after.instrs[new]):
            continue
        if is_wrapper(instr) and instr.op != ELEMENT:
            continue
        if after.bodies[after.body_of[new]].root != new and all(user in found for user in after.users_of(new)):
            found[new] = old
            pending.extend(ref.name for ref in before.instrs[old].operands)
    return [old for new, old in found.items() if after.instrs[new].op != ELEMENT]


def unused(before: Program, after: Program, diff: ProgramDiff, lineage: StepLineage) -> set[str]:
    """The ended nodes from which no path leads to a result, or to a user that was given something in their place."""
    lost = set(filter(lineage.is_ended, (*diff.removed, *lineage.superseded)))

    def drops(user: str) -> bool:
        new = diff.forward.of(user)
        return bool(new) and len(after.instrs[new or ""].operands) < len(before.instrs[user].operands)

    def is_needed(name: str) -> bool:
        body = before.bodies[before.body_of[name]]
        if body.root == name and (body.name == before.entry or not lost.issuperset(before.callers.get(body.name, ()))):
            return True
        return any(user not in lost and not drops(user) for user in before.users_of(name))

    needed = list(filter(is_needed, lost))
    for name in needed:
        if name in lost:
            lost.remove(name)
            instr = before.instrs[name]
            needed += [*(ref.name for ref in instr.operands), *(before.bodies[body].root for body in instr.bodies)]
    return lost
