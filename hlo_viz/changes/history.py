"""Follows a node through a trace: back to its source line, and forward to where it ended or died.

`at` and `to` count snapshots: 0 is the initial program, and n is the program after the nth step.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hlo_viz.changes.descriptions import edit
from hlo_viz.changes.diff import step_diff
from hlo_viz.changes.expressions import expression, mention
from hlo_viz.changes.rewrites import describe, inferred
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program, Source
from hlo_viz.ir.records import RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ops import opcode
from hlo_viz.prose import listed

_inheritances: WeakKeyDictionary[StepRecord, Mapping[str, str | Source | None]] = WeakKeyDictionary()
_made_in_place_of: WeakKeyDictionary[StepRecord, Mapping[str, str | None]] = WeakKeyDictionary()


class Event(NamedTuple):
    step: int
    name: str
    what: str
    nodes: tuple[str, ...]
    """What it is after the step: itself or its replacement first, then any copies. Empty if it died."""


@dataclass(frozen=True)
class History:
    node: str
    source: Source | None
    origin: str
    """What it was in the initial program; empty if a pass made it from nothing."""
    events: tuple[Event, ...]
    end: tuple[str, ...]
    """What it is in the final program; empty if it died."""

    def __str__(self) -> str:
        place = f"comes from {self.source}" if self.source else "has no source position"
        start = f"In the initial program it is {self.origin}." if self.origin else "A pass made it."
        lines = [f"{self.node} {place}. {start}"]
        width = max((len(event.name) for event in self.events), default=0)
        lines += [f"{event.step:>4}  {event.name:<{width}}  {event.what}" for event in self.events]
        return "\n".join([*lines, f"It ends as {listed(self.end)}." if self.end else "It is not in the final program."])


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
        heirs = {old: _heirs(step, old) for old in names}
        names = tuple(dict.fromkeys(new for news in heirs.values() for new in news))
        happenings = (_happened(step, old, news) for old, news in heirs.items() if news or not names)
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
    for step in record.steps[at:to]:
        changes = step_diff(step)
        later = changes.forward.of(name) or changes.replaced.get(name) or _replacement(step, name)
        if later is None:
            return None
        name = later
    return name


def source_of(record: TraceRecord, name: str, at: int) -> Source | None:
    """A node with no position of its own has that of the node that it replaced, or else that of its caller."""
    program = _program(record, at)
    if source := program.instrs[name].source:
        return source
    earlier: str | Source | None = name
    for step in reversed(record.steps[:at]):
        if isinstance(earlier, str):
            earlier = _inheritance(step).get(earlier, earlier)
    if isinstance(earlier, str):
        earlier = position(record.initial.program, earlier)
    return earlier or position(program, name)


def _inheritance(step: StepRecord) -> Mapping[str, str | Source | None]:
    """For each node with no position that the step made or renamed: its source, or the earlier node to ask.

    It is kept so that asking for every node of a late snapshot does not build each earlier snapshot again and again.
    """
    if step not in _inheritances:
        before, after = step.before.program, step.after.program
        found: dict[str, str | Source | None] = {}
        for name, instr in after.instrs.items():
            if instr.source is None and before.instrs.get(name) is not instr:
                earlier = _earlier(step, name)
                found[name] = (before.instrs[earlier].source or earlier) if earlier else position(after, name)
        _inheritances[step] = {name: answer for name, answer in found.items() if answer != name}
    return _inheritances[step]


def position(program: Program, name: str) -> Source | None:
    """An instruction's source, or that of the nearest caller that has one."""
    seen = set()
    while name not in seen and program.instrs[name].source is None:
        seen.add(name)
        name = program.callers.get(program.body_of[name], [name])[0]
    return program.instrs[name].source


def from_source(record: TraceRecord, file: str, line: int, at: int) -> tuple[str, ...]:
    """What a line of Python has become at a snapshot, in program order. `file` may be the end of a path."""
    names = _at_line(record.initial.program, file, line)
    for step in record.steps[:at]:
        changes = step_diff(step)
        made = {new for old in names.intersection(changes.removed) for new in _made_for(step, old)}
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
    # A library function's ops have no position of their own. Those of a fusion have come from many lines.
    bodies = [body for instr in named if instr.op != "fusion" for body in instr.bodies]
    names = {instr.name for instr in named}
    for body in bodies:
        for instr in program.bodies[body].instrs:
            if instr.source is None and instr.name not in names and opcode(instr) not in ("parameter", "return"):
                names.add(instr.name)
                bodies.extend(instr.bodies)
    return names


def _rewrites(step: StepRecord) -> tuple[RewriteRecord, ...]:
    return step.rewrites or inferred(step)


def _remover(step: StepRecord, name: str) -> RewriteRecord | None:
    return next((rewrite for rewrite in _rewrites(step) if name in rewrite.removed), None)


def _replacement(step: StepRecord, name: str) -> str | None:
    """What took the place of the subgraph that a removed node was inside, if that is something new."""
    rewrite = _remover(step, name)
    if rewrite is None or opcode(step.before.program.instrs[name]) in ("constant", "parameter", "broadcast"):
        return None
    news = (step_diff(step).replaced.get(old) for old in rewrite.replaced)
    return next((new for new in news if new in step_diff(step).added), None)


def _made_for(step: StepRecord, name: str) -> list[str]:
    """What was built in place of a removed node, or the twin that it was merged with."""
    changes, rewrite = step_diff(step), _remover(step, name)
    if rewrite is None or opcode(step.before.program.instrs[name]) == "parameter":
        return []
    if rewrite.name.startswith("merge ") and rewrite.origin != "pattern":
        return [changes.replaced[name]] if name in changes.replaced else []
    made = [*rewrite.added, changes.replaced.get(name, "")]
    return [new for new in made if new in changes.added] if rewrite.replaced else []


def _heirs(step: StepRecord, name: str) -> tuple[str, ...]:
    changes = step_diff(step)
    main = changes.forward.of(name) or changes.replaced.get(name) or _replacement(step, name)
    copies = (new for new in changes.moved if changes.backward.of(new) == name)
    return tuple(dict.fromkeys((main, *copies))) if main else ()


def _lineage(record: TraceRecord, name: str, at: int) -> Iterator[tuple[int, str]]:
    """The node at each snapshot from `at` back to the one in which it first appeared."""
    yield at, name
    for index in reversed(range(at)):
        earlier = _earlier(record.steps[index], name)
        if earlier is None:
            return
        name = earlier
        yield index, name


def _earlier(step: StepRecord, name: str) -> str | None:
    return step_diff(step).backward.of(name) or _predecessors(step).get(name)


def _predecessors(step: StepRecord) -> Mapping[str, str | None]:
    """What each added node was made in place of: directly, or as a part of the replacement."""
    if step not in _made_in_place_of:
        changes, before, after = step_diff(step), step.before.program, step.after.program
        found: dict[str, str | None] = {}
        for rewrite in _rewrites(step):
            if old := next(iter(rewrite.replaced), None):
                # A pattern may have replaced what an earlier one made.
                found.update(dict.fromkeys(rewrite.added, old if old in before.instrs else found.get(old)))
        for name in changes.added:
            instr = after.instrs[name]
            if opcode(instr) in ("fusion", "call") and instr.bodies:
                found[name] = changes.backward.of(after.bodies[instr.bodies[0]].root)
            elif opcode(instr) == "parameter":
                found[name] = None
        _made_in_place_of[step] = found | {new: old for old, new in reversed(list(changes.replaced.items()))}
    return _made_in_place_of[step]


def _birth(step: StepRecord, name: str) -> str:
    rewrite = next((rewrite for rewrite in _rewrites(step) if name in rewrite.added), None)
    return f"made as {name}" + (f": {describe(rewrite)}" if rewrite else "")


def _happened(step: StepRecord, old: str, news: tuple[str, ...]) -> str:
    """What a step did to a node, or nothing if it at most renamed the node or handed it another operand."""
    changes = step_diff(step)
    if not news:
        rewrite = _remover(step, old)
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
    changes, after = step_diff(step), step.after.program
    if changes.forward.of(old):
        is_export = step.before.program.syntax != after.syntax
        return f"exported as {new}" if is_export else f"fused into {new}"
    if opcode(step.before.program.instrs[old]) == "call" and new in changes.moved:
        return f"inlined; its result is {new}"
    if new not in changes.added:
        return f"replaced by the existing {mention(after.instrs[new])}"
    if changes.replaced.get(old) != new and (rewrite := _remover(step, old)):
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
    verb = "inlined" if names[0] in step_diff(step).inlined else "copied" if is_copy else "moved"
    return f"{verb} into {listed(bodies)} as {listed(names)}"
