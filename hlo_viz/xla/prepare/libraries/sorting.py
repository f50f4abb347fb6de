"""What CUB's radix sort and XLA's kernel for the top k compute."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.ir.program import Body, Ref
from hlo_viz.ir.types import Tensor, Tuple, without_layout
from hlo_viz.ops import libraries
from hlo_viz.xla.prepare.libraries.stand_in import Array, StandIn, braces, require


def radix_sort(e: StandIn) -> list[Array]:
    """A stable sort along the last dimension, of keys and of any values that go with them."""
    require(e.result.shape)
    # CUB orders floats by their bits, except that the two zeros are equal. Adding 0 makes them the same.
    is_float = e.operand_types[0].kind == "float"
    keys = e.elementwise("add", e.operands[0], 0) if is_float else e.operands[0]
    operands = [keys, *e.operands]
    types = [Tensor(each.dtype, each.shape) for each in operands]
    comparison = {"direction": "GT" if libraries.settings(e.call).get("descending") else "LT"}
    comparator = _comparator(e, operands, comparison | ({"type": "TOTALORDER"} if is_float else {}))
    attrs = {"dimensions": braces([len(keys.shape) - 1]), "is_stable": "true"}
    ordered = e.emit("sort", operands, Tuple(tuple(types)), attrs, (comparator,))
    return [e.element(ordered, index, types[index]) for index in range(1, len(types))]


def top_k(e: StandIn) -> list[Array]:
    require(len(e.operands) == 1 and len(e.result_types) >= 2 and e.result.shape)
    types = e.result_types[:2]
    attrs = {"k": str(e.result.shape[-1]), "largest": "true"}
    found = e.emit("topk", e.operands, without_layout(Tuple(tuple(types))), attrs)
    return [e.element(found, index, type_) for index, type_ in enumerate(types)]


def _comparator(e: StandIn, operands: list[Array], attrs: dict[str, str]) -> str:
    """Adds the body that compares the first operand's elements, and returns its name."""
    dtypes = [each.dtype for each in operands for _ in range(2)]
    params = [ops.new_parameter("hlo", e.fresh("element"), Tensor(dtype, ()), i) for i, dtype in enumerate(dtypes)]
    names = tuple(param.name for param in params)
    root = ops.new("hlo", e.fresh("is_first"), "compare", tuple(map(Ref, names[:2])), Tensor("pred", ()), attrs)
    e.bodies.append(Body(e.fresh("radix_order"), (*params, root), names, root.name))
    return e.bodies[-1].name
