"""Writes instructions and constants in a few characters, such as `multiply(x, 0.25)`."""

from __future__ import annotations

import re
from collections.abc import Container

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.literals import constant_value, is_constant
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.flow import Flow, Place
from hlo_viz.prose import number

_MAX_DEPTH = 3
_MAX_LENGTH = 56
_MAX_OPERANDS = 4
_MAX_ELEMENTS = 4
_MAX_INDICES = 5
_MAX_LITERAL_LENGTH = 120
_MAX_DECODED = 4096


def expression(program: Program, name: str, inside: Container[str]) -> str:
    """Spells out the instructions that are `inside`, as deep as fits in a caption, and names the rest."""
    instr = program.instrs[name]
    if name not in inside or not instr.operands:
        return _operand(program, instr, inside, 1)
    texts = (_call(program, instr, inside, depth) for depth in range(_MAX_DEPTH, 1, -1))
    return next((text for text in texts if len(text) <= _MAX_LENGTH), None) or _call(program, instr, inside, 1)


def _call(program: Program, instr: Instr, inside: Container[str], depth: int) -> str:
    operands = [
        _operand(program, program.instrs[name], inside, depth - 1) for name, _ in instr.operands[:_MAX_OPERANDS]
    ]
    more = ", …" if len(instr.operands) > _MAX_OPERANDS else ""
    return f"{op_name(instr)}({', '.join(operands)}{more})"


def _operand(program: Program, instr: Instr, inside: Container[str], depth: int) -> str:
    if instr.op == "parameter" and (passed := Flow(program).unwrap(Place(instr))):
        instr, inside = passed.instr, ()  # A fusion's parameter is written as the fusion's operand.
    if (value := constant_text(program, instr)) is not None:
        return value
    if instr.name not in inside or opcode(instr) == "parameter":
        return label(instr)
    return _call(program, instr, inside, depth) if depth else "…"


def op_name(instr: Instr) -> str:
    return instr.op.removeprefix("stablehlo.")


def label(instr: Instr) -> str:
    """An instruction's name, or for an argument the name that the user gave it."""
    if opcode(instr) == "parameter" and re.fullmatch(r"\w[^/]{0,30}", instr.scope):
        return instr.scope.replace("\\'", "'")
    return instr.name


def mention(instr: Instr) -> str:
    """An instruction's op and name, since `sub.8` may be a broadcast. The op is left out if the name starts with it."""
    op, name = op_name(instr), label(instr)
    return name if name.partition(".")[0] == op else f"{op} {name}"


def short_constant(instr: Instr) -> str | None:
    """The value of a scalar constant, a splat or a short list of integers; None for any other instruction."""
    if instr.op == "tfl.no_value" or (is_constant(instr) and str(instr.type) == "none"):
        return "none"
    value = _array(instr) if is_constant(instr) and len(instr.attrs["value"]) <= _MAX_LITERAL_LENGTH else None
    if value is None:
        return None
    if _is_index_list(value, _MAX_INDICES):
        return f"[{','.join(map(number, value))}]"
    return number(value.flat[0]) if value.size == 1 or not any(value.strides) else None


def constant_text(program: Program, instr: Instr) -> str | None:
    """The value of a constant or of a broadcast of one, for a caption. If the value is too long, its type."""
    if opcode(instr) == "broadcast" and instr.operands:
        instr = program.instrs[instr.operands[0].name]
    if not is_constant(instr):
        return None
    if not isinstance(instr.type, Tensor):
        return instr.attrs["value"].partition(" :")[0][:_MAX_LENGTH]
    value = _array(instr) if (instr.type.size or 0) <= _MAX_DECODED else None
    if value is not None:
        if not _is_index_list(value, _MAX_ELEMENTS) and value.tobytes() == value.flat[0].tobytes() * value.size:
            return number(value.flat[0])
        if value.size <= _MAX_ELEMENTS:
            return f"[{', '.join(map(number, value.flat))}]"
    return f"constant {instr.type}"


def _array(constant: Instr) -> np.ndarray | None:
    """A constant's elements, if it has any and they can be read."""
    try:
        value = constant_value(constant)
    except HloVizError:
        return None
    return value if isinstance(value, np.ndarray) and value.size else None


def _is_index_list(value: np.ndarray, most: int) -> bool:
    """Whether this looks like a shape or a permutation, which is written as a list even if its elements are equal."""
    return value.ndim == 1 and value.size <= most and value.dtype.kind in "iu"
