"""What a pass did as a whole. Printing, figures, the viewer and the command all take their words and counts from here.

`summarize(step)` gives a `StepSummary`: one `sentence` of effect, and the `kinds` of rewrite, the most frequent first.
It never compiles, and it is kept with the step.

    summary = summarize(step)
    summary.sentence              # "1,721 ops became 647: 323 fusions were made."
    kind = summary.kinds[0]
    kind.title                    # "divide by a constant → multiply by its reciprocal"
    kind.rewrites                 # RewriteRecords, in program order, or for patterns in the order they were applied
    kind.example                  # the one of them that is best to draw
    kind.lines, kind.layers       # ((Source, count), …) and (("layer0–5/attn", count), …), the most frequent first
    kind.where                    # both in one line of text

The kinds partition `StepAnalysis(step).known_rewrites`. `StepAnalysis(step).rewrites(call)` has the same rewrites, but
for XLA's passes it compiles again to put them in the order of XLA's log. `position_in(rewrites, rewrite)` finds a
rewrite in either list, and `summary.kind_of(rewrite)` takes one from either.

`running_ops(program)` is the number of ops in the sentence and in the plot. `most_telling(trace)` is the index of the
step that a trace opens on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.effect import effect, running_ops
from hlo_viz.changes.kinds import places
from hlo_viz.changes.kinds.titles import title
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import EXPORT, RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ops import has
from hlo_viz.ops.definition import Trait
from hlo_viz.prose import listed

__all__ = ["KindRecord", "StepSummary", "most_telling", "position_in", "positions_in", "running_ops", "summarize"]

# XLA's passes that say the most about a program, the most telling first.
_TELLING = ("priority-fusion", "fusion", "algsimp", "constant_folding", "cse", "layout-assignment")
# To choose among other passes their modules must be read, so only this many are considered.
_MAX_COMPARED = 12
# A picture of about this many nodes shows a rewrite in full and is still read at a glance.
_EXAMPLE_NODES = 10
_MAX_CANDIDATES = 64
_PLACES_LISTED = 3


@dataclass(frozen=True, eq=False)
class KindRecord:
    """The rewrites of a step that have the same title."""

    title: str
    rewrites: tuple[RewriteRecord, ...]

    @cached_property
    def example(self) -> RewriteRecord:
        """A rewrite of the median size, or of the largest size that is easy to read if that is smaller.

        It is the first such rewrite whose inputs the pass left in place, if there is one. A fusion whose ops can be
        seen to move comes before one whose ops were built anew.
        """
        sizes = [len(each.removed) + len(each.added) + len(each.changed) for each in self.rewrites]
        limit = min(sorted(sizes)[len(sizes) // 2], _EXAMPLE_NODES)
        best = max((size for size in sizes if size <= limit), default=min(sizes))
        candidates = sorted((each for each, size in zip(self.rewrites, sizes) if size == best), key=_rebuilds_ops)
        return next(filter(_keeps_its_inputs, candidates[:_MAX_CANDIDATES]), candidates[0])

    @cached_property
    def _places(self) -> list[places.Site]:
        return [places.site(each) for each in self.rewrites]

    @cached_property
    def lines(self) -> tuple[tuple[Source, int], ...]:
        """Each source line, and how many of the rewrites happened there. A rewrite counts for at most one line."""
        return places.lines(self._places)

    @cached_property
    def layers(self) -> tuple[tuple[str, int], ...]:
        """Each name scope, and how many of the rewrites happened there. Numbered layers are listed as one."""
        return places.layers(self._places)

    @property
    def where(self) -> str:
        """The most frequent lines and layers as text, which is empty if the program has neither."""
        parts = []
        for word, counts in ("at", self.lines), ("in", self.layers):
            texts = [f"{place} ({count:,})" if len(self.rewrites) > 1 else str(place) for place, count in counts]
            parts += [f"{word} {listed(texts, _PLACES_LISTED)}"] if texts else []
        return "; ".join(parts)


@dataclass(frozen=True, eq=False)
class StepSummary:
    sentence: str
    ops: tuple[int, int]
    """The number of ops that will run, before the step and after it."""
    kinds: tuple[KindRecord, ...]

    def kind_of(self, rewrite: RewriteRecord) -> int:
        """The index of the kind that a rewrite of the step belongs to."""
        return self._kind_indices[_key(rewrite)]

    @cached_property
    def _kind_indices(self) -> dict[Hashable, int]:
        return {_key(each): index for index, kind in enumerate(self.kinds) for each in kind.rewrites}


def _rebuilds_ops(rewrite: RewriteRecord) -> bool:
    added = map(rewrite.after.program.instr, rewrite.added if rewrite.kind == "fuse" else ())
    return any(has(instr, Trait.ELEMENTWISE) for instr in added)


def _keeps_its_inputs(rewrite: RewriteRecord) -> bool:
    before, after = rewrite.before.program.instrs, rewrite.after.program.instrs
    inputs = {ref.name for name in rewrite.removed for ref in before[name].operands}.difference(rewrite.removed)
    return all(name in after for name in inputs)


@no_cycle_collection()
def summarize(step: StepRecord) -> StepSummary:
    if "summary" not in step.cache:
        by_title: dict[str, list[RewriteRecord]] = defaultdict(list)
        analysis = StepAnalysis(step)
        diff = analysis.diff
        replaced = {old: new for rewrite in analysis.known_rewrites for old, new in rewrite.replaced.items()}

        def later(name: str) -> str | None:
            return diff.forward.of(name) or replaced.get(name) or diff.replaced.get(name)

        for rewrite in analysis.known_rewrites:
            by_title[title(rewrite, later)].append(rewrite)
        # Ties are broken by title, so that the order does not depend on whether XLA's log ordered the rewrites.
        ordered = sorted(by_title.items(), key=lambda item: (-len(item[1]), item[0]))
        kinds = tuple(KindRecord(text, tuple(rewrites)) for text, rewrites in ordered)
        ops = running_ops(step.before.program), running_ops(step.after.program)
        step.cache["summary"] = StepSummary(effect(step), ops, kinds)
    return step.cache["summary"]


def position_in(rewrites: Sequence[RewriteRecord], rewrite: RewriteRecord) -> int:
    """The index of a rewrite in a list of its step's rewrites, whether or not XLA's log has ordered either."""
    return positions_in(rewrites, [rewrite])[0]


def positions_in(rewrites: Sequence[RewriteRecord], wanted: Sequence[RewriteRecord]) -> list[int]:
    indices = {_key(each): index for index, each in enumerate(rewrites)}
    return [indices[_key(each)] for each in wanted]


def _key(rewrite: RewriteRecord) -> Hashable:
    return rewrite if rewrite.origin == "pattern" else (rewrite.removed, rewrite.added, rewrite.changed)


def most_telling(trace: TraceRecord) -> int | None:
    """The index of the step that says the most about a trace, or None if it has no steps. No step is diffed.

    That is the first pass that the user applied, or else the best known of XLA's passes, or else the pass that changes
    the number of ops the most.
    """
    steps = trace.steps
    changing = [index for index, step in enumerate(steps) if step.after is not step.before]
    names = [step.name for step in steps]
    applied = (index for index in changing if steps[index].origin == "patterns")
    known = (names.index(name) for name in _TELLING if name in names and steps[names.index(name)].origin == "xla")
    if (found := next(applied, next(known, None))) is not None:
        return found
    candidates = [index for index in changing if names[index] != EXPORT][:_MAX_COMPARED]
    if len(candidates) <= 1:
        return candidates[0] if candidates else 0 if steps else None

    def difference(index: int) -> int:
        return abs(running_ops(steps[index].before.program) - running_ops(steps[index].after.program))

    return max(candidates, key=difference)
