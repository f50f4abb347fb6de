"""Typing rules for the tf and tfl dialects."""

from __future__ import annotations

from collections.abc import Sequence

from hlo_viz.errors import IllTyped
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Opaque, Tensor, Type
from hlo_viz.ops.type_rules.checks import (
    Shape,
    Size,
    agree,
    asked,
    broadcast_shapes,
    concatenated,
    dims,
    needed,
    normal_axis,
    product,
    require,
    reshaped,
    same,
    same_dtype,
    show,
    spliced,
    tensors,
    total,
    transposed,
)
from hlo_viz.ops.type_rules.xla import branches


def _constant(op: Node, index: int) -> list[int] | None:
    """An operand's integers, if it is a constant."""
    value = op.operands[index].constant
    require(value is None or value.dtype.kind in "iu", f"operand {index} must hold integers")
    return None if value is None else value.reshape(-1).tolist()


def _unknown(x: Tensor, rank: int | None) -> Tensor:
    return Tensor(x.dtype, None if rank is None else (None,) * rank)


def unary(op: Node) -> Type:
    return tensors(op, 1)[0]


def add_n(op: Node) -> Type:
    return same(tensors(op))


def select(op: Node) -> Type:
    return same(branches(op))


def shape(op: Node) -> Type:
    return Tensor(asked(op).dtype or "s32", (tensors(op, 1)[0].rank,))


def concatenation(op: Node) -> Type:
    return concatenated(tensors(op), needed(op, "axis"))


def reshape(op: Node) -> Type:
    x, vector = tensors(op, 2)
    sizes = _constant(op, 1)
    if sizes is None:
        return _unknown(x, vector.size) if asked(op).shape is None else reshaped(x, dims(asked(op)))
    require(sizes.count(-1) <= 1 and min(sizes, default=0) >= -1, f"the shape {sizes} may have one -1, and no less")
    return reshaped(x, [None if size == -1 else size for size in sizes])


def broadcast_to(op: Node) -> Type:
    x, vector = tensors(op, 2)
    sizes = _constant(op, 1)
    if sizes is None:
        return _unknown(x, vector.size)
    require(broadcast_shapes([dims(x), tuple(sizes)]) == tuple(sizes), f"{x} cannot be broadcast to {sizes}")
    return Tensor(x.dtype, tuple(sizes))


def expand_dims(op: Node) -> Type:
    x, axes = tensors(op, 2)[0], _constant(op, 1)
    if axes is None:
        return _unknown(x, len(dims(x)) + 1)
    axis = normal_axis(axes[0], len(dims(x)) + 1)
    return Tensor(x.dtype, (*dims(x)[:axis], 1, *dims(x)[axis:]))


def squeeze(op: Node) -> Type:
    (x,) = tensors(op, 1)
    axes = [normal_axis(axis, len(dims(x))) for axis in op.attr("squeeze_dims", [])]
    if not axes and not x.is_static:
        return _unknown(x, None)
    require(all(agree(dims(x)[axis], 1) for axis in axes), f"the axes {axes} of {x} are not all of size 1")
    return Tensor(x.dtype, tuple(size for a, size in enumerate(dims(x)) if (a not in axes if axes else size != 1)))


def transpose(op: Node) -> Type:
    x, permutation = tensors(op, 2)[0], _constant(op, 1)
    if permutation is None:
        return _unknown(x, x.rank)
    return transposed(x, [normal_axis(axis, len(dims(x))) for axis in permutation])


def concat_v2(op: Node) -> Type:
    types, axes = tensors(op)[:-1], _constant(op, -1)
    require(types, "it takes the values and then the axis")
    return _unknown(types[0], types[0].rank) if axes is None else concatenated(types, axes[0])


def pack(op: Node) -> Type:
    x = same(tensors(op))
    axis = normal_axis(needed(op, "axis"), len(dims(x)) + 1)
    return Tensor(x.dtype, (*dims(x)[:axis], len(op.operands), *dims(x)[axis:]))


def unpack(op: Node) -> Sequence[Type]:
    (x,) = tensors(op, 1)
    axis = normal_axis(needed(op, "axis"), len(dims(x)))
    count = op.attr("num", dims(x)[axis])
    require(count is not None and agree(count, dims(x)[axis]), f"num must be the size of axis {axis} of {x}")
    return [Tensor(x.dtype, spliced(dims(x), axis))] * count


def split(op: Node) -> Sequence[Type]:
    x, axes = tensors(op, 2)[1], _constant(op, 0)
    count = op.attr("num_splits", len(op.instr.types)) or needed(op, "num_splits")
    if axes is None or x.shape is None:
        return [_unknown(x, x.rank)] * count
    axis = normal_axis(axes[0], len(x.shape))
    size = x.shape[axis]
    require(size is None or size % count == 0, f"axis {axis} of {x} does not split into {count} equal parts")
    return [Tensor(x.dtype, spliced(x.shape, axis, size and size // count))] * count


def split_sizes(sizes: Sequence[int], whole: Size) -> list[Size]:
    """The sizes of the parts of a split. A size of -1 stands for whatever the others leave."""
    rest = None if whole is None else whole - sum(size for size in sizes if size != -1)
    parts = [rest if size == -1 else size for size in sizes]
    valid = list(sizes).count(-1) <= 1 and all(part is None or part >= 0 for part in parts)
    require(valid and agree(total(parts), whole), f"parts of {list(sizes)} do not add up to {whole}")
    return parts


def split_v(op: Node) -> Sequence[Type]:
    (x, vector, _), sizes, axes = tensors(op, 3), _constant(op, 1), _constant(op, 2)
    if sizes is None or axes is None or x.shape is None:
        return [_unknown(x, x.rank)] * (vector.size or needed(op, "num_splits"))
    axis = normal_axis(axes[0], len(x.shape))
    return [Tensor(x.dtype, spliced(x.shape, axis, size)) for size in split_sizes(sizes, x.shape[axis])]


def static_slice(op: Node) -> Type:
    x, begins, sizes = tensors(op, 3)[0], _constant(op, 1), _constant(op, 2)
    if begins is None or sizes is None:
        return _unknown(x, x.rank)
    require(len(begins) == len(sizes) == len(dims(x)), f"begin and size need one entry for each axis of {x}")
    shape = []
    for whole, begin, size in zip(dims(x), begins, sizes):
        inside = begin >= 0 and size >= -1 and (whole is None or begin + max(size, 0) <= whole)
        require(inside, f"a slice of size {sizes} from {begins} is not inside {x}")
        shape.append(size if size != -1 else total([whole, -begin]))
    return Tensor(x.dtype, tuple(shape))


def pad(op: Node) -> Type:
    types = tensors(op)
    require(len(types) >= 2, "it takes an input and its paddings")
    x, pads = types[0], _constant(op, 1)
    if pads is None:
        return _unknown(x, x.rank)
    require(len(pads) == 2 * len(dims(x)), f"the paddings need two entries for each axis of {x}")
    return Tensor(x.dtype, tuple(map(total, zip(dims(x), pads[::2], pads[1::2]))))


def tile(op: Node) -> Type:
    x, multiples = tensors(op, 2)[0], _constant(op, 1)
    if multiples is None:
        return _unknown(x, x.rank)
    require(len(multiples) == len(dims(x)), f"the multiples need one entry for each axis of {x}")
    return Tensor(x.dtype, tuple(map(product, zip(dims(x), multiples))))


def _reduced_shape(op: Node) -> Shape | None:
    x, axes, keep = tensors(op, 2)[0], _constant(op, 1), op.attr("keep_dims", False)
    if axes is None or x.shape is None:
        return _unknown(x, x.rank if keep else None).shape
    axes = [normal_axis(axis, len(x.shape)) for axis in axes]
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes)


def reduction(op: Node) -> Tensor:
    return Tensor(tensors(op, 2)[0].dtype, _reduced_shape(op))


def arg_reduction(op: Node) -> Type:
    return Tensor(asked(op).dtype or "s64", _reduced_shape(op))


def matmul(flags: tuple[str, str], op: Node) -> Type:
    types = tensors(op, 2)
    require(all(len(dims(type_)) >= 2 for type_ in types), "its operands must have rank 2 or more")
    (rows, left), (right, columns) = (
        dims(type_)[-2:][:: -1 if op.attr(flag, False) else 1] for type_, flag in zip(types, flags)
    )
    require(agree(left, right), f"{types[0]} and {types[1]} cannot be multiplied")
    return Tensor(same_dtype(types), (*(broadcast_shapes([dims(type_)[:-2] for type_ in types]) or ()), rows, columns))


def bias_add(op: Node) -> Type:
    x, bias = tensors(op, 2)
    channels = dims(x)[1 if op.attr("data_format") == "NCHW" else -1]
    same([bias, Tensor(x.dtype, (channels,))])
    return x


def _weighted(op: Node, units_axis: int, rank: int) -> tuple[Tensor, Shape]:
    """Checks an op that takes an input, weights and an optional bias. Returns the input and the weights' shape."""
    types = [operand.type for operand in op.operands]
    require(len(types) == 3, f"it takes an input, weights and a bias (or None), not {len(types)} operands")
    x, weights, bias = types
    if not (isinstance(x, Tensor) and isinstance(weights, Tensor) and len(dims(weights)) == rank):
        raise IllTyped(f"the weights {weights} must be an array of rank {rank}")
    same_dtype([x, weights])
    units = dims(weights)[units_axis]
    fits = isinstance(bias, Opaque) or (isinstance(bias, Tensor) and agree(bias.size, units))
    require(fits, f"the bias {bias} does not have the {units} elements of the weights {weights}")
    return x, dims(weights)


def fully_connected(op: Node) -> Type:
    x, (units, depth) = _weighted(op, 0, 2)
    if op.attr("keep_num_dims", False):
        require(dims(x) and agree(dims(x)[-1], depth), f"the input {x} does not end in the weights' depth {depth}")
        return Tensor(x.dtype, (*dims(x)[:-1], units))
    return Tensor(x.dtype, (dims(reshaped(x, [None, depth]))[0], units))


def _windowed(op: Node, x: Tensor, window: Sequence[Size], channels: Size) -> Tensor:
    require(len(dims(x)) == 4, f"the input {x} must have rank 4")
    padding = needed(op, "padding")
    require(padding in ("SAME", "VALID"), f"the padding {padding} is neither SAME nor VALID")
    shape: list[Size] = []
    for size, width, axis in zip(dims(x)[1:3], window, "hw"):
        stride, dilation = needed(op, f"stride_{axis}"), op.attr(f"dilation_{axis}_factor", 1)
        require(stride > 0 and dilation > 0, "strides and dilations must be positive")
        lost = 0 if padding == "SAME" else width and (width - 1) * dilation
        shape.append(None if size is None or lost is None else max(-(-(size - lost) // stride), 0))
    return Tensor(x.dtype, (dims(x)[0], *shape, channels))


def convolution(is_depthwise: bool, op: Node) -> Type:
    x, weights = _weighted(op, 3 if is_depthwise else 0, 4)
    result = _windowed(op, x, weights[1:3], weights[3 if is_depthwise else 0])
    many, few = (weights[3], dims(x)[3]) if is_depthwise else (dims(x)[3], weights[3])
    require(not many or not few or many % few == 0, f"the channels of {x} do not fit a filter of {show(weights)}")
    return result


def pool(op: Node) -> Type:
    (x,) = tensors(op, 1)
    return _windowed(op, x, [needed(op, "filter_height"), needed(op, "filter_width")], (None, *dims(x))[-1])


def gather(op: Node) -> Type:
    x, indices = tensors(op, 2)
    axis = normal_axis(needed(op, "axis"), len(dims(x)))
    return Tensor(x.dtype, spliced(dims(x), axis, *dims(indices)[op.attr("batch_dims", 0) :]))
