"""Unrolls a program into one flat graph of arrays, by inlining calls, fusions and branches and taking tuples apart."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from hlo_viz import ops
from hlo_viz.evaluator.obstacles import Obstacles, run_time_only
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Tuple, Type, flattened, leaves, nested
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import element_index
from hlo_viz.values import rule_table
from hlo_viz.values.data_movement import ConditionalRule
from hlo_viz.values.failures import MALFORMED
from hlo_viz.values.ranges import Ranges, is_tracked, static_type, why_untracked
from hlo_viz.values.rule import PendingArray, Rule, UnknownRule

# Inlining nested calls can grow a program exponentially. Once the graph has this many arrays, calls are no longer
# inlined, and their arguments and results are unknown.
_BASE_BUDGET = 200_000
_BUDGET_PER_INSTRUCTION = 10


@dataclass(eq=False, slots=True)
class Value:
    """An array whose facts are inferred once. Equal ops on equal operands share one Value."""

    rule: Rule
    operands: tuple[Value, ...]
    captured: dict[Ref, Value]
    """The values that the op's regions use from outside themselves."""
    ranges: Ranges | None = None
    """Its facts, once they are final."""
    pending: PendingArray | None = None
    """What has been asked of XLA so far, while the facts are not final."""
    is_requested: bool = False
    """Whether `pending` was requested from the operands' final facts, so that asking again would add nothing."""
    note: str = ""
    """The reason why less is known than the rule would normally find. It is empty if there is none."""
    is_cause: bool = False
    """Whether the rule could not be applied, so that the value would be unknown whatever its operands were."""


@dataclass(eq=False, slots=True)
class NodeArray:
    """One array among the results of a node, in one call of the body that the node is in."""

    name: str
    value: Value
    operands: tuple[NodeArray, ...] = ()
    forwards: bool = False
    """Whether it only passes on its single operand, as a tuple, a call or a parameter does."""


Tree: TypeAlias = "NodeArray | tuple[Tree, ...]"
"""A node's arrays, nested in tuples as its type is."""
_Scope: TypeAlias = "dict[Ref, Tree]"
_Visit: TypeAlias = "Generator[Any, Any, list[Tree]]"
"""A generator that visits a body. It yields the visit of each body that it calls, and is sent that body's results."""


def shown_type(program: Program, instr: Instr) -> Type:
    """Returns the type of a node's facts. A `return` has no results, so it takes the types of its operands."""
    return Tuple(tuple(map(program.type_of, instr.operands))) if opcode(instr) == "return" else instr.type


class Unrolled:
    """The flat graph of a program.

    `ops.flow` also sees through calls and tuples, but this class cannot be built on it. `Flow` follows one value
    backwards on demand, stops at a conditional, and gives up after a fixed number of steps. The solver needs every
    array of every call once, in topological order, with the branches of each conditional merged, at any depth of
    nesting. So this class unrolls the whole program once, going forwards.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: list[Value] = []
        """Every value, in topological order."""
        self.arrays: dict[str, list[list[NodeArray]]] = {}
        """For each node's name, one list of its arrays for each call of the body that it is in."""
        self._budget = _BASE_BUDGET + _BUDGET_PER_INSTRUCTION * len(program.instrs)
        self._interned: dict[Hashable, Value] = {}
        self._obstacles = Obstacles(program, run_time_only)
        self._active: set[str] = set()
        self._visited_unbound: set[str] = set()
        self._run(self._unbound(program.main, {}, "is a parameter, known only at run time"))
        for body in reversed(list(program.bodies.values())):
            if body.instrs and body.instrs[0].name not in self.arrays:
                self._run(self._unbound(body, {}, f"is a parameter of {body.name}, which the entry does not call"))

    @staticmethod
    def _run(visit: _Visit) -> None:
        """Runs a visit and those that it yields on an explicit stack, as calls may nest past the recursion limit."""
        stack, result = [visit], None
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as stop:
                stack.pop()
                result = stop.value

    def _unbound(self, body: Body, scope: _Scope, reason: str) -> _Visit:
        """Visits a body with all its parameters unknown, for the given reason."""
        if body.kind == "region" or body.name not in self._visited_unbound:
            self._visited_unbound.add(body.name)
            params = map(self.program.instr, body.params)
            yield self._body(body, [self._unknown(param, param.type, reason) for param in params], scope)
        return []

    def _called(self, body: Body, arguments: Sequence[Tree], scope: _Scope) -> _Visit:
        """Visits a body with its parameters bound to the arguments of one call."""
        params = map(self.program.instr, body.params)
        return self._body(body, [self._forward(p, p.type, argument) for p, argument in zip(params, arguments)], scope)

    def _body(self, body: Body, params: Sequence[Tree], outer: _Scope) -> _Visit:
        scope = outer if body.kind == "region" else {}
        passed = dict(zip(body.params, params))
        self._active.add(body.name)
        for instr in body.instrs:
            operands = [self._look_up(scope, ref) for ref in instr.operands]
            if instr.name in passed:
                result = passed[instr.name]
            elif instr.bodies:
                result = yield from self._with_bodies(instr, operands, scope)
            else:
                result = self._plain(instr, operands, scope)
            arrays = flattened(result)
            self._budget -= len(arrays)
            self.arrays.setdefault(instr.name, []).append(arrays)
            results = [result] if len(instr.types) == 1 or isinstance(result, NodeArray) else result
            scope.update((Ref(instr.name, position), each) for position, each in enumerate(results))
        self._active.discard(body.name)
        returns = body.root and opcode(self.program.instr(body.root)) == "return"
        return list(result) if returns else [self._look_up(scope, ref) for ref in body.outputs]  # type: ignore[arg-type]

    def _look_up(self, scope: _Scope, ref: Ref) -> Tree:
        if ref not in scope:
            instr = self.program.instr(ref.name)
            return self._unknown(instr, instr.types[ref.result], "is used before it is computed")
        return scope[ref]

    def _with_bodies(self, instr: Instr, operands: list[Tree], scope: _Scope) -> Generator[Any, Any, Tree]:
        """Inlines the bodies of a call or a conditional. Any other op's bodies are visited with unknown parameters."""
        code, bodies = opcode(instr), [self.program.bodies[name] for name in instr.bodies]
        if ops.has(instr, Trait.CALL):
            arguments = [operands]
        elif code == "conditional":
            arguments = [operands[1 + position : 2 + position] for position in range(len(bodies))]
        else:
            arguments = []
        refusal = self._why_not_inlined(bodies, arguments) if arguments else ""
        if refusal or not arguments:
            for body in bodies:
                yield self._unbound(body, scope, f"is a parameter of {body.name}, and may differ each time that runs")
            return self._unknown(instr, instr.type, refusal) if refusal else self._plain(instr, operands, scope)
        returned: list[Tree] = []
        for body, passed in zip(bodies, arguments):
            outputs = yield self._called(body, passed, scope)
            returned.append(outputs[0] if len(instr.types) == len(outputs) == 1 else tuple(outputs))
        if code == "conditional":
            return self._merge(instr, instr.type, flattened(operands[0])[0], returned)
        return self._forward(instr, instr.type, returned[0])

    def _why_not_inlined(self, bodies: Sequence[Body], arguments: Sequence[Sequence[Tree]]) -> str:
        if len(bodies) != len(arguments):
            return MALFORMED
        for body, passed in zip(bodies, arguments):
            if not body.root:
                return f"calls {body.name}, which is not defined in this module"
            if body.name in self._active:
                return f"calls {body.name}, which is recursive"
            if len(passed) != len(body.params):
                return MALFORMED
        return "" if self._budget > 0 else "is one call more than can be followed: the calls here nest too widely"

    def _plain(self, instr: Instr, operands: list[Tree], scope: _Scope) -> Tree:
        """Adds an op that is not inlined to the graph, and returns its arrays."""
        code = opcode(instr)
        if code in ("return", "tuple") or (code == "opt-barrier" and len(operands) != 1):
            return self._forward(instr, shown_type(self.program, instr), tuple(operands))
        if code == "get-tuple-element":
            index, whole = element_index(instr), operands[0] if operands else ()
            if isinstance(whole, tuple) and index in range(len(whole)):
                return self._forward(instr, instr.type, whole[index])
            return self._unknown(instr, instr.type, MALFORMED)
        if rule_table.is_identity(self.program, instr):
            return self._forward(instr, instr.type, operands[0])
        kind = rule_table.rule_for(self.program, instr, self._obstacles)
        if isinstance(kind, str):
            return self._unknown(instr, instr.type, kind)
        captured = {ref: self._look_up(scope, ref) for ref in self.program.captures(instr)} if instr.bodies else {}
        arrays = [each for each in (*operands, *captured.values()) if isinstance(each, NodeArray)]
        if len(arrays) < len(operands) + len(captured):
            return self._unknown(instr, instr.type, "takes a tuple, which only calls and tuple ops are followed with")
        values, count = tuple(array.value for array in arrays), len(operands)
        types = tuple(map(self.program.type_of, instr.operands))
        key = (instr.op, tuple(instr.attrs.items()), instr.bodies, instr.types, types, values)

        def array(leaf: int, type_: Type) -> NodeArray:
            if (key, leaf) not in self._interned:
                rule = kind(self.program, instr, leaf, type_, types)
                self._interned[key, leaf] = self._new(rule, values[:count], dict(zip(captured, values[count:])))
            return NodeArray(instr.name, self._interned[key, leaf], tuple(arrays))

        return nested(instr.type, (array(leaf, type_) for leaf, type_ in enumerate(leaves(instr.type))))

    def _merge(self, instr: Instr, type_: Type, selector: NodeArray, branches: Sequence[Tree]) -> Tree:
        """Returns a conditional's arrays, given its selector and what each branch returns."""
        if isinstance(type_, Tuple) and all(isinstance(each, tuple) and _fits(type_, each) for each in branches):
            columns = zip(type_.elements, zip(*branches))  # type: ignore[arg-type]
            return tuple(self._merge(instr, element, selector, column) for element, column in columns)
        arrays = [selector, *(each for each in branches if isinstance(each, NodeArray) and _fits(type_, each))]
        if len(arrays) <= len(branches) or not is_tracked(type_):
            return self._unknown(instr, type_, why_untracked(type_) or MALFORMED)
        rule = ConditionalRule(self.program, instr, 0, type_, ())
        return NodeArray(instr.name, self._new(rule, tuple(array.value for array in arrays), {}), tuple(arrays))

    def _forward(self, instr: Instr, type_: Type, tree: Tree) -> Tree:
        """Returns the same values under this node's name."""
        if not _fits(type_, tree):
            return self._unknown(instr, type_, why_untracked(type_) or "is given a value of another type")
        if isinstance(tree, NodeArray):
            return NodeArray(instr.name, tree.value, (tree,), forwards=True)
        assert isinstance(type_, Tuple)
        return tuple(self._forward(instr, element, part) for element, part in zip(type_.elements, tree))

    def _unknown(self, instr: Instr, type_: Type, reason: str) -> Tree:
        rules = (UnknownRule(self.program, instr, leaf, reason) for leaf in leaves(type_))
        return nested(type_, (NodeArray(instr.name, self._new(rule, (), {})) for rule in rules))

    def _new(self, rule: Rule, operands: tuple[Value, ...], captured: dict[Ref, Value]) -> Value:
        self.values.append(Value(rule, operands, captured))
        return self.values[-1]


def _fits(type_: Type, tree: Tree) -> bool:
    """Whether the array has this type or, for a tuple, whether the number of elements is right."""
    if isinstance(type_, Tuple):
        return isinstance(tree, tuple) and len(tree) == len(type_.elements)
    if not isinstance(tree, NodeArray):
        return False
    rule = tree.value.rule
    return rule.type == static_type(type_) and is_tracked(rule.declared) == is_tracked(type_)
