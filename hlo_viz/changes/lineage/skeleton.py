"""One program's data flow through fusions and into loops, with data movement told apart from work."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable

from hlo_viz import ops
from hlo_viz.changes.constants import Constants
from hlo_viz.changes.lineage.invariants import invariant_source
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import ELEMENT, MAX_UNWRAPS, WRAPPERS, Flow, Place
from hlo_viz.ops.libraries import routine_of

_ADAPTING = (Trait.REARRANGES, Trait.REPEATS, Trait.IDENTITY, Trait.ACROSS_DEVICES)
_CUTTING = frozenset({"slice", "dynamic-slice", "pad"})
_READS_SHAPE = frozenset({"get-dimension-size", "shape.shape_of", "chlo.constant_like"})
_STATIC_FORMS = {
    "dynamic-reshape": "reshape",
    "dynamic-broadcast-in-dim": "broadcast",
    "dynamic-pad": "pad",
    "real-dynamic-slice": "slice",
}


def kind(instr: Instr) -> str:
    """What an op does, in any dialect. Passes turn dots into convolutions and back, so those are one kind.

    So are a top-k and the sort that it may be turned into.
    """
    row = ops.in_xla(instr)
    if row.opcode == "topk":
        return "sort"
    return "dot" if row.has(Trait.CONTRACTION) else _STATIC_FORMS.get(row.opcode, row.opcode)


def is_adapter(instr: Instr) -> bool:
    """Whether the op only puts its first operand in another shape, layout, type or place, as passes do around ops."""
    row = ops.in_xla(instr)
    return bool(instr.operands) and (row.has(*_ADAPTING) or row.opcode in _CUTTING or row.opcode in _STATIC_FORMS)


def is_work(instr: Instr) -> bool:
    return not is_adapter(instr) and not ops.has(instr, Trait.STRUCTURE, Trait.CALL)


def is_wrapper(instr: Instr) -> bool:
    """Whether the op only passes values on."""
    return ops.has(instr, Trait.STRUCTURE, Trait.CALL) and opcode(instr) != "constant"


def idle_reductions(program: Program, names: Iterable[str]) -> list[str]:
    """The reductions over dimensions of size 1, which combine nothing and so only reshape."""
    reductions = (instr for instr in map(program.instr, names) if instr.op == "reduce" and len(instr.operands) == 2)
    sizes = ((instr, getattr(program.type_of(instr.operands[0]), "size", None)) for instr in reductions)
    return [instr.name for instr, size in sizes if size and size == getattr(instr.type, "size", None)]


def _library_results(program: Program) -> list[str]:
    """The ops that take a library call's result out of the tuple that also holds its scratch memory."""
    calls = [name for name, instr in program.instrs.items() if instr.op == "custom-call" and routine_of(instr)]
    return [user for call in calls for user in program.users_of(call) if program.instrs[user].op == ELEMENT]


def _as_reshape(instr: Instr) -> Instr:
    return instr._replace(op="reshape", operands=instr.operands[:1])


class Skeleton:
    """The `open` nodes are those with no counterpart in the other program yet. All the others are anchors."""

    def __init__(
        self, program: Program, unmatched: Iterable[str], identity: Callable[[str], str], reshapes: Iterable[str] = ()
    ) -> None:
        """The nodes in `reshapes` are treated as reshapes of their first operand."""
        self.program, self.instrs, self._flow = program, program.instrs, Flow(program)
        if stand_ins := {name: _as_reshape(self.instrs[name]) for name in (*reshapes, *_library_results(program))}:
            self.instrs = {**self.instrs, **stand_ins}
        self.identity = identity
        """A name for an anchor that is the same in both programs."""
        self._operands: dict[str, list[str]] = {}
        self._cores: dict[str, str] = {}
        self._constants = Constants(self.instrs, self.operands)
        self.open = {name: None for name in unmatched if self.value(name) == name}
        self.order = {name: index for index, name in enumerate(self._sorted(self.open, self.open.__contains__))}
        """The nodes that were open at first, with operands before their users."""
        self._inputs: dict[str, int] = {}

    def value(self, name: str, result: int = 0) -> str:
        """The node that computes a value, inside any fusion. A function has many callers, so a call stays as it is."""
        for _ in range(MAX_UNWRAPS):
            instr = self.instrs[name]
            code = opcode(instr)
            if code not in WRAPPERS or code == "call":
                break
            instr = self._flow.see_through(Place(instr, result)).instr
            outside = invariant_source(self.program, instr)
            if outside is None:
                return instr.name
            name, result = outside
        return name

    def is_fused(self, name: str) -> bool:
        return self._flow.fusion_of(self.program.body_of[name]) is not None

    def operands(self, name: str) -> list[str]:
        if name not in self._operands:
            self._operands[name] = [self.value(*ref) for ref in self.instrs[name].operands]
        return self._operands[name]

    def data_operands(self, name: str) -> list[str]:
        """The operands whose elements the op reads, as opposed to their shapes."""
        return [] if ops.in_xla(self.instrs[name]).opcode in _READS_SHAPE else self.operands(name)

    def position(self, name: str) -> int:
        return self.program.bodies[self.program.body_of[name]].positions[name]

    def has_several_users(self, name: str) -> bool:
        return len(set(self.program.users_of(name))) > 1

    def core(self, name: str) -> str:
        """The nearest node that is not an adapter, following first operands."""
        path = []
        while name not in self._cores:
            self._cores[name] = name
            if is_adapter(self.instrs[name]):
                path.append(name)
                name = self.operands(name)[0]
        if path:
            self._cores |= dict.fromkeys(path, self._cores[name])
        return self._cores[name]

    def is_literal(self, name: str) -> bool:
        return opcode(self.instrs[self.core(name)]) == "constant"

    def is_no_op(self, name: str) -> bool:
        """Whether the op only passes an operand on, as `x + 0` does, or a select whose condition is a constant."""
        return self._constants.passed_operand(name) is not None

    def under_no_ops(self, name: str) -> str:
        """The `core` of the value that a node passes on, through any open ops that have no effect."""
        name = self.core(name)
        while name in self.open and (index := self._constants.passed_operand(name)) is not None:
            name = self.core(self.operands(name)[index])
        return name

    def source(self, name: str) -> Hashable | None:
        """What a value is computed from, leaving adapters aside: an anchor or a literal. None if that is still open."""
        core = self.core(name)
        instr = self.instrs[core]
        if opcode(instr) == "constant":
            return (instr.attrs.get("value"),)
        return None if core in self.open else self.identity(core)

    def cone(self, names: Iterable[str], within: Callable[[str], bool], limit: float = math.inf) -> list[str]:
        """These nodes and up to `limit` that they are computed from, as far as they are `within`, nearest first."""
        found = dict.fromkeys(filter(within, names))
        pending = list(found)
        for name in pending:
            for operand in self.operands(name):
                if operand not in found and within(operand) and len(found) < limit:
                    found[operand] = None
                    pending.append(operand)
        return pending

    def inputs(self, name: str, bits: dict[str, int]) -> int:
        """The nearest anchors that a value depends on, as a set of `bits`. Adapters and constants are not counted."""
        if name not in self._inputs:
            for each in self._sorted([name], lambda each: each not in self._inputs and self._is_passed(each)):
                self._inputs[each] = 0
                for operand in self.data_operands(each):
                    self._inputs[each] |= self._inputs.get(operand) or self._bit(operand, bits)
        return self._inputs.get(name) or self._bit(name, bits)

    def close(self, name: str) -> None:
        self.open.pop(name, None)
        self._inputs.clear()

    def _is_passed(self, name: str) -> bool:
        return name in self.open or self.core(name) != name or opcode(self.instrs[name]) == "constant"

    def _bit(self, name: str, bits: dict[str, int]) -> int:
        return 0 if self._is_passed(name) else bits.setdefault(self.identity(name), 1 << len(bits))

    def _sorted(self, names: Iterable[str], within: Callable[[str], bool]) -> list[str]:
        """The cone of these nodes, with operands before their users and otherwise in the order given."""
        order, seen = [], set()
        pending = [(name, False) for name in names][::-1]
        while pending:
            name, is_done = pending.pop()
            if is_done:
                order.append(name)
            elif name not in seen and within(name):
                seen.add(name)
                pending.append((name, True))
                pending.extend((operand, False) for operand in reversed(self.operands(name)))
        return order
