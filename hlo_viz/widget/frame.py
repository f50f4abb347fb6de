"""Builds a frame: the JSON of everything that the front end shows for one view."""

from __future__ import annotations

import re
from typing import Any

from hlo_viz import overlays
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.draw.figures.module_figure import Excerpt
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.render.figure import render
from hlo_viz.draw.render.themes import LIVE
from hlo_viz.errors import HloVizError
from hlo_viz.widget import explanations, inspector, listings, tensors
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, INPUT, View
from hlo_viz.widget.view_figure import ViewFigure, view_figure

Frame = dict[str, Any]
_CHANGES_LISTED = 30
_REFUSALS_LISTED = 50
_DOCSTRING = re.compile(r'(?<=:\n) *""".*?"""\n', re.DOTALL)


def frame(timeline: Timeline, view: View) -> Frame:
    """The frame for a view. An error becomes part of the frame, so that the user can still move to another view."""
    fields = ("step", "mode", "change", "part", "tab", "overlay", "variant", "selection", "side", "text_page")
    shown: Frame = {"view": {field: getattr(view, field) for field in fields}}
    shown["view"] |= {"group": list(view.excerpt.group), "line": view.line and list(view.line)}
    shown["overlays"] = [
        {key: getattr(each, key) for key in ("name", "label", "key", "hint", "variants")}
        for each in overlays.registered().values()
    ]
    try:
        view = timeline.clamped(view)
        drawn = view_figure(timeline, view)
        shown |= _graph(timeline, view, drawn) | _story(timeline, view, drawn)
        shown["about"] = timeline.overlay(view).explain(timeline.program(view)) or shown["about"]
        shown["node"] = inspector.inspect(timeline, view)
        shown["text"] = listings.text(timeline, view) if view.tab == "text" else None
        shown["source"] = listings.source(timeline, view) if view.tab == "source" else None
        shown["found"] = listings.search(timeline, view) if view.query.strip() else None
    except HloVizError as error:
        shown["error"] = str(error)
    return shown


def _graph(timeline: Timeline, view: View, drawn: ViewFigure) -> Frame:
    placed = drawn.figure.scenes[0]
    titles = [panel.title or f"{drawn.figure.title} · {drawn.figure.subtitle}" for panel in placed.scene.panels]
    return {
        "figure": render(drawn.figure, LIVE),
        "size": [placed.width, placed.height],
        "panels": [{"side": side, "title": title} for side, title in zip(drawn.sides, titles)],
        "cards": [
            [side, card.name, card.kind, card.opens]
            for side, panel in zip(drawn.sides, placed.scene.panels)
            for card in panel.cards
        ],
        "twins": dict(placed.scene.places),
        "legend": [[mark.name, mark.sign, mark.colour] for mark in drawn.figure.marks],
        "scale": drawn.figure.scale_key,
        "position": drawn.position,
        "previous": drawn.previous,
        "next": drawn.next,
        "aside": view.excerpt != Excerpt() and not view.excerpt.group,
    }


def _story(timeline: Timeline, view: View, drawn: ViewFigure) -> Frame:
    """What the pass is for, and what this change did."""
    if view.step == INPUT:
        return {"about": explanations.of_input(timeline.program(view)), "summary": drawn.figure.footnote}
    step, changes = timeline.step(view), timeline.changes(view)
    # Refusals of nodes that were there before the pass matter more than those of nodes that it made.
    added = set(StepAnalysis(step).diff.added)
    declined = sorted(step.declined, key=lambda each: each.node in added)
    first = view.change // _CHANGES_LISTED * _CHANGES_LISTED
    story: Frame = {
        "about": explanations.of_pass(step.name),
        "summary": drawn.figure.footnote,
        "changes": [
            [first + i, shorten(timeline.describe(each), 120)]
            for i, each in enumerate(changes[first:][:_CHANGES_LISTED])
        ],
        "total": len(changes),
        "turns": bool(drawn.previous or drawn.next),
        "declined": [[each.name, each.node, each.reason, AFTER] for each in declined[:_REFUSALS_LISTED]],
        "more_declined": len(step.declined[_REFUSALS_LISTED:]),
    }
    if drawn.is_one_change and (rewrite := timeline.rewrite(view)):
        story |= {"summary": timeline.describe(rewrite), "fold": tensors.of_fold(timeline, view)}
        if rewrite.origin == "pattern":
            code = _DOCSTRING.sub("", rewrite.code, count=1)
            story["pattern"] = {"name": rewrite.name, "doc": rewrite.doc, "code": code}
        else:
            story["origin"] = rewrite.origin
    return story
