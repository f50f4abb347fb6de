"""What `Trace.verify` found."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hlo_viz import shrink
from hlo_viz.api import displayable
from hlo_viz.api.displayable import Drawable, FilePath, Names, Notes
from hlo_viz.api.progress import progress_bar
from hlo_viz.api.step import Rewrite, Step
from hlo_viz.draw.figures.step_figure import Painter, rewrite_figure, step_figure
from hlo_viz.draw.figures.verdict_figure import verdict_figure
from hlo_viz.draw.overlays import Values
from hlo_viz.draw.scene import Scene
from hlo_viz.draw.select.module import complete_scene
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Source
from hlo_viz.output import write_file
from hlo_viz.verify import Culprit, Outcome, Unchecked, Verdict
from hlo_viz.widget.timeline import Timeline

if TYPE_CHECKING:
    from hlo_viz.api.trace import Trace
    from hlo_viz.widget.notebook import Viewer


class Report(Drawable):
    """Reads as a sentence. In a cell it opens the viewer at the rewrite that changed the result."""

    def __init__(self, verdict: Verdict, trace: Trace) -> None:
        self.verdict, self._trace = verdict, trace

    @property
    def trace(self) -> Trace:
        """The trace that this report is about."""
        return self._trace

    @property
    def outcome(self) -> Outcome:
        """One of `same`, `rounding` (a rounding was amplified), `changed` and `inconclusive`."""
        return self.verdict.outcome

    @property
    def ok(self) -> bool:
        """True only if the outcome is `same`."""
        return self.verdict.ok

    @property
    def culprit(self) -> Culprit | None:
        """Its `name` is a pass's, `stablehlo-to-hlo` or `codegen`."""
        return self.verdict.culprit

    @property
    def step(self) -> Step | None:
        return None if self.culprit is None or self.culprit.step is None else self._trace[self.culprit.step]

    @property
    def rewrite(self) -> Rewrite | None:
        return None if self.step is None or self.verdict.rewrite is None else self.step.rewrites[self.verdict.rewrite]

    @property
    def node(self) -> Node | None:
        """The first node after the culprit whose value differs."""
        return None if self.step is None or self.verdict.node is None else self.step.after.node(self.verdict.node)

    @property
    def amplifier(self) -> Node | None:
        """For the outcome `rounding`, the node at which a rounding grows into the difference."""
        found = self.verdict.amplifier
        if found is None:
            return None
        return (self._trace[found.position - 1].after if found.position else self._trace.initial).node(found.node)

    @property
    def source(self) -> Source | None:
        return self.verdict.source

    @property
    def unchecked(self) -> list[Unchecked]:
        """The `name` of each step that could not run, and the `reason`."""
        return list(self.verdict.unchecked)

    @property
    def arguments(self) -> list[np.ndarray]:
        """The flat input that failed, or else the first that was tried."""
        return list(self.verdict.arguments)

    def shrink(self, *, candidates: int = shrink.CANDIDATES) -> Report:
        """Cuts the program and its input down for as long as the culprit stays the same.

        Args:
            candidates: The most programs to try. If they run out, the result is the smallest so far.

        Returns:
            The report on the smallest program found. That program is its `trace.initial`, and its input `arguments`.

        Raises:
            HloVizError: If this report has no culprit, or the fault cannot be reproduced here.

        Example:
            >>> small = hv.trace(train_step, params, batch).verify().shrink()
            >>> print(small.trace.initial.text)
        """
        with progress_bar() as progress:
            verdict = shrink.shrink(shrink.Fault(self.verdict), candidates=candidates, progress=progress)
        return Report(verdict, type(self._trace)(verdict.record))

    def to_script(self, path: FilePath | None = None) -> str:
        """A Python file that shows the fault and needs only jax and numpy. Call `shrink` first to keep it short.

        The script prints both results, and exits with 1 while they differ and with 0 once they agree. Its data is made
        up wherever that shows the fault. Where only your own data does, a comment at its top says so.

        Args:
            path: Where to write the script, if anywhere.

        Returns:
            The script's text.

        Raises:
            HloVizError: If this report has no culprit, or no script that stands alone shows the fault.

        Example:
            >>> report.shrink().to_script("bug.py")
        """
        with progress_bar() as progress:
            text = shrink.script(shrink.Fault(self.verdict), progress)
        if path is not None:
            write_file(path, text)
        return text

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        theme: str = "light",
    ) -> str:
        """The rewrite at fault with its values, or else each step with what became of its check."""
        step, at_fault = self.step, self.rewrite or self.step
        if step is None or at_fault is None:
            return displayable.export(verdict_figure(self.verdict), path, title, theme)
        programs = [at_fault.before.program, at_fault.after.program]
        before, after = displayable.dressings(programs, notes, highlight, ())
        values = Values(self.verdict.arguments, self.verdict.record.call, self.verdict.tolerance)
        painter = Painter(step.record, (before, after), values)
        figure = rewrite_figure(painter, self.rewrite.record) if self.rewrite else step_figure(painter)
        figure = replace(figure, title=f"{step.name} changed the result", subtitle=self.verdict.sentence)
        return displayable.export(figure, path, title, theme)

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self.verdict.record, self.verdict), **traits)

    def _scene(self) -> Scene:
        at_fault = self.rewrite or self.step
        return at_fault._scene() if at_fault else complete_scene(self.verdict.record.final.program)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.verdict.sentence

    def __repr__(self) -> str:
        return f"<Report: {self}>"
