"""Runs a trace's snapshots and its real executable on the same inputs, and compares what they give."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hlo_viz import execute, worker
from hlo_viz.analysis.verify import inputs, tolerance
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.types import Tensor

Outputs = list[np.ndarray]
Results = dict[int, Outputs]
"""The outputs for each input that is still being tried."""

_NUDGES = 4
# A made-up infinity can keep a loop from ending, so later inputs get only this many seconds more than the first took.
_PATIENCE = 2.0


@dataclass(frozen=True, eq=False)
class Mismatch:
    trial: int
    output: int
    before: Outputs
    after: Outputs
    mask: np.ndarray
    """Which elements of that output differ. It is empty if the number of outputs does."""


class Replays:
    def __init__(self, record: TraceRecord, trials: Sequence[Flat], *, exact: bool, timeout: float) -> None:
        self.record, self.exact, self.timeout = record, exact, timeout
        self.trials = dict(enumerate(trials))
        self.dropped = 0
        self.rounding = tolerance.Rounding()
        self._reference: Snapshot | None = None
        self._spreads: dict[int, list[tuple[np.ndarray, ...]]] = {}

    def reference(self, snapshot: Snapshot) -> Results:
        """Runs the program that the others are held against. Made-up inputs that it cannot take are dropped."""
        program, results = snapshot.program, {}
        limit, started = self.timeout, time.monotonic()
        for trial, arguments in self.trials.items():
            try:
                results[trial] = self._run(program, arguments, limit)
                if not trial:
                    limit = min(limit, time.monotonic() - started + _PATIENCE)
            except HloVizError as error:
                if not trial:
                    raise
                if isinstance(error, worker.TimedOut):
                    break
        self.dropped = len(self.trials) - len(results)
        self.trials = {trial: self.trials[trial] for trial in results}
        self._reference = snapshot
        self.rounding = tolerance.Rounding.of(program)
        return results

    def strict(self, snapshot: Snapshot) -> Results:
        program = snapshot.program
        return self._each(lambda arguments: self._run(program, arguments))

    def real(self) -> Results:
        compilation, call = self.record.steps[-1].compilation, self.record.call
        assert compilation is not None
        return self._each(lambda arguments: execute.real(compilation, arguments, call=call, timeout=self.timeout))

    def narrow(self, trial: int) -> None:
        self.trials = {trial: self.trials[trial]}

    def compare(self, before: Results, after: Results) -> Mismatch | None:
        for trial in list(self.trials):
            mismatch = self._mismatch(trial, before[trial], after[trial])
            if mismatch is None:
                continue
            if not trial or len(self.trials) == 1 or not self._is_chaotic(trial):
                return mismatch
            del self.trials[trial]
            self.dropped += 1
        return None

    def _mismatch(self, trial: int, olds: Outputs, news: Outputs) -> Mismatch | None:
        if len(olds) != len(news):
            return Mismatch(trial, min(len(olds), len(news)), olds, news, np.ones(0, bool))
        for output, (old, new) in enumerate(zip(olds, news)):
            mask = tolerance.differing(old, new, self.exact, slack=0.0)
            if mask.any() and not self.exact and tolerance.is_inexact(old) and Tensor.of(old) == Tensor.of(new):
                spreads = self._nudged(trial)
                # An earlier step may have changed the outputs' number or types.
                if output < len(spreads) and Tensor.of(spreads[output][0]) == Tensor.of(old):
                    mask = self.rounding.unexplained(old, new, spreads[output])
            if mask.any():
                return Mismatch(trial, output, olds, news, mask)
        return None

    def _each(self, run: Callable[[Flat], Outputs]) -> Results:
        return {trial: run(arguments) for trial, arguments in self.trials.items()}

    def _run(self, program: Program, arguments: Flat, timeout: float | None = None) -> Outputs:
        return execute.run(program, arguments, call=self.record.call, timeout=timeout or self.timeout)

    def _nudged(self, trial: int) -> list[tuple[np.ndarray, ...]]:
        """For each output of the reference, its value and then its values for arguments a few roundings off."""
        if trial not in self._spreads:
            assert self._reference is not None
            program, arguments = self._reference.program, self.trials[trial]
            try:
                others = [self._run(program, inputs.nudged(arguments, self.rounding, seed)) for seed in range(_NUDGES)]
            except HloVizError:
                others = []
            self._spreads[trial] = list(zip(self._run(program, arguments), *others))
        return self._spreads[trial]

    def _is_chaotic(self, trial: int) -> bool:
        return not self.exact and any(map(self.rounding.is_chaotic, self._nudged(trial)))
