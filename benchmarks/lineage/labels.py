"""Gives each op of a program a label in its `op_name`, which XLA hands on, and hides the labels from the matcher."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count, pairwise

from hlo_viz.ir.program import Body, Instr, Program
from hlo_viz.ir.records import StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot

_LABEL = re.compile(r"~(\d+)~/?")


def of(instr: Instr) -> set[str]:
    """Merged ops have their names joined by semicolons. Inlining puts the call's in front, so the last label counts."""
    return {found[-1] for part in instr.scope.split(";") if (found := _LABEL.findall(part))}


def labelled(program: Program) -> Program:
    """The label goes in front, since XLA names an op after the end of its `op_name`, and reuses those names."""
    numbers = count()

    def mark(instr: Instr) -> Instr:
        metadata = instr.metadata if instr.syntax == "mlir" else ""
        return instr._replace(scope=f"~{next(numbers)}~/{instr.scope}", metadata=metadata)

    return _Editor(mark).program(program)


def without_labels(record: TraceRecord) -> TraceRecord:
    """The trace as a user would have it."""
    return _Editor(lambda instr: instr._replace(scope=_LABEL.sub("", instr.scope))).trace(record)


def without_metadata(record: TraceRecord) -> TraceRecord:
    """The trace with no `op_name` and no source position."""
    return _Editor(lambda instr: instr._replace(scope="", source=None)).trace(record)


class _Editor:
    """Edits every instruction. Snapshots that shared an instruction or a body still share it afterwards."""

    def __init__(self, edit: Callable[[Instr], Instr]) -> None:
        self._edit = edit
        self._instrs: dict[int, tuple[Instr, Instr]] = {}
        self._bodies: dict[Body, Body] = {}

    def trace(self, record: TraceRecord) -> TraceRecord:
        originals = [record.initial, *(step.after for step in record.steps)]
        snapshots = [Snapshot.of(self.program(snapshot.program)) for snapshot in originals]
        pairs = zip(record.steps, pairwise(snapshots))
        return TraceRecord(record.name, snapshots[0], tuple(StepRecord(s.name, *pair, s.origin) for s, pair in pairs))

    def program(self, program: Program) -> Program:
        for body in program.bodies.values():
            if body not in self._bodies:
                self._bodies[body] = replace(body, instrs=tuple(map(self._instr, body.instrs)))
        return replace(program, bodies={name: self._bodies[body] for name, body in program.bodies.items()})

    def _instr(self, instr: Instr) -> Instr:
        if id(instr) not in self._instrs:
            self._instrs[id(instr)] = instr, self._edit(instr)
        return self._instrs[id(instr)][1]
