"""Narrows the step that changed a result down to the rewrite, the node and the source line."""

from __future__ import annotations

from dataclasses import dataclass

from hlo_viz.analysis.descriptions import predicate
from hlo_viz.analysis.history import position, source_of
from hlo_viz.analysis.matching.places import Flow
from hlo_viz.analysis.rewrites import rewrites
from hlo_viz.analysis.verify.replays import Mismatch, Replays
from hlo_viz.analysis.verify.trail import follow_difference, output_place
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord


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
    return Cause(f"changed the result, which every pass had kept, in the code for {last.op} {last.name}", source=source)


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
    baseline = replays.strict(step.before)
    good, bad = -1, len(recorded) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        if replays.compare(baseline, replays.strict(recorded[middle].after)):
            bad = middle
        else:
            good = middle
    rewrite = recorded[bad]
    old = next(iter(rewrite.replaced), None) or next(iter(rewrite.removed), None)
    source = position(rewrite.before.program, old) if old else None
    if source is None and old in step.before.program.instrs:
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
    old, new = follow_difference(replays, step, mismatch)
    made = rewrites(step, record.call)
    source = source_of(record, old, index)
    own = [number for number, rewrite in enumerate(made) if old in rewrite.removed] or [
        number for number, rewrite in enumerate(made) if new in (*rewrite.added, *rewrite.changed)
    ]
    inside = _inside(step, old, made) if step.before.program.instrs[old].bodies else []
    candidates = own if old not in step.after.program.instrs or not inside else inside
    if len(candidates) == 1:
        rewrite = made[candidates[0]]
        if candidates == inside and rewrite.removed:
            source = source_of(record, rewrite.removed[0], index)
        return Cause(predicate(rewrite), new, candidates[0], source)
    subject = f"{step.before.program.instrs[old].op} {old}"
    if candidates:
        return Cause(f"changed the result by one of its {len(candidates)} rewrites inside {subject}", new, None, source)
    return Cause(f"changed the value of {subject}", new, None, source)


def _inside(step: StepRecord, name: str, made: tuple[RewriteRecord, ...]) -> list[int]:
    """The rewrites in the bodies of a loop, a branch or a reduction."""
    before = step.before.program
    bodies = {body for callee in before.instrs[name].bodies for body in before.reachable(callee)}
    return [
        number
        for number, rewrite in enumerate(made)
        if any(before.body_of.get(member) in bodies for member in (*rewrite.removed, *rewrite.changed))
    ]
