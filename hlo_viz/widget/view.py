"""Everything that the user has chosen to look at. The viewer's frame is a function of this and of the trace."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hlo_viz.draw.cards.grids import Index
from hlo_viz.draw.figures.module_figure import Part
from hlo_viz.draw.scene import Room

INPUT = -1
"""The step that stands for the module before any pass."""
BEFORE, AFTER = 0, 1
TABS = ("graph", "text", "source")
OVERLAYS = ("diff", "masks", "values")


@dataclass(frozen=True)
class View:
    step: int = INPUT
    mode: str = "changes"
    """One of changes, rewrites and module."""
    change: int = 0
    part: int = 0
    tab: str = "graph"
    overlay: str = "diff"
    bound: str = "value"

    selection: str | None = None
    side: int = AFTER
    element: Index | None = None
    """The element of the selection whose mask is being explained."""
    windows: tuple[tuple[str, Index], ...] = ()
    """For each of the inspector's grids that was turned, an element that it shows."""
    history: bool = False
    anchor: str | None = None
    """The start of a path whose end is the next selection."""

    shown: Part = Part()
    """What is drawn in place of a change, in module mode or when a node far from any change was asked for."""
    line: tuple[str, int] | None = None
    opened: tuple[tuple[int, str], ...] = ()
    closed: tuple[tuple[int, str], ...] = ()
    revealed: tuple[tuple[int, str], ...] = ()

    query: str = ""
    text_page: int = 0
    notes: tuple[tuple[str, str], ...] = ()
    stage: Room = Room(720, 400)
    """The space for all the panels, in pixels."""

    def afresh(self) -> View:
        """Without what was opened or revealed in the last picture."""
        return replace(self, shown=Part(), opened=(), closed=(), revealed=(), windows=())
