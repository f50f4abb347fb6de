"""Spells out `%tuple#1`, which newer dumps write in place of a `get-tuple-element`, as XLA's parser does."""

from __future__ import annotations

from itertools import compress, count

from hlo_viz.formats.hlo.instruction import Instructions
from hlo_viz.formats.hlo.shapes import write_type
from hlo_viz.ir.program import Instr, Ref
from hlo_viz.ir.types import Tuple


def spelled_out(instrs: list[Instr], instructions: Instructions) -> dict[int, list[Instr]]:
    """By position, each instruction that uses elements, after those that it is the first to use.

    What is no element stays as written.
    """
    places = list(compress(count(), map(instructions.with_elements.__contains__, map(id, instrs))))
    by_name = {instr.name: instr for instr in instrs} if places else {}
    elements: dict[str, str] = {}

    def element(operand: str, group: list[Instr]) -> str:
        name, *indices = operand.split("#")
        for index in indices:
            key = f"{name}#{index}"
            if key not in elements:
                type_ = by_name[name].type if name in by_name else None
                if not (isinstance(type_, Tuple) and _is_index(index, len(type_.elements))):
                    return operand
                new = f"{name}_{index}"
                if new in by_name:
                    new = next(free for number in count(1) if (free := f"{new}.{number}") not in by_name)
                line = f"%{new} = {write_type(type_.elements[int(index)])} get-tuple-element(%{name}), index={index}"
                elements[key], by_name[new] = new, instructions[line]
                group.append(by_name[new])
            name = elements[key]
        return name

    groups: dict[int, list[Instr]] = {}
    for place in places:
        group = groups[place] = []
        operands = tuple(Ref(element(operand.name, group)) for operand in instrs[place].operands)
        group.append(instructions.with_operands(instrs[place], operands))
    return groups


def _is_index(text: str, length: int) -> bool:
    return text.isdecimal() and len(text) < 10 and int(text) < length
