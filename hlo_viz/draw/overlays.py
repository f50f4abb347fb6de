"""What analyses add to a picture: masks, actual values, folded constants and the reasons for refusals."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np

from hlo_viz.draw.cards.grids import Compared, card_grid, card_window, value_range
from hlo_viz.draw.cards.labels import small_literal
from hlo_viz.draw.cards.panel import Annotate, Annotation
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.scene import Grid
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.errors import HloVizError
from hlo_viz.ir import literals
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import DeclineRecord
from hlo_viz.values import ProgramFacts, infer
from hlo_viz.verify import Tolerance, differing_nodes
from hlo_viz.xla import execute

BOUNDS = ("value", "lower", "upper")
FOLDING = ("constant-folding", "constant_folding")
_ALL_VALUES_UP_TO = 120
"""A module this small has all its nodes computed at once, so that paging through it costs no more compiles."""


class Overlay(Protocol):
    subtitle: str

    def module(self, program: Program, names: Collection[str]) -> Annotate: ...

    def pair(self, comparison: Comparison, names: Sequence[Collection[str]]) -> tuple[Annotate, Annotate]: ...


class Masks:
    """Each node's status, with a grid of its value or of one of its bounds."""

    def __init__(self, bound: str = "value", facts_of: Callable[[Program], ProgramFacts] = infer) -> None:
        if bound not in BOUNDS:
            raise HloVizError(f"masks show one of {', '.join(BOUNDS)}, not {bound!r}")
        self.bound, self.facts_of = bound, facts_of
        self.subtitle = (
            f"Grids show each element's {bound if bound == 'value' else f'{bound} bound'}, known before the run"
        )

    def module(self, program: Program, names: Collection[str]) -> Annotate:
        facts = self.facts_of(program)

        def annotate(name: str) -> Annotation | None:
            if not program.instr(name).types:
                return None
            fact = facts[name]
            summary = shorten(fact.summary.partition(": ")[2] or fact.summary, 40)
            caption = summary if fact.assumed or fact.status == "bounded" else ""
            array = getattr(fact, self.bound)
            if isinstance(array, tuple):
                return Annotation(fact.status, Grid(caption=summary))
            if sum(map(len, card_window(array.shape))) < array.size:
                if fact.status == "dynamic":
                    return Annotation(fact.status, Grid(caption=f"all {array.size:,} unknown"))
                caption = summary
            return Annotation(fact.status, card_grid(array, caption))

        return annotate

    def pair(self, comparison: Comparison, names: Sequence[Collection[str]]) -> tuple[Annotate, Annotate]:
        return self.module(comparison.before.program, ()), self.module(comparison.after.program, ())


class Values:
    """What each node really computes from some arguments."""

    subtitle = "Grids show each node's actual values, computed as written"

    def __init__(self, arguments: Sequence[Any], call: TracedCall | None, tolerance: Tolerance | None = None) -> None:
        self.arguments, self.call, self.tolerance = arguments, call, tolerance or Tolerance()
        self._known = lru_cache(maxsize=4)(self._nothing_yet)
        self._masks = lru_cache(maxsize=2)(self._nothing_yet)

    @staticmethod
    def _nothing_yet(*programs: Program) -> dict[Any, Any]:
        return {}

    def of(self, program: Program, names: Collection[str]) -> dict[str, tuple[np.ndarray, ...]]:
        """An empty tuple for a node with no one value, such as those in a loop's body."""
        known = self._known(program)
        if missing := [name for name in names if name not in known]:
            wanted = list(program.instrs) if len(program.instrs) <= _ALL_VALUES_UP_TO else missing
            found = execute.node_values(program, self.arguments, wanted, call=self.call)
            known.update({name: found.get(name, ()) for name in wanted})
        return known

    def module(self, program: Program, names: Collection[str]) -> Annotate:
        values = self.of(program, names)
        return lambda name: self._annotation(values.get(name, ()), [])

    def pair(self, comparison: Comparison, names: Sequence[Collection[str]]) -> tuple[Annotate, Annotate]:
        programs = [side.program for side in comparison.sides]
        values = [self.of(program, each) for program, each in zip(programs, names)]

        def pair_of(side: int, name: str) -> tuple[str, str]:
            other = comparison.counterpart(side, name) or ""
            return (other, name) if side else (name, other)

        pairs = [pair_of(side, name) for side in (0, 1) for name in names[side]]
        compared = self.compare(programs, [(old, new) for old, new in pairs if old in values[0] and new in values[1]])

        def annotate(side: int, name: str) -> Annotation | None:
            both = compared.get(pair_of(side, name), ())
            return self._annotation(values[side].get(name, ()), [each[side] for each in both])

        return partial(annotate, 0), partial(annotate, 1)

    def compare(
        self, programs: Sequence[Program], pairs: Sequence[tuple[str, str]]
    ) -> dict[tuple[str, str], list[tuple[Compared, Compared]]]:
        """For a node before and a node after, each of their arrays held against the other's, as `verify` would."""
        olds, news = values = [
            self.of(program, [pair[side] for pair in pairs]) for side, program in enumerate(programs)
        ]
        masks = self._masks(*programs)
        if missing := [pair for pair in dict.fromkeys(pairs) if pair not in masks]:
            found = differing_nodes(programs, values, missing, self.arguments, self.call, self.tolerance)
            masks.update({pair: found.get(pair, []) for pair in missing})
        return {
            pair: [
                (Compared(new, mask if mask.shape == old.shape else np.ones(old.shape, bool)), Compared(old, mask))
                for old, new, mask in zip(olds[pair[0]], news[pair[1]], masks[pair])
            ]
            for pair in pairs
        }

    def _annotation(self, mine: Sequence[np.ndarray], compared: Sequence[Compared]) -> Annotation | None:
        """Of several arrays, it shows the first that differs."""
        if not mine:
            return None
        counts = [np.count_nonzero(each.differs) for each in compared]
        leaf = next((i for i, count in enumerate(counts) if count), 0)
        array, words = mine[leaf], [f"value {leaf} of {len(mine)}"] if len(mine) > 1 else []
        if any(counts) and array.size > 1:
            words.append(f"{counts[leaf]:,} of {array.size:,} differ")
        elif sum(map(len, card_window(array.shape))) < array.size:
            words.append(value_range(array))
        return Annotation(grid=card_grid(array, ", ".join(words), compared[leaf] if compared else None))


def constants(program: Program) -> Annotate:
    """The elements of constants too large for their label."""

    def annotate(name: str) -> Annotation | None:
        instr = program.instr(name)
        value = literals.constant_value(instr) if small_literal(instr) is None else None
        return Annotation(grid=card_grid(value)) if isinstance(value, np.ndarray) else None

    return annotate


def refusals(declined: Sequence[DeclineRecord]) -> Annotate:
    reasons: dict[str, list[str]] = {}
    for each in declined:
        reasons.setdefault(each.node, []).append(each.reason)
    return lambda name: Annotation("declined", note="\n".join(reasons[name])) if name in reasons else None


def first_of(*annotators: Annotate) -> Annotate:
    return lambda name: next(filter(None, (annotate(name) for annotate in annotators)), None)
