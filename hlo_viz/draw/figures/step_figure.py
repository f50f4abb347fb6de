"""The figures of a step and of its rewrites."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.rewrites import describe, inferred
from hlo_viz.draw import overlays
from hlo_viz.draw.cards.panel import Annotate, Annotations
from hlo_viz.draw.layout.placement import PlacedScene, place
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.scene import Room
from hlo_viz.draw.select import comparison as comparisons
from hlo_viz.draw.select.change import Dressings, change_scene, overlaid, place_change, place_whole, whole_page
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.draw.select.module import whole
from hlo_viz.draw.select.paging import Page, pages
from hlo_viz.errors import HloVizError
from hlo_viz.ir.records import RewriteRecord, StepRecord
from hlo_viz.prose import counted

SLIDE = Room(640, 760)
"""One panel of an exported pair."""
_AREA_A_NODE = 9000
_CHANGES_A_PAGE = 4
_REWRITES_A_STRIP = 12
_REFUSALS_SHOWN = 6


@dataclass(frozen=True)
class Painter:
    """Draws pages of one step, with the user's notes and whatever overlay is on."""

    step: StepRecord
    dressings: Dressings = (Annotations(), Annotations())
    overlay: overlays.Overlay | None = None
    room: Room = SLIDE
    as_one: bool = False
    """Whether to overlay before and after in one graph."""

    def page(self, comparison: Comparison, page: Page, caption: str = "") -> PlacedScene:
        dressings = self._dressed(comparison, page)
        return self._merged(comparison, place_change(comparison, page, dressings, self.room, caption))

    def whole(self, comparison: Comparison, caption: str = "") -> PlacedScene | None:
        """Every change amid the whole program, or None if that does not fit."""
        most = self.room.width * self.room.height / _AREA_A_NODE
        for side in comparison.sides:
            if (
                len(side.marks) > 2 * most
                or len(side.program.main.instrs) > most
                or len(whole(side.program)) > 2 * most
            ):
                return None
        page = whole_page(comparison)
        placed = place_whole(comparison, page, self._dressed(comparison, page), self.room, caption)
        return self._merged(comparison, placed) if placed.overflow(self.room) <= 1 else None

    def _merged(self, comparison: Comparison, placed: PlacedScene) -> PlacedScene:
        return place(overlaid(comparison, placed.scene)) if self.as_one else placed

    def _dressed(self, comparison: Comparison, page: Page) -> Dressings:
        # What a pattern has just made, it declines the next time round; that would only hide the rewrite.
        declined = [each for each in self.step.declined if comparison.after.marks.get(each.node) != "added"]
        annotators: list[list[Annotate]] = [[], [overlays.refusals(declined)]]
        if self.overlay is not None:
            panels = change_scene(comparison, page, self.dressings).panels
            names = [[card.name for card in panel.cards if card.kind == "node"] for panel in panels]
            annotators = [[annotate] for annotate in self.overlay.pair(comparison, names)]
        elif self.step.name in overlays.FOLDING:
            for side, each in zip(comparison.sides, annotators):
                each.append(overlays.constants(side.program))
        before, after = (replace(d, annotate=overlays.first_of(*a)) for d, a in zip(self.dressings, annotators))
        return before, after

    def only_on(self, names: Collection[str]) -> Painter:
        """Keeps the notes and highlights on `names`, so that a figure of many scenes says each thing once."""
        before, after = (
            replace(
                each,
                notes={name: note for name, note in each.notes.items() if name in names},
                highlight=[name for name in each.highlight if name in names],
            )
            for each in self.dressings
        )
        return replace(self, dressings=(before, after))

    @property
    def noted(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.dressings for name in each.pinned))


def counts_text(step: StepRecord) -> str:
    counts = zip(step_diff(step).counts(), ("added", "removed", "changed", "moved"))
    return ", ".join(f"{count:,} {what}" for count, what in counts if count) or "no change"


def caption(rewrite: RewriteRecord) -> str:
    """XLA's rewrites that only the diff shows are our guess, and say so."""
    summary = shorten(describe(rewrite), 160)
    if rewrite.origin == "pattern":
        return f"{rewrite.name}: {summary}"
    return summary if rewrite.origin == "log" else f"{summary} (inferred)"


def quiet_page(step: StepRecord) -> Page:
    """What to show of a step that changed nothing: the nodes that it declined, or else the root."""
    after = step.after.program
    names = list(dict.fromkeys(each.node for each in step.declined))[:_REFUSALS_SHOWN] or list(after.main.by_name)[-1:]
    earlier = list(filter(None, map(step_diff(step).backward.of, names)))
    return Page((earlier, names), (frozenset(earlier), frozenset(names)))


def _scenes(
    painter: Painter, rewrites: Sequence[tuple[str, RewriteRecord]], most: int
) -> tuple[list[PlacedScene], int]:
    """Up to `most` pages of each rewrite, then the noted nodes that none holds; and how many parts were cut."""
    scenes, cut, unplaced = [], 0, painter.noted
    whole_step = comparisons.of_step(painter.step)
    for label, rewrite in rewrites:
        comparison = whole_step if rewrite.origin != "pattern" else comparisons.of_rewrite(painter.step, rewrite)
        parts = pages(comparison, rewrite, painter.room)
        cut += len(parts[most:])
        for i, page in enumerate(parts[:most]):
            here = [name for name in unplaced if (0, name) in page or (1, name) in page]
            unplaced = [name for name in unplaced if name not in here]
            part = f", part {i + 1} of {len(parts)}" if len(parts) > 1 else ""
            scenes.append(painter.only_on(here).page(comparison, page, f"{label}{part}"))
    if unplaced:
        before, after = ([name for name in unplaced if name in side.program.instrs] for side in whole_step.sides)
        scenes.append(painter.only_on(unplaced).page(whole_step, Page((before, after)), "The other noted nodes"))
    return scenes, cut


def _paged(painter: Painter, rewrites: Sequence[RewriteRecord], noun: str, size: int, page: int, parts: int) -> Figure:
    last = (len(rewrites) - 1) // size
    if not 0 <= page <= last:
        raise HloVizError(f"{painter.step.name} has {counted(len(rewrites), noun)}, on pages 0 to {last}")
    noted = set(painter.noted)

    def order() -> Iterator[int]:
        """Those with a note come first: they are what the figure is about."""
        with_notes = {
            i for i, each in enumerate(rewrites) if noted and noted & {*each.removed, *each.added, *each.changed}
        }
        yield from sorted(with_notes)
        yield from (i for i in range(len(rewrites)) if i not in with_notes)

    chosen = sorted(islice(order(), page * size, (page + 1) * size))
    scenes, cut = _scenes(painter, [(f"{i + 1}. {caption(rewrites[i])}", rewrites[i]) for i in chosen], parts)
    more = len(rewrites) - len(chosen)
    left_out = [counted(more, f"more {noun}")] * bool(more) + [f"{counted(cut, 'more part')} of these"] * bool(cut)
    pages_text = f" Pass page=0 to page={last} for them; this is page={page}." if last else ""
    footnote = f"Not shown: {' and '.join(left_out)}.{pages_text}" if left_out else ""
    return _figure(painter, scenes, footnote)


def _figure(painter: Painter, scenes: Sequence[PlacedScene], footnote: str = "") -> Figure:
    step = painter.step
    subtitle = [f"{step.after.program.name}: {counts_text(step)}", painter.overlay.subtitle if painter.overlay else ""]
    return Figure(step.name, scenes, ". ".join(filter(None, subtitle)), footnote)


def step_figure(painter: Painter, page: int = 0) -> Figure:
    """The whole program before and after if it is small, else a few of its changes."""
    comparison = comparisons.of_step(painter.step)
    if page == 0 and (everything := painter.whole(comparison)):
        return _figure(painter, [everything])
    changes = inferred(painter.step)
    if not changes:
        return _figure(painter, [painter.page(comparison, quiet_page(painter.step))])
    return _paged(painter, changes, "change", _CHANGES_A_PAGE, page, max(1, _CHANGES_A_PAGE // len(changes)))


def strip_figure(painter: Painter, rewrites: Sequence[RewriteRecord], page: int = 0) -> Figure:
    if not rewrites:
        return step_figure(painter)
    return _paged(painter, rewrites, "rewrite", _REWRITES_A_STRIP, page, parts=2)


def rewrite_figure(painter: Painter, rewrite: RewriteRecord) -> Figure:
    scenes, cut = _scenes(painter, [(caption(rewrite), rewrite)], _REWRITES_A_STRIP)
    subtitle = [" ".join(rewrite.doc.partition("\n\n")[0].split()), painter.overlay.subtitle if painter.overlay else ""]
    footnote = f"Not shown: {counted(cut, 'more part')}." if cut else ""
    return Figure(painter.step.name, scenes, " ".join(filter(None, subtitle)), footnote)
