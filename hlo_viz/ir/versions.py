"""Every version of a program during one pass, stored as edits. Passes record these, and saved traces hold them."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

from hlo_viz.ir.edits import control_predecessors, with_control_predecessors
from hlo_viz.ir.program import Body, Instr, Program, Ref

_origins: WeakKeyDictionary[Program, tuple[Versions, int]] = WeakKeyDictionary()


def origin_of(program: Program) -> tuple[Versions, int] | None:
    """The versions that a program was built from, and which of them it is."""
    return _origins.get(program)


class Versions:
    """Version n is the program after n rewrites.

    Nothing is ever unlinked or overwritten. Each instruction records the versions at which it was added and removed,
    and each replaced value records what replaced it and when.
    """

    def __init__(self, program: Program) -> None:
        self.start = program
        self.instrs = dict(program.instrs)
        """Every instruction of any version, with the operands that it was created with."""
        self.body_of = dict(program.body_of)
        self.bodies = dict(program.bodies)
        self.born: dict[str, int] = {}
        self.died: dict[str, int] = {}
        self.body_born: dict[str, int] = {}
        self.body_died: dict[str, int] = {}
        self.forwards: dict[Ref, list[tuple[int, Ref]]] = {}
        self.next: dict[str, str] = {}
        """In each edited body, a linked list of the instructions of all versions, in program order."""
        self.edits: dict[str, list[int]] = {}
        """The versions at which each body changed."""
        self._latest: dict[str, Instr] = {}
        self._built: WeakValueDictionary[tuple[str, int], Body] = WeakValueDictionary()

    def names(self, body: str, version: int) -> list[str]:
        """The instructions of a body at one version, in order."""
        original = self.bodies[body].instrs
        if body not in self.edits:
            return [instr.name for instr in original]
        return [name for name in self.every_name(body) if self._exists(name, version)]

    def every_name(self, body: str) -> list[str]:
        """Each instruction that an edited body ever had, in order."""
        names = [self.bodies[body].instrs[0].name]
        while names[-1] in self.next:
            names.append(self.next[names[-1]])
        return names

    def body_names(self, version: int) -> list[str]:
        names = [
            name
            for name in self.bodies
            if self.body_born.get(name, 0) <= version < self.body_died.get(name, version + 1)
        ]
        if self.start.syntax == "hlo":  # HLO defines a computation before its callers.
            names.sort(key=lambda name: -self.body_born.get(name, 0))
        return names

    def instr(self, name: str, version: int) -> Instr:
        instr = self.instrs[name]
        born = self.born.get(name, 0)
        operands = tuple(self._resolve(ref, born, version) for ref in instr.operands)
        if operands == instr.operands:
            return instr
        if name not in self._latest or self._latest[name].operands != operands:
            self._latest[name] = instr._replace(operands=operands)
        return self._latest[name]

    def root(self, body: str, version: int) -> str:
        return self._resolve(Ref(self.bodies[body].root), self.body_born.get(body, 0), version).name

    def program(self, version: int) -> Program:
        program = replace(self.start, bodies={name: self._body(name, version) for name in self.body_names(version)})
        _origins[program] = self, version
        return program

    def _exists(self, name: str, version: int) -> bool:
        return self.born.get(name, 0) <= version < self.died.get(name, version + 1)

    def _resolve(self, ref: Ref, since: int, version: int) -> Ref:
        while ref in self.forwards:
            forwards = self.forwards[ref]
            index = bisect_right(forwards, since, key=lambda forward: forward[0])
            if index == len(forwards) or forwards[index][0] > version:
                break
            since, ref = forwards[index]
        return ref

    def _body(self, name: str, version: int) -> Body:
        edits = bisect_right(self.edits.get(name, ()), version)
        if not edits:
            return self.bodies[name]
        body = self._built.get((name, edits))
        if body is None:
            instrs = (self.instr(member, version) for member in self.names(name, version))
            body = self._built[name, edits] = replace(
                self.bodies[name],
                instrs=tuple(self._without_lost_edges(instr, version) for instr in instrs),
                root=self.root(name, version),
            )
        return body

    def _without_lost_edges(self, instr: Instr, version: int) -> Instr:
        """Drops the control edges that come from instructions which have been removed."""
        kept = [name for name in control_predecessors(instr) if self._exists(name, version)]
        return with_control_predecessors(instr, kept)
