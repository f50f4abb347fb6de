"""Narrows the step that changed a result down to the rewrite, the node and the source line."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.descriptions import predicate
from hlo_viz.changes.expressions import mention
from hlo_viz.changes.history import position, source_of
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Instr, Program, Source
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops import opcode
from hlo_viz.ops.flow import Flow, Place
from hlo_viz.verify import origins
from hlo_viz.verify.replays import Mismatch, Replays, Values
from hlo_viz.verify.verdict import Amplifier


@dataclass(frozen=True)
class Cause:
    predicate: str = "changed the result"
    """What follows the step's name in the sentence."""
    node: str | None = None
    rewrite: int | None = None
    source: Source | None = None


def cause_in_codegen(record: TraceRecord, mismatch: Mismatch) -> Cause:
    """Names the op that computes the output. No snapshot has the changed value, so nothing more exact is known."""
    last = _producer(record.final.program, mismatch)
    source = source_of(record, last.name, len(record.steps))
    return Cause(f"changed the result, which every pass had kept, in or before {mention(last)}", source=source)


def cause_in_step(replays: Replays, index: int, mismatch: Mismatch) -> Cause:
    step = replays.record.steps[index]
    try:
        if step.rewrites and step.rewrites[0].origin == "pattern":
            return _among_patterns(replays, index, step.rewrites, mismatch)
        return _among_nodes(replays, index, mismatch)
    except HloVizError as error:
        return Cause(f"changed the result (no single rewrite can be named: {error})")


def find_amplifier(replays: Replays, positions: tuple[int, ...], mismatch: Mismatch) -> Amplifier | None:
    """Finds the op that amplified a rounding. It tries each position in turn, as that op may be on either side."""
    record = replays.record
    for at in positions:
        snapshot = record.snapshots[at]
        with suppress(HloVizError):
            name = origins.amplifier(replays.model(snapshot, mismatch.trial), mismatch)
            if name is not None and name in snapshot.program.instrs:
                return Amplifier(at, name, mention(snapshot.program.instrs[name]), source_of(record, name, at))
    return None


def _producer(program: Program, mismatch: Mismatch) -> Instr:
    """The instruction that computes the output, or the entry's root if tuples nest."""
    flow, main, count = Flow(program), program.main, len(mismatch.after)
    place = Place(main.by_name[main.root])
    if opcode(place.instr) in ("tuple", "return") and mismatch.output < len(place.instr.operands) == count:
        place = flow.operands(place)[mismatch.output]
    return flow.see_through(place).instr


def _among_patterns(replays: Replays, index: int, recorded: tuple[RewriteRecord, ...], mismatch: Mismatch) -> Cause:
    """Finds the rewrite at fault in a pass of patterns. Each rewrite has a snapshot, so they can be bisected."""
    step, bad = replays.record.steps[index], mismatch.rewrite or 0
    if len(recorded) > 1 and mismatch.rewrite is None:
        run = _runner(replays, step, mismatch)
        good = run(step.before)
        bad = bisect_left(recorded[:-1], True, key=lambda each: mismatch.shows_in(good, run(each.after)))
    rewrite = recorded[bad]
    old = next(iter(rewrite.replaced), None) or next(iter(rewrite.removed), None)
    source = position(rewrite.before.program, old) if old else None
    if source is None and old and old in step.before.program.instrs:
        source = source_of(replays.record, old, index)
    by = "" if rewrite.name == step.name else f"(pattern {rewrite.name}) "
    return Cause(f"{by}{predicate(rewrite)}", _surviving(step, recorded[bad:]), bad, source)


def _runner(replays: Replays, step: StepRecord, mismatch: Mismatch) -> Callable[[Snapshot], Values]:
    """A function that runs snapshots. It uses the interpreter, which is faster, if that shows the difference."""
    with suppress(HloVizError):
        ends = (replays.interpreted(snapshot, mismatch) for snapshot in (step.before, step.after))
        if not replays.tolerance.exact and mismatch.shows_in(*ends):
            return lambda snapshot: replays.interpreted(snapshot, mismatch)
    return lambda snapshot: dict(enumerate(replays.as_written(snapshot).outputs[mismatch.trial]))


def _surviving(step: StepRecord, recorded: tuple[RewriteRecord, ...]) -> str | None:
    """The name, at the end of the step, of the node that the first of these rewrites put in."""
    first, *others = recorded
    replacement = next(iter(first.replaced.values()), None)
    # If the replacement existed before, its own value is unchanged, and the difference is in its new users.
    name = replacement if replacement in first.added else next(iter((*first.changed, *first.added)), replacement)
    for rewrite in others:
        if name in rewrite.removed:
            name = rewrite.replaced.get(name) or next(iter(rewrite.replaced.values()), None)
    return name if name in step.after.program.instrs else None


def _among_nodes(replays: Replays, index: int, mismatch: Mismatch) -> Cause:
    """Finds the first node that differs across one of XLA's passes, and the rewrite that it belongs to."""
    record = replays.record
    step = record.steps[index]
    before, after = step.before.program, step.after.program
    made, forward = StepAnalysis(step).rewrites(record.call), StepAnalysis(step).diff.forward
    replaced = {old: new for rewrite in made for old, new in rewrite.replaced.items()}
    counterparts = {old: new for old in before.instrs if (new := forward.of(old) or replaced.get(old))}
    models = replays.model(step.before, mismatch.trial), replays.model(step.after, mismatch.trial)
    old = origins.first_to_differ(*models, counterparts, mismatch)
    if old is None:
        # The last op has no counterpart with a value, or the output has another type.
        old, new = (_producer(program, mismatch).name for program in (before, after))
    else:
        new = counterparts[old]
    own = [number for number, rewrite in enumerate(made) if old in rewrite.removed] or [
        number for number, rewrite in enumerate(made) if new in (*rewrite.added, *rewrite.changed)
    ]
    if not own:
        return Cause(f"changed the value of {mention(before.instrs[old])}", new, None, source_of(record, old, index))
    rewrite = made[own[0]]
    head = old if old in rewrite.removed else next(iter(rewrite.replaced), old)
    return Cause(predicate(rewrite), new, own[0], source_of(record, head, index))
