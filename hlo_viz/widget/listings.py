"""Builds the JSON for the viewer's lists: the text diff, the user's source, and search results."""

from __future__ import annotations

import difflib
import re
from functools import lru_cache
from typing import Any

from hlo_viz.draw.metrics import shorten
from hlo_viz.formats.source import file_lines
from hlo_viz.formats.text import write
from hlo_viz.ir.program import Instr, Program, Source
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, INPUT, View

_LINES_PER_PAGE = 1000
_RESULTS_SHOWN = 50
_FILES_SHOWN = 20
# Source positions and comments are left out, because they can differ between snapshots of the same program.
_NOISE = re.compile(
    r', metadata=\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}|/\*index=\d+\*/| loc\((?:[^"()]|"(?:[^"\\]|\\.)*"|\([^()]*\))*\)'
)
_TABLE_LINE = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)$|\d+ [{\"]|#loc")
_DEFINITION = re.compile(r"\s*(?:ROOT )?%([^\s:,]+)")


def _lines(program: Program) -> list[str]:
    return [_NOISE.sub("", line) for line in write(program).splitlines() if line and not _TABLE_LINE.match(line)]


@lru_cache(maxsize=1)
def _listing(before: Program | None, after: Program) -> list[tuple[str, str]]:
    if before is None:
        return [(" ", line) for line in _lines(after)]
    diff = list(difflib.unified_diff(_lines(before), _lines(after), n=4, lineterm=""))[2:]
    return [(line[0], line[1:] if line[0] != "@" else "") for line in diff] or [(" ", "The text is unchanged.")]


def text(timeline: Timeline, view: View) -> dict[str, Any]:
    """One page of the text diff. Each line is given as its sign, its text, and the node that it defines."""
    programs = timeline.program(view, BEFORE), timeline.program(view, AFTER)
    listing = _listing(None if view.step == INPUT or view.mode == "module" else programs[BEFORE], programs[AFTER])
    lines = []
    for sign, line in listing[view.text_page * _LINES_PER_PAGE :][:_LINES_PER_PAGE]:
        defined = _DEFINITION.match(line)
        name = defined[1] if defined and defined[1] in programs[sign != "-"].instrs else ""
        lines.append([sign, shorten(line, 400), name])
    return {"lines": lines, "page": view.text_page, "pages": -(-len(listing) // _LINES_PER_PAGE)}


def source(timeline: Timeline, view: View) -> list[dict[str, Any]]:
    """For each file, the number and text of each line that some node came from."""
    programs = timeline.record.initial.program, timeline.program(view)
    files: dict[str, set[int]] = {}
    for place in {instr.source for program in programs for instr in program.instrs.values()}:
        if place is not None:
            files.setdefault(place.file, set()).add(place.line)
    listing = []
    for file, numbers in sorted(files.items(), key=lambda each: (-len(each[1]), each[0]))[:_FILES_SHOWN]:
        texts = file_lines(timeline.record, file)
        lines = [[number, texts.get(number, "")] for number in sorted(numbers)[:_LINES_PER_PAGE]]
        listing.append({"file": file, "title": Source(file, 0).short_file, "lines": lines})
    return listing


def search(timeline: Timeline, view: View) -> dict[str, Any]:
    """Finds the nodes that have every word in their name, op, type, scope or source. Exact matches come first."""
    words, query = view.query.lower().replace("%", "").split(), view.query.strip().removeprefix("%")
    later = timeline.program(view).instrs
    gone = (instr for name, instr in timeline.program(view, BEFORE).instrs.items() if name not in later)

    def matches(instr: Instr) -> bool:
        text = f"{instr.name} {instr.op} {instr.type} {instr.scope} {instr.source or ''}".lower()
        return all(word in text for word in words)

    def rank(instr: Instr) -> tuple[bool, ...]:
        return instr.name != query, instr.op.rpartition(".")[2] != query, query not in instr.name

    found = [(AFTER, instr) for instr in later.values() if matches(instr)]
    found += [(BEFORE, instr) for instr in gone if matches(instr)]
    found.sort(key=lambda each: rank(each[1]))
    results = [
        {"name": instr.name, "side": side, "op": instr.op, "type": shorten(str(instr.type), 30)}
        for side, instr in found[:_RESULTS_SHOWN]
    ]
    return {"query": view.query, "results": results, "total": len(found)}
