"""Answers the viewer's questions about a trace, and caches the answers that are slow to compute."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

from hlo_viz import overlays
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.descriptions import describe
from hlo_viz.draw.metrics import SMALL
from hlo_viz.draw.overlay import Overlay, SelectedNode, Subject
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select.comparison import Comparison, of_rewrite, of_step
from hlo_viz.draw.select.overview import GroupTree
from hlo_viz.draw.select.parts import ChangePart, split_change
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import RewriteRecord, StepRecord
from hlo_viz.nans import sentence
from hlo_viz.widget.view import AFTER, INPUT, View

_MIN_TEXT_PIXELS = 10.0
_LARGE_MODULE_NODES = 5000


def panel_space(view: View, panels: int) -> Size:
    """The largest picture that fits one of the panels when its smallest text is 10 pixels high."""
    scale = _MIN_TEXT_PIXELS / SMALL
    return Size(view.stage.width / panels / scale, view.stage.height / scale)


@dataclass(eq=False)
class Timeline(Subject):
    counts: dict[int, list[int]] = field(default_factory=dict)
    """For each step counted so far, how many nodes it added, removed, changed and moved, and how many it left."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.describe = lru_cache(maxsize=4096)(describe)
        self.group_tree = lru_cache(maxsize=4)(GroupTree)
        self._comparison = lru_cache(maxsize=2)(lambda step, one: of_rewrite(step, one) if one else of_step(step))
        self._parts = lru_cache(maxsize=8)(split_change)
        self._overlay = cache(lambda name, variant: overlays.named(name)(self, variant))

    def slow_work(self, view: View) -> str:
        """The status to show while the view is drawn in the background. It is empty if drawing is sure to be quick."""
        if activity := overlays.named(view.overlay).activity:
            return activity
        if view.mode == "rewrites" and view.step != INPUT and self.step(view).rewrites is None:
            return "Gathering the rewrites"
        return "Drawing" if view.history or self.is_large else ""

    @property
    def is_large(self) -> bool:
        return any(counts and counts[-1] > _LARGE_MODULE_NODES for counts in list(self.counts.values()))

    def clamped(self, view: View) -> View:
        """Limits the change and the part to those that exist. A late click may have been meant for another step."""
        view = replace(view, change=min(view.change, max(len(self.changes(view)) - 1, 0)))
        return replace(view, part=min(view.part, max(len(self.parts(view)) - 1, 0)))

    def step(self, view: View) -> StepRecord:
        return self.record.steps[view.step]

    def changes(self, view: View) -> Sequence[RewriteRecord]:
        if view.step == INPUT or view.mode == "module":
            return ()
        return (
            StepAnalysis(self.step(view)).rewrites(self.record.call)
            if view.mode == "rewrites"
            else StepAnalysis(self.step(view)).inferred
        )

    def rewrite(self, view: View) -> RewriteRecord | None:
        changes = self.changes(view)
        return changes[min(view.change, len(changes) - 1)] if changes else None

    def comparison(self, view: View) -> Comparison:
        rewrite = self.rewrite(view) if view.mode == "rewrites" else None
        return self._comparison(self.step(view), rewrite if rewrite and rewrite.origin == "pattern" else None)

    def parts(self, view: View) -> Sequence[ChangePart]:
        rewrite = self.rewrite(view)
        return self._parts(self.comparison(view), rewrite, panel_space(view, 2)) if rewrite else ()

    def program(self, view: View, side: int = AFTER) -> Program:
        """The module on one side of the step on screen, or of the pattern's rewrite on screen."""
        if view.step == INPUT:
            return self.record.initial.program
        record: StepRecord | RewriteRecord = self.step(view)
        if view.mode == "rewrites" and self.step(view).origin == "patterns":
            record = self.rewrite(view) or record
        return (record.after if side == AFTER else record.before).program

    def program_at(self, position: int) -> Program:
        """The module after that many steps."""
        return (self.record.steps[position - 1].after if position else self.record.initial).program

    def locate(self, view: View, name: str, side: int = AFTER) -> int:
        """The side that has the node, trying `side` first."""
        for each in (side, 1 - side):
            if name in self.program(view, each).instrs:
                return each
        raise HloVizError(f"there is no node named {name!r} at this step")

    def overlay(self, view: View) -> Overlay:
        variants = [value for value, *_ in overlays.named(view.overlay).variants]
        return self._overlay(view.overlay, view.variant if view.variant in variants else None)

    def selected(self, view: View, name: str, side: int) -> SelectedNode:
        comparison = self.comparison(view) if self.changes(view) else None
        return SelectedNode(self.program(view, side), name, view.element, comparison, side)

    def count(self, index: int) -> None:
        changes = (0, 0, 0, 0) if index == INPUT else StepAnalysis(self.record.steps[index]).diff.counts()
        self.counts[index] = [*changes, len(self.program_at(index + 1).instrs)]

    def count_for(self, seconds: float) -> None:
        """Counts further steps for about that long, so that the user's next click is not kept waiting."""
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
        """The JSON for the list of passes and the banner, which do not depend on the view."""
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
