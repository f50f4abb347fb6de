"""Everything that is worked out about one step: its diff, its single rewrites and the lineage of its nodes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from hlo_viz import ops
from hlo_viz.changes import xla_log
from hlo_viz.changes.diff import ProgramDiff, compare
from hlo_viz.changes.grouping import Grouper
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.program import Program, Source
from hlo_viz.ir.records import EXPORT, RewriteRecord, StepRecord
from hlo_viz.ops import opcode
from hlo_viz.ops.definition import Trait


class StepAnalysis:
    """The analyses of a step. Each is computed when it is first asked for, and holds names but no program.

    The results are stored in the step's own cache. So every `StepAnalysis(step)` shares them, making one costs nothing,
    and they are released with the step.
    """

    __slots__ = ("__dict__", "step")

    def __init__(self, step: StepRecord) -> None:
        self.__dict__ = step.cache
        self.step = step

    @cached_property
    def diff(self) -> ProgramDiff:
        rewrites = self.step.rewrites or ()
        is_recorded = all(rewrite.origin == "pattern" for rewrite in rewrites)
        return compare(self.step.before, self.step.after, rewrites if is_recorded else ())

    @cached_property
    @no_cycle_collection()
    def inferred(self) -> tuple[RewriteRecord, ...]:
        """The diff in small groups, in program order. Each node that differs is in exactly one."""
        grouper = Grouper(self.step, self.diff)
        return tuple(map(grouper.record, grouper.finish()))

    def rewrites(self, call: TracedCall | None = None) -> tuple[RewriteRecord, ...]:
        """The rewrites as recorded, or else as XLA logs them, or else as inferred. XLA's log costs one more compile."""
        step = self.step
        if step.rewrites is not None:
            return step.rewrites
        if step.compilation and step.name != EXPORT and "logged" not in step.cache:
            gone = step.before.program.instrs.keys() - step.after.program.instrs.keys()
            if gone and (run := xla_log.run_of(xla_log.runs_of(step.compilation, call), step.name, gone)):
                grouper = Grouper(step, self.diff)
                step.cache["logged"] = tuple(map(grouper.record, xla_log.group_by_log(grouper, run)))
        return step.cache.get("logged") or self.inferred

    @property
    def known_rewrites(self) -> tuple[RewriteRecord, ...]:
        """The rewrites that can be had without compiling."""
        return self.step.rewrites or self.inferred

    def remover(self, name: str) -> RewriteRecord | None:
        return next((rewrite for rewrite in self.known_rewrites if name in rewrite.removed), None)

    def successor(self, name: str) -> str | None:
        """What a node is after the step: itself, its first copy, or what replaced it."""
        return self.diff.forward.of(name) or self.diff.replaced.get(name) or self._enclosing_replacement(name)

    def successors(self, name: str) -> tuple[str, ...]:
        """A node's successor, and then its other copies."""
        main = self.successor(name)
        copies = (new for new in self.diff.moved if self.diff.backward.of(new) == name)
        return tuple(dict.fromkeys((main, *copies))) if main else ()

    def predecessor(self, name: str) -> str | None:
        """What a node was before the step, or what it was made in place of."""
        return self.diff.backward.of(name) or self._made_in_place_of.get(name)

    def made_for(self, name: str) -> list[str]:
        """What was built in place of a removed node, or the identical node that it was merged with."""
        changes, rewrite = self.diff, self.remover(name)
        if rewrite is None or opcode(self.step.before.program.instrs[name]) == "parameter":
            return []
        if rewrite.kind == "merge":
            return [changes.replaced[name]] if name in changes.replaced else []
        made = [*rewrite.added, changes.replaced.get(name, "")]
        return [new for new in made if new in changes.added] if rewrite.replaced else []

    @cached_property
    def inherited_sources(self) -> Mapping[str, str | Source | None]:
        """For each node with no source position that the step made or renamed: a position, or the earlier node to ask.

        This is kept so that asking about every node of a late snapshot does not rebuild the earlier ones each time.
        """
        before, after = self.step.before.program, self.step.after.program
        found: dict[str, str | Source | None] = {}
        for name, instr in after.instrs.items():
            if instr.source is None and before.instrs.get(name) is not instr:
                earlier = self.predecessor(name)
                found[name] = (before.instrs[earlier].source or earlier) if earlier else position(after, name)
        return {name: answer for name, answer in found.items() if answer != name}

    def _enclosing_replacement(self, name: str) -> str | None:
        """The new node that replaced the subgraph that a removed node was part of."""
        rewrite = self.remover(name)
        if rewrite is None or opcode(self.step.before.program.instrs[name]) in ("constant", "parameter", "broadcast"):
            return None
        return next((new for new in map(self.diff.replaced.get, rewrite.replaced) if new in self.diff.added), None)

    @cached_property
    def _made_in_place_of(self) -> Mapping[str, str | None]:
        """For each added node, the node that it replaced, by itself or as part of a subgraph."""
        changes, before, after = self.diff, self.step.before.program, self.step.after.program
        found: dict[str, str | None] = {}
        for rewrite in self.known_rewrites:
            if old := next(iter(rewrite.replaced), None):
                # A pattern may have replaced what an earlier one made.
                found.update(dict.fromkeys(rewrite.added, old if old in before.instrs else found.get(old)))
        for name in changes.added:
            instr = after.instrs[name]
            if ops.has(instr, Trait.CALL) and instr.bodies:
                found[name] = changes.backward.of(after.bodies[instr.bodies[0]].root)
            elif opcode(instr) == "parameter":
                found[name] = None
        return found | {new: old for old, new in reversed(list(changes.replaced.items()))}


def position(program: Program, name: str) -> Source | None:
    """An instruction's source position, or that of the nearest caller that has one."""
    seen = set()
    while name not in seen and program.instrs[name].source is None:
        seen.add(name)
        name = program.callers.get(program.body_of[name], [name])[0]
    return program.instrs[name].source
