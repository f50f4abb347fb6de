"""A program as a picture sees it: fusions and calls that are open let values pass straight through their walls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hlo_viz.draw.cards.labels import small_literal
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode


def is_transparent(program: Program, instr: Instr) -> bool:
    """Whether the instruction only hands its operands to one body and returns that body's results."""
    if opcode(instr) not in ("fusion", "call") or len(instr.bodies) != 1:
        return False
    body = program.bodies[instr.bodies[0]]
    return len(body.params) == len(instr.operands) and len(body.outputs) == len(instr.types)


def is_wall(program: Program, name: str) -> bool:
    """Whether this is a parameter or the terminator of a fusion or a call, which an open box does not draw."""
    if opcode(program.instr(name)) not in ("parameter", "return"):
        return False
    callers = program.callers.get(program.body_of[name])
    return callers is not None and is_transparent(program, program.instr(callers[0]))


class Lens:
    """Opens the bodies that hold `names`. A body with several callers opens at the first of them that is named."""

    def __init__(self, program: Program, names: Iterable[str]) -> None:
        self.program = program
        self.hosts: dict[str, str] = {}
        """For each open body, the instruction at which it is open, or "" if it stands by itself."""
        self.boxed: dict[str, str] = {}
        """For each fusion or call that is drawn as a box, its body."""
        order = {name: place for place, name in enumerate(dict.fromkeys(names))}
        pending = [name for name in order if not is_wall(program, name)]
        for name in pending:
            body = program.body_of[name]
            if body == program.entry or body in self.hosts:
                continue
            callers = program.callers.get(body, [])
            host = min((caller for caller in callers if caller in order), key=order.__getitem__, default="")
            if not host and len(callers) == 1 and is_transparent(program, program.instr(callers[0])):
                host = callers[0]
            if host and self._is_inside(host, body):
                host = ""
            self.hosts[body] = host
            if host:
                pending.append(host)
                if is_transparent(program, program.instr(host)):
                    self.boxed[host] = body

    def _is_inside(self, name: str, body: str) -> bool:
        """True for a recursive call, which must not open inside itself."""
        while name:
            if self.program.body_of[name] == body:
                return True
            name = self.hosts.get(self.program.body_of[name], "")
        return False

    def box_around(self, name: str) -> str:
        """The open fusion or call whose body holds the instruction, or ""."""
        host = self.hosts.get(self.program.body_of[name], "")
        return host if host in self.boxed else ""

    def is_drawn(self, name: str) -> bool:
        """Whether the instruction would get a card, rather than be a box, part of its wall, or out of sight."""
        body = self.program.body_of[name]
        if name in self.boxed or (body != self.program.entry and body not in self.hosts):
            return False
        return not (self.box_around(name) and opcode(self.program.instr(name)) in ("parameter", "return"))

    def source_of(self, ref: Ref) -> Ref:
        """Where a value really comes from."""
        while True:
            if ref.name in self.boxed:
                ref = self.program.bodies[self.boxed[ref.name]].outputs[ref.result]
            elif (host := self.box_around(ref.name)) and ref.name in (params := self._params(host)):
                ref = self.program.instr(host).operands[params.index(ref.name)]
            else:
                return ref

    def _params(self, host: str) -> tuple[str, ...]:
        return self.program.bodies[self.boxed[host]].params

    def operands(self, name: str) -> list[Ref]:
        return [self.source_of(ref) for ref in self.program.instr(name).operands]

    def literal(self, name: str) -> str | None:
        """What stands for a small constant, or a broadcast of a scalar one, inside its user."""
        instr = self.program.instr(name)
        if opcode(instr) == "broadcast" and len(instr.operands) == 1:
            instr = self.program.instr(self.source_of(instr.operands[0]).name)
            if not (isinstance(instr.type, Tensor) and instr.type.shape == ()):
                return None
        return small_literal(instr)

    def users(self, name: str) -> list[str]:
        return list(dict.fromkeys(self._users(name)))

    def _users(self, name: str) -> Iterator[str]:
        host = self.box_around(name)
        root = self.program.bodies[self.boxed[host]].root if host else ""
        if name == root:
            yield from self._users(host)
        for user in dict.fromkeys(self.program.users_of(name)):
            if user in self.boxed:
                for ref, param in zip(self.program.instr(user).operands, self._params(user)):
                    if ref.name == name:
                        yield from self._users(param)
            elif user == root and not self.is_drawn(user):
                yield from self._users(host)
            else:
                yield user
