"""The inspector's grids: a window on a tensor that the user can turn to any slice."""

from __future__ import annotations

from typing import Any

import numpy as np

from hlo_viz.draw.cards import grids
from hlo_viz.draw.cards.grids import Compared, Index
from hlo_viz.draw.overlays import FOLDING
from hlo_viz.ir import literals
from hlo_viz.ir.program import Program
from hlo_viz.ir.types import flattened
from hlo_viz.ops.indexing.provenance import origins
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import AFTER, BEFORE, View

_WINDOW = (6, 8)
_LEAVES_SHOWN = 4
Tensor = dict[str, Any]


def _tensor(view: View, key: str, title: str, array: np.ndarray, compared: Compared | None = None) -> Tensor:
    start = compared.first if compared else (0,) * array.ndim
    wanted = dict(view.windows).get(key, start)
    at: Index = tuple(min(max(int(i), 0), size - 1) for i, size in zip((*wanted, *start), array.shape))
    indices = grids.window(array.shape, at, _WINDOW)
    rows = [
        [
            {"text": cell.text, "state": cell.state, "heat": round(cell.heat, 2), "at": list(index)}
            for index, cell in zip(*row)
        ]
        for row in zip(indices, grids.cells(array, indices, compared))
    ]
    # The window's own extent along each axis: the picker offers the axes that it does not cover.
    extent = [1] * (array.ndim - 2) + list(_WINDOW) if array.ndim > 1 else [_WINDOW[0] * _WINDOW[1]] * array.ndim
    return {"key": key, "title": title, "shape": list(array.shape), "at": list(at), "extent": extent, "rows": rows}


def _each_leaf(view: View, key: str, title: str, value: Any) -> list[Tensor]:
    arrays = flattened(value)
    titles = [title] if len(arrays) == 1 else [f"{title} {i} of {len(arrays)}" for i in range(len(arrays))]
    return [_tensor(view, f"{key}{i}", *each) for i, each in enumerate(zip(titles, arrays[:_LEAVES_SHOWN]))]


def of_selection(timeline: Timeline, view: View, program: Program, name: str) -> list[Tensor]:
    if not program.instr(name).types:
        return []
    if view.overlay == "masks":
        shown = _each_leaf(view, "mask", view.bound, getattr(timeline.facts_of(program)[name], view.bound))
        return [{**each, "asks": not i} for i, each in enumerate(shown)]
    if view.overlay == "values":
        return _values(timeline, view, program, name)
    value = literals.constant_value(program.instr(name))
    return [] if value is None else _each_leaf(view, "constant", "value", value)


def _values(timeline: Timeline, view: View, program: Program, name: str) -> list[Tensor]:
    mine = timeline.values.of(program, [name])[name]
    other = timeline.comparison(view).counterpart(view.side, name) if timeline.changes(view) else None
    pair = (name, other or "") if view.side == BEFORE else (other or "", name)
    programs = [timeline.program(view, side) for side in (BEFORE, AFTER)]
    compared = timeline.values.compare(programs, [pair])[pair] if other else []
    # One key for both sides, so that they turn together.
    return [
        _tensor(view, f"value{i}", title, counterpart.other, own)
        for i, both in enumerate(compared[:_LEAVES_SHOWN])
        for title, own, counterpart in zip(("before", "after"), both, reversed(both))
    ] or _each_leaf(view, "value", "value", mine)


def of_fold(timeline: Timeline, view: View) -> list[Tensor]:
    """A fold's operands and then its result, whose cells say where they came from if the op only moves data."""
    rewrite = timeline.rewrite(view)
    if rewrite is None or timeline.step(view).name not in FOLDING or not rewrite.replaced:
        return []
    before, after = rewrite.before.program, rewrite.after.program
    folded, constant = list(rewrite.replaced.items())[-1]
    result = literals.constant_value(after.instr(constant))
    if result is None:
        return []
    operands = [literals.constant_value(before.instr(ref.name)) for ref in before.instr(folded).operands]
    shown = [
        _tensor(view, f"operand{i}", f"operand {i}", value)
        for i, value in enumerate(operands)
        if isinstance(value, np.ndarray)
    ]
    results = _each_leaf(view, "result", "result", result)
    if len(shown) == len(operands) and len(results) == 1 and (found := origins(before, folded)) is not None:
        for cell in (cell for row in results[0]["rows"] for cell in row):
            operand, element = (int(each[tuple(cell["at"])]) for each in found)
            cell["origin"] = [f"operand{operand}", list(map(int, np.unravel_index(element, operands[operand].shape)))]
    return shown + results
