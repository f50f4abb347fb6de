"""Writes the viewer as one offline HTML page. Its frames are drawn in advance, until the size budget is spent."""

from __future__ import annotations

import heapq
import html
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from hlo_viz import overlays
from hlo_viz.draw.scene import Size
from hlo_viz.formats.paths import Paths
from hlo_viz.ir.records import Progress, TraceRecord
from hlo_viz.prose import counted
from hlo_viz.widget import actions, bundle
from hlo_viz.widget.frame import Frame, frame
from hlo_viz.widget.inspector import describe_node
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import INPUT, View

BUDGET = 10_000_000
_STAGE = Size(800, 460)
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
        return {key: _shareable(each, paths) for key, each in value.items()}
    return [_shareable(each, paths) for each in value] if isinstance(value, list | tuple) else value


def _line(view: View, paths: Paths) -> list[Any] | None:
    return [paths.file(view.line[0]), view.line[1]] if view.line else None


def _json(value: Any) -> str:
    """JSON that is escaped so that it cannot end the script element that holds it."""
    return _ENDS_SCRIPT.sub(r"\\u003c", json.dumps(value, separators=(",", ":")))


def _key(view: View, paths: Paths) -> str:
    """The key of a view's frame. It must match `frameKey` in page.js."""
    opened = [name for _, name in (*view.opened, *view.closed)][:1]
    place: list[Any] = [view.step, view.mode, view.change, view.part, view.tab, view.text_page]
    place += view.excerpt.group, _line(view, paths), opened, view.overlay
    return json.dumps(place, separators=(",", ":"), ensure_ascii=False)


def _onward(timeline: Timeline, view: View, shown: Frame) -> Iterator[tuple[int, View]]:
    """The views that are one click away, each with a cost. Views with a lower total cost are drawn first."""
    if view.opened or view.closed or view.line or not timeline.overlay(view).is_default:
        return
    if view.tab == "text":
        if view.text_page + 1 < shown["text"]["pages"]:
            yield 8, replace(view, text_page=view.text_page + 1)
        return
    if view.tab == "source":
        for file in shown["source"]:
            yield from ((6, replace(view, line=(file["file"], number))) for number, _ in file["lines"])
        return
    yield from ((5, replace(view, overlay=each["name"])) for each in shown["overlays"])
    if shown["next"]:
        yield 1, replace(view, change=shown["next"][0], part=shown["next"][1])
    if not (view.change or view.part or view.excerpt.group):
        yield from ((cost, replace(view, tab=tab)) for cost, tab in ((3, "text"), (4, "source")))
        if view.step != INPUT:
            modes = ["changes", "module"] + ["rewrites"] * (timeline.step(view).rewrites is not None)
            cost = 1 if view.step + 1 == len(timeline.record.steps) else 8
            yield from ((cost, replace(view, mode=mode)) for mode in modes)
    for side, name, kind, opens in shown["cards"]:
        if kind in ("group", "stack"):
            yield 2, actions.go(timeline, view, group=[*view.excerpt.group, name])
        elif opens:
            yield 10, actions.toggle(timeline, view, name, side, opened=True)


def to_html(record: TraceRecord, max_bytes: int = BUDGET, progress: Progress | None = None) -> str:
    paths = Paths()
    timeline, pool = Timeline(record), _Pool(paths)
    frames, key = {}, partial(_key, paths=paths)
    timeline.count_for(float("inf"))
    tree: dict[str, Any] = _shareable(timeline.tree() | {"entries": []}, paths)
    shell = {"title": html.escape(tree["name"]), "style": bundle.style(), "script": bundle.script("page.js")}
    spent = len(_PAGE.format(data=_json(tree), **shell).encode()) + 1000

    order = count()
    starts = [actions.go_to_step(timeline, View(stage=_STAGE), step) for step in range(INPUT, len(record.steps))]
    queue, seen = [(0, next(order), view) for view in starts], set(map(key, starts))
    while queue:
        cost, _, view = queue[0]
        kept, shown = len(pool.texts), frame(timeline, view)
        shown["overlays"] = [each for each in shown["overlays"] if overlays.named(each["name"]).is_offline]
        onward = [] if "error" in shown else list(_onward(timeline, view, shown))
        shown["nodes"] = [
            [side, name, pool.add(describe_node(timeline, view, name, side))]
            for side, name, kind, _ in shown.get("cards", ())
            if kind == "node"
        ]
        shown["view"]["line"] = _line(view, paths)
        for listing in shown.get("source") or ():
            listing["file"] = paths.file(listing["file"])
        entry = {field: pool.add(value) for field, value in shown.items()}
        spent += len(_json({key(view): entry}))
        if spent + pool.size > max_bytes:
            pool.cut(kept)
            break
        heapq.heappop(queue)
        frames[key(view)] = entry
        for extra, other in onward:
            if key(other) not in seen:
                seen.add(key(other))
                heapq.heappush(queue, (cost + extra, next(order), other))
        if progress:
            progress(spent + pool.size, max_bytes, "drawing")

    if queue:
        tree["notes"].append(_left_out([view for *_, view in queue], starts, max_bytes))
    firsts = [key(view) for view in starts]
    data = f'{{"tree":{_json(tree)},"starts":{_json(firsts)},"frames":{_json(frames)},"pool":[{",".join(pool.texts)}]}}'
    return _PAGE.format(data=data, **shell)


def _left_out(views: list[View], starts: list[View], max_bytes: int) -> str:
    kinds = {
        "every picture": {view.step for view in views if view in starts},
        "the later changes": {view.step for view in views if view.change or view.part},
        "some text or source": {view.step for view in views if view.tab != "graph" and not view.line},
        "the whole module or its groups": {view.step for view in views if view.mode == "module" or view.excerpt.group},
        "some overlays": {view.step for view in views if not overlays.named(view.overlay).is_default},
        "some opened bodies and source lines' pictures": {view.step for view in views if view.opened or view.line},
    }
    listed = "; ".join(f"{kind} of {counted(len(steps), 'step')}" for kind, steps in kinds.items() if steps)
    listed = listed or "some rewrites"
    return f"To stay within {max_bytes / 1e6:g} MB, this page left out {listed}. Raise max_bytes to keep more."
