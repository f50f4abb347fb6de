"""HLO's attributes and literals, between their text and Python values."""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.types import Tensor, Tuple, Type

_INTEGER = re.compile(r"-?\d{1,20}")
_FLOAT = re.compile(r"-?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf|nan)")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_INTEGER_LISTS = re.compile(r"\{[-\d\s,{}]*\}")
_SLICE = re.compile(r"\[\s*(-?\d+)\s*:\s*(-?\d+)\s*(?::\s*(-?\d+)\s*)?\]")
_SLICES = re.compile(rf"\{{(?:\s*{_SLICE.pattern}\s*,?)+\s*\}}")
_BOOLEANS = {"true": True, "false": False}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', **{chr(code): f"\\{code:03o}" for code in range(32)}, "\n": "\\n"})

# Comments, and the shapes that XLA wrote inside literals until 2019.
_NOT_ELEMENTS = re.compile(r"/\*.*?\*/|\b[a-z]\w*\[[\d,]*\]", re.DOTALL)
_NEGATIVE_ZERO = re.compile(r"-0(?<![eE]-0)(?![\w.])")
_PUNCTUATION = str.maketrans("{}(),", "     ")


def decode(text: str) -> Any:
    """Reads a bool, a number, a string, nested integer lists or a list of slices. Any other attribute stays text."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _STRING.fullmatch(text):
        return unquote(text)
    if _SLICES.fullmatch(text):
        return [slice(int(start), int(stop), int(step or 1)) for start, stop, step in _SLICE.findall(text)]
    if _INTEGER_LISTS.fullmatch(text):
        try:
            return json.loads(text.replace("{", "[").replace("}", "]"))
        except ValueError:
            return text
    return text


def encode(value: Any) -> str:
    """Writes an attribute. A str is taken to be HLO text already, as `LT` is, so use `quote` to write a string."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, slice):
        return f"[{value.start or 0}:{value.stop}{'' if value.step in (None, 1) else f':{value.step}'}]"
    if isinstance(value, list | tuple | range):
        separator = ", " if value and isinstance(value[0], slice) else ","
        return f"{{{separator.join(map(encode, value))}}}"
    raise HloVizError(f"{value!r} cannot be an HLO attribute; give a bool, a number, a list or its HLO text")


def quote(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def unquote(text: str) -> str:
    """The contents of a string with C's escapes, which spell UTF-8 byte by byte."""
    if "\\" not in text:
        return text[1:-1]
    try:
        return codecs.escape_decode(text[1:-1].encode())[0].decode(errors="replace")
    except ValueError:
        return text[1:-1]


def is_elided(text: str) -> bool:
    return "..." in text


@lru_cache(maxsize=256)
def decode_literal(text: str, type_: Type) -> Any:
    """The read-only array that `constant(text)` stands for, or the tuple of them."""
    if isinstance(type_, Tensor) and type_.shape and type_.size and "{" not in text:
        return _first_element_only(decode_literal(text, Tensor(type_.dtype)), type_)
    elements = iter(_NOT_ELEMENTS.sub(" ", text).replace("nan(", "nan:").translate(_PUNCTUATION).split())
    try:
        value = _take(elements, type_)
        if next(elements, None) is not None:
            raise ValueError("it has too many elements")
    except (ValueError, OverflowError) as error:
        raise HloVizError(f"constant({text[:60]}) is not a value of type {type_}: {error}") from None
    return value


def encode_literal(array: Any) -> str:
    """Writes the text that goes inside `constant(…)`. Signed zeros and the payloads of NaNs are kept."""
    if isinstance(array, tuple):
        return f"({', '.join(map(encode_literal, array))})"
    array = np.asarray(array)
    items = _spell(array.ravel())
    for axis in reversed(range(array.ndim)):
        size, groups = array.shape[axis], math.prod(array.shape[:axis])
        items = [f"{{{', '.join(items[group * size : (group + 1) * size])}}}" for group in range(groups)]
    return items[0]


def with_signed_zeros(text: str) -> str:
    """Rewrites `-0` as `-0.0`. XLA prints a negative zero as `-0`, but parses that as an integer, with no sign."""
    return _NEGATIVE_ZERO.sub("-0.0", text)


def _first_element_only(element: np.ndarray, type_: Tensor) -> np.ndarray:
    """XLA reads `f32[3] constant(7)` as {7, 0, 0}."""
    array = np.zeros(type_.max_shape or (), element.dtype)
    array.flat[0] = element
    array.flags.writeable = False
    return array


def _take(elements: Iterator[str], type_: Type) -> Any:
    if isinstance(type_, Tuple):
        return tuple(_take(elements, element) for element in type_.elements)
    if not isinstance(type_, Tensor) or type_.max_shape is None:
        raise ValueError("only arrays and tuples of them have literals")
    dtype, kind = type_.numpy_dtype, type_.kind
    count = math.prod(type_.max_shape) * (2 if kind == "complex" else 1)
    words = list(islice(elements, count))
    if len(words) < count:
        raise ValueError("it has too few elements")
    if kind == "complex":
        array = _floats(words, np.finfo(dtype).dtype).view(dtype)
    elif kind == "float":
        array = _floats(words, dtype)
    else:
        # XLA accepts either reading of the top bit, such as -1 for the largest u32.
        integers = [int(_BOOLEANS.get(word, word)) % 2**64 for word in words]
        array = np.array(integers, np.uint64).view(np.int64).astype(dtype)
    array = array.reshape(type_.max_shape)
    array.flags.writeable = False
    return array


def _floats(words: list[str], dtype: np.dtype[Any]) -> np.ndarray:
    payloads = {index: word.partition(":") for index, word in enumerate(words) if ":" in word}
    for index, (nan, _, _) in payloads.items():
        words[index] = nan
    with np.errstate(all="ignore"):
        array = np.array(words, np.float64).astype(dtype)
    bits, mantissa = array.view(f"u{dtype.itemsize}"), 2 ** ml_dtypes.finfo(dtype).nmant - 1
    for index, (_, _, payload) in payloads.items():
        bits[index] = int(bits[index]) & ~mantissa | int(payload, 16) & mantissa
    return array


def _spell(flat: np.ndarray) -> list[str]:
    kind = Tensor.of(flat).kind
    if kind == "bool":
        return ["true" if element else "false" for element in flat.tolist()]
    if kind == "complex":
        return [f"({real}, {imaginary})" for real, imaginary in zip(_spell(flat.real), _spell(flat.imag))]
    if kind != "float":
        return [str(element) for element in flat.tolist()]
    with np.errstate(all="ignore"):
        wide = flat if flat.dtype.itemsize >= 4 else flat.astype(np.float32)
        words = [word if word == "-0.0" else word.removesuffix(".0") for word in wide.astype(str).tolist()]
        # XLA reads through a double, and rounding twice can land on a neighbour. NaNs compare unequal too.
        inexact = np.flatnonzero(np.array(words, np.float64).astype(wide.dtype) != wide)
    for index in inexact:
        words[index] = _spell_nan(flat[index : index + 1]) if words[index] == "nan" else repr(float(wide[index]))
    return words


def _spell_nan(element: np.ndarray) -> str:
    size, mantissa_bits = element.dtype.itemsize, ml_dtypes.finfo(element.dtype).nmant
    bits = int(element.view(f"u{size}")[0])
    payload = bits & (2**mantissa_bits - 1)
    sign = "-" if bits >> (8 * size - 1) else ""
    return f"{sign}nan" if size == 1 or payload == 1 << (mantissa_bits - 1) else f"{sign}nan({payload:#x})"
