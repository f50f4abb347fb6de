"""What the viewer says of one node."""

from __future__ import annotations

from typing import Any

from hlo_viz import ops
from hlo_viz.changes.history import history, position, source_of
from hlo_viz.draw.metrics import shorten
from hlo_viz.formats.source import source_line
from hlo_viz.ir import literals
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Source
from hlo_viz.ir.types import Tensor
from hlo_viz.widget import tensors
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, INPUT, View

_LINKS_SHOWN = 24


def _snapshot_index(timeline: Timeline, view: View, name: str, side: int) -> int | None:
    """None for a node that lives only between two of a pass's rewrites."""
    at = max(view.step + side, 0)
    snapshot = timeline.record.steps[at - 1].after if at else timeline.record.initial
    return at if name in snapshot.program.instrs else None


def _source(timeline: Timeline, source: Source | None) -> dict[str, str] | None:
    return {"place": str(source), "text": source_line(timeline.record, source) or ""} if source else None


def describe_node(timeline: Timeline, view: View, name: str, side: int) -> dict[str, Any]:
    """The part that needs no analysis, which an HTML page carries for every node that it draws."""
    program = timeline.program(view, side)
    instr = program.instr(name)
    users = list(dict.fromkeys(program.users_of(name)))
    attrs = {key: shorten(text, 300) for key, text in instr.attrs.items() if key != "value" or not is_constant(instr)}
    if is_constant(instr):
        attrs["value"] = "elided by the dump" if literals.is_elided(instr) else shorten(instr.attrs["value"], 80)
    declined = timeline.step(view).declined if view.step != INPUT and side == AFTER else ()
    return {
        "name": name,
        "op": instr.op,
        "type": shorten(f"{instr.type}{instr.type.layout if isinstance(instr.type, Tensor) else ''}", 300)
        if instr.types
        else "",
        "about": ops.describe(instr),
        "attrs": attrs,
        "scope": instr.scope,
        "body": program.body_of[name],
        "bodies": list(instr.bodies),
        "source": _source(timeline, position(program, name)),
        "operands": [ref.name for ref in instr.operands[:_LINKS_SHOWN]],
        "users": users[:_LINKS_SHOWN],
        "more": {"operands": len(instr.operands[_LINKS_SHOWN:]), "users": len(users[_LINKS_SHOWN:])},
        "declined": [f"{each.name} declined: {each.reason}" for each in declined if each.node == name],
    }


def inspect(timeline: Timeline, view: View) -> dict[str, Any] | None:
    name, program = view.selection, timeline.program(view, view.side)
    if name is None or name not in program.instrs:
        return None
    details = describe_node(timeline, view, name, view.side)
    details |= {"side": view.side, "note": dict(view.notes).get(name, ""), "anchored": view.anchor == name}
    details["tensors"] = tensors.of_selection(timeline, view, program, name)
    if view.overlay == "masks" and program.instr(name).types:
        facts = timeline.facts_of(program)
        why = facts.why(name, view.element)
        details["mask"] = {"summary": facts[name].summary, "why": why.reason, "path": list(why.path)[-_LINKS_SHOWN:]}
        details["element"] = view.element and list(view.element)
    at = _snapshot_index(timeline, view, name, view.side)
    # Inheriting a position may take every earlier step's diff, so a large trace does that only with the history.
    if at is not None and program.instr(name).source is None and (view.history or not timeline.is_large):
        details["source"] = _source(timeline, source_of(timeline.record, name, at))
    if at is not None and view.history:
        story = history(timeline.record, name, at)
        start, *_, end = str(story).splitlines()
        events = [[event.step, f"{event.name}: {event.what}"] for event in story.events]
        details["history"] = [[INPUT, start], *events, [len(timeline.record.steps) - 1, end]]
    return details
