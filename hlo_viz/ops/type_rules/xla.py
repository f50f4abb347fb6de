"""Typing rules for the ops of HLO, StableHLO, MHLO and CHLO."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hlo_viz.errors import IllTyped
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops import attributes
from hlo_viz.ops.definition import TypeRule
from hlo_viz.ops.type_rules.checks import (
    Size,
    agree,
    asked,
    asked_shape,
    broadcast_shapes,
    concatenated,
    dims,
    distinct_axes,
    needed,
    padded,
    per_axis,
    product,
    require,
    reshaped,
    same,
    same_dtype,
    same_shape,
    show,
    tensors,
    transposed,
)

FLOAT = ("float",)
INEXACT = (*FLOAT, "complex")
INTEGER = ("signed", "unsigned")
BITS = (*INTEGER, "bool")
NUMBER = (*INEXACT, *INTEGER)
ANY = (*NUMBER, "bool")
_DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


def of_kinds(kinds: Sequence[str], unchecked: Callable[[Node], Tensor]) -> TypeRule:
    """Narrows a rule, so that it accepts only results whose elements are of one of these kinds."""

    def rule(op: Node) -> Type:
        result = unchecked(op)
        require(result.kind in (*kinds, "opaque"), f"it does not take elements of type {result.dtype}")
        return result

    return rule


def same_type(count: int, kinds: Sequence[str]) -> TypeRule:
    """Makes the rule of an op whose `count` operands and whose result all have one type."""
    return of_kinds(kinds, lambda op: same(tensors(op, count)))


def predicate(op: Node) -> Type:
    return same_shape("pred", tensors(op, 1))


def real_part(op: Node) -> Type:
    (x,) = tensors(op, 1)
    return same_shape({"c64": "f32", "c128": "f64"}.get(x.dtype, x.dtype), [x])


def compare(op: Node) -> Type:
    direction = needed(op, attributes.DIRECTION)
    require(direction in _DIRECTIONS, f"the direction {direction} is not one of {', '.join(_DIRECTIONS)}")
    return same_shape("pred", [same(tensors(op, 2))])


def branches(op: Node) -> list[Tensor]:
    """Checks a select's condition, and returns the types that it chooses between."""
    condition, *others = tensors(op, 3)
    require(condition.dtype == "pred", f"the condition is {condition}, not pred")
    return others


def select(op: Node) -> Type:
    result, condition = same(branches(op)), tensors(op)[0]
    is_scalar = condition.shape == () and op.syntax == "mlir"
    return result if is_scalar else same_shape(result.dtype, [result, condition])


def clamp(op: Node) -> Type:
    low, x, high = tensors(op, 3)
    same_dtype([low, x, high])
    return same([x, *(bound for bound in (low, high) if bound.shape != () or op.syntax == "hlo")])


def convert(op: Node) -> Type:
    require(asked(op).dtype, "pass the element type to convert to as dtype=")
    return same_shape(asked(op).dtype, tensors(op, 1))


def reshape(op: Node) -> Type:
    result = reshaped(tensors(op, 1)[0], asked_shape(op))
    require(result.is_static or asked(op).bounds, f"the result {result} must have a static shape")
    return result


def broadcast(op: Node) -> Type:
    (x,) = tensors(op, 1)
    if "broadcast_sizes" in op.attrs:
        return Tensor(x.dtype, (*needed(op, attributes.BROADCAST_SIZES), *dims(x)))
    shape, axes = asked_shape(op), needed(op, attributes.BROADCAST_DIMENSIONS)
    fits = len(set(axes)) == len(axes) == len(dims(x)) and all(
        0 <= axis < len(shape) and (agree(size, shape[axis]) or (size == 1 and op.syntax == "mlir"))
        for size, axis in zip(dims(x), axes)
    )
    require(fits, f"{x} cannot be broadcast to {show(shape)} along dimensions {axes}")
    return Tensor(x.dtype, shape)


def iota(op: Node) -> Type:
    distinct_axes([needed(op, attributes.IOTA_DIMENSION)], len(asked_shape(op)))
    return asked(op)


def concatenate(op: Node) -> Type:
    types = tensors(op)
    (axis,) = distinct_axes([needed(op, attributes.DIMENSION)], len(dims(types[0])))
    return concatenated(types, axis)


def transpose(op: Node) -> Type:
    return transposed(tensors(op, 1)[0], needed(op, attributes.PERMUTATION))


def reverse(op: Node) -> Type:
    (x,) = tensors(op, 1)
    distinct_axes(needed(op, attributes.DIMENSIONS), len(dims(x)))
    return x


def static_slice(op: Node) -> Type:
    (x,) = tensors(op, 1)
    require(attributes.SLICE[0].key(op.syntax) in op.attrs, "it needs start_indices= and limit_indices=")
    rows = [(size, kept.start, kept.stop, kept.step) for size, kept in per_axis(x, attributes.slices(op.instr))]
    for size, start, stop, step in rows:
        inside = 0 <= start <= stop and step > 0 and (size is None or stop <= size)
        require(inside, f"[{start}:{stop}:{step}] is not inside an axis of size {size}")
    return Tensor(x.dtype, tuple(len(range(*row[1:])) for row in rows))


def dynamic_slice(op: Node) -> Type:
    x, *starts = tensors(op)
    sizes = needed(op, attributes.SLICE_SIZES)
    for size, wanted, start in per_axis(x, sizes, starts):
        require(start.shape == () and start.kind in INTEGER, f"a start index is {start}, not an integer scalar")
        require(size is None or 0 <= wanted <= size, f"a slice of {show(sizes)} is not inside {x}")
    return Tensor(x.dtype, tuple(sizes))


def dynamic_update_slice(op: Node) -> Type:
    x, *others = tensors(op)
    require(others, "it takes an operand, an update and start indices")
    same_dtype([x, others[0]])
    for size, update, _ in per_axis(x, dims(others[0]), others[1:]):
        require(size is None or update is None or update <= size, f"the update {others[0]} is not inside {x}")
    return x


def pad(op: Node) -> Type:
    x, value = tensors(op, 2)
    same([Tensor(x.dtype), value])
    shape = tuple(padded(size, *edges) for size, edges in per_axis(x, attributes.padding(op.instr)))
    require(all(size is None or size >= 0 for size in shape), f"the padding removes more than all of {x}")
    return Tensor(x.dtype, shape)


def gather(op: Node) -> Type:
    x, indices = tensors(op, 2)
    numbers = attributes.dimension_numbers(op.instr)
    dropped = [*numbers.get("collapsed_slice_dims", []), *numbers.get("operand_batching_dims", [])]
    sizes = [row[1] for row in per_axis(x, needed(op, attributes.GATHER_SIZES))]
    shape = [size for axis, size in enumerate(dims(indices)) if axis != numbers.get("index_vector_dim", 0)]
    for axis, size in zip(numbers.get("offset_dims", []), (s for a, s in enumerate(sizes) if a not in dropped)):
        shape.insert(axis, size)
    return Tensor(x.dtype, tuple(shape))


def make_tuple(op: Node) -> Type:
    return Tuple(tuple(operand.type for operand in op.operands))


def tuple_element(op: Node) -> Type:
    require(len(op.operands) == 1, "it takes one operand")
    whole, index = op.operands[0].type, needed(op, attributes.INDEX)
    if not isinstance(whole, Tuple) or not 0 <= index < len(whole.elements):
        raise IllTyped(f"{whole} is not a tuple with an element {index}")
    return whole.elements[index]


def copy(op: Node) -> Type:
    require(len(op.operands) == 1, "it takes one operand")
    return op.operands[0].type


def dimension_size(op: Node) -> Type:
    distinct_axes([needed(op, attributes.DIMENSION)], len(dims(tensors(op, 1)[0])))
    return Tensor("s32")


def constant_like(op: Node) -> Type:
    needed(op, "value")
    return same_shape(asked(op).dtype or tensors(op, 1)[0].dtype, tensors(op, 1))


def broadcasting(op: Node, dtype: str = "") -> Tensor:
    types = tensors(op, 2)
    shapes = [type_.shape for type_ in types]
    if op.attrs.get("broadcast_dimensions") and None not in shapes and len(dims(types[0])) != len(dims(types[1])):
        smaller, larger = sorted(map(dims, types), key=len)
        placed = dict(zip(needed(op, attributes.BROADCAST_DIMENSIONS), smaller))
        shapes = [larger, tuple(placed.get(axis, 1) for axis in range(len(larger)))]
    element = same_dtype(types)
    return Tensor(dtype or element, broadcast_shapes(shapes))


def broadcast_compare(op: Node) -> Type:
    return broadcasting(op, "pred")


def broadcast_select(op: Node) -> Type:
    return Tensor(same_dtype(branches(op)), broadcast_shapes([type_.shape for type_ in tensors(op)]))


def top_k(op: Node) -> Sequence[Type]:
    (x,), k = tensors(op, 1), needed(op, attributes.K)
    require(dims(x) and 0 <= k <= (dims(x)[-1] or k), f"the last axis of {x} does not have {k} elements")
    return [Tensor(dtype, (*dims(x)[:-1], k)) for dtype in (x.dtype, "s32")]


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
