"""Renders a stand-alone SVG: a title, rows of scenes, a legend, and a footnote about what was left out."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hlo_viz.draw.layout.geometry import Rect
from hlo_viz.draw.layout.placement import PlacedScene
from hlo_viz.draw.metrics import CELL_HEIGHT, FONT, HEAT_CELL, SMALL, text_width
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.render import svg
from hlo_viz.draw.render.tally import TallyRow, render_tally, tally_width
from hlo_viz.draw.render.themes import INFINITY_BORN, MARKS, NAN_BORN, Theme
from hlo_viz.draw.scene import Amount, Box, Card, Cell, Mark
from hlo_viz.prose import ROUNDED

_PAD, _GAP = 18.0, 12.0
_ROW_WIDTH = 1300.0
_MIN_WIDTH, _MIN_PANEL_WIDTH = 440.0, 190.0
_CAPTION_SIZE = 12.5
HOLLOW = "hollow: a neighbour that this pass also touched"
_DIFF_MARKS = {MARKS[name] for name in ("removed", "added", "changed", "moved")}
_CELL_KEYS = {
    "unknown": Cell("?", "unknown"),
    "element differs": Cell("1", "differs"),
    "not a number": Cell("NaN", "nan"),
    "infinite": Cell("inf", "infinite"),
}


@dataclass(frozen=True)
class Figure:
    title: str
    scenes: Sequence[PlacedScene]
    subtitle: str = ""
    footnote: str = ""
    overlay: Overlay | None = None
    """The overlay whose marks and colour scale the legend explains."""
    tally: Sequence[TallyRow] = ()
    """Counted lines, which are listed above the scenes."""

    @property
    def cards_and_boxes(self) -> list[Card | Box]:
        panels = (panel for placed in self.scenes for panel in placed.scene.panels)
        return [each for panel in panels for group in (panel.cards, panel.boxes) for each in group]

    @property
    def marks(self) -> list[Mark]:
        """The marks that appear in the figure, in the legend's order."""
        used = dict.fromkeys(each.mark for each in self.cards_and_boxes if each.mark)
        order = [*MARKS.values(), *(self.overlay.marks if self.overlay else ()), NAN_BORN, INFINITY_BORN, *used]
        return [mark for mark in dict.fromkeys(order) if mark in used]

    @cached_property
    def largest(self) -> float | None:
        """The largest finite amount in the figure, or None if it has none."""
        amounts = (each.amount.value for each in self.cards_and_boxes if each.amount)
        return max(filter(math.isfinite, amounts), default=None)

    @property
    def scale_key(self) -> str:
        """The legend's text for the colour scale, which is empty if no card is shaded."""
        scale = self.overlay.scale if self.overlay else None
        if scale is None or self.largest is None:
            return ""
        return f"{scale.label}: {scale.format(0)} to {scale.format(self.largest)}"


def render(figure: Figure, theme: Theme) -> str:
    blocks = [_render_scene(placed, figure, theme) for placed in figure.scenes]
    rows = _rows(blocks)
    widest = max((sum(block.width + 2 * _GAP for block in row) - 2 * _GAP for row in rows), default=0.0)
    width = max(widest, _MIN_WIDTH, min(tally_width(figure.tally), _ROW_WIDTH))
    page = _Column(width)
    page.paragraph(figure.title, 16, theme["ink"], bold=True)
    page.paragraph(figure.subtitle, 12, theme["soft"])
    markup, height = render_tally(figure.tally, width, theme)
    page.parts.append(markup and _moved(markup, 0, page.y))
    page.y += height
    for row in rows:
        page.y += _GAP
        x = 0.0
        for block in row:
            page.parts.append(_moved(block.markup, x, page.y))
            x += block.width + 2 * _GAP
        page.y += max(block.height for block in row)
    page.y += _GAP / 2
    _legend(page, figure, theme)
    page.paragraph(figure.footnote, 12, theme["soft"])
    width, height = round(width + 2 * _PAD), round(page.y + 2 * _PAD)
    background = svg.element("rect", width=width, height=height, fill=theme["page"])
    return svg.element(
        "svg",
        svg.element("title", svg.escape(figure.title)) + background + _moved("".join(page.parts), _PAD, _PAD),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=FONT,
        font_size=SMALL,
        role="img",
        # Without this, librsvg and Inkscape drop the spaces between a line's spans.
        **{"xml:space": "preserve"},
    )


class _Column:
    """Markup that is added from the top down."""

    def __init__(self, width: float) -> None:
        self.width, self.y = width, 0.0
        self.parts: list[str] = []

    def paragraph(self, text: str, size: float, fill: str, bold: bool = False) -> None:
        if not text:
            return
        characters = int(len(text) * self.width / text_width(text, size, bold))
        lines = [text] if characters >= len(text) else textwrap.wrap(text, max(10, int(characters * 0.94)))
        for line in lines:
            self.y += size * 1.35
            weight = "bold" if bold else None
            self.parts.append(svg.text(line, 0, self.y - size * 0.35, fill, font_size=size, font_weight=weight))


@dataclass(frozen=True)
class _RenderedScene:
    markup: str
    width: float
    height: float


def _moved(markup: str, x: float, y: float, **attrs: str | float) -> str:
    return svg.element("g", markup, transform=f"translate({x:.1f} {y:.1f})", **attrs)


def _render_scene(placed: PlacedScene, figure: Figure, theme: Theme) -> _RenderedScene:
    min_width = _MIN_WIDTH if len(figure.scenes) == 1 else 0
    titles = [each.panel.title for each in placed.panels]
    panel_width = max(
        placed.width + 8, _MIN_PANEL_WIDTH, min_width / len(titles), *(text_width(title, 12) + 20 for title in titles)
    )
    column = _Column(len(titles) * (panel_width + _GAP) - _GAP)
    column.paragraph(placed.scene.caption, _CAPTION_SIZE, theme["ink"], bold=True)
    for line in placed.scene.details:
        column.paragraph(line, SMALL, theme["soft"])
    top, heading = column.y + 4 * bool(placed.scene.caption), 24.0 if any(titles) else 4.0
    height = heading + placed.height + 8
    for i, each in enumerate(placed.panels):
        frame = svg.element("rect", width=panel_width, height=height, rx=6, fill="none", stroke=theme["border"])
        title = svg.text(titles[i], 10, 17, theme["soft"], font_size=12) if titles[i] else ""
        # The viewer displays these same groups, so an exported figure matches what was on screen.
        markup = svg.paint(each, theme, figure.largest or 0.0)
        graph = _moved(markup, (panel_width - placed.width) / 2, heading, data_panel=str(i))
        column.parts.append(_moved(frame + title + graph, i * (panel_width + _GAP), top))
    return _RenderedScene("".join(column.parts), column.width, top + height)


def _rows(blocks: Sequence[_RenderedScene]) -> list[list[_RenderedScene]]:
    rows: list[list[_RenderedScene]] = []
    for block in blocks:
        if not rows or sum(each.width + 2 * _GAP for each in rows[-1]) + block.width > _ROW_WIDTH:
            rows.append([])
        rows[-1].append(block)
    return rows


def _keys(figure: Figure, theme: Theme) -> Iterator[tuple[str, str]]:
    """The legend's entries. Each is the markup of a symbol, 22 wide and 15 high, and its meaning."""
    cards = [card for placed in figure.scenes for panel in placed.scene.panels for card in panel.cards]
    if figure.scale_key:
        steps = (svg.shade(Amount(i, ""), 3, Rect(5.5 * i - 0.5, 0.5, 6.5, 14), theme) for i in range(4))
        outline = svg.element("rect", y=1, width=22, height=13, fill=theme["card"], stroke=theme["border"])
        yield outline + "".join(steps), figure.scale_key
    solid = {each.mark for each in figure.cards_and_boxes if not (isinstance(each, Card) and each.quiet)}
    for mark in figure.marks:
        if mark in solid or mark != MARKS["changed"]:  # The next entry shows that mark hollow.
            yield svg.badge(mark, 13, 7.5, theme), mark.name
    if any(card.mark and card.quiet for card in cards):
        yield svg.badge(MARKS["changed"], 13, 7.5, theme, quiet=True), HOLLOW
    if any(not card.mark and not card.amount for card in cards):
        plain = svg.element("rect", y=1, width=20, height=13, rx=3, fill=theme["card"], stroke=theme["border"])
        is_diff = any(len(placed.panels) > 1 for placed in figure.scenes) or not _DIFF_MARKS.isdisjoint(figure.marks)
        yield plain, "unchanged" if is_diff else "op or group; values flow along the arrows"
    if any(span.role == "literal" and "·" in span.text for card in cards for line in card.lines for span in line):
        yield svg.text("(·,2)", 0, 11.5, theme["literal"]), "constant operand"
    states = {cell.state for card in cards if card.grid for row in card.grid.rows for cell in row}
    for meaning, cell in _CELL_KEYS.items():
        if cell.state in states:
            yield svg.cell(cell, Rect(-3, 0, 26, CELL_HEIGHT), theme), meaning
    texts = [span.text for card in cards for line in card.lines for span in line]
    grids = [card.grid for card in cards if card.grid]
    texts += [grid.caption for grid in grids]
    texts += [cell.text for grid in grids if grid.cell_width > HEAT_CELL for row in grid.rows for cell in row]
    if any(ROUNDED in text for text in texts):
        yield svg.text(ROUNDED, 14, 11.5, theme["literal"]), "rounded"
    if any(card.highlighted for card in cards):
        yield svg.element("rect", y=1, width=20, height=13, rx=4, fill=theme["highlight"]), "highlighted"


def _legend(page: _Column, figure: Figure, theme: Theme) -> None:
    x, parts = 0.0, []
    page.y += 4
    for symbol, meaning in _keys(figure, theme):
        width = 26 + text_width(meaning)
        if x + width > page.width:
            x, page.y = 0.0, page.y + 20
        parts.append(_moved(symbol + svg.text(meaning, 26, 11.5, theme["soft"]), x, page.y))
        x += width + 16
    page.parts.append(svg.element("g", "".join(parts), aria_label="legend"))
    page.y += 20
