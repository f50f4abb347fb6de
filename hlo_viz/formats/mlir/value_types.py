"""The type of each value that has been read, checked against what the text says where the value is used."""

from __future__ import annotations

from hlo_viz.formats.mlir.draft import OperationState
from hlo_viz.formats.mlir.outline import Function
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.formats.mlir.verbatim import UNKNOWN
from hlo_viz.ir.program import Instr
from hlo_viz.ir.syntax.mlir_attributes import decode_literal
from hlo_viz.ir.syntax.mlir_types import write_type
from hlo_viz.ir.types import Tensor, Type


class ValueTypes:
    def __init__(self) -> None:
        self.of: dict[str, tuple[Type, ...]] = {}
        self.guessed: set[str] = set()
        """The instructions whose own text does not settle their types. A use that states one corrects the guess."""

    def check(self, scanner: Scanner, draft: OperationState, position: int) -> None:
        if draft.result_count and draft.result_count != len(draft.types):
            counts = f"{len(draft.types)} result types but names {draft.result_count}"
            raise scanner.error(f"{draft.op} has {counts}", position)
        if (literal := draft.attrs.get("value", "")).startswith("dense<") and not literal.startswith('dense<"'):
            scanner.located(decode_literal, literal, position=position)
        if draft.operand_types is None:
            return
        if len(draft.operand_types) != len(draft.operands):
            counts = f"{len(draft.operands)} operands but {len(draft.operand_types)} operand types"
            raise scanner.error(f"{draft.op} has {counts}", position)
        for number, (ref, stated) in enumerate(zip(draft.operands, draft.operand_types), 1):
            types = self.of[ref.name]
            if ref.name in self.guessed:
                self.of[ref.name] = (*types[: ref.result], stated, *types[ref.result + 1 :])
            elif _differ(types[ref.result], stated):
                clash = f"is {write_type(types[ref.result])} but is used as {write_type(stated)}"
                raise scanner.error(f"operand {number} of {draft.op} {clash}", position)

    def check_return(self, scanner: Scanner, function: Function, terminator: Instr) -> None:
        _, declared = Scanner(
            function.attrs["function_type"], scanner.file, scanner.line_at(function.position)
        ).function_type()
        returned = [self.of[ref.name][ref.result] for ref in terminator.operands]
        if len(declared) != len(returned) or any(map(_differ, declared, returned)):
            said, does = (", ".join(map(write_type, types)) for types in (declared, returned))
            position = scanner.text.rfind("return", 0, function.end)
            raise scanner.error(f"@{function.name} is declared to return ({said}) but returns ({does})", position)

    def corrected(self, instrs: list[Instr]) -> list[Instr]:
        return [instr._replace(types=self.of[instr.name]) if instr.name in self.guessed else instr for instr in instrs]


def _differ(a: Type, b: Type) -> bool:
    """Whether two types are certainly not the same. Those of other dialects have more than one spelling."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return isinstance(a, Tensor) != isinstance(b, Tensor) and UNKNOWN not in (a, b)
    return a.shape != b.shape or (a.dtype != b.dtype and "!" not in (a.dtype[0], b.dtype[0]))
