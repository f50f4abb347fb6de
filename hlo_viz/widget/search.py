"""Finds the nodes that match the words in the search box."""

from __future__ import annotations

import heapq
import math
from functools import cache, partial
from typing import Any, NamedTuple

from hlo_viz.draw.metrics import shorten
from hlo_viz.formats.source import source_line
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.program import Instr, Program
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, View

_RESULTS_SHOWN = 50


class _SearchedNode(NamedTuple):
    side: int
    instr: Instr
    text: str
    """The node's name, op, type, scope and source position, in lower case."""
    line: str
    """The text of its source line. A library function such as `gelu` leaves its name nowhere else."""


@no_cycle_collection()
def _index(timeline: Timeline, before: Program, after: Program) -> list[_SearchedNode]:
    line_of, written = cache(partial(source_line, timeline.record)), cache(str)
    nodes = [(AFTER, instr) for instr in after.instrs.values()]
    nodes += [(BEFORE, instr) for name, instr in before.instrs.items() if name not in after.instrs]
    return [
        _SearchedNode(
            side,
            instr,
            f"{instr.name} {instr.op} {written(instr.type)} {instr.scope} {written(instr.source or '')}".lower(),
            (line_of(instr.source) or "").lower(),
        )
        for side, instr in nodes
    ]


def search(timeline: Timeline, view: View) -> dict[str, Any]:
    """Finds the nodes of this step that have every word. A node of exactly that name is found at any step."""
    query = view.query.strip().removeprefix("%")
    words = query.lower().replace("%", "").split()
    found = timeline.remembering(_index)(timeline, timeline.program(view, BEFORE), timeline.program(view))
    for word in words:
        found = [entry for entry in found if word in entry.text or word in entry.line]

    def rank(entry: _SearchedNode) -> tuple[bool, ...]:
        name, is_by_line = entry.instr.name, not all(word in entry.text for word in words)
        return name != query, entry.instr.op.rpartition(".")[2] != query, query not in name, is_by_line

    results = [_row(entry.instr, entry.side) for entry in heapq.nsmallest(_RESULTS_SHOWN, found, key=rank)]
    # A word such as `tanh` may also be some node's whole name, so only a numbered one is surely meant as a name.
    is_name = not results or (query[-1:].isdecimal() and results[0]["name"] != query)
    elsewhere = _at_another_step(timeline, query, is_needed=not results) if is_name else []
    return {"query": view.query, "results": elsewhere + results, "total": len(elsewhere) + len(found)}


def _at_another_step(timeline: Timeline, name: str, is_needed: bool) -> list[dict[str, Any]]:
    census, record = timeline.census, timeline.record
    if is_needed and not census.is_large:
        census.continue_for(record, math.inf)
    if (position := census.positions.get(name)) is None:
        return []
    where = f"after {record.steps[position - 1].name}" if position else "in the input"
    return [_row(timeline.program_at(position).instr(name), AFTER) | {"step": position - 1, "where": where}]


def _row(instr: Instr, side: int) -> dict[str, Any]:
    type_, where = shorten(str(instr.type), 30), "before this pass" if side == BEFORE else ""
    return {"name": instr.name, "side": side, "op": instr.op, "type": type_, "scope": instr.scope, "where": where}
