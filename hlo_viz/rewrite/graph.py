"""The program while a pass is rewriting it: who uses what now, and the one edit that a rewrite may make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hlo_viz import ops
from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.rewrite.journal import Journal


@dataclass(frozen=True, slots=True)
class Edit:
    removed: tuple[str, ...]
    added: tuple[str, ...]
    changed: tuple[str, ...]


class WorkingGraph:
    def __init__(self, program: Program) -> None:
        self.syntax = program.syntax
        self.entry = program.entry
        self.journal = Journal(program)
        self._users: dict[Ref, dict[str, None]] = {}
        self._callers: dict[str, dict[str, None]] = {}
        self._roots = {body.root for body in program.bodies.values()}
        self._params = {name for body in program.bodies.values() for name in body.params}
        separator = "." if self.syntax == "hlo" else "_"
        self.fresh_name = NameSupply(self.journal.instrs, self.journal.bodies, separator=separator).numbered
        for instr in program.instrs.values():
            self._link(instr)

    def instr(self, name: str) -> Instr:
        return self.journal.instr(name, self.journal.version)

    def body(self, name: str) -> list[str]:
        return self.journal.names(name, self.journal.version)

    def users(self, name: str) -> list[str]:
        results = range(len(self.journal.instrs[name].types))
        return list(dict.fromkeys(user for result in results for user in self._users.get(Ref(name, result), ())))

    def is_used(self, name: str) -> bool:
        results = range(len(self.journal.instrs[name].types))
        return name in self._roots or any(self._users.get(Ref(name, result)) for result in results)

    def is_used_at(self, ref: Ref) -> bool:
        return bool(self._users.get(ref))

    def is_parameter(self, name: str) -> bool:
        return name in self._params

    def is_terminator(self, name: str) -> bool:
        return self.syntax == "mlir" and name in self._roots

    def is_dead(self, name: str) -> bool:
        return not self.is_used(name) and name not in self._params and self._is_pure(name)

    def callers(self, body: str) -> list[str]:
        return list(self._callers.get(body, ()))

    def crosses_signature(self, name: str) -> bool:
        """Whether a value is passed to a function or returned to a caller, whose types must stay as they are."""
        return any(
            self.journal.instrs[user].op == "func.call"
            or (self.is_terminator(user) and self.callers(self.journal.body_of[user]))
            for user in self.users(name)
        )

    def is_visible(self, name: str, *, at: str) -> bool:
        """Whether one instruction is computed before another, in its body or around its region."""
        if not self.journal.is_live(name):
            return False
        while (body := self.journal.body_of[at]) != self.journal.body_of[name]:
            if self.journal.bodies[body].kind != "region":
                return False
            at = self.callers(body)[0]
        names = self.body(body)
        return names.index(name) < names.index(at)

    def in_order(self) -> list[str]:
        """Every instruction, each after those that it uses: the entry's first, and a region's after those around it."""
        order: list[str] = []
        seen: set[str] = set()
        live = self.journal.body_names(self.journal.version)
        for start in [self.entry, *(name for name in live if self.journal.bodies[name].kind != "region")]:
            queue = [start]
            for body in queue:
                if body not in seen:
                    seen.add(body)
                    for name in self.body(body):
                        order.append(name)
                        queue.extend(self.journal.instrs[name].bodies)
        return order

    def replace(self, name: str, values: Sequence[Ref], instrs: Sequence[Instr], bodies: Sequence[Body]) -> Edit:
        """Puts `instrs` after an op and hands its users `values`. What that leaves dead goes too."""
        journal = self.journal
        journal.version += 1
        changed: dict[str, None] = {}
        moves = {Ref(name, result): value for result, value in enumerate(values) if value != Ref(name, result)}
        for old, users in [(old, self._users.pop(old, {})) for old in moves]:
            self._hand_over(users, old, moves[old])
            changed |= users
        is_argument = journal.instrs[name].op == "argument"
        journal.insert(instrs, after=journal.bodies[journal.body_of[name]].params[-1] if is_argument else name)
        for body in bodies:
            journal.add_body(body)
            self._roots.add(body.root)
            self._params.update(body.params)
        added = [*instrs, *(instr for body in bodies for instr in body.instrs)]
        for instr in added:
            self._link(instr)
        removed = [] if self.is_used(name) or name in self._params else self._remove(name)
        for instr in reversed(instrs):
            if journal.is_live(instr.name) and self.is_dead(instr.name):
                removed += self._remove(instr.name)
        new = {instr.name for instr in added}
        return Edit(
            removed=tuple(gone for gone in removed if gone not in new),
            added=tuple(instr.name for instr in added if journal.is_live(instr.name)),
            changed=tuple(filter(journal.is_live, changed)),
        )

    def _link(self, instr: Instr) -> None:
        for ref in instr.operands:
            self._users.setdefault(ref, {})[instr.name] = None
        for body in instr.bodies:
            self._callers.setdefault(body, {})[instr.name] = None

    def _hand_over(self, users: dict[str, None], old: Ref, new: Ref) -> None:
        self.journal.forward(old, new)
        self._users.setdefault(new, {}).update(users)
        for user in users:
            self.journal.touch(self.journal.body_of[user])
        if old.name in self._roots:
            self._roots.remove(old.name)
            self._roots.add(new.name)

    def _remove(self, name: str) -> list[str]:
        """Removes an op, the bodies that only it called, and the operands that only they used."""
        removed, doomed = [], [name]
        while doomed:
            instr = self.instr(doomed.pop())
            if not self.journal.is_live(instr.name):
                continue
            self.journal.remove(instr.name)
            removed.append(instr.name)
            for body in dict.fromkeys(instr.bodies):
                del self._callers[body][instr.name]
                if not self._callers[body] and self.journal.bodies[body].kind != "function":
                    self.journal.remove_body(body)
                    doomed.extend(self.body(body))
            for ref in dict.fromkeys(instr.operands):
                del self._users[ref][instr.name]
                if self.is_dead(ref.name):
                    doomed.append(ref.name)
        return removed

    def _is_pure(self, name: str) -> bool:
        names, seen = [name], set()
        for member in names:
            instr = self.journal.instrs[member]
            if not self.is_terminator(member) and ops.has_effects(instr):
                return False
            for body in instr.bodies:
                if not self.journal.bodies[body].instrs:  # A function that is only declared may do anything.
                    return False
                if body not in seen:
                    seen.add(body)
                    names.extend(self.body(body))
        return True
