"""Follows a node through a trace: back to its source line, and forward to where it ended or died.

`at` and `to` count snapshots: 0 is the initial program, and n is the program after the nth step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from hlo_viz.changes.analysis import StepAnalysis, position
from hlo_viz.changes.descriptions import describe, edit
from hlo_viz.changes.expressions import expression, mention
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program, Source
from hlo_viz.ir.records import StepRecord, TraceRecord
from hlo_viz.ops import opcode
from hlo_viz.prose import listed


class Event(NamedTuple):
    step: int
    name: str
    what: str
    nodes: tuple[str, ...]
    """What it is after the step: itself or its replacement first, then any copies. Empty if it was removed."""


@dataclass(frozen=True)
class History:
    """Where a node came from and what each step did to it, as `Trace.history` finds. It prints as a table.

    Attributes:
        node: The name of the node.
        source: The `file` and `line` that it came from, or None.
        origin: What it was in the initial program. It is empty if a pass made the node from nothing.
        events: One item for each step that touched the node, with the `step`, its `name`, `what` happened, and the
            names of the `nodes` that the node became.
        end: The names of what it is in the final program. It is empty if the node was removed.
    """

    node: str
    source: Source | None
    origin: str
    events: tuple[Event, ...]
    end: tuple[str, ...]

    @property
    def lines(self) -> list[str]:
        """A line on where the node comes from, a line for each event, and a line on where it ends."""
        place = f"comes from {self.source}" if self.source else "has no source position"
        start = f"In the initial program it is {self.origin}." if self.origin else "A pass made it."
        lines = [f"{self.node} {place}. {start}"]
        width = max((len(event.name) for event in self.events), default=0)
        lines += [f"{event.step:>4}  {event.name:<{width}}  {event.what}" for event in self.events]
        return [*lines, f"It ends as {listed(self.end)}." if self.end else "It is not in the final program."]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def history(record: TraceRecord, name: str, at: int) -> History:
    if name not in _program(record, at).instrs:
        raise HloVizError(f"there is no node named {name!r} after {at} steps; module.nodes lists the names")
    lineage = list(_lineage(record, name, at))[::-1]
    start, first = lineage[0]
    events = []
    if start:
        maker = record.steps[start - 1]
        events.append(Event(start - 1, maker.name, _birth(maker, first), (first,)))
    for (index, old), (_, new) in pairwise(lineage):
        if what := _happened(record.steps[index], old, (new,)):
            events.append(Event(index, record.steps[index].name, what, (new,)))
    names: tuple[str, ...] = (name,)
    for index, step in enumerate(record.steps[at:], at):
        successors = {old: StepAnalysis(step).successors(old) for old in names}
        names = tuple(dict.fromkeys(new for news in successors.values() for new in news))
        happenings = (_happened(step, old, news) for old, news in successors.items() if news or not names)
        if what := next(filter(None, happenings), ""):
            events.append(Event(index, step.name, what, names))
        if not names:
            break
    origin = "" if start else mention(record.initial.program.instrs[first])
    return History(name, source_of(record, name, at), origin, tuple(events), names)


def follow(record: TraceRecord, name: str, at: int, to: int) -> str | None:
    """What a node is at another snapshot: itself, its copy, what replaced it or what it replaced."""
    if to < at:
        return next((earlier for index, earlier in _lineage(record, name, at) if index == to), None)
    later: str | None = name
    for step in record.steps[at:to]:
        later = later and StepAnalysis(step).successor(later)
    return later


def source_of(record: TraceRecord, name: str, at: int) -> Source | None:
    """A node's source position. If it has none, that of the node that it replaced, or else that of its caller."""
    program = _program(record, at)
    if source := program.instrs[name].source:
        return source
    earlier: str | Source | None = name
    for step in reversed(record.steps[:at]):
        if isinstance(earlier, str):
            earlier = StepAnalysis(step).inherited_sources.get(earlier, earlier)
    if isinstance(earlier, str):
        earlier = position(record.initial.program, earlier)
    return earlier or position(program, name)


def from_source(record: TraceRecord, file: str, line: int, at: int) -> tuple[str, ...]:
    """What a line of Python has become at a snapshot, in program order. `file` may be the end of a path."""
    names = _at_line(record.initial.program, file, line)
    for step in record.steps[:at]:
        changes = StepAnalysis(step).diff
        made = {new for old in names.intersection(changes.removed) for new in StepAnalysis(step).made_for(old)}
        copies = {new for new in changes.moved if changes.backward.of(new) in names}
        names = made | copies | {new for old in names if (new := changes.forward.of(old))}
    program = _program(record, at)
    names |= _at_line(program, file, line)
    return tuple(name for name in program.instrs if name in names)


def _program(record: TraceRecord, at: int) -> Program:
    return (record.steps[at - 1].after if at else record.initial).program


def _at_line(program: Program, file: str, line: int) -> set[str]:
    parts = PurePath(file).parts
    named = [
        instr
        for instr in program.instrs.values()
        if instr.source and instr.source.line == line and PurePath(instr.source.file).parts[-len(parts) :] == parts
    ]
    # The ops of a library function have no position, so they count as the call's. A fusion's ops keep their own.
    bodies = [body for instr in named if instr.op != "fusion" for body in instr.bodies]
    names = {instr.name for instr in named}
    for body in bodies:
        for instr in program.bodies[body].instrs:
            if instr.source is None and instr.name not in names and opcode(instr) not in ("parameter", "return"):
                names.add(instr.name)
                bodies.extend(instr.bodies)
    return names


def _lineage(record: TraceRecord, name: str, at: int) -> Iterator[tuple[int, str]]:
    """The node at each snapshot from `at` back to the one in which it first appeared."""
    yield at, name
    for index in reversed(range(at)):
        earlier = StepAnalysis(record.steps[index]).predecessor(name)
        if earlier is None:
            return
        name = earlier
        yield index, name


def _birth(step: StepRecord, name: str) -> str:
    rewrite = next((rewrite for rewrite in StepAnalysis(step).known_rewrites if name in rewrite.added), None)
    return f"made as {name}" + (f": {describe(rewrite)}" if rewrite else "")


def _happened(step: StepRecord, old: str, news: tuple[str, ...]) -> str:
    """Says what a step did to a node. It is empty if the step did nothing, or only changed an operand."""
    changes = StepAnalysis(step).diff
    if not news:
        rewrite = StepAnalysis(step).remover(old)
        return (
            f"removed, as part of {describe(rewrite)}" if rewrite and rewrite.replaced else "removed: nothing used it"
        )
    new = news[0]
    if changes.backward.of(new) != old:
        return _replacing(step, old, new)
    if moved := [name for name in news if name in changes.moved]:
        return _moving(step, moved, is_copy=new != moved[0])
    if new in changes.changed and new not in changes.rewired:
        return f"changed {edit(step.before.program.instrs[old], step.after.program.instrs[new])}"
    return "" if new == old else f"renamed {new}"


def _replacing(step: StepRecord, old: str, new: str) -> str:
    changes, after = StepAnalysis(step).diff, step.after.program
    if changes.forward.of(old):
        is_export = step.before.program.syntax != after.syntax
        return f"exported as {new}" if is_export else f"fused into {new}"
    if opcode(step.before.program.instrs[old]) == "call" and new in changes.moved:
        return f"inlined; its result is {new}"
    if new not in changes.added:
        return f"replaced by the existing {mention(after.instrs[new])}"
    if changes.replaced.get(old) != new and (rewrite := StepAnalysis(step).remover(old)):
        return f"rewritten, giving {new}: {describe(rewrite)}"
    return f"replaced by {new} = {expression(after, new, changes.added)}"


def _moving(step: StepRecord, names: list[str], *, is_copy: bool) -> str:
    before, after = step.before.program, step.after.program
    if before.syntax != after.syntax:
        return f"exported as {listed(names)}"
    bodies = list(dict.fromkeys(after.body_of[name] for name in names))
    callers = [after.instrs[caller] for body in bodies for caller in after.callers.get(body, ())]
    if fusions := [caller.name for caller in callers if caller.op == "fusion"]:
        return f"{'copied' if is_copy else 'fused'} into {listed(fusions)} as {listed(names)}"
    verb = "inlined" if names[0] in StepAnalysis(step).diff.inlined else "copied" if is_copy else "moved"
    return f"{verb} into {listed(bodies)} as {listed(names)}"
