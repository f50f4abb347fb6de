"""Holds the first snapshot against the real executable, and finds the step at which they part.

Positions count snapshots: 0 is the initial program, and the real executable comes after the last one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hlo_viz import execute, worker
from hlo_viz.analysis.verify import inputs, sentences
from hlo_viz.analysis.verify.cause import Cause, cause_in_codegen, cause_in_step
from hlo_viz.analysis.verify.replays import Mismatch, Replays, Results
from hlo_viz.analysis.verify.verdict import CODEGEN, Culprit, Mark, Unchecked, Verdict
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import Flat
from hlo_viz.ir.records import Progress, TraceRecord
from hlo_viz.xla.arguments import bind

# A trace of this many steps or fewer runs each of them.
SHORT = 12
# If so many snapshots from the start cannot run, the reason is most likely in them all.
_MAX_FALSE_STARTS = 8


def verify(
    record: TraceRecord,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    exact: bool = False,
    every: bool = False,
    progress: Progress | None = None,
    timeout: float = execute.TIMEOUT,
) -> Verdict:
    """Arguments that do not fit raise. A step that cannot run does not: the verdict lists it."""
    trials, made_up = _trials(record, args, kwargs)
    if not record.steps:
        try:
            record = execute.compile(record, like=trials[0])
        except HloVizError as error:
            unchecked = (Unchecked(CODEGEN, str(error)),)
            return Verdict(record, sentences.nothing_to_compare(str(error)), (), unchecked, trials[0])
    search = _Search(Replays(record, trials, exact=exact, timeout=timeout), progress)
    search.run(every=every or len(record.steps) <= SHORT)
    return search.verdict(made_up=made_up)


def sample_arguments(record: TraceRecord) -> Flat:
    """Those given to `trace`, or else seeded random ones."""
    return _trials(record, (), None)[0][0]


def _trials(record: TraceRecord, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> tuple[list[Flat], bool]:
    program = record.initial.program
    if args or kwargs:
        return [bind(program, args, record.call, kwargs)], False
    if record.call and record.call.arguments is not None:
        return [bind(program, record.call.arguments, record.call)], False
    signature = execute.signature(program)
    compilation = record.steps[-1].compilation if record.steps else None
    if compilation and not all(type_.is_static for type_ in signature):
        signature = execute.signature(compilation.start.program)
    closed_over = tuple(map(np.asarray, record.call.closed_over)) if record.call else ()
    free = signature[len(closed_over) :]
    return [Flat((*closed_over, *drawn)) for drawn in inputs.generated(program, free)], bool(free)


class _Search:
    def __init__(self, replays: Replays, progress: Progress | None) -> None:
        self.replays, self.record, self.progress = replays, replays.record, progress
        steps = self.record.steps
        self.snapshots = [self.record.initial, *(step.after for step in steps)]
        self.has_executable = execute.ends_compile(self.record)
        self.names = [step.name for step in steps] + [CODEGEN] * self.has_executable
        self.marks: list[Mark] = ["skipped"] * len(self.names)
        self.reasons: dict[int, str] = {}
        self.start = 0
        self.baseline: Results = {}
        self.found: tuple[int, int, Mismatch] | None = None
        """The last position that agrees, the first that does not, and how it differs."""
        self._done = 0
        self._expected = 2
        self._timed_out: int | None = None

    def run(self, *, every: bool) -> None:
        self._expected = len(self.names) + 1 if every else 2
        if not self._find_baseline():
            return
        if every:
            self._scan()
        else:
            self._bisect()
        if self.found and not self._is_repeatable():
            self.found = None
            self._give_up(0, "it gives another result each time it runs, so no two runs can be compared")

    def _find_baseline(self) -> bool:
        """The first snapshot that runs. The steps up to it have nothing to be held against."""
        first_reason = ""
        for position, snapshot in enumerate(self.snapshots[:_MAX_FALSE_STARTS]):
            self._tell(position)
            try:
                self.baseline, self.start = self.replays.reference(snapshot), position
                return True
            except HloVizError as error:
                first_reason = first_reason or str(error)
                if position < len(self.names):
                    self._leave(position, f"the program before it cannot run: {error}")
                if isinstance(error, worker.TimedOut):
                    break
        self._give_up(0, f"the program before it cannot run: {first_reason}")
        return False

    def _give_up(self, first: int, reason: str) -> None:
        for index in range(first, len(self.names)):
            self._leave(index, reason)

    def _leave(self, index: int, reason: str) -> None:
        self.marks[index], self.reasons[index] = "unchecked", reason

    def _tell(self, position: int) -> None:
        if self.progress:
            self._expected = max(self._expected, self._done + 1)
            what = f"running after {self.names[position - 1]}" if position else "running the initial program"
            self.progress(self._done, self._expected, what)
        self._done += 1

    def _results(self, position: int) -> Results | None:
        if position - 1 in self.reasons:
            return None
        if self._timed_out is not None and position > self._timed_out:
            self._leave(position - 1, f"not tried, since the program after {self.names[self._timed_out - 1]} timed out")
            return None
        self._tell(position)
        try:
            return (
                self.replays.strict(self.snapshots[position]) if position < len(self.snapshots) else self.replays.real()
            )
        except HloVizError as error:
            self._leave(position - 1, str(error))
            if isinstance(error, worker.TimedOut):
                self._timed_out = position
            return None

    def _scan(self) -> None:
        """Each step is held against the one before. Small changes may add up, so against the first as well."""
        last, previous = self.start, self.baseline
        for position in range(self.start + 1, len(self.names) + 1):
            results = self._results(position)
            if results is None:
                continue
            mismatch = self.replays.compare(previous, results)
            if mismatch is None and self.found is None and previous is not self.baseline:
                mismatch = self.replays.compare(self.baseline, results)
            self._mark(position, mismatch)
            if mismatch and self.found is None:
                self.found = last, position, mismatch
                self.replays.narrow(mismatch.trial)
            last, previous = position, results

    def _bisect(self) -> None:
        """The real executable is tried first. Where it cannot run, the last snapshot that can stands in."""
        good, bad = self.start, len(self.names) + 1
        candidates = list(range(good + 1, bad))
        while candidates:
            is_end = self.found is None and (self._timed_out is None and len(self.reasons) <= self.start + 1)
            position = candidates.pop(-1 if is_end else len(candidates) // 2)
            results = self._results(position)
            if results is None:
                continue
            mismatch = self.replays.compare(self.baseline, results)
            if mismatch is None:
                good = position
                self._mark(position, None)
                self.found = self.found and (good, bad, self.found[2])
            else:
                bad, self.found = position, (good, position, mismatch)
                self.replays.narrow(mismatch.trial)
            candidates = [position for position in candidates if good < position < bad]
            self._expected = self._done + len(candidates).bit_length() + bool(self.found)
        if self.found:
            self._mark(bad, self.found[2])

    def _mark(self, position: int, mismatch: Mismatch | None) -> None:
        is_reference = position <= len(self.record.steps) and self.record.steps[position - 1].reference
        self.marks[position - 1] = "differs" if mismatch else "reference" if is_reference else "same"

    def _is_repeatable(self) -> bool:
        return self.replays.compare(self.baseline, self.replays.strict(self.snapshots[self.start])) is None

    def verdict(self, *, made_up: bool) -> Verdict:
        steps, replays = self.record.steps, self.replays
        marks = tuple(
            "reference" if step.reference and mark == "skipped" else mark for step, mark in zip(steps, self.marks)
        )
        unchecked = tuple(Unchecked(self.names[index], reason) for index, reason in sorted(self.reasons.items()))
        arguments = next(iter(replays.trials.values()))
        closed_over = len(self.record.call.closed_over) if self.record.call else 0
        references = [step.name for step, mark in zip(steps, marks) if mark == "reference"]
        if self.found is None:
            sentence = sentences.agreement(
                sentences.Run(
                    marks=self.marks,
                    has_executable=self.has_executable,
                    exact=replays.exact,
                    rounding=replays.rounding,
                    made_up=len(replays.trials) if made_up else 0,
                    dropped=replays.dropped,
                    outputs=list(self.baseline.values()),
                )
            )
            sentence = " ".join(filter(None, [sentence, *sentences.caveats(references, unchecked)]))
            return Verdict(self.record, sentence, marks, unchecked, arguments)
        good, bad, mismatch = self.found
        culprit = Culprit(self.names[bad - 1], bad - 1 if bad <= len(steps) else None)
        cause = self._cause(culprit, mismatch) if good == bad - 1 else Cause()
        parts = [
            sentences.blame(culprit.name, self.names[good : bad - 1], cause, mismatch),
            sentences.failing_input(arguments[closed_over:]) if made_up else "",
            *sentences.caveats(references, unchecked),
        ]
        sentence = " ".join(filter(None, parts))
        return Verdict(
            self.record, sentence, marks, unchecked, arguments, culprit, cause.node, cause.rewrite, cause.source
        )

    def _cause(self, culprit: Culprit, mismatch: Mismatch) -> Cause:
        if culprit.step is None:
            return cause_in_codegen(self.record, mismatch)
        if self.progress:
            self.progress(self._done, self._done + 1, f"looking inside {culprit.name}")
        return cause_in_step(self.replays, culprit.step, mismatch)
