"""Compares the first snapshot with the real executable, and finds the step at which their results diverge.

Positions count snapshots: 0 is the initial program, and the real executable comes after the last one.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import CODEGEN, Progress
from hlo_viz.verify.replays import Mismatch, Replays, Results
from hlo_viz.verify.rewrites import faulty_rewrite
from hlo_viz.verify.verdict import Mark
from hlo_viz.xla import execute

T = TypeVar("T")

# If this many snapshots at the start cannot run, the later ones most likely fail for the same reason.
_MAX_BASELINES_TRIED = 8


class Found(NamedTuple):
    good: int
    """The last position that is known to agree."""
    bad: int
    mismatch: Mismatch


def bisect_positions(
    good: int,
    bad: int,
    is_bad: Callable[[int], bool | None],
    guesses: Sequence[int] = (),
    expect: Callable[[int], None] = lambda tries: None,
) -> tuple[int, int]:
    """Narrows a good and a bad position until no position between them can be tested.

    `is_bad` returns None for a position that it cannot test. The `guesses` are tried first. Before each try, `expect`
    is told about how many tries remain.
    """
    candidates = list(range(good + 1, bad))
    while candidates:
        expect(len(candidates).bit_length())
        position = next((each for each in guesses if each in candidates), candidates[len(candidates) // 2])
        if (answer := is_bad(position)) is not None:
            good, bad = (good, position) if answer else (position, bad)
        candidates = [each for each in candidates if good < each < bad and each != position]
    return good, bad


class StepSearch:
    """Runs as few of a trace's snapshots as it can, and marks each step with what the runs showed."""

    def __init__(self, replays: Replays, progress: Progress | None) -> None:
        self.replays, self.record, self.progress = replays, replays.record, progress
        steps = self.record.steps
        self.snapshots = self.record.snapshots
        self.has_executable = execute.ends_compile(self.record)
        self.names = [step.name for step in steps] + [CODEGEN] * self.has_executable
        self.marks: list[Mark] = ["skipped"] * len(self.names)
        self.reasons: dict[int, str] = {}
        """Why a step is unchecked, by its index."""
        self.start = self.reached = 0
        """The first and the last position that were compared."""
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

    def _expect(self, tries: int) -> None:
        self._expected = self._done + tries + 1

    def _find_baseline(self) -> bool:
        """Finds the first snapshot that runs.

        The steps before it are unchecked, as there is nothing to compare with.
        """
        first_reason = ""
        for position, snapshot in enumerate(self.snapshots[:_MAX_BASELINES_TRIED]):
            self._tell_position(position)
            try:
                self.baseline = self.replays.reference(snapshot)
                self.start = self.reached = position
                return True
            except HloVizError as error:
                first_reason = first_reason or str(error)
                if position < len(self.names):
                    self._mark_unchecked(position, f"the program before it cannot run: {error}")
                if isinstance(error, worker.TimedOut):
                    break
        self._give_up(f"the program before it cannot run: {first_reason}")
        return False

    def _give_up(self, reason: str) -> None:
        for index in range(len(self.names)):
            self._mark_unchecked(index, reason)

    def _mark_unchecked(self, index: int, reason: str) -> None:
        self.marks[index], self.reasons[index] = "unchecked", reason

    def _tell_position(self, position: int) -> None:
        self.tell(f"running after {self.names[position - 1]}" if position else "running the initial program")

    def _attempt(self, position: int, work: Callable[[], T]) -> T | None:
        """Returns `work()`. If that fails, it returns None and marks the step before the position as unchecked."""
        if position - 1 in self.reasons:
            return None
        if self._timed_out is not None and position > self._timed_out:
            self._mark_unchecked(
                position - 1, f"not tried, since the program after {self.names[self._timed_out - 1]} timed out"
            )
            return None
        try:
            return work()
        except HloVizError as error:
            self._mark_unchecked(position - 1, str(error))
            if isinstance(error, worker.TimedOut):
                self._timed_out = position
            return None

    def _results(self, position: int) -> Results | None:
        def run() -> Results:
            self._tell_position(position)
            is_snapshot = position < len(self.snapshots)
            return self.replays.as_written(self.snapshots[position]) if is_snapshot else self.replays.executable()

        return self._attempt(position, run)

    def _judge(self, good: int, before: Results, position: int, after: Results) -> Found | None:
        """Compares the results at two positions. If they cannot be judged, the later one is left unchecked."""
        mismatch = self._attempt(position, lambda: self.replays.compare(before, after))
        if position - 1 not in self.reasons:
            self.reached = max(self.reached, position)
        return Found(good, position, mismatch) if mismatch else None

    def _is_worse(self, found: Found) -> bool:
        return self.found is None or (not self._has_found_change and found.mismatch.difference.outcome == "changed")

    def _scan(self) -> None:
        """Compares each step with the one before it. Small changes may add up, so the two ends are compared as well."""
        last, previous = self.start, self.baseline
        for position in range(self.start + 1, len(self.names) + 1):
            results = self._results(position)
            found = self._judge(last, previous, position, results) if results else None
            if results is None or position - 1 in self.reasons:
                continue
            self._mark(position, found)
            if found and self._is_worse(found):
                self.found = found
                if self._has_found_change:
                    self.replays.narrow(found.mismatch.trial)
            last, previous = position, results
        if last > self.start + 1 and not self._has_found_change:
            found = self._judge(self.start, self.baseline, last, previous)
            if found and self._is_worse(found):
                self._bisect(found)

    def _compare_ends(self) -> None:
        """Compares the baseline with the real executable or, if that cannot run, with the last snapshot that can."""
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
        """Checks each pass of patterns one rewrite at a time, unless a change has already been found."""
        if self.replays.tolerance.is_given:
            return
        for position, step in enumerate(self.record.steps[self.start :], self.start + 1):
            if self._has_found_change or step.origin != "patterns" or step.reference or not step.rewrites:
                continue
            self.tell(f"checking the rewrites of {step.name}")
            # If the verdict depends on the interpreter and that cannot run, the reason has already been reported.
            with suppress(HloVizError):
                if mismatch := faulty_rewrite(self.replays, step):
                    self.found = Found(position - 1, position, mismatch)
                    self._mark(position, self.found)
                    self.reasons.pop(position - 1, None)

    @property
    def _has_found_change(self) -> bool:
        return self.found is not None and self.found.mismatch.difference.outcome == "changed"

    def _bisect(self, found: Found) -> None:
        """Finds the first position at which the differing element has moved by more than its allowance."""
        good, bad, mismatch = found
        self.replays.narrow(mismatch.trial)
        is_mathematical = mismatch.difference.is_mathematical
        # A difference that exists without rounding cannot come from code generation, so only snapshots are searched.
        bad = min(bad, len(self.snapshots) - 1) if is_mathematical else bad
        shows = self._interpreted(mismatch) if is_mathematical else self._replayed(mismatch)
        guesses = [] if is_mathematical or bad <= good + 1 else self._guess(good, bad, mismatch)
        good, bad = bisect_positions(good, bad, shows, guesses, self._expect)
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
        """The positions around the step that the interpreter blames.

        This needs no compile, and XLA then confirms it.
        """
        self.tell("looking for the step at fault")
        run, later = partial(self.replays.interpreted, mismatch=mismatch), self.snapshots[good + 1 : bad + 1]
        try:
            olds = run(self.snapshots[good])
            first = good + 1 + bisect_left(later, True, key=lambda snapshot: mismatch.shows_in(olds, run(snapshot)))
        except HloVizError:
            return []
        return [first, first - 1]

    def _mark(self, position: int, found: Found | None) -> None:
        if found:
            self.marks[position - 1] = "differs" if found.mismatch.difference.outcome == "changed" else "rounding"
        else:
            is_reference = position <= len(self.record.steps) and self.record.steps[position - 1].reference
            self.marks[position - 1] = "reference" if is_reference else "same"
