"""The viewer as an ipywidgets widget."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from hlo_viz.draw.overlays import BOUNDS
from hlo_viz.draw.render.themes import THEMES, in_theme
from hlo_viz.errors import HloVizError
from hlo_viz.verify import Tolerance, verify
from hlo_viz.widget import actions, bundle
from hlo_viz.widget.background import Background, Say
from hlo_viz.widget.frame import frame
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.traits import TRAITS
from hlo_viz.widget.view import INPUT, OVERLAYS, TABS, View

_COUNTING_SLICE = 0.1


class Viewer(anywidget.AnyWidget):
    """Steps through a trace. Every trait below can be set, observed and linked."""

    step = traitlets.Int(INPUT, help="An index into the trace's steps; -1 is its input.")
    rewrite = traitlets.Int(None, allow_none=True, help="An index into the step's rewrites; None is the whole pass.")
    selection = traitlets.Unicode(None, allow_none=True, help="The selected node's name.")
    tab = traitlets.Enum(TABS, "graph")
    overlay = traitlets.Enum(OVERLAYS, "diff")
    bound = traitlets.Enum(BOUNDS, "value", help="What the masks' grids show.")
    notes = traitlets.Dict(value_trait=traitlets.Unicode(), help="Text to pin to nodes, by name.")
    theme = traitlets.Enum(("auto", *THEMES), "auto").tag(sync=True)

    _esm = bundle.script("notebook.js")
    _css = bundle.style()
    _tree = traitlets.Dict().tag(sync=True)
    _frame = traitlets.Dict().tag(sync=True)
    _busy = traitlets.Unicode().tag(sync=True)

    def __init__(self, timeline: Timeline, **traits: Any) -> None:
        self._timeline, self._view = timeline, View()
        self._drawing = Background(self._show_status, self._show_error)
        self._verifying = Background(self._show_status, self._show_error)
        super().__init__()
        self.on_msg(lambda _widget, message, _buffers: self._receive(**message))
        if unknown := traits.keys() - self.trait_names():
            raise HloVizError(f"the viewer has no trait {min(unknown)!r}; it has {', '.join(TRAITS)} and theme")
        self._adopt(actions.opening(timeline, self._view))
        for name in [*filter(traits.__contains__, TRAITS), *traits.keys() - TRAITS.keys()]:
            self.set_trait(name, traits[name])
        self._draw(self._view)

    def to_svg(self, theme: str = "light") -> str:
        """The picture on screen, as the Export button saves it."""
        if "error" in self._frame:
            raise HloVizError(self._frame["error"])
        return in_theme(self._frame["figure"], theme)

    def _ipython_display_(self) -> None:
        self.show(repr(self))

    def show(self, text: str) -> None:
        """Displays the widget, and after it a picture that is hidden for as long as the widget lives."""
        display(self._repr_mimebundle_()[0] | {"text/plain": repr(self)}, raw=True)
        if "error" not in self._frame:
            display({"image/svg+xml": self.to_svg(), "text/plain": text}, raw=True)

    def __repr__(self) -> str:
        return f"<Viewer of {self._timeline.record.name} at step {self.step}>"

    def close(self) -> None:
        self._drawing.stop()
        self._verifying.stop()
        super().close()

    def _moved_by(self, name: str, value: Any) -> View:
        trait = TRAITS[name]
        return self._view if value == trait.read(self._view) else trait.write(self._timeline, self._view, value)

    @traitlets.validate("step", "rewrite", "selection")
    def _check(self, proposal: dict[str, Any]) -> Any:
        self._moved_by(proposal["trait"].name, proposal["value"])
        return proposal["value"]

    def notify_change(self, change: Any) -> None:
        """Observers hear of the trait that was set before those that follow from it, as linked viewers need."""
        was = self._view
        if change.name in TRAITS:
            self._view = self._moved_by(change.name, change.new)
        is_moved = self._view is not was
        super().notify_change(change)
        if is_moved:
            self._adopt(self._view)
        # Nothing is drawn until the constructor has set every trait that it was given.
        if is_moved and self._frame:
            self._drawing.stop()
            self._draw(self._view)

    def _adopt(self, view: View) -> None:
        """Makes the traits say what the view does. An observer may move the view again meanwhile."""
        self._view = view
        for name, trait in TRAITS.items():
            self.set_trait(name, trait.read(self._view))

    def _draw(self, view: View) -> None:
        timeline = self._timeline
        drawn = frame(timeline, view)
        if view is self._view:
            if "error" not in drawn:
                timeline.count(view.step)
            with self.hold_sync():
                self._frame, self._tree = drawn, timeline.tree()

    def _move(self, view: View) -> None:
        self._adopt(view)
        view = self._view
        if work := self._timeline.slow_work(view):
            self._drawing.start(work, lambda say: self._draw(view))
        else:
            self._drawing.stop()
            self._draw(view)

    def _show_status(self) -> None:
        self._busy = self._verifying.status or self._drawing.status

    def _show_error(self, message: str) -> None:
        self.send({"error": message})

    def _receive(self, do: str, **arguments: Any) -> None:
        commands: dict[str, Callable[..., None]] = {
            "count": self._count,
            "verify": lambda: self._verifying.start("Verifying", self._verify),
            "stop": self._stop,
            "entry": self._reopen,
        }
        try:
            if do in commands:
                commands[do](**arguments)
            else:
                self._move(actions.ACTIONS[do](self._timeline, self._view, **arguments))
        except HloVizError as error:
            self._show_error(str(error))

    def _stop(self) -> None:
        self._verifying.stop()
        if self._drawing.status:
            self._move(actions.go(self._timeline, self._view, mode="changes", overlay="diff", history=False))

    def _count(self) -> None:
        self._timeline.count_for(_COUNTING_SLICE)
        self._tree = self._timeline.tree()

    def _verify(self, say: Say) -> None:
        def progress(done: int, total: int, doing: str) -> None:
            say(f"Verifying: {doing} ({done} of {total})")

        old = self._timeline
        tolerance = old.verdict.tolerance if old.verdict else Tolerance()
        verdict = verify(old.record, tolerance=tolerance, progress=progress)
        say("Drawing the verdict")
        self._timeline = Timeline(verdict.record, verdict, counts=old.counts)
        self._adopt(actions.to_culprit(self._timeline, replace(self._view)))
        self._draw(self._view)

    def _reopen(self, entry: str) -> None:
        if reopen := self._timeline.record.reopen:
            self._verifying.stop()
            self._timeline = Timeline(reopen(entry))
            self._move(actions.opening(self._timeline, View(stage=self._view.stage)))
