"""Every edit that a pass made, kept so that the program can be built as it was after any number of rewrites."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.versions import Versions


class Journal(Versions):
    """Records edits at the current `version`. A rewrite costs what it built, however large its users are."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.version = 0

    def is_live(self, name: str) -> bool:
        return name in self.instrs and name not in self.died

    def insert(self, instrs: Sequence[Instr], *, after: str) -> None:
        body = self.body_of[after]
        self.touch(body)
        for instr in instrs:
            self._admit(instr, body)
            if after in self.next:
                self.next[instr.name] = self.next[after]
            self.next[after] = instr.name
            after = instr.name

    def remove(self, name: str) -> None:
        self.touch(self.body_of[name])
        self.died[name] = self.version

    def add_body(self, body: Body) -> None:
        self.bodies[body.name] = body
        self.body_born[body.name] = self.version
        for instr in body.instrs:
            self._admit(instr, body.name)

    def remove_body(self, name: str) -> None:
        self.body_died[name] = self.version

    def forward(self, old: Ref, new: Ref) -> None:
        """From now on, whatever older instructions call `old` is `new`."""
        self.forwards.setdefault(old, []).append((self.version, new))

    def touch(self, body: str) -> None:
        """Notes that a body differs from what it was at the version before."""
        if body not in self.edits:
            self.edits[body] = []
            self.next.update(pairwise(instr.name for instr in self.bodies[body].instrs))
        if self.edits[body][-1:] != [self.version]:
            self.edits[body].append(self.version)

    def _admit(self, instr: Instr, body: str) -> None:
        self.instrs[instr.name] = instr
        self.body_of[instr.name] = body
        self.born[instr.name] = self.version
