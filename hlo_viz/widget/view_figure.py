"""Draws the figure for a view, and says where that figure is among the step's changes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hlo_viz.changes.history import from_source
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.module_figure import Excerpt, ModuleDrawing, nodes_if_small
from hlo_viz.draw.figures.nan_figure import nan_figure, with_origins
from hlo_viz.draw.figures.step_figure import StepDrawing, caption
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.select import module
from hlo_viz.draw.select.overview import MAX_NODES
from hlo_viz.prose import counted
from hlo_viz.widget.timeline import Timeline, panel_space
from hlo_viz.widget.view import AFTER, BEFORE, INPUT, View

_MAX_HIGHLIGHTED = 30


@dataclass(frozen=True)
class ViewFigure:
    figure: Figure
    sides: tuple[int, ...] = (BEFORE, AFTER)
    """The side that each panel shows."""
    position: str = ""
    previous: tuple[int, int] | None = None
    next: tuple[int, int] | None = None
    """The change and the part that each arrow button leads to."""
    is_one_change: bool = False


def view_figure(timeline: Timeline, view: View) -> ViewFigure:
    overlay = timeline.overlay(view)
    if view.step == INPUT or view.mode == "module" or view.excerpt != Excerpt() or view.line or overlay.replaces_diff:
        return _of_module(timeline, view)
    annotations = _annotations(timeline, view, BEFORE), _annotations(timeline, view, AFTER)
    drawing = StepDrawing(timeline.step(view), overlay, annotations, panel_space(view, 2))
    comparison, changes = timeline.comparison(view), timeline.changes(view)
    if (view.mode == "changes" or not changes) and (placed := drawing.summary_scene(comparison, changes)):
        position = counted(len(changes), "change") if changes else "no node changed"
        return ViewFigure(drawing.figure_of([placed]), position=position, is_one_change=len(changes) == 1)

    change, parts = changes[view.change], timeline.parts(view)
    whole = drawing.whole_scene(comparison, caption(change)) if change.origin == "pattern" else None
    placed = whole or drawing.part_scene(comparison, parts[view.part], caption(change))
    return _among_changes(timeline, view, ViewFigure(drawing.figure_of([placed])), 1 if whole else len(parts))


def _among_changes(timeline: Timeline, view: View, shown: ViewFigure, parts: int) -> ViewFigure:
    change, part, changes = view.change, view.part, len(timeline.changes(view))
    position = f"{view.mode.removesuffix('s')} {change + 1:,} of {changes:,}"
    return replace(
        shown,
        position=f"{position}, part {part + 1} of {parts}" if parts > 1 else position,
        previous=(change, part - 1) if part else (change - 1, 0) if change else None,
        next=(change, part + 1) if part + 1 < parts else (change + 1, 0) if change + 1 < changes else None,
        is_one_change=True,
    )


def _annotations(timeline: Timeline, view: View, side: int) -> Annotations:
    """What the user has noted, opened, closed and revealed on one side."""
    instrs, later = timeline.program(view, side).instrs, timeline.program(view).instrs
    notes = {name: text for name, text in view.notes if name in instrs and (side == AFTER or name not in later)}
    nodes = ([name for at, name in each if at == side] for each in (view.opened, view.closed, view.revealed))
    return Annotations(notes, opened=next(nodes), closed=next(nodes), revealed=next(nodes))


def _of_module(timeline: Timeline, view: View) -> ViewFigure:
    """A figure with one panel: a module, an excerpt of it, or the nodes that came from a source line."""
    excerpt, overlay, nan = view.excerpt, timeline.overlay(view), timeline.nan
    anchor = excerpt.around or (excerpt.between and excerpt.between[0])
    side = timeline.locate(view, anchor, view.side) if anchor else AFTER
    program, annotations = timeline.program(view, side), _annotations(timeline, view, side)
    is_paged, position = False, ""
    if view.line:
        made = [name for name in from_source(timeline.record, *view.line, view.step + 1) if name in program.instrs]
        position = f"line {view.line[1]} became {counted(len(made), 'node')}"
        position += f", {_MAX_HIGHLIGHTED} shown" * (len(made) > _MAX_HIGHLIGHTED)
        annotations = replace(annotations, highlight=made[:_MAX_HIGHLIGHTED])
        excerpt = Excerpt(nodes=tuple(annotations.highlight)) if made and len(program.instrs) > 14 else excerpt
    else:
        # In a large module, an overlay that replaces the diff is still shown one change at a time.
        parts = timeline.parts(view) if excerpt == Excerpt() and not nodes_if_small(program, MAX_NODES) else ()
        if is_paged := bool(parts and parts[view.part].names[AFTER]):
            near = (each for name in parts[view.part].names[AFTER] for each in module.around(program, name, 3))
            excerpt = Excerpt(nodes=tuple(near))
        if view.selection and view.selection in program.instrs and view.side == side:
            section = overlay.section(timeline.selected(view, view.selection, side))
            path = section.path if section else ()
            annotations = replace(annotations, highlight=module.ends_of(path) if len(path) > 1 else ())

    space = panel_space(view, 2 if view.tab == "source" else 1)
    step = None if view.step == INPUT else timeline.step(view)
    drawing = ModuleDrawing(program, overlay, annotations, space, MAX_NODES, group_tree=timeline.group_tree)
    drawing = replace(drawing, step=step if side == AFTER else None)
    if nan and nan.nan and nan.snapshot.program is program and not view.line and not overlay.replaces_diff:
        drawing = replace(drawing, annotations=with_origins(nan, annotations))
        if excerpt == Excerpt(around=nan.nan.instr.name):
            return ViewFigure(nan_figure(nan, drawing), (side,))
    elif step and not overlay.replaces_diff:
        drawing = replace(drawing, marking=timeline.comparison(view).marking(side))
    figure = drawing.figure(excerpt)
    if step:
        figure = replace(figure, title=f"{figure.title} {('before', 'after')[side]} {step.name}")
    shown = ViewFigure(figure, (side,), position)
    return _among_changes(timeline, view, shown, len(timeline.parts(view))) if is_paged else shown
