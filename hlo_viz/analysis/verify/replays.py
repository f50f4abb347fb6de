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
from hlo_viz.ir.ops import opcode
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.types import Tensor

Outputs = list[np.ndarray]
Results = dict[int, Outputs]
"""The outputs for each input that is still being tried."""

_NUDGES = 3
# Layers of these amplify rounding, and may move a value by this share of it.
_PRODUCTS = ("dot", "convolution")
_AMPLIFIED = 0.01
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
        self._reference: Snapshot | None = None
        self._has_products = False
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
        self._has_products = any(opcode(instr.op) in _PRODUCTS for instr in program.instrs.values())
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
                mask = tolerance.differing(old, new, slack=self._slack(trial, output, old))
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
                others = [self._run(program, inputs.nudged(arguments, seed)) for seed in range(_NUDGES)]
            except HloVizError:
                others = []
            self._spreads[trial] = list(zip(self._run(program, arguments), *others))
        return self._spreads[trial]

    def _slack(self, trial: int, output: int, like: np.ndarray) -> np.ndarray | float:
        spreads = self._nudged(trial)
        # An earlier step may have changed the outputs' number or shapes.
        if output >= len(spreads) or spreads[output][0].shape != like.shape:
            return 0.0
        own, *others = spreads[output]
        return tolerance.slack(own, others, _AMPLIFIED if self._has_products else 0.0)

    def _is_chaotic(self, trial: int) -> bool:
        """Whether a made-up input saturates a network so that rounding alone decides its outputs."""
        if self.exact or not self._has_products:
            return False
        return any(
            tolerance.differing(
                own, other, slack=tolerance.slack(own, others, _AMPLIFIED / tolerance.NOISE_MARGIN)
            ).any()
            for own, *others in self._nudged(trial)
            for other in others
        )
