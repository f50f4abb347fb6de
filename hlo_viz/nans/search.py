"""Uses XLA's own runs to find whether there is a NaN and which snapshot first makes it, and traces it there."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hlo_viz.changes.history import source_of
from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Interpreter, rounded
from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import CODEGEN, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.nans.codegen import origin_in_code
from hlo_viz.nans.finding import Finding, OriginRecord, index_of
from hlo_viz.nans.origins import Tracer, by_xla
from hlo_viz.nans.sums import WithXlaSums
from hlo_viz.verify import sample_arguments
from hlo_viz.verify.search import bisect_positions
from hlo_viz.xla import execute
from hlo_viz.xla.prepare.stages import runnable

Masks = dict[int, np.ndarray]
"""For each output that has a NaN, a mask of its NaN elements."""

MADE_UP = "No arguments were given, so these ones were made up."
_RESULT_NAME = re.compile(r'jax\.result_info = "([^"]*)"')


def first_nan(
    record: TraceRecord, args: Sequence[Any], kwargs: Mapping[str, Any], timeout: float = execute.TIMEOUT
) -> Finding | None:
    """Finds the origin of a NaN. Returns None if neither the program as written nor the end of the trace gives one."""
    call, notes = record.call, []
    if not (args or kwargs):
        args = Flat(sample_arguments(record))
        notes += [MADE_UP] if args and not (call and call.arguments is not None) else []
    arguments = execute.bind(runnable(record.initial.program, call), args, call, kwargs)
    search = _NanSearch(record, arguments, timeout)
    written = search.as_written(0)
    try:
        last = search.at_the_end(written)
    except HloVizError as error:
        if not written:
            raise
        last = written
        notes.append(f"Only the program as written was checked, as the end of the trace could not run: {error}")
    if not (written or last):
        return None
    wanted = _common(written, last) or last or written
    output, mask = next(iter(wanted.items()))
    finding = Finding(record, arguments, output, index_of(mask.argmax(), mask.shape), notes=tuple(notes))
    if last and not _common(written, last):
        finding = search.blame(finding, last)
    else:
        finding = search.trace(replace(finding, is_compiled_away=not last), wanted)
    return replace(finding, output_name=_output_name(record.initial.program, finding.output))


def _nans(outputs: Sequence[np.ndarray]) -> Masks:
    return {i: np.asarray(mask) for i, array in enumerate(outputs) if (mask := array != array).any()}


def _common(these: Masks, those: Masks) -> Masks:
    """The elements that are NaN on both sides. If a pass changed an output's shape, any NaN in that output counts."""
    both = {i: mask & those[i] if mask.shape == those[i].shape else mask for i, mask in these.items() if i in those}
    return {i: np.asarray(mask) for i, mask in both.items() if mask.any()}


def _output_name(program: Program, output: int) -> str:
    names = _RESULT_NAME.findall(program.main.attrs.get("res_attrs", ""))
    return names[output] if len(names) == len(program.main.outputs) > output else ""


class _NanSearch:
    def __init__(self, record: TraceRecord, arguments: Flat, timeout: float) -> None:
        self.record, self.arguments, self.timeout = record, arguments, timeout
        self.snapshots = record.snapshots
        self.compilation = record.steps[-1].compilation if execute.ends_compile(record) else None

    def as_written(self, position: int) -> Masks:
        program = self.snapshots[position].program
        return _nans(execute.run(program, self.arguments, call=self.record.call, timeout=self.timeout))

    def at_the_end(self, written: Masks) -> Masks:
        if self.compilation:
            return _nans(
                execute.run_executable(self.compilation, self.arguments, call=self.record.call, timeout=self.timeout)
            )
        return self.as_written(len(self.record.steps)) if self.record.steps else written

    def blame(self, finding: Finding, last: Masks) -> Finding:
        """Bisects for the step after which the NaN appears. The executable comes after the last snapshot."""
        steps = self.record.steps
        end = len(steps) + bool(self.compilation)
        nans = {end: last}

        def has_nan(position: int) -> bool | None:
            try:
                nans[position] = _common(self.as_written(position), last)
            except HloVizError:
                return None
            return bool(nans[position])

        clean, faulty = bisect_positions(0, end, has_nan)
        if skipped := ", ".join(step.name for step in steps[clean : faulty - 1]):
            note = f"The modules after {skipped} could not run, so the NaN may appear as early as that."
            finding = replace(finding, notes=(*finding.notes, note))
        if faulty <= len(steps):
            return self.trace(
                replace(finding, position=faulty, culprit=steps[faulty - 1].name, step=faulty - 1), nans[faulty]
            )
        finding = replace(finding, position=len(steps), culprit=CODEGEN)
        try:
            nan = origin_in_code(finding.snapshot.program, self.arguments, self.record.call, self.timeout)
        except HloVizError as error:
            return replace(finding, untraced=str(error))
        untraced = "" if nan else "no one op makes it once the values around it are returned too"
        return replace(finding, nan=self._with_source(nan, finding.position), untraced=untraced)

    def trace(self, finding: Finding, wanted: Masks) -> Finding:
        """Traces the finding's snapshot, or else the first one after it that can run op by op."""
        reason = ""
        for position in range(finding.position, len(self.snapshots)):
            try:
                interpreter = Interpreter(
                    self.snapshots[position].program, self.arguments, self.record.call, self.timeout
                )
            except HloVizError as error:
                reason = reason or str(error)
                continue
            try:
                return self._traced(replace(finding, position=position), interpreter, wanted)
            except HloVizError as error:
                return replace(finding, untraced=str(error))
        return replace(finding, untraced=reason)

    def _traced(self, finding: Finding, interpreter: Interpreter, wanted: Masks) -> Finding:
        # If both the program as written and the executable give the NaN, the user met the executable's.
        is_compiled = bool(self.compilation) and not (finding.culprit or finding.is_compiled_away)
        for evaluate, compiles in [(rounded, True)] * is_compiled + [(rounded, False), (by_xla, False)]:
            tracer = Tracer(interpreter, WithXlaSums(evaluate, is_compiled=compiles), wanted)
            if traced := tracer.trace():
                break
        else:
            return replace(finding, untraced="running the ops one at a time does not give it, even with XLA's kernels")
        nan, infinity = traced.nan, traced.infinity
        instrs = finding.snapshot.program.instrs
        origins = (each.instr for each in (nan, infinity) if each)
        if all(instr.name in instrs and instrs[instr.name].op == instr.op for instr in origins):
            nan = self._with_source(nan, finding.position) or nan
            infinity = self._with_source(infinity, finding.position)
        else:  # The op exists only once the module has been lowered to run.
            record = replace(self.record, initial=Snapshot.of(tracer.program), steps=(), reopen=None)
            finding = replace(finding, record=record, position=0)
        look = partial(tracer.look, nan=nan, infinity=infinity)
        return replace(finding, output=traced.output, element=traced.element, nan=nan, infinity=infinity, look=look)

    def _with_source(self, origin: OriginRecord | None, position: int) -> OriginRecord | None:
        """Fills in a missing source position from the op that a pass replaced with this one."""
        if origin is None or origin.source or origin.cause == "argument":
            return origin
        return replace(origin, source=source_of(self.record, origin.instr.name, position))
