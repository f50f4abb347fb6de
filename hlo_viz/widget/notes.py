"""Keeps each of the user's notes on its node, as the node goes from step to step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hlo_viz.errors import HloVizError
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, Note, SidedName, View

_SEPARATOR = " · "


def _name_at(timeline: Timeline, note: Note, position: int) -> str | None:
    if note.at == position:
        return note.name
    return None if note.is_transient else timeline.follow(note.name, note.at, position)


def _name_on(timeline: Timeline, view: View, note: Note, side: int) -> str | None:
    """The name of a note's node in the module on one side, or None if it is not there."""
    # Patterns keep names, so a module between two rewrites has the names of both ends of the step.
    sides = (side, 1 - side) if timeline.own_rewrite(view) else (side,)
    names = [_name_at(timeline, note, view.position(each)) for each in sides]
    if note.at in map(view.position, sides):
        names.insert(0, note.name)
    instrs = timeline.program(view, side).instrs
    return next((name for name in names if name in instrs), None)


def _home(timeline: Timeline, view: View, note: Note) -> SidedName | None:
    """The one node of the step that shows a note: the one that it was written on, or else preferably the later one."""
    later = _name_on(timeline, view, note, AFTER)
    belongs_before = later is None or (note.at == view.step and later != note.name and not view.shows_module)
    if belongs_before and (earlier := _name_on(timeline, view, note, BEFORE)):
        return BEFORE, earlier
    return (AFTER, later) if later else None


def _joined(texts: list[tuple[str | None, str]]) -> dict[str, str]:
    """A pass may merge two nodes that both have a note."""
    joined: dict[str, str] = {}
    for name, text in texts:
        if name:
            joined[name] = f"{joined[name]}{_SEPARATOR}{text}" if name in joined else text
    return joined


def on_side(timeline: Timeline, view: View, side: int) -> dict[str, str]:
    """The notes of the module on one side, by the names that their nodes have there."""
    return _joined([(_name_on(timeline, view, note, side), note.text) for note in view.notes])


def on_pair(timeline: Timeline, view: View) -> list[dict[str, str]]:
    """The same for before and after together, where each note is on only one of them."""
    homes = [(home, note.text) for note in view.notes if (home := _home(timeline, view, note))]
    return [_joined([(name, text) for (at, name), text in homes if at == side]) for side in (BEFORE, AFTER)]


def at_step(timeline: Timeline, view: View) -> dict[str, str]:
    """The notes of the whole step by name, which is the viewer's trait `notes`."""
    before, after = on_pair(timeline, _of_whole_step(view))
    return before | after


def _of_whole_step(view: View) -> View:
    return replace(view, change=None)


def snapshot_of(timeline: Timeline, view: View, name: str, side: int) -> int:
    """The position that identifies a node on screen. For a node between two rewrites, it is the step's end."""
    positions = view.position(side), view.position(1 - side)
    return next((at for at in positions if name in timeline.program_at(at).instrs), view.position(AFTER))


def written(timeline: Timeline, view: View, name: str, at: int, text: str) -> View:
    """Sets the note of the node that has that name at a position. An empty text removes it."""
    old = [note for note in view.notes if _name_at(timeline, note, at) == name]
    # An edited note stays with the node that it was first written on.
    new = (
        old[0]._replace(text=text)
        if len(old) == 1
        else Note(name, at, text, name not in timeline.program_at(at).instrs)
    )
    return replace(view, notes=(*(note for note in view.notes if note not in old), *([new] if text else ())))


def replaced(timeline: Timeline, view: View, texts: Mapping[str, str]) -> View:
    """Makes `texts` the notes of this step. The notes of nodes that this step does not have are kept."""
    whole, current = _of_whole_step(view), at_step(timeline, view)
    homes = {note: _home(timeline, whole, note) for note in view.notes}
    kept = [note for note, home in homes.items() if home is None or texts.get(home[1]) == current[home[1]]]
    for given, text in texts.items():
        if text and current.get(given) != text:
            name = given.removeprefix("%")
            kept.append(Note(name, _position_of(timeline, view, name), text))
    return replace(view, notes=tuple(kept))


def _position_of(timeline: Timeline, view: View, name: str) -> int:
    for at in view.position(AFTER), view.position(BEFORE), *range(min(len(timeline.record.steps) + 1, 2)):
        if name in timeline.program_at(at).instrs:
            return at
    raise HloVizError(f"there is no node named {name!r} at this step, so it cannot have a note; set `step` first")
