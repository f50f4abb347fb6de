"""Follows a difference from an output back through the values of nodes, to the change at which it starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from hlo_viz import execute
from hlo_viz.analysis.diff import Diff, step_diff
from hlo_viz.analysis.matching.places import Flow, Place
from hlo_viz.analysis.matching.signatures import same_shapes
from hlo_viz.analysis.verify.replays import Mismatch, Replays
from hlo_viz.analysis.verify.tolerance import severity
from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.records import StepRecord
from hlo_viz.ir.types import Tensor, leaves

Values = Mapping[str, Sequence[np.ndarray]]

# The most elements that are read back from either program. The nodes that the step touched come first.
_MAX_ELEMENTS = 1 << 27
# A node that only passes on its input's difference is not where that starts.
_GROWTH = 1.5


def output_place(flow: Flow, output: int, count: int) -> Place:
    """The instruction that gives one of the entry's flat outputs, or its root if tuples nest."""
    main = flow.program.main
    root = Place(main.by_name[main.root])
    is_list = opcode(root.instr.op) in ("tuple", "return") and len(root.instr.operands) == count
    return flow.operands(root)[output] if is_list and output < count else root


def follow_difference(
    replays: Replays, step: StepRecord, replaced: Mapping[str, str], mismatch: Mismatch
) -> tuple[str, str | None]:
    """The instruction of `before` at which the difference starts, and the first of `after` that has another value."""
    before, after, changes = step.before.program, step.after.program, step_diff(step)
    pairs = _counterparts(before, after, changes, replaced)
    arguments, call = replays.trials[mismatch.trial], replays.record.call
    olds = execute.node_values(before, arguments, list(pairs), call=call)
    news = execute.node_values(after, arguments, list(dict.fromkeys(pairs.values())), call=call)
    trail = _Trail(before, changes, pairs, olds, news)
    path = trail.walk(output_place(trail.flow, mismatch.output, len(mismatch.before)))
    start = path[-1]
    # Where a value that was there before took over, it is its new user that differs.
    is_bypassed = start in replaced and pairs.get(start) not in changes.added
    return start, pairs.get(path[-2] if is_bypassed and len(path) > 1 else start)


def _counterparts(before: Program, after: Program, changes: Diff, replaced: Mapping[str, str]) -> dict[str, str]:
    touched = [*replaced, *(changes.backward[name] for name in changes.changed)]
    pairs, room = {}, _MAX_ELEMENTS
    for old in dict.fromkeys((*touched, *before.instrs)):
        instr, new = before.instrs[old], changes.forward.of(old) or replaced.get(old)
        if (
            new is None
            or opcode(instr.op) in ("parameter", "tuple", "return")
            or not _is_comparable(instr, after.instrs[new])
        ):
            continue
        size = sum(leaf.size or 0 for leaf in leaves(instr.type) if isinstance(leaf, Tensor))
        if size <= room:
            pairs[old], room = new, room - size
    return pairs


def _is_comparable(old: Instr, new: Instr) -> bool:
    """A pass may widen a type, or turn a value into another shape that its users make up for."""
    first, second = ([leaf.shape for leaf in leaves(instr.type) if isinstance(leaf, Tensor)] for instr in (old, new))
    return bool(first) and (same_shapes(old, new) or first == second)


class _Trail:
    def __init__(self, before: Program, changes: Diff, pairs: Mapping[str, str], olds: Values, news: Values) -> None:
        self.flow = Flow(before)
        self._values = {old: (olds[old], news[new]) for old, new in pairs.items() if old in olds and new in news}
        self._severities: dict[str, float] = {}
        edited = (changes.backward[name] for name in changes.changed if name not in changes.rewired)
        self._touched = {*changes.removed, *edited}

    def walk(self, place: Place) -> list[str]:
        """Goes to the input that differs most, until a node that the step touched differs more than rounding in its
        inputs explains, or until no input differs at all."""
        path: list[str] = []
        while True:
            name = place.instr.name
            path.append(name)
            worst = max(self._inputs(place), key=self._severity, default=None)
            if worst is None or self._severity(worst) == 0 or worst.instr.name in path:
                return path
            is_wrapper = self.flow.unwrap(place) is not None
            is_suspect = name in self._touched and name in self._values and not is_wrapper
            if is_suspect and self._severity(worst) <= 1 and self._severity(place) > _GROWTH * self._severity(worst):
                return path
            place = worst

    def _severity(self, place: Place) -> float:
        name = place.instr.name
        if name not in self._severities:
            self._severities[name] = max(map(severity, *self._values[name]), default=0.0)
        return self._severities[name]

    def _inputs(self, place: Place) -> list[Place]:
        """The nearest nodes before this one that have a value on both sides."""
        found, pending, seen = [], self._sources(place), set()
        for source in pending:
            if source.instr.name not in seen:
                seen.add(source.instr.name)
                if source.instr.name in self._values:
                    found.append(source)
                else:
                    pending.extend(self._sources(source))
        return found

    def _sources(self, place: Place) -> list[Place]:
        inner = self.flow.unwrap(place)
        return [inner] if inner else self.flow.operands(place)
