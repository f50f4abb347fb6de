"""Holds the first snapshot against the real executable, and finds the step at which they part.

Positions count snapshots: 0 is the initial program, and the real executable comes after the last one.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import CODEGEN, Progress
from hlo_viz.verify.replays import Mismatch, Replays, Results
from hlo_viz.verify.rewrites import faulty_rewrite
from hlo_viz.verify.verdict import Mark
from hlo_viz.xla import execute

T = TypeVar("T")

# If so many snapshots from the start cannot run, the reason is most likely in them all.
_MAX_FALSE_STARTS = 8


class Found(NamedTuple):
    good: int
    """The last position that is known to agree."""
    bad: int
    mismatch: Mismatch


class Search:
    def __init__(self, replays: Replays, progress: Progress | None) -> None:
        self.replays, self.record, self.progress = replays, replays.record, progress
        steps = self.record.steps
        self.snapshots = [self.record.initial, *(step.after for step in steps)]
        self.has_executable = execute.ends_compile(self.record)
        self.names = [step.name for step in steps] + [CODEGEN] * self.has_executable
        self.marks: list[Mark] = ["skipped"] * len(self.names)
        self.reasons: dict[int, str] = {}
        """Why a step is unchecked, by its index."""
        self.start = self.reached = 0
        """The first and the last position that were held against each other."""
        self.baseline = Results(self.record.initial, {})
        self.found: Found | None = None
        self._done, self._expected, self._doing = 0, 2, ""
        self._timed_out: int | None = None
        replays.tick = lambda: progress(self._done - 1, self._expected, self._doing) if progress else None

    def run(self, *, every: bool) -> None:
        self._expected = len(self.names) + 1 if every else 2
        if not self._find_baseline():
            return
        if not self.replays.is_repeatable(self.baseline):
            return self._give_up("it gives another result each time it runs, so no two runs can be compared")
        if every:
            self._scan()
        else:
            self._compare_ends()
        self._check_rewrites()
        if self.found:
            self.replays.narrow(self.found.mismatch.trial)

    def tell(self, doing: str) -> None:
        self._done, self._expected, self._doing = self._done + 1, max(self._expected, self._done + 1), doing
        self.replays.tick()

    def _find_baseline(self) -> bool:
        """The first snapshot that runs. The steps up to it have nothing to be held against."""
        first_reason = ""
        for position, snapshot in enumerate(self.snapshots[:_MAX_FALSE_STARTS]):
            self._tell_position(position)
            try:
                self.baseline = self.replays.reference(snapshot)
                self.start = self.reached = position
                return True
            except HloVizError as error:
                first_reason = first_reason or str(error)
                if position < len(self.names):
                    self._leave(position, f"the program before it cannot run: {error}")
                if isinstance(error, worker.TimedOut):
                    break
        self._give_up(f"the program before it cannot run: {first_reason}")
        return False

    def _give_up(self, reason: str) -> None:
        for index in range(len(self.names)):
            self._leave(index, reason)

    def _leave(self, index: int, reason: str) -> None:
        self.marks[index], self.reasons[index] = "unchecked", reason

    def _tell_position(self, position: int) -> None:
        self.tell(f"running after {self.names[position - 1]}" if position else "running the initial program")

    def _attempt(self, position: int, work: Callable[[], T]) -> T | None:
        """None if the work on that position fails, which leaves its step unchecked."""
        if position - 1 in self.reasons:
            return None
        if self._timed_out is not None and position > self._timed_out:
            self._leave(position - 1, f"not tried, since the program after {self.names[self._timed_out - 1]} timed out")
            return None
        try:
            return work()
        except HloVizError as error:
            self._leave(position - 1, str(error))
            if isinstance(error, worker.TimedOut):
                self._timed_out = position
            return None

    def _results(self, position: int) -> Results | None:
        def run() -> Results:
            self._tell_position(position)
            is_snapshot = position < len(self.snapshots)
            return self.replays.strict(self.snapshots[position]) if is_snapshot else self.replays.real()

        return self._attempt(position, run)

    def _judge(self, good: int, before: Results, position: int, after: Results) -> Found | None:
        """Compares the results at two positions. If they cannot be judged, the later one is left unchecked."""
        mismatch = self._attempt(position, lambda: self.replays.compare(before, after))
        if position - 1 not in self.reasons:
            self.reached = max(self.reached, position)
        return Found(good, position, mismatch) if mismatch else None

    def _is_worse(self, found: Found) -> bool:
        return self.found is None or (not self._is_settled and found.mismatch.difference.outcome == "changed")

    def _scan(self) -> None:
        """Each step is held against the one before. Small changes may add up, so the two ends are compared as well."""
        last, previous = self.start, self.baseline
        for position in range(self.start + 1, len(self.names) + 1):
            results = self._results(position)
            found = self._judge(last, previous, position, results) if results else None
            if results is None or position - 1 in self.reasons:
                continue
            self._mark(position, found)
            if found and self._is_worse(found):
                self.found = found
                if self._is_settled:
                    self.replays.narrow(found.mismatch.trial)
            last, previous = position, results
        if last > self.start + 1 and not self._is_settled:
            found = self._judge(self.start, self.baseline, last, previous)
            if found and self._is_worse(found):
                self._bisect(found)

    def _compare_ends(self) -> None:
        """The real executable is tried first. Where it cannot run, the last snapshot that can stands in."""
        candidates = list(range(self.start + 1, len(self.names) + 1))
        while candidates:
            is_end = self._timed_out is None and len(self.reasons) <= self.start + 1
            position = candidates.pop(-1 if is_end else len(candidates) // 2)
            if (results := self._results(position)) is None:
                continue
            if found := self._judge(self.start, self.baseline, position, results):
                return self._bisect(found)
            if position - 1 in self.reasons:
                return
            self._mark(position, None)
            candidates = [each for each in candidates if each > position]

    def _check_rewrites(self) -> None:
        """Looks inside each pass of patterns, unless a change is known."""
        if self.replays.tolerance.is_given:
            return
        for position, step in enumerate(self.record.steps[self.start :], self.start + 1):
            if self._is_settled or step.origin != "patterns" or step.reference or not step.rewrites:
                continue
            self.tell(f"checking the rewrites of {step.name}")
            # What keeps the interpreter from running has already been reported, if the verdict rests on it.
            with suppress(HloVizError):
                if mismatch := faulty_rewrite(self.replays, step):
                    self.found = Found(position - 1, position, mismatch)
                    self._mark(position, self.found)
                    self.reasons.pop(position - 1, None)

    @property
    def _is_settled(self) -> bool:
        return self.found is not None and self.found.mismatch.difference.outcome == "changed"

    def _bisect(self, found: Found) -> None:
        """Finds the first position at which the element that differs has moved by more than it may."""
        good, bad, mismatch = found
        self.replays.narrow(mismatch.trial)
        is_mathematical = mismatch.difference.is_mathematical
        # What differs without rounding differs in a snapshot, and the interpreter is the one that sees it.
        bad = min(bad, len(self.snapshots) - 1) if is_mathematical else bad
        shows = self._interpreted(mismatch) if is_mathematical else self._replayed(mismatch)
        candidates = list(range(good + 1, bad))
        guesses = [] if is_mathematical or not candidates else self._guess(good, bad, mismatch)
        while candidates:
            self._expected = self._done + len(candidates).bit_length() + 1
            position = next((each for each in guesses if each in candidates), candidates[len(candidates) // 2])
            candidates.remove(position)
            is_bad = shows(position)
            if is_bad is not None:
                good, bad = (good, position) if is_bad else (position, bad)
            candidates = [each for each in candidates if good < each < bad]
        self.found = Found(good, bad, mismatch)
        self._mark(bad, self.found)

    def _replayed(self, mismatch: Mismatch) -> Callable[[int], bool | None]:
        def shows(position: int) -> bool | None:
            if (results := self._results(position)) is None:
                return None
            olds, news = mismatch.before, results.outputs[mismatch.trial]
            return len(olds) != len(news) or mismatch.shows_in(dict(enumerate(olds)), dict(enumerate(news)))

        return shows

    def _interpreted(self, mismatch: Mismatch) -> Callable[[int], bool | None]:
        olds = self.replays.interpreted(self.snapshots[self.start], mismatch)

        def shows(position: int) -> bool:
            self._tell_position(position)
            return mismatch.shows_in(olds, self.replays.interpreted(self.snapshots[position], mismatch))

        return lambda position: self._attempt(position, lambda: shows(position))

    def _guess(self, good: int, bad: int, mismatch: Mismatch) -> list[int]:
        """The positions around the step that the interpreter blames. It needs no compile, and XLA then confirms it."""
        self.tell("looking for the step at fault")
        positions = range(good + 1, min(bad + 1, len(self.snapshots)))
        try:
            olds = self.replays.interpreted(self.snapshots[good], mismatch)
            first = positions.start + bisect_left(
                positions,
                True,
                key=lambda at: mismatch.shows_in(olds, self.replays.interpreted(self.snapshots[at], mismatch)),
            )
        except HloVizError:
            return []
        return [first, first - 1]

    def _mark(self, position: int, found: Found | None) -> None:
        if found:
            self.marks[position - 1] = "differs" if found.mismatch.difference.outcome == "changed" else "rounding"
        else:
            is_reference = position <= len(self.record.steps) and self.record.steps[position - 1].reference
            self.marks[position - 1] = "reference" if is_reference else "same"
