"""Splits a long cumulative reduction into a logarithmic number of steps, in place of XLA's own pass that does so.

As one window, the cumulative sum of n elements takes n² additions. In these steps it takes n log n.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from hlo_viz.ir.edits import expand, namer
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.ops import attributes, opcode

_MOST_TERMS = 2**22
"""Up to this many additions, the single window runs in less time than the steps take to compile."""

_SHORTEST = 32


def with_short_windows(program: Program) -> Program:
    """Splits each long cumulative window. Like XLA, it assumes an associative combiner that starts at its identity."""
    fresh = namer(program)

    def rule(instr: Instr) -> list[Instr]:
        if opcode(instr) != "reduce-window" or not (isinstance(instr.type, Tensor) and instr.type.is_static):
            return [instr]
        window = attributes.window(instr, instr.type.rank or 0)
        is_plain = all((along.stride, along.base_dilation, along.dilation) == (1, 1, 1) for along in window)
        if not is_plain or program.type_of(instr.operands[0]) != instr.type:
            return [instr]
        sizes, padding = [along.size for along in window], [(along.low, along.high) for along in window]
        length = math.prod(sizes)
        if length < _SHORTEST or length * (instr.type.size or 0) <= _MOST_TERMS or length not in sizes:
            return [instr]
        axis = sizes.index(length)
        sides = padding[axis]
        is_cumulative = sorted(sides) == [0, length - 1] and sum(abs(n) for pair in padding for n in pair) == length - 1
        if not is_cumulative or (instr.type.max_shape or ())[axis] > length:
            return [instr]
        steps: list[Instr] = []
        value, initial = instr.operands
        for power in range((length - 1).bit_length()):
            step = _pairwise(instr, len(sizes), axis, 2**power, sides)
            steps.append(step._replace(name=fresh("reach"), operands=(value, initial)))
            value = Ref(steps[-1].name)
        return [*steps[:-1], steps[-1]._replace(name=instr.name)]

    return expand(program, rule)


def _pairwise(instr: Instr, rank: int, axis: int, distance: int, sides: tuple[int, int]) -> Instr:
    """The op with a window of two elements, `distance` apart along the axis."""
    sizes, dilations = ([n if each == axis else 1 for each in range(rank)] for n in (2, distance))
    padding = [[distance if side and each == axis else 0 for side in sides] for each in range(rank)]
    if instr.syntax == "hlo":
        pad = "x".join(_joined("_", pair) for pair in padding)
        window = f"{{size={_joined('x', sizes)} pad={pad} rhs_dilate={_joined('x', dilations)}}}"
        return instr._replace(attrs={**instr.attrs, "window": window})
    attrs = {
        "window_dimensions": f"array<i64: {_joined(', ', sizes)}>",
        "window_dilations": f"array<i64: {_joined(', ', dilations)}>",
        "padding": f"dense<{padding}> : tensor<{rank}x2xi64>",
    }
    if instr.dialect == "mhlo":
        for key, numbers in (("window_dimensions", sizes), ("window_dilations", dilations)):
            attrs[key] = f"dense<{numbers}> : tensor<{rank}xi64>"
    return instr._replace(attrs={**instr.attrs, **attrs})


def _joined(separator: str, numbers: Sequence[int]) -> str:
    return separator.join(map(str, numbers))
