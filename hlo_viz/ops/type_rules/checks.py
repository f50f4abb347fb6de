"""The building blocks of typing rules, which compare, merge and broadcast types whose sizes may be unknown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any

from hlo_viz.errors import IllTyped
from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Tensor, Tuple, Type, is_quantized_type
from hlo_viz.ops.attributes import Attribute
from hlo_viz.prose import counted

Size = int | None
Shape = tuple[Size, ...]


class Unranked(Exception):
    """Raised when a rule needs a rank that is unknown. The result is then unranked too."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise IllTyped(message)


def meet(a: Type, b: Type) -> Type:
    """Merges what two types know, and raises IllTyped if they conflict. An empty element type matches any other."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return meet_tensors(a, b)
    if isinstance(a, Tuple) and isinstance(b, Tuple) and len(a.elements) == len(b.elements):
        return Tuple(tuple(map(meet, a.elements, b.elements)))
    if a != b:
        raise IllTyped(f"{a} and {b} are different types")
    return a


def meet_tensors(a: Tensor, b: Tensor) -> Tensor:
    # Each quantized tensor has a scale of its own, which no rule can infer.
    both_quantized = is_quantized_type(a) and is_quantized_type(b)
    if a.dtype != b.dtype and a.dtype and b.dtype and not both_quantized:
        raise IllTyped(f"{a} and {b} have different element types")
    if a.shape is None or b.shape is None or a.shape == b.shape:
        known = b if a.shape is None else a
        return Tensor(a.dtype or b.dtype, known.shape, known.bounds or b.bounds)
    if len(a.shape) != len(b.shape) or not all(map(agree, a.shape, b.shape)):
        raise IllTyped(f"{a} and {b} have different shapes")
    shape = tuple(y if x is None else x for x, y in zip(a.shape, b.shape))
    bounds = tuple(bound if size is None else None for size, bound in zip(shape, a.bounds or b.bounds))
    return Tensor(a.dtype or b.dtype, shape, bounds if any(bounds) else ())


def agree(a: Size, b: Size) -> bool:
    return a is None or b is None or a == b


def same(types: Sequence[Tensor]) -> Tensor:
    return reduce(meet_tensors, types, types[0])


def same_shape(dtype: str, types: Sequence[Tensor]) -> Tensor:
    try:
        return same([Tensor(dtype, type_.shape, type_.bounds) for type_ in types])
    except IllTyped:
        raise IllTyped(f"{' and '.join(map(str, types))} have different shapes") from None


def same_dtype(types: Sequence[Tensor]) -> str:
    for other in types[1:]:
        if types[0].dtype != other.dtype and "opaque" not in (types[0].kind, other.kind):
            raise IllTyped(f"{types[0]} and {other} have different element types")
    return types[0].dtype


def broadcast_shapes(shapes: Sequence[Shape | None]) -> Shape | None:
    """Applies numpy's rule. An unknown size that meets a known size other than 1 is assumed to fit it."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    result: list[Size] = []
    for sizes in zip_longest(*map(reversed, known), fillvalue=1):
        fixed = {size for size in sizes if size not in (None, 1)}
        if len(fixed) > 1:
            raise IllTyped(f"the shapes {' and '.join(map(show, known))} do not broadcast")
        result.append(fixed.pop() if fixed else None if None in sizes else 1)
    return tuple(reversed(result))


def show(shape: Sequence[Size]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def product(sizes: Sequence[Size]) -> Size:
    return None if None in sizes else math.prod(size for size in sizes if size is not None)


def total(sizes: Sequence[Size]) -> Size:
    return None if None in sizes else sum(size for size in sizes if size is not None)


def reshaped(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The type of `x` in another shape. If one size is unknown, it is worked out from the number of elements."""
    count = None if x.shape is None else product(x.shape)
    rest = product([size for size in shape if size is not None]) or 0
    if count is not None and list(shape).count(None) == 1 and rest:
        shape = [count // rest if size is None else size for size in shape]
    if not agree(count, product(shape)):
        raise IllTyped(f"{x} has {count} elements and cannot be reshaped to {show(shape)}, which has {product(shape)}")
    return Tensor(x.dtype, tuple(shape))


def concatenated(types: Sequence[Tensor], axis: int) -> Tensor:
    dtype = same_dtype(types)
    axis = normal_axis(axis, len(dims(types[0])))
    require(len({len(dims(type_)) for type_ in types}) == 1, f"{' and '.join(map(str, types))} differ in rank")
    try:
        rest = same([Tensor(dtype, spliced(dims(type_), axis, None)) for type_ in types])
    except IllTyped:
        raise IllTyped(f"{' and '.join(map(str, types))} differ outside axis {axis}") from None
    return Tensor(dtype, spliced(dims(rest), axis, total([dims(type_)[axis] for type_ in types])))


def transposed(x: Tensor, permutation: Sequence[int]) -> Tensor:
    require(sorted(permutation) == list(range(len(dims(x)))), f"{permutation} is not a permutation of the axes of {x}")
    return Tensor(x.dtype, tuple(dims(x)[axis] for axis in permutation))


def spliced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """`items` with the one at `axis` replaced by any number of others."""
    return (*items[:axis], *new, *items[axis + 1 :])


def normal_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def dims(type_: Tensor) -> Shape:
    if type_.shape is None:
        raise Unranked
    return type_.shape


def tensors(op: Node, count: int | None = None) -> list[Tensor]:
    """The operands' types, which must be arrays: `count` of them, or at least one."""
    types = [operand.type for operand in op.operands]
    if not types or count not in (None, len(types)):
        raise IllTyped(f"it takes {counted(count, 'operand') if count else 'some operands'}, not {len(types)}")
    arrays = [type_ for type_ in types if isinstance(type_, Tensor)]
    require(len(arrays) == len(types), "its operands must be arrays")
    return arrays


def needed(op: Node, attribute: Attribute | str) -> Any:
    """The value of an attribute that the op must have."""
    key = attribute if isinstance(attribute, str) else attribute.key(op.syntax)
    require(key in op.attrs, f"it needs the attribute {key}=")
    return op.attr(key) if isinstance(attribute, str) else attribute.of(op.instr)


def asked(op: Node) -> Tensor:
    """The result type that the op was given. Its element type is empty, and its shape None, if they were not given."""
    type_ = op.instr.types[0] if op.instr.types else None
    return type_ if isinstance(type_, Tensor) else Tensor("", None)


def asked_shape(op: Node) -> Shape:
    shape = asked(op).shape
    if shape is None:
        raise IllTyped("its shape cannot be inferred; pass shape=")
    return shape


def distinct_axes(axes: list[int], rank: int) -> list[int]:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(valid, f"{axes} are not distinct axes from 0 to {rank - 1}")
    return axes


def per_axis(x: Tensor, *columns: Sequence[Any]) -> list[tuple[Any, ...]]:
    require(all(len(column) == len(dims(x)) for column in columns), f"it needs one entry for each axis of {x}")
    return list(zip(dims(x), *columns))


def padded(size: Size, low: int, high: int, interior: int) -> Size:
    return None if size is None else low + high + size + max(size - 1, 0) * interior
