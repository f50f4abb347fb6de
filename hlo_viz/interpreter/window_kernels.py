"""Convolutions, windowed reductions and the windows of a scatter, in numpy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr
from hlo_viz.ops import attributes
from hlo_viz.ops.attributes import WindowDimension
from hlo_viz.ops.indexing.pieces import Shape


def padded(array: np.ndarray, fill: np.ndarray | int, axis: int, low: int, high: int, step: int) -> np.ndarray:
    """The array with its elements `step` apart along an axis, and its ends extended or, if negative, cut."""
    if (low, high, step) == (0, 0, 1):
        return array
    before = (slice(None),) * axis
    spread = max((array.shape[axis] - 1) * step + 1, 0)
    start = max(low, 0)
    size = start + spread + max(high, 0)
    result = np.full((*array.shape[:axis], size, *array.shape[axis + 1 :]), fill, array.dtype)
    result[(*before, slice(start, start + spread, step))] = array
    return result[(*before, slice(max(-low, 0), max(size + min(high, 0), 0)))]


def reduce_window(instr: Instr, combine: np.ufunc, shape: Shape) -> Callable[..., np.ndarray]:
    """A kernel for reduce-window. The combiner is associative and commutative, so it reduces one axis at a time."""
    spans = attributes.window(instr, len(shape))

    def kernel(array: np.ndarray, init: np.ndarray) -> np.ndarray:
        for axis, span in enumerate(spans):
            array = _reduced_along(array, init, axis, span, combine)
        return np.asarray(combine(array, init))

    return kernel


def _reduced_along(
    array: np.ndarray, init: np.ndarray, axis: int, span: WindowDimension, combine: np.ufunc
) -> np.ndarray:
    size = array.shape[axis]
    if size > 1 and span == WindowDimension(size, 1, size - 1, 0, 1, 1, 0):
        return combine.accumulate(array, axis, array.dtype)
    if size > 1 and span == WindowDimension(size, 1, 0, size - 1, 1, 1, 0):
        return np.flip(combine.accumulate(np.flip(array, axis), axis, array.dtype), axis)
    array = padded(array, init, axis, span.low, span.high, span.base_dilation)
    windows = np.lib.stride_tricks.sliding_window_view(array, (span.size - 1) * span.dilation + 1, axis)
    windows = windows[(*(slice(None),) * axis, slice(None, None, span.stride))][..., :: span.dilation]
    return windows[..., 0] if span.size == 1 else combine.reduce(windows, -1, array.dtype)


def scatter_targets(
    instr: Instr, shape: Shape, indices: Shape, updates: Shape
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from a scatter's indices to each update's flat position, and whether its window is in bounds."""
    numbers = attributes.dimension_numbers(instr)
    vector_axis, in_window = numbers.get("index_vector_dim", 0), numbers.get("update_window_dims", [])
    batching, steered = numbers.get("input_batching_dims", []), numbers.get("scatter_dims_to_operand_dims", [])
    index_batching = numbers.get("scatter_indices_batching_dims", [])
    dropped = [*numbers.get("inserted_window_dims", []), *batching]
    # These map each axis of the indices, or of the operand, to the corresponding axis of the updates.
    of_indices = dict(
        zip(
            (axis for axis in range(len(indices)) if axis != vector_axis),
            (axis for axis in range(len(updates)) if axis not in in_window),
        )
    )
    of_window = dict(zip((axis for axis in range(len(shape)) if axis not in dropped), in_window))
    of_operand = of_window | {axis: of_indices[each] for axis, each in zip(batching, index_batching)}
    mesh = np.indices(updates, sparse=True)

    def locate(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        target, is_inside = np.zeros((), np.int64), np.ones((), bool)
        for axis, size in enumerate(shape):
            target = target * size + (mesh[of_operand[axis]] if axis in of_operand else 0)
            if axis in steered:
                at = (
                    mesh[of_indices[each]] if each in of_indices else steered.index(axis)
                    for each in range(len(indices))
                )
                start, extent = starts[tuple(at)].astype(np.int64), updates[of_window[axis]] if axis in of_window else 1
                target, is_inside = target + start, is_inside & (start >= 0) & (start <= size - extent)
        return np.broadcast_to(target, updates), np.broadcast_to(is_inside, updates)

    return locate


def convolution(instr: Instr, shape: Shape) -> Callable[..., np.ndarray]:
    """A kernel for a convolution, which does one matrix product for each position in the window."""
    from_input, from_kernel, from_output = attributes.convolution_dimensions(instr)
    spans = attributes.window(instr, len(shape) - 2)
    feature_groups, batch_groups = (literals.attribute(instr, f"{key}_group_count", 1) for key in ("feature", "batch"))
    groups = feature_groups * batch_groups
    batch, *sizes, features = (shape[axis] for axis in from_output)

    def kernel(array: np.ndarray, weights: np.ndarray) -> np.ndarray:
        array, weights = array.transpose(from_input), weights.transpose(from_kernel)
        for axis, span in enumerate(spans, 1):
            array = padded(array, 0, axis, span.low, span.high, span.base_dilation)
            weights = np.flip(weights, axis) if span.is_reversed else weights
        inputs = weights.shape[0]
        if batch_groups > 1:
            array = array.reshape(groups, batch, *array.shape[1:])
        else:
            array = np.moveaxis(array.reshape(*array.shape[:-1], groups, inputs), -2, 0)
        weights = np.moveaxis(weights.reshape(*weights.shape[:-1], groups, features // groups), -2, 0)
        total = np.zeros((groups, batch * int(np.prod(sizes)), features // groups), array.dtype)
        for position in np.ndindex(*weights.shape[2:-1]):
            patch = array[:, :, *_taps(position, spans, sizes)]
            total += patch.reshape(groups, -1, inputs) @ weights[:, :, *position]
        return np.moveaxis(total, 0, 1).reshape(batch, *sizes, features).transpose(np.argsort(from_output))

    return kernel


def _taps(position: Sequence[int], spans: Sequence[WindowDimension], sizes: Sequence[int]) -> list[slice]:
    return [
        slice(at * span.dilation, at * span.dilation + (size - 1) * span.stride + 1, span.stride)
        for at, span, size in zip(position, spans, sizes)
    ]
