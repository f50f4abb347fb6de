"""Answers the viewer's questions about a trace, and caches the answers that are slow to compute."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from hlo_viz import overlays
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.descriptions import describe
from hlo_viz.changes.history import follow
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.step_figure import StepDrawing, caption
from hlo_viz.draw.layout.placement import PlacedScene
from hlo_viz.draw.metrics import SMALL
from hlo_viz.draw.overlay import Overlay, SelectedNode, Subject
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select.comparison import Comparison, of_rewrite, of_step
from hlo_viz.draw.select.overview import GroupTree
from hlo_viz.draw.select.parts import ChangePart, split_change
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import RewriteRecord, StepRecord
from hlo_viz.widget.census import Census
from hlo_viz.widget.view import AFTER, INPUT, View

_MIN_TEXT_PIXELS = 10.0
_Result = TypeVar("_Result")


def panel_space(view: View, panels: int) -> Size:
    """The largest picture that fits one of the panels when its smallest text is 10 pixels high."""
    scale = _MIN_TEXT_PIXELS / SMALL
    return Size(view.stage.width / panels / scale, view.stage.height / scale)


@dataclass(eq=False)
class Timeline(Subject):
    census: Census = field(default_factory=Census)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.describe = lru_cache(maxsize=4096)(describe)
        self.follow = lru_cache(maxsize=4096)(partial(follow, self.record))
        self.group_tree = lru_cache(maxsize=4)(GroupTree)
        self._comparison = lru_cache(maxsize=3)(lambda step, one: of_rewrite(step, one) if one else of_step(step))
        self._parts = lru_cache(maxsize=32)(split_change)
        self._overlay = cache(lambda name, variant: overlays.named(name)(self, variant))
        self._whole_scene = lru_cache(maxsize=4)(_whole_scene)
        self._caches: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._gathering = threading.Lock()

    def remembering(self, function: Callable[..., _Result], most: int = 2) -> Callable[..., _Result]:
        """The function with a cache of its last few results, which is released with this timeline."""
        if function not in self._caches:
            self._caches[function] = lru_cache(maxsize=most)(function)
        return self._caches[function]

    def slow_work(self, view: View) -> str:
        """The status to show while the view is drawn in the background. It is empty if drawing is sure to be quick."""
        if activity := overlays.named(view.overlay).activity:
            return activity
        if view.mode == "rewrites" and view.step != INPUT and self.step(view).rewrites is None:
            return "Gathering the rewrites"
        return "Drawing" if view.history or self.census.is_large else ""

    def step(self, view: View) -> StepRecord:
        return self.record.steps[view.step]

    def changes(self, view: View) -> Sequence[RewriteRecord]:
        if view.shows_module:
            return ()
        if view.mode == "changes":
            return StepAnalysis(self.step(view)).known_rewrites
        # This may compile, and a key that is pressed meanwhile must not start a second compile.
        with self._gathering:
            return StepAnalysis(self.step(view)).rewrites(self.record.call)

    def rewrite(self, view: View) -> RewriteRecord | None:
        """The current change, or None if the view has none or has not been settled."""
        changes = () if view.change is None else self.changes(view)
        return changes[min(view.change or 0, len(changes) - 1)] if changes else None

    def own_rewrite(self, view: View) -> RewriteRecord | None:
        """The pattern's rewrite that is on screen, if there is one. Its modules are not those of the whole step."""
        if view.shows_module or not self.step(view).rewrites or (view.mode, view.level) == ("changes", "pass"):
            return None
        rewrite = self.rewrite(view)
        return rewrite if rewrite and rewrite.origin == "pattern" else None

    def comparison(self, view: View) -> Comparison:
        return self._comparison(self.step(view), self.own_rewrite(view))

    def parts(self, view: View) -> Sequence[ChangePart]:
        rewrite = self.rewrite(view)
        if rewrite is None:
            return ()
        comparison = self._comparison(self.step(view), rewrite if rewrite.origin == "pattern" else None)
        return self._parts(comparison, rewrite, panel_space(view, 2))

    def whole_scene(self, view: View) -> PlacedScene | None:
        """The whole program before and after the step, or the pattern's rewrite. It is None if that does not fit."""
        overlay, rewrite = self.overlay(view), self.own_rewrite(view)
        overlay = self._overlay(overlays.default().name, None) if overlay.replaces_diff else overlay
        text = caption(rewrite) if rewrite else ""
        return self._whole_scene(self.comparison(view), overlay, panel_space(view, 2), text)

    def program(self, view: View, side: int = AFTER) -> Program:
        """The module on one side of the step on screen, or of the pattern's rewrite on screen."""
        if rewrite := self.own_rewrite(view):
            return (rewrite.after if side == AFTER else rewrite.before).program
        return self.program_at(view.position(side))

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


def _whole_scene(comparison: Comparison, overlay: Overlay, space: Size, text: str) -> PlacedScene | None:
    return StepDrawing(comparison.step, overlay, (Annotations(), Annotations()), space).whole_scene(comparison, text)
