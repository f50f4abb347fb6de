"""Sizes as numbers that lowerings can calculate with, whether they are known now or only when the program runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hlo_viz.ir.node import Node
from hlo_viz.ops.type_rules.checks import Shape
from hlo_viz.rewrite import Builder
from hlo_viz.tensorflow.preconditions import ranked_shape, static_shape, tensor
from hlo_viz.tensorflow.shape_values import known

_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


@dataclass(frozen=True)
class Runtime:
    """A size that is known only at run time, as an s32 scalar. Python's arithmetic on it builds ops."""

    b: Builder
    node: Node

    def combine(self, op: str, other: Dim) -> Dim:
        if other == _NEUTRAL.get(op):
            return self
        return Runtime(self.b, self.b.op(f"stablehlo.{op}", [self.node, scalar(self.b, other)]))

    def __add__(self, other: Dim) -> Dim:
        return self.combine("add", other)

    def __sub__(self, other: Dim) -> Dim:
        return self.combine("subtract", other)

    def __rsub__(self, other: Dim) -> Dim:
        return Runtime(self.b, scalar(self.b, other)) - self

    def __mul__(self, other: Dim) -> Dim:
        return self.combine("multiply", other)

    def __floordiv__(self, other: Dim) -> Dim:
        return self.combine("divide", other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return Runtime(self.b, scalar(self.b, other)) // self

    __radd__ = __add__
    __rmul__ = __mul__


Dim = int | Runtime


def larger(x: Dim, y: Dim) -> Dim:
    if isinstance(x, Runtime):
        return x.combine("maximum", y)
    return y.combine("maximum", x) if isinstance(y, Runtime) else max(x, y)


def smaller(x: Dim, y: Dim) -> Dim:
    if isinstance(x, Runtime):
        return x.combine("minimum", y)
    return y.combine("minimum", x) if isinstance(y, Runtime) else min(x, y)


def if_below(b: Builder, x: Dim, limit: int, then: Dim, otherwise: Dim) -> Dim:
    """`then if x < limit else otherwise`."""
    if isinstance(x, int):
        return then if x < limit else otherwise
    below = b.stablehlo.compare(x.node, limit, comparison_direction="LT")
    return Runtime(b, b.stablehlo.select(below, scalar(b, then), scalar(b, otherwise)))


def product(dims: Sequence[Dim]) -> Dim:
    result: Dim = math.prod(dim for dim in dims if isinstance(dim, int))
    for dim in dims:
        if isinstance(dim, Runtime):
            result = dim * result
    return result


def sizes(b: Builder, x: Node) -> list[Dim]:
    return [
        Runtime(b, b.stablehlo.get_dimension_size(x, dimension=axis)) if size is None else size
        for axis, size in enumerate(ranked_shape(x))
    ]


def entries(b: Builder, vector: Node, role: str) -> list[Dim]:
    """The elements of an integer operand, flat."""
    count = math.prod(static_shape(vector, role))
    values = known(vector) or [None] * count
    if None in values:
        vector = vector if tensor(vector).dtype == "s32" else b.stablehlo.convert(vector, dtype="s32")
        vector = vector if tensor(vector).rank == 1 else b.stablehlo.reshape(vector, shape=[count])

    def element(index: int) -> Runtime:
        one = b.stablehlo.slice(vector, start_indices=[index], limit_indices=[index + 1])
        return Runtime(b, b.stablehlo.reshape(one, shape=[]))

    return [element(index) if value is None else value for index, value in enumerate(values)]


def scalar(b: Builder, dim: Dim) -> Node:
    return dim.node if isinstance(dim, Runtime) else b.constant(dim, "s32")


def vector(b: Builder, dims: Sequence[Dim], dtype: str = "s32") -> Node:
    if is_static(dims):
        return b.constant(np.array(dims, np.int64), dtype)
    parts = [b.constant([dim]) if isinstance(dim, int) else b.stablehlo.reshape(dim.node, shape=[1]) for dim in dims]
    joined = parts[0] if len(parts) == 1 else b.stablehlo.concatenate(parts, dimension=0)
    return joined if dtype == "s32" else b.stablehlo.convert(joined, dtype=dtype)


def is_static(dims: Sequence[Dim]) -> bool:
    return not any(isinstance(dim, Runtime) for dim in dims)


def as_shape(dims: Sequence[Dim]) -> Shape:
    return tuple(None if isinstance(dim, Runtime) else dim for dim in dims)


def declared(op: Node, dims: Sequence[Dim]) -> list[Dim]:
    """`dims`, with each unknown one replaced by the size that the op's result type gives it, if any."""
    shape = tensor(op).shape
    if shape is None or len(shape) != len(dims):
        return list(dims)
    return [size if isinstance(dim, Runtime) and size is not None else dim for dim, size in zip(dims, shape)]
