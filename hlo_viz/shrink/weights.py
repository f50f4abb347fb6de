"""Recognises the constants that may hold the user's weights, even after a cut has left only one element of them."""

from __future__ import annotations

import numpy as np

from hlo_viz.ir.literals import constant_value
from hlo_viz.ir.program import Instr
from hlo_viz.ir.types import Tensor

CUT_FROM_ARRAY = "cut_from_array"
"""The scope that marks what is left of an array. A scope survives inlining and saving, and affects no compile."""

# Shorter lists of integers are shapes, axes and indices.
_MOST_INDICES = 16


def is_data(instr: Instr) -> bool:
    """Whether this is a constant that has several different elements, or was cut from one that had."""
    value = constant_value(instr)
    if not isinstance(value, np.ndarray):
        return False
    if instr.scope == CUT_FROM_ARRAY:
        return True
    if not any(value.strides):
        return False
    least = 1 if Tensor.of(value).kind in ("float", "complex") else _MOST_INDICES
    return value.size > least and value.tobytes() != value.flat[:1].tobytes() * value.size
