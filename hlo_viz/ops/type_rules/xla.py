"""Typing rules for HLO, StableHLO and MHLO, by HLO's opcodes, and for CHLO."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from hlo_viz.ir.node import Node
from hlo_viz.ir.ops import is_hlo
from hlo_viz.ir.types import Tensor, Tuple, Type
from hlo_viz.ops.type_rules import contractions
from hlo_viz.ops.type_rules.checks import (
    IllTyped,
    agree,
    asked,
    asked_shape,
    broadcast_shapes,
    concatenated,
    dims,
    distinct_axes,
    ints,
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

Rule = Callable[[Node], Type | Sequence[Type]]

_INEXACT = ("float", "complex")
_INTEGER = ("signed", "unsigned")
_NUMBER = (*_INEXACT, *_INTEGER)
_ANY = (*_NUMBER, "bool")
_SAME_TYPE = {
    (
        1,
        _INEXACT,
    ): "cbrt cosine erf exponential exponential-minus-one log log-plus-one logistic rsqrt sine sqrt tan tanh",
    (1, ("float",)): "ceil floor round-nearest-afz round-nearest-even",
    (1, _NUMBER): "negate sign",
    (1, _INTEGER): "count-leading-zeros popcnt",
    (1, (*_INTEGER, "bool")): "not",
    (2, _ANY): "add maximum minimum multiply",
    (2, _NUMBER): "divide power remainder subtract",
    (2, _INEXACT): "atan2",
    (2, _INTEGER): "shift-left shift-right-arithmetic shift-right-logical",
    (2, (*_INTEGER, "bool")): "and or xor",
}
_CHLO_UNARY = "acos acosh asin asinh atan atanh cosh digamma erf erf_inv erfc lgamma sinh square tan"
_CHLO_BINARY = "add and atan2 divide maximum minimum multiply or power remainder subtract xor"
_DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


def _same_type(count: int, kinds: Sequence[str], op: Node) -> Type:
    result = same(tensors(op, count))
    require(result.kind in (*kinds, "opaque"), f"it does not take elements of type {result.dtype}")
    return result


def _real_part(op: Node) -> Type:
    (x,) = tensors(op, 1)
    return same_shape({"c64": "f32", "c128": "f64"}.get(x.dtype, x.dtype), [x])


def _direction(op: Node) -> None:
    direction = needed(op, "direction" if is_hlo(op.instr) else "comparison_direction")
    require(direction in _DIRECTIONS, f"the direction {direction} is not one of {', '.join(_DIRECTIONS)}")


def _compare(op: Node) -> Type:
    _direction(op)
    return same_shape("pred", [same(tensors(op, 2))])


def _select(op: Node) -> Type:
    condition, *branches = tensors(op, 3)
    require(condition.dtype == "pred", f"the condition is {condition}, not pred")
    result = same(branches)
    is_scalar = condition.shape == () and not is_hlo(op.instr)
    return result if is_scalar else same_shape(result.dtype, [result, condition])


def _clamp(op: Node) -> Type:
    low, x, high = tensors(op, 3)
    same_dtype([low, x, high])
    return same([x, *(bound for bound in (low, high) if bound.shape != () or is_hlo(op.instr))])


def _convert(op: Node) -> Type:
    require(asked(op).dtype, "pass the element type to convert to as dtype=")
    return same_shape(asked(op).dtype, tensors(op, 1))


def _reshape(op: Node) -> Type:
    result = reshaped(tensors(op, 1)[0], asked_shape(op))
    require(result.is_static or asked(op).bounds, f"the result {result} must have a static shape")
    return result


def _broadcast(op: Node) -> Type:
    (x,) = tensors(op, 1)
    if "broadcast_sizes" in op.attrs:
        return Tensor(x.dtype, (*ints(op, "broadcast_sizes"), *dims(x)))
    shape, axes = asked_shape(op), ints(op, "dimensions" if is_hlo(op.instr) else "broadcast_dimensions")
    fits = len(set(axes)) == len(axes) == len(dims(x)) and all(
        0 <= axis < len(shape) and (agree(size, shape[axis]) or (size == 1 and not is_hlo(op.instr)))
        for size, axis in zip(dims(x), axes)
    )
    require(fits, f"{x} cannot be broadcast to {show(shape)} along dimensions {axes}")
    return Tensor(x.dtype, shape)


def _iota(op: Node) -> Type:
    distinct_axes(ints(op, "iota_dimension"), len(asked_shape(op)))
    return asked(op)


def _concatenate(op: Node) -> Type:
    types = tensors(op)
    (axis,) = distinct_axes(ints(op, "dimensions" if is_hlo(op.instr) else "dimension"), len(dims(types[0])))
    return concatenated(types, axis)


def _transpose(op: Node) -> Type:
    return transposed(tensors(op, 1)[0], ints(op, "dimensions" if is_hlo(op.instr) else "permutation"))


def _reverse(op: Node) -> Type:
    (x,) = tensors(op, 1)
    distinct_axes(ints(op, "dimensions"), len(dims(x)))
    return x


def _slice(op: Node) -> Type:
    (x,) = tensors(op, 1)
    if is_hlo(op.instr):
        needed(op, "slice")
        ranges = re.findall(r"\[(-?\d+):(-?\d+):?(-?\d*)\]", op.attrs["slice"])
        columns = [[int(entry[column] or 1) for entry in ranges] for column in range(3)]
    else:
        columns = [ints(op, key) for key in ("start_indices", "limit_indices", "strides")]
    rows = per_axis(x, *columns)
    for size, start, stop, step in rows:
        inside = 0 <= start <= stop and step > 0 and (size is None or stop <= size)
        require(inside, f"[{start}:{stop}:{step}] is not inside an axis of size {size}")
    return Tensor(x.dtype, tuple(len(range(*row[1:])) for row in rows))


def _dynamic_slice(op: Node) -> Type:
    x, *starts = tensors(op)
    sizes = ints(op, "dynamic_slice_sizes" if is_hlo(op.instr) else "slice_sizes")
    for size, wanted, start in per_axis(x, sizes, starts):
        require(start.shape == () and start.kind in _INTEGER, f"a start index is {start}, not an integer scalar")
        require(size is None or 0 <= wanted <= size, f"a slice of {show(sizes)} is not inside {x}")
    return Tensor(x.dtype, tuple(sizes))


def _dynamic_update_slice(op: Node) -> Type:
    x, *others = tensors(op)
    require(others, "it takes an operand, an update and start indices")
    same_dtype([x, others[0]])
    for size, update, _ in per_axis(x, dims(others[0]), others[1:]):
        require(size is None or update is None or update <= size, f"the update {others[0]} is not inside {x}")
    return x


def _pad(op: Node) -> Type:
    x, value = tensors(op, 2)
    same([Tensor(x.dtype), value])
    if is_hlo(op.instr):
        needed(op, "padding")
        entries = re.findall(r"(-?\d+)_(-?\d+)_?(\d*)", op.attrs["padding"])
        columns = [[int(entry[column] or 0) for entry in entries] for column in range(3)]
    else:
        columns = [ints(op, key) for key in ("edge_padding_low", "edge_padding_high", "interior_padding")]
    shape = tuple(padded(*row) for row in per_axis(x, *columns))
    require(all(size is None or size >= 0 for size in shape), f"the padding removes more than all of {x}")
    return Tensor(x.dtype, shape)


def _gather(op: Node) -> Type:
    x, indices = tensors(op, 2)
    numbers = needed(op, "dimension_numbers")
    dropped = [*numbers.get("collapsed_slice_dims", []), *numbers.get("operand_batching_dims", [])]
    sizes = [row[1] for row in per_axis(x, ints(op, "slice_sizes"))]
    shape = [size for axis, size in enumerate(dims(indices)) if axis != numbers.get("index_vector_dim", 0)]
    for axis, size in zip(numbers.get("offset_dims", []), (s for a, s in enumerate(sizes) if a not in dropped)):
        shape.insert(axis, size)
    return Tensor(x.dtype, tuple(shape))


def _tuple_element(op: Node) -> Type:
    require(len(op.operands) == 1, "it takes one operand")
    whole, index = op.operands[0].type, needed(op, "index")
    if not isinstance(whole, Tuple) or not 0 <= index < len(whole.elements):
        raise IllTyped(f"{whole} is not a tuple with an element {index}")
    return whole.elements[index]


def _copy(op: Node) -> Type:
    require(len(op.operands) == 1, "it takes one operand")
    return op.operands[0].type


def _dimension_size(op: Node) -> Type:
    distinct_axes(ints(op, "dimension", "dimensions"), len(dims(tensors(op, 1)[0])))
    return Tensor("s32")


def _constant_like(op: Node) -> Type:
    needed(op, "value")
    return same_shape(asked(op).dtype or tensors(op, 1)[0].dtype, tensors(op, 1))


def _broadcasting(dtype: str, op: Node) -> Type:
    types = tensors(op, 2)
    shapes = [type_.shape for type_ in types]
    if op.attrs.get("broadcast_dimensions") and None not in shapes and len(dims(types[0])) != len(dims(types[1])):
        smaller, larger = sorted(map(dims, types), key=len)
        placed = dict(zip(ints(op, "broadcast_dimensions"), smaller))
        shapes = [larger, tuple(placed.get(axis, 1) for axis in range(len(larger)))]
    element = same_dtype(types)
    return Tensor(dtype or element, broadcast_shapes(shapes))


def _broadcast_select(op: Node) -> Type:
    types = tensors(op, 3)
    return Tensor(same_dtype(types[1:]), broadcast_shapes([type_.shape for type_ in types]))


def _top_k(op: Node) -> Sequence[Type]:
    (x,), k = tensors(op, 1), needed(op, "k")
    require(dims(x) and 0 <= k <= (dims(x)[-1] or k), f"the last axis of {x} does not have {k} elements")
    return [Tensor(dtype, (*dims(x)[:-1], k)) for dtype in (x.dtype, "s32")]


_ELEMENTWISE_RULES: dict[str, Rule] = {
    **{op: partial(_same_type, *signature) for signature, ops in _SAME_TYPE.items() for op in ops.split()},
    **dict.fromkeys(("abs", "real", "imag"), _real_part),
    "clamp": _clamp,
    "compare": _compare,
    "is-finite": lambda op: same_shape("pred", tensors(op, 1)),
    "select": _select,
}
ELEMENTWISE = frozenset(_ELEMENTWISE_RULES)

RULES: dict[str, Rule] = {
    **_ELEMENTWISE_RULES,
    "broadcast": _broadcast,
    "concatenate": _concatenate,
    "convert": _convert,
    "copy": _copy,
    "dot": contractions.dot,
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update_slice,
    "get-dimension-size": _dimension_size,
    "get-tuple-element": _tuple_element,
    "iota": _iota,
    "pad": _pad,
    "reduce": contractions.reduce,
    "reshape": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "transpose": _transpose,
    "tuple": lambda op: Tuple(tuple(operand.type for operand in op.operands)),
    # HLO spells the attributes of these in its own way, so there a pattern gives the result type.
    **dict.fromkeys(("stablehlo.convolution", "mhlo.convolution"), contractions.convolution),
    **dict.fromkeys(("stablehlo.gather", "mhlo.gather"), _gather),
    **dict.fromkeys(("stablehlo.reduce_window", "mhlo.reduce_window"), contractions.reduce_window),
    **{f"chlo.{op}": partial(_same_type, 1, _NUMBER) for op in _CHLO_UNARY.split()},
    **{f"chlo.broadcast_{op}": partial(_broadcasting, "") for op in _CHLO_BINARY.split()},
    "chlo.broadcast_compare": partial(_broadcasting, "pred"),
    "chlo.broadcast_select": _broadcast_select,
    "chlo.constant_like": _constant_like,
    "chlo.top_k": _top_k,
}
