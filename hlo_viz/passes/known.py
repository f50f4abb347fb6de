"""Reads the small integer tensors that stand for shapes and axes, as far as constants and static sizes fix them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hlo_viz.ir.node import Node
from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Ref
from hlo_viz.ir.types import Tensor
from hlo_viz.rewrite.inference.shapes import ints

MOST_ELEMENTS = 1024
_DEEPEST = 48


def is_shape_like(node: Node) -> bool:
    type_ = node.type
    is_integer = isinstance(type_, Tensor) and type_.kind in ("signed", "unsigned", "bool")
    return is_integer and type_.is_static and (type_.size or 0) <= MOST_ELEMENTS  # type: ignore[union-attr]


def known(node: Node) -> list[int | None] | None:
    """The elements, flat, with None for each that is unknown; or None if this is no small integer tensor."""
    return _elements(node, {}, _DEEPEST).reshape(-1).tolist() if is_shape_like(node) else None


def _elements(node: Node, seen: dict[Ref, np.ndarray], depth: int) -> np.ndarray:
    """An array of Python's ints and None, on which numpy's own data movement works."""
    if node.ref not in seen:
        shape = node.type.max_shape if isinstance(node.type, Tensor) else None
        rule = _RULES.get(opcode(node.op))
        result = None
        if opcode(node.op) == "get-dimension-size":
            result = _dimension_size(node)
        elif rule and depth and all(map(is_shape_like, node.operands)):
            result = rule(node, *(_elements(operand, seen, depth - 1) for operand in node.operands))
        seen[node.ref] = np.broadcast_to(np.asarray(result, object), shape or ())
    return seen[node.ref]


def _dimension_size(op: Node) -> int | None:
    type_ = op.operands[0].type
    return type_.shape[op.attr("dimension")] if isinstance(type_, Tensor) and type_.shape else None


def _shape(op: Node) -> tuple[int, ...]:
    return (op.type.max_shape if isinstance(op.type, Tensor) else None) or ()


def _slice(op: Node, x: np.ndarray) -> Any:
    return x[tuple(map(slice, *(ints(op, key) for key in ("start_indices", "limit_indices", "strides"))))]


def _convert(op: Node, x: np.ndarray) -> Any:
    source, target = (type_.numpy_dtype for type_ in (op.operands[0].type, op.type) if isinstance(type_, Tensor))
    return _elementwise(lambda value: np.array(value).astype(source).astype(target).item(), op, x)


def _elementwise(function: Callable[..., Any], op: Node, *operands: np.ndarray) -> Any:
    return np.frompyfunc(lambda *values: None if None in values else function(*values), len(operands), 1)(*operands)


def _divide(a: int, b: int) -> int | None:
    """Rounds towards zero, as XLA does."""
    return None if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "add": operator.add,
    "divide": _divide,
    "maximum": max,
    "minimum": min,
    "multiply": operator.mul,
    "select": lambda condition, a, b: a if condition else b,
    "subtract": operator.sub,
}
_RULES: dict[str, Callable[..., Any]] = {
    **{op: partial(_elementwise, function) for op, function in _ARITHMETIC.items()},
    "broadcast": lambda op, x: x.reshape(-1)[0] if x.size == 1 else None,
    "compare": lambda op, *xs: _elementwise(getattr(operator, op.attr("comparison_direction").lower()), op, *xs),
    "concatenate": lambda op, *xs: np.concatenate(xs, op.attr("dimension")),
    "constant": lambda op: op.constant,
    "convert": _convert,
    "reshape": lambda op, x: x.reshape(_shape(op)),
    "slice": _slice,
}
