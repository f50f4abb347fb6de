"""Taking tensors apart, as 4-D slices."""

from __future__ import annotations

from collections.abc import Sequence

from hlo_viz.ir.node import Node
from hlo_viz.ops.type_rules.checks import normal_axis, spliced
from hlo_viz.ops.type_rules.tensorflow import split_sizes
from hlo_viz.rewrite import Builder, Decline, pattern
from hlo_viz.tensorflow.legalize.indexing import split_axis
from hlo_viz.tensorflow.preconditions import constant_int, constant_ints, rank, ranked_shape, static_shape


def _slices(b: Builder, x: Node, axis: int, sizes: Sequence[int]) -> list[Node]:
    """Consecutive slices along one axis. A size of -1 takes all that there is."""
    parts, begin = [], 0
    for size in sizes:
        parts.append(b.tfl.slice(x, spliced([0] * rank(x), axis, begin), spliced([-1] * rank(x), axis, size)))
        begin += size
    return parts


@pattern("tfl.split")
def split_to_slices(op: Node, b: Builder) -> list[Node]:
    """split(axis, x) -> one slice for each equal part."""
    x, count = op.operands[1], len(op.results)
    shape = static_shape(x)
    for result in op.results:
        ranked_shape(result, "result")
    if count == 1:
        return [x]
    axis = split_axis(op)
    return _slices(b, x, axis, [shape[axis] // count] * count)


@pattern("tfl.split_v")
def split_v_to_slices(op: Node, b: Builder) -> list[Node] | Decline:
    """split_v(x, sizes, axis) -> one slice for each part, where a size of -1 is whatever the others leave."""
    x, size_list, axis_operand = op.operands
    wanted, axis = constant_ints(size_list, "list of sizes"), normal_axis(constant_int(axis_operand, "axis"), rank(x))
    stated = [ranked_shape(result, "result")[axis] for result in op.results]
    sizes = [
        size if size is not None else other for size, other in zip(split_sizes(wanted, ranked_shape(x)[axis]), stated)
    ]
    if None in sizes[:-1]:
        return Decline(f"axis {axis} of {x.type} is dynamic, so the parts after the size of -1 have no known start")
    return _slices(b, x, axis, [-1 if size is None else size for size in sizes])


@pattern("tfl.slice")
def pad_slice_to_4d(op: Node, b: Builder) -> Node | Decline:
    """slice(x, begin, size) -> the same in 4-D, with leading axes of size 1 put on before and taken off after."""
    x, begin, size = op.operands
    missing = 4 - rank(x)
    if missing <= 0:
        return Decline(f"it already has {rank(x)} dimensions")
    shape, result_shape = static_shape(x), static_shape(op, "result")
    begins, sizes = constant_ints(begin, "begin"), constant_ints(size, "size")
    padded = b.tfl.reshape(x, [1] * missing + shape)
    part = b.tfl.slice(padded, [0] * missing + begins, [1] * missing + sizes)
    return b.tfl.reshape(part, result_shape)
