"""Finds the constants that a step may have rounded, so that two programs can be compared without other rounding.

A compiler that folds `x / 41` into `x * 0.0244` rounds once, at compile time. Running both programs in 64 bits does not
undo that. So the constants that only one side uses get noise, and those that both sides use alike get none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hlo_viz.interpreter import Evaluate, Moment, Operation
from hlo_viz.interpreter.precision import compact, roundoff

Use = tuple[Hashable, ...]
"""An opcode and the digest of a constant operand. For a function that XLA expands, it is the opcode alone."""

ADDITIVE = ("add", "subtract")


@dataclass(frozen=True, eq=False)
class _TrackedConstant:
    """A value that depends on no argument, both without noise and with it."""

    exact: np.ndarray
    noisy: np.ndarray

    @cached_property
    def digest(self) -> int:
        """A hash that ignores the order of the elements. It is 0 if they are all zero."""
        array = compact(self.exact)
        is_float = array.dtype.kind in "fc"
        return int((np.ravel(array + 0.0).view(np.uint64) if is_float else array.astype(np.uint64)).sum())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.noisy


class _Noise(Protocol):
    seed: int
    sign: int

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any: ...

    def moved(self, array: Any, size: float, key: tuple[int, ...]) -> Any: ...


def unshared(before: Counter[Use], after: Counter[Use]) -> frozenset[Use]:
    """The uses of constants that differ between two programs."""
    uses = before.keys() | after.keys()
    changed = {use for use in uses if before[use] != after[use]}
    # `1 - x + 1e-8` may become `1 - x`, where the 1 looks untouched.
    absorbs = any(use[0] in ADDITIVE for use in changed)
    return frozenset(changed | {use for use in uses if absorbs and use[0] in ADDITIVE})


class UseCounter:
    """Evaluates with `inner`, and counts each time that an op combines a constant with a value that is not constant."""

    def __init__(self, inner: Evaluate) -> None:
        self.inner = inner
        self.counts: Counter[Use] = Counter()

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result = self.inner(op, [_exact(each) for each in operands], moment)
        known = [each for each in operands if type(each) is _TrackedConstant]
        if len(known) == len(operands):
            return _constant(result, result)
        self.counts.update((op.code, each.digest) for each in known if each.digest)
        if not op.is_numpy and not op.instr.bodies:
            self.counts[op.code,] += 1
        return result


class ConstantNoise:
    """Evaluates ops on constants with `folding`, and other ops with `inner`.

    An op gets the noisy value of a constant operand only if that use is in `uses`.
    """

    def __init__(self, uses: frozenset[Hashable], folding: _Noise, inner: Evaluate) -> None:
        self.uses, self.folding, self.inner = uses, folding, inner

    def __call__(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        if not all(type(each) is _TrackedConstant for each in operands):
            return self.inner(op, [self._used(op, each) for each in operands], moment)
        exact, folding = op(*(each.exact for each in operands)), self.folding
        if op.code != "constant":
            return _constant(exact, folding(op, [each.noisy for each in operands], moment))

        def moved(array: np.ndarray, dtype: Any) -> np.ndarray:
            key = (_TrackedConstant(array, array).digest, folding.seed)
            size = folding.sign * roundoff(dtype)
            return np.broadcast_to(folding.moved(compact(array), size, key), array.shape)

        return _constant(exact, op.each(exact, moved))

    def _used(self, op: Operation, value: Any) -> Any:
        is_moved = type(value) is _TrackedConstant and (op.code, value.digest) in self.uses
        return value.noisy if is_moved else _exact(value)


def _constant(exact: Any, noisy: Any) -> Any:
    return tuple(map(_constant, exact, noisy)) if isinstance(exact, tuple) else _TrackedConstant(exact, noisy)


def _exact(value: Any) -> Any:
    if type(value) is _TrackedConstant:
        return value.exact
    return tuple(map(_exact, value)) if isinstance(value, tuple) else value
