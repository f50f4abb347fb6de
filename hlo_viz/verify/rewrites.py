"""Checks a pass of patterns rewrite by rewrite, so that no rounding elsewhere can hide a fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hlo_viz.ir.records import RewriteRecord, StepRecord
from hlo_viz.verify import origins
from hlo_viz.verify.comparison import without_rounding
from hlo_viz.verify.replays import Mismatch, Replays

# Each costs two compiles.
_MAX_SUSPECTS = 4


def faulty_rewrite(replays: Replays, step: StepRecord) -> Mismatch | None:
    """The first rewrite that changes its own result, and through that an output."""
    recorded = step.rewrites or ()
    counterparts, bypassed, involved = _lineage(step, recorded)
    suspects: dict[int, int] = {}
    for trial in replays.trials:
        models = replays.model(step.before, trial), replays.model(step.after, trial)
        names = origins.changed_on_their_own(*models, counterparts, bypassed)
        for number in (number for name in names for number in involved.get(name, ())):
            suspects.setdefault(number, trial)
    for number, trial in list(suspects.items())[:_MAX_SUSPECTS]:
        snapshots = recorded[number].before, recorded[number].after
        olds, news = (replays.as_written(snapshot).outputs[trial] for snapshot in snapshots)
        models = replays.model(snapshots[0], trial), replays.model(snapshots[1], trial)
        for output, difference in without_rounding(dict(enumerate(olds)), dict(enumerate(news)), *models).items():
            return Mismatch(trial, output, olds, news, difference, number)
    return None


class _Lineage(NamedTuple):
    """What a step's rewrites did to each node. Every key is the name of a node in the step's `before`."""

    counterparts: dict[str, str]
    """The node that has its value afterwards."""
    bypassed: dict[str, str]
    """For a node that was replaced by an existing one, the name of that one in `before`."""
    involved: dict[str, list[int]]
    """The rewrites that it took part in."""


def _lineage(step: StepRecord, recorded: Sequence[RewriteRecord]) -> _Lineage:
    origin = {name: name for name in step.before.program.instrs}
    bypassed: dict[str, str] = {}
    involved: dict[str, list[int]] = {}
    for number, rewrite in enumerate(recorded):
        for old, new in rewrite.replaced.items():
            if (first := origin.pop(old, None)) is None:
                continue
            involved.setdefault(first, []).append(number)
            if new in rewrite.added:
                origin[new] = first
            else:
                bypassed[first] = origin.get(new, "")
                # The replacement may be an argument, which no op computes. Then only its new users show a difference.
                for user in rewrite.changed:
                    involved.setdefault(origin.get(user, ""), []).append(number)
    return _Lineage({old: new for new, old in origin.items()}, bypassed, involved)
