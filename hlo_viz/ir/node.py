"""The handle through which users and patterns see an instruction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Ref, Source, Syntax
from hlo_viz.ir.types import Type

_INTERNAL = ("graph", "instr", "module", "ref", "result", "syntax")


class Graph(Protocol):
    """Anything that can look up an instruction, its users and its callers by name, such as a program or a builder."""

    def instr(self, name: str) -> Instr: ...

    def users_of(self, name: str) -> Sequence[str]: ...

    def callers_of(self, name: str) -> Sequence[str]: ...


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One instruction of a module. Nodes come from `Module.node` and `Module.nodes`, and a pattern is given one.

    If an op has several results, a node among the `operands` of another op stands for the one result that is used.

    Args:
        graph: The module that holds the instruction. Only hlo_viz constructs nodes.
        instr: The instruction.
        result: The index of the result that the node stands for, or None for the whole instruction.

    Example:
        >>> node = hv.load(hv.examples.text("folding")).initial.node("y")
        >>> node
        <y = f32[2,2] multiply(x, scale)>
        >>> [operand.op for operand in node.operands]
        ['parameter', 'convert']
    """

    graph: Graph
    instr: Instr
    result: int | None = None

    @property
    def name(self) -> str:
        """The name of the instruction, without a `%`. It is unique in the module."""
        return self.instr.name

    @property
    def op(self) -> str:
        """The op as it is written: `add` in HLO, and `stablehlo.add` or `tf.AddV2` in MLIR."""
        return self.instr.op

    @property
    def syntax(self) -> Syntax:
        return self.instr.syntax

    @property
    def dialect(self) -> str:
        """The family that the op belongs to, such as `hlo`, `stablehlo` or `tf`."""
        return self.instr.dialect

    @property
    def type(self) -> Type:
        """The type of the result. That of an array has a `shape`, a `rank`, a `dtype` and `is_static`."""
        return self.instr.type if self.result is None else self.instr.types[self.result]

    @property
    def operands(self) -> tuple[Node, ...]:
        """The nodes whose values the op takes, in order."""
        return tuple(type(self)(self.graph, self.graph.instr(ref.name), ref.result) for ref in self.instr.operands)

    @property
    def users(self) -> tuple[Node, ...]:
        """The nodes that take this one's value as an operand, each listed once.

        The value that an HLO computation returns may have none. The op that receives it is its `parent`.
        """
        users = map(self.graph.instr, dict.fromkeys(self.graph.users_of(self.name)))
        return tuple(type(self)(self.graph, user) for user in users if self.result is None or self.ref in user.operands)

    @property
    def parent(self) -> Node | None:
        """The fusion, loop, call or other op whose body holds this node. It is None if no op does, as in the entry.

        If several ops share the body, as the calls of one function do, this is the first of them.
        """
        callers = self.graph.callers_of(self.name)
        return type(self)(self.graph, self.graph.instr(callers[0])) if callers else None

    @property
    def results(self) -> tuple[Node, ...]:
        """One node for each result of the op. In HLO there is always exactly one."""
        return tuple(type(self)(self.graph, self.instr, result) for result in range(len(self.instr.types)))

    @property
    def ref(self) -> Ref:
        return Ref(self.name, self.result or 0)

    @property
    def source(self) -> Source | None:
        """The `file` and `line` that the op came from, or None if they are not known."""
        return self.instr.source

    @property
    def scope(self) -> str:
        """The framework's name for the op, such as `jit(f)/layer3/dot_general`. It may be empty."""
        return self.instr.scope

    @property
    def attrs(self) -> Mapping[str, str]:
        """The text of each attribute, by name. `attr` reads one as a Python value."""
        return MappingProxyType(self.instr.attrs)

    def attr(self, key: str, default: Any = None) -> Any:
        """Reads an attribute as a Python value.

        Args:
            key: The name of the attribute, as the module's text writes it.
            default: What to return if the op does not have the attribute.

        Returns:
            A bool, number, string, list, dict or numpy array. Any other attribute is returned as its text.

        Example:
            >>> hv.load(hv.examples.text("folding")).initial.node("turned").attr("dimensions")
            [1, 0]
        """
        return literals.attribute(self.instr, key, default)

    @property
    def constant(self) -> np.ndarray | None:
        """The numpy array of a constant. It is None for any other op, and if a dump left the elements out."""
        value = literals.constant_value(self.instr)
        return value if isinstance(value, np.ndarray) else None

    def __dir__(self) -> list[str]:
        return [name for name in dir(type(self)) if not name.startswith("_") and name not in _INTERNAL]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.ref == other.ref and self.instr == other.instr

    def __hash__(self) -> int:
        return hash(self.ref)

    def __repr__(self) -> str:
        return f"<{self.name} = {self.type} {self.op}({', '.join(ref.name for ref in self.instr.operands)})>"
