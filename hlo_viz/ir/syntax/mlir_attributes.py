"""MLIR attributes and constants, between their text and Python values."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.syntax.mlir_lexis import (
    STRING,
    quote,
    read_entries,
    read_numbers,
    split,
    unquote,
    write_entries,
    write_numbers,
)
from hlo_viz.ir.syntax.mlir_types import read_element, read_type, write_element, write_type
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type

_NUMBER = r"-?(?:0x[0-9A-Fa-f]+|\d+\.?\d*(?:[eE][-+]?\d+)?)"
_SCALAR = re.compile(rf"({_NUMBER}|true|false)(?:\s*:\s*(\w+))?")
_DENSE = re.compile(rf'dense<\s*({STRING}|[^<>"]*+)\s*>\s*(?::\s*(.+))?', re.DOTALL)
_ELEMENT = re.compile(r"[^\s\[\](),]+")
_CONVOLUTION_ROLES = (
    ("input", {"b": "batch", "f": "feature"}),
    ("kernel", {"i": "input_feature", "o": "output_feature"}),
    ("output", {"b": "batch", "f": "feature"}),
)
_MOST_SPELLED_OUT = 100
"""As in MLIR, a larger constant is written as its bytes."""


def decode(text: str) -> Any:
    """An attribute as a Python value, or its text if it has none."""
    for pattern, convert in _DECODERS:
        if match := pattern.fullmatch(text):
            try:
                value = convert(match)
            except (HloVizError, ValueError, OverflowError):
                return text
            return text if value is None else value
    return text


def encode(value: Any) -> str:
    """A Python value as an attribute. Python's own ints and floats become i64 and f32."""
    if isinstance(value, np.ndarray):
        return encode_literal(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | bytes):
        return quote(value)
    if isinstance(value, np.complexfloating):
        real, imag = write_numbers(np.array([value.real, value.imag]))
        return f"#complex.number<:f{value.itemsize * 4} {real}, {imag}> : complex<f{value.itemsize * 4}>"
    if isinstance(value, np.generic):
        return f"{write_numbers(np.asarray(value))[0]} : {write_element(Tensor.of(value).dtype)}"
    if isinstance(value, int | float):
        return f"{value} : i64" if isinstance(value, int) else encode(np.float32(value))
    if isinstance(value, Mapping):
        return "{" + write_entries({key: encode(entry) for key, entry in value.items()}) + "}"
    if not isinstance(value, list | tuple | range):
        raise HloVizError(f"a {type(value).__name__} cannot be an attribute; use a number, string, list or array")
    if not all(isinstance(item, int | np.integer | np.bool_) for item in value):
        return f"[{', '.join(map(encode, value))}]"
    if value and all(isinstance(item, bool | np.bool_) for item in value):
        return f"array<i1: {', '.join(map(encode, value))}>"
    return f"array<i64: {', '.join(str(int(item)) for item in value)}>" if value else "array<i64>"


def is_elided(text: str) -> bool:
    """Whether the printer left this constant's elements out."""
    return text.startswith(("dense_resource<", "opaque<"))


def decode_literal(text: str, type_: Type | None = None) -> np.ndarray | None:
    """Returns a constant's read-only array, or None if its elements are not numbers. A splat is a broadcast view."""
    try:
        array = _read_literal(text, type_)
    except (ValueError, OverflowError) as error:
        raise HloVizError(f"the constant {text[:60]} is malformed: {error}") from None
    if array is not None:
        array.flags.writeable = False
    return array


def encode_literal(array: np.ndarray) -> str:
    """Writes an array as `dense<…> : tensor<…>`, keeping every bit."""
    array = np.asarray(array)
    return f"dense<{_write_elements(array)}> : {write_type(Tensor.of(array))}"


def _write_elements(array: np.ndarray) -> str:
    if array.size == 0:
        return ""
    # Skipping the axes that a broadcast made keeps a splat of any size cheap.
    distinct = np.ascontiguousarray(array[tuple(slice(None if stride else 1) for stride in array.strides)]).reshape(-1)
    if distinct.tobytes() == distinct[:1].tobytes() * distinct.size:
        return write_numbers(distinct[:1])[0]
    # MLIR versions differ in how they pack booleans into bytes.
    if array.size > _MOST_SPELLED_OUT and array.dtype != bool:
        return f'"0x{array.tobytes().hex().upper()}"'
    rows = write_numbers(array)
    for size in reversed(array.shape):
        rows = [f"[{', '.join(rows[start : start + size])}]" for start in range(0, len(rows), size)]
    return rows[0]


def _dtype(element: str) -> np.dtype[Any] | None:
    return NUMPY_DTYPES.get("s64" if element == "index" else element.replace("si", "s"))


def _read_literal(text: str, type_: Type | None) -> np.ndarray | None:
    if scalar := _SCALAR.fullmatch(text):
        word = scalar[1]
        dtype = _dtype(read_element(scalar[2] or ("i1" if word[0] in "tf" else "f64" if "." in word else "i64")))
        return None if dtype is None else read_numbers([word], dtype).reshape(())
    dense = _DENSE.fullmatch(text)
    if dense and dense[2]:
        type_ = read_type(re.sub("^vector", "tensor", dense[2]))
    if not dense or not isinstance(type_, Tensor) or (dtype := _dtype(type_.dtype)) is None:
        return None
    shape = type_.max_shape
    if shape is None:
        raise ValueError("its type has no static shape")
    size = math.prod(shape)
    if dense[1].startswith('"'):
        flat = _read_bytes(bytes.fromhex(dense[1][3:-1]), dtype, size)
    elif dtype.kind == "c":
        flat = read_numbers(_ELEMENT.findall(dense[1]), np.finfo(dtype).dtype).view(dtype)
    else:
        flat = read_numbers(_ELEMENT.findall(dense[1]), dtype)
    if flat.size == 1 and (size == 1 or not dense[1].startswith("[")):
        return np.broadcast_to(flat.reshape(()), shape)
    if flat.size != size:
        raise ValueError(f"it has {flat.size} elements where {type_} has {size}")
    return flat.reshape(shape)


def _read_bytes(data: bytes, dtype: np.dtype[Any], size: int) -> np.ndarray:
    raw = np.frombuffer(data, np.uint8)
    if dtype.kind == "b":
        packed = len(data) == (size + 7) // 8
        return (np.unpackbits(raw, count=size, bitorder="little") if packed else raw).astype(bool)
    if dtype.name in ("int2", "uint2", "int4", "uint4"):
        raw = raw & (2 ** ml_dtypes.iinfo(dtype).bits - 1)
    return raw.view(dtype)


def _decode_scalar(match: re.Match[str]) -> Any:
    array = _read_literal(match[0], None)
    return None if array is None else array.item()


def _decode_convolution(match: re.Match[str]) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for (operand, letters), labels in zip(_CONVOLUTION_ROLES, map(split, match.groups())):
        numbers |= {f"{operand}_{role}_dimension": labels.index(letter) for letter, role in letters.items()}
        spatial = sorted((int(label), axis) for axis, label in enumerate(labels) if label.isdigit())
        numbers[f"{operand}_spatial_dimensions"] = [axis for _, axis in spatial]
    return numbers


def _decode_entries(match: re.Match[str]) -> dict[str, Any]:
    return {key: decode(text) for key, text in read_entries(match[1]).items()}


_DECODERS: list[tuple[re.Pattern[str], Callable[[re.Match[str]], Any]]] = [
    (re.compile(pattern, re.DOTALL), convert)
    for pattern, convert in (
        (r"(-?\d+)(?: : i(?:32|64))?", lambda match: int(match[1])),
        (_SCALAR.pattern, _decode_scalar),
        (STRING, lambda match: unquote(match[0])),
        ("unit", lambda match: True),
        (r"array<(\w+):?(.*)>", lambda match: [decode(f"{item} : {match[1]}") for item in split(match[2])]),
        (r"\[(.*)\]", lambda match: [decode(item) for item in split(match[1])]),
        (r"dense<.*", lambda match: decode_literal(match[0])),
        (r"\{(.*)\}", _decode_entries),
        (r'#\w+<"?\w+ (\w+)"?>', lambda match: match[1]),
        (r"#[\w.]+<(\w+)>", lambda match: match[1]),
        (r"#\w+\.conv<\[(.*)\]\s*x\s*\[(.*)\]\s*->\s*\[(.*)\]>", _decode_convolution),
        (r"#complex\.number<:(\w+) (.+), (.+?)>.*", lambda m: complex(*(decode(f"{m[i]} : {m[1]}") for i in (2, 3)))),
        (r"#[\w.]+<\s*(?:raw\s+)?(\w+\s*=.*|)>", _decode_entries),
    )
]
