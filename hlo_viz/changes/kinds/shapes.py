"""Writes a replacement as a rule, without the names, types and values that differ between its instances."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field

import numpy as np

from hlo_viz import ops
from hlo_viz.changes.constants import Constants
from hlo_viz.changes.expressions import elements, op_name
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.records import RewriteRecord
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

LaterName = Callable[[str], str | None]
"""For a node before a step, the node that has its value after the step."""

_LETTERS = "xyzwvutsrqp"
_MAX_OPS = 16
_MAX_DECODED = 4096


@dataclass
class RuleSide:
    """One side of a rule."""

    program: Program
    head: Instr
    text: str = ""
    """Such as `divide(x, c)`. A constant or a broadcast of one is `c`, and any other input is a letter."""
    spelled: list[Instr] = field(default_factory=list)
    """The ops in the text, from left to right."""
    constants: list[Instr] = field(default_factory=list)
    """The constant of each `c`, from left to right."""
    inputs: list[Instr] = field(default_factory=list)
    """The instruction of each letter, from left to right."""

    def value(self, index: int = 0) -> np.ndarray:
        """The elements of one `c`. If they cannot be read, it is NaN, which equals nothing."""
        return value_of(self.constants[index])

    def operand(self, index: int = 0) -> Instr:
        return self.program.instrs[self.head.operands[index].name]


@dataclass(frozen=True)
class RuleShape:
    old: RuleSide
    new: RuleSide
    is_complete: bool
    """Whether the two texts account for every op that the rewrite removed or added, other than constants."""
    reads_only_constants: bool
    """Whether every input of the old side is a constant, or was made one by another rewrite."""

    @property
    def text(self) -> str:
        return f"{self.old.text} → {self.new.text}"


def shape_of(rewrite: RewriteRecord, later: LaterName, old: str, new: str, *, is_edit: bool = False) -> RuleShape:
    """The shape of a rewrite that put `new` in the place of `old`, or edited it into `new`.

    The same letter on both sides is the same value.
    """
    before, after = rewrite.before.program, rewrite.after.program
    letters: dict[str, str] = {}

    def letter(name: str) -> str:
        return letters.setdefault(name, _LETTERS[len(letters)] if len(letters) < len(_LETTERS) else "…")

    def later_name(name: str) -> str:
        if rewrite.origin == "pattern":
            return name
        return later(name) or f"%{name}"

    built = {*rewrite.added, *[new] * is_edit}
    read = {name for each in built for name, _ in after.instrs[each].operands}.union([new]) - built
    inside = {*rewrite.removed, *_leading_to(before, old, lambda name: later_name(name) in read)}
    if is_edit or old not in rewrite.replaced:
        inside.add(old)
    first = _term(before, old, inside, lambda name: letter(later_name(name)))
    second = _term(after, new, built, letter)
    inputs = (after.instrs.get(later_name(instr.name)) for instr in first.inputs)
    is_complete = _covers(first, rewrite.removed) and _covers(second, rewrite.added)
    constants = Constants.of(after)
    is_constant_only = all(each and constants.value(each.name) is not None for each in inputs)
    return RuleShape(first, second, is_complete, is_constant_only)


def _leading_to(program: Program, head: str, is_goal: Callable[[str], bool]) -> set[str]:
    """The ops on the shortest ways from an op to what its replacement reads. Those with other users are not removed."""
    users, found, reached = {head: head}, set[str](), [head]
    for name in reached:
        if name != head and is_goal(name):
            while name != head:
                found.add(name := users[name])
        elif len(reached) < _MAX_OPS:
            operands = dict.fromkeys(ref.name for ref in program.instrs[name].operands if ref.name not in users)
            users |= dict.fromkeys(operands, name)
            reached += operands
    return found


def _term(program: Program, head: str, inside: Container[str], letter: Callable[[str], str]) -> RuleSide:
    term = RuleSide(program, program.instrs[head])

    def write(instr: Instr) -> str:
        is_spelled = (instr.name in inside and not ops.has(instr, Trait.STRUCTURE)) or _is_plumbing(instr, inside)
        if (constant := constant_behind(program, instr)) and not (is_spelled and instr is term.head):
            term.constants.append(constant)
            return "c"
        if not is_spelled and opcode(instr) != "iota":
            term.inputs.append(instr)
            return letter(instr.name)
        if len(term.spelled) >= _MAX_OPS:
            return "…"
        term.spelled.append(instr)
        return f"{short_name(instr)}({', '.join(write(program.instrs[name]) for name, _ in instr.operands)})"

    term.text = write(term.head)
    return term


def _is_plumbing(instr: Instr, inside: Container[str]) -> bool:
    return instr.name in inside and opcode(instr) in ("tuple", "get-tuple-element")


def _covers(term: RuleSide, names: tuple[str, ...]) -> bool:
    program, spelled = term.program, {instr.name for instr in term.spelled}
    inner = {body for instr in term.spelled for body in instr.bodies}
    others = (program.instrs[name] for name in names if name not in spelled and program.body_of[name] not in inner)
    return "…" not in term.text and all(constant_behind(program, instr) for instr in others)


def short_name(instr: Instr) -> str:
    """HLO's name for an op of HLO or StableHLO, so that a rule holds for both. Other dialects keep their own."""
    return opcode(instr) if instr.dialect in ("hlo", "stablehlo") and instr.op != "custom-call" else op_name(instr)


def constant_behind(program: Program, instr: Instr) -> Instr | None:
    """The constant that an instruction is, or that it broadcasts or reshapes."""
    while opcode(instr) in ("broadcast", "reshape") and instr.operands:
        instr = program.instrs[instr.operands[0].name]
    return instr if is_constant(instr) else None


def value_of(constant: Instr) -> np.ndarray:
    """A constant's elements as wide floats, or NaN if they are too many or cannot be read."""
    is_small = isinstance(constant.type, Tensor) and (constant.type.size or 0) <= _MAX_DECODED
    value = elements(constant) if is_small else None
    if value is None or value.dtype.kind in "cOSU":
        return np.array([np.nan])
    return value.astype(np.float64).ravel()
