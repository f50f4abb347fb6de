"""Shows a window of a tensor's elements, as a few numbers or as a heat map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.draw.metrics import HEAT_CELL, text_width
from hlo_viz.draw.scene import Cell, Grid, Index
from hlo_viz.prose import number

_CARD_NUMBERS = (3, 6)
_CARD_HEAT = (5, 16)


def window(shape: Sequence[int], at: Index, most: tuple[int, int]) -> list[list[Index]]:
    """The indices, by row, of the window that holds element `at`. Windows tile the last two dimensions."""
    if 0 in shape:
        return []
    if not shape:
        return [[()]]

    def span(axis: int, length: int) -> range:
        start = at[axis] // length * length
        return range(start, min(start + length, shape[axis]))

    if len(shape) == 1:
        flat = span(0, most[0] * most[1])
        return [[(i,) for i in flat[start : start + most[1]]] for start in range(0, len(flat), most[1])]
    return [[(*at[:-2], i, j) for j in span(-1, most[1])] for i in span(-2, most[0])]


class Compared(NamedTuple):
    """An array's counterpart on the other side of a step, and the elements that differ by more than rounding."""

    other: np.ndarray
    differs: np.ndarray

    @property
    def first(self) -> Index:
        """The first element that differs, or else the first of all."""
        flat = int(np.argmax(self.differs)) if self.differs.size else 0
        return tuple(map(int, np.unravel_index(flat, tuple(max(size, 1) for size in self.differs.shape))))


def cells(array: np.ndarray, indices: Sequence[Sequence[Index]], compared: Compared | None = None) -> list[list[Cell]]:
    """The cells for the given indices. No other element is read. A masked element is shown as unknown."""
    values = [[array[index] for index in row] for row in indices]
    levels = [[_level(value) for value in row] for row in values]
    finite = [level for row in levels for level in row if np.isfinite(level)]
    low, spread = min(finite, default=0.0), (max(finite) / 2 - min(finite) / 2 if finite else 0.0)

    def cell(index: Index, value: Any, level: float) -> Cell:
        if value is np.ma.masked:
            return Cell("?", "unknown", at=index)
        text = number(value)
        if compared is not None and compared.other.shape == array.shape:
            other = compared.other[index]
            # If rounding would make two different values look the same, print every digit.
            text = str(value) if other != value and number(other) == text else text
        if compared is not None and compared.differs[index]:
            return Cell(text, "differs", at=index)
        if not np.isfinite(level):
            return Cell(text, "non-finite", at=index)
        return Cell(text, "known", (level / 2 - low / 2) / spread if spread else 0.3, index)

    return [[cell(*each) for each in zip(*row)] for row in zip(indices, values, levels)]


def _level(value: Any) -> float:
    if value is np.ma.masked:
        return np.nan
    return float(abs(value) if np.iscomplexobj(value) else value)


def card_window(shape: Sequence[int], at: Index | None = None) -> list[list[Index]]:
    """The indices that a card shows: the whole of a small slice, as numbers, or a corner of a large one."""
    rows, columns = shape[-2:] if len(shape) > 1 else (1, -(-shape[0] // 3) if shape else 1)
    small = rows <= _CARD_NUMBERS[0] + 1 and columns <= _CARD_NUMBERS[1]
    return window(shape, at or (0,) * len(shape), (_CARD_NUMBERS[0] + 1, _CARD_NUMBERS[1]) if small else _CARD_HEAT)


def fits_on_card(array: np.ndarray) -> bool:
    return sum(map(len, card_window(array.shape))) == array.size


def card_grid(array: np.ndarray, caption: str = "", compared: Compared | None = None) -> Grid:
    indices = card_window(array.shape, compared.first if compared else None)
    rows = tuple(map(tuple, cells(array, indices, compared)))
    if not rows:
        return Grid(caption=caption or "no elements")
    shown = sum(map(len, rows))
    width = max(15.0, *(text_width(cell.text) + 7 for row in rows for cell in row))
    if len(rows) > _CARD_NUMBERS[0] + 1 or len(rows[0]) > _CARD_NUMBERS[1] or width * len(rows[0]) > 210:
        width = HEAT_CELL
    if not caption and shown < array.size:
        caption = f"{shown} of {array.size:,} shown"
    return Grid(rows, caption, width)


def value_range(array: np.ndarray) -> str:
    """Describes an array in one line: its smallest and largest element, and how many are not finite."""
    if array.size == 0:
        return "no elements"
    levels = np.abs(array) if np.iscomplexobj(array) else array.astype(np.float64)
    finite = levels[np.isfinite(levels)]
    parts = [f"{number(finite.min())} to {number(finite.max())}"] if finite.size else []
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size:,} not finite")
    return ", ".join(parts)
