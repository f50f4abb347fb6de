"""The single rewrites inside a pass: as recorded, as XLA logged them, or as inferred from the diff."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from hlo_viz.analysis.descriptions import describe
from hlo_viz.analysis.diff import step_diff
from hlo_viz.analysis.expressions import op_name
from hlo_viz.analysis.grouping import Group, Grouper
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.records import RewriteRecord, StepRecord

__all__ = ["describe", "inferred", "rewrites"]

_inferred: WeakKeyDictionary[StepRecord, tuple[RewriteRecord, ...]] = WeakKeyDictionary()


def inferred(step: StepRecord) -> tuple[RewriteRecord, ...]:
    """The step's diff in small groups, in program order. Each node that differs is in exactly one."""
    if step not in _inferred:
        _inferred[step] = _records(step, _grouper(step))
    return _inferred[step]


def rewrites(step: StepRecord, call: TracedCall | None = None) -> tuple[RewriteRecord, ...]:
    return inferred(step) if step.rewrites is None else step.rewrites


def _grouper(step: StepRecord) -> Grouper:
    return Grouper(step.before.program, step.after.program, step_diff(step))


def _records(step: StepRecord, grouper: Grouper) -> tuple[RewriteRecord, ...]:
    return tuple(_record(step, grouper, group) for group in grouper.finish())


def _record(step: StepRecord, grouper: Grouper, group: Group) -> RewriteRecord:
    head = (grouper.earlier if group.is_early else grouper.later).instrs[group.head]
    replaced = grouper.diff.replaced
    return RewriteRecord(
        name=group.kind if group.kind in ("export", "move", "prune", "fuse") else f"{group.kind} {op_name(head)}",
        before=step.before,
        after=step.after,
        removed=tuple(group.earlier),
        added=tuple(name for name in group.later if name in grouper.added),
        changed=tuple(name for name in group.later if name not in grouper.added),
        replaced={name: replaced[name] for name in group.earlier if name in replaced},
        origin="log" if group.logged else "inferred",
    )
