"""Groups what the partitioner did by op. It builds the whole program again, so the diff has no small pieces to find."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.changes.diff import ProgramDiff
from hlo_viz.changes.grouping.grouper import Grouper
from hlo_viz.changes.grouping.groups import ChangeGroup
from hlo_viz.changes.lineage.links import StepLineage
from hlo_viz.ir.program import Instr
from hlo_viz.ir.records import StepRecord
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import Flow


class PartitionGrouper(Grouper):
    """Makes one change of each op, with its successors and its helpers, such as the collectives that it needs."""

    def __init__(self, step: StepRecord, diff: ProgramDiff, lineage: StepLineage) -> None:
        super().__init__(step, diff)
        self._lineage = lineage
        self._replaced = {}

    def finish(self) -> list[ChangeGroup]:
        before, flow = self.earlier.program, Flow(self.earlier.program)
        olds = [instr for instr in before.instrs.values() if not flow.is_filler(instr)]
        # An op takes its reducer before the reducer's ops can start changes of their own.
        for old in sorted(olds, key=lambda instr: not instr.bodies):
            if old.op == "parameter" or not ops.has(old, Trait.STRUCTURE):
                self._group_op(old)
        for group in self.groups:
            self._take_constants(group)
        return super().finish()

    def _group_op(self, old: Instr) -> None:
        earlier, later = self.earlier, self.later
        successors = [name for name in self._lineage.successors(old.name) if name in later.free]
        is_removed = old.name in earlier.free
        own = [name for name in successors if self.diff.backward.of(name) == (None if is_removed else old.name)]
        if not own:
            self._group_merged(old)
            return
        group = self.start("replace" if is_removed else "edit", old.name, is_early=True)
        earlier.take(group, old.name)
        for name in (*own, *self._lineage.helpers(old.name)):
            later.take(group, name)
        if not ops.has(old, Trait.CALL, Trait.CONTROL_FLOW):
            earlier.take_bodies(group, old.bodies)
            later.take_bodies(group, [body for name in group.later for body in later.instrs[name].bodies])
        if is_removed:
            group.replaced[old.name] = self._result(group, own[0])

    def _group_merged(self, old: Instr) -> None:
        """The partitioner builds only one of several identical ops."""
        twins = (name for name in self._lineage.successors(old.name) if self.later.instrs[name].op == old.op)
        if old.name in self.earlier.free and (twin := next(twins, None)):
            group = self.start("merge", old.name, is_early=True)
            group.replaced[old.name] = twin
            self.earlier.take(group, old.name)
            self.earlier.take_bodies(group, old.bodies)

    def _result(self, group: ChangeGroup, name: str) -> str:
        """The last op of a change that is computed from this one."""
        members = set(group.later)
        while user := next((user for user in self.later.program.users_of(name) if user in members), None):
            name = user
        return name

    def _take_constants(self, group: ChangeGroup) -> None:
        for side, members in (self.earlier, group.earlier), (self.later, group.later):
            flow = Flow(side.program)
            for name in members:
                for operand, _ in side.instrs[name].operands:
                    if flow.is_filler(side.instrs[operand]):
                        side.take(group, operand)
