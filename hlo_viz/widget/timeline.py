"""A trace as the viewer reads it, keeping whatever was slow to work out."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.rewrites import describe, inferred, rewrites
from hlo_viz.draw.figures.nan_figure import NanValues
from hlo_viz.draw.metrics import SMALL
from hlo_viz.draw.overlays import Masks, Overlay, Values
from hlo_viz.draw.scene import Room
from hlo_viz.draw.select import comparison as comparisons
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.draw.select.paging import Page, pages
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord
from hlo_viz.nans import Finding, sentence
from hlo_viz.values import ProgramFacts, infer
from hlo_viz.verify import Verdict, sample_arguments
from hlo_viz.widget.view import AFTER, INPUT, View

_LEAST_TEXT = 10.0
_LARGE = 5000
_OVERLAY_WORK = {"masks": "Inferring values", "values": "Computing values"}


def room(view: View, panels: int) -> Room:
    """What fits a panel with its smallest text at 10 pixels."""
    scale = _LEAST_TEXT / SMALL
    return Room(view.stage.width / panels / scale, view.stage.height / scale)


@dataclass(eq=False)
class Timeline:
    record: TraceRecord
    verdict: Verdict | None = None
    facts: ProgramFacts | None = None
    """Of one of its modules, if they are at hand already."""
    counts: dict[int, list[int]] = field(default_factory=dict)
    """For each step counted so far: added, removed, changed, moved, and the nodes after it."""
    nan: Finding | None = None
    """The NaN that the viewer was opened to show."""

    def __post_init__(self) -> None:
        self.facts_of = lru_cache(maxsize=2)(self._infer)
        self._comparison = lru_cache(maxsize=2)(self._compare)
        self.describe = lru_cache(maxsize=4096)(describe)
        self._pages = lru_cache(maxsize=8)(pages)

    def _infer(self, program: Program) -> ProgramFacts:
        return self.facts if self.facts is not None and self.facts.program is program else infer(program)

    def slow_work(self, view: View) -> str:
        """What the view may keep the user waiting for; empty if it is sure to be quick."""
        if view.overlay in _OVERLAY_WORK:
            return _OVERLAY_WORK[view.overlay]
        if view.mode == "rewrites" and view.step != INPUT and self.step(view).rewrites is None:
            return "Gathering the rewrites"
        return "Drawing" if view.history or self.is_large else ""

    @property
    def is_large(self) -> bool:
        return any(counts and counts[-1] > _LARGE for counts in list(self.counts.values()))

    def settled(self, view: View) -> View:
        """A click may arrive for a page of the step that was on screen a moment ago."""
        view = replace(view, change=min(view.change, max(len(self.changes(view)) - 1, 0)))
        return replace(view, part=min(view.part, max(len(self.pages(view)) - 1, 0)))

    def step(self, view: View) -> StepRecord:
        return self.record.steps[view.step]

    def changes(self, view: View) -> Sequence[RewriteRecord]:
        if view.step == INPUT or view.mode == "module":
            return ()
        return rewrites(self.step(view), self.record.call) if view.mode == "rewrites" else inferred(self.step(view))

    def rewrite(self, view: View) -> RewriteRecord | None:
        changes = self.changes(view)
        return changes[min(view.change, len(changes) - 1)] if changes else None

    def _compare(self, step: StepRecord, rewrite: RewriteRecord | None) -> Comparison:
        return comparisons.of_rewrite(step, rewrite) if rewrite else comparisons.of_step(step)

    def comparison(self, view: View) -> Comparison:
        rewrite = self.rewrite(view) if view.mode == "rewrites" else None
        return self._comparison(self.step(view), rewrite if rewrite and rewrite.origin == "pattern" else None)

    def pages(self, view: View) -> Sequence[Page]:
        rewrite = self.rewrite(view)
        return self._pages(self.comparison(view), rewrite, room(view, 2)) if rewrite else ()

    def program(self, view: View, side: int = AFTER) -> Program:
        """The module on one side of what is being looked at. Between a pattern's rewrites, that is no step's."""
        if view.step == INPUT:
            return self.record.initial.program
        record: StepRecord | RewriteRecord = self.step(view)
        if view.mode == "rewrites" and self.step(view).origin == "patterns":
            record = self.rewrite(view) or record
        return (record.after if side == AFTER else record.before).program

    def locate(self, view: View, name: str, side: int = AFTER) -> int:
        """The side that has the node, trying `side` first."""
        for each in (side, 1 - side):
            if name in self.program(view, each).instrs:
                return each
        raise HloVizError(f"there is no node named {name!r} at this step")

    def overlay(self, view: View) -> Overlay | None:
        if view.overlay == "masks":
            return Masks(view.bound, self.facts_of)
        return self.values if view.overlay == "values" else None

    @cached_property
    def values(self) -> Values:
        if self.nan:
            return NanValues(self.nan)
        if self.verdict is None:
            return Values(sample_arguments(self.record), self.record.call)
        return Values(self.verdict.arguments, self.record.call, self.verdict.tolerance)

    def count(self, index: int) -> None:
        if index == INPUT:
            self.counts[index] = [0, 0, 0, 0, len(self.record.initial.program.instrs)]
        else:
            step = self.record.steps[index]
            self.counts[index] = [*step_diff(step).counts(), len(step.after.program.instrs)]

    def count_for(self, seconds: float) -> None:
        """Counts some more steps, and returns in time for the user's next click."""
        deadline = time.monotonic() + seconds
        for index in range(INPUT, len(self.record.steps)):
            if index not in self.counts:
                try:
                    self.count(index)
                except HloVizError:
                    # The step's own frame shows the error.
                    self.counts[index] = []
                if time.monotonic() > deadline:
                    return

    def tree(self) -> dict[str, Any]:
        record, marks = self.record, self.verdict.marks if self.verdict else ()
        steps = [
            {
                "name": step.name,
                "pipeline": list(step.pipeline),
                "counts": self.counts.get(i),
                "verdict": marks[i] if marks else "",
            }
            for i, step in enumerate(record.steps)
        ]
        return {
            "name": record.name,
            "outline": record.outline,
            "notes": list(record.notes),
            "entries": list(record.entries) if record.reopen and len(record.entries) > 1 else [],
            "nan": self.nan and sentence(self.nan),
            "entry": record.entry,
            "input": self.counts.get(INPUT),
            "steps": steps,
            "counting": len(self.counts) <= len(steps),
            "verdict": self.verdict and {"outcome": self.verdict.outcome, "sentence": self.verdict.sentence},
        }
