"""Completes a piece cut from a module, which uses values and computations that it does not define."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import replace
from itertools import count

from hlo_viz import ops
from hlo_viz.formats.hlo.calls import callee_attrs
from hlo_viz.formats.hlo.computation import Draft
from hlo_viz.formats.hlo.grammar import ARRAY_TYPE
from hlo_viz.formats.hlo.shapes import UNKNOWN, read_type
from hlo_viz.ir.program import Body, Ref

_TYPED_OPERAND = re.compile(rf"[(,]\s*+({ARRAY_TYPE}|\([^()]*+\))\s*+%?([\w.#-]++)(?=\s*[,)])")


def add_missing_operands(draft: Draft, text: str) -> list[str]:
    """Gives loose instructions a parameter for each value that they use and do not define. Returns those names."""
    defined = {instr.name for instr in draft.instrs}
    _name_outside_elements(draft)
    used = dict.fromkeys(operand.name for instr in draft.instrs for operand in instr.operands)
    missing = [name for name in used if name not in defined]
    types = {name.replace("#", "_"): type_ for type_, name in _TYPED_OPERAND.findall(text)}
    taken = {int(instr.attrs["number"]) for instr in draft.instrs if instr.op == "parameter"}
    numbers = (number for number in count() if number not in taken)
    draft.instrs[:0] = [
        ops.new_parameter("hlo", name, read_type(types[name]) if name in types else UNKNOWN, number)
        for name, number in zip(missing, numbers)
    ]
    draft.positions[:0] = [draft.start] * len(missing)
    return missing


def _name_outside_elements(draft: Draft) -> None:
    """`%tuple#1` of a tuple that is not in the fragment is one more value from outside."""
    draft.instrs = [
        instr._replace(operands=tuple(Ref(operand.name.replace("#", "_")) for operand in instr.operands))
        for instr in draft.instrs
    ]


def without_missing_callees(body: Body, defined: Container[str]) -> Body:
    """A call to a computation that is not there becomes a plain attribute."""
    instrs = [
        instr
        if all(callee in defined for callee in instr.bodies)
        else instr._replace(attrs={**instr.attrs, **callee_attrs(instr)}, bodies=())
        for instr in body.instrs
    ]
    return replace(body, instrs=tuple(instrs))
