"""The figure of a verification that blames no step. It lists the steps, each with the result of its check."""

from __future__ import annotations

from itertools import pairwise

from hlo_viz.draw.layout.placement import place
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.render.themes import MARKS
from hlo_viz.draw.scene import Card, Edge, Panel, Scene, Span
from hlo_viz.verify import Verdict

_STEPS_PER_COLUMN = 12


def verdict_figure(verdict: Verdict) -> Figure:
    steps: list[tuple[str, str]] = [(step.name, mark) for step, mark in zip(verdict.record.steps, verdict.marks)]
    if verdict.culprit is not None and verdict.culprit.step is None:
        mark = {"changed": "differs", "rounding": "rounding"}.get(verdict.outcome, "unchecked")
        steps.append((verdict.culprit.name, mark))
    cards = [
        Card(str(i), ((Span(f"{i} ", "name"), Span(shorten(name, 36), "op")),), mark=MARKS.get(mark))
        for i, (name, mark) in enumerate(steps)
    ]
    scenes = []
    for start in range(0, len(cards), _STEPS_PER_COLUMN):
        column = tuple(cards[start : start + _STEPS_PER_COLUMN])
        edges = tuple(Edge(tail.name, head.name) for tail, head in pairwise(column))
        scenes.append(place(Scene((Panel("", column, edges=edges),))))
    return Figure(f"Verifying {verdict.record.name}", scenes, verdict.sentence)
