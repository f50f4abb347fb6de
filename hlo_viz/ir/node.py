"""The handle through which users and patterns see an instruction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Ref, Source, Syntax
from hlo_viz.ir.types import Type


class Graph(Protocol):
    """Whatever can look an instruction up: a program, or one being rewritten."""

    def instr(self, name: str) -> Instr: ...


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """An instruction in its module. As an operand, it stands for the one result that is used."""

    graph: Graph
    instr: Instr
    result: int | None = None

    @property
    def name(self) -> str:
        return self.instr.name

    @property
    def op(self) -> str:
        return self.instr.op

    @property
    def syntax(self) -> Syntax:
        return self.instr.syntax

    @property
    def dialect(self) -> str:
        return self.instr.dialect

    @property
    def type(self) -> Type:
        return self.instr.type if self.result is None else self.instr.types[self.result]

    @property
    def operands(self) -> tuple[Node, ...]:
        return tuple(type(self)(self.graph, self.graph.instr(ref.name), ref.result) for ref in self.instr.operands)

    @property
    def results(self) -> tuple[Node, ...]:
        return tuple(type(self)(self.graph, self.instr, result) for result in range(len(self.instr.types)))

    @property
    def ref(self) -> Ref:
        return Ref(self.name, self.result or 0)

    @property
    def source(self) -> Source | None:
        return self.instr.source

    @property
    def scope(self) -> str:
        return self.instr.scope

    @property
    def attrs(self) -> Mapping[str, str]:
        """Each attribute as written."""
        return MappingProxyType(self.instr.attrs)

    def attr(self, key: str, default: Any = None) -> Any:
        """An attribute as a Python value."""
        return literals.attribute(self.instr, key, default)

    @property
    def constant(self) -> np.ndarray | None:
        """The value, if this is an array constant whose elements were not elided."""
        value = literals.constant_value(self.instr)
        return value if isinstance(value, np.ndarray) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.ref == other.ref and self.instr == other.instr

    def __hash__(self) -> int:
        return hash(self.ref)

    def __repr__(self) -> str:
        return f"<{self.name} = {self.type} {self.op}({', '.join(ref.name for ref in self.instr.operands)})>"
