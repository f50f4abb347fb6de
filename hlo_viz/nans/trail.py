"""Follows one tagged element through a run, and records the nodes that it passes through."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import flattened
from hlo_viz.nans.finding import Within
from hlo_viz.nans.tracking import Tracker
from hlo_viz.ops import opcode

Link = tuple[str, Within, "Link | None"]
"""A node that held the element, the calls and loops around it at the time, and the link that it came from."""


class Trail:
    def __init__(self, program: Program, tracker: Tracker, tag: int) -> None:
        self._program, self._tracker, self._tag = program, tracker, tag
        self._held: dict[tuple[int, str], list[tuple[weakref.ref[np.ndarray], Link]]] = {}
        self._first: Link | None = None
        self.value: Any = None
        """The element's value when it was created."""

    def watch(self, instr: Instr, value: Any, within: Within, device: int) -> None:
        held = []
        for array in flattened(value):
            if (tags := self._tracker.tags(array)) is not None and (tags == self._tag).any():
                # A collective may have it from another device.
                link = instr.name, within, self._link(self._sources(instr, within), array, device) or self._first
                if self._first is None:
                    self._first, self.value = link, array[tags == self._tag][0]
                held.append((weakref.ref(array), link))
        self._held[device, instr.name] = held

    def path(self, names: Iterable[str], array: np.ndarray, device: int) -> dict[str, Within]:
        """The nodes from the element's birth to an array that one of the named nodes holds."""
        link, links = self._link(names, array, device), []
        while link:
            links.append(link[:2])
            link = link[2]
        path: dict[str, Within] = {}
        for name, within in reversed(links):
            path.setdefault(name, within)
        return path

    def _link(self, names: Iterable[str], array: np.ndarray, device: int) -> Link | None:
        """The link of the named node that holds this array, or else of the first one that holds the element.

        Calls, tuples and parameters pass on the same array object, and any other op makes a new one.
        """
        held = [each for name in names for each in self._held.get((device, name), ())]
        return next((link for same, link in held if same() is array), held[0][1] if held else None)

    def _sources(self, instr: Instr, within: Within) -> Iterator[str]:
        bodies = instr.bodies
        if opcode(instr) == "parameter" and within:
            instr, turn = within[-1]
            bodies = instr.bodies[1:] if opcode(instr) == "while" and turn else ()
        yield from (ref.name for body in bodies for ref in self._program.bodies[body].outputs)
        yield from (ref.name for ref in instr.operands)
