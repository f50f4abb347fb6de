"""Follows an unknown element back to the parameter or op that makes it so."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape
from hlo_viz.values.bounded_shapes import GetDimensionSize, SetDimensionSize
from hlo_viz.values.cells import MALFORMED, MISFITS, Cell
from hlo_viz.values.ranges import Ranges, first_unknown


@dataclass(frozen=True)
class Why:
    path: tuple[str, ...]
    """Node names, from the one that was asked about to the one at fault."""
    reason: str

    def __str__(self) -> str:
        return self.reason if len(self.path) == 1 else f"{' ← '.join(self.path)}: {self.reason}"


def ranges_of(cell: Cell) -> Ranges:
    assert cell.value.ranges is not None
    return cell.value.ranges


def blame(cell: Cell, index: Shape) -> Why:
    path = [cell.name]
    while True:
        rule = cell.value.rule
        if cell.forwards:
            cell = cell.operands[0]
        elif isinstance(rule, GetDimensionSize) and not cell.value.note:
            cell, axis, size = _size_origin(cell.operands[0], attributes.DIMENSION.of(rule.instr), path)
            if size is None:
                return Why(tuple(path), f"the size of dimension {axis} of {cell.name} is known only at run time")
            cell, index = size, ()
        else:
            try:
                found = _unknown_source(cell, index)
            except MISFITS:  # Facts that are alike throughout move without a look at the attributes.
                return Why(tuple(path), f"{cell.name} {MALFORMED}")
            if found is None:
                return Why(tuple(path), f"{cell.name} {cell.value.note or rule.reason}")
            cell, index = found
        path.append(cell.name)


def _unknown_source(cell: Cell, index: Shape) -> tuple[Cell, Shape] | None:
    if cell.value.is_at_fault:
        return None
    operands = [ranges_of(operand) for operand in cell.operands]
    count = len(cell.value.operands)
    captured = ((position, None) for position in range(count, len(operands)))
    for sources in (cell.value.rule.sources(operands[:count], index), captured):
        for position, where in sources:
            if (found := first_unknown(operands[position], where)) is not None:
                return cell.operands[position], found
    return None


def _size_origin(cell: Cell, axis: int, path: list[str]) -> tuple[Cell, int, Cell | None]:
    """Extends the path to where a dimension got its size: that node, its dimension, and the size if it sets one."""
    while True:
        path.append(cell.name)
        rule = cell.value.rule
        if cell.forwards:
            cell = cell.operands[0]
            continue
        if isinstance(rule, SetDimensionSize) and attributes.DIMENSION.of(rule.instr) == axis:
            return cell, axis, cell.operands[1]
        carriers = (
            (operand, old)
            for position, operand in enumerate(cell.operands[: len(cell.value.operands)])
            for old, size in enumerate(ranges_of(operand).sizes)
            if size and not size.known and rule.carried(position, old) == axis
        )
        if cell.value.is_at_fault or (carrier := next(carriers, None)) is None:
            return cell, axis, None
        cell, axis = carrier
