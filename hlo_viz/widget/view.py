"""Everything that the user has chosen to look at. The viewer's frame is a function of this and of the trace."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from hlo_viz import overlays
from hlo_viz.draw.figures.module_figure import Excerpt
from hlo_viz.draw.scene import Index, Size

INPUT = -1
"""The step that stands for the module before any pass."""
BEFORE, AFTER = 0, 1
TABS = ("graph", "text", "source")


@dataclass(frozen=True)
class View:
    step: int = INPUT
    mode: str = "changes"
    """One of `changes`, `rewrites` and `module`."""
    change: int = 0
    part: int = 0
    tab: str = "graph"
    overlay: str = field(default_factory=lambda: overlays.default().name)
    variant: str = "value"
    """The overlay's setting. An overlay that has no variant of this name uses its default."""

    selection: str | None = None
    side: int = AFTER
    element: Index | None = None
    """The element of the selected node that the user picked in a grid."""
    windows: tuple[tuple[str, Index], ...] = ()
    """For each of the inspector's grids that the user moved to another slice, one element of that slice."""
    history: bool = False
    anchor: str | None = None
    """The node at which a path starts. The path will end at the next node that the user selects."""

    excerpt: Excerpt = Excerpt()
    """The part of the module to draw in place of a change. The default draws the change, or the whole module."""
    line: tuple[str, int] | None = None
    opened: tuple[tuple[int, str], ...] = ()
    closed: tuple[tuple[int, str], ...] = ()
    revealed: tuple[tuple[int, str], ...] = ()

    query: str = ""
    text_page: int = 0
    notes: tuple[tuple[str, str], ...] = ()
    stage: Size = Size(720, 400)
    """The space for all the panels, in pixels."""

    def collapsed(self) -> View:
        """The view without whatever the user opened, revealed or went into in the last picture."""
        return replace(self, excerpt=Excerpt(), opened=(), closed=(), revealed=(), windows=())
