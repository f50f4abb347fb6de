"""One pass of a trace, and the single rewrites inside it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hlo_viz.api import displayable
from hlo_viz.api.displayable import Drawable, FilePath, Names, Notes
from hlo_viz.api.module import Module, TracedNode
from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.rewrites import describe, rewrites
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.step_figure import Painter, caption, counts_text, rewrite_figure, step_figure, strip_figure
from hlo_viz.draw.scene import Scene
from hlo_viz.draw.select import comparison
from hlo_viz.draw.select.change import change_scene, whole_page
from hlo_viz.draw.select.paging import page_of
from hlo_viz.errors import HloVizError
from hlo_viz.ir.node import Node
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord
from hlo_viz.widget.timeline import Timeline

if TYPE_CHECKING:
    from hlo_viz.widget.notebook import Viewer


@dataclass(frozen=True)
class Diff:
    """`removed` are nodes of the module before; the others are nodes of the module after."""

    added: list[Node]
    removed: list[Node]
    changed: list[Node]
    moved: list[Node]
    """The same op in another place or syntax: inlined, fused or exported."""

    def __bool__(self) -> bool:
        return any((self.added, self.removed, self.changed, self.moved))


@dataclass(frozen=True)
class Declined:
    """A pattern looked at a node and passed."""

    name: str
    node: Node
    reason: str

    def __str__(self) -> str:
        return f"{self.name} declined {self.node.name}: {self.reason}"


def _nodes(module: Module, names: Iterable[str]) -> list[Node]:
    return [TracedNode(module, module.instr(name)) for name in names]


class Step(Drawable):
    """One pass. Its `before` is the previous step's `after`."""

    def __init__(self, trace: TraceRecord, index: int, before: Module, after: Module) -> None:
        self.trace, self.index, self.before, self.after = trace, index, before, after
        self.record = trace.steps[index]

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def pipeline(self) -> tuple[str, ...]:
        """The pipelines around the pass, outermost first."""
        return self.record.pipeline

    @property
    def diff(self) -> Diff:
        diff, before, after = step_diff(self.record), self.before, self.after
        return Diff(
            _nodes(after, diff.added),
            _nodes(before, diff.removed),
            _nodes(after, diff.changed),
            _nodes(after, diff.moved),
        )

    @cached_property
    def rewrites(self) -> list[Rewrite]:
        """In order. For XLA's passes, the first call compiles once more to read XLA's log."""
        return [Rewrite(self, index, record) for index, record in enumerate(rewrites(self.record, self.trace.call))]

    @property
    def declined(self) -> list[Declined]:
        return [Declined(each.name, self.after.node(each.node), each.reason) for each in self.record.declined]

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        opened: Names = (),
        theme: str = "light",
        masks: bool | str = False,
        values: bool | Sequence[Any] = False,
        layout: str = "pair",
        page: int = 0,
    ) -> str:
        """A stand-alone picture: before and after as a `pair`, as one `overlay`, or as a `strip` of rewrites."""
        _check_layout(layout, "pair", "overlay", "strip")
        before, after = displayable.dressings([self.before.program, self.after.program], notes, highlight, opened)
        overlay = displayable.overlay(self.trace, masks, values)
        painter = Painter(self.record, (before, after), overlay, as_one=layout == "overlay")
        if layout == "strip":
            return displayable.export(
                strip_figure(painter, [each.record for each in self.rewrites], page), path, title, theme
            )
        return displayable.export(step_figure(painter, page), path, title, theme)

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self.trace), **{"step": self.index, **traits})

    def _scene(self) -> Scene:
        sides = comparison.of_step(self.record)
        return change_scene(sides, whole_page(sides), (Annotations(), Annotations()))

    def __str__(self) -> str:
        return f"{self.name}: {counts_text(self.record)}"

    def __repr__(self) -> str:
        return f"<Step {self.index}: {self.name}>"


class Rewrite(Drawable):
    """One rewrite. XLA keeps no module between its own, so their `before` and `after` are the whole pass's."""

    def __init__(self, step: Step, index: int, record: RewriteRecord) -> None:
        self.step, self.index, self.record = step, index, record
        self.before, self.after = Module(step.trace, record.before), Module(step.trace, record.after)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def origin(self) -> str:
        """How it is known: `pattern` if we made it, `log` if XLA logged it, else `inferred` from the diff."""
        return self.record.origin

    @property
    def removed(self) -> list[Node]:
        return _nodes(self.before, self.record.removed)

    @property
    def added(self) -> list[Node]:
        return _nodes(self.after, self.record.added)

    @property
    def changed(self) -> list[Node]:
        """The nodes that stayed, but were edited, moved or handed other operands."""
        return _nodes(self.after, self.record.changed)

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        opened: Names = (),
        theme: str = "light",
        masks: bool | str = False,
        values: bool | Sequence[Any] = False,
        layout: str = "pair",
    ) -> str:
        _check_layout(layout, "pair", "overlay")
        before, after = displayable.dressings([self.before.program, self.after.program], notes, highlight, opened)
        overlay = displayable.overlay(self.step.trace, masks, values)
        painter = Painter(self.step.record, (before, after), overlay, as_one=layout == "overlay")
        return displayable.export(rewrite_figure(painter, self.record), path, title, theme)

    def widget(self, **traits: Any) -> Viewer:
        return self.step.widget(**{"rewrite": self.index, **traits})

    def _scene(self) -> Scene:
        sides, record = comparison.of_rewrite(self.step.record, self.record), self.record
        return change_scene(
            sides, page_of(sides, record.removed, [*record.added, *record.changed]), (Annotations(), Annotations())
        )

    def __str__(self) -> str:
        return caption(self.record)

    def __repr__(self) -> str:
        return f"<Rewrite {self.index} of {self.step.name}: {describe(self.record)}>"


def _check_layout(layout: str, *choices: str) -> None:
    if layout not in choices:
        raise HloVizError(f"there is no layout {layout!r}; choose one of {', '.join(choices)}")


def diff(a: Module, b: Module) -> Step:
    """The step from one module to any other."""
    for module in a, b:
        if not isinstance(module, Module):
            raise HloVizError(f"hv.diff compares modules, such as t.final or step.after, not a {type(module).__name__}")
    step = StepRecord("diff", a.snapshot, b.snapshot, "xla")
    trace = TraceRecord(b.trace.name, a.snapshot, (step,), call=a.trace.call, source_lines=b.trace.source_lines)
    return Step(trace, 0, a, b)
