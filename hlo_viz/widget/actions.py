"""What each of the user's actions does to the view."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hlo_viz.changes.history import follow
from hlo_viz.draw.cards.grids import card_window
from hlo_viz.draw.figures.module_figure import Part
from hlo_viz.draw.scene import Room
from hlo_viz.draw.select.lens import Lens
from hlo_viz.errors import HloVizError
from hlo_viz.ir.types import flattened
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, INPUT, View

_REVEALED_A_CLICK = 6


def go_to_step(timeline: Timeline, view: View, step: int) -> View:
    """The selection follows its node, and the picture opens on the change that holds it."""
    steps = timeline.record.steps
    if not INPUT <= step < len(steps):
        raise HloVizError(f"there is no step {step}: this trace has {len(steps)}, and {INPUT} is its input")
    is_ours = step != INPUT and steps[step].origin == "patterns"
    asked_for_log = view.mode == "rewrites" and view.step != INPUT and steps[view.step].origin != "patterns"
    mode = "module" if view.mode == "module" else "rewrites" if is_ours or asked_for_log else "changes"
    there = replace(view.afresh(), step=step, mode=mode, change=0, part=0, text_page=0, element=None, anchor=None)
    if view.selection is None:
        return there
    name, side = _followed(timeline, view, step)
    there = replace(there, selection=name, side=side)
    if name is None or (mode == "rewrites" and not is_ours):
        return there
    return _turned_to(timeline, there, name, side) or there


def opening(timeline: Timeline, view: View) -> View:
    """What a viewer shows first."""
    if timeline.nan:
        return to_nan(timeline, view)
    return to_culprit(timeline, go_to_step(timeline, view, 0) if timeline.record.steps else view)


def to_nan(timeline: Timeline, view: View) -> View:
    """The node at which the NaN was born, with its values; if it was not traced, the module that makes it."""
    if timeline.nan is None:
        return view
    view = replace(view, selection=None, tab="graph", line=None)
    view, origin = go(timeline, view, step=timeline.nan.position - 1, mode="module"), timeline.nan.nan
    if origin is None:
        return view
    name, windows = origin.instr.name, (("value0", origin.element),)
    # The values that generated code had are in no module, and those of the module as written would mislead.
    overlay = "values" if timeline.nan.look else "diff"
    return replace(view, overlay=overlay, selection=name, side=AFTER, shown=Part(around=name), windows=windows)


def to_culprit(timeline: Timeline, view: View) -> View:
    """The rewrite that verification blamed, with its values; for code generation, the module that it was given."""
    verdict = timeline.verdict
    if verdict is None or verdict.culprit is None:
        return view
    view = replace(view, selection=None, tab="graph", line=None)
    if verdict.culprit.step is None:
        return go(timeline, view, step=len(timeline.record.steps) - 1, mode="module")
    mode = "changes" if verdict.rewrite is None else "rewrites"
    view = go(timeline, view, step=verdict.culprit.step, mode=mode, change=verdict.rewrite or 0, overlay="values")
    if verdict.node is None or verdict.node not in timeline.program(view).instrs:
        return view
    part = next((i for i, page in enumerate(timeline.pages(view)) if (AFTER, verdict.node) in page), 0)
    return replace(view, part=part, selection=verdict.node, side=AFTER, revealed=((AFTER, verdict.node),))


def _followed(timeline: Timeline, view: View, step: int) -> tuple[str | None, int]:
    record, name = timeline.record, view.selection or ""
    snapshots = [record.initial, *(each.after for each in record.steps)]
    here = [at for at in (view.step + view.side, view.step + 1 - view.side) if at >= 0]
    at = next((at for at in here if name in snapshots[at].program.instrs), None)
    for side in AFTER, BEFORE:
        if at is not None and step + side >= 0 and (found := follow(record, name, at, step + side)):
            return found, side
    return None, AFTER


def _turned_to(timeline: Timeline, view: View, name: str, side: int) -> View | None:
    """The view on the page of the change that holds a node, if one does."""
    changes = timeline.changes(view)
    later = name if side == AFTER or not changes else timeline.comparison(view).before.across(name)
    for i, change in enumerate(changes):
        if (side == BEFORE and name in change.removed) or later in change.added or later in change.changed:
            there = replace(view.afresh(), change=i, part=0)
            part = next((j for j, page in enumerate(timeline.pages(there)) if (side, name) in page), None)
            return replace(there, part=part or 0, revealed=() if part is not None else ((side, name),))
    return None


def go(timeline: Timeline, view: View, **fields: Any) -> View:
    """Moves within the trace. `step` and `mode` start from the first change; any move forgets what was opened."""
    if "step" in fields:
        view = go_to_step(timeline, view, fields.pop("step"))
    if "mode" in fields:
        view = replace(view.afresh(), mode=fields.pop("mode"), change=0, part=0)
    if "change" in fields:
        view = replace(view.afresh(), change=fields.pop("change"), part=fields.pop("part", 0))
    if "group" in fields:
        view = replace(view.afresh(), shown=Part(group=tuple(fields.pop("group"))))
    if "line" in fields:
        line = fields.pop("line")
        view = replace(view.afresh(), line=(line[0], line[1]) if line else None)
    if "tab" in fields:
        view = replace(view, line=None)
    return replace(view, **fields)


def select(timeline: Timeline, view: View, name: str | None, side: int = AFTER, cell: int | None = None) -> View:
    """Selects a node that is in sight. `cell` is 100 times the row, plus the column, of a cell on its card."""
    if name is None:
        return replace(view, selection=None, element=None, anchor=None, history=False)
    side = timeline.locate(view, name, side)
    there = replace(view, selection=name, side=side, element=None, windows=(), anchor=None)
    if view.anchor not in (None, name) and view.anchor in timeline.program(view, side).instrs:
        return replace(there.afresh(), shown=Part(between=(view.anchor or "", name)))
    if cell is not None and view.overlay == "masks":
        shape = flattened(timeline.facts_of(timeline.program(view, side))[name].value)[0].shape
        return replace(there, element=card_window(shape)[cell // 100][cell % 100])
    return there


def show(timeline: Timeline, view: View, name: str, side: int = AFTER) -> View:
    """Selects a node anywhere in the module, and brings it into sight."""
    there = replace(select(timeline, view, name, side), query="", line=None)
    if view.anchor:
        return there
    turned = _turned_to(timeline, there, name, there.side) if view.overlay != "masks" else None
    return turned or replace(there.afresh(), shown=Part(around=name))


def around(timeline: Timeline, view: View) -> View:
    return replace(view.afresh(), shown=Part(around=view.selection), tab="graph", line=None)


def _both_sides(timeline: Timeline, view: View, name: str, side: int) -> list[tuple[int, str]]:
    other = timeline.comparison(view).sides[side].across(name) if timeline.changes(view) else None
    return [(side, name), *([(1 - side, other)] if other else [])]


def toggle(timeline: Timeline, view: View, name: str, side: int, opened: bool) -> View:
    """Opens or closes a node's bodies, on both sides."""
    nodes = [
        (at, each)
        for at, each in _both_sides(timeline, view, name, side)
        if timeline.program(view, at).instr(each).bodies
    ]
    bodies = {(at, timeline.program(view, at).instr(each).bodies) for at, each in nodes}
    # A body is drawn once, so opening it here closes it at its other callers.
    still_open = tuple(
        node for node in view.opened if (node[0], timeline.program(view, node[0]).instr(node[1]).bodies) not in bodies
    )
    still_closed = tuple(
        node for node in view.closed if (node[0], timeline.program(view, node[0]).instr(node[1]).bodies) not in bodies
    )
    if opened:
        return replace(view, opened=(*nodes, *still_open), closed=still_closed)
    return replace(view, opened=still_open, closed=(*nodes, *still_closed))


def reveal(timeline: Timeline, view: View, name: str, side: int, what: str, drawn: Sequence[str]) -> View:
    """Adds some of a node's hidden `operands` or `users` to the picture."""
    lens = Lens(timeline.program(view, side), drawn)
    near = lens.users(name) if what == "users" else [ref.name for ref in lens.operands(name)]
    hidden = [each for each in dict.fromkeys(near) if each not in drawn][:_REVEALED_A_CLICK]
    # What is drawn already must stay, though the picture may no longer fit.
    nodes = [node for each in (*drawn, *hidden) for node in _both_sides(timeline, view, each, side)]
    return replace(view, revealed=(*view.revealed, *nodes))


def turn_grid(timeline: Timeline, view: View, grid: str, at: Sequence[int]) -> View:
    return replace(view, windows=tuple({**dict(view.windows), grid: tuple(at)}.items()))


def pick_element(timeline: Timeline, view: View, at: Sequence[int]) -> View:
    return replace(view, element=tuple(at))


def write_note(timeline: Timeline, view: View, name: str, text: str) -> View:
    return replace(view, notes=tuple(each for each in {**dict(view.notes), name: text}.items() if each[1]))


def resize(timeline: Timeline, view: View, width: float, height: float) -> View:
    return replace(view, stage=Room(max(width, 300), max(height, 200)), part=0)


ACTIONS: dict[str, Callable[..., View]] = {
    "go": go,
    "select": select,
    "show": show,
    "around": around,
    "nan": to_nan,
    "toggle": toggle,
    "reveal": reveal,
    "turn-grid": turn_grid,
    "pick-element": pick_element,
    "note": write_note,
    "resize": resize,
}
