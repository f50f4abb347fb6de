"""The viewer as an ipywidgets widget."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from hlo_viz.analysis.inference import Facts
from hlo_viz.analysis.verify import Verdict, verify
from hlo_viz.draw.figure import render
from hlo_viz.draw.overlays import BOUNDS
from hlo_viz.draw.themes import THEMES, theme_named
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import TraceRecord
from hlo_viz.widget import actions, bundle
from hlo_viz.widget.frame import frame
from hlo_viz.widget.picture import picture
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import INPUT, OVERLAYS, TABS, View

_COUNTING_SLICE = 0.1
_LARGE = 5000
"""Past this many nodes, even a plain picture is drawn on the widget's own thread."""
_OVERLAY_WORK = {"masks": "Inferring values", "values": "Running both sides"}


class _Stopped(Exception):
    """The user pressed Stop."""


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

    def __init__(
        self,
        record: TraceRecord,
        verdict: Verdict | None = None,
        exact: bool = False,
        facts: Facts | None = None,
        **traits: Any,
    ) -> None:
        self._view = View()
        self._thread = ThreadPoolExecutor(1)
        self._job = threading.Event()
        """Set when the work on the thread is no longer wanted."""
        super().__init__()
        self.on_msg(lambda _widget, message, _buffers: self._receive(**message))
        self._open(Timeline(record, verdict, exact, facts), traits)

    def _open(self, timeline: Timeline, traits: dict[str, Any]) -> None:
        self._timeline = timeline
        view = actions.go_to_step(timeline, View(), 0) if timeline.record.steps else View()
        view = self._at_culprit(view)
        for name in sorted(traits, key=lambda name: (name != "step", name != "rewrite", name == "selection")):
            if name in _TRAITS:
                view = _TRAITS[name](timeline, view, traits[name])
            else:
                self.set_trait(name, traits[name])
        self._adopt(view)
        self._draw(view)

    def to_svg(self, theme: str = "light") -> str:
        """The picture on screen, as the Export button saves it."""
        return render(picture(self._timeline, self._view).figure, theme_named(theme))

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
        self._job.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
        super().close()

    def _moved_by(self, name: str, value: Any) -> View:
        is_news = value != _trait_values(self._view)[name]
        return _TRAITS[name](self._timeline, self._view, value) if is_news else self._view

    @traitlets.validate("step", "rewrite", "selection")
    def _check(self, proposal: dict[str, Any]) -> Any:
        self._moved_by(proposal["trait"].name, proposal["value"])
        return proposal["value"]

    def notify_change(self, change: Any) -> None:
        """Observers hear of the trait that was set before those that follow from it, as linked viewers need."""
        was = self._view
        if change.name in _TRAITS:
            self._view = self._moved_by(change.name, change.new)
        is_moved = self._view is not was
        super().notify_change(change)
        if is_moved:
            self._adopt(self._view)
            self._job.set()
            self._draw(self._view)

    def _adopt(self, view: View) -> None:
        """Makes the traits say what the view does. An observer may move the view again meanwhile."""
        self._view = view
        for name in _TRAITS:
            self.set_trait(name, _trait_values(self._view)[name])

    def _draw(self, view: View) -> None:
        timeline = self._timeline
        drawn = frame(timeline, view)
        if view is self._view:
            if "error" not in drawn:
                timeline.count(view.step)
            with self.hold_sync():
                self._frame, self._tree, self._busy = drawn, timeline.tree(), ""

    def _receive(self, do: str, **arguments: Any) -> None:
        try:
            if do in actions.ACTIONS:
                self._adopt(actions.ACTIONS[do](self._timeline, self._view, **arguments))
                self._redraw()
            else:
                commands: dict[str, Callable[..., None]] = {
                    "count": self._count,
                    "verify": self._verify,
                    "stop": self._stop,
                    "entry": self._reopen,
                }
                commands[do](**arguments)
        except HloVizError as error:
            self.send({"error": str(error)})

    def _redraw(self) -> None:
        """Slow frames are drawn on a thread, so that the kernel goes on answering."""
        view, timeline = self._view, self._timeline
        work = _OVERLAY_WORK.get(view.overlay, "")
        if view.mode == "rewrites" and view.step != INPUT and timeline.step(view).rewrites is None:
            work = "Reading XLA's log"
        elif view.history or any(counts and counts[-1] > _LARGE for counts in timeline.counts.values()):
            work = work or "Drawing"
        if work:
            self._start(work, lambda stopped: self._draw(view))
        else:
            self._draw(view)

    def _start(self, label: str, work: Callable[[threading.Event], None]) -> None:
        def run(stopped: threading.Event) -> None:
            try:
                if not stopped.is_set():
                    work(stopped)
            except _Stopped:
                pass
            except Exception as error:  # Nobody else would see it: this thread has no cell to print in.
                self.send({"error": str(error) if isinstance(error, HloVizError) else repr(error)})
            finally:
                if stopped is self._job:
                    self._busy = ""

        self._job.set()
        self._job, self._busy = threading.Event(), f"{label}…"
        self._thread.submit(run, self._job)

    def _stop(self) -> None:
        self._job.set()
        self._thread.shutdown(wait=False)
        self._thread = ThreadPoolExecutor(1)
        mode = "changes" if self._view.mode == "rewrites" else self._view.mode
        self._adopt(actions.go(self._timeline, self._view, mode=mode, overlay="diff", history=False))
        self._draw(self._view)

    def _count(self) -> None:
        self._timeline.count_for(_COUNTING_SLICE)
        self._tree = self._timeline.tree()

    def _verify(self) -> None:
        def work(stopped: threading.Event) -> None:
            def progress(done: int, total: int, doing: str) -> None:
                if stopped.is_set():
                    raise _Stopped
                self._busy = f"Verifying: {doing} ({done} of {total})"

            old = self._timeline
            verdict = verify(old.record, (), {}, exact=old.exact, progress=progress)
            if not stopped.is_set():
                self._timeline = Timeline(verdict.record, verdict, old.exact)
                self._timeline.counts = old.counts
                self._adopt(self._at_culprit(self._view))
                self._draw(self._view)

        self._start("Verifying", work)

    def _at_culprit(self, view: View) -> View:
        timeline, verdict = self._timeline, self._timeline.verdict
        if verdict is None or verdict.culprit is None:
            return view
        if verdict.culprit.step is None:
            return actions.go(
                timeline, replace(view, selection=None), step=len(timeline.record.steps) - 1, mode="module"
            )
        view = actions.go(
            timeline, replace(view, selection=None), step=verdict.culprit.step, overlay="values", tab="graph"
        )
        if verdict.rewrite is not None:
            view = actions.go(timeline, view, mode="rewrites", change=verdict.rewrite)
        if verdict.node is not None and verdict.node in timeline.program(view).instrs:
            view = replace(view, selection=verdict.node, side=1, revealed=((1, verdict.node),))
        return view

    def _reopen(self, entry: str) -> None:
        reopen = self._timeline.record.reopen
        if reopen is not None:
            stage = self._view.stage
            self._open(Timeline(reopen(entry)), {})
            self._receive("resize", width=stage.width, height=stage.height)


def _trait_values(view: View) -> dict[str, Any]:
    return {
        "step": view.step,
        "rewrite": view.change if view.mode == "rewrites" else None,
        "selection": view.selection,
        "tab": view.tab,
        "overlay": view.overlay,
        "bound": view.bound,
        "notes": dict(view.notes),
    }


def _set_rewrite(timeline: Timeline, view: View, index: int | None) -> View:
    if index is None:
        return actions.go(timeline, view, mode="changes")
    there = actions.go(timeline, view, mode="rewrites", change=index)
    if not 0 <= index < len(timeline.changes(there)):
        raise HloVizError(f"there is no rewrite {index}: this step has {len(timeline.changes(there))}")
    return there


def _set_selection(timeline: Timeline, view: View, name: str | None) -> View:
    return actions.show(timeline, view, name) if name else actions.select(timeline, view.afresh(), None)


_TRAITS: dict[str, Callable[[Timeline, View, Any], View]] = {
    "step": actions.go_to_step,
    "rewrite": _set_rewrite,
    "selection": _set_selection,
    "tab": lambda timeline, view, tab: actions.go(timeline, view, tab=tab),
    "overlay": lambda timeline, view, overlay: replace(view, overlay=overlay),
    "bound": lambda timeline, view, bound: replace(view, bound=bound),
    "notes": lambda timeline, view, notes: replace(view, notes=tuple(notes.items())),
}
