"""Shows a window of a tensor's elements, as a few numbers or as a heat map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.draw.metrics import HEAT_CELL, text_width
from hlo_viz.draw.scene import Cell, Grid, Index
from hlo_viz.prose import Direction, distinct, exact, number

_CARD_NUMBERS = (3, 6)
_CARD_HEAT = (5, 16)
_WIDEST_ROW = 250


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
        return first_where(self.differs) or (0,) * self.differs.ndim


def cells(
    array: np.ndarray,
    indices: Sequence[Sequence[Index]],
    compared: Compared | None = None,
    direction: Direction = "nearest",
) -> list[list[Cell]]:
    """The cells for the given indices. No other element is read. A masked element is shown as unknown.

    If the elements are bounds, `direction` says which way is outwards.
    """
    values = [[array[index] for index in row] for row in indices]
    levels = [[_level(value) for value in row] for row in values]
    finite = [level for row in levels for level in row if np.isfinite(level)]
    low, spread = min(finite, default=0.0), (max(finite) / 2 - min(finite) / 2 if finite else 0.0)

    def cell(index: Index, value: Any, level: float) -> Cell:
        place = f"{index_text(index)} " if index else ""
        if value is np.ma.masked:
            return Cell("?", "unknown", at=index, tooltip=f"{place}unknown")
        text, tooltip = number(value, direction=direction), place + exact(value)
        if compared is not None and compared.other.shape == array.shape:
            text = distinct([value, compared.other[index]])[0]
        if compared is not None and compared.differs[index]:
            return Cell(text, "differs", at=index, tooltip=tooltip)
        if not np.isfinite(level):
            return Cell(text, "nan" if np.isnan(level) else "infinite", at=index, tooltip=tooltip)
        return Cell(text, "known", (level / 2 - low / 2) / spread if spread else 0.3, index, tooltip)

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


def card_grid(
    array: np.ndarray,
    caption: str = "",
    compared: Compared | None = None,
    at: Index | None = None,
    direction: Direction = "nearest",
) -> Grid:
    """The window that holds the element `at`. If that is not the first window, the caption says where it starts."""
    indices = card_window(array.shape, at)
    if not indices:
        return Grid(caption=caption or "no elements")
    if not caption and (shown := sum(map(len, indices))) < array.size:
        caption = f"{shown} of {array.size:,} shown"
    if any(start := indices[0][0]):
        caption = f"{index_text(start)}…; {caption}"
    return grid_at(array, indices, caption, compared, direction)


def grid_at(
    array: np.ndarray,
    indices: Sequence[Sequence[Index]],
    caption: str,
    compared: Compared | None = None,
    direction: Direction = "nearest",
) -> Grid:
    """The elements at some indices, as numbers if they fit on a card, and otherwise as a heat map."""
    rows = tuple(map(tuple, cells(array, indices, compared, direction)))
    width = max(15.0, *(text_width(cell.text) + 7 for row in rows for cell in row))
    if len(rows) > _CARD_NUMBERS[0] + 1 or len(rows[0]) > _CARD_NUMBERS[1] or width * len(rows[0]) > _WIDEST_ROW:
        width = HEAT_CELL
    return Grid(rows, caption, width)


def index_text(index: Index) -> str:
    return f"[{','.join(map(str, index))}]"


def first_where(flags: np.ndarray) -> Index | None:
    return tuple(map(int, np.unravel_index(np.argmax(flags), flags.shape))) if flags.any() else None


def first_not_finite(array: np.ndarray) -> Index | None:
    """The first NaN, or if there is none the first infinity."""
    if _is_whole(array):
        return None
    at = first_where(np.isnan(array))
    return first_where(np.isinf(array)) if at is None else at


def not_finite(array: np.ndarray) -> Counter[str]:
    """How many elements are `NaN`, `inf` and `-inf`. A kind that does not occur is left out."""
    if _is_whole(array) or np.isfinite(array).all():
        return Counter()
    is_nan, is_infinite = np.isnan(array), np.isinf(array)
    below = 0 if np.iscomplexobj(array) else np.count_nonzero(array[is_infinite] < 0)
    above = np.count_nonzero(is_infinite & ~is_nan) - below
    return +Counter({"NaN": int(np.count_nonzero(is_nan)), "inf": int(above), "-inf": int(below)})


def _is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind == "b" or "int" in array.dtype.name


def value_range(array: np.ndarray, digits: int = 3) -> str:
    """Describes an array in one line: its smallest and largest finite element, and how many are NaN or infinite."""
    if array.size == 0:
        return "no elements"
    counts = not_finite(array)
    finite = array[np.isfinite(array)] if counts else array
    parts = [f"{count:,} {kind}" for kind, count in counts.items()]
    if finite.size:
        levels = np.abs(finite) if np.iscomplexobj(finite) else finite
        span = f"{number(levels.min(), digits, 'down')} to {number(levels.max(), digits, 'up')}"
        parts.insert(0, f"magnitudes {span}" if np.iscomplexobj(finite) else span)
    return ", ".join(parts)
