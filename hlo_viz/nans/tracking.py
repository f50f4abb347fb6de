"""Keeps a tag for each NaN or each infinity in a run, which identifies the op and the element that created it.

A tag counts the elements that its device had computed by then. So a smaller tag is older, and tags are the same in
every run.
"""

from __future__ import annotations

import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.interpreter import Moment, Operation
from hlo_viz.ir.literals import is_constant
from hlo_viz.ir.program import Instr, Program
from hlo_viz.ir.types import flattened
from hlo_viz.nans.finding import Index, Within, index_of
from hlo_viz.nans.probes import LOST, NONE, Masks, is_float, probe
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait

# A tag is a count of elements times `_STRIDE`, plus `CONSTANT` if it is a constant's, plus its device.
CONSTANT, _STRIDE = 512, 1024
_MOST_BIRTHS_RANKED = 6
"""If NaNs from more origins than this meet in one op, the later ones are not ranked by age."""


class Birth(NamedTuple):
    """An array in which an op created NaNs or infinities that it did not inherit from its operands."""

    start: int
    instr: Instr
    within: Within
    device: int
    leaf: int
    shape: tuple[int, ...]

    def element(self, tag: int) -> Index:
        return index_of(tag // _STRIDE - self.start, self.shape)

    @property
    def last_tag(self) -> int:
        return (self.start + int(np.prod(self.shape))) * _STRIDE - 1


class Tracker:
    """Tags the NaNs, or else the infinities, of one run."""

    def __init__(self, *, infinities: bool) -> None:
        self._infinities, self._is_bad = infinities, np.isinf if infinities else np.isnan
        self._tags: dict[int, tuple[weakref.ref[np.ndarray], np.ndarray]] = {}
        self._clocks: dict[int, int] = defaultdict(int)
        self._births: dict[int, list[Birth]] = defaultdict(list)
        self.inferred: set[tuple[int, str]] = set()
        """The tags that were passed through an op by inference, each with that op's name."""

    def tags(self, array: Any) -> np.ndarray | None:
        """The tag of each element of the array, or None if no element has one."""
        return entry[1] if (entry := self._tags.get(id(array))) else None

    def birth(self, tag: int) -> Birth:
        births = self._births[tag % CONSTANT]
        return births[bisect_right(births, tag // _STRIDE, key=lambda birth: birth.start) - 1]

    def see_argument(self, instr: Instr, value: Any, device: int) -> None:
        arrays = flattened(value)
        self._keep(instr, arrays, self._masks(arrays), [None] * len(arrays), (), device)

    def see(self, op: Operation, operands: Sequence[Any], result: Any, moment: Moment) -> None:
        arrays, flat = flattened(result), flattened(operands)
        bad, held = self._masks(arrays), list(map(self.tags, flat))
        inherited: Masks = [None] * len(arrays)
        # Every device must run a collective the same number of times.
        if op.exchange or (any(mask is not None for mask in bad) and any(tags is not None for tags in held)):
            inherited = self._inherited(op, operands, arrays, bad, held)
        self._keep(op.instr, arrays, bad, inherited, moment.within, moment.device)

    def _masks(self, arrays: Sequence[Any]) -> Masks:
        return [mask if is_float(array) and (mask := self._is_bad(array)).any() else None for array in arrays]

    def _keep(self, instr: Instr, arrays: Sequence[Any], bad: Masks, old: Masks, within: Within, device: int) -> None:
        for leaf, (array, mask, inherited) in enumerate(zip(arrays, bad, old)):
            start = self._clocks[device]
            self._clocks[device] += np.size(array)
            if mask is None:
                continue
            tags = np.where(mask, NONE if inherited is None else inherited, NONE)
            if (newborn := np.flatnonzero(mask & (tags >= LOST))).size:
                tags.flat[newborn] = (start + newborn) * _STRIDE + CONSTANT * is_constant(instr) + device
                self._births[device].append(Birth(start, instr, within, device, leaf, array.shape))
            self._remember(array, tags)

    def _remember(self, array: np.ndarray, tags: np.ndarray) -> None:
        table, key = self._tags, id(array)
        table[key] = weakref.ref(array, lambda _: table.pop(key, None)), tags

    def _inherited(
        self, op: Operation, operands: Sequence[Any], arrays: Sequence[Any], bad: Masks, held: Masks
    ) -> list[np.ndarray]:
        chosen = [None if tags is None else tags != NONE for tags in held]
        found = probe(op, operands, chosen, held)
        if op.exchange:
            return found
        every = np.concatenate([tags[mask] for tags, mask in zip(held, chosen) if tags is not None])
        oldest, is_one = int(every.min()), every.min() == every.max()
        if any(mask is not None and (mask & (tags == LOST)).any() for mask, tags in zip(bad, found)):
            # If a NaN disappears when the chosen elements are replaced, it came from them, even without its payload.
            for tags, without in zip(found, probe(op, operands, [None] * len(held), held)):
                dropped = (tags == LOST) & (without == NONE)
                for same in (each for each in held if each is not None and each.shape == tags.shape):
                    if is_elementwise(op) and (here := dropped & (same != NONE)).any():
                        tags[here], dropped = same[here], dropped & ~here
                if dropped.any():
                    tags[dropped] = oldest
                    self.inferred.update(() if is_one else [(oldest, op.instr.name)])
        if is_one or op.has(Trait.MOVES):
            return found
        pending = [np.False_ if mask is None else mask & (tags < LOST) for mask, tags in zip(bad, found)]
        for narrower, value in self._preferred(flattened(operands), held, every):
            for i, better in enumerate(probe(op, operands, narrower, held)):
                settled = pending[i] & (better < LOST) & (True if value is None else arrays[i] == value)
                found[i], pending[i] = np.where(settled, better, found[i]), pending[i] & ~settled
            if not any(mask.any() for mask in pending):
                break
        return found

    def _preferred(self, flat: Sequence[Any], held: Masks, every: np.ndarray) -> Iterator[tuple[Masks, float | None]]:
        """Yields masks of operand elements in the order in which to blame them, when several reach one result element.

        Each comes with the value that it can explain, or with None if it can explain any.
        """
        if self._infinities:
            # The maximum of -inf and inf does not come from the -inf. Constants are blamed last, as they are likely
            # intended.
            for excluded, value in product((CONSTANT, 0), (np.inf, -np.inf)):
                pairs = zip(flat, held)
                yield (
                    [None if tags is None else (array == value) & (tags & excluded == 0) for array, tags in pairs],
                    value,
                )
            return
        limit = int(every.min())
        for _ in range(_MOST_BIRTHS_RANKED + 1):
            if not (later := every[every > limit]).size:
                return
            yield [None if tags is None else tags <= limit for tags in held], None
            limit = self.birth(int(later.min())).last_tag


def is_elementwise(op: Operation) -> bool:
    """Whether each element of the result is computed from the operands' elements at the same index."""
    if (
        op.instr.bodies
        or op.has(Trait.MOVES)
        or not op.has(Trait.ELEMENTWISE, Trait.BROADCASTING)
        or len(op.dtypes) != 1
    ):
        return False
    shape, *others = (
        getattr(each, "shape", None) for each in (op.instr.type, *map(op.program.type_of, op.instr.operands))
    )
    return all(other in (shape, ()) for other in others)


Link = tuple[str, Within, "Link | None"]
"""A node that held the element, the calls and loops around it at the time, and the link that it came from."""


class Trail:
    """Follows one tagged element through a run, and records the nodes that it passes through."""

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
