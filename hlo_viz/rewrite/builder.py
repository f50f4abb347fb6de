"""What a pattern builds new ops with. Nothing reaches the program until the pattern has returned."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import IllTyped
from hlo_viz.ir import dialects, literals
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Body, Instr, Ref
from hlo_viz.ir.types import Opaque, Tensor, Type, without_layout
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.type_inference import has_rule, result_types
from hlo_viz.rewrite import spelling
from hlo_viz.rewrite.graph import WorkingGraph
from hlo_viz.rewrite.verifier import verify_op


class DialectBuilder:
    """The ops of one dialect as methods: `b.stablehlo.add(x, y)`, `b.tfl.concatenation(xs, axis=0)`."""

    def __init__(self, builder: Builder, name: str) -> None:
        self._builder = builder
        self._name = name

    def __getattr__(self, op: str) -> Callable[..., Any]:
        op = op.removesuffix("_")  # `and`, `or` and `not` are Python's.
        return partial(self._build, op.replace("_", "-") if self._name == "hlo" else f"{self._name}.{op}")

    def _build(self, op: str, /, *operands: Any, **options: Any) -> Any:
        row = ops.named(op, "hlo" if self._name == "hlo" else "mlir")
        if row.opcode == "constant":
            return self._builder.constant(*operands, op=op, **options)
        count, keys = row.operand_count, row.positional
        extra = operands[count:]
        if 0 < len(extra) <= len(keys) and not _has_node(extra) and not options.keys() & keys[: len(extra)]:
            operands, options = operands[:count], options | dict(zip(keys, extra))
        return self._builder.op(op, operands, **options)


class Builder:
    """New nodes take the matched op's place, and inherit its source position and scope."""

    def __init__(self, graph: WorkingGraph, matched: str, *, trusted: bool = False) -> None:
        self.graph = graph
        self.matched = graph.instr(matched)
        self.built: dict[str, Instr] = {}
        self.bodies: list[Body] = []
        self._open: list[dict[str, None]] = [{}]
        self._trusted = trusted
        self._syntax = graph.syntax

    hlo = property(lambda self: DialectBuilder(self, "hlo"))
    stablehlo = property(lambda self: DialectBuilder(self, "stablehlo"))
    mhlo = property(lambda self: DialectBuilder(self, "mhlo"))
    chlo = property(lambda self: DialectBuilder(self, "chlo"))
    tf = property(lambda self: DialectBuilder(self, "tf"))
    tfl = property(lambda self: DialectBuilder(self, "tfl"))

    @property
    def instrs(self) -> list[Instr]:
        """What has been built so far outside any region."""
        return [self.built[name] for name in self._open[0]]

    def instr(self, name: str) -> Instr:
        return self.built[name] if name in self.built else self.graph.instr(name)

    def uses(self, node: Node) -> int:
        """How many ops use a node, counting those built so far."""
        new = sum(any(ref.name == node.name for ref in instr.operands) for instr in self.built.values())
        return new + (0 if node.name in self.built else len(self.graph.users(node.name)))

    def constant(
        self,
        value: Any,
        dtype: Any = None,
        *,
        shape: Sequence[int] | None = None,
        type: Type | None = None,
        op: str | None = None,
    ) -> Node:
        """A constant. An array keeps its own element type; Python's numbers are f32 or s32 unless `dtype` says.

        The value is repeated to fill `shape`, or the shape of `type`.
        """
        array = spelling.filled(value, *spelling.asked_types(type, shape, dtype))
        constant = ops.new(self._syntax, "", "constant", (), Tensor.of(array))
        return self._append(literals.with_value(constant._replace(op=op or constant.op), array))

    def constant_like(self, like: Node, value: Any) -> Node:
        """One number, repeated to the shape and element type of another node."""
        return self._filled(like, value, "hlo" if self._syntax == "hlo" else "stablehlo")

    def op(
        self,
        name: str,
        operands: Sequence[Any] = (),
        types: Type | Sequence[Type] | None = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        type: Type | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        body: Callable[..., Any] | None = None,
        bodies: Sequence[str] = (),
        **keywords: Any,
    ) -> Any:
        """Any op: a node, or a tuple of nodes if it has several results.

        Operands are nodes, lists of nodes, or numbers and arrays to make constants of. Attributes are Python values.
        The result type is inferred; `type`, `shape` or `dtype` says what inference cannot know. `body` builds a
        reducer from its scalar arguments, and `bodies` names regions from `region`, or functions to call.
        """
        self._check_syntax(name)
        row = ops.named(name, self._syntax)
        if shape is not None and row.has(Trait.TAKES_SHAPE) and name.startswith("tf") and len(operands) == 1:
            operands = (*operands, [-1 if size is None else size for size in shape])
        nodes = self._operands(name, operands)
        if body is not None:
            scalars = [Tensor(_tensor(node).dtype) for node in nodes[len(nodes) // 2 :]]
            bodies = (self.region(scalars * 2, body),)
        written = spelling.attributes(name, self._syntax, nodes, {**(attrs or {}), **keywords})
        asked = spelling.asked_types(types if type is None else type, shape, dtype)
        draft = Instr(self._syntax, "", name, tuple(node.ref for node in nodes), asked, written, tuple(bodies))
        instr = draft._replace(types=result_types(Node(self, draft), [self._signature(name) for name in bodies]))
        if not self._trusted and not has_rule(row):
            verify_op(Node(self, instr))
        node = self._append(instr)
        return node if len(instr.types) == 1 else node.results

    def clone(self, op: Node, operands: Sequence[Any] | None = None, **options: Any) -> Any:
        """An op like another, with other operands or attributes."""
        if opcode(op) == "constant":
            return self._append(op.instr._replace(metadata=""))
        if not has_rule(ops.of(op)) and not options.keys() & {"type", "types"}:
            options["types"] = op.instr.types
        attrs = {key: spelling.Written(text) for key, text in op.attrs.items()}
        operands = op.operands if operands is None else operands
        return self.op(op.op, operands, attrs=attrs, bodies=op.instr.bodies, **options)

    def region(self, types: Sequence[Type], build: Callable[..., Any]) -> str:
        """A region or HLO computation that takes these types, and returns what `build` makes of its arguments."""
        try:
            inspect.signature(build).bind(*types)
        except TypeError:
            raise IllTyped(f"the body must take {len(types)} arguments: {', '.join(map(str, types))}") from None
        hlo = self._syntax == "hlo"
        self._open.append({})
        params = [self._append(ops.new_parameter(self._syntax, "", type_, n)) for n, type_ in enumerate(types)]
        returned = build(*params)
        results = [self.adopt(node) for node in (returned if isinstance(returned, list | tuple) else [returned])]
        if hlo:
            root = results[0] if len(results) == 1 else self.hlo.tuple(results)
        else:
            root = self._append(Instr("mlir", "", "stablehlo.return", tuple(node.ref for node in results), ()))
        instrs = tuple(self.built[name] for name in self._open.pop())
        names = tuple(param.name for param in params)
        self.bodies.append(
            Body(self.graph.fresh_name("region"), instrs, names, root.name, "computation" if hlo else "region")
        )
        return self.bodies[-1].name

    def adopt(self, node: Node) -> Node:
        """The node, once it is known to be one that new ops may use."""
        if not isinstance(node, Node):
            raise IllTyped(f"expected a node, but got {node!r:.60}")
        if len(node.instr.types) != 1 and node.result is None:
            raise IllTyped(f"{node.name} has {len(node.instr.types)} results; choose one from its .results")
        scopes = self._open[-1:] if self._syntax == "hlo" else self._open
        if node.name in self.built and node.graph is self:
            visible = any(node.name in scope for scope in scopes)
        elif self._syntax == "hlo" and len(self._open) > 1:
            visible = False
        else:
            visible = node.graph is self or self.graph.is_visible(node.name, at=self.matched.name)
        if not visible:
            raise IllTyped(f"{node.name} is not in scope here: it is of another body or module, or is computed later")
        return Node(self, self.built.get(node.name, node.instr), node.result)

    def retype(self, node: Node, type_: Type) -> Node:
        """Gives a node that was just built a type that says the same in other words."""
        types = list(self.built[node.name].types)
        types[node.result or 0] = type_
        self.built[node.name] = self.built[node.name]._replace(types=tuple(types))
        return Node(self, self.built[node.name], node.result)

    def _append(self, instr: Instr) -> Node:
        self._check_syntax(instr.op)
        name = self.graph.fresh_name(instr.op.rpartition(".")[2])
        self.built[name] = instr._replace(name=name, source=self.matched.source, scope=self.matched.scope)
        self._open[-1][name] = None
        return Node(self, self.built[name])

    def _check_syntax(self, name: str) -> None:
        """Every name in MLIR starts with its dialect, and no name in HLO does."""
        if self._syntax == "hlo" and "." in name:
            raise IllTyped(f"{name} does not belong in this module, which is HLO: build with b.hlo")
        if self._syntax == "mlir" and "." not in name and name != "argument":
            raise IllTyped(
                f"{name} does not belong in this module, which is MLIR: build with b.stablehlo, b.tfl or b.tf"
            )

    def _operands(self, op: str, given: Sequence[Any]) -> list[Node]:
        flat = [
            item
            for operand in given
            for item in (operand if isinstance(operand, list | tuple) and _has_node(operand) else [operand])
        ]
        like = next((item for item in reversed(flat) if isinstance(item, Node)), None)
        if ops.named(op, self._syntax).opcode == "select" and len(flat) == 3 and like and not _has_node(flat[1:]):
            # The condition gives the branches their shape, but not their element type.
            dialect = DialectBuilder(self, dialects.dialect_of(op, self._syntax))
            like = dialect.convert(like, dtype=spelling.array(flat[1]).dtype)
        return [self.adopt(item) if isinstance(item, Node) else self._literal(op, item, like) for item in flat]

    def _literal(self, op: str, value: Any, like: Node | None) -> Node:
        row, dialect = ops.named(op, self._syntax), dialects.dialect_of(op, self._syntax)
        if value is None and dialect == "tfl":
            return self._append(Instr("mlir", "", "tfl.no_value", (), (Opaque("none"),), {"value": "unit"}))
        constant_op = _constant_op(dialect)
        if like is None or np.ndim(value):
            follows = like is not None and spelling.follows_operand(row, value, _tensor(like))
            return self.constant(value, _tensor(like).dtype if like and follows else None, op=constant_op)
        if row.has(Trait.ELEMENTWISE) and dialect in ("hlo", "stablehlo", "mhlo"):
            return self._filled(like, value, dialect)
        is_index = spelling.array(value).dtype.kind in "iu" and not spelling.takes_elements(row, dialect)
        return self.constant(value, None if is_index else _tensor(like).dtype, op=constant_op)

    def _filled(self, like: Node, value: Any, dialect: str) -> Node:
        type_ = _tensor(like)
        if not type_.is_static and dialect != "hlo":
            return self.chlo.constant_like(like, value=value)
        if dialect != "hlo":
            return self.constant(value, type=type_, op=_constant_op(dialect))
        scalar = self.constant(value, type_.dtype)
        return self.hlo.broadcast(scalar, dimensions=[], type=replace(type_, layout="")) if type_.shape else scalar

    def _signature(self, name: str) -> tuple[list[Type], list[Type]]:
        """The types that a body takes and returns."""
        journal = self.graph.journal
        body = next((body for body in self.bodies if body.name == name), None)
        if body is None and name not in journal.bodies:
            raise IllTyped(f"there is no function, computation or region named {name}")
        root = body.root if body else journal.root(name, journal.version)
        body = body or journal.bodies[name]
        outputs = [Ref(root)] if body.kind == "computation" else self.instr(root).operands if root else ()
        taken, returned = (
            [without_layout(self.instr(ref.name).types[ref.result]) for ref in refs]
            for refs in (map(Ref, body.params), outputs)
        )
        return taken, returned


def _constant_op(dialect: str) -> str | None:
    """None stands for the module's usual constant, which CHLO's ops also take."""
    return None if dialect == "chlo" else next(iter(dialects.lookup(dialect).constants), None)


def _has_node(items: Sequence[Any]) -> bool:
    return any(isinstance(item, Node) for item in items)


def _tensor(node: Node) -> Tensor:
    if not isinstance(node.type, Tensor):
        raise IllTyped(f"{node.name} has type {node.type}, where an array is needed")
    return node.type
