"""The single rewrites inside a pass: as recorded, as XLA logged them, or as inferred from the diff."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from hlo_viz.changes import xla_log
from hlo_viz.changes.descriptions import describe
from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.expressions import op_name
from hlo_viz.changes.grouping import ChangeGroup, Grouper
from hlo_viz.changes.logged import group_by_log
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.records import EXPORT, Compilation, RewriteRecord, StepRecord

__all__ = ["describe", "inferred", "rewrites"]

_inferred: WeakKeyDictionary[StepRecord, tuple[RewriteRecord, ...]] = WeakKeyDictionary()
_logged: WeakKeyDictionary[StepRecord, tuple[RewriteRecord, ...]] = WeakKeyDictionary()
_logs: WeakKeyDictionary[Compilation, list[xla_log.PassRun]] = WeakKeyDictionary()


@no_cycle_collection()
def inferred(step: StepRecord) -> tuple[RewriteRecord, ...]:
    """The step's diff in small groups, in program order. Each node that differs is in exactly one."""
    if step not in _inferred:
        grouper = _grouper(step)
        grouper.group_calls()
        _inferred[step] = tuple(_record(step, grouper, group) for group in grouper.finish())
    return _inferred[step]


def rewrites(step: StepRecord, call: TracedCall | None = None) -> tuple[RewriteRecord, ...]:
    """The first call for a pass of XLA's compiles the trace again, to hear its log."""
    if step.rewrites is not None:
        return step.rewrites
    if step.compilation is None or step.name == EXPORT:
        return inferred(step)
    if step not in _logged:
        gone = step.before.program.instrs.keys() - step.after.program.instrs.keys()
        run = xla_log.run_of(_log_of(step.compilation, call), step.name, gone) if gone else None
        if run is None:
            return inferred(step)
        grouper = _grouper(step)
        _logged[step] = tuple(_record(step, grouper, group) for group in group_by_log(grouper, run))
    return _logged[step]


def _log_of(compilation: Compilation, call: TracedCall | None) -> list[xla_log.PassRun]:
    from hlo_viz.xla.capture.rewrite_log import pass_log

    if compilation not in _logs:
        try:
            _logs[compilation] = xla_log.read(pass_log(compilation, call))
        except HloVizError:
            # A compile that failed midway has steps but no log, and their rewrites are labelled as inferred.
            _logs[compilation] = []
    return _logs[compilation]


def _grouper(step: StepRecord) -> Grouper:
    return Grouper(step.before.program, step.after.program, step_diff(step))


def _record(step: StepRecord, grouper: Grouper, group: ChangeGroup) -> RewriteRecord:
    head = (grouper.earlier if group.is_early else grouper.later).instrs[group.head]
    replaced = {name: group.replaced.get(name) or grouper.diff.replaced.get(name) for name in group.earlier}
    return RewriteRecord(
        name=group.kind if group.kind in ("export", "move", "prune", "fuse") else f"{group.kind} {op_name(head)}",
        before=step.before,
        after=step.after,
        removed=tuple(group.earlier),
        added=tuple(name for name in group.later if name in grouper.added),
        changed=tuple(name for name in group.later if name not in grouper.added),
        replaced={old: new for old, new in replaced.items() if new},
        origin="log" if group.logged else "inferred",
    )
