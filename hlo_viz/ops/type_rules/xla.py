"""Typing rules for the ops of HLO, StableHLO, MHLO and CHLO."""

from __future__ import annotations

from collections.abc import Sequence

from hlo_viz.errors import IllTyped
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops import attributes
from hlo_viz.ops.definition import TypeRule
from hlo_viz.ops.type_rules.checks import (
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


def same_type(count: int, kinds: Sequence[str]) -> TypeRule:
    """The rule of an op whose `count` operands and result have one type, with elements of one of these kinds."""

    def rule(op: Node) -> Type:
        result = same(tensors(op, count))
        require(result.kind in (*kinds, "opaque"), f"it does not take elements of type {result.dtype}")
        return result

    return rule


def predicate(op: Node) -> Type:
    return same_shape("pred", tensors(op, 1))


def real_part(op: Node) -> Type:
    (x,) = tensors(op, 1)
    return same_shape({"c64": "f32", "c128": "f64"}.get(x.dtype, x.dtype), [x])


def compare(op: Node) -> Type:
    direction = needed(op, attributes.DIRECTION)
    require(direction in _DIRECTIONS, f"the direction {direction} is not one of {', '.join(_DIRECTIONS)}")
    return same_shape("pred", [same(tensors(op, 2))])


def select(op: Node) -> Type:
    condition, *branches = tensors(op, 3)
    require(condition.dtype == "pred", f"the condition is {condition}, not pred")
    result = same(branches)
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


def broadcasting(op: Node, dtype: str = "") -> Type:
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
    types = tensors(op, 3)
    return Tensor(same_dtype(types[1:]), broadcast_shapes([type_.shape for type_ in types]))


def top_k(op: Node) -> Sequence[Type]:
    (x,), k = tensors(op, 1), needed(op, attributes.K)
    require(dims(x) and 0 <= k <= (dims(x)[-1] or k), f"the last axis of {x} does not have {k} elements")
    return [Tensor(dtype, (*dims(x)[:-1], k)) for dtype in (x.dtype, "s32")]
