"""Decides which differences between two results are rounding, and which are a changed result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Program
from hlo_viz.ir.types import Tensor, element_name

# Wide types get room for long sums in another order. The narrower types not listed get two units in the last place.
_RELATIVE = {"f64": 1e-10, "c128": 1e-10, "f32": 5e-5, "c64": 5e-5, "f16": 4e-3, "bf16": 3e-2}

# An element may be small because large terms cancelled. These say how much of the array's scale it may then be off
# by, in relative tolerances: on trust, and where nudging the arguments shows that it is as sensitive as that.
_ON_TRUST = 1 / 16
_IF_SENSITIVE = 8
_NOISE_MARGIN = 16
# A few huge elements do not set the scale.
_ABOVE_MEDIAN = 64
# Layers of dots and convolutions amplify rounding, and may move a value by this share of it.
_AMPLIFIED = 0.01
# Adam turns a gradient that is nothing but rounding, as an attention key's bias has, into a whole step either way.
_NORMALISED = 0.025
# The types of 16 bits and fewer have an epsilon above this.
_NARROW = 1e-4
_APPROXIMATED = frozenset({"tanh", "logistic", "erf", "exponential", "log", "sine", "cosine", "tan", "power", "rsqrt"})
_INEXACT = ("float", "complex")

Spread = Sequence[np.ndarray]
"""One output of the reference, and then that output for arguments that are a few roundings off."""


def is_inexact(array: np.ndarray) -> bool:
    return Tensor.of(array).kind in _INEXACT


def epsilon(dtype: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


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
        allowed = _relative(a.dtype) * np.maximum(abs(first), abs(second)) + (_trusted(a) if slack is None else slack)
        is_near = np.isfinite(first) & np.isfinite(second) & (abs(first - second) <= allowed)
    return np.asarray(~(is_near | (_same(first.real, second.real) & _same(first.imag, second.imag))))


@dataclass(frozen=True)
class Rounding:
    """How coarsely a program rounds, beyond what the types of its outputs say."""

    product: np.dtype[Any] | None = None
    """The coarsest float type that its dots and convolutions take or give, if it has any."""
    approximates: bool = False
    """Whether it has a function whose last bit rests on the code generated. In `1 + tanh(x)` that bit may be all."""

    @staticmethod
    def of(program: Program) -> Rounding:
        products = (instr for instr in program.instrs.values() if opcode(instr.op) in ("dot", "convolution"))
        types = {type_ for instr in products for type_ in (instr.type, *map(program.type_of, instr.operands))}
        floats = [type_.numpy_dtype for type_ in types if isinstance(type_, Tensor) and type_.kind in _INEXACT]
        codes = {opcode(instr.op) for instr in program.instrs.values()}
        approximates = any(code in _APPROXIMATED or code.startswith(("chlo.", "tf.", "tfl.")) for code in codes)
        return Rounding(max(floats, key=epsilon, default=None), approximates)

    def coarsest(self, array: np.ndarray) -> np.dtype[Any]:
        """The type whose rounding the array's elements may carry."""
        return max(array.dtype, array.dtype if self.product is None else self.product, key=epsilon)

    def unexplained(self, a: np.ndarray, b: np.ndarray, spread: Spread) -> np.ndarray:
        """A mask of the elements that differ by more than the reference's sensitivity to rounding explains."""
        mask = differing(a, b, slack=self._slack(spread))
        if mask.any() or epsilon(self.coarsest(a)) < _NARROW or not self._is_systematic(a, b, spread):
            return mask
        return differing(a, b, slack=self._carried(spread[0]))

    def is_chaotic(self, spread: Spread) -> bool:
        """Whether rounding alone decides this output of a network, as it does when an input saturates that."""
        reference, *nudged = spread
        if self.product is None:
            return False
        slack = self._slack(spread, 1 / _NOISE_MARGIN) if is_inexact(reference) else 0.0
        return any(differing(reference, other, slack=slack).any() for other in nudged)

    def _slack(self, spread: Spread, amplification: float = 1.0) -> np.ndarray | float:
        """The absolute error that rounding explains. Uncapped, a floor at a whole number would explain anything."""
        reference, noise = spread[0], _noise(spread)
        if not noise.any():  # It comes from constants or integers alone, so nothing was learned.
            return _trusted(reference)
        scale = _scale(reference)
        floor = _trusted(reference) if self.approximates else 0.0
        cap: np.ndarray | float = _IF_SENSITIVE * _relative(self.coarsest(reference)) * max(scale, 1.0)
        with np.errstate(invalid="ignore"):
            if self.product is not None:
                # A product's elements share their terms, so one that the nudges spared is as noisy as the rest.
                noise = np.maximum(noise, np.quantile(noise, 0.75, method="lower"))
                amplified = np.maximum(_AMPLIFIED * np.maximum(abs(_widened(reference)), scale), _NORMALISED)
                cap = np.fmax(cap, amplification * amplified)
            return np.clip(_NOISE_MARGIN * noise, floor, cap) + self._carried(reference)

    def _carried(self, reference: np.ndarray) -> np.ndarray:
        """What a coarser type upstream adds to the tolerance of the output's own."""
        with np.errstate(invalid="ignore"):
            return (_relative(self.coarsest(reference)) - _relative(reference.dtype)) * abs(_widened(reference))

    def _is_systematic(self, a: np.ndarray, b: np.ndarray, spread: Spread) -> bool:
        """One element's noise is a matter of luck, and the margin for that would hide an error of 10% in bfloat16.

        The noise of many elements is steady, so the array as a whole gets a smaller margin.
        """
        noise = _noise(spread)
        with np.errstate(invalid="ignore"):
            excess = abs(_widened(a) - _widened(b)) - _relative(self.coarsest(a)) * abs(_widened(a))
        moved = int(np.count_nonzero(excess > 0))
        margin = 1 + _NOISE_MARGIN / max(moved, 1)
        return bool(noise.any() and np.linalg.norm(excess[excess > 0]) > margin * np.linalg.norm(noise))


def _noise(spread: Spread) -> np.ndarray:
    reference, *nudged = spread
    noise = np.zeros(reference.shape)
    with np.errstate(all="ignore"):
        for other in nudged:
            if other.shape == reference.shape:
                noise = np.fmax(noise, abs(_widened(other) - _widened(reference)))
    return noise


def severity(a: np.ndarray, b: np.ndarray) -> float:
    """0 for equal bits, up to 1 for rounding, and above that the more the further apart. Floats may differ in width."""
    if a.shape != b.shape or not (is_inexact(a) and is_inexact(b)):
        return np.inf if a.shape != b.shape or differing(a, b).any() else 0.0
    first, second = _widened(a), _widened(b)
    if first.dtype != second.dtype:
        return np.inf
    if not differing(first, second, exact=True).any():
        return 0.0
    tolerance = min(_relative(a.dtype), _relative(b.dtype))
    with np.errstate(all="ignore"):
        ratio = abs(first - second) / (tolerance * np.maximum(abs(first), abs(second)) + _trusted(a))
    is_same = _same(first.real, second.real) & _same(first.imag, second.imag)
    return max(float(np.where(is_same, 0, np.where(np.isnan(ratio), np.inf, ratio)).max()), 1e-9)


def _relative(dtype: np.dtype[Any]) -> float:
    return _RELATIVE.get(element_name(dtype)) or min(2 * epsilon(dtype), 0.25)


def _trusted(array: np.ndarray) -> float:
    return _ON_TRUST * _relative(array.dtype) * _scale(array)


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
