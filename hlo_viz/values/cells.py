"""Unrolls a program into one flat graph of arrays: calls, fusions and branches inlined, and tuples taken apart."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from hlo_viz.errors import HloVizError
from hlo_viz.evaluator.assembly import captures
from hlo_viz.evaluator.obstacles import Obstacles, run_time_only
from hlo_viz.ir import literals
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tuple, Type, leaves
from hlo_viz.ops import opcode
from hlo_viz.values import catalogue
from hlo_viz.values.moves import Branches
from hlo_viz.values.ranges import Ranges, frame, is_framed
from hlo_viz.values.rule import Draft, Rule, Unknown

# Nested calls can multiply without end. Past this many cells, a call's arguments and results are taken as unknown.
_SPARE_CELLS = 200_000
_CELLS_PER_INSTRUCTION = 10

# The readers do not check shapes, so a rule is where an op that makes no sense first shows.
MISFITS = (HloVizError, IndexError, KeyError, OverflowError, StopIteration, TypeError, ValueError)
MALFORMED = "does not fit its operands or attributes"


@dataclass(eq=False, slots=True)
class Value:
    """An array that is worked out once, however many ops compute it."""

    rule: Rule
    operands: tuple[Value, ...] = ()
    captured: dict[Ref, Value] = field(default_factory=dict)
    ranges: Ranges | None = None
    draft: Draft | None = None
    asked: bool = False
    """Whether the draft was made from the operands' final facts, so that there is no asking XLA again."""
    note: str = ""
    """Why less is known than its rule could have found."""
    is_at_fault: bool = False
    """Whether its rule could not be applied at all, so that its operands are not to blame."""


@dataclass(eq=False, slots=True)
class Cell:
    """One array of one node, in one call of the node's body."""

    name: str
    value: Value
    operands: tuple[Cell, ...] = ()
    forwards: bool = False
    """Whether it is its only operand under another name."""


Nest: TypeAlias = "Cell | tuple[Nest, ...]"
_Scope: TypeAlias = "dict[Ref, Nest]"
_Visit: TypeAlias = "Generator[Any, Any, list[Nest]]"


def flat(nest: Nest) -> list[Cell]:
    return [nest] if isinstance(nest, Cell) else [cell for element in nest for cell in flat(element)]


def shown_type(program: Program, instr: Instr) -> Type:
    """A terminator has no results, so its facts are those of what it returns."""
    return Tuple(tuple(map(program.type_of, instr.operands))) if opcode(instr) == "return" else instr.type


class Unrolled:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: list[Value] = []
        """Each after its operands."""
        self.cells: dict[str, list[list[Cell]]] = {}
        """For each node, its arrays in each call of its body."""
        self._room = _SPARE_CELLS + _CELLS_PER_INSTRUCTION * len(program.instrs)
        self._equal: dict[Hashable, Value] = {}
        self._obstacles = Obstacles(program, run_time_only)
        self._open: set[str] = set()
        self._run_blind: set[str] = set()
        self._drive(self._blind(program.main, {}, "is a parameter, known only at run time"))
        for body in reversed(list(program.bodies.values())):
            if body.instrs and body.instrs[0].name not in self.cells:
                self._drive(self._blind(body, {}, f"is a parameter of {body.name}, which the entry does not call"))

    @staticmethod
    def _drive(visit: _Visit) -> None:
        """Runs visits that yield other visits, on a stack of our own: calls may nest deeper than Python's allows."""
        stack, result = [visit], None
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as stop:
                stack.pop()
                result = stop.value

    def _blind(self, body: Body, scope: _Scope, reason: str) -> _Visit:
        """Visits a body whose arguments could be anything."""
        if body.kind == "region" or body.name not in self._run_blind:
            self._run_blind.add(body.name)
            params = map(self.program.instr, body.params)
            yield self._body(body, [self._unknown(param, param.type, reason) for param in params], scope)
        return []

    def _called(self, body: Body, arguments: Sequence[Nest], scope: _Scope) -> _Visit:
        params = map(self.program.instr, body.params)
        return self._body(body, [self._forward(p, p.type, argument) for p, argument in zip(params, arguments)], scope)

    def _body(self, body: Body, params: Sequence[Nest], outer: _Scope) -> _Visit:
        scope = outer if body.kind == "region" else {}
        passed = dict(zip(body.params, params))
        self._open.add(body.name)
        for instr in body.instrs:
            operands = [self._look_up(scope, ref) for ref in instr.operands]
            if instr.name in passed:
                result = passed[instr.name]
            elif instr.bodies:
                result = yield from self._with_bodies(instr, operands, scope)
            else:
                result = self._plain(instr, operands, scope)
            cells = flat(result)
            self._room -= len(cells)
            self.cells.setdefault(instr.name, []).append(cells)
            results = [result] if len(instr.types) == 1 or isinstance(result, Cell) else result
            scope.update((Ref(instr.name, position), each) for position, each in enumerate(results))
        self._open.discard(body.name)
        returns = body.root and opcode(self.program.instr(body.root)) == "return"
        return list(result) if returns else [self._look_up(scope, ref) for ref in body.outputs]  # type: ignore[arg-type]

    def _look_up(self, scope: _Scope, ref: Ref) -> Nest:
        if ref not in scope:
            instr = self.program.instr(ref.name)
            return self._unknown(instr, instr.types[ref.result], "is used before it is computed")
        return scope[ref]

    def _with_bodies(self, instr: Instr, operands: list[Nest], scope: _Scope) -> Generator[Any, Any, Nest]:
        code, bodies = opcode(instr), [self.program.bodies[name] for name in instr.bodies]
        if code in ("call", "fusion"):
            arguments = [operands]
        elif code == "conditional":
            arguments = [operands[1 + position : 2 + position] for position in range(len(bodies))]
        else:
            arguments = []
        refusal = self._refusal(bodies, arguments) if arguments else ""
        if refusal or not arguments:
            for body in bodies:
                yield self._blind(body, scope, f"is a parameter of {body.name}, and may differ each time that runs")
            return self._unknown(instr, instr.type, refusal) if refusal else self._plain(instr, operands, scope)
        returned: list[Nest] = []
        for body, passed in zip(bodies, arguments):
            outputs = yield self._called(body, passed, scope)
            returned.append(outputs[0] if len(instr.types) == len(outputs) == 1 else tuple(outputs))
        if code == "conditional":
            return self._merge(instr, instr.type, flat(operands[0])[0], returned)
        return self._forward(instr, instr.type, returned[0])

    def _refusal(self, bodies: Sequence[Body], arguments: Sequence[Sequence[Nest]]) -> str:
        if len(bodies) != len(arguments):
            return MALFORMED
        for body, passed in zip(bodies, arguments):
            if not body.root:
                return f"calls {body.name}, which is not defined in this module"
            if body.name in self._open:
                return f"calls {body.name}, which is recursive"
            if len(passed) != len(body.params):
                return MALFORMED
        return "" if self._room > 0 else "is one call more than can be followed: the calls here nest too widely"

    def _plain(self, instr: Instr, operands: list[Nest], scope: _Scope) -> Nest:
        code = opcode(instr)
        if code in ("return", "tuple") or (code == "opt-barrier" and len(operands) != 1):
            return self._forward(instr, shown_type(self.program, instr), tuple(operands))
        if code == "get-tuple-element":
            index, whole = literals.attribute(instr, "index"), operands[0] if operands else ()
            if isinstance(whole, tuple) and index in range(len(whole)):
                return self._forward(instr, instr.type, whole[index])
            return self._unknown(instr, instr.type, MALFORMED)
        if catalogue.is_identity(self.program, instr):
            return self._forward(instr, instr.type, operands[0])
        kind = catalogue.rule_for(self.program, instr, self._obstacles)
        if isinstance(kind, str):
            return self._unknown(instr, instr.type, kind)
        captured = {ref: self._look_up(scope, ref) for ref in captures(self.program, instr)} if instr.bodies else {}
        cells = [each for each in (*operands, *captured.values()) if isinstance(each, Cell)]
        if len(cells) < len(operands) + len(captured):
            return self._unknown(instr, instr.type, "takes a tuple, which only calls and tuple ops are followed with")
        values = tuple(cell.value for cell in cells)
        types = tuple(map(self.program.type_of, instr.operands))
        key = (instr.op, tuple(instr.attrs.items()), instr.bodies, instr.types, types, values)

        def cell(leaf: int, type_: Type) -> Cell:
            if (key, leaf) not in self._equal:
                value = Value(kind(self.program, instr, leaf, type_, types), values[: len(operands)])
                value.captured = dict(zip(captured, values[len(operands) :]))
                self._equal[key, leaf] = self._new(value)
            return Cell(instr.name, self._equal[key, leaf], tuple(cells))

        return _shaped(instr.type, (cell(leaf, type_) for leaf, type_ in enumerate(leaves(instr.type))))

    def _merge(self, instr: Instr, type_: Type, selector: Cell, branches: Sequence[Nest]) -> Nest:
        if isinstance(type_, Tuple) and all(isinstance(each, tuple) and _fits(type_, each) for each in branches):
            columns = zip(type_.elements, zip(*branches))  # type: ignore[arg-type]
            return tuple(self._merge(instr, element, selector, column) for element, column in columns)
        cells = [selector, *(each for each in branches if isinstance(each, Cell) and _fits(type_, each))]
        if len(cells) <= len(branches) or not is_framed(type_):
            return self._unknown(instr, type_, catalogue.unheld(type_) or MALFORMED)
        value = Value(Branches(self.program, instr, 0, type_, ()), tuple(cell.value for cell in cells))
        return Cell(instr.name, self._new(value), tuple(cells))

    def _forward(self, instr: Instr, type_: Type, nest: Nest) -> Nest:
        if not _fits(type_, nest):
            return self._unknown(instr, type_, catalogue.unheld(type_) or "is given a value of another type")
        if isinstance(nest, Cell):
            return Cell(instr.name, nest.value, (nest,), forwards=True)
        assert isinstance(type_, Tuple)
        return tuple(self._forward(instr, element, part) for element, part in zip(type_.elements, nest))

    def _unknown(self, instr: Instr, type_: Type, reason: str) -> Nest:
        if isinstance(type_, Tuple):
            return tuple(self._unknown(instr, element, reason) for element in type_.elements)
        return Cell(instr.name, self._new(Value(Unknown(self.program, instr, type_, reason))))

    def _new(self, value: Value) -> Value:
        self.values.append(value)
        return value


def _fits(type_: Type, nest: Nest) -> bool:
    if isinstance(type_, Tuple):
        return isinstance(nest, tuple) and len(nest) == len(type_.elements)
    if not isinstance(nest, Cell):
        return False
    rule = nest.value.rule
    return rule.type == frame(type_) and is_framed(rule.declared) == is_framed(type_)


def _shaped(type_: Type, cells: Iterator[Cell]) -> Nest:
    return tuple(_shaped(element, cells) for element in type_.elements) if isinstance(type_, Tuple) else next(cells)
