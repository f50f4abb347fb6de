"""Checks a pass of patterns rewrite by rewrite, so that no rounding elsewhere can hide a fault."""

from __future__ import annotations

from collections.abc import Sequence

from hlo_viz.analysis.verify import origins
from hlo_viz.analysis.verify.comparison import without_rounding
from hlo_viz.analysis.verify.replays import Mismatch, Replays
from hlo_viz.ir.records import RewriteRecord, StepRecord

# Each costs two compiles.
_MAX_SUSPECTS = 4


def faulty_rewrite(replays: Replays, step: StepRecord) -> Mismatch | None:
    """The first rewrite that changes its own result, and through that an output."""
    recorded = step.rewrites or ()
    counterparts, involved = _lineage(step, recorded)
    suspects: dict[int, int] = {}
    for trial in replays.trials:
        models = replays.model(step.before, trial), replays.model(step.after, trial)
        names = origins.changed_on_their_own(*models, counterparts)
        for number in (number for name in names for number in involved.get(name, ())):
            suspects.setdefault(number, trial)
    for number, trial in list(suspects.items())[:_MAX_SUSPECTS]:
        snapshots = recorded[number].before, recorded[number].after
        olds, news = (replays.strict(snapshot).outputs[trial] for snapshot in snapshots)
        models = replays.model(snapshots[0], trial), replays.model(snapshots[1], trial)
        for output, difference in without_rounding(dict(enumerate(olds)), dict(enumerate(news)), *models).items():
            return Mismatch(trial, output, olds, news, difference, number)
    return None


def _lineage(step: StepRecord, recorded: Sequence[RewriteRecord]) -> tuple[dict[str, str], dict[str, list[int]]]:
    """For each node of `before`: the node that has its value afterwards, and the rewrites that it took part in."""
    before = step.before.program.instrs
    origin = {name: name for name in before}
    involved: dict[str, list[int]] = {}
    for number, rewrite in enumerate(recorded):
        for old, new in rewrite.replaced.items():
            # Where a value that was there before takes over, it is its new users that may differ.
            is_new = new in rewrite.added
            if is_new and old in origin:
                origin[new] = origin.pop(old)
            for name in [new] if is_new else rewrite.changed:
                involved.setdefault(origin.get(name, ""), []).append(number)
    return {old: new for new, old in origin.items()}, involved
