"""Writes the viewer as one offline HTML page. Its frames are drawn in advance, until the size budget is spent."""

from __future__ import annotations

import heapq
import html
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from hlo_viz import overlays
from hlo_viz.errors import HloVizError
from hlo_viz.formats.paths import Paths
from hlo_viz.ir.records import Progress, TraceRecord
from hlo_viz.prose import counted
from hlo_viz.widget import actions, bundle, paging
from hlo_viz.widget.frame import Frame, frame
from hlo_viz.widget.inspector import describe_node
from hlo_viz.widget.outline import outline
from hlo_viz.widget.source_listing import source_listing
from hlo_viz.widget.text_listing import text_listing
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import INPUT, View

BUDGET = 10_000_000
_ENDS_SCRIPT = re.compile(r"<(?=/?script|!)", re.IGNORECASE)
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body class="hv-page">
<script type="application/json">{data}</script><script type="module">{script}</script></body></html>
"""


class _Pool:
    """Stores each JSON value only once, because frames share most of their lists and nodes."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._indices: dict[str, int] = {}
        self.texts: list[str] = []
        self.size = 0

    def add(self, value: Any) -> int:
        key = json.dumps(value)
        if key not in self._indices:
            self._indices[key] = len(self.texts)
            self.texts.append(_json(_shareable(value, self._paths)))
            self.size += len(self.texts[-1]) + 1
        return self._indices[key]

    def cut(self, length: int) -> None:
        """Forgets all but the first `length` values."""
        while len(self.texts) > length:
            self._indices.popitem()
            self.size -= len(self.texts.pop()) + 1


def _shareable(value: Any, paths: Paths) -> Any:
    """Shortens the file paths in a JSON value, so that the page does not reveal this machine's folders."""
    if isinstance(value, str):
        return paths.prose(paths.positions(value))
    if isinstance(value, dict):
        return {key: paths.file(each) if key == "file" else _shareable(each, paths) for key, each in value.items()}
    return [_shareable(each, paths) for each in value] if isinstance(value, list | tuple) else value


def _line(view: View, paths: Paths) -> list[Any] | None:
    return [paths.file(view.line[0]), view.line[1]] if view.line else None


def _json(value: Any) -> str:
    """JSON that is escaped so that it cannot end the script element that holds it."""
    return _ENDS_SCRIPT.sub(r"\\u003c", json.dumps(value, separators=(",", ":")))


def _key(view: View, paths: Paths) -> str:
    """The key of a settled view's picture or listing. It must match `frameKey` and `listingKey` in page.js."""
    place: list[Any] = [view.step, view.tab, view.shows_module, view.change, view.text_page]
    if view.line:
        place = [view.step, _line(view, paths)]
    elif view.tab == "graph":
        opened = [name for _, name in (*view.opened, *view.closed)][:1]
        change = ["module", None, None, 0] if view.shows_module else [view.mode, view.level, view.change, view.part]
        place = [view.step, *change, view.group, opened, view.overlay]
    return json.dumps(place, separators=(",", ":"), ensure_ascii=False)


def _listing(timeline: Timeline, view: View, tab: str) -> View:
    """The first page of a view's text or source. A step's pictures share it, apart from those of patterns."""
    if tab == "text" and timeline.own_rewrite(view):
        return replace(view, tab=tab, text_page=0)
    mode = "module" if tab == "source" or view.shows_module else "changes"
    return View(view.step, mode, tab=tab, text_page=0)


def _onward(timeline: Timeline, view: View, shown: Frame) -> Iterator[tuple[int, View]]:
    """The views that are one click away, each with a cost. Views with a lower total cost are drawn first."""
    if view.opened or view.closed or view.line or not timeline.overlay(view).is_default:
        return
    yield from ((5, replace(view, overlay=each["name"])) for each in shown["overlays"])
    yield from ((cost, _listing(timeline, view, tab)) for cost, tab in ((3, "text"), (4, "source")))
    places = [(1, shown["next"])]
    places += [(1, {"level": "kind", "change": row[-1]}) for row in shown.get("kinds", {"rows": ()})["rows"]]
    if "kind" in shown:
        places.append((6, {"level": "instance", "change": shown["kind"]["first"]}))
    yield from ((cost, actions.go(timeline, view, **place)) for cost, place in places if place)
    if view.step != INPUT:
        modes = ["changes", "module"] + ["rewrites"] * (timeline.step(view).rewrites is not None)
        start, cost = View(), 1 if view.step + 1 == len(timeline.record.steps) else 8
        yield from ((cost, actions.go(timeline, start, step=view.step, mode=mode)) for mode in modes)
    for side, name, kind, opens in shown["cards"]:
        if kind in ("group", "stack"):
            yield 2, actions.go(timeline, view, group=[*view.group, name])
        elif opens:
            yield 10, actions.toggle(timeline, view, name, side, opened=True)


def _picture(timeline: Timeline, view: View, pool: _Pool, paths: Paths) -> tuple[Any, list[tuple[int, View]]]:
    """A frame, as indices into the pool, and the views that it leads to."""
    shown = frame(timeline, view)
    shown["source"] = None
    shown["overlays"] = [each for each in shown["overlays"] if overlays.named(each["name"]).is_offline]
    onward = [] if "error" in shown else list(_onward(timeline, view, shown))
    nodes = [(side, name) for side, name, kind, _ in shown.pop("cards", ()) if kind == "node"]
    nodes += [(side, name) for side, name in shown.pop("boxes", ()) if name]
    shown["nodes"] = [[side, name, pool.add(describe_node(timeline, view, name, side))] for side, name in nodes]
    shown["view"]["line"] = shown["aside"] = _line(view, paths)
    shown["own_text"] = timeline.own_rewrite(view) is not None
    return {field: pool.add(value) for field, value in shown.items() if value is not None}, onward


def _entry(timeline: Timeline, view: View, pool: _Pool, paths: Paths) -> tuple[Any, list[tuple[int, View]]]:
    """The same for any view. A listing is stored apart from the pictures, so that it can stand beside any of them."""
    if view.tab == "graph" or view.line:
        return _picture(timeline, view, pool, paths)
    if view.tab == "text":
        text = text_listing(timeline, view)
        return pool.add(text), [(8, replace(view, text_page=text["page"] + 1))] * (text["page"] + 1 < text["pages"])
    files = source_listing(timeline, view)
    lines = [(6, replace(view, line=(file["file"], number))) for file in files for number, _ in file["lines"]]
    return pool.add(files), lines


def _settled(timeline: Timeline, view: View) -> View:
    with suppress(HloVizError):  # The view's frame shows the error.
        return paging.settled(timeline, view) if view.tab == "graph" else view
    return view


def to_html(record: TraceRecord, max_bytes: int = BUDGET, progress: Progress | None = None) -> str:
    paths = Paths()
    timeline, pool = Timeline(record), _Pool(paths)
    timeline.census.continue_for(record, math.inf)
    tree: dict[str, Any] = _shareable(outline(timeline) | {"entries": []}, paths)
    shell = {"title": html.escape(tree["name"]), "style": bundle.style(), "script": bundle.script("page.js")}

    blank, order = View(), count()
    starts = [_settled(timeline, actions.go_to_step(timeline, blank, step)) for step in range(INPUT, len(record.steps))]
    firsts, opening = [_key(view, paths) for view in starts], actions.opening(timeline, blank).step
    spent = len(_PAGE.format(data=_json([tree, firsts]), **shell).encode()) + 1000
    queue, seen = [(-(view.step == opening), next(order), view) for view in starts], set(firsts)
    heapq.heapify(queue)
    frames, asked = {}, set()
    while queue:
        cost, _, view = queue[0]
        kept, key = len(pool.texts), _key(view, paths)
        entry, onward = _entry(timeline, view, pool, paths)
        spent += len(_json({key: entry}))
        if spent + pool.size > max_bytes:
            pool.cut(kept)
            break
        heapq.heappop(queue)
        frames[key] = entry
        for extra, wanted in onward:
            if wanted not in asked:
                asked.add(wanted)
                other = _settled(timeline, wanted)
                if _key(other, paths) not in seen:
                    seen.add(_key(other, paths))
                    heapq.heappush(queue, (max(cost, 0) + extra, next(order), other))
        if progress:
            progress(spent + pool.size, max_bytes, "drawing")

    if queue:
        tree["notes"].append(_left_out([view for *_, view in queue], starts, max_bytes))
    head = _json({"tree": tree, "starts": firsts, "opening": opening, "frames": frames})
    return _PAGE.format(data=f'{head[:-1]},"pool":[{",".join(pool.texts)}]}}', **shell)


def _left_out(views: list[View], starts: list[View], max_bytes: int) -> str:
    pictures = [view for view in views if view.tab == "graph"]
    kinds = {
        "every picture": {view.step for view in pictures if view in starts},
        "some changes": {view.step for view in pictures if not view.shows_module and view not in starts},
        "some text or source": {view.step for view in views if view.tab != "graph" and not view.line},
        "the whole module or its groups": {view.step for view in pictures if view.mode == "module" or view.group},
        "some overlays": {view.step for view in views if not overlays.named(view.overlay).is_default},
        "some opened bodies and source lines' pictures": {view.step for view in views if view.opened or view.line},
    }
    listed = "; ".join(f"{kind} of {counted(len(steps), 'step')}" for kind, steps in kinds.items() if steps)
    listed = listed or "some rewrites"
    return f"To stay within {max_bytes / 1e6:g} MB, this page left out {listed}. Raise max_bytes to keep more."
