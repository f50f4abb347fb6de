"""A group of instructions that make one change, and the record of which instructions have joined a group."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from hlo_viz.ir.program import Program
from hlo_viz.ir.records import RewriteKind

# The most instructions that a group takes from either program, which is about what one picture can show.
MAX_GROUP = 16


@dataclass(eq=False)
class ChangeGroup:
    """One change. `head` is the instruction that it is about, which is in the earlier program if `is_early`."""

    kind: RewriteKind
    head: str
    is_early: bool
    earlier: list[str] = field(default_factory=list)
    later: list[str] = field(default_factory=list)
    replaced: dict[str, str] = field(default_factory=dict)
    """Replacements that the diff cannot see, because their users were replaced too."""


class Differences:
    """One program's instructions that differ, and the group that each has joined."""

    def __init__(self, program: Program, names: Iterable[str], members: Callable[[ChangeGroup], list[str]]) -> None:
        self.program, self.instrs = program, program.instrs
        self.free = dict.fromkeys(names)
        self.owner: dict[str, ChangeGroup] = {}
        self.reserved: set[str] = set()
        self._members = members
        self._body_order = {name: index for index, name in enumerate(program.bodies)}

    def take(self, group: ChangeGroup, name: str) -> bool:
        if name not in self.free:
            return False
        del self.free[name]
        self.owner[name] = group
        self._members(group).append(name)
        return True

    def take_bodies(self, group: ChangeGroup, bodies: Iterable[str]) -> None:
        """Adds to a group the differing instructions of these bodies, and of the bodies that they call."""
        pending = list(bodies)
        for body in pending:
            for instr in self.program.bodies[body].instrs:
                if instr.name not in self.reserved and self.take(group, instr.name):
                    pending.extend(instr.bodies)

    def take_cone(self, group: ChangeGroup, name: str, within: Callable[[str], bool], room: int = MAX_GROUP) -> None:
        """Adds to a group an instruction and its nearest operands that are `within`, until there is no more `room`."""
        cone = [name] if self.take(group, name) else []
        for member in cone:
            instr = self.instrs[member]
            if within(member):
                self.take_bodies(group, (body for body in instr.bodies if self._is_whole(body, within)))
            for operand, _ in instr.operands:
                is_roomy = len(cone) < room or not self.instrs[operand].operands
                if is_roomy and operand not in self.reserved and within(operand) and self.take(group, operand):
                    cone.append(operand)

    def cone(self, head: str, within: Container[str]) -> list[str]:
        """An instruction and its nearest operands that are `within`, and that no other replacement is about."""
        cone = [head]
        for member in cone:
            for name, _ in self.instrs[member].operands:
                if name in within and name not in self.reserved and name not in cone and len(cone) < MAX_GROUP:
                    cone.append(name)
        return cone

    def position(self, name: str) -> tuple[int, float]:
        """A key for program order, with the entry first. It uses fractions, so that it compares across programs."""
        body = self.program.bodies[self.program.body_of[name]]
        order = -1 if body.name == self.program.entry else self._body_order[body.name]
        return order, body.positions[name] / len(body.instrs)

    def _is_whole(self, body: str, within: Callable[[str], bool]) -> bool:
        found = self.program.bodies[body]
        return not found.params or within(found.params[0])
