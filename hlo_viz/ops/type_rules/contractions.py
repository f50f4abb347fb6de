"""Typing rules for XLA's ops that combine many elements into each: reductions, dots and windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hlo_viz.errors import IllTyped
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops import attributes
from hlo_viz.ops.type_rules.checks import (
    Size,
    agree,
    asked,
    dims,
    distinct_axes,
    needed,
    padded,
    product,
    require,
    same,
    same_dtype,
    same_shape,
    tensors,
)


def _reduced(op: Node, shape_of: Callable[[Tensor], Sequence[Size]]) -> Type | Sequence[Type]:
    types = tensors(op)
    require(len(types) % 2 == 0, "it takes as many initial values as inputs")
    inputs, initials = types[: len(types) // 2], types[len(types) // 2 :]
    for x, initial in zip(inputs, initials):
        require(initial.shape == () and initial.dtype == x.dtype, f"the initial value for {x} is {initial}")
    shape = tuple(shape_of(same_shape("", inputs)))
    results = [Tensor(x.dtype, shape) for x in inputs]
    return Tuple(tuple(results)) if op.syntax == "hlo" and len(results) > 1 else results


def reduce(op: Node) -> Type | Sequence[Type]:
    def shape_of(x: Tensor) -> list[Size]:
        axes = distinct_axes(needed(op, attributes.DIMENSIONS), len(dims(x)))
        return [size for axis, size in enumerate(dims(x)) if axis not in axes]

    return _reduced(op, shape_of)


def _windows(op: Node, sizes: Sequence[Size], widths: Sequence[Size] | None = None) -> list[Size]:
    """How many windows fit along each axis. By default their widths are those that the op's attributes give."""
    window = attributes.window(op.instr, len(sizes))
    require(len(window) == len(sizes), f"the window needs one entry for each of {len(sizes)} axes")
    counts: list[Size] = []
    for size, width, along in zip(sizes, widths or [along.size for along in window], window):
        require(min(along.stride, along.base_dilation, along.dilation) > 0, "strides and dilations must be positive")
        outer = padded(size, along.low, along.high, along.base_dilation - 1)
        inner = padded(width, 0, 0, along.dilation - 1)
        counts.append(None if outer is None or inner is None else max((outer - inner) // along.stride + 1, 0))
    return counts


def reduce_window(op: Node) -> Type | Sequence[Type]:
    require(op.syntax == "hlo" or "window_dimensions" in op.attrs, "it needs the attribute window_dimensions=")
    return _reduced(op, lambda x: _windows(op, dims(x)))


def convolution(op: Node) -> Type:
    x, kernel = tensors(op, 2)
    of_input, of_kernel, of_output = attributes.convolution_dimensions(op.instr)
    require(len(dims(x)) == len(dims(kernel)) == len(of_output), f"{x} and {kernel} must have rank {len(of_output)}")
    batch, *sizes, features = (dims(x)[axis] for axis in distinct_axes(of_input, len(of_output)))
    inputs, *widths, outputs = (dims(kernel)[axis] for axis in distinct_axes(of_kernel, len(of_output)))
    taken = product([inputs, op.attr("feature_group_count", 1)])
    require(agree(features, taken), f"the input {x} has {features} features, and the kernel {kernel} takes {taken}")
    shape = [batch and batch // op.attr("batch_group_count", 1), *_windows(op, sizes, widths), outputs]
    return Tensor(asked(op).dtype or same_dtype([x, kernel]), tuple(size for _, size in sorted(zip(of_output, shape))))


def dot(op: Node) -> Type:
    lhs, rhs = tensors(op, 2)
    batches, contractions, free = [], [], []
    for x, axes in zip((lhs, rhs), attributes.dot_dimensions(op.instr, len(dims(lhs)), len(dims(rhs)))):
        distinct_axes([*axes.batch, *axes.contracting], len(dims(x)))
        batches.append(Tensor("", tuple(dims(x)[axis] for axis in axes.batch)))
        contractions.append(Tensor("", tuple(dims(x)[axis] for axis in axes.contracting)))
        free += [dims(x)[axis] for axis in axes.free]
    try:
        same(contractions)
        return Tensor(asked(op).dtype or same_dtype([lhs, rhs]), (*dims(same(batches)), *free))
    except IllTyped:
        raise IllTyped(f"{lhs} and {rhs} differ in element type, or along a contracting or batch dimension") from None
