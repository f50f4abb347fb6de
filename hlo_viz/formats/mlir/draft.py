"""An op while it is being read, and what its readers may ask of the function around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hlo_viz.formats.mlir.outline import Argument
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.program import Ref
from hlo_viz.ir.types import Type


@dataclass(slots=True)
class OperationState:
    name: str
    op: str
    result_count: int
    operands: list[Ref] = field(default_factory=list)
    operand_types: Sequence[Type] | None = None
    """As the text states them; None where it does not."""
    types: Sequence[Type] = ()
    attrs: dict[str, str] = field(default_factory=dict)
    properties: str = ""
    """The keys of `attrs` that were written as properties."""
    regions: list[str] = field(default_factory=list)


class ParserContext(Protocol):
    scanner: Scanner

    def use(self) -> Ref:
        """Reads `%x` or `%x#1`."""

    def is_defined(self, value: str) -> bool: ...

    def type_of(self, ref: Ref) -> Type: ...

    def region(self, owner: OperationState, arguments: Sequence[Argument] = ()) -> None:
        """Reads `{ … }` as the owner's next region."""

    def applied_region(self, owner: OperationState, op: str, type_: Type) -> None:
        """Gives the owner a region that applies `op` to its two arguments."""
