"""The figure for a view, and where it stands among the step's changes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hlo_viz.changes.history import from_source
from hlo_viz.draw import overlays
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.module_figure import Part, at_a_glance, module_figure
from hlo_viz.draw.figures.nan_figure import marked, nan_figure
from hlo_viz.draw.figures.step_figure import Painter, caption, counts_text, quiet_page
from hlo_viz.draw.layout.placement import PlacedScene
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.select import module
from hlo_viz.draw.select.overview import NODES_AT_MOST
from hlo_viz.prose import counted
from hlo_viz.widget.timeline import Timeline, room
from hlo_viz.widget.view import AFTER, BEFORE, INPUT, View

_LIT_AT_MOST = 30
_NO_CHANGE = "no node changed"

Position = tuple[int, int]
"""A change and one of its parts."""


@dataclass(frozen=True)
class Picture:
    figure: Figure
    sides: tuple[int, ...]
    position: str = ""
    previous: Position | None = None
    next: Position | None = None
    is_one_change: bool = False


def picture(timeline: Timeline, view: View) -> Picture:
    is_single = view.shown != Part() or view.line or view.overlay == "masks"
    if view.step == INPUT or view.mode == "module" or is_single:
        return _single(timeline, view)
    step, comparison = timeline.step(view), timeline.comparison(view)
    dressings = _dressing(timeline, view, BEFORE), _dressing(timeline, view, AFTER)
    painter = Painter(step, dressings, timeline.overlay(view), room(view, 2))
    changes, rewrite = timeline.changes(view), timeline.rewrite(view)

    def figure(placed: PlacedScene) -> Figure:
        subtitle = (
            f"{step.after.program.name}: {counts_text(step)}",
            painter.overlay.subtitle if painter.overlay else "",
        )
        return Figure(step.name, [placed], ". ".join(filter(None, subtitle)))

    if (view.mode == "changes" or rewrite is None) and (whole := painter.whole(comparison)):
        return Picture(
            figure(whole),
            (BEFORE, AFTER),
            counted(len(changes), "change") if changes else _NO_CHANGE,
            is_one_change=len(changes) == 1,
        )
    if rewrite is None:
        return Picture(figure(painter.page(comparison, quiet_page(step))), (BEFORE, AFTER), _NO_CHANGE)

    parts = timeline.pages(view)
    whole = painter.whole(comparison, caption(rewrite)) if rewrite.origin == "pattern" else None
    placed = whole or painter.page(comparison, parts[view.part], caption(rewrite))
    return _among_changes(timeline, view, Picture(figure(placed), (BEFORE, AFTER)), 1 if whole else len(parts))


def _among_changes(timeline: Timeline, view: View, shown: Picture, parts: int) -> Picture:
    change, part, changes = view.change, view.part, len(timeline.changes(view))
    position = f"{view.mode.removesuffix('s')} {change + 1:,} of {changes:,}"
    return replace(
        shown,
        position=f"{position}, part {part + 1} of {parts}" if parts > 1 else position,
        previous=(change, part - 1) if part else (change - 1, 0) if change else None,
        next=(change, part + 1) if part + 1 < parts else (change + 1, 0) if change + 1 < changes else None,
        is_one_change=True,
    )


def _dressing(timeline: Timeline, view: View, side: int) -> Annotations:
    def mine(nodes: tuple[tuple[int, str], ...]) -> list[str]:
        return [name for at, name in nodes if at == side]

    instrs, later = timeline.program(view, side).instrs, timeline.program(view).instrs
    notes = {name: text for name, text in view.notes if name in instrs and (side == AFTER or name not in later)}
    return Annotations(notes, (), mine(view.opened), mine(view.closed), mine(view.revealed))


def _single(timeline: Timeline, view: View) -> Picture:
    part = view.shown
    side = timeline.locate(view, anchor, view.side) if (anchor := part.around or (part.between or [""])[0]) else AFTER
    program, dressing = timeline.program(view, side), _dressing(timeline, view, side)
    is_small = bool(at_a_glance(program, NODES_AT_MOST))
    paged, position = False, ""
    if view.line:
        lit = [name for name in from_source(timeline.record, *view.line, view.step + 1) if name in program.instrs]
        position = f"line {view.line[1]} became {counted(len(lit), 'node')}"
        position += f", {_LIT_AT_MOST} shown" * (len(lit) > _LIT_AT_MOST)
        dressing = replace(dressing, highlight=lit[:_LIT_AT_MOST])
        part = Part(nodes=tuple(lit[:_LIT_AT_MOST])) if lit and len(program.instrs) > 14 else part
    elif view.overlay == "masks":
        if part == Part() and not is_small and (parts := timeline.pages(view)) and parts[view.part].names[AFTER]:
            names = parts[view.part].names[AFTER]
            part, paged = Part(nodes=tuple(near for name in names for near in module.around(program, name, 3))), True
        if view.selection and view.selection in program.instrs and view.side == side:
            ends = module.ends_of(timeline.facts_of(program).why(view.selection, view.element).path)
            dressing = replace(dressing, highlight=ends if len(ends) > 1 else ())

    marking = None
    if view.step != INPUT:
        marking = timeline.comparison(view).marking(side) if view.overlay != "masks" else None
        dressing = replace(dressing, annotate=overlays.refusals(timeline.step(view).declined if side == AFTER else ()))
    space = room(view, 2 if view.tab == "source" else 1)
    overlay, found = timeline.overlay(view), timeline.nan
    if found and found.nan and found.snapshot.program is program and not view.line and view.overlay != "masks":
        dressing, marking = marked(found, dressing), None
        if part == Part(around=found.nan.instr.name):
            return Picture(nan_figure(found, dressing, space, overlay), (side,))
    figure = module_figure(program, part, dressing, space, NODES_AT_MOST, overlay, marking)
    if view.step != INPUT:
        figure = replace(figure, title=f"{figure.title} {('before', 'after')[side]} {timeline.step(view).name}")
    shown = Picture(figure, (side,), position)
    return _among_changes(timeline, view, shown, len(timeline.pages(view))) if paged else shown
