"""The one comparison of two programs' results: the same, apart by an amplified rounding, or changed.

Each element whose two values differ needs an explanation, and these questions are asked of it in turn.

1. Do the programs agree when nothing rounds? If not, the mathematics `changed`.
2. Can the roundings of the program as written move it that far? If so, it is the `same`.
3. Can any rounding on either side? If so, a `rounding` was amplified. If not, it `changed`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.interpreter.precision import distance, is_inexact, magnitude, roundoff, underflow, widened
from hlo_viz.ir.types import Tensor
from hlo_viz.ops.indexing.pieces import same_bits
from hlo_viz.verify.constants import unshared
from hlo_viz.verify.noise import ROUNDINGS, NoiseKind, NoiseModel

Arrays = Mapping[int, np.ndarray]
"""One array for each output, by the output's number."""
Models = Callable[[], tuple[NoiseModel, NoiseModel]]
"""Builds the noise models of the two sides, which are needed only if their results differ."""
_Outcome = Literal["rounding", "changed"]

AS_WRITTEN, ANY = NoiseKind(), NoiseKind(held="none")
_MAGNIFIED = NoiseKind(held="all", scale=ROUNDINGS, by_value=True)
_WIDE = NoiseKind(held="all", constants=frozenset())
# The noise is one side's distance from the exact value, and the two sides may err in opposite directions.
SIDES = 2
# A difference that comes from f32 rounding is 2**29 times smaller in 64 bits, and a real one is just as large. This
# factor lies midway between the two.
_SURVIVING_FRACTION = 2.0**-15


@dataclass(frozen=True)
class Tolerance:
    """The user's own tolerance. If any field is set, it is used in place of the measured noise."""

    exact: bool = False
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in ("rtol", self.rtol), ("atol", self.atol):
            if value is not None and not (isinstance(value, int | float | np.floating) and 0 <= value < math.inf):
                raise HloVizError(f"{name} should be a finite number that is not negative, and is {value!r}")
            if value is not None and self.exact:
                raise HloVizError(f"exact=True allows no difference, so it cannot go with {name}")

    @property
    def is_given(self) -> bool:
        return self.exact or self.rtol is not None or self.atol is not None


@dataclass(frozen=True, eq=False)
class Difference:
    """How one output differs."""

    outcome: _Outcome
    mask: np.ndarray
    """The elements that are not the same, whatever their own outcome."""
    index: tuple[int, ...] | None = None
    """The element that shows the outcome most clearly; None if the output's type changed."""
    allowance: float = 0.0
    """How far that element may move. It is negative if even its bits may not change."""
    is_mathematical: bool = False
    """Whether the difference also exists without rounding. If so, `allowance` applies to runs without rounding."""


def compare(
    olds: Arrays, news: Arrays, models: Models, tolerance: Tolerance, is_made_up: bool = False
) -> dict[int, Difference]:
    """The outputs that are not the same. It raises if it needs the programs' noise and that cannot be measured."""
    found: dict[int, Difference] = {}
    gaps: dict[int, np.ndarray] = {}
    for output, old in olds.items():
        new = news[output]
        if Tensor.of(old) != Tensor.of(new):
            found[output] = Difference("changed", np.ones(new.shape, bool))
        elif old.tobytes() != new.tobytes():
            gaps[output] = distance(old, new)
    if tolerance.is_given:
        judged = {output: _by_rule(olds[output], news[output], gap, tolerance) for output, gap in gaps.items()}
        found |= {output: difference for output, difference in judged.items() if difference}
    elif gaps := {output: gap for output, gap in gaps.items() if gap.any()}:
        found |= _Judge(olds, news, gaps, is_made_up).differences(models)
    return dict(sorted(found.items()))


def without_rounding(olds: Arrays, news: Arrays, before: NoiseModel, after: NoiseModel) -> dict[int, Difference]:
    """The outputs that still differ when nothing rounds. It is for a rewrite that is known to change its own result."""
    found = {}
    for output, old in olds.items():
        gap, wide = distance(old, news[output]), distance(before.exact.outputs[output], after.exact.outputs[output])
        allowed = _SURVIVING_FRACTION * np.nan_to_num(gap, posinf=0)
        if difference := _difference("changed", (gap > 0) & (wide > allowed), wide, allowed, is_mathematical=True):
            found[output] = difference
    return found


def _by_rule(old: np.ndarray, new: np.ndarray, gap: np.ndarray, tolerance: Tolerance) -> Difference | None:
    if tolerance.exact:
        mask = ~same_bits(old, new)
        return Difference("changed", mask, _worst_index(mask, mask), -1.0) if mask.any() else None
    allowed = (tolerance.atol or 0) + (tolerance.rtol or 0) * magnitude(old)
    return _difference("changed", gap > allowed, gap, allowed)


def _last_digits(array: np.ndarray) -> np.ndarray:
    """The error that a few roundings would cause in each element of the array."""
    if not is_inexact(array.dtype):
        return np.zeros(array.shape)
    return ROUNDINGS * roundoff(array.dtype) * magnitude(array) + underflow(array.dtype)


def _worst_index(mask: np.ndarray, excess: np.ndarray) -> tuple[int, ...]:
    """The index of the first masked element whose excess is at least half of the largest."""
    excess = np.where(mask, excess, 0)
    return tuple(map(int, np.unravel_index(np.argmax(mask & (excess >= excess.max() / 2)), mask.shape)))


def _difference(
    outcome: _Outcome, mask: np.ndarray, gap: np.ndarray, allowed: np.ndarray, is_mathematical: bool = False
) -> Difference | None:
    if not mask.any():
        return None
    with np.errstate(all="ignore"):
        index = _worst_index(np.asarray(mask), np.nan_to_num(gap / allowed, nan=np.inf, posinf=np.inf))
    return Difference(outcome, np.asarray(mask), index, float(np.asarray(allowed)[index]), is_mathematical)


class _Judge:
    """Classifies the elements that differ by the three questions in this module's docstring."""

    def __init__(self, olds: Arrays, news: Arrays, gaps: Arrays, is_made_up: bool) -> None:
        self.olds, self.news, self.gaps, self.is_made_up = olds, news, gaps, is_made_up
        self.floors = {output: np.maximum(_last_digits(olds[output]), _last_digits(news[output])) for output in gaps}
        self.found: dict[int, Difference] = {}

    def differences(self, models: Models) -> dict[int, Difference]:
        gaps, floors = self.gaps, self.floors
        beyond = {output: mask for output, gap in gaps.items() if (mask := gap > floors[output]).any()}
        try:
            before, after = models()
            self._without_rounding(before, after)
        except HloVizError as error:
            if not beyond:
                return {}
            raise type(error)(
                f"the results differ, and how far rounding can move them is unknown, because {error}. "
                "Pass rtol= or atol= to judge them yourself"
            ) from error
        beyond = {output: mask & ~self._mask(output) for output, mask in beyond.items()}
        # Noise cannot excuse a different integer, or a NaN in place of a number.
        finite = {output: mask & np.isfinite(gaps[output]) for output, mask in beyond.items()}
        unusual = _unexplained(finite, gaps, floors, AS_WRITTEN, [before])
        suspect: Arrays = {
            output: mask & ~finite[output] | unusual.get(output, False) for output, mask in beyond.items()
        }
        suspect = self._defined(suspect, before)
        changed = _unexplained(suspect, gaps, floors, ANY, [before, after])
        for output, mask in suspect.items():
            if output in changed:
                self._add(output, "changed", changed[output], _allowance(floors, ANY, [before, after], output))
            self._add(output, "rounding", mask, _allowance(floors, AS_WRITTEN, [before], output))
            if output not in self.found and beyond[output].any():
                self._one_side_is_right(output, beyond[output], before, after)
        if not (self.found or self.is_made_up):
            self._refuse_ill_conditioned(before)
        return self.found

    def _refuse_ill_conditioned(self, before: NoiseModel) -> None:
        """Raises if most of an output is uncertain even in 64 bits, because such noise would explain any fault."""
        limits = {
            output: math.sqrt(roundoff(old.dtype)) * np.maximum(magnitude(old), magnitude(self.news[output]))
            for output, old in self.olds.items()
            if output in self.gaps and is_inexact(old.dtype)
        }
        far = [output for output, limit in limits.items() if np.mean(self.gaps[output] > limit) > 1 / 2]
        while far and min(before.samples_taken(_WIDE, output) for output in far) < SIDES:
            before.measure(_WIDE, far)
        if lost := [output for output in far if np.mean(before.noise(_WIDE, output) > limits[output]) > 1 / 2]:
            raise HloVizError(
                f"output[{lost[0]}] differs, and the program amplifies rounding so much that even in 64 bits it has no "
                "definite value. Verify a shorter run or another input"
            )

    def _mask(self, output: int) -> np.ndarray:
        return self.found[output].mask if output in self.found else np.zeros((), bool)

    def _add(self, output: int, outcome: _Outcome, mask: np.ndarray, allowed: np.ndarray) -> None:
        """The first outcome found for an output stands, and later ones only add to its mask."""
        if output in self.found:
            np.logical_or(self.found[output].mask, mask, out=self.found[output].mask)
        elif difference := _difference(outcome, np.array(mask), self.gaps[output], allowed):
            self.found[output] = difference

    def _without_rounding(self, before: NoiseModel, after: NoiseModel) -> None:
        """Records the differences that remain without rounding. Only a constant that was rounded can excuse one."""
        olds, news = before.exact.outputs, after.exact.outputs
        gaps = {output: distance(olds[output], news[output]) for output in self.gaps}
        masks = {output: self.gaps[output] > 0 for output in gaps}
        kind = NoiseKind(constants=unshared(before.exact.constants, after.exact.constants))
        floors = {output: np.zeros(()) for output in gaps}
        for output, mask in self._defined(_unexplained(masks, gaps, floors, kind, [before, after]), before).items():
            allowed = _allowance(floors, kind, [before, after], output) + np.zeros(mask.shape)
            if difference := _difference("changed", np.array(mask), gaps[output], allowed, is_mathematical=True):
                self.found[output] = difference

    def _defined(self, masks: Arrays, before: NoiseModel) -> Arrays:
        """Removes from the masks the elements that have no defined value on a made-up input.

        Such an input may lie outside the program's domain, as a negative variance does, and then both sides have NaNs
        in an output. An element of that output is undefined if the program's own rounding can also turn it into a NaN.
        """
        sides = self.olds, self.news
        outside = [
            out for out in masks if self.is_made_up and all(np.isnan(widened(side[out])).any() for side in sides)
        ]
        endless = dict.fromkeys(outside, np.array(np.inf))
        defined = _unexplained({output: masks[output] for output in outside}, endless, self.floors, ANY, [before])
        return {**masks, **{output: defined.get(output, np.zeros(masks[output].shape, bool)) for output in outside}}

    def _one_side_is_right(self, output: int, mask: np.ndarray, before: NoiseModel, after: NoiseModel) -> None:
        """Reports an amplified rounding if one side is accurate in every element and the other lost half its digits.

        This applies even though noise explains the difference. The accurate side may only be lucky, so it must stay
        accurate when its roundings are magnified.
        """
        gap, exact = self.gaps[output], before.exact.outputs[output]
        sizes = np.maximum(magnitude(self.olds[output]), magnitude(self.news[output]))
        if gap.max() <= math.sqrt(roundoff(self.olds[output].dtype)) * sizes[gap > 0].max():
            return
        for model, array in (before, self.olds[output]), (after, self.news[output]):
            room = {output: ROUNDINGS * _last_digits(array)}
            if (distance(exact, array) <= room[output]).all() and (
                lost := _unexplained({output: mask}, self.gaps, room, _MAGNIFIED, [model])
            ):
                return self._add(output, "rounding", lost[output], gap / 2)


def _allowance(floors: Arrays, kind: NoiseKind, models: Sequence[NoiseModel], output: int) -> np.ndarray:
    return np.asarray(floors[output] + SIDES * sum(model.noise(kind, output) for model in models))


def _unexplained(masks: Arrays, gaps: Arrays, floors: Arrays, kind: NoiseKind, models: Sequence[NoiseModel]) -> Arrays:
    """Samples noise until it covers the gap of each masked element, and returns the elements that it never covers."""
    while True:
        masks = {
            output: mask & (gaps[output] > _allowance(floors, kind, models, output)) for output, mask in masks.items()
        }
        masks = {output: mask for output, mask in masks.items() if mask.any()}
        if not any([model.measure(kind, masks) for model in dict.fromkeys(models)]):  # noqa: C419 (each takes one)
            return masks
