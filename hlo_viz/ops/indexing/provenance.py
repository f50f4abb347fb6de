"""Computes, for a whole data-movement op, the operand element that each element of the result is a copy of."""

from __future__ import annotations

import math

import numpy as np

from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import opcode
from hlo_viz.ops.indexing import dynamic
from hlo_viz.ops.indexing.pieces import Piece, is_movement, move, pieces_of, shape_of

MOST_ELEMENTS = 1 << 24


def origins(program: Program, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns, for each element of the result, which operand it comes from and its row-major index in that operand.

    It returns None for an op that computes, for one whose indices are not constants, and for one with more than
    `MOST_ELEMENTS` elements.
    """
    instr = program.instr(name)
    types = [instr.type, *map(program.type_of, instr.operands)]
    tensors = [type_ for type_ in types if isinstance(type_, Tensor) and type_.is_static]
    if not instr.operands or len(tensors) < len(types) or any((type_.size or 0) > MOST_ELEMENTS for type_ in tensors):
        return None
    result, *operands = tensors
    pieces = _pieces(program, instr, operands, result)
    if pieces is None:
        return None
    shape, shapes = shape_of(result), list(map(shape_of, operands))
    if 0 in shape:
        return np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    numbers = [np.full((1,) * len(old), number) for number, old in enumerate(shapes)]
    indices = [np.arange(math.prod(old)).reshape(old) for old in shapes]
    operand, index = (np.broadcast_to(move(pieces, each, shape, MOST_ELEMENTS), shape) for each in (numbers, indices))
    return operand, index


def _pieces(program: Program, instr: Instr, operands: list[Tensor], result: Tensor) -> list[Piece] | None:
    if is_movement(instr, operands, result):
        return pieces_of(instr, operands, result)
    code = opcode(instr)
    if code not in ("dynamic-slice", "dynamic-update-slice", "gather"):
        return None
    selecting = instr.operands[2 if code == "dynamic-update-slice" else 1 :]
    indices = [literals.constant_value(program.instr(ref.name)) for ref in selecting]
    if any(index is None for index in indices):
        return None
    old, shape = shape_of(operands[0]), shape_of(result)
    if code == "gather":
        return dynamic.Gather.of(instr, indices[0].shape, shape).pieces(old, indices[0])
    if code == "dynamic-slice":
        return dynamic.dynamic_slice(dynamic.starts_of(indices, old, shape), shape)
    update = shape_of(operands[1])
    return dynamic.dynamic_update_slice(dynamic.starts_of(indices, old, update), update, shape)
