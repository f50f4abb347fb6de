"""Finds the axes of a program that have to shrink together, and shrinks them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.ir import literals
from hlo_viz.ir.edits import expand
from hlo_viz.ir.literals import constant_value, is_constant
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Instr, Program, Ref
from hlo_viz.ir.types import Tensor, Tuple, Type, leaves, map_leaves
from hlo_viz.ops import attributes, opcode, type_inference
from hlo_viz.ops.definition import Trait
from hlo_viz.shrink.specimen import CUT_FROM_ARRAY, Specimen, is_data


class Axis(NamedTuple):
    ref: Ref
    leaf: int
    """Which array of the value, if that is a tuple."""
    dimension: int
    size: int


Group = frozenset[Axis]
"""Axes that must lose the same number of elements. They differ in size around a pad, a slice or a window."""

Ranges = Mapping[Group, range]
"""For each group, the range of its shortest axis to keep."""

_AXIS_FOR_AXIS = frozenset({"copy", "pad", "reduce-window", "reverse", "slice", "sort"})
"""The ops, besides the elementwise ones, whose result has an axis for each axis of their operands."""


def groups(program: Program) -> list[Group]:
    """The groups that can shrink, longest first."""
    instrs = program.instrs.values()
    group_of = {axis: [axis] for instr in instrs for array in _results(program, instr) for axis in array}
    for pair in (pair for instr in instrs for pair in _linked_axes(program, instr)):
        smaller, larger = sorted((group_of[axis] for axis in pair), key=len)
        if smaller is not larger:
            larger += smaller
            group_of |= dict.fromkeys(smaller, larger)
    found = [frozenset(group) for axis, group in group_of.items() if group[0] == axis]
    return sorted((group for group in found if length(group) > 1), key=length, reverse=True)


def length(group: Group) -> int:
    return min(axis.size for axis in group)


def axes_of(program: Program, ref: Ref) -> list[list[Axis]]:
    """The axes of each array of a value. A dynamic axis has the size 0, which keeps its group from shrinking."""
    shapes = [leaf.shape or () if isinstance(leaf, Tensor) else () for leaf in leaves(program.type_of(ref))]
    return [[Axis(ref, n, i, size or 0) for i, size in enumerate(shape)] for n, shape in enumerate(shapes)]


def narrowed(specimen: Specimen, ranges: Ranges) -> Specimen:
    """The specimen with its types, constants and arguments cut down. Raises if an op cannot take that."""
    program = specimen.program
    cuts = {
        axis: slice(kept.start, kept.stop + axis.size - length(group))
        for group, kept in ranges.items()
        for axis in group
    }

    def cut(array: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
        return np.array(array[tuple(cuts.get(axis, slice(None)) for axis in axes)])

    def retyped(type_: Type, axes: Sequence[Axis]) -> Type:
        if not isinstance(type_, Tensor) or not type_.shape:
            return type_
        sizes = (cuts[axis].stop - cuts[axis].start if axis in cuts else n for axis, n in zip(axes, type_.shape))
        return replace(type_, shape=tuple(sizes))

    def rule(instr: Instr) -> list[Instr]:
        arrays = iter(_results(program, instr))
        types = tuple(map_leaves(type_, lambda leaf: retyped(leaf, next(arrays))) for type_ in instr.types)
        if types == instr.types:
            return [instr]
        if not is_constant(instr):
            return [_with_sizes(instr._replace(types=types))]
        if not isinstance(value := constant_value(instr), np.ndarray):
            raise HloVizError(f"the constant {instr.name} cannot be cut")
        scope = CUT_FROM_ARRAY if is_data(instr) else instr.scope
        return [literals.with_value(instr._replace(types=types, scope=scope), cut(value, _results(program, instr)[0]))]

    smaller = expand(program, rule)
    for name, instr in smaller.instrs.items():
        # XLA may abort on an ill-typed module, which costs far more than this check.
        if not _is_well_typed(smaller, instr) and _is_well_typed(program, program.instr(name)):
            raise HloVizError(f"{name} cannot take these shapes")
    values = {}
    for ref in map(Ref, program.main.params):
        arrays = (a for a, leaf in zip(axes_of(program, ref), leaves(program.type_of(ref))) if isinstance(leaf, Tensor))
        values[ref] = tuple(map(cut, specimen.values[ref], arrays))
    return Specimen(smaller, values)


def _is_well_typed(program: Program, instr: Instr) -> bool:
    if instr.bodies or not instr.operands or not type_inference.has_rule(ops.of(instr)):
        return True
    with suppress(HloVizError):
        return bool(type_inference.result_types(Node(program, instr)))
    return False


def _with_sizes(instr: Instr) -> Instr:
    """Updates the attributes that repeat the result's shape."""
    shape = [axis or 0 for axis in instr.type.shape or ()] if isinstance(instr.type, Tensor) else []
    if opcode(instr) == "dynamic-slice":
        return instr._replace(attrs={**instr.attrs, **attributes.SLICE_SIZES.written(instr.syntax, shape)})
    if opcode(instr) == "slice":
        old = zip(attributes.slices(instr), shape)
        return attributes.with_slices(instr, [slice(s.start, s.start + (n - 1) * s.step + 1, s.step) for s, n in old])
    return instr


def _results(program: Program, instr: Instr) -> list[list[Axis]]:
    return [array for n in range(len(instr.types)) for array in axes_of(program, Ref(instr.name, n))]


def _linked_axes(program: Program, instr: Instr) -> Iterator[tuple[Axis, Axis]]:
    """Pairs of axes that this op needs to shrink together."""
    code, results = opcode(instr), _results(program, instr)
    operands = [array for ref in instr.operands for array in axes_of(program, ref)]
    if code == "return" or not instr.operands:
        return
    if ops.has(instr, Trait.ELEMENTWISE) or code in _AXIS_FOR_AXIS:
        for array in (*operands, *results):
            yield from zip(array, results[0])
    elif code in ("tuple", "get-tuple-element"):
        whole = program.type_of(instr.operands[0])
        skipped = whole.elements[: attributes.INDEX.of(instr, 0)] if isinstance(whole, Tuple) else ()
        for array, result in zip(operands[len(leaves(Tuple(skipped))) :], results):
            yield from zip(array, result)
    elif code == "transpose":
        order = attributes.PERMUTATION.of(instr)
        yield from zip((operands[0][index] for index in order), results[0])
    elif code == "broadcast" and "broadcast_sizes" not in instr.attrs:
        places = attributes.BROADCAST_DIMENSIONS.of(instr)
        yield from ((axis, results[0][i]) for axis, i in zip(operands[0], places) if axis.size == results[0][i].size)
    elif code == "reshape":
        olds, news = (
            {(prod(a.size for a in array[: axis.dimension]), axis.size): axis for axis in array}
            for array in (operands[0], results[0])
        )
        yield from ((olds[span], news[span]) for span in olds if span in news)
    elif code == "reduce":
        reduced = attributes.DIMENSIONS.of(instr)
        for array in operands:
            yield from zip(array, operands[0])
        for result in results:
            yield from zip((axis for axis in operands[0] if axis.dimension not in reduced), result)
    elif code == "dot":
        yield from _linked_axes_of_dot(instr, operands[0], operands[1], results[0])
    else:
        # With no rule for the op, axes of one size are taken to belong together.
        bodies = [program.bodies[name] for name in instr.bodies]
        edges = [ref for body in bodies for ref in (*map(Ref, body.params), *body.outputs)]
        arrays = (*operands, *results, *(array for ref in edges for array in axes_of(program, ref)))
        first: dict[int, Axis] = {}
        yield from ((first.setdefault(axis.size, axis), axis) for array in arrays for axis in array)


def _linked_axes_of_dot(
    dot: Instr, lhs: list[Axis], rhs: list[Axis], result: list[Axis]
) -> Iterator[tuple[Axis, Axis]]:
    left, right = attributes.dot_dimensions(dot, len(lhs), len(rhs))
    yield from ((lhs[a], rhs[b]) for a, b in zip(left.batch + left.contracting, right.batch + right.contracting))
    yield from zip([*(lhs[a] for a in left.batch + left.free), *(rhs[b] for b in right.free)], result)
