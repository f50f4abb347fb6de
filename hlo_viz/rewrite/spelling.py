"""Turns the plain Python values that a pattern passes into each dialect's own spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import InvalidRewrite
from hlo_viz.ir.dialects import dialect_of
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Syntax
from hlo_viz.ir.syntax import hlo_attributes, mlir_attributes
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type, element_name
from hlo_viz.ops.attributes import DIMENSION, ENUMS
from hlo_viz.ops.definition import Op, Trait

_ANY_TYPE = Tensor("", None)
_MLIR_INTEGER = re.compile(r"(u?)i(\d+)")
_PYTHON_DTYPES = {"b": "pred", "i": "s32", "u": "u64", "f": "f32", "c": "c64"}
_ALREADY_MLIR = re.compile(r'["#\[{@]|dense(_resource)?<|array<|(true|false|unit)$|-?\d\S* : \w+$')
_DOT_FIELDS = [f"{side}_{role}_dimensions" for role in ("batching", "contracting") for side in ("lhs", "rhs")]


class Written(str):
    """An attribute's text, to be copied as it is."""


def takes_elements(row: Op, dialect: str) -> bool:
    """Whether a bare integer among an op's operands is an element, like the others, and not an axis or a size."""
    takes_a_filler = row.opcode in ("pad", "reduce", "reduce-window")
    return takes_a_filler or row.has(Trait.BROADCASTING) or dialect in ("chlo", "arith")


def follows_operand(row: Op, value: Any, operand: Tensor) -> bool:
    """Whether an array operand is converted to another operand's element type. Booleans are never involved."""
    is_arithmetic = row.has(Trait.ELEMENTWISE, Trait.BROADCASTING)
    return is_arithmetic and operand.kind not in ("bool", "opaque") and np.asarray(value).dtype.kind != "b"


def filled(value: Any, type_: Type = _ANY_TYPE) -> np.ndarray:
    """Converts a value to an array, with the element type and the shape of `type_` if those are given."""
    if not isinstance(type_, Tensor) or (type_.shape is not None and type_.max_shape is None):
        raise InvalidRewrite(f"a constant cannot have the type {type_}; b.constant_like(x, value) takes any shape")
    elements = array(value, type_.dtype or None)
    try:
        return elements if type_.max_shape is None else np.broadcast_to(elements, type_.max_shape)
    except ValueError:
        raise InvalidRewrite(f"{Tensor.of(elements)} does not fill the shape {list(type_.max_shape or ())}") from None


def array(value: Any, dtype: Any = None) -> np.ndarray:
    given = np.asarray(value)
    is_numpy = hasattr(value, "dtype")
    if given.dtype.kind in "OSU":
        raise InvalidRewrite(f"{value!r:.60} is neither a node nor numbers; pass attributes by keyword")
    if dtype is None and is_numpy:
        return given
    if dtype is None:
        dtype = "s32" if given.size == 0 else _PYTHON_DTYPES[given.dtype.kind]
    wanted = NUMPY_DTYPES[_element(dtype)]
    with np.errstate(all="ignore"):
        cast = given.astype(wanted, copy=False)
    if wanted.kind in "biu" and not np.array_equal(cast, given):
        raise InvalidRewrite(f"{value!r:.60} does not fit the element type {_element(dtype)}")
    return cast


def asked_types(
    types: Type | Sequence[Type] | None, shape: Sequence[int | None] | None, dtype: Any
) -> tuple[Type, ...]:
    """The result types that the pattern gave. An element type that it did not give is empty."""
    if types is not None:
        listed = tuple(types) if isinstance(types, list | tuple) else (types,)
        if not all(isinstance(type_, Type) for type_ in listed):
            raise InvalidRewrite(f"{types!r:.60} is not a type; pass a node's .type, or shape= and dtype=")
        return listed  # type: ignore[return-value]
    if shape is None and dtype is None:
        return ()
    sizes = None if shape is None else tuple(None if size in (None, -1) else int(size or 0) for size in shape)
    if any(size is not None and size < 0 for size in sizes or ()):
        raise InvalidRewrite(f"the shape {list(shape or ())} has a negative size")
    return (Tensor("" if dtype is None else _element(dtype), sizes),)


def attributes(op: str, syntax: Syntax, operands: Sequence[Node], given: Mapping[str, Any]) -> dict[str, str]:
    """The text of each attribute. HLO's name for an attribute is accepted in MLIR, and the other way round."""
    row = ops.named(op, syntax)
    keys = {name: each.key(syntax) for each in row.attributes if each.hlo_name for name in (each.name, each.hlo_name)}
    values = {**row.defaults, **given}
    if row.opcode != "slice":  # HLO's one attribute stands for three of MLIR's.
        values = {keys.get(key, key): value for key, value in values.items()}
    values = {key: value for key, value in values.items() if value is not None}
    if op in _ADJUSTMENTS:
        _ADJUSTMENTS[op](values, operands)
    if DIMENSION in row.attributes and not isinstance(axis := values.get(DIMENSION.key(syntax), ""), str):
        axes = np.ravel(axis).tolist()
        values[DIMENSION.key(syntax)] = axes[0] if syntax == "mlir" and len(axes) == 1 else axes
    return {key: _spell(row, dialect_of(op, syntax), key, value) for key, value in sorted(values.items())}


def _element(dtype: Any) -> str:
    """HLO's name for an element type that is given in HLO's, MLIR's or numpy's way. `i8` is MLIR's, of 8 bits."""
    if isinstance(dtype, str):
        if integer := _MLIR_INTEGER.fullmatch(dtype):
            dtype = "pred" if dtype == "i1" else (integer[1] or "s") + integer[2]
        if dtype in NUMPY_DTYPES or dtype.startswith("!"):
            return dtype
    try:
        return element_name(dtype)
    except (TypeError, ValueError):
        raise InvalidRewrite(
            f'{dtype!r:.60} is not an element type, such as "f32"; a whole type goes in type='
        ) from None


def _spell(row: Op, dialect: str, key: str, value: Any) -> str:
    if isinstance(value, Written) or (isinstance(value, str) and (dialect == "hlo" or _ALREADY_MLIR.match(value))):
        return str(value)
    if dialect == "hlo":
        return hlo_attributes.encode(value)
    if isinstance(value, np.integer) and key != "value":
        value = int(value)
    is_list = isinstance(value, list | tuple | range)
    if dialect in ("tf", "tfl"):
        if is_list:
            return f"[{', '.join(_spell(row, 'tf', key, item) for item in value)}]"
        return mlir_attributes.encode(np.int32(value) if dialect == "tfl" and type(value) is int else value)
    if key in ENUMS and isinstance(value, str):
        return f"#{dialect}<{ENUMS[key]} {value}>"
    if row.dimension_numbers and key.endswith("dimension_numbers") and isinstance(value, Mapping):
        fields = (f"{field}={np.asarray(entry).tolist()}" for field, entry in value.items() if np.size(entry))
        return f"#{dialect}.{row.dimension_numbers}<{', '.join(fields).replace('=', ' = ')}>"
    if is_list and (dialect == "mhlo" or key == "padding"):
        return mlir_attributes.encode(np.array(value, np.int64))
    return mlir_attributes.encode(value)


def _count_values(values: dict[str, Any], operands: Sequence[Node]) -> None:
    values["values_count"] = len(operands)


def _type_the_value(values: dict[str, Any], operands: Sequence[Node]) -> None:
    if operands and isinstance(operands[0].type, Tensor) and not isinstance(values.get("value", ""), str):
        values["value"] = array(values["value"], operands[0].type.dtype)[()]


def _gather_dot_dimensions(values: dict[str, Any], operands: Sequence[Node]) -> None:
    fields = {field: values.pop(field) for field in _DOT_FIELDS if field in values}
    values.setdefault("dot_dimension_numbers", fields)


def _default_strides(values: dict[str, Any], operands: Sequence[Node]) -> None:
    if not isinstance(values.get("start_indices", ""), str):
        values.setdefault("strides", [1] * len(values["start_indices"]))


def _spell_hlo_slice(values: dict[str, Any], operands: Sequence[Node]) -> None:
    _default_strides(values, operands)
    if {"start_indices", "limit_indices"} <= values.keys():
        ranges = zip(values.pop("start_indices"), values.pop("limit_indices"), values.pop("strides"))
        values["slice"] = "{" + ", ".join(f"[{start}:{stop}:{step}]" for start, stop, step in ranges) + "}"


def _type_the_index(values: dict[str, Any], operands: Sequence[Node]) -> None:
    if type(values.get("index")) is int:
        values["index"] = Written(f"{values['index']} : i32")


_ADJUSTMENTS = {
    "chlo.constant_like": _type_the_value,
    "slice": _spell_hlo_slice,
    "stablehlo.dot_general": _gather_dot_dimensions,
    "stablehlo.get_tuple_element": _type_the_index,
    "stablehlo.slice": _default_strides,
    "tfl.pack": _count_values,
}
