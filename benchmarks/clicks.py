"""How long the viewer takes to answer a click after a pass's summary is on screen. Needs HLO_VIZ_CORPUS.

The time runs from the widget's receiving the action to its having the next frame as JSON. The browser is left out.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import hlo_viz as hv
from benchmarks.drawing import LAYERS, trace
from benchmarks.large_models import compile_and_dump
from benchmarks.measure import GEMMA, at_most, corpus_file, report_absolute, start_table
from hlo_viz.widget.notebook import Viewer

PASSES = ("algsimp", "cse", "layout-assignment", "fusion")
TURNS = 4
_POLL_SECONDS = 0.0005


def click(viewer: Viewer, do: str, **fields: Any) -> float:
    start = time.perf_counter()
    viewer._receive(do, **fields)
    while viewer._busy:
        time.sleep(_POLL_SECONDS)
    json.dumps([viewer._frame, viewer._tree])
    took = time.perf_counter() - start
    assert "error" not in viewer._frame, viewer._frame["error"]
    return took


def visit(viewer: Viewer) -> Iterator[tuple[str, float]]:
    """Does what a user might do in one pass, and yields the sort and the seconds of each click."""
    for sort in "the next kind", "the next instance":
        for _ in range(TURNS):
            if viewer._frame["next"]:
                yield sort, click(viewer, "turn", way="next")
        side, name, *_ = [card for card in viewer._frame["cards"] if card[2] == "node"][-1]
        yield "select a node", click(viewer, "select", name=name, side=side)
        yield "Around", click(viewer, "around")
        yield "Back", click(viewer, "back")
        for tab in "text", "source", "graph":
            yield tab.capitalize(), click(viewer, "go", tab=tab)
        yield "search", click(viewer, "go", query=name)
        click(viewer, "show", name=name, side=side)
        click(viewer, "select", name=None)
        yield "instances or kinds", click(viewer, "toggle-instances")
    yield "Module", click(viewer, "go", mode="module")
    while groups := [name for _, name, kind, _ in viewer._frame["cards"] if kind in ("group", "stack")]:
        yield "go into a group", click(viewer, "go", group=[*viewer._frame["view"]["group"], groups[len(groups) // 2]])


def after_a_pause(viewer: Viewer) -> Iterator[tuple[str, float]]:
    """While the user reads a summary, the front end asks for the step's other views to be prepared."""
    viewer._receive("prepare")
    while viewer._preparing.status:
        time.sleep(_POLL_SECONDS)
    yield "the first click on Text", click(viewer, "go", tab="text")
    yield "the first click on Module", click(viewer, "go", tab="graph", mode="module")


def timed(t: hv.Trace, clicks: Callable[[Viewer], Iterator[tuple[str, float]]]) -> dict[str, list[float]]:
    """The milliseconds of each sort of click, in a new viewer of each pass."""
    times: dict[str, list[float]] = defaultdict(list)
    for name in filter(t.__contains__, PASSES):
        viewer = t[name].widget()
        for sort, took in clicks(viewer):
            times[sort].append(1e3 * took)
        viewer.close()
    return times


def report(model: str, t: hv.Trace) -> None:
    times = timed(t, visit)
    every = [took for each in times.values() for took in each]
    report_absolute(f"{model}: the median of {len(every)} clicks", median(every), "ms", at_most(100))
    report_absolute("The same: the 95th percentile", quantiles(every, n=20)[-1], "ms")
    for sort, each in times.items():
        report_absolute(f"The same: the median for {sort}", median(each), "ms")
    for sort, each in timed(t, after_a_pause).items():
        report_absolute(f"The same: the median for {sort}, after a pause", median(each), "ms")


def main() -> None:
    """A folder that already holds Gemma 3's dump may be given as an argument."""
    start_table()
    report(f"The {LAYERS}-layer train step", trace(LAYERS))
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            compile_and_dump(str(corpus_file(GEMMA)), Path(scratch))
        report("Gemma 3", hv.load(sys.argv[1] if sys.argv[1:] else scratch))


if __name__ == "__main__":
    main()
