"""Decides which differences between two results are rounding, and which are a changed result."""

from __future__ import annotations

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from hlo_viz.ir.types import Tensor

# Wide types get room for long sums in another order. The narrower types not listed get two units in the last place.
_RELATIVE = {"f64": 1e-10, "c128": 1e-10, "f32": 5e-5, "c64": 5e-5, "f16": 4e-3, "bf16": 3e-2}

# An element may be small because large terms cancelled. These say how much of the array's scale it may then be off
# by, in relative tolerances: on trust, and where nudging the arguments shows that it is as sensitive as that.
_ON_TRUST = 1 / 16
_IF_SENSITIVE = 8
NOISE_MARGIN = 16
# A few huge elements do not set the scale.
_ABOVE_MEDIAN = 64


def is_inexact(array: np.ndarray) -> bool:
    return Tensor.of(array).kind in ("float", "complex")


def epsilon(array: np.ndarray) -> float:
    return float(ml_dtypes.finfo(array.dtype).eps)


def is_finite(array: np.ndarray) -> bool:
    return not is_inexact(array) or bool(np.isfinite(_widened(array)).all())


def differing(a: np.ndarray, b: np.ndarray, exact: bool = False, slack: np.ndarray | float | None = None) -> np.ndarray:
    """A mask shaped like `b`. A changed shape or type, integer, NaN or infinity always counts.

    `slack` is the absolute error allowed besides the relative one; by default, a few roundings at the array's scale.
    """
    a, b = np.asarray(a), np.asarray(b)
    if a.shape != b.shape or a.dtype != b.dtype:
        return np.ones(b.shape, bool)
    bits = (_bytes(a) != _bytes(b)).any(axis=-1).reshape(b.shape)
    if exact or not is_inexact(a) or not bits.any():
        return bits
    first, second = _widened(a), _widened(b)
    with np.errstate(all="ignore"):
        allowed = _relative(a) * np.maximum(abs(first), abs(second)) + (_trusted(a) if slack is None else slack)
        is_near = np.isfinite(first) & np.isfinite(second) & (abs(first - second) <= allowed)
    return np.asarray(~(is_near | (_same(first.real, second.real) & _same(first.imag, second.imag))))


def slack(reference: np.ndarray, nudged: Sequence[np.ndarray], share: float) -> np.ndarray | float:
    """The absolute error that rounding explains, given the results for arguments that are a few roundings off.

    It is capped, or a floor at a whole number would explain anything. `share` raises the cap to that much of the value.
    """
    if not is_inexact(reference):
        return 0.0
    noise = np.zeros(reference.shape)
    with np.errstate(all="ignore"):
        for other in nudged:
            if other.shape == reference.shape:
                noise = np.fmax(noise, abs(_widened(other) - _widened(reference)))
    if not noise.any():  # It comes from constants or integers alone, so nothing was learned.
        return _trusted(reference)
    scale = _scale(reference)
    with np.errstate(invalid="ignore"):
        raised = share * np.maximum(abs(_widened(reference)), scale)
    return np.minimum(NOISE_MARGIN * noise, np.fmax(raised, _IF_SENSITIVE * _relative(reference) * max(scale, 1.0)))


def severity(a: np.ndarray, b: np.ndarray) -> float:
    """0 for equal bits, up to 1 for rounding, and above that the more the further apart. Floats may differ in width."""
    if a.shape != b.shape or not (is_inexact(a) and is_inexact(b)):
        return np.inf if a.shape != b.shape or differing(a, b).any() else 0.0
    first, second = _widened(a), _widened(b)
    if first.dtype != second.dtype:
        return np.inf
    if not differing(first, second, exact=True).any():
        return 0.0
    tolerance = min(_relative(a), _relative(b))
    with np.errstate(all="ignore"):
        ratio = abs(first - second) / (tolerance * np.maximum(abs(first), abs(second)) + _trusted(a))
    is_same = _same(first.real, second.real) & _same(first.imag, second.imag)
    return max(float(np.where(is_same, 0, np.where(np.isnan(ratio), np.inf, ratio)).max()), 1e-9)


def _relative(array: np.ndarray) -> float:
    return _RELATIVE.get(Tensor.of(array).dtype) or min(2 * epsilon(array), 0.25)


def _trusted(array: np.ndarray) -> float:
    return _ON_TRUST * _relative(array) * _scale(array)


def _scale(array: np.ndarray) -> float:
    sizes = abs(_widened(array).ravel())
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return min(float(sizes.max()), _ABOVE_MEDIAN * float(np.quantile(sizes, 0.5, method="lower"))) if sizes.size else 0


def _widened(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, array.itemsize)
