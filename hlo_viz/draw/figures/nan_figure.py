"""The picture of a NaN's origin: the op that made it, its values in the failing turn, and its path to the output."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hlo_viz.draw.cards.grids import Compared, Index, card_grid, card_window, value_range
from hlo_viz.draw.cards.panel import Annotate, Annotation, Annotations
from hlo_viz.draw.figures.module_figure import Part, at_a_glance, module_figure
from hlo_viz.draw.layout.placement import PlacedScene, place
from hlo_viz.draw.overlays import Overlay, Values
from hlo_viz.draw.render.figure import Figure
from hlo_viz.draw.scene import Edge, Room, Scene
from hlo_viz.draw.select import module
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.draw.select.lens import Lens
from hlo_viz.draw.select.overview import NODES_AT_MOST
from hlo_viz.ir.program import Program
from hlo_viz.nans import Finding, OriginRecord, sentence, turns_of
from hlo_viz.ops import opcode

_ALL_VALUES_UP_TO = 300
_SHOWN_WHOLE, _ROW = 12, 4
# From the largest picture to the smallest: how many nodes of each path follow its origin, and whether the operands of
# the NaN's op, the output, and the operands of the infinity's op are drawn.
_EXTENTS = ((7, 3), (4, 3), (2, 3), (1, 3), (0, 3), (1, 2), (0, 2), (0, 1))


class NanValues(Values):
    """The values of the run that the NaN was traced in. Other snapshots, and any comparison, have XLA's."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.arguments, finding.record.call)
        self.finding, self.program = finding, finding.snapshot.program
        self._by_xla = Values(finding.arguments, finding.record.call)
        self._arrays: dict[str, tuple[np.ndarray, ...]] = {}
        self._turns: dict[str, tuple[int, ...]] = {}
        self.elements: dict[str, Index] = {}
        """For each origin and its operands, the element that the sentence speaks of."""
        for origin in filter(None, (finding.infinity, finding.nan)):
            refs = origin.instr.operands
            self.elements |= {refs[i].name: at for i, at, _ in origin.operands if i < len(refs)}
            self.elements[origin.instr.name] = origin.element

    def of(self, program: Program, names: Collection[str]) -> dict[str, tuple[np.ndarray, ...]]:
        if program is not self.program or self.finding.look is None:
            return self._by_xla.of(program, names)
        if missing := [name for name in names if name not in self._arrays]:
            wanted = list(program.instrs) if len(program.instrs) <= _ALL_VALUES_UP_TO else missing
            sights = self.finding.look(wanted)
            self._turns |= {name: turns_of(sight.within) for name, sight in sights.items()}
            self._arrays |= {name: sights[name].arrays if name in sights else () for name in wanted}
        return self._arrays

    def module(self, program: Program, names: Collection[str]) -> Annotate:
        if program is not self.program:
            return super().module(program, names)
        values = self.of(program, names)
        return lambda name: self._grid(name, values[name]) if values.get(name) else None

    def compare(
        self, programs: Sequence[Program], pairs: Sequence[tuple[str, str]]
    ) -> dict[tuple[str, str], list[tuple[Compared, Compared]]]:
        return self._by_xla.compare(programs, pairs)

    def pair(self, comparison: Comparison, names: Sequence[Collection[str]]) -> tuple[Annotate, Annotate]:
        return self._by_xla.pair(comparison, names)

    def _grid(self, name: str, arrays: Sequence[np.ndarray]) -> Annotation:
        """Of a large array it shows a few numbers, from the element at fault or else the first that is not finite."""
        leaf = next((i for i, array in enumerate(arrays) if not np.isfinite(array).all()), 0)
        array, at = arrays[leaf], self.elements.get(name)
        words = [f"turn {', '.join(map(str, turns))}"] if (turns := self._turns.get(name)) else []
        words += [f"value {leaf} of {len(arrays)}"] * (len(arrays) > 1)
        if array.size <= _SHOWN_WHOLE and sum(map(len, card_window(array.shape))) == array.size:
            return Annotation(grid=card_grid(array, ", ".join(words)))
        if at is None or len(at) != array.ndim or len(arrays) > 1:
            at = tuple(map(int, np.unravel_index(np.argmin(np.isfinite(array)), array.shape)))
        counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
        words += [f"{count:,} {kind}" for kind, count in counts.items() if count] or [value_range(array)]
        row = array[at[:-1]][at[-1] :][:_ROW]
        return Annotation(grid=card_grid(row.reshape(1, -1), f"[{','.join(map(str, at))}]…; {', '.join(words)}"))


def marked(finding: Finding, dressing: Annotations) -> Annotations:
    """The dressing with the origins marked and their paths lit, wherever those are drawn."""
    origins = {"infinity born": finding.infinity, "NaN born": finding.nan}
    marks = {origin.instr.name: mark for mark, origin in origins.items() if origin}
    return replace(dressing, marks=marks, lit=[name for each in origins.values() if each for name in each.path])


def nan_figure(finding: Finding, dressing: Annotations, room: Room, overlay: Overlay | None) -> Figure:
    """As much of the two paths as fits. The nodes that are left out of them become a dashed arrow."""
    program = finding.snapshot.program
    paths = [_drawable(program, origin) for origin in (finding.infinity, finding.nan) if origin]
    choices = [list(dict.fromkeys(_names(finding, paths, *extent))) for extent in _EXTENTS]
    annotate = overlay.module(program, module.shown(program, choices[0], dressing)) if overlay else dressing.annotate
    path = list(dict.fromkeys(name for each in paths for name in each))
    dressing = marked(finding, dressing)
    dressing = replace(dressing, annotate=annotate, revealed=[*dressing.revealed, *dressing.marks])
    for names in choices:
        placed = _bridged(module.module_scene(program, names, dressing), path, room)
        if placed.overflow(room) <= 1:
            break
    return Figure(program.name, [placed], "Where the NaN was born, and its path to the output")


def nan_poster(finding: Finding, dressing: Annotations, room: Room) -> Figure:
    """A stand-alone figure. A large program's has its overview too, with the groups on the path lit."""
    program, overlay = finding.snapshot.program, NanValues(finding) if finding.look else None
    scenes = list(nan_figure(finding, dressing, room, overlay).scenes) if finding.nan else []
    if not scenes or not at_a_glance(program, NODES_AT_MOST):
        scenes += module_figure(program, Part(), marked(finding, Annotations()), room, NODES_AT_MOST).scenes
    footnote = "The path to the output is highlighted. A dashed arrow on it stands for nodes that are not drawn."
    return Figure(f"The first NaN of {finding.record.name}", scenes, sentence(finding), footnote if finding.nan else "")


def _drawable(program: Program, origin: OriginRecord) -> list[str]:
    """The origin, and the nodes of its path that do more than hand a value on."""
    plumbing = ("call", "fusion", "get-tuple-element", "parameter", "tuple")
    later = [name for name in origin.path if name in program.instrs and name != origin.instr.name]
    return [origin.instr.name, *(name for name in later if opcode(program.instr(name)) not in plumbing)]


def _names(finding: Finding, paths: Sequence[Sequence[str]], steps: int, extras: int) -> Iterator[str]:
    program = finding.snapshot.program
    origins = [origin for origin in (finding.nan, finding.infinity) if origin]
    # A function with several callers opens at the first of them that is named.
    calls = [instr.name for each in origins for instr, _ in each.within if opcode(instr) == "call"]
    yield from (calls := [name for name in calls if name in program.instrs])
    near = [name for path in paths for name in path[: steps + 1]] + [paths[-1][-1]] * (extras > 1)
    yield from near
    lens = Lens(program, [*calls, *near])
    for origin in origins[: 2 if extras > 2 else 1]:
        yield from (ref.name for ref in lens.operands(origin.instr.name))


def _bridged(scene: Scene, path: Sequence[str], room: Room) -> PlacedScene:
    (panel,) = scene.panels
    drawn, joined = {card.name for card in panel.cards}, {frozenset((edge.tail, edge.head)) for edge in panel.edges}
    stops = [(i, name) for i, name in enumerate(path) if name in drawn]
    bridges = [
        Edge(tail, head, f"{j - i - 1} more" if j - i > 1 else "", dashed=True, highlighted=True)
        for (i, tail), (j, head) in pairwise(stops)
        if tail != head and frozenset((tail, head)) not in joined
    ]
    return place(Scene((replace(panel, edges=(*panel.edges, *bridges)),)), room)
