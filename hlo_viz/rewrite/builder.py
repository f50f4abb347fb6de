"""The builder, with which a pattern makes new ops. Nothing reaches the program until the pattern has returned."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError, InvalidRewrite
from hlo_viz.formats import mlir
from hlo_viz.ir import dialects, literals
from hlo_viz.ir.dialects import Support
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Body, Instr, Program, Ref
from hlo_viz.ir.types import Opaque, Tensor, Type, without_layout
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.type_inference import has_rule, result_types
from hlo_viz.rewrite import spelling
from hlo_viz.rewrite.graph import WorkingGraph

_METHODS = ("clone", "constant", "constant_like", "op", "region", "uses")
"""The methods that users' patterns may call. The others are for the driver and for built-in patterns."""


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


def _dialect(name: str, doc: str) -> Any:
    return property(lambda builder: DialectBuilder(builder, name), doc=doc)


class Builder:
    """Builds new ops inside a pattern, which is given one as its second argument.

    Each op is a method of its dialect. `b.hlo` builds in an HLO module, and `b.stablehlo`, `b.chlo`, `b.mhlo`, `b.tf`
    and `b.tfl` build in an MLIR module. These methods take operands, and then attributes as keywords, as `op` does.
    New nodes take the matched op's place, and inherit its source position and scope.

    Args:
        graph: The module that is being rewritten. Only hlo_viz constructs builders.
        matched: The name of the op that the pattern matched.
        trusted: Whether to skip jaxlib's verifier, as built-in patterns do.

    Example:
        >>> @hv.pattern("negate")
        ... def rewrite(op, b):
        ...     return b.hlo.subtract(0, op.operands[0])
        >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
        >>> [node.op for node in t.final.nodes]
        ['parameter', 'constant', 'broadcast', 'subtract']
    """

    def __init__(self, graph: WorkingGraph, matched: str, *, trusted: bool = False) -> None:
        self.graph = graph
        self.matched = graph.instr(matched)
        self.built: dict[str, Instr] = {}
        self.bodies: list[Body] = []
        self._open: list[dict[str, None]] = [{}]
        self._trusted = trusted
        self._syntax = graph.syntax

    hlo = _dialect("hlo", "Builds HLO's ops, as in `b.hlo.add(x, y)`. They belong only in an HLO module.")
    stablehlo = _dialect("stablehlo", "Builds StableHLO's ops, as in `b.stablehlo.add(x, y)`.")
    mhlo = _dialect("mhlo", "Builds the ops of MHLO, from which StableHLO grew, as in `b.mhlo.add(x, y)`.")
    chlo = _dialect("chlo", "Builds the ops of CHLO, which expand into StableHLO's, as in `b.chlo.erf(x)`.")
    tf = _dialect("tf", "Builds TensorFlow's ops, as in `b.tf.AddV2(x, y)`.")
    tfl = _dialect("tfl", "Builds LiteRT's ops, as in `b.tfl.add(x, y)`.")

    def __dir__(self) -> list[str]:
        return [*_METHODS, *(name for name in dialects.DIALECTS if hasattr(Builder, name))]

    @property
    def instrs(self) -> list[Instr]:
        """What has been built so far outside any region."""
        return [self.built[name] for name in self._open[0]]

    def instr(self, name: str) -> Instr:
        return self.built[name] if name in self.built else self.graph.instr(name)

    def users_of(self, name: str) -> list[str]:
        new = [instr.name for instr in self.built.values() if any(ref.name == name for ref in instr.operands)]
        return new if name in self.built else [*self.graph.users(name), *new]

    def callers_of(self, name: str) -> list[str]:
        if name in self.built and name not in self._open[0]:
            homes = {body.name for body in self.bodies if name in body.by_name}
            return [instr.name for instr in self.built.values() if not homes.isdisjoint(instr.bodies)]
        return self.graph.callers(self.graph.journal.body_of[self.matched.name if name in self.built else name])

    def uses(self, node: Node) -> int:
        """Counts the ops that use a node, including those that this builder has built so far.

        Args:
            node: Any node of the module.

        Returns:
            The number of ops. One that uses the node twice counts once.

        Example:
            >>> @hv.pattern("negate")
            ... def rewrite(op, b):
            ...     return hv.Decline(f"users of x: {b.uses(op.operands[0])}")
            >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
            >>> t[0].declined[0].reason
            'users of x: 1'
        """
        return len(self.users_of(node.name))

    def constant(
        self,
        value: Any,
        dtype: Any = None,
        *,
        shape: Sequence[int] | None = None,
        type: Type | None = None,
        op: str | None = None,
    ) -> Node:
        """Builds a constant.

        Args:
            value: A number, a nested list or an array.
            dtype: The element type, such as `"f32"` or `np.int8`. By default an array keeps its own, and numbers
                become f32 or s32.
            shape: A shape to broadcast the value to.
            type: A whole type, such as `op.type`, in place of `dtype` and `shape`.
            op: The op that holds the constant, such as `"tf.Const"`. It defaults to HLO's or StableHLO's.

        Returns:
            The new node.

        Example:
            >>> @hv.pattern("negate")
            ... def rewrite(op, b):
            ...     return b.constant([3.0, 4.0])
            >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
            >>> t.final.nodes[-1].constant.tolist()
            [3.0, 4.0]
        """
        array = spelling.filled(value, *spelling.asked_types(type, shape, dtype))
        constant = ops.new(self._syntax, "", "constant", (), Tensor.of(array))
        return self._append(literals.with_value(constant._replace(op=op or constant.op), array))

    def constant_like(self, like: Node, value: Any) -> Node:
        """Builds an array that has one number in every element, even if its shape is known only at run time.

        Args:
            like: The node whose shape and element type the array takes.
            value: The number.

        Returns:
            The new node.

        Example:
            >>> @hv.pattern("negate")
            ... def rewrite(op, b):
            ...     return b.constant_like(op.operands[0], 7)
            >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
            >>> t.final.nodes[-1].op, str(t.final.nodes[-1].type)
            ('broadcast', 'f32[2]')
        """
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
        """Builds any op, by its name. The result type is inferred if hlo_viz has a typing rule for the op.

        Args:
            name: The op as it is written, such as `"add"` in HLO or `"stablehlo.add"`.
            operands: Nodes, lists of nodes, or numbers and arrays to make constants of.
            types: The result types of an op that has several results.
            attrs: Attributes whose names cannot be keywords, as Python values.
            type: The result type, if it cannot be inferred.
            shape: The result's shape, if it cannot be inferred.
            dtype: The result's element type, if it cannot be inferred.
            body: For a reduction, a function that builds the reducer from its scalar arguments.
            bodies: The names of regions that `region` built, or of the functions to call.
            **keywords: The op's attributes, as Python values.

        Returns:
            The new node, or a tuple of nodes if the op has several results.

        Example:
            >>> @hv.pattern("negate")
            ... def rewrite(op, b):
            ...     return b.op("reverse", op.operands, dimensions=[0])
            >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
            >>> t.final.nodes[-1].attr("dimensions")
            [0]
        """
        self._check_syntax(name)
        row = ops.named(name, self._syntax)
        if shape is not None and row.shape_is_operand and len(operands) == 1:
            operands = (*operands, [-1 if size is None else size for size in shape])
        nodes = self._operands(name, operands)
        if body is not None:
            scalars = [Tensor(_tensor(node).dtype) for node in nodes[len(nodes) // 2 :]]
            bodies = (self.region(scalars * 2, body),)
        written = spelling.attributes(name, self._syntax, nodes, {**(attrs or {}), **keywords})
        asked = spelling.asked_types(types if type is None else type, shape, dtype)
        untyped = Instr(self._syntax, "", name, tuple(node.ref for node in nodes), asked, written, tuple(bodies))
        instr = untyped._replace(types=result_types(Node(self, untyped), [self.signature(name) for name in bodies]))
        if not self._trusted and not has_rule(row):
            _verify_op(Node(self, instr))
        node = self._append(instr)
        return node if len(instr.types) == 1 else node.results

    def clone(self, op: Node, operands: Sequence[Any] | None = None, **options: Any) -> Any:
        """Builds a copy of an op, with other operands or attributes.

        Args:
            op: The node to copy.
            operands: The operands of the copy. They default to those of `op`.
            **options: Attributes to replace, or any keyword of `Builder.op`.

        Returns:
            The new node, or a tuple of nodes if the op has several results.

        Example:
            >>> @hv.pattern("add")
            ... def rewrite(op, b):
            ...     x, y = op.operands
            ...     return b.clone(op, [y, x]) if x.name > y.name else None
            >>> t = hv.load("y = f32[] add(f32[] z, f32[] a)").apply(rewrite)
            >>> [operand.name for operand in t.final.nodes[-1].operands]
            ['a', 'z']
        """
        if opcode(op) == "constant":
            return self._append(op.instr._replace(metadata=""))
        if not has_rule(ops.of(op)) and not options.keys() & {"type", "types"}:
            options["types"] = op.instr.types
        attrs = {key: spelling.Written(text) for key, text in op.attrs.items()}
        operands = op.operands if operands is None else operands
        return self.op(op.op, operands, attrs=attrs, bodies=op.instr.bodies, **options)

    def region(self, types: Sequence[Type], build: Callable[..., Any]) -> str:
        """Builds the body of an op: a region in MLIR, or a computation in HLO.

        Args:
            types: The type of each argument of the body.
            build: A function that takes a node for each argument, and returns the result or a list of results.

        Returns:
            The name of the body, to pass in `bodies=[...]`.

        Example:
            >>> @hv.pattern("negate")
            ... def rewrite(op, b):
            ...     body = b.region([op.type], lambda x: b.hlo.multiply(x, -1))
            ...     return b.hlo.call(op.operands, bodies=[body])
            >>> t = hv.load("y = f32[2] negate(f32[2] x)").apply(rewrite)
            >>> sorted({node.op for node in t.final.nodes})
            ['broadcast', 'call', 'constant', 'multiply', 'parameter']
        """
        try:
            inspect.signature(build).bind(*types)
        except TypeError:
            raise InvalidRewrite(f"the body must take {len(types)} arguments: {', '.join(map(str, types))}") from None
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
        """Checks that new ops may use a node, and returns it as a node of this builder."""
        if not isinstance(node, Node):
            raise InvalidRewrite(f"expected a node, but got {node!r:.60}")
        if len(node.instr.types) != 1 and node.result is None:
            raise InvalidRewrite(f"{node.name} has {len(node.instr.types)} results; choose one from its .results")
        scopes = self._open[-1:] if self._syntax == "hlo" else self._open
        if node.name in self.built and node.graph is self:
            visible = any(node.name in scope for scope in scopes)
        elif self._syntax == "hlo" and len(self._open) > 1:
            visible = False
        else:
            visible = node.graph is self or self.graph.is_visible(node.name, at=self.matched.name)
        if not visible:
            raise InvalidRewrite(
                f"{node.name} is not in scope here: it is of another body or module, or is computed later"
            )
        return Node(self, self.built.get(node.name, node.instr), node.result)

    def retype(self, node: Node, type_: Type) -> Node:
        """Gives a node that was just built a compatible type, such as one with a layout or with more static sizes."""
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
            raise InvalidRewrite(f"{name} does not belong in this module, which is HLO: build with b.hlo")
        if self._syntax == "mlir" and "." not in name and name != "argument":
            raise InvalidRewrite(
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

    def signature(self, name: str) -> tuple[list[Type], list[Type]]:
        """The types that a body takes and returns."""
        journal = self.graph.journal
        body = next((body for body in self.bodies if body.name == name), None)
        if body is None and name not in journal.bodies:
            raise InvalidRewrite(f"there is no function, computation or region named {name}")
        root = body.root if body else journal.root(name, journal.version)
        body = body or journal.bodies[name]
        outputs = [Ref(root)] if body.kind == "computation" else self.instr(root).operands if root else ()
        taken, returned = (
            [without_layout(self.instr(ref.name).types[ref.result]) for ref in refs]
            for refs in (map(Ref, body.params), outputs)
        )
        return taken, returned


def _constant_op(dialect: str) -> str | None:
    """The op that holds a dialect's constants. None means HLO's or StableHLO's, which CHLO's ops also take."""
    return None if dialect == "chlo" else next(iter(dialects.lookup(dialect).constants), None)


def _has_node(items: Sequence[Any]) -> bool:
    return any(isinstance(item, Node) for item in items)


def _tensor(node: Node) -> Tensor:
    if not isinstance(node.type, Tensor):
        raise InvalidRewrite(f"{node.name} has type {node.type}, where an array is needed")
    return node.type


def _verify_op(op: Node) -> None:
    """Has jaxlib verify an op that has no typing rule. It does so alone, so that nothing else can be at fault."""
    types = [*op.instr.types, *(operand.type for operand in op.operands)]
    unranked = any(isinstance(type_, Tensor) and type_.shape is None for type_ in types)
    if op.syntax == "hlo" or dialects.support_for(op.op) < Support.NATIVE or op.instr.bodies or unranked:
        return
    params = [ops.new_parameter("mlir", f"arg{n}", operand.type, n) for n, operand in enumerate(op.operands)]
    alone = op.instr._replace(name="new", operands=tuple(Ref(param.name) for param in params))
    instrs = (*params, alone, Instr("mlir", "return", "func.return", (), ()))
    main = Body("main", instrs, tuple(param.name for param in params), "return", "function")
    try:
        mlir.verify(Program("op", "mlir", {"main": main}, "main"))
    except HloVizError as error:
        raise InvalidRewrite(f"{op.op}: {error}") from None
