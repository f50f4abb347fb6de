"""Walks a program's data flow through the wrappers that compute nothing: calls, fusions, parameters and tuples."""

from __future__ import annotations

from typing import NamedTuple

from hlo_viz import ops
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

ELEMENT = "get-tuple-element"
WRAPPERS = frozenset({"call", "fusion", "parameter", ELEMENT})

# Without a limit, a recursive function would be unwrapped for ever.
MAX_UNWRAPS = 200


class Place(NamedTuple):
    """A value, and the call through which its body was entered. A value in a shared body has a place for each call."""

    instr: Instr
    result: int = 0
    caller: Place | None = None

    @property
    def calls(self) -> tuple[str, ...]:
        """The calls and fusions entered on the way here, outermost first."""
        names, caller = [], self.caller
        while caller:
            names.append(caller.instr.name)
            caller = caller.caller
        return tuple(reversed(names))


class Flow:
    """Finds the instruction that computes a value, as if every call and fusion were inlined."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.instrs = program.instrs
        self.body_of = program.body_of

    def at(self, ref: Ref, caller: Place | None = None) -> Place:
        return Place(self.instrs[ref.name], ref.result, caller)

    def operands(self, place: Place) -> list[Place]:
        instrs, caller = self.instrs, place.caller
        return [Place(instrs[name], result, caller) for name, result in place.instr.operands]

    def fusion_of(self, body: str) -> Instr | None:
        """The fusion whose body this is."""
        callers = self.program.callers.get(body) if body != self.program.entry else None
        return self.instrs[callers[0]] if callers and self.instrs[callers[0]].op == "fusion" else None

    def host(self, name: str) -> str:
        """The body that an instruction would be in if nothing were fused."""
        body = self.body_of[name]
        fusion = self.fusion_of(body)
        return self.body_of[fusion.name] if fusion else body

    def is_filler(self, instr: Instr) -> bool:
        """Whether this is a constant or a broadcast of one. These are too alike to be matched without their users."""
        if opcode(instr) == "broadcast" and instr.operands:
            instr = self.see_through(self.at(instr.operands[0])).instr
        return opcode(instr) == "constant"

    def unwrap(self, place: Place) -> Place | None:
        """The same value on the other side of one wrapper, or None if the instruction cannot be seen through."""
        indices: list[int] = []
        for _ in range(MAX_UNWRAPS):
            instr = place.instr
            code = opcode(instr)
            if code == ELEMENT and instr.operands:
                indices.append(element_index(instr))
                place = self.at(instr.operands[0], place.caller)
            elif code == "tuple" and indices and 0 <= indices[-1] < len(instr.operands):
                place = self.at(instr.operands[indices.pop()], place.caller)
            elif (crossed := self._cross(place, code)) is not None:
                place = crossed
            else:
                return None
            if not indices:
                return place
        return None

    def see_through(self, place: Place) -> Place:
        """The instruction that really computes a value."""
        for _ in range(MAX_UNWRAPS):
            inner = self.unwrap(place) if opcode(place.instr) in WRAPPERS else None
            if inner is None:
                break
            place = inner
        return place

    def _cross(self, place: Place, code: str) -> Place | None:
        """Steps from a call to the value that its body returns, or from a parameter to the call's operand."""
        instr = place.instr
        if ops.has(instr, Trait.CALL) and instr.bodies:
            outputs = self.program.bodies[instr.bodies[0]].outputs
            return self.at(outputs[place.result], place) if place.result < len(outputs) else None
        if code != "parameter":
            return None
        body = self.program.bodies[self.body_of[instr.name]]
        caller = place.caller
        if caller is None and (fusion := self.fusion_of(body.name)):
            caller = Place(fusion)
        if caller is None or caller.instr.bodies[0] != body.name or len(caller.instr.operands) != len(body.params):
            return None
        return self.at(argument_for(self.program, caller.instr, instr.name), caller.caller)


def is_plain_call(program: Program, instr: Instr) -> bool:
    """Whether this is a call or a fusion whose operands and results match its one body's parameters and outputs."""
    if len(instr.bodies) != 1 or not ops.has(instr, Trait.CALL):
        return False
    body = program.bodies[instr.bodies[0]]
    return len(body.params) == len(instr.operands) and len(body.outputs) == len(instr.types)


def argument_for(program: Program, call: Instr, parameter: str) -> Ref:
    """The operand that a call or a fusion passes to one of its body's parameters."""
    return call.operands[program.bodies[call.bodies[0]].params.index(parameter)]


def asynchronous_work(program: Program, instr: Instr) -> Instr | None:
    """The op that an `async-start` starts, or that an `async-done` waits for."""
    start = program.instrs[instr.operands[0].name] if instr.op == "async-done" and instr.operands else instr
    body = program.bodies[start.bodies[0]] if start.op == "async-start" and start.bodies else None
    return body.by_name.get(body.root) if body else None


def is_boundary(instr: Instr) -> bool:
    """Whether the instruction only passes values into or out of its body."""
    return opcode(instr) in ("parameter", "return")


def element_index(instr: Instr) -> int:
    digits = instr.attrs.get("index", "").partition(" ")[0]
    return int(digits) if digits.isdecimal() else -1
