"""Runs a trace's snapshots and its real executable on the same inputs, and compares what they give."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Evaluate, Interpreter, exactly, rounded
from hlo_viz.interpreter.precision import distance
from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.types import Tensor
from hlo_viz.verify.comparison import Difference, Tolerance, compare
from hlo_viz.verify.noise import NoiseModel
from hlo_viz.xla import execute
from hlo_viz.xla.devices import devices_of

Outputs = list[np.ndarray]
Values = Mapping[int, np.ndarray]

# A made-up infinity can make a loop endless, so each later input gets only this much more time than the first took.
_EXTRA_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Results:
    snapshot: Snapshot
    """What was run, or what the executable was generated from."""
    outputs: Mapping[int, Outputs]
    """The outputs for each input that is still being tried, by the input's number."""


@dataclass(frozen=True, eq=False)
class Mismatch:
    trial: int
    output: int
    before: Outputs
    after: Outputs
    difference: Difference
    rewrite: int | None = None
    """The index of the rewrite within its step, if the programs around a single rewrite were compared."""

    @property
    def mask(self) -> np.ndarray:
        """Which elements of that output differ. It is empty if the two sides have different numbers of outputs."""
        return self.difference.mask

    @property
    def evaluate(self) -> Evaluate:
        """How the interpreter has to run the two sides to see this difference."""
        return exactly if self.difference.is_mathematical else rounded

    def shows_in(self, olds: Values, news: Values) -> bool:
        """Whether two other results differ in the same element, by more than the comparison allowed it."""
        old, new, index = olds.get(self.output), news.get(self.output), self.difference.index
        if old is None or new is None or Tensor.of(old) != Tensor.of(new):
            return old is not new
        if index is None or old.shape != self.mask.shape:
            return False
        if self.difference.allowance < 0:
            return old[index].tobytes() != new[index].tobytes()
        gap = float(distance(old[index], new[index]))
        return gap > self.difference.allowance or gap == np.inf


class Replays:
    def __init__(
        self, record: TraceRecord, trials: Sequence[Flat], tolerance: Tolerance, timeout: float, *, is_made_up: bool
    ) -> None:
        self.is_made_up = is_made_up
        self.record, self.tolerance, self.timeout = record, tolerance, timeout
        self.trials = dict(enumerate(trials))
        self.dropped = 0
        """How many made-up inputs the first program could not run."""
        self.tick: Callable[[], None] = lambda: None
        """Called before each of the interpreter's runs."""
        self.model = lru_cache(maxsize=4)(self._new_model)

    def reference(self, snapshot: Snapshot) -> Results:
        """Runs the program that the others are compared with. Made-up inputs that it fails on are dropped."""
        program, outputs = snapshot.program, {}
        limit, started = self.timeout, time.monotonic()
        for trial, arguments in self.trials.items():
            try:
                outputs[trial] = self._run(program, arguments, limit)
                if not trial:
                    limit = min(limit, time.monotonic() - started + _EXTRA_SECONDS)
            except HloVizError as error:
                if not trial:
                    raise
                if isinstance(error, worker.TimedOut):
                    break
        self.dropped = len(self.trials) - len(outputs)
        self.trials = {trial: self.trials[trial] for trial in outputs}
        return Results(snapshot, outputs)

    def is_repeatable(self, results: Results) -> bool:
        """Whether a second run agrees with the first.

        A difference in rounding is allowed, as a GPU may reorder sums.
        """
        trial, arguments = next(iter(self.trials.items()))
        try:
            olds, news = results.outputs[trial], self._run(results.snapshot.program, arguments)
            if [old.tobytes() for old in olds] == [new.tobytes() for new in news]:
                return True
            if self.tolerance.is_given:
                return not self._mismatches(trial, results, Results(results.snapshot, {trial: news}))
            model = self._interpretable_model(results.snapshot, trial)
            again = model.interpreter.run()
            return all(np.allclose(again[i], old, 1e-9, 0, equal_nan=True) for i, old in model.exact.outputs.items())
        except HloVizError:
            return False

    def as_written(self, snapshot: Snapshot) -> Results:
        program = snapshot.program
        return Results(snapshot, {trial: self._run(program, arguments) for trial, arguments in self.trials.items()})

    def executable(self) -> Results:
        compilation, call = self.record.steps[-1].compilation, self.record.call
        assert compilation is not None
        run = partial(execute.run_executable, compilation, call=call, timeout=self.timeout)
        return Results(self.record.final, {trial: run(arguments) for trial, arguments in self.trials.items()})

    def narrow(self, trial: int) -> None:
        """Drops every input but this one."""
        self.trials = {trial: self.trials[trial]}

    def compare(self, before: Results, after: Results) -> Mismatch | None:
        """The first output that changed on any input, or else the first with an amplified rounding."""
        first = None
        for trial in self.trials:
            for mismatch in self._mismatches(trial, before, after):
                if mismatch.difference.outcome == "changed":
                    return mismatch
                first = first or mismatch
        return first

    def interpreted(self, snapshot: Snapshot, mismatch: Mismatch) -> Values:
        """The output that differs, as the interpreter computes it."""
        self.tick()
        return self._interpretable_model(snapshot, mismatch.trial).interpreter.run(mismatch.evaluate, [mismatch.output])

    def _mismatches(self, trial: int, before: Results, after: Results) -> list[Mismatch]:
        olds, news = before.outputs[trial], after.outputs[trial]
        if len(olds) != len(news):
            return [Mismatch(trial, min(len(olds), len(news)), olds, news, Difference("changed", np.ones(0, bool)))]

        def models() -> tuple[NoiseModel, NoiseModel]:
            return self._interpretable_model(before.snapshot, trial), self._interpretable_model(after.snapshot, trial)

        found = compare(dict(enumerate(olds)), dict(enumerate(news)), models, self.tolerance, self.is_made_up)
        return [Mismatch(trial, output, olds, news, difference) for output, difference in found.items()]

    def _run(self, program: Program, arguments: Flat, timeout: float | None = None) -> Outputs:
        return execute.run(program, arguments, call=self.record.call, timeout=timeout or self.timeout)

    def _new_model(self, snapshot: Snapshot, trial: int) -> NoiseModel:
        arguments, call = self.trials[trial], self.record.call
        return NoiseModel(lambda: Interpreter(snapshot.program, arguments, call, self.timeout), lambda: self.tick())

    def _interpretable_model(self, snapshot: Snapshot, trial: int) -> NoiseModel:
        """The snapshot's noise model. If it has a `shard_map`, this is the model of the first partitioned snapshot.

        The interpreter can run a `shard_map` only after partitioning.
        """
        try:
            self.model(snapshot, trial).interpreter  # noqa: B018 (it raises if it cannot be built)
        except HloVizError:
            later = (step.after for step in self.record.steps if devices_of(snapshot.program).count > 1)
            snapshot = next((each for each in later if devices_of(each.program).partitioned), snapshot)
        return self.model(snapshot, trial)
