"""Explains why an element is unknown, by following it back to the parameter or op that causes that."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.ops import attributes
from hlo_viz.ops.indexing.pieces import Shape
from hlo_viz.values.bounded_shapes import GetDimensionSizeRule, SetDimensionSizeRule
from hlo_viz.values.failures import diagnose
from hlo_viz.values.graph import NodeArray
from hlo_viz.values.ranges import Ranges, first_unknown


@dataclass(frozen=True)
class Why:
    """The reason why an element is not known before the program runs."""

    path: tuple[str, ...]
    """The names of the nodes on the way, from the one that was asked about to the cause."""
    reason: str
    """A sentence about the last node of the path."""

    def __str__(self) -> str:
        return self.reason if len(self.path) == 1 else f"{' ← '.join(self.path)}: {self.reason}"


def ranges_of(array: NodeArray) -> Ranges:
    assert array.value.ranges is not None
    return array.value.ranges


def explain(array: NodeArray, index: Shape) -> Why:
    """Follows the unknown element at `index` back through the operands, until it reaches the cause."""
    path = [array.name]
    while True:
        rule = array.value.rule
        if array.forwards:
            array = array.operands[0]
        elif isinstance(rule, GetDimensionSizeRule) and not array.value.note:
            array, axis, size = _size_origin(array.operands[0], attributes.DIMENSION.of(rule.instr), path)
            if size is None:
                return Why(tuple(path), f"the size of dimension {axis} of {array.name} is known only at run time")
            array, index = size, ()
        else:
            try:
                found = _unknown_source(array, index)
            except Exception as error:  # Moving uniform facts reads no attributes, so this may be the first failure.
                return Why(tuple(path), f"{array.name} {diagnose(rule.program, rule.instr, error)}")
            if found is None:
                return Why(tuple(path), f"{array.name} {array.value.note or rule.reason}")
            array, index = found
        path.append(array.name)


def _unknown_source(array: NodeArray, index: Shape) -> tuple[NodeArray, Shape] | None:
    """Returns an unknown element that this one depends on, or None if the op itself is the cause."""
    if array.value.is_cause:
        return None
    operands = [ranges_of(operand) for operand in array.operands]
    count = len(array.value.operands)
    captured = ((position, None) for position in range(count, len(operands)))
    for sources in (array.value.rule.sources(operands[:count], index), captured):
        for position, where in sources:
            if (found := first_unknown(operands[position], where)) is not None:
                return array.operands[position], found
    return None


def _size_origin(array: NodeArray, axis: int, path: list[str]) -> tuple[NodeArray, int, NodeArray | None]:
    """Extends `path` back to the node at which a dynamic dimension got its size.

    Returns that node, the number of the dimension there, and the operand that gives the size if the node is a
    set-dimension-size.
    """
    while True:
        path.append(array.name)
        rule = array.value.rule
        if array.forwards:
            array = array.operands[0]
            continue
        if isinstance(rule, SetDimensionSizeRule) and attributes.DIMENSION.of(rule.instr) == axis:
            return array, axis, array.operands[1]
        candidates = (
            (operand, old)
            for position, operand in enumerate(array.operands[: len(array.value.operands)])
            for old, size in enumerate(ranges_of(operand).sizes)
            if size and not size.known and rule.result_axis(position, old) == axis
        )
        if array.value.is_cause or (found := next(candidates, None)) is None:
            return array, axis, None
        array, axis = found
