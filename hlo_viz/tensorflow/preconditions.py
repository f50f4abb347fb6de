"""What built-in patterns need to know of an operand. Each function returns the answer, or raises a Decline."""

from __future__ import annotations

from hlo_viz.ir.node import Node
from hlo_viz.ir.types import Opaque, Tensor, is_quantized_type
from hlo_viz.ops.type_rules.checks import Shape
from hlo_viz.rewrite import Decline
from hlo_viz.tensorflow.shape_values import known


def tensor(node: Node) -> Tensor:
    if not isinstance(node.type, Tensor):
        raise Decline(f"{node.name} has type {node.type}, which is not an array")
    return node.type


def ranked_shape(node: Node, role: str = "input") -> Shape:
    shape = tensor(node).shape
    if shape is None:
        raise Decline(f"the {role} is {node.type}, and this rewrite needs to know its rank")
    return shape


def rank(node: Node, role: str = "input") -> int:
    return len(ranked_shape(node, role))


def static_shape(node: Node, role: str = "input") -> list[int]:
    if not tensor(node).is_static:
        raise Decline(f"the {role} is {node.type}, and this rewrite needs a static shape")
    return [size for size in ranked_shape(node) if size is not None]


def static_size(node: Node, axis: int, role: str = "input") -> int:
    size = ranked_shape(node, role)[axis]
    if size is None:
        raise Decline(f"the {role} is {node.type}, and this rewrite needs a static size for axis {axis}")
    return size


def constant_ints(node: Node, role: str) -> list[int]:
    """An operand's integers, flat, where they follow from constants and static shapes."""
    values = known(node)
    if values is None or None in values:
        raise Decline(f"the {role} is not a constant: {node.name} is only known when the program runs")
    return [int(value) for value in values if value is not None]


def constant_int(node: Node, role: str) -> int:
    values = constant_ints(node, role)
    if len(values) != 1:
        raise Decline(f"the {role} must be one number, and it is {values}")
    return values[0]


def is_absent(node: Node) -> bool:
    """Whether an optional operand was left out."""
    return node.type == Opaque("none")


def is_quantized(node: Node) -> bool:
    """Whether an op takes or gives quantized elements."""
    types = (*node.instr.types, *(operand.type for operand in node.operands))
    return any(map(is_quantized_type, types))
