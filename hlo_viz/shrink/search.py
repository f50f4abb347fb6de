"""Tries smaller and smaller programs, and keeps each one that still has the fault."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from heapq import nlargest
from itertools import chain, product

from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir, text
from hlo_viz.ir.program import Instr
from hlo_viz.ir.records import Progress
from hlo_viz.ops import opcode
from hlo_viz.shrink import axes, control_flow
from hlo_viz.shrink.fault import Fault, gap
from hlo_viz.shrink.specimen import Specimen
from hlo_viz.shrink.suspects import Hint, around
from hlo_viz.verify import Verdict
from hlo_viz.xla.devices import devices_of

CANDIDATES = 200
"""How many programs to try at most. Each costs a compile, and one that may have the fault a verification."""

_RADII = (1, 2, 4, 8)
_TURNS_TRIED = 3


class _OutOfCandidates(Exception):
    pass


def shrink(fault: Fault, *, candidates: int = CANDIDATES, progress: Progress | None = None) -> Verdict:
    """The verdict on the smallest program found with the same culprit."""
    fault.require_rerun()
    for start in fault.starts:
        search = _Shrinker(fault, start, candidates, progress)
        if verdict := search.run():
            return verdict
    raise fault.not_reproduced(search.error)


class _Shrinker:
    def __init__(self, fault: Fault, start: int, candidates: int, progress: Progress | None) -> None:
        self.fault, self.candidates, self.progress = fault, candidates, progress
        self.specimen = fault.specimen(start)
        self.verdict: Verdict | None = None
        """The verdict on `specimen`, once one is known to have the fault."""
        self.error: HloVizError | None = None
        self._hint = Hint.of(fault.verdict, start)
        self._every = False
        self._seen: set[bytes] = set()

    def run(self) -> Verdict | None:
        with suppress(_OutOfCandidates):
            if devices_of(self.specimen.program).count > 1:
                self._try(self.specimen.on_one_device)
            self._cut_around_suspects()
        # The whole program costs the most to verify, so it is tried only if no part of it has the fault.
        if self.verdict is None:
            self._try_whole()
        before = None
        with suppress(_OutOfCandidates):
            while self.verdict and before is not self.specimen:
                before = self.specimen
                self._keep_failing_output()
                self._open_control_flow()
                self._cut_around_suspects()
                self._remove_ops()
                self._shorten_axes()
        return self.verdict

    def _try_whole(self) -> None:
        try:
            if record := self.fault.rerun(self.specimen):
                self.verdict = self.fault.verdict_on(record, self.specimen.arguments)
                if self.verdict is None:  # A fault that a later pass undoes shows only if every step is run.
                    self.verdict = self.fault.verdict_on(record, self.specimen.arguments, every=True)
                    self._every = True
        except HloVizError as error:
            self.error = error

    def _try(self, make: Callable[[], Specimen]) -> bool:
        """Continues the search from the specimen that `make` gives, if that has the fault. Returns whether it does."""
        try:
            candidate = make()
            key = _fingerprint(candidate)
            if key in self._seen:
                return False
            if len(self._seen) >= self.candidates:
                raise _OutOfCandidates
            if self.progress:
                size = len(self.specimen.program.instrs)
                self.progress(len(self._seen), self.candidates, f"shrinking: {size:,} nodes so far")
            self._seen.add(key)
            if self.fault.is_failure and candidate.program.syntax == "mlir":
                mlir.verify(candidate.program)  # An ill-typed candidate would fail too, but that is not XLA's fault.
            record = self.fault.rerun(candidate)
            verdict = record and self.fault.verdict_on(record, candidate.arguments, every=self._every)
        except HloVizError:
            return False
        if verdict:
            self.specimen, self.verdict, self._hint = candidate, verdict, Hint.of(verdict, 0)
        return verdict is not None

    def _keep_failing_output(self) -> None:
        """Keeps only the failing output. If there is none, or the fault needs others too, it drops half at a time."""
        mismatch = self.verdict.mismatch if self.verdict else None
        failing = self.specimen.output_at(mismatch.output) if mismatch else None
        if len(self.specimen.outputs) > 1 and failing:
            self._try(partial(self.specimen.with_outputs, [failing]))
        while (half := len(outputs := self.specimen.outputs) // 2) and any(
            self._try(partial(self.specimen.with_outputs, part)) for part in (outputs[:half], outputs[half:])
        ):
            pass

    def _cut_around_suspects(self) -> None:
        """Repeatedly cuts down to the suspect ops: first to the body of their loop, and then to the ops near them."""
        while self._enter_loop(self._hint.suspects) or self._keep_near_suspects():
            self._keep_failing_output()

    def _keep_near_suspects(self) -> bool:
        whole = opened = control_flow.inlined(self.specimen)
        with suppress(HloVizError):
            for name in next(iter(self._hint.suspects(whole)), ()):
                if name in opened.ops and opcode(instr := opened.program.instr(name)) == "conditional":
                    opened = control_flow.branch_taken(opened, instr, self.fault.evaluate)
        for each in dict.fromkeys((opened, whole)):
            for suspects, radius in product(self._hint.suspects(each), _RADII):
                kept = around(each, suspects, radius)
                if len(kept) < len(each.ops) and self._try(partial(each.keeping, kept, self.fault.evaluate)):
                    return True
        return False

    def _open_control_flow(self) -> None:
        """Tries to inline every remaining loop, branch and call, whether or not it is a suspect."""
        if (flat := control_flow.inlined(self.specimen)) is not self.specimen:
            self._try(lambda: flat)
        branches = (instr for instr in self.specimen.instrs if opcode(instr) == "conditional")
        taken = [partial(control_flow.branch_taken, self.specimen, instr, self.fault.evaluate) for instr in branches]
        if any(map(self._try, taken)) or self._enter_loop(lambda specimen: [specimen.ops]):
            self._keep_failing_output()

    def _enter_loop(self, among: Callable[[Specimen], list[list[str]]]) -> bool:
        whole = control_flow.inlined(self.specimen)
        loops = (i for i in map(whole.program.instr, next(iter(among(whole)), ())) if opcode(i) == "while")
        turns = (turn for loop in loops for turn in self._worst_turns(whole, loop))
        return any(self._try(partial(turn.with_outputs, turn.outputs)) for turn in turns)

    def _worst_turns(self, specimen: Specimen, loop: Instr) -> list[Specimen]:
        """The iterations in which the culprit changes the body's results most. The body is compiled only once."""
        with suppress(HloVizError):
            turns = control_flow.turns(specimen, loop, self.fault.evaluate)
            first = next(turns)
            if self.fault.is_failure:
                return [first]
            if record := self.fault.rerun(first):
                every = chain([first], turns)
                return nlargest(
                    _TURNS_TRIED, every, key=lambda turn: gap(*self.fault.outputs_at_ends(record, turn.arguments))
                )
        return []

    def _remove_ops(self) -> None:
        """Removes runs of ops, from halves down to single ones, and then each computed literal."""
        size = len(self.specimen.ops)
        while size > 1:
            size, ops = (min(size, len(self.specimen.ops)) + 1) // 2, self.specimen.ops
            for start in reversed(range(0, len(ops), size)):
                kept = set(self.specimen.ops).difference(ops[start : start + size])
                if len(kept) < len(self.specimen.ops) and self._try(self._keeping(kept)):
                    self._keep_failing_output()
        for name in [i.name for i in reversed(self.specimen.instrs) if i.name in self.specimen.literals and i.operands]:
            if name in self.specimen.literals:
                self._try(self._keeping(set(self.specimen.ops), name))

    def _keeping(self, ops: set[str], *literals: str) -> Callable[[], Specimen]:
        return partial(self.specimen.keeping, ops, self.fault.evaluate, literals=literals)

    def _shorten_axes(self) -> None:
        """Tries to cut all axes down to the failing element at once, and otherwise shortens one group at a time."""
        groups, places = axes.groups(self.specimen.program), self._failing_element()
        if len(groups) > 1 and self._narrow({group: _candidate_ranges(group, places)[0] for group in groups}):
            return
        for member in [min(group) for group in groups]:
            while group := next((g for g in axes.groups(self.specimen.program) if _has(g, member)), None):
                if not any(self._narrow({group: kept}) for kept in _candidate_ranges(group, self._failing_element())):
                    break

    def _narrow(self, ranges: axes.Ranges) -> bool:
        return self._try(partial(axes.narrowed, self.specimen, ranges))

    def _failing_element(self) -> dict[axes.Axis, int]:
        """Where the element that differs most clearly lies, on each axis of its output."""
        mismatch = self.verdict.mismatch if self.verdict else None
        failing = self.specimen.output_at(mismatch.output) if mismatch else None
        if mismatch is None or failing is None or mismatch.output >= min(len(mismatch.before), len(mismatch.after)):
            return {}
        before = mismatch.before[mismatch.output]
        if not before.size or (index := mismatch.difference.index) is None:
            return {}
        arrays = [array for array in axes.axes_of(self.specimen.program, failing) if len(array) == before.ndim]
        return {axis: int(place) for array in arrays for axis, place in zip(array, index)}


def _candidate_ranges(group: axes.Group, places: dict[axes.Axis, int]) -> list[range]:
    """What to try keeping of a group's axes: one element, two, either half, and three quarters."""
    length = axes.length(group)
    place = next((min(place, length - 1) for axis, place in places.items() if axis in group), None)
    found = []
    for size in (1, 2, (length + 1) // 2, length * 3 // 4):
        ends = [0, length - size] if 2 * size >= length else [0]
        starts = ends if place is None else [max(place + 1 - size, 0)]
        found += [range(start, start + size) for start in starts if 0 < size < length]
    return list(dict.fromkeys(found))


def _has(group: axes.Group, member: axes.Axis) -> bool:
    return any(axis._replace(size=member.size) == member for axis in group)


def _fingerprint(specimen: Specimen) -> bytes:
    digest = hashlib.sha256(text.write(specimen.program).encode(errors="replace"))
    for array in specimen.arguments:
        digest.update(array.tobytes())
    return digest.digest()
