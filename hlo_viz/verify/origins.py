"""Finds the op at which a difference starts, and the op that amplifies it, by substituting another run's values.

An op is at fault if replacing its result with the other run's is what makes the output differ. This also works inside
loops and calls, and needs no threshold besides the comparison's own.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice, product, tee
from typing import Any

import numpy as np

from hlo_viz.interpreter import Evaluate, Moment, Operation, exactly, widened
from hlo_viz.interpreter.precision import distance, is_inexact, magnitude, roundoff
from hlo_viz.ir.types import flattened
from hlo_viz.verify.comparison import ANY, SIDES
from hlo_viz.verify.constants import unshared
from hlo_viz.verify.noise import ROUNDINGS, SAMPLES, NoiseKind, NoiseModel
from hlo_viz.verify.replays import Mismatch

Event = tuple[str, int]
"""An op's name, and how many times it has been evaluated before."""
Key = tuple[str, int, int]
"""An event and its device."""
Edit = Callable[[Operation, Any, Any], Any]
"""Takes an op, its result and the other run's result, and returns the value with which the run continues."""

# The most elements that are kept of one run.
_MAX_ELEMENTS = 1 << 27


class _Recording:
    """A run that records the result of each op."""

    def __init__(self, model: NoiseModel, evaluate: Evaluate, output: int | None = None) -> None:
        self.values: dict[Key, Any] = {}
        self.events: list[Event] = []
        self._evaluate, self._capacity = evaluate, _MAX_ELEMENTS
        self.outputs = model.run(self._keep, None if output is None else [output])
        self.counts = Counter(name for name, _ in self.events)

    def _keep(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result = self._evaluate(op, operands, moment)
        if not moment.device:
            self.events.append((op.instr.name, moment.count_before))
        size = sum(array.size for array in flattened(result) if array.flags.owndata)
        if size <= self._capacity:
            self.values[op.instr.name, *_time(moment)] = result
            self._capacity -= size
        return result


def first_to_differ(
    before: NoiseModel, after: NoiseModel, counterparts: Mapping[str, str], mismatch: Mismatch
) -> str | None:
    """The first op of `before` whose counterpart's value is enough to make the output differ."""
    output = mismatch.output
    for evaluate in mismatch.evaluate, _by_xla:
        old, new = _Recording(before, evaluate, output), _Recording(after, evaluate, output)
        if mismatch.shows_in(old.outputs, new.outputs):
            break
    else:
        return None
    names = {name: other for name, other in counterparts.items() if old.counts[name] == new.counts[other]}
    events = [event for event in old.events if event[0] in names]

    def differs(count: int) -> bool:
        hybrid = _edited(evaluate, events[: count + 1], new, names, _replacement)
        return mismatch.shows_in(old.outputs, before.run(hybrid, [output]))

    first = bisect_left(range(len(events)), True, key=differs)
    return events[first][0] if first < len(events) else None


def changed_on_their_own(
    before: NoiseModel, after: NoiseModel, counterparts: Mapping[str, str], bypassed: Mapping[str, str]
) -> list[str]:
    """The ops of `before` whose counterparts, given the same operands and no rounding, give another result.

    The counterpart of a `bypassed` op is another op of `before`.
    """
    old, olds = _Recording(before, exactly), {new: name for name, new in counterparts.items()}
    suspects: dict[Key, tuple[np.ndarray, np.ndarray]] = {}
    """The counterpart's result, and how much of each element's difference is left to explain."""

    def suspect(op: Operation, key: Key, own: np.ndarray) -> None:
        unit = roundoff(op.dtypes[0]) if is_inexact(op.dtypes[0]) else 0
        excess = distance(own, old.values[key]) - SIDES * unit * magnitude(old.values[key])
        if (excess > 0).any():
            suspects[key] = own, excess

    def excuse(model: NoiseModel, op: Operation, key: Key, noisy: np.ndarray) -> None:
        if key in suspects:
            own, excess = suspects.pop(key)
            if (is_left := excess > SIDES * distance(own if model is after else old.values[key], noisy)).any():
                suspects[key] = own, np.where(is_left, excess, 0)

    after.run(_with_recorded_results(exactly, old, olds, suspect), None)
    for key, value in old.values.items():
        taken = old.values.get((bypassed.get(key[0], ""), *key[1:]))
        if isinstance(taken, np.ndarray) and isinstance(value, np.ndarray) and taken.shape == value.shape:
            suspect(before.interpreter.operation(before.interpreter.program.instr(key[0])), key, taken)
    kind = NoiseKind(constants=unshared(before.exact.constants, after.exact.constants))
    for number, (model, names) in product(
        range(SAMPLES), [(after, olds), (before, {each: each for each in old.counts})]
    ):
        if suspects:
            model.run(_with_recorded_results(model.sample(kind, number), old, names, partial(excuse, model)), None)
    return list(dict.fromkeys(name for name, _, _ in suspects))


def _with_recorded_results(
    evaluate: Evaluate, other: _Recording, names: Mapping[str, str], see: Callable[[Operation, Key, np.ndarray], None]
) -> Evaluate:
    """Passes each op's own result to `see`, and then continues with its counterpart's recorded value."""

    def anchored(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result, key = evaluate(op, operands, moment), (names.get(op.instr.name, ""), *_time(moment))
        theirs = other.values.get(key)
        if isinstance(result, tuple) or theirs is None or _replacement(op, np.asarray(result), theirs) is not theirs:
            return result
        see(op, key, np.asarray(result))
        return theirs if isinstance(result, np.ndarray) else result  # A constant keeps its noise.

    return anchored


def amplifier(model: NoiseModel, mismatch: Mismatch) -> str | None:
    """The first op whose error is far more than a rounding, and without whose error the output would not differ."""
    output, index = mismatch.output, mismatch.difference.index
    assert index is not None
    exact = _Recording(model, exactly, output)
    old, new = (widened(np.asarray(side[output][index])) for side in (mismatch.before, mismatch.after))
    gap = float(distance(old, new))
    share = gap / max(abs(old), abs(new)) / 2 if gap < math.inf else math.inf

    def element(evaluate: Evaluate) -> np.ndarray:
        return model.run(evaluate, [output])[output][index]

    def is_off(evaluate: Evaluate) -> bool:
        return bool(distance(exact.outputs[output][index], element(evaluate)) >= gap / ROUNDINGS)

    def is_alike(evaluate: Evaluate) -> bool:
        value = element(evaluate)
        return bool(min(distance(value, old), distance(value, new)) < gap / ROUNDINGS**2)

    def corrected(op: Operation, result: Any, right: Any) -> Any:
        if isinstance(result, tuple) or not is_inexact(op.dtypes[0]):
            # The bits of a float are only as wrong as that float is.
            return result if op.code == "bitcast-convert" else right
        unit = roundoff(op.dtypes[0])
        limit = max(min(math.sqrt(unit), share / ROUNDINGS), 2 * ROUNDINGS * unit)
        return np.where(distance(result, right) > limit * abs(right), right, result)

    # Prefer a sample that crosses the same discontinuity as the real runs did.
    samples, again = tee(filter(is_off, (model.sample(ANY, number) for number in range(SAMPLES))))
    noise = next(filter(is_alike, islice(samples, SAMPLES // ROUNDINGS)), None) or next(again, None)
    if noise is None or not exact.events:
        return None
    events, names = exact.events, {name: name for name in exact.counts}

    def first(holds: Callable[[int], bool], count: int) -> int:
        return bisect_left(range(count - 1), True, key=holds)

    def noisy_up_to(count: int) -> Evaluate:
        early = set(events[: count + 1])
        return lambda op, *others: (noise if (op.instr.name, others[1].count_before) in early else exactly)(op, *others)

    # Noise in later ops may cross another discontinuity, so it is added only to as few of the first ops as suffice.
    enough = noisy_up_to(first(lambda count: is_off(noisy_up_to(count)), len(events)))
    at = first(lambda count: not is_off(_edited(enough, events[: count + 1], exact, names, corrected)), len(events))
    return events[at][0]


def _time(moment: Moment) -> tuple[int, int]:
    return moment.count_before, moment.device


def _by_xla(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
    return op.as_written(*operands)


def _edited(
    evaluate: Evaluate, events: Sequence[Event], other: _Recording, names: Mapping[str, str], edit: Edit
) -> Evaluate:
    chosen = set(events)

    def edited(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result, name = evaluate(op, operands, moment), op.instr.name
        key = names.get(name, ""), *_time(moment)
        theirs = other.values.get(key) if (name, moment.count_before) in chosen else None
        return result if theirs is None else edit(op, result, theirs)

    return edited


def _replacement(op: Operation, result: Any, theirs: Any) -> Any:
    """The other run's value, unless its shape or element type differs. A pass may change those and adapt the users."""
    mine, others = ([(array.shape, array.dtype) for array in flattened(each)] for each in (result, theirs))
    return theirs if mine == others and isinstance(result, tuple) == isinstance(theirs, tuple) else result
