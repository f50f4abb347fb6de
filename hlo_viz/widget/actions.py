"""What each of the user's actions does to the view."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hlo_viz import overlays
from hlo_viz.changes.history import follow
from hlo_viz.draw.figures.module_figure import Excerpt
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select.expansion import Expansion
from hlo_viz.errors import HloVizError
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, INPUT, View

_REVEALED_PER_CLICK = 6


def go_to_step(timeline: Timeline, view: View, step: int) -> View:
    """Moves to a step. The selection follows its node, and the picture opens on the change that holds the node."""
    steps = timeline.record.steps
    if not INPUT <= step < len(steps):
        raise HloVizError(f"there is no step {step}: this trace has {len(steps)}, and {INPUT} is its input")
    by_patterns = step != INPUT and steps[step].origin == "patterns"
    asked_for_log = view.mode == "rewrites" and view.step != INPUT and steps[view.step].origin != "patterns"
    mode = "module" if view.mode == "module" else "rewrites" if by_patterns or asked_for_log else "changes"
    there = replace(view.collapsed(), step=step, mode=mode, change=0, part=0, text_page=0, element=None, anchor=None)
    if view.selection is None:
        return there
    name, side = _followed(timeline, view, step)
    there = replace(there, selection=name, side=side)
    if name is None or (mode == "rewrites" and not by_patterns):
        return there
    return _at_change_of(timeline, there, name, side) or there


def opening(timeline: Timeline, view: View) -> View:
    """What a viewer shows first."""
    view = replace(view, overlay=overlays.default(timeline).name)
    if timeline.nan:
        return to_nan(timeline, view)
    return to_culprit(timeline, go_to_step(timeline, view, 0) if timeline.record.steps else view)


def to_nan(timeline: Timeline, view: View) -> View:
    """Goes to the node at which the NaN was born. If no such node was found, it goes to the module that makes it."""
    if timeline.nan is None:
        return view
    view = replace(view, selection=None, tab="graph", line=None)
    view, origin = go(timeline, view, step=timeline.nan.position - 1, mode="module"), timeline.nan.nan
    if origin is None:
        return view
    name, overlay = origin.instr.name, overlays.default(timeline).name
    return replace(view, overlay=overlay, selection=name, side=AFTER, excerpt=Excerpt(around=name))


def to_culprit(timeline: Timeline, view: View) -> View:
    """Goes to the rewrite that verification blamed. If it blamed code generation, this goes to the last module."""
    verdict = timeline.verdict
    if verdict is None or verdict.culprit is None:
        return view
    view = replace(view, selection=None, tab="graph", line=None)
    if verdict.culprit.step is None:
        return go(timeline, view, step=len(timeline.record.steps) - 1, mode="module")
    mode = "changes" if verdict.rewrite is None else "rewrites"
    overlay = overlays.default(timeline).name
    view = go(timeline, view, step=verdict.culprit.step, mode=mode, change=verdict.rewrite or 0, overlay=overlay)
    if verdict.node is None or verdict.node not in timeline.program(view).instrs:
        return view
    part = next((i for i, each in enumerate(timeline.parts(view)) if (AFTER, verdict.node) in each), 0)
    return replace(view, part=part, selection=verdict.node, side=AFTER, revealed=((AFTER, verdict.node),))


def _followed(timeline: Timeline, view: View, step: int) -> tuple[str | None, int]:
    """The name that the selected node has at another step, and the side of that step that it is on."""
    record, name = timeline.record, view.selection or ""
    here = [at for at in (view.step + view.side, view.step + 1 - view.side) if at >= 0]
    at = next((at for at in here if name in timeline.program_at(at).instrs), None)
    for side in AFTER, BEFORE:
        if at is not None and step + side >= 0 and (found := follow(record, name, at, step + side)):
            return found, side
    return None, AFTER


def _at_change_of(timeline: Timeline, view: View, name: str, side: int) -> View | None:
    """Moves to the change that holds a node, and to the right part of it. It returns None if no change does."""
    changes = timeline.changes(view)
    later = name if side == AFTER or not changes else timeline.comparison(view).before.across(name)
    for i, change in enumerate(changes):
        if (side == BEFORE and name in change.removed) or later in change.added or later in change.changed:
            there = replace(view.collapsed(), change=i, part=0)
            part = next((j for j, each in enumerate(timeline.parts(there)) if (side, name) in each), None)
            return replace(there, part=part or 0, revealed=() if part is not None else ((side, name),))
    return None


def go(timeline: Timeline, view: View, **fields: Any) -> View:
    """Sets fields of the view. A new step or mode starts at its first change, and a move closes what was opened."""
    if "step" in fields:
        view = go_to_step(timeline, view, fields.pop("step"))
    if "mode" in fields:
        view = replace(view.collapsed(), mode=fields.pop("mode"), change=0, part=0)
    if "change" in fields:
        view = replace(view.collapsed(), change=fields.pop("change"), part=fields.pop("part", 0))
    if "group" in fields:
        view = replace(view.collapsed(), excerpt=Excerpt(group=tuple(fields.pop("group"))))
    if "line" in fields:
        line = fields.pop("line")
        view = replace(view.collapsed(), line=(line[0], line[1]) if line else None)
    if "overlay" in fields:
        overlays.named(fields["overlay"])
    if "tab" in fields:
        view = replace(view, line=None)
    return replace(view, **fields)


def select(
    timeline: Timeline, view: View, name: str | None, side: int = AFTER, element: Sequence[int] | None = None
) -> View:
    """Selects a node that is on screen. `element` is the index of the cell that was clicked on its card, if any."""
    if name is None:
        return replace(view, selection=None, element=None, anchor=None, history=False)
    side = timeline.locate(view, name, side)
    there = replace(view, selection=name, side=side, element=None, windows=(), anchor=None)
    if view.anchor not in (None, name) and view.anchor in timeline.program(view, side).instrs:
        return replace(there.collapsed(), excerpt=Excerpt(between=(view.anchor or "", name)))
    return there if element is None else pick_element(timeline, there, element)


def show(timeline: Timeline, view: View, name: str, side: int = AFTER) -> View:
    """Selects a node anywhere in the module, and brings it on screen."""
    there = replace(select(timeline, view, name, side), query="", line=None)
    if view.anchor:
        return there
    at_change = None if timeline.overlay(view).replaces_diff else _at_change_of(timeline, there, name, there.side)
    return at_change or replace(there.collapsed(), excerpt=Excerpt(around=name))


def around(timeline: Timeline, view: View) -> View:
    return replace(view.collapsed(), excerpt=Excerpt(around=view.selection), tab="graph", line=None)


def _both_sides(timeline: Timeline, view: View, name: str, side: int) -> list[tuple[int, str]]:
    other = timeline.comparison(view).sides[side].across(name) if timeline.changes(view) else None
    return [(side, name), *([(1 - side, other)] if other else [])]


def toggle(timeline: Timeline, view: View, name: str, side: int, opened: bool) -> View:
    """Opens or closes a node's bodies, on both sides."""

    def bodies(side: int, name: str) -> tuple[int, tuple[str, ...]]:
        return side, timeline.program(view, side).instr(name).bodies

    nodes = [node for node in _both_sides(timeline, view, name, side) if bodies(*node)[1]]
    # A body is drawn only once, so opening it here closes it at its other callers.
    toggled = {bodies(*node) for node in nodes}
    still_open = tuple(node for node in view.opened if bodies(*node) not in toggled)
    still_closed = tuple(node for node in view.closed if bodies(*node) not in toggled)
    if opened:
        return replace(view, opened=(*nodes, *still_open), closed=still_closed)
    return replace(view, opened=still_open, closed=(*nodes, *still_closed))


def reveal(timeline: Timeline, view: View, name: str, side: int, what: str, drawn: Sequence[str]) -> View:
    """Adds some of a node's hidden `operands` or `users` to the picture."""
    expansion = Expansion(timeline.program(view, side), drawn)
    near = expansion.users(name) if what == "users" else [ref.name for ref in expansion.operands(name)]
    hidden = [each for each in dict.fromkeys(near) if each not in drawn][:_REVEALED_PER_CLICK]
    # What is drawn already must stay, though the picture may no longer fit.
    nodes = [node for each in (*drawn, *hidden) for node in _both_sides(timeline, view, each, side)]
    return replace(view, revealed=(*view.revealed, *nodes))


def move_grid(timeline: Timeline, view: View, grid: str, at: Sequence[int]) -> View:
    return replace(view, windows=tuple({**dict(view.windows), grid: tuple(at)}.items()))


def pick_element(timeline: Timeline, view: View, at: Sequence[int]) -> View:
    return replace(view, element=tuple(at))


def write_note(timeline: Timeline, view: View, name: str, text: str) -> View:
    return replace(view, notes=tuple(each for each in {**dict(view.notes), name: text}.items() if each[1]))


def resize(timeline: Timeline, view: View, width: float, height: float) -> View:
    return replace(view, stage=Size(max(width, 300), max(height, 200)), part=0)


ACTIONS: dict[str, Callable[..., View]] = {
    "go": go,
    "select": select,
    "show": show,
    "around": around,
    "nan": to_nan,
    "toggle": toggle,
    "reveal": reveal,
    "move-grid": move_grid,
    "pick-element": pick_element,
    "note": write_note,
    "resize": resize,
}
