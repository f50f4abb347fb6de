"""Finds a view's place among the changes of its step, and the places before and after it.

The mode `rewrites` goes through every part of every rewrite. The mode `changes` starts with the whole pass if that
fits in one picture, and then goes through one example of each kind, or on request through the instances of one kind.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.summary import summarize
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import RewriteRecord, StepRecord
from hlo_viz.prose import counted
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, SidedName, View


class Kinds(NamedTuple):
    """A step's kinds, as indices into its known rewrites."""

    examples: Sequence[int]
    instances: Sequence[Sequence[int]]
    of_change: Mapping[int, int]


@dataclass(frozen=True)
class Paging:
    position: str = ""
    previous: Mapping[str, Any] | None = None
    next: Mapping[str, Any] | None = None
    first: Mapping[str, Any] | None = None
    """The level, the change and the part that each arrow leads to, and those at which Play starts again."""


def kinds(timeline: Timeline, step: StepRecord) -> Kinds:
    return timeline.remembering(_kinds, 8)(step)


def _kinds(step: StepRecord) -> Kinds:
    index = {rewrite: i for i, rewrite in enumerate(StepAnalysis(step).known_rewrites)}
    found = summarize(step).kinds
    instances = [[index[rewrite] for rewrite in kind.rewrites] for kind in found]
    of_change = {change: kind for kind, changes in enumerate(instances) for change in changes}
    return Kinds([index[kind.example] for kind in found], instances, of_change)


def _owners(changes: Sequence[RewriteRecord]) -> Mapping[SidedName, int]:
    """For each node that differs, the first change that removed or added it, or else the first that changed it."""
    owners: dict[SidedName, int] = {}
    for side, field in (BEFORE, "removed"), (AFTER, "added"), (AFTER, "changed"):
        for i, change in enumerate(changes):
            for name in getattr(change, field):
                owners.setdefault((side, name), i)
    return owners


def change_of(timeline: Timeline, view: View, side: int, name: str) -> int | None:
    """The index of the change that holds a node, or None if none does."""
    if not (changes := timeline.changes(view)):
        return None
    owners = timeline.remembering(_owners)(changes)
    if (side, name) in owners or side == AFTER:
        return owners.get((side, name))
    return owners.get((AFTER, StepAnalysis(timeline.step(view)).diff.forward.of(name) or ""))


def is_whole(timeline: Timeline, view: View) -> bool:
    """Whether the picture holds the whole program before and after, and so has no parts."""
    if view.mode == "changes" and view.level == "pass":
        return True
    return timeline.own_rewrite(view) is not None and timeline.whole_scene(view) is not None


def fits_whole(timeline: Timeline, view: View) -> bool:
    """Whether the whole pass fits in one picture."""
    return timeline.whole_scene(replace(view, mode="changes", level="pass")) is not None


def part_count(timeline: Timeline, view: View) -> int:
    return 1 if is_whole(timeline, view) else len(timeline.parts(view))


def settled(timeline: Timeline, view: View) -> View:
    """The view with a group, a level, a change and a part that exist. It is the same object if they all did."""
    there = _with_group(timeline, view) if view.shows_module else _with_change(timeline, view)
    return view if there == view else there


def _with_group(timeline: Timeline, view: View) -> View:
    """The group may have been chosen at another step. If it is not here, this goes to the nearest one around it."""
    if not view.group:
        return view
    try:
        timeline.group_tree(timeline.program(view)).descend(view.group)
    except HloVizError:
        return _with_group(timeline, replace(view, group=view.group[:-1]))
    return view


def _with_change(timeline: Timeline, view: View) -> View:
    changes = timeline.changes(view)
    if not changes:
        return replace(view, level="pass", change=0, part=0)
    examples = kinds(timeline, timeline.step(view)).examples if view.mode == "changes" else [0]
    found = change_of(timeline, view, *view.landmark) if view.change is None and view.landmark else view.change
    view = replace(view, change=examples[0] if found is None else min(max(found, 0), len(changes) - 1))
    if view.mode == "changes" and (view.level == "kind" or (view.level == "pass" and not fits_whole(timeline, view))):
        view = replace(view, level="kind" if view.change in examples else "instance")
    if is_whole(timeline, view):
        return replace(view, part=0)
    parts = timeline.parts(view)
    holders = (i for i, part in enumerate(parts) if view.landmark and view.landmark in part)
    return replace(view, part=next(holders, max(min(view.part, len(parts) - 1), 0)))


def landmark(timeline: Timeline, view: View) -> SidedName | None:
    """A node by which the view's change and part can be found again."""
    view = replace(view, mode=view.paged_mode)
    rewrite = timeline.rewrite(view)
    if view.landmark or rewrite is None or (view.mode, view.level) == ("changes", "pass"):
        return view.landmark
    own = [(BEFORE, name) for name in rewrite.removed] + [(AFTER, name) for name in (*rewrite.added, *rewrite.changed)]
    parts = timeline.parts(view)[: view.part + 1]
    here = [node for node in own if parts and node in parts[-1] and not any(node in part for part in parts[:-1])]
    return (view.side, view.selection or "") if (view.side, view.selection) in here else next(iter(here or own), None)


def paging(timeline: Timeline, view: View) -> Paging:
    """Where a settled view is, and where the arrows lead."""
    if view.shows_module:
        return Paging()
    changes, change = timeline.changes(view), view.change or 0
    if not changes:
        return Paging("no node changed")
    if view.mode == "rewrites":
        return _among(timeline, view, range(len(changes)), "rewrite")
    examples, instances, of_change = kinds(timeline, timeline.step(view))
    kind = of_change[change]
    if view.level == "instance":
        return _among(timeline, view, instances[kind], "instance")
    stops = [_place("kind", each) for each in examples]
    if view.level == "pass":
        return Paging(f"all {len(changes):,} changes", None, stops[0]) if changes[1:] else Paging(counted(1, "change"))
    whole = _place("pass", examples[0]) if fits_whole(timeline, view) else None
    position = f"kind {kind + 1:,} of {len(stops):,}"
    following = stops[kind + 1] if kind + 1 < len(stops) else None
    return Paging(position, stops[kind - 1] if kind else whole, following, stops[0])


def _place(level: str, change: int, part: int = 0) -> Mapping[str, Any]:
    return {"level": level, "change": change, "part": part}


def _among(timeline: Timeline, view: View, changes: Sequence[int], noun: str) -> Paging:
    """Paging through every part of some changes."""
    at, parts = changes.index(view.change or 0), part_count(timeline, view)
    position = f"{noun} {at + 1:,} of {len(changes):,}" + f", part {view.part + 1} of {parts}" * (parts > 1)
    previous = following = None
    if view.part:
        previous = _place("instance", changes[at], view.part - 1)
    elif at:
        last = part_count(timeline, replace(view, change=changes[at - 1])) - 1
        previous = _place("instance", changes[at - 1], max(last, 0))
    if view.part + 1 < parts:
        following = _place("instance", changes[at], view.part + 1)
    elif at + 1 < len(changes):
        following = _place("instance", changes[at + 1])
    return Paging(position, previous, following, _place("instance", changes[0]))


def touched(timeline: Timeline, view: View) -> list[SidedName]:
    """The nodes of the change on screen, in the part on screen. There are none if a whole pass or module is shown."""
    rewrite = timeline.rewrite(view)
    if rewrite is None or view.is_aside or (view.mode, view.level) == ("changes", "pass"):
        return []
    parts = timeline.parts(view)
    parts = parts if is_whole(timeline, view) else parts[view.part : view.part + 1]
    return [(side, name) for part in parts for side in (BEFORE, AFTER) for name in part.names[side]]


def site_after(timeline: Timeline, view: View) -> list[str]:
    """Where the change on screen is in the later module. If it only removed nodes, that is at their neighbours."""
    nodes = touched(timeline, view)
    if not nodes or any(side == AFTER for side, _ in nodes):
        return [name for side, name in nodes if side == AFTER]
    before, names = timeline.comparison(view).before, [name for _, name in nodes]
    near = [user for name in names for user in before.program.users_of(name)]
    near += [ref.name for name in names for ref in before.program.instr(name).operands]
    return list(dict.fromkeys(filter(None, map(before.across, near))))
