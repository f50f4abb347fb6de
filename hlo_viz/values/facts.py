"""Presents the results of inference, as masked arrays and as text."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ir.types import Tuple, Type, nested
from hlo_viz.ops.indexing.pieces import Shape
from hlo_viz.prose import counted, exact
from hlo_viz.values.bounded_shapes import sizes_of_any, with_sizes
from hlo_viz.values.explanation import Why, explain, ranges_of
from hlo_viz.values.graph import NodeArray, shown_type
from hlo_viz.values.ranges import Ranges, first_unknown, hull_of

Status = Literal["static", "partly static", "bounded", "dynamic"]

_MOST_COPIED = 1 << 16
"""An array with more elements than this is returned as a read-only broadcast view, not as a copy."""


@dataclass(frozen=True, eq=False, repr=False)
class Fact:
    """What is known of one node before the program runs.

    `value`, `lower` and `upper` are numpy masked arrays. For a node whose type is a tuple, each is a tuple of them.
    """

    name: str
    type: Type
    status: Status
    """`static` if all elements are known, `partly static` if some are, `bounded` if only bounds are, else `dynamic`."""
    _leaves: Sequence[Ranges]

    @property
    def value(self) -> Any:
        """The elements, masked where they are not known."""
        return nested(self.type, (_masked(leaf.low, leaf.known, leaf.shape) for leaf in self._leaves))

    @property
    def lower(self) -> Any:
        """An inclusive lower bound on each element, masked where there is none."""
        return nested(self.type, (_masked(leaf.low, leaf.has_lower, leaf.shape) for leaf in self._leaves))

    @property
    def upper(self) -> Any:
        """An inclusive upper bound on each element, masked where there is none."""
        return nested(self.type, (_masked(leaf.high, leaf.has_upper, leaf.shape) for leaf in self._leaves))

    @property
    def assumed(self) -> bool:
        """Whether the fact depends on a `SetBound`, which is a bound that the program asserts without proof."""
        return any(leaf.assumed and not leaf.is_unconstrained for leaf in self._leaves)

    @cached_property
    def summary(self) -> str:
        """A description in one line, however large the array is."""
        if isinstance(self.type, Tuple):
            counts = Counter(_status([leaf]) for leaf in self._leaves)
            detail = ", ".join(f"{count} {status}" for status, count in counts.items()) if len(counts) > 1 else ""
        else:
            detail = _describe(self._leaves[0])
        return f"{self.status}{detail and ': '}{detail}{' (assumed)' if self.assumed else ''}"

    def __repr__(self) -> str:
        return f"<{self.name}: {self.type} {self.summary}>"


class ProgramFacts(Mapping[str, Fact]):
    """The facts of every node, by name. If a body has several callers, the facts of its nodes hold for every call."""

    def __init__(self, program: Program, arrays: Mapping[str, list[list[NodeArray]]]) -> None:
        self.program = program
        self._arrays = arrays
        self._facts: dict[str, Fact] = {}
        for name, calls in arrays.items():
            leaves = [_common(column) for column in zip(*calls)]
            self._facts[name] = Fact(name, shown_type(program, program.instr(name)), _status(leaves), leaves)

    def __getitem__(self, name: str) -> Fact:
        return self._facts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.program.instrs)

    def __len__(self) -> int:
        return len(self.program.instrs)

    def why(self, name: str, index: int | Sequence[int] | None = None, leaf: int | None = None) -> Why:
        """Explains why an element is not known. By default, that is the first unknown element of the node.

        `index` is an index into the array, or a position in it in row-major order. If the node is a tuple, `leaf` is
        the number of the array within it.
        """
        if name not in self._arrays:
            raise HloVizError(f"there is no node named {name!r}; module.nodes lists them")
        leaves = self[name]._leaves
        if leaf is None:
            leaf = next((number for number, each in enumerate(leaves) if not each.known.all()), 0)
        if not leaves or (index is None and leaf in range(len(leaves)) and leaves[leaf].known.all()):
            return Why((name,), f"{name} is known at compile time")
        if leaf not in range(len(leaves)):
            raise HloVizError(f"{name} holds {counted(len(leaves), 'array')}, so leaf={leaf!r} is not one of them")
        at = first_unknown(leaves[leaf], None if index is None else _index(name, index, leaves[leaf].shape))
        if at is None:
            return Why((name,), f"this element of {name} is known at compile time")
        for arrays in self._arrays[name]:
            if first_unknown(ranges_of(arrays[leaf]), at) is not None:
                return explain(arrays[leaf], at)
        return Why((name,), f"{name} is known in each call of {self.program.body_of[name]}, but differs between them")

    def __repr__(self) -> str:
        counts = Counter(fact.status for fact in self.values())
        return f"<facts of {self.program.name}: {', '.join(f'{n:,} {status}' for status, n in counts.most_common())}>"


def _common(arrays: Sequence[NodeArray]) -> Ranges:
    """Returns the facts that hold in every one of these calls of a node."""
    calls = list(dict.fromkeys(map(ranges_of, arrays)))
    if len(calls) == 1 or not calls[0].type.size:
        return calls[0]
    with np.errstate(all="ignore"):
        return replace(with_sizes(hull_of(calls), sizes_of_any(calls)), assumed=any(each.assumed for each in calls))


def _status(leaves: Sequence[Ranges]) -> Status:
    leaves = [leaf for leaf in leaves if leaf.type.size]
    if all(leaf.known.all() for leaf in leaves):
        return "static"
    if any(leaf.known.any() for leaf in leaves):
        return "partly static"
    return "dynamic" if all(leaf.is_unconstrained for leaf in leaves) else "bounded"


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
        return f"{'' if size == 1 else 'all '}{exact(ranges.low.flat[0])}"
    known = int(ranges.known.sum()) * (size // ranges.known.size)
    parts = [f"{known:,} of {size:,} known"] if 0 < known < size else []
    if ranges.type.kind != "complex":
        low = exact(ranges.low.min()) if ranges.has_lower.all() else ""
        high = exact(ranges.high.max()) if ranges.has_upper.all() else ""
        if low or high:
            parts.append(f"{low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}")
    return ", ".join(parts)


def _index(name: str, index: int | Sequence[int], shape: Shape) -> Shape:
    try:
        position = np.unravel_index(index, shape) if np.ndim(index) == 0 else index
        return tuple(range(size)[operator.index(i)] for i, size in zip(position, shape, strict=True))  # type: ignore[arg-type]
    except (IndexError, TypeError, ValueError):
        raise HloVizError(f"{index!r} is not an index into {name}, whose shape is {list(shape)}") from None
