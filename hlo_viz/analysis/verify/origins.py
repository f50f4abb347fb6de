"""Finds the op at which a difference starts, and the op that amplifies it, by giving ops another run's values.

An op is at fault if handing it its other value is what makes the output differ. That holds inside loops and calls too,
and needs no threshold besides the comparison's own.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hlo_viz.analysis.interpreter import Evaluate, Moment, Operation, exactly, widened
from hlo_viz.analysis.interpreter.precision import distance, is_inexact, roundoff
from hlo_viz.analysis.interpreter.xla_kernel import flattened
from hlo_viz.analysis.verify.comparison import ANY
from hlo_viz.analysis.verify.noise import ROUNDINGS, SAMPLES, Model
from hlo_viz.analysis.verify.replays import Mismatch

Event = tuple[str, int]
"""An op's name, and how many times it has been evaluated before."""
Edit = Callable[[Operation, Any, Any], Any]
"""Given an op, its result and the other run's, it gives the result to go on with."""

# The most elements that are kept of one run.
_MAX_ELEMENTS = 1 << 27


class _Recording:
    """A run that keeps what each op gave."""

    def __init__(self, model: Model, evaluate: Evaluate, output: int | None = None) -> None:
        self.values: dict[tuple[str, int, int], Any] = {}
        self.events: list[Event] = []
        self._evaluate, self._room = evaluate, _MAX_ELEMENTS
        self.outputs = model.run(self._keep, None if output is None else [output])
        self.counts = Counter(name for name, _ in self.events)

    def _keep(self, op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result = self._evaluate(op, operands, moment)
        if not moment.device:
            self.events.append((op.instr.name, moment.count_before))
        size = sum(array.size for array in flattened(result) if array.flags.owndata)
        if size <= self._room:
            self.values[op.instr.name, moment.count_before, moment.device] = result
            self._room -= size
        return result


def first_to_differ(before: Model, after: Model, counterparts: Mapping[str, str], mismatch: Mismatch) -> str | None:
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


def changed_on_their_own(before: Model, after: Model, counterparts: Mapping[str, str]) -> list[str]:
    """The ops of `before` whose counterparts, given the same operands, are off by more than a rounding. Worst first."""
    old, olds = _Recording(before, exactly), {new: name for name, new in counterparts.items()}
    errors: dict[str, float] = {}

    def anchored(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result, name = op(*operands), olds.get(op.instr.name, "")
        right = old.values.get((name, moment.count_before, moment.device))
        if right is None or _replacement(op, result, right) is not right:
            return result
        for mine, theirs, dtype in zip(flattened(result), flattened(right), op.dtypes):
            gap = distance(mine, theirs)
            error = np.where(gap > 0, gap / (roundoff(dtype) * abs(theirs)), 0) if is_inexact(dtype) else gap
            errors[name] = max(errors.get(name, 0), float(np.nan_to_num(error, nan=np.inf).max(initial=0)))
        return right

    after.run(anchored, None)
    return sorted(
        (name for name, error in errors.items() if error > ROUNDINGS / 2), key=errors.__getitem__, reverse=True
    )


def amplifier(model: Model, mismatch: Mismatch) -> str | None:
    """The first op whose result is off by far more than a rounding, and has to be for the output to differ."""
    output, index = mismatch.output, mismatch.difference.index
    assert index is not None
    exact = _Recording(model, exactly, output)
    old, new = (widened(np.asarray(side[output][index])) for side in (mismatch.before, mismatch.after))
    gap = float(distance(old, new))
    share = gap / max(abs(old), abs(new)) / 2 if gap < math.inf else math.inf

    def is_off(evaluate: Evaluate) -> bool:
        noisy = model.run(evaluate, [output])[output]
        return bool(distance(exact.outputs[output], noisy)[index] >= gap / ROUNDINGS)

    def healed(op: Operation, result: Any, right: Any) -> Any:
        if isinstance(result, tuple) or not is_inexact(op.dtypes[0]):
            return right
        unit = roundoff(op.dtypes[0])
        limit = max(min(math.sqrt(unit), share / ROUNDINGS), 2 * ROUNDINGS * unit)
        return np.where(distance(result, right) > limit * abs(right), right, result)

    noise = next(filter(is_off, (model.sample(ANY, number) for number in range(SAMPLES))), None)
    if noise is None:
        return None
    events, names = exact.events, {name: name for name in exact.counts}
    first = bisect_left(
        range(len(events)),
        True,
        key=lambda count: not is_off(_edited(noise, events[: count + 1], exact, names, healed)),
    )
    return events[min(first, len(events) - 1)][0] if events else None


def _by_xla(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
    return op.as_written(*operands)


def _edited(
    evaluate: Evaluate, events: Sequence[Event], other: _Recording, names: Mapping[str, str], edit: Edit
) -> Evaluate:
    chosen = set(events)

    def edited(op: Operation, operands: Sequence[Any], moment: Moment) -> Any:
        result, name = evaluate(op, operands, moment), op.instr.name
        key = names.get(name, ""), moment.count_before, moment.device
        theirs = other.values.get(key) if (name, moment.count_before) in chosen else None
        return result if theirs is None else edit(op, result, theirs)

    return edited


def _replacement(op: Operation, result: Any, theirs: Any) -> Any:
    """A pass may give a node another shape or kind of element, which its users make up for."""
    mine, others = ([(array.shape, array.dtype) for array in flattened(each)] for each in (result, theirs))
    return theirs if mine == others and isinstance(result, tuple) == isinstance(theirs, tuple) else result
