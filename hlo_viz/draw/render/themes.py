"""Colours and marks. Hues come from Okabe and Ito's palette for colour-blind readers, and every mark has a sign too."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hlo_viz.draw.scene import Mark
from hlo_viz.errors import HloVizError

Theme = Mapping[str, str]

# fmt: off
_COLOURS = {
    #                light      dark       print
    "page":         ("#ffffff", "#16181d", "#ffffff"),
    "ink":          ("#1b1f27", "#e8eaee", "#000000"),
    "soft":         ("#4b5363", "#b4bac6", "#222222"),
    "faint":        ("#697180", "#9199a7", "#555555"),
    "card":         ("#f7f8fa", "#23262d", "#ffffff"),
    "border":       ("#c3c8d1", "#4a505c", "#888888"),
    "edge":         ("#8a92a0", "#7b8392", "#666666"),
    "box":          ("#f1f3f7", "#1c1f26", "#ffffff"),
    "literal":      ("#7a4a00", "#f0c674", "#000000"),
    "note":         ("#fff6c9", "#4a4017", "#f2f2f2"),
    "highlight":    ("#f5d327", "#b89b12", "#bbbbbb"),
    "scale":        ("#ffa51f", "#96540a", "#909090"),
    "blue":         ("#0068a8", "#56b4e9", "#000000"),
    "blue-fill":    ("#e2f1fb", "#14324a", "#e4e4e4"),
    "red":          ("#c24a00", "#ff8f52", "#000000"),
    "red-fill":     ("#fdebe0", "#472514", "#ffffff"),
    "purple":       ("#9c3f7c", "#e29ac6", "#000000"),
    "purple-fill":  ("#f9eaf4", "#40233a", "#f3f3f3"),
    "green":        ("#00795a", "#3fcfa4", "#333333"),
    "green-fill":   ("#e6f6f0", "#14362e", "#ffffff"),
    "grey":         ("#697180", "#9199a7", "#555555"),
    "grey-fill":    ("#f7f8fa", "#23262d", "#ffffff"),
    "amber":        ("#8f6200", "#e6b23c", "#000000"),
    "amber-fill":   ("#fdf3d9", "#3e3212", "#f3f3f3"),
}
# fmt: on

THEMES: dict[str, Theme] = {
    name: {key: colours[column] for key, colours in _COLOURS.items()}
    for column, name in enumerate(("light", "dark", "print"))
}
LIVE: Theme = {key: f"var(--hv-{key})" for key in _COLOURS}
"""The theme of the viewer. Its colours are CSS variables, which the front end sets to match the notebook."""

NAN_BORN, INFINITY_BORN = Mark("NaN born", "N", "red"), Mark("infinity born", "∞", "amber")
MARKS = {
    mark.name: mark
    for mark in (
        Mark("removed", "−", "red", "4 2"),
        Mark("added", "+", "blue"),
        Mark("changed", "~", "purple"),
        Mark("moved", "»", "green"),
        Mark("same", "=", "green"),
        Mark("rounding", "≈", "amber"),
        Mark("differs", "≠", "red"),
        Mark("unchecked", "?", "amber", "1.5 2"),
        Mark("reference", "R", "blue"),
        Mark("skipped", "·", "grey"),
    )
}
"""The marks of diffs and of verdicts. An overlay defines its own."""

CELL_COLOURS = {"known": "blue", "unknown": "faint", "differs": "red", "nan": "purple", "infinite": "amber"}


def theme_named(name: str) -> Theme:
    if name not in THEMES:
        raise HloVizError(f"there is no theme {name!r}; choose one of {', '.join(THEMES)}")
    return THEMES[name]


def in_theme(live: str, name: str) -> str:
    """Replaces the CSS variables in one of the viewer's SVGs by the colours of a theme."""
    theme = theme_named(name)
    return re.sub(r'="var\(--hv-([\w-]+)\)"', lambda colour: f'="{theme.get(colour[1], "")}"', live)
