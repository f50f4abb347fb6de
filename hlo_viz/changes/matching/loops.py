"""Lines up the values of an MLIR loop with the elements of the tuple that HLO packs them into."""

from __future__ import annotations

from hlo_viz.changes.matching.signatures import same_shapes
from hlo_viz.ir.program import Body, Instr
from hlo_viz.ops.flow import ELEMENT, element_index

Slots = list[tuple[int, int]]
"""Pairs of an argument's index and an element's."""


def carried_slots(region: Body, computation: Body) -> Slots | None:
    """Pairs the values that the loop's body changes. The export keeps their order, and puts the others last."""
    if region.kind != "region" or not computation.root or computation.by_name[computation.root].op != "tuple":
        return None
    given = unpacked(computation)
    results = [computation.by_name[ref.name] for ref in computation.by_name[computation.root].operands]
    elements = [(index, instr) for index, instr in enumerate(results) if instr is not given.get(index)]
    slots: Slots = []
    for index, (param, output) in enumerate(zip(region.params, region.outputs)):
        remaining = elements[len(slots) :]
        if output.name != param and remaining and same_shapes(region.by_name[param], remaining[0][1]):
            slots.append((index, remaining[0][0]))
    return slots


def unpacked(computation: Body) -> dict[int, Instr]:
    """The instructions that read the elements of a computation's one parameter, by index."""
    return {
        element_index(instr): instr
        for instr in computation.instrs
        if instr.op == ELEMENT and (instr.operands[0].name,) == computation.params
    }
