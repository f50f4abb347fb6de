"""Collects the HLO instructions that take the place of one library call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.ir.program import NO_ATTRS, Body, Instr, Program, Ref
from hlo_viz.ir.syntax.hlo_attributes import encode_literal
from hlo_viz.ir.types import Tensor, Tuple, Type, leaves, without_layout


class Unsupported(Exception):
    """The call has operands or settings whose meaning is not known here."""


class Array(NamedTuple):
    ref: Ref
    dtype: str
    shape: tuple[int, ...]


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def braces(numbers: Sequence[Any]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"


class StandIn:
    def __init__(self, program: Program, call: Instr, fresh: Callable[[str], str]) -> None:
        self.call, self.fresh = call, fresh
        self.operand_types = [_static(program.type_of(ref)) for ref in call.operands]
        self.result_types = [_static(leaf) for leaf in leaves(call.type)]
        require(self.result_types and self.operand_types)
        self.operands = [_value(ref, type_) for ref, type_ in zip(call.operands, self.operand_types)]
        self.result = _value(Ref(call.name), self.result_types[0])
        """The type of the call's first result. Its `ref` is not usable."""
        self.bodies: list[Body] = []
        self._instrs: list[Instr] = []

    def emit(
        self, op: str, operands: Sequence[Array], type_: Type, attrs: Mapping[str, str], bodies: tuple[str, ...] = ()
    ) -> Ref:
        call, refs = self.call, tuple(each.ref for each in operands)
        name = self.fresh(f"{call.name}.{op}")
        self._instrs.append(Instr("hlo", name, op, refs, (type_,), attrs, bodies, call.source, call.scope))
        return Ref(name)

    def op(
        self, op: str, operands: Sequence[Array], dtype: str, shape: Sequence[int], attrs: Mapping[str, str] = NO_ATTRS
    ) -> Array:
        return Array(self.emit(op, operands, Tensor(dtype, tuple(shape)), attrs), dtype, tuple(shape))

    def elementwise(self, op: str, first: Array, *others: Array | complex) -> Array:
        """An op whose result has its first operand's type. A number stands for an array that is filled with it."""
        operands = [each if isinstance(each, Array) else self.filled(each, first) for each in others]
        require(all(each[1:] == first[1:] for each in operands))
        return self.op(op, [first, *operands], first.dtype, first.shape)

    def scaled(self, value: Array, factor: complex) -> Array:
        return value if factor == 1 else self.elementwise("multiply", value, factor)

    def converted(self, value: Array, dtype: str) -> Array:
        return value if value.dtype == dtype else self.op("convert", [value], dtype, value.shape)

    def constant(self, number: complex, dtype: str) -> Array:
        scalar = Tensor(dtype, ())
        text = encode_literal(np.array(number if scalar.kind == "complex" else number.real, scalar.numpy_dtype))
        return self.op("constant", [], dtype, (), {"value": text})

    def filled(self, number: complex, like: Array) -> Array:
        return self.broadcast(self.constant(number, like.dtype), like.shape, [])

    def padded(self, value: Array, shape: Sequence[int]) -> Array:
        """The value with zeros at the end of each dimension, up to that shape."""
        missing = [wanted - size for wanted, size in zip(shape, value.shape, strict=True)]
        require(all(count >= 0 for count in missing))
        if not any(missing):
            return value
        attrs = {"padding": "x".join(f"0_{count}" for count in missing)}
        return self.op("pad", [value, self.constant(0, value.dtype)], value.dtype, shape, attrs)

    def broadcast(self, value: Array, shape: tuple[int, ...], dimensions: Sequence[int]) -> Array:
        require(list(value.shape) == [shape[axis] for axis in dimensions])
        return self.op("broadcast", [value], value.dtype, shape, {"dimensions": braces(dimensions)})

    def element(self, whole: Ref, index: int, type_: Tensor) -> Array:
        ref = self.emit("get-tuple-element", [Array(whole, "", ())], without_layout(type_), {"index": str(index)})
        return _value(ref, type_)

    def finish(self, results: Sequence[Array]) -> list[Instr]:
        """All the instructions. The last has the call's name, and zeros for the scratch memory after its results."""
        declared = [_value(self.result.ref, type_) for type_ in self.result_types]
        require(len(results) <= len(declared) <= len(results) + 1)
        require(all(result.shape == type_.shape for result, type_ in zip(results, declared)))
        results = [self.converted(result, type_.dtype) for result, type_ in zip(results, declared)]
        results += [self.filled(0, scratch) for scratch in declared[len(results) :]]
        if isinstance(self.call.type, Tuple):
            self.emit("tuple", results, without_layout(self.call.type), NO_ATTRS)
        return [*self._instrs[:-1], self._instrs[-1]._replace(name=self.call.name)]


def accumulator(dtype: str) -> str:
    """The type in which the libraries compute a result of this type, before they round it once."""
    return "f32" if dtype in ("f16", "bf16") else dtype


def _static(type_: Type) -> Tensor:
    if not (isinstance(type_, Tensor) and type_.is_static and type_.kind != "opaque"):
        raise Unsupported
    return type_


def _value(ref: Ref, type_: Tensor) -> Array:
    return Array(ref, type_.dtype, type_.max_shape or ())
