"""Every edit that a pass made, kept so that the program can be built as it was after any number of rewrites."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from weakref import WeakValueDictionary

from hlo_viz.ir.program import Body, Instr, Program, Ref

_CONTROL = "control-predecessors"


class Journal:
    """Version n is the program after n rewrites.

    Nothing is ever unlinked or overwritten: an instruction is stamped with the versions at which it came and went, and
    a replaced value leaves a forwarding address. So a rewrite costs what it built, however large its users are.
    """

    def __init__(self, program: Program) -> None:
        self.start = program
        self.version = 0
        self.instrs = dict(program.instrs)
        """Each instruction that ever was, with the operands that it was made with."""
        self.body_of = dict(program.body_of)
        self.bodies = dict(program.bodies)
        self._born: dict[str, int] = {}
        self._died: dict[str, int] = {}
        self._body_born: dict[str, int] = {}
        self._body_died: dict[str, int] = {}
        self._forwards: dict[Ref, list[tuple[int, Ref]]] = {}
        self._next: dict[str, str] = {}
        self._edits: dict[str, list[int]] = {}
        self._latest: dict[str, Instr] = {}
        self._built: WeakValueDictionary[tuple[str, int], Body] = WeakValueDictionary()

    def is_live(self, name: str) -> bool:
        return name in self.instrs and name not in self._died

    def insert(self, instrs: Sequence[Instr], *, after: str) -> None:
        body = self.body_of[after]
        self.touch(body)
        for instr in instrs:
            self._admit(instr, body)
            if after in self._next:
                self._next[instr.name] = self._next[after]
            self._next[after] = instr.name
            after = instr.name

    def remove(self, name: str) -> None:
        self.touch(self.body_of[name])
        self._died[name] = self.version

    def add_body(self, body: Body) -> None:
        self.bodies[body.name] = body
        self._body_born[body.name] = self.version
        for instr in body.instrs:
            self._admit(instr, body.name)

    def remove_body(self, name: str) -> None:
        self._body_died[name] = self.version

    def forward(self, old: Ref, new: Ref) -> None:
        """From now on, whatever older instructions call `old` is `new`."""
        self._forwards.setdefault(old, []).append((self.version, new))

    def touch(self, body: str) -> None:
        """Notes that a body differs from what it was at the version before."""
        if body not in self._edits:
            self._edits[body] = []
            self._next.update(pairwise(instr.name for instr in self.bodies[body].instrs))
        if self._edits[body][-1:] != [self.version]:
            self._edits[body].append(self.version)

    def names(self, body: str, version: int) -> list[str]:
        """The instructions of a body at one version, in order."""
        original = self.bodies[body].instrs
        if body not in self._edits:
            return [instr.name for instr in original]
        names = [original[0].name]
        while names[-1] in self._next:
            names.append(self._next[names[-1]])
        return [name for name in names if self._exists(name, version)]

    def body_names(self, version: int) -> list[str]:
        names = [
            name
            for name in self.bodies
            if self._body_born.get(name, 0) <= version < self._body_died.get(name, version + 1)
        ]
        if self.start.syntax == "hlo":  # HLO defines a computation before its callers.
            names.sort(key=lambda name: -self._body_born.get(name, 0))
        return names

    def instr(self, name: str, version: int) -> Instr:
        instr = self.instrs[name]
        born = self._born.get(name, 0)
        operands = tuple(self._resolve(ref, born, version) for ref in instr.operands)
        if operands == instr.operands:
            return instr
        if name not in self._latest or self._latest[name].operands != operands:
            self._latest[name] = instr._replace(operands=operands)
        return self._latest[name]

    def root(self, body: str, version: int) -> str:
        return self._resolve(Ref(self.bodies[body].root), self._body_born.get(body, 0), version).name

    def program(self, version: int) -> Program:
        return replace(self.start, bodies={name: self._body(name, version) for name in self.body_names(version)})

    def _admit(self, instr: Instr, body: str) -> None:
        self.instrs[instr.name] = instr
        self.body_of[instr.name] = body
        self._born[instr.name] = self.version

    def _exists(self, name: str, version: int) -> bool:
        return self._born.get(name, 0) <= version < self._died.get(name, version + 1)

    def _resolve(self, ref: Ref, since: int, version: int) -> Ref:
        while ref in self._forwards:
            forwards = self._forwards[ref]
            index = bisect_right(forwards, since, key=lambda forward: forward[0])
            if index == len(forwards) or forwards[index][0] > version:
                break
            since, ref = forwards[index]
        return ref

    def _body(self, name: str, version: int) -> Body:
        edits = bisect_right(self._edits.get(name, ()), version)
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
        """HLO's control edges name instructions in an attribute, where a removed one would dangle."""
        if _CONTROL not in instr.attrs:
            return instr
        edges = [edge.strip() for edge in instr.attrs[_CONTROL].strip("{}").split(",")]
        kept = [edge for edge in edges if self._exists(edge.lstrip("%"), version)]
        if kept == edges:
            return instr
        attrs = {key: text for key, text in instr.attrs.items() if key != _CONTROL}
        return instr._replace(attrs=attrs | ({_CONTROL: f"{{{', '.join(kept)}}}"} if kept else {}))
