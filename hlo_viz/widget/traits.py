"""The widget's public traits: how each reads the view, and what setting it does to the view."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from hlo_viz.errors import HloVizError
from hlo_viz.widget import actions
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import View


class Trait(NamedTuple):
    read: Callable[[View], Any]
    write: Callable[[Timeline, View, Any], View]


def _set_rewrite(timeline: Timeline, view: View, index: int | None) -> View:
    if index is None:
        return actions.go(timeline, view, mode="changes")
    there = actions.go(timeline, view, mode="rewrites", change=index)
    if not 0 <= index < len(timeline.changes(there)):
        raise HloVizError(f"there is no rewrite {index}: this step has {len(timeline.changes(there))}")
    return there


def _set_selection(timeline: Timeline, view: View, name: str | None) -> View:
    return actions.show(timeline, view, name) if name else actions.select(timeline, view.afresh(), None)


def _field(name: str) -> Trait:
    return Trait(
        lambda view: getattr(view, name), lambda timeline, view, new: actions.go(timeline, view, **{name: new})
    )


# In the order in which they are set together: each may depend on those above it.
TRAITS = {
    "step": _field("step"),
    "rewrite": Trait(lambda view: view.change if view.mode == "rewrites" else None, _set_rewrite),
    "tab": _field("tab"),
    "overlay": _field("overlay"),
    "bound": _field("bound"),
    "notes": Trait(lambda view: dict(view.notes), lambda timeline, view, new: replace(view, notes=tuple(new.items()))),
    "selection": Trait(lambda view: view.selection, _set_selection),
}
