"""Joining tensors, as 4-D concatenations."""

from __future__ import annotations

from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor
from hlo_viz.ops.type_rules.checks import normal_axis, same
from hlo_viz.rewrite import Builder, Decline, pattern
from hlo_viz.tensorflow.preconditions import ranked_shape, static_shape, tensor


@pattern("tfl.pack")
def pack_to_concatenation(op: Node, b: Builder) -> Node | Decline:
    """pack(values, axis) -> reshape(concatenation(values, axis)).

    A negative axis counts from the end of the result, which has one axis more than the values. To pack along that last
    axis, each value first needs an axis of size 1 to be joined along.
    """
    values = op.operands
    shape = same([Tensor("", ranked_shape(value)) for value in values]).shape or ()
    if shape.count(None) > 1:
        return Decline(f"the inputs are {values[0].type}, and a reshape can work out only one dynamic size")
    axis = normal_axis(op.attr("axis"), len(shape) + 1)
    if axis == len(shape):
        return b.tfl.concatenation([b.tfl.reshape(value, shape=[*shape, 1]) for value in values], axis=axis)
    joined = b.tfl.concatenation(values, axis=axis)
    return b.tfl.reshape(joined, shape=[*shape[:axis], len(values), *shape[axis:]])


@pattern("tfl.concatenation")
def pad_concatenation_to_4d(op: Node, b: Builder) -> Node | Decline:
    """concatenation(values) -> the same in 4-D, with leading axes of size 1 put on before and taken off after."""
    shapes, result_shape = [static_shape(value) for value in op.operands], static_shape(op, "result")
    ones = [1] * (4 - len(result_shape))
    if not ones:
        return Decline(f"it already has {len(result_shape)} dimensions")
    values = [b.tfl.reshape(value, ones + shape) for value, shape in zip(op.operands, shapes)]
    axis = op.attr("axis")  # A negative axis counts from the end, so it stays as it is.
    joined = b.clone(op, values, axis=axis if axis < 0 else axis + len(ones), dtype=tensor(op).dtype)
    return b.tfl.reshape(joined, result_shape)
