"""Typing rules for XLA's ops that combine many elements into each: reductions, dots and windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz.ir.node import Node
from hlo_viz.ir.ops import is_hlo
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops.type_rules.checks import (
    IllTyped,
    Size,
    agree,
    asked,
    dims,
    distinct_axes,
    ints,
    needed,
    padded,
    per_axis,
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
    return Tuple(tuple(results)) if is_hlo(op.instr) and len(results) > 1 else results


def reduce(op: Node) -> Type | Sequence[Type]:
    def shape_of(x: Tensor) -> list[Size]:
        axes = distinct_axes(ints(op, "dimensions"), len(dims(x)))
        return [size for axis, size in enumerate(dims(x)) if axis not in axes]

    return _reduced(op, shape_of)


def _windows(op: Node, sizes: Sequence[Size], window: Sequence[Size], dilations: tuple[str, str]) -> list[Size]:
    """How many windows fit along each axis."""
    strides, base, spread = (
        ints(op, key) if key in op.attrs else [1] * len(sizes) for key in ("window_strides", *dilations)
    )
    padding = np.reshape(op.attr("padding", [[0, 0]] * len(sizes)), (-1, 2)).tolist()
    counts: list[Size] = []
    for row in per_axis(Tensor("the window", tuple(sizes)), window, strides, base, spread, padding):
        size, width, stride, base_dilation, dilation, (low, high) = row
        require(min(stride, base_dilation, dilation) > 0, "strides and dilations must be positive")
        outer, inner = padded(size, low, high, base_dilation - 1), padded(width, 0, 0, dilation - 1)
        counts.append(None if outer is None or inner is None else max((outer - inner) // stride + 1, 0))
    return counts


def reduce_window(op: Node) -> Type | Sequence[Type]:
    window = ints(op, "window_dimensions")
    return _reduced(op, lambda x: _windows(op, dims(x), window, ("base_dilations", "window_dilations")))


def convolution(op: Node) -> Type:
    x, kernel = tensors(op, 2)
    numbers = needed(op, "dimension_numbers")
    require(
        isinstance(numbers, dict), "dimension_numbers must read like #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>"
    )
    spatial = numbers["output_spatial_dimensions"]
    require(
        len(dims(x)) == len(dims(kernel)) == len(spatial) + 2, f"{x} and {kernel} must have rank {len(spatial) + 2}"
    )
    features, batch = (dims(x)[numbers[f"input_{role}_dimension"]] for role in ("feature", "batch"))
    taken = product([dims(kernel)[numbers["kernel_input_feature_dimension"]], op.attr("feature_group_count", 1)])
    require(agree(features, taken), f"the input {x} has {features} features, and the kernel {kernel} takes {taken}")
    sizes = [dims(x)[axis] for axis in numbers["input_spatial_dimensions"]]
    window = [dims(kernel)[axis] for axis in numbers["kernel_spatial_dimensions"]]
    shape = dict(zip(spatial, _windows(op, sizes, window, ("lhs_dilation", "rhs_dilation"))))
    shape[numbers["output_batch_dimension"]] = batch and batch // op.attr("batch_group_count", 1)
    shape[numbers["output_feature_dimension"]] = dims(kernel)[numbers["kernel_output_feature_dimension"]]
    return Tensor(asked(op).dtype or same_dtype([x, kernel]), tuple(shape[axis] for axis in sorted(shape)))


def _dot_axes(op: Node, side: str, rank: int) -> tuple[list[int], list[int]]:
    if is_hlo(op.instr):
        return op.attr(f"{side}_batch_dims", []), op.attr(f"{side}_contracting_dims", [])
    if op.op.endswith(".dot"):
        return [], [rank - 1 if side == "lhs" else 0]
    numbers = needed(op, "dot_dimension_numbers")
    return numbers.get(f"{side}_batching_dimensions", []), numbers.get(f"{side}_contracting_dimensions", [])


def dot(op: Node) -> Type:
    lhs, rhs = tensors(op, 2)
    batches, contractions, free = [], [], []
    for side, x in (("lhs", lhs), ("rhs", rhs)):
        batch, contracted = _dot_axes(op, side, len(dims(x)))
        distinct_axes([*batch, *contracted], len(dims(x)))
        batches.append(Tensor("", tuple(dims(x)[axis] for axis in batch)))
        contractions.append(Tensor("", tuple(dims(x)[axis] for axis in contracted)))
        free += [size for axis, size in enumerate(dims(x)) if axis not in (*batch, *contracted)]
    try:
        same(contractions)
        return Tensor(asked(op).dtype or same_dtype([lhs, rhs]), (*dims(same(batches)), *free))
    except IllTyped:
        raise IllTyped(f"{lhs} and {rhs} differ in element type, or along a contracting or batch dimension") from None
