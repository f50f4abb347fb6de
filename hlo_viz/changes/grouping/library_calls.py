"""Groups what a GPU's pass hands to cuBLAS or cuDNN by call, even if one call's result is the next one's operand."""

from __future__ import annotations

from hlo_viz import ops
from hlo_viz.changes.diff import ProgramDiff
from hlo_viz.changes.grouping.grouper import Grouper
from hlo_viz.changes.grouping.groups import ChangeGroup
from hlo_viz.changes.kinds.shapes import constant_behind
from hlo_viz.changes.lineage.links import StepLineage
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import StepRecord
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.flow import ELEMENT, Flow
from hlo_viz.ops.libraries import routine_of

# The ops that unpack a call's result, reshape it, or cut its padding off.
_FITTINGS = (ELEMENT, "bitcast", "slice")


def new_library_calls(after: Program, diff: ProgramDiff) -> list[str]:
    """The added calls that multiply matrices or convolve."""
    added = map(after.instrs.__getitem__, diff.added)
    return [new.name for new in added if routine_of(new) and ops.in_xla(new).has(Trait.CONTRACTION)]


class LibraryGrouper(Grouper):
    """Makes one change of each new call, with all the ops whose work it took over."""

    def __init__(self, step: StepRecord, diff: ProgramDiff, lineage: StepLineage) -> None:
        super().__init__(step, diff)
        self._lineage = lineage

    def finish(self) -> list[ChangeGroup]:
        for call in new_library_calls(self.later.program, self.diff):
            olds = [name for name in self._lineage.predecessors(call) if name in self.earlier.free]
            if not all(routine_of(self.earlier.instrs[name]) for name in olds):
                self._group_call(call, olds)
        return super().finish()

    def _group_call(self, call: str, olds: list[str]) -> None:
        earlier, later, flow = self.earlier, self.later, Flow(self.earlier.program)
        last = max(olds, key=earlier.position)
        group = self.start("replace", last, is_early=True)
        results = [call]
        for name in results:
            results += (user for user in later.program.users_of(name) if self._is_fitting(user))

        def is_own(name: str) -> bool:
            """Whether a removed op was this call's work, or a reshape or a constant that such an op read."""
            instr = earlier.instrs[name]
            is_fitting = instr.op in (*_FITTINGS, "reverse") or flow.is_filler(instr)
            return name in olds or (is_fitting and name in self.removed and self._replaced.get(name, call) in results)

        for name in last, *olds:
            earlier.take_cone(group, name, is_own, room=len(self.removed))
        for name in results[::-1]:
            later.take(group, name)
        for name, _ in later.instrs[call].operands:
            if self._is_fitting(name, "bitcast"):
                later.take(group, name)
            elif name in self.added and constant_behind(later.program, later.instrs[name]):
                later.take_cone(group, name, self.added.__contains__)
        group.replaced[last] = self._replaced.get(last) or self._value(last, results)
        for name in group.earlier:
            if self._replaced.get(name) in results:  # The call's results hold the value after its whole epilogue.
                del self._replaced[name]

    def _is_fitting(self, name: str, *codes: str) -> bool:
        return name in self.added and self.later.instrs[name].op in (codes or _FITTINGS)

    def _value(self, old: str, results: list[str]) -> str:
        """The op among a call's results that has a removed op's type."""
        wanted = str(self.earlier.instrs[old].type)
        return next((name for name in results if str(self.later.instrs[name].type) == wanted), results[0])
