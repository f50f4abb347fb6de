"""Cuts a change into pages small enough to read without zooming."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hlo_viz.draw.cards.labels import is_simple_reducer
from hlo_viz.draw.scene import Room
from hlo_viz.draw.select.comparison import Comparison, Side
from hlo_viz.draw.select.lens import Lens, is_transparent
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import RewriteRecord

_CARD_PITCH = Room(130, 60)

Unit = tuple[int, str]
"""A side and a name. A node that is on both sides counts as the later side's."""


@dataclass(frozen=True)
class Page:
    """The nodes that a picture is about, before and after."""

    names: tuple[Sequence[str], Sequence[str]]
    pinned: tuple[frozenset[str], frozenset[str]] = (frozenset(), frozenset())
    """Constants that get a card of their own, since they are the change."""

    def __contains__(self, unit: Unit) -> bool:
        return unit[1] in self.names[unit[0]]


def _without_closed_bodies(side: Side, names: Iterable[str]) -> list[str]:
    """A card that says `reduce add` tells all, and a loop or reducer that is new or gone is one click from open."""
    program, names = side.program, list(names)
    closed = [
        instr
        for instr in map(program.instr, names)
        if instr.bodies and not is_transparent(program, instr)
        if is_simple_reducer(program, instr) or side.marks.get(instr.name) in ("added", "removed")
    ]
    inside = {inner for instr in closed for body in instr.bodies for inner in program.reachable(body)}
    return [name for name in names if program.body_of[name] not in inside] or names


def page_of(comparison: Comparison, removed: Sequence[str], later: Sequence[str]) -> Page:
    before, after = comparison.sides
    later = _without_closed_bodies(after, later)
    earlier = _without_closed_bodies(before, [*removed, *filter(None, map(after.across, later))])
    replacements = {name: comparison.replaced[name] for name in removed if name in comparison.replaced}

    def pinned(program: Program, names: Sequence[str], replacing: Iterable[str]) -> frozenset[str]:
        used = {ref.name for name in names for ref in program.instr(name).operands}
        lowered = (name for name in names if comparison.by_patterns and not is_constant(program.instr(name)))
        return frozenset([*(name for name in replacing if name not in used), *lowered])

    pins = pinned(before.program, earlier, replacements), pinned(after.program, later, replacements.values())
    return Page((list(dict.fromkeys(earlier)), later), pins)


def pages(comparison: Comparison, change: RewriteRecord, room: Room) -> list[Page]:
    # Users that were only handed another operand are context, unless they are all that there is.
    later = [*change.added, *(name for name in change.changed if name not in comparison.rewired)]
    whole = page_of(comparison, change.removed, later if later or change.removed else change.changed)
    units = _Units(comparison, whole)
    rows, columns = max(4, int(room.height / _CARD_PITCH.height)), max(2, int(room.width / _CARD_PITCH.width))
    rows -= any(lens.hosts for lens in units.lenses)
    # A change stays whole if it only just fits. One that must be cut leaves a row on each page for its neighbours.
    if len(units.order) <= rows * columns and len(units.cut(rows, columns)) <= 1:
        return [whole]
    parts = units.cut(rows - 1, columns)
    found = []
    for part in parts:
        removed, later = ([name for side, name in part if side == wanted] for wanted in (0, 1))
        if not removed and not any(map(comparison.after.across, later)):
            # Every part of a long replacement stands beside the op that it replaces.
            removed = list(change.replaced)[:1]
        page = page_of(comparison, removed[::-1], later[::-1])
        names = (units.with_boxes(side, page.names[side]) for side in (0, 1))
        found.append(Page((next(names), next(names)), whole.pinned))
    return found


class _Units:
    """The cards of a change, on both sides, as one graph."""

    def __init__(self, comparison: Comparison, whole: Page) -> None:
        self.comparison = comparison
        self.lenses = [Lens(side.program, names) for side, names in zip(comparison.sides, whole.names)]
        self.order: dict[Unit, int] = {}
        for side, lens in enumerate(self.lenses):
            names = sorted(filter(lens.is_drawn, whole.names[side]), key=comparison.sides[side].position)
            used = {ref.name for name in names for ref in lens.operands(name)} - whole.pinned[side]
            for name in names:
                is_inside = name in used and lens.literal(name) is not None
                if not is_inside and (side or comparison.before.marks.get(name) == "removed"):
                    self.order[side, name] = len(self.order)
        self.twins = {(1, comparison.replaced.get(name, "")): (0, name) for side, name in self.order if not side}

    def _operands(self, unit: Unit) -> list[Unit]:
        side, name = unit
        found = [(side, ref.name) for ref in self.lenses[side].operands(name)]
        if side and (old := self.comparison.after.across(name)):
            found += [(0, ref.name) for ref in self.lenses[0].operands(old)]
        found += [(1, new) for at, old in found if not at and (new := self.comparison.before.across(old))]
        return [each for each in found if each in self.order]

    def cut(self, rows: int, columns: int) -> list[list[Unit]]:
        waiting = dict.fromkeys(self.order)
        parts = []
        while waiting:
            parts.append(self._fill_page(waiting, rows, columns))
        return parts

    def _fill_page(self, waiting: dict[Unit, None], rows: int, columns: int) -> list[Unit]:
        """Grows a page up from the last nodes not yet shown, while its rows have room."""
        page: list[Unit] = []
        filled: Counter[tuple[int, int]] = Counter()
        levels: dict[Unit, int] = {}
        queue: list[tuple[int, Unit]] = []
        while waiting and len(page) < rows * columns / 2:
            is_seed = not queue
            unit = next(reversed(waiting)) if is_seed else heapq.heappop(queue)[1]
            if is_seed and page and self._needs_another_box(unit, page, columns):
                break
            level = levels.setdefault(unit, 0)
            sides = (0, 1) if unit[0] and self.comparison.after.across(unit[1]) else (unit[0],)
            if unit not in waiting or level >= rows or any(filled[side, level] >= columns for side in sides):
                if is_seed:
                    break
                continue
            del waiting[unit]
            filled.update((side, level) for side in sides)
            page.append(unit)
            onward = [(operand, level + 1) for operand in self._operands(unit)]
            for other, at in [*onward, *([(self.twins[unit], level)] if unit in self.twins else [])]:
                levels[other] = max(at, levels.get(other, 0))
                heapq.heappush(queue, (-self.order[other], other))
        return page

    def _needs_another_box(self, seed: Unit, page: Sequence[Unit], columns: int) -> bool:
        """Bodies stand side by side, each at least two columns wide."""
        side = seed[0]
        body_of = self.lenses[side].program.body_of
        bodies = {body_of[name] for at, name in (*page, seed) if at == side}
        return len(bodies) > max(1, columns // 2)

    def with_boxes(self, side: int, names: Sequence[str]) -> list[str]:
        """The names, after the calls and fusions that they are in, so that each body opens where this change has it."""
        lens, hosts = self.lenses[side], list(names)
        for name in hosts:
            host = lens.hosts.get(lens.program.body_of[name], "")
            if host and host not in hosts and is_transparent(lens.program, lens.program.instr(host)):
                hosts.append(host)
        return hosts[len(names) :] + list(names)
