"""Puts all the nodes of a program in one order, in which each follows the nodes that it reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from hlo_viz import ops
from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import ELEMENT, is_plain_call

_SMALL_BODY = 30


class FlowOrder:
    """The program's data flow, with each body placed at its first caller and each loop run once."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sources: dict[str, Sequence[str]] = {}
        """The nodes that each node reads. Its keys are in the order of the flow."""
        self.hosts: dict[str, Instr] = {}
        """The first caller of each body."""
        self.owners: dict[str, str] = {}
        """For a node of a fusion or of a small body, the caller outside that it is always grouped with."""
        self._entered: set[str] = set()
        self._walk(program.main)
        used = len(self.sources)
        for body in sorted(program.bodies, key=program.callers.__contains__) if used < len(program.instrs) else ():
            if body not in self._entered:
                self._walk(program.bodies[body])
        self.unused = list(self.sources)[used:]
        """The nodes of the bodies that the entry never calls."""

    def _walk(self, start: Body) -> None:
        self._entered.add(start.name)
        pending = [self._visit(start, "")]
        while pending:  # Calls may nest deeper than Python's own can.
            if inner := next(pending[-1], None):
                pending.append(self._visit(*inner))
            else:
                pending.pop()

    def _visit(self, body: Body, owner: str) -> Iterator[tuple[Body, str]]:
        """Records a body's nodes. It yields each inner body, with its owner, when that must be recorded first."""
        sources = self.sources
        for instr in body.instrs:
            read = [ref.name for ref in instr.operands]
            for name in instr.bodies:
                if name in self._entered:
                    continue
                self._entered.add(name)
                self.hosts[name], inner = instr, self.program.bodies[name]
                inner_owner = (owner or instr.name) if self._is_small(instr, inner) else ""
                yield inner, inner_owner
                if not inner_owner and is_plain_call(self.program, instr):
                    read = []
                read += [inner.root] if inner.root else []
            sources[instr.name] = read
        if owner:
            self.owners.update(dict.fromkeys(body.by_name, owner))
        elif host := self.hosts.get(body.name):
            given = [ref.name for ref in host.operands]
            for place, param in enumerate(body.params):
                sources[param] = [given[place]] if len(given) == len(body.params) else given

    @staticmethod
    def _is_small(host: Instr, body: Body) -> bool:
        return host.op == "fusion" or len(body.instrs) <= _SMALL_BODY

    @cached_property
    def constants(self) -> set[str]:
        """The nodes whose values depend on no parameter."""
        found: set[str] = set()
        params = {name for body in self.program.bodies.values() for name in body.params}
        for name, read in self.sources.items():
            if found.issuperset(read) and name not in params:
                found.add(name)
        return found

    @cached_property
    def literals(self) -> dict[str, str]:
        """For a constant, and for each broadcast or other function of one constant alone, the first node to use it.

        One constant often serves the whole program, so where it is written says nothing about the flow of data.
        """
        found: dict[str, str] = {}
        for name, read in self.sources.items():
            for source in read:
                if found.get(source) == "":
                    found[source] = name
            if name in self.constants and len(read) <= 1 and (not read or read[0] in found):
                found[name] = ""
        return found

    @cached_property
    def leaders(self) -> dict[str, str]:
        """For each node that has no place of its own, the node whose group it joins."""
        leaders = dict(self.owners)
        for name, user in reversed(self.literals.items()):
            if user and name not in leaders:
                leaders[name] = leaders.get(user, user)
        return {name: leaders.get(leader, leader) for name, leader in leaders.items()}

    @cached_property
    def depths(self) -> dict[str, int]:
        """The length of the longest path to each node."""
        depths: dict[str, int] = {}
        for name, read in self.sources.items():
            depths[name] = 1 + max([depths.get(source, 0) for source in read] or [0])
        return depths

    @cached_property
    def contractions(self) -> set[str]:
        """The matrix products and convolutions, which show where a model's layers are."""
        instrs, syntax = self.program.instrs, self.program.syntax
        kinds = {op for op in {each.op for each in instrs.values()} if ops.named(op, syntax).has(Trait.CONTRACTION)}
        return {name for name, instr in instrs.items() if instr.op in kinds}

    def inputs(self) -> list[str]:
        """The entry's parameters, and the nodes that only take them out of a tuple."""
        main = self.program.main
        found = dict.fromkeys(main.params)
        for instr in main.instrs if len(main.params) == 1 else ():
            if ops.opcode(instr) == ELEMENT and instr.operands and instr.operands[0].name in found:
                found[instr.name] = None
        found.pop(main.root, None)
        return list(found)

    def outputs(self) -> list[str]:
        """The entry's root, if it only gathers the results. A root that computes belongs to its own layer."""
        root = self.program.main.root
        return [root] if root and ops.opcode(self.program.instr(root)) in ("tuple", "return") else []
