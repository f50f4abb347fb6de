"""The results of inference, as masked arrays and as words."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ir.types import Tuple, Type
from hlo_viz.ops.indexing.pieces import Shape
from hlo_viz.prose import number
from hlo_viz.values.blame import Why, blame, ranges_of
from hlo_viz.values.bounded_shapes import sized, sizes_of_any
from hlo_viz.values.cells import Cell, shown_type
from hlo_viz.values.ranges import Ranges, first_unknown, hull_of

Status = Literal["static", "partly static", "bounded", "dynamic"]

_MOST_COPIED = 1 << 16
"""A larger array is handed out as a read-only broadcast view."""


@dataclass(frozen=True, eq=False, repr=False)
class Fact:
    """What is known of one node. Its arrays are masked where unknown, and nested in tuples as its type is."""

    name: str
    type: Type
    _leaves: Sequence[Ranges]

    @property
    def value(self) -> Any:
        return self._nest(lambda leaf: _masked(leaf.low, leaf.known, leaf.shape))

    @property
    def lower(self) -> Any:
        return self._nest(lambda leaf: _masked(leaf.low, leaf.has_lower, leaf.shape))

    @property
    def upper(self) -> Any:
        return self._nest(lambda leaf: _masked(leaf.high, leaf.has_upper, leaf.shape))

    @cached_property
    def status(self) -> Status:
        leaves = [leaf for leaf in self._leaves if leaf.type.size]
        if all(leaf.known.all() for leaf in leaves):
            return "static"
        if any(leaf.known.any() for leaf in leaves):
            return "partly static"
        return "dynamic" if all(leaf.is_blank for leaf in leaves) else "bounded"

    @property
    def assumed(self) -> bool:
        """Whether any of this rests on a `SetBound`, which is the program's own assertion."""
        return any(leaf.assumed and not leaf.is_blank for leaf in self._leaves)

    @cached_property
    def summary(self) -> str:
        """One line, whatever the size."""
        if isinstance(self.type, Tuple):
            counts = Counter(replace(self, _leaves=[leaf]).status for leaf in self._leaves)
            detail = ", ".join(f"{count} {status}" for status, count in counts.items()) if len(counts) > 1 else ""
        else:
            detail = _describe(self._leaves[0])
        return f"{self.status}{detail and ': '}{detail}{' (assumed)' if self.assumed else ''}"

    def _nest(self, make: Callable[[Ranges], Any]) -> Any:
        leaves = iter(self._leaves)

        def nest(type_: Type) -> Any:
            return tuple(map(nest, type_.elements)) if isinstance(type_, Tuple) else make(next(leaves))

        return nest(self.type)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.type} {self.summary}>"


class ProgramFacts(Mapping[str, Fact]):
    """The facts of every node, by name. Those of a body that is called from several places hold for all of them."""

    def __init__(self, program: Program, cells: Mapping[str, list[list[Cell]]]) -> None:
        self.program = program
        self._cells = cells
        self._facts: dict[str, Fact] = {}

    def __getitem__(self, name: str) -> Fact:
        if name not in self._facts:
            leaves = [_common(column) for column in zip(*self._cells[name])]
            self._facts[name] = Fact(name, shown_type(self.program, self.program.instr(name)), leaves)
        return self._facts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.program.instrs)

    def __len__(self) -> int:
        return len(self.program.instrs)

    def why(self, name: str, index: int | Sequence[int] | None = None, leaf: int | None = None) -> Why:
        """Why an element is not known: by default, the first that is not.

        `index` is an index into the array or a row-major position in it; `leaf` counts the arrays of a tuple.
        """
        if name not in self._cells:
            raise HloVizError(f"there is no node named {name!r}; module.nodes lists them")
        leaves = self[name]._leaves
        if leaf is None:
            leaf = next((number for number, each in enumerate(leaves) if not each.known.all()), 0)
        if not leaves or (index is None and leaf in range(len(leaves)) and leaves[leaf].known.all()):
            return Why((name,), f"{name} is known at compile time")
        if leaf not in range(len(leaves)):
            raise HloVizError(f"{name} holds {len(leaves)} arrays, so leaf={leaf!r} is not one of them")
        at = first_unknown(leaves[leaf], None if index is None else _index(name, index, leaves[leaf].shape))
        if at is None:
            return Why((name,), f"this element of {name} is known at compile time")
        for cells in self._cells[name]:
            if first_unknown(ranges_of(cells[leaf]), at) is not None:
                return blame(cells[leaf], at)
        return Why((name,), f"{name} is known in each call of {self.program.body_of[name]}, but differs between them")

    def __repr__(self) -> str:
        counts = Counter(fact.status for fact in self.values())
        return f"<facts of {self.program.name}: {', '.join(f'{n:,} {status}' for status, n in counts.most_common())}>"


def _common(cells: Sequence[Cell]) -> Ranges:
    calls = list(dict.fromkeys(map(ranges_of, cells)))
    if len(calls) == 1 or not calls[0].type.size:
        return calls[0]
    with np.errstate(all="ignore"):
        return replace(sized(hull_of(calls), sizes_of_any(calls)), assumed=any(each.assumed for each in calls))


def _masked(values: np.ndarray, shown: np.ndarray, shape: Shape) -> np.ma.MaskedArray:
    zero: Any = np.zeros((), values.dtype)
    data, mask = np.broadcast_to(values if shown.any() else zero, shape), np.broadcast_to(~shown, shape)
    if data.size <= _MOST_COPIED:
        data, mask = np.where(mask, zero, data), mask.copy()
    return np.ma.MaskedArray(data, mask, fill_value=zero)


def _describe(ranges: Ranges) -> str:
    size = math.prod(ranges.shape)
    if not size:
        return "no elements"
    if ranges.known.all() and ranges.low.size == 1:
        return f"{'' if size == 1 else 'all '}{number(ranges.low.flat[0], 6)}"
    known = int(ranges.known.sum()) * (size // ranges.known.size)
    parts = [f"{known:,} of {size:,} known"] if 0 < known < size else []
    if ranges.type.kind != "complex":
        low = number(ranges.low.min(), 6) if ranges.has_lower.all() else ""
        high = number(ranges.high.max(), 6) if ranges.has_upper.all() else ""
        if low or high:
            parts.append(f"{low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}")
    return ", ".join(parts)


def _index(name: str, index: int | Sequence[int], shape: Shape) -> Shape:
    try:
        position = np.unravel_index(index, shape) if np.ndim(index) == 0 else index
        return tuple(range(size)[operator.index(i)] for i, size in zip(position, shape, strict=True))  # type: ignore[arg-type]
    except (IndexError, TypeError, ValueError):
        raise HloVizError(f"{index!r} is not an index into {name}, whose shape is {list(shape)}") from None
