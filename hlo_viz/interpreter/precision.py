"""Moves arrays between the types that a program declares and the 64-bit types that the interpreter holds them in."""

from __future__ import annotations

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from hlo_viz.ir.types import Tensor, element_name
from hlo_viz.ops.indexing.pieces import compact

Dtype = np.dtype[Any]

_WIDE: dict[str, Dtype] = {"float": np.dtype(np.float64), "complex": np.dtype(np.complex128)}


@cache
def wide_dtype(dtype: Dtype) -> Dtype:
    return _WIDE.get(Tensor(element_name(dtype)).kind, dtype)


def is_inexact(dtype: Dtype) -> bool:
    return wide_dtype(dtype).kind in "fc"


@cache
def roundoff(dtype: Dtype) -> float:
    """The largest relative error of one rounding to this type."""
    return float(ml_dtypes.finfo(dtype).eps) / 2


@cache
def underflow(dtype: Dtype) -> float:
    """The largest absolute error of one rounding near zero. XLA flushes subnormal f32, bf16 and f64 to zero."""
    info = ml_dtypes.finfo(dtype)
    return float(info.smallest_normal if info.nexp >= 8 else info.smallest_subnormal)


def widened(array: np.ndarray) -> np.ndarray:
    return narrowed(array, wide_dtype(array.dtype))


def narrowed(array: np.ndarray, dtype: Dtype) -> np.ndarray:
    """The array rounded to a declared type."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = compact(array).astype(dtype)
    return converted if converted.shape == array.shape else np.broadcast_to(converted, array.shape)


def round_to(array: np.ndarray, dtype: Dtype) -> np.ndarray:
    """The wide array with the values that XLA would store in a declared type."""
    array = widened(narrowed(array, dtype))
    is_tiny = abs(array) < underflow(dtype)
    return np.where(is_tiny, array * 0, array) if is_tiny.any() else array


def distance(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """How far apart each pair of elements is. Unequal integers, infinities and NaNs are infinitely far apart."""
    a, b = widened(np.asarray(a)), widened(np.asarray(b))
    if a.dtype.kind not in "fc":
        return np.where(a == b, 0.0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.asarray(abs(a - b))
    if np.isnan(gap).any():
        is_same = (a == b) | (np.isnan(a) & np.isnan(b))
        gap = np.where(is_same, 0.0, np.where(np.isnan(gap), np.inf, gap))
    return gap


def magnitude(array: np.ndarray) -> np.ndarray:
    """The size of each finite float, and 0 for any other element."""
    return np.nan_to_num(abs(widened(array)), posinf=0) if is_inexact(array.dtype) else np.zeros(array.shape)
