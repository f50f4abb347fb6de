"""Narrows the step that changed a result down to the rewrite, the node and the source line."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from hlo_viz.analysis.descriptions import predicate
from hlo_viz.analysis.diff import step_diff
from hlo_viz.analysis.expressions import mention
from hlo_viz.analysis.history import position, source_of
from hlo_viz.analysis.matching.places import Flow
from hlo_viz.analysis.matching.signatures import same_shapes
from hlo_viz.analysis.rewrites import rewrites
from hlo_viz.analysis.verify.replays import Mismatch, Replays
from hlo_viz.analysis.verify.splicing import spliced
from hlo_viz.analysis.verify.trail import follow_difference, output_place
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot


@dataclass(frozen=True)
class Cause:
    deed: str = "changed the result"
    """What follows the step's name in the sentence."""
    node: str | None = None
    rewrite: int | None = None
    source: Source | None = None


def cause_in_codegen(record: TraceRecord, mismatch: Mismatch) -> Cause:
    """No snapshot holds the changed value, so all that can be named is what computes the output."""
    flow = Flow(record.final.program)
    last = flow.see_through(output_place(flow, mismatch.output, len(mismatch.before))).instr
    source = source_of(record, last.name, len(record.steps))
    return Cause(f"changed the result, which every pass had kept, in or before {mention(last)}", source=source)


def cause_in_step(replays: Replays, index: int, mismatch: Mismatch) -> Cause:
    step = replays.record.steps[index]
    try:
        if step.rewrites and step.rewrites[0].origin == "pattern":
            return _among_patterns(replays, index, step.rewrites)
        return _among_nodes(replays, index, mismatch)
    except HloVizError as error:
        return Cause(f"changed the result (no single rewrite can be named: {error})")


def _among_patterns(replays: Replays, index: int, recorded: tuple[RewriteRecord, ...]) -> Cause:
    """There is a module after each rewrite, so these are bisected as steps are."""
    step = replays.record.steps[index]
    bad = _first_to_differ(replays, step, len(recorded) - 1, lambda number: recorded[number].after)
    rewrite = recorded[bad]
    old = next(iter(rewrite.replaced), None) or next(iter(rewrite.removed), None)
    source = position(rewrite.before.program, old) if old else None
    if source is None and old and old in step.before.program.instrs:
        source = source_of(replays.record, old, index)
    by = "" if rewrite.name == step.name else f"(pattern {rewrite.name}) "
    return Cause(f"{by}{predicate(rewrite)}", _surviving(step, recorded[bad:]), bad, source)


def _surviving(step: StepRecord, recorded: tuple[RewriteRecord, ...]) -> str | None:
    """What the first of these rewrites put in, as the others left it."""
    first, *others = recorded
    replacement = next(iter(first.replaced.values()), None)
    # A value that was there before is not what differs: its new users are.
    name = replacement if replacement in first.added else next(iter((*first.changed, *first.added)), replacement)
    for rewrite in others:
        if name in rewrite.removed:
            name = rewrite.replaced.get(name) or next(iter(rewrite.replaced.values()), None)
    return name if name in step.after.program.instrs else None


def _among_nodes(replays: Replays, index: int, mismatch: Mismatch) -> Cause:
    record = replays.record
    step = record.steps[index]
    made = rewrites(step, record.call)
    replaced = {old: new for rewrite in made for old, new in rewrite.replaced.items()}
    old, new = follow_difference(replays, step, replaced, mismatch)
    instr = step.before.program.instrs[old]
    own = [number for number, rewrite in enumerate(made) if old in rewrite.removed] or [
        number for number, rewrite in enumerate(made) if new in (*rewrite.added, *rewrite.changed)
    ]
    inside = _inside(step, old, made) if step_diff(step).forward.of(old) else []
    if inside and (number := _among_splices(replays, step, made, inside)) is not None:
        rewrite = made[number]
        head = next(iter(rewrite.replaced), old)
        return Cause(predicate(rewrite), _surviving(step, (rewrite,)), number, source_of(record, head, index))
    source = source_of(record, old, index)
    if inside:
        return Cause(f"changed the result by a rewrite inside {mention(instr)}", new, None, source)
    if own:
        return Cause(predicate(made[own[0]]), new, own[0], source)
    return Cause(f"changed the value of {mention(instr)}", new, None, source)


def _inside(step: StepRecord, name: str, made: tuple[RewriteRecord, ...]) -> list[int]:
    """The rewrites in the bodies of a loop, a branch or a reduction."""
    before, changes = step.before.program, step_diff(step)
    bodies = {body for callee in before.instrs[name].bodies for body in before.reachable(callee)}
    edited = set(changes.changed)

    def is_inside(rewrite: RewriteRecord) -> bool:
        olds = (*rewrite.removed, *(changes.backward[new] for new in edited.intersection(rewrite.changed)))
        return any(before.body_of[old] in bodies for old in olds)

    return [number for number, rewrite in enumerate(made) if is_inside(rewrite)]


def _among_splices(
    replays: Replays, step: StepRecord, made: tuple[RewriteRecord, ...], suspects: list[int]
) -> int | None:
    """The first of the suspects that changes the result when they are made one after another."""
    before, after = step.before.program, step.after.program
    if len(suspects) == 1:
        return suspects[0]
    if before.syntax != "hlo" or after.syntax != "hlo":
        return None
    replacements = {
        old: new
        for number in suspects
        for old, new in made[number].replaced.items()
        if before.body_of[old] == after.body_of[new] and same_shapes(before.instrs[old], after.instrs[new])
    }

    def program_after(last: int) -> Snapshot:
        applied = {old for number in suspects[: last + 1] for old in made[number].replaced if old in replacements}
        return Snapshot.of(spliced(before, after, replacements, applied))

    first = _first_to_differ(replays, step, len(suspects), program_after)
    return suspects[first] if first < len(suspects) else None


def _first_to_differ(replays: Replays, step: StepRecord, count: int, snapshot: Callable[[int], Snapshot]) -> int:
    """Bisects `count` snapshots for the first that gives another result than the step's `before`; else `count`."""
    baseline = replays.strict(step.before)
    return bisect_left(
        range(count), True, key=lambda index: replays.compare(baseline, replays.strict(snapshot(index))) is not None
    )
