"""Reads numbers, and writes them exactly as MLIR does, so that a constant that MLIR reprints does not look changed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.ir.types import Tensor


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
