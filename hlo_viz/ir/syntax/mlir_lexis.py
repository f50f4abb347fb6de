"""The smallest pieces of MLIR's text: strings, symbols, brackets, comma-separated lists and numbers.

Numbers are written exactly as MLIR writes them, so that a constant that MLIR reprints does not look changed.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.types import Tensor

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
BARE_ID = r"[A-Za-z_][\w$.]*"
SYMBOL = rf"@(?:[\w$.\-]+|{STRING})"

MAX_BRACKETS = 128
"""How deep brackets may nest in one type or attribute. The parsers that follow them, ours and MLIR's, recurse."""

# Arrows, comparisons, strings and whole literals are matched so that what is inside them does not count.
_PIECE = re.compile(rf'dense<(?:{STRING}|[^<>"]*+)>|{STRING}|->|[<>]= |[(\[{{<)\]}}>,\n]')
_CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ENTRY = re.compile(rf"({STRING}|[\w$.\-]+)\s*(?:=\s*(.+))?", re.DOTALL)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_UNPRINTABLE = re.compile(rb"[^ !#-\[\]-~]")
_NAMED_ESCAPES = {b"n": b"\n", b"t": b"\t"}


class UnclosedBracket(HloVizError):
    """The text ends inside a pair of brackets."""


def item_end(text: str, start: int, stops: str = ",") -> int:
    """Finds the end of the item at `start`: the first of `stops`, or closing bracket, outside its own brackets."""
    expected: list[str] = []
    for match in _PIECE.finditer(text, start):
        piece = match[0]
        if piece in _CLOSER:
            expected.append(_CLOSER[piece])
            if len(expected) > MAX_BRACKETS:
                raise HloVizError(f"brackets nest more than {MAX_BRACKETS} deep, which is the limit")
        elif len(piece) > 1:
            continue
        elif piece in ")]}>":
            if not expected:
                return match.start()
            if piece != expected[-1]:
                raise HloVizError(f"expected '{expected[-1]}' but found '{piece}'")
            expected.pop()
        elif not expected and piece in stops:
            return match.start()
    if expected:
        raise UnclosedBracket(f"a closing '{expected[-1]}' is missing")
    return len(text)


def split(text: str) -> list[str]:
    """The items of a comma-separated list, without the brackets around it."""
    items, start = [], 0
    while start < len(text):
        end = item_end(text, start)
        if item := text[start:end].strip():
            items.append(item)
        start = end + 1
    return items


def read_entries(text: str) -> dict[str, str]:
    """The text of each value in `a = 1, b`. An entry with no value holds `unit`."""
    entries = {}
    for item in split(text):
        match = _ENTRY.fullmatch(item)
        if not match:
            raise HloVizError(f"expected 'name = value' but found '{item[:40]}'")
        entries[unquote(match[1])] = match[2] or "unit"
    return entries


def write_entries(entries: Mapping[str, str]) -> str:
    return ", ".join(
        identifier(key) if text == "unit" else f"{identifier(key)} = {text}" for key, text in entries.items()
    )


def quote(value: str | bytes) -> str:
    data = value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    escaped = _UNPRINTABLE.sub(lambda match: b"\\\\" if match[0] == b"\\" else b"\\%02X" % match[0][0], data)
    return f'"{escaped.decode()}"'


def unquote_bytes(text: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _NAMED_ESCAPES.get(code, code)

    return _ESCAPE.sub(unescape, text[1:-1].encode(errors="replace"))


def unquote(text: str) -> str:
    """What a string literal or a bare identifier says."""
    if not text.startswith('"'):
        return text
    return unquote_bytes(text).decode(errors="replace") if "\\" in text else text[1:-1]


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """A name as a dictionary key or after an @: bare if MLIR allows that, else quoted."""
    return name if re.fullmatch(BARE_ID, name, re.ASCII) else quote(name)


def read_numbers(words: Sequence[str], dtype: np.dtype[Any]) -> np.ndarray:
    """Real numbers or booleans as a flat array. A float in hexadecimal is its bits."""
    if _kind(dtype) != "float":
        integers = [int(word == "true") if word[0] in "tf" else int(word, 16 if "x" in word else 10) for word in words]
        # A signless integer may be written signed or unsigned: 255 and -1 are the same i8.
        return np.array([integer & (2**64 - 1) for integer in integers], np.uint64).astype(np.int64).astype(dtype)
    with np.errstate(over="ignore"):
        array = np.array([0.0 if "x" in word else float(word) for word in words]).astype(dtype)
    bits = array.view(f"u{dtype.itemsize}")
    for index, word in enumerate(words):
        if "x" in word:
            bits[index] = int(word, 16)
    return array


def write_numbers(array: np.ndarray) -> list[str]:
    """Each element's text, in row-major order."""
    flat = np.ascontiguousarray(array).reshape(-1)
    kind = _kind(flat.dtype)
    if kind == "bool":
        return ["true" if element else "false" for element in flat.tolist()]
    if kind == "complex":
        return [f"({real},{imag})" for real, imag in zip(write_numbers(flat.real), write_numbers(flat.imag))]
    if kind != "float":
        return [str(element) for element in flat.tolist()]
    bits, info = flat.view(f"u{flat.itemsize}").tolist(), ml_dtypes.finfo(flat.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        values = flat.astype(np.float64).tolist()
        return [_write_float(value, flat.dtype, info.nmant + 1) or f"0x{word:X}" for value, word in zip(values, bits)]


def _kind(dtype: np.dtype[Any]) -> str:
    return Tensor.of(np.empty(0, dtype)).kind


def _write_float(value: float, dtype: np.dtype[Any], precision: int) -> str | None:
    """Uses six digits if they read back exactly, or else as many as the type needs. Returns None if hex is needed."""
    if not math.isfinite(value):
        return None
    sign = "-" if math.copysign(1, value) < 0 else ""
    if value == 0:
        return f"{sign}0.000000e+00"
    digits, power = _decimal(abs(value), 6)
    short = f"{sign}{digits[0]}.{digits[1:]:0<6}e{power:+03}"
    if float(dtype.type(float(short))) == value:
        return short
    most = 2 + precision * 59 // 196
    digits, power = _decimal(abs(value), most)
    if power < -3 or power - len(digits) >= 3 or power >= most:
        return f"{sign}{digits[0]}.{digits[1:] or '0'}E{power:+}"
    if power < 0:
        return f"{sign}0.{'0' * (-power - 1)}{digits}"
    return f"{sign}{digits[: power + 1]}.{digits[power + 1 :]}" if len(digits) > power + 1 else None


def _decimal(value: float, most: int) -> tuple[str, int]:
    """Returns at most `most` digits and the exponent of the first. As LLVM does, it truncates, then rounds half up."""
    numerator, denominator = value.as_integer_ratio()
    shift = denominator.bit_length() - 1
    significand = numerator * 5**shift
    cut = max(significand.bit_length() - (most * 196 + 58) // 59, 0) * 59 // 196
    digits = str(significand // 10**cut)
    power = len(digits) - 1 + cut - shift
    if len(digits) > most:
        digits = str(int(digits[:most]) + (digits[most] >= "5"))
        power += len(digits) - most
    return digits.rstrip("0"), power
