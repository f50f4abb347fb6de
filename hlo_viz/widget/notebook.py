"""The viewer as an ipywidgets widget."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import anywidget
import traitlets
from IPython.display import display

from hlo_viz import overlays
from hlo_viz.draw.render.themes import THEMES, in_theme
from hlo_viz.errors import HloVizError
from hlo_viz.verify import Tolerance, verify
from hlo_viz.widget import actions, bundle
from hlo_viz.widget.background import Background, SetStatus
from hlo_viz.widget.frame import frame
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import INPUT, TABS, View

_COUNTING_SECONDS = 0.1


class _TraitBinding(NamedTuple):
    """How one of the widget's public traits is read from a view, and what setting it does to the view."""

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
    return actions.show(timeline, view, name) if name else actions.select(timeline, view.collapsed(), None)


def _set_variant(timeline: Timeline, view: View, variant: str) -> View:
    choices = [value for overlay in overlays.registered().values() for value, *_ in overlay.variants]
    if variant not in choices:
        raise HloVizError(f"there is no bound {variant!r}; choose one of {', '.join(choices)}")
    return replace(view, variant=variant)


def _set_notes(timeline: Timeline, view: View, notes: dict[str, str]) -> View:
    return replace(view, notes=tuple(notes.items()))


def _field(name: str) -> _TraitBinding:
    return _TraitBinding(
        lambda view: getattr(view, name), lambda timeline, view, new: actions.go(timeline, view, **{name: new})
    )


# When several traits are set together they are set in this order, because each may depend on those above it.
TRAITS = {
    "step": _field("step"),
    "rewrite": _TraitBinding(lambda view: view.change if view.mode == "rewrites" else None, _set_rewrite),
    "tab": _field("tab"),
    "overlay": _field("overlay"),
    "bound": _TraitBinding(lambda view: view.variant, _set_variant),
    "notes": _TraitBinding(lambda view: dict(view.notes), _set_notes),
    "selection": _TraitBinding(lambda view: view.selection, _set_selection),
}


class Viewer(anywidget.AnyWidget):
    """An ipywidgets widget that steps through a trace. Each of its traits can be set, observed and linked.

    Attributes:
        step: An index into the trace's steps, or -1 for its input.
        rewrite: An index into the step's rewrites, or None for the whole pass.
        selection: The selected node's name, or None. Setting it brings the node on screen.
        tab: `graph`, `text` or `source`.
        overlay: The name of the overlay to show, such as `diff`, `masks` or `values`.
        bound: The overlay's setting. For masks it is `value`, `lower` or `upper`.
        notes: Text to pin to nodes, by node name.
        theme: `auto`, `light`, `dark` or `print`.

    Example:
        >>> viewer = hv.load(hv.examples.text("folding")).apply("constant-folding").widget()
        >>> viewer.observe(lambda change: print("now at", change.new), "step")
        >>> viewer.step = -1
        now at -1
    """

    step = traitlets.Int(INPUT, help="An index into the trace's steps; -1 is its input.")
    rewrite = traitlets.Int(None, allow_none=True, help="An index into the step's rewrites; None is the whole pass.")
    selection = traitlets.Unicode(None, allow_none=True, help="The selected node's name.")
    tab = traitlets.Enum(TABS, "graph")
    overlay = traitlets.Unicode(help="The name of the overlay to show.")
    bound = traitlets.Unicode(help="The overlay's setting, such as which bound the masks' grids show.")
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
        self._set_view(actions.opening(timeline, self._view))
        for name in [*filter(traits.__contains__, TRAITS), *traits.keys() - TRAITS.keys()]:
            self.set_trait(name, traits[name])
        self._draw(self._view)

    def to_svg(self, theme: str = "light") -> str:
        """Exports the picture that is on screen, as the Export button does.

        Args:
            theme: `light`, `dark` or `print`.

        Returns:
            The SVG's text.

        Example:
            >>> viewer = hv.load(hv.examples.text("folding")).widget(selection="turned")
            >>> "Around turned" in viewer.to_svg(theme="dark")
            True
        """
        if "error" in self._frame:
            raise HloVizError(self._frame["error"])
        return in_theme(self._frame["figure"], theme)

    def _ipython_display_(self) -> None:
        self._display(repr(self))

    def _display(self, text: str) -> None:
        """Displays the widget and then a static picture, which a saved notebook keeps. A live widget hides it."""
        display(self._repr_mimebundle_()[0] | {"text/plain": repr(self)}, raw=True)
        if "error" not in self._frame:
            display({"image/svg+xml": self.to_svg(), "text/plain": text}, raw=True)

    def __repr__(self) -> str:
        return f"<Viewer of {self._timeline.record.name} at step {self.step}>"

    def close(self) -> None:
        """Stops any work in the background and closes the widget, which lets its trace be freed.

        Example:
            >>> viewer = hv.load(hv.examples.text("folding")).widget()
            >>> viewer.close()
        """
        self._drawing.stop()
        self._verifying.stop()
        super().close()

    def _moved_by(self, name: str, value: Any) -> View:
        trait = TRAITS[name]
        return self._view if value == trait.read(self._view) else trait.write(self._timeline, self._view, value)

    @traitlets.validate(*TRAITS)
    def _check(self, proposal: dict[str, Any]) -> Any:
        self._moved_by(proposal["trait"].name, proposal["value"])
        return proposal["value"]

    def notify_change(self, change: Any) -> None:
        """Notifies observers of the trait that was set, and then of the traits that follow. Links need this order."""
        was = self._view
        if change.name in TRAITS:
            self._view = self._moved_by(change.name, change.new)
        is_moved = self._view is not was
        super().notify_change(change)
        if is_moved:
            self._set_view(self._view)
        # Nothing is drawn until the constructor has set every trait that it was given.
        if is_moved and self._frame:
            self._drawing.stop()
            self._draw(self._view)

    def _set_view(self, view: View) -> None:
        """Sets the view and updates the traits to match. Meanwhile an observer may change the view again."""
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
        self._set_view(view)
        view = self._view
        if work := self._timeline.slow_work(view):
            self._drawing.start(work, lambda set_status: self._draw(view))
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
            self._move(actions.go(self._timeline, self._view, mode="changes", overlay=View().overlay, history=False))

    def _count(self) -> None:
        self._timeline.count_for(_COUNTING_SECONDS)
        self._tree = self._timeline.tree()

    def _verify(self, set_status: SetStatus) -> None:
        def progress(done: int, total: int, doing: str) -> None:
            set_status(f"Verifying: {doing} ({done} of {total})")

        old = self._timeline
        tolerance = old.verdict.tolerance if old.verdict else Tolerance()
        verdict = verify(old.record, tolerance=tolerance, progress=progress)
        set_status("Drawing the verdict")
        self._timeline = Timeline(verdict.record, verdict, counts=old.counts)
        self._set_view(actions.to_culprit(self._timeline, self._view))
        self._draw(self._view)

    def _reopen(self, entry: str) -> None:
        if reopen := self._timeline.record.reopen:
            self._verifying.stop()
            self._timeline = Timeline(reopen(entry))
            self._move(actions.opening(self._timeline, View(stage=self._view.stage)))
