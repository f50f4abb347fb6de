"""Runs patterns to a fixed point, recording each rewrite and each refusal."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import cache, partial

from hlo_viz.errors import HloVizError, IllTyped, InvalidRewrite
from hlo_viz.formats.paths import Paths
from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Ref
from hlo_viz.ir.records import DeclineRecord, RewriteRecord, StepRecord, TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops.type_inference import is_proved_well_typed
from hlo_viz.rewrite.builder import Builder
from hlo_viz.rewrite.graph import WorkingGraph
from hlo_viz.rewrite.patterns import Decline, Pattern
from hlo_viz.rewrite.replacement import replacement
from hlo_viz.rewrite.watchdog import Overdue, Watchdog

# A rewrite may work on the result of an earlier one, as when a transpose sinks through a whole program. A pass is taken
# to be endless if such a chain outgrows the program by this much, or if it makes this many rewrites in all.
_SPARE_GENERATIONS = 10_000
_SPARE_REWRITES = 50_000
_REWRITES_PER_NODE = 20


def run_patterns(name: str, before: Snapshot, patterns: Sequence[Pattern], *, reference: bool = False) -> StepRecord:
    """Offers each op, in program order, to the first of `patterns` that will rewrite it, until none will.

    An error carries the record of the step up to the failure.
    """
    with closing(Watchdog()) as watchdog, no_cycle_collection():
        return _Driver(name, before, patterns, reference, watchdog).run()


class _Driver:
    def __init__(
        self, name: str, before: Snapshot, patterns: Sequence[Pattern], reference: bool, watchdog: Watchdog
    ) -> None:
        self._name = name
        self._before = self._now = before
        self._reference = reference
        self._watchdog = watchdog
        self._paths = Paths()
        self._patterns_for = cache(lambda op: [pattern for pattern in patterns if pattern.matches(op)])
        self._graph = WorkingGraph(before.program)
        self._size = len(self._graph.journal.instrs)
        self._rewrites: list[RewriteRecord] = []
        self._declined: list[DeclineRecord] = []
        self._generations: dict[str, int] = {}

    def run(self) -> StepRecord:
        # A pattern may look any distance up the graph, so only a sweep that changes nothing proves the fixed point.
        # That sweep's refusals are the ones that hold of the final program.
        done = -1
        while done < len(self._rewrites):
            done = len(self._rewrites)
            self._declined.clear()
            worklist = self._graph.in_order()[::-1]
            while worklist:
                worklist.extend(reversed(self._offer(worklist.pop())))
        return self._step()

    def _step(self) -> StepRecord:
        declined = tuple(refusal for refusal in self._declined if self._graph.journal.is_live(refusal.node))
        return StepRecord(
            self._name,
            self._before,
            self._now,
            "patterns",
            rewrites=tuple(self._rewrites),
            declined=declined,
            reference=self._reference,
        )

    def _offer(self, name: str) -> Sequence[str]:
        """Tries the patterns on one op, and returns the ops to try next."""
        graph = self._graph
        if not graph.journal.is_live(name) or graph.is_terminator(name):
            return ()
        op = graph.journal.instrs[name].op
        patterns = self._patterns_for(op)
        if graph.is_parameter(name):  # A parameter is never removed, so a pattern must ask for it by name.
            patterns = [pattern for pattern in patterns if op in pattern.ops and graph.is_used(name)]
        for pattern in patterns:
            builder = Builder(graph, name, trusted=pattern.is_built_in)
            outcome = self._try(pattern, builder)
            if isinstance(outcome, Decline):
                # Pictures wrap a reason, and an export cannot find a path that is split over lines.
                self._declined.append(DeclineRecord(pattern.name, name, self._paths.prose(outcome.reason)))
            elif outcome is not None:
                return self._commit(pattern, builder, outcome)
        return ()

    def _try(self, pattern: Pattern, builder: Builder) -> tuple[Ref, ...] | Decline | None:
        op = Node(builder, builder.matched)
        try:
            with nullcontext() if pattern.is_built_in else self._watchdog.limit(pattern.timeout):
                outcome = pattern(op, builder)
            if outcome is None or isinstance(outcome, Decline):
                return outcome
            return replacement(builder, outcome)
        except Decline as decline:
            return decline
        except Overdue as error:
            advice = "Look for an endless loop, or give @hv.pattern a longer timeout="
            detail = f"it was interrupted after {pattern.timeout:g} s{_line(pattern, error)}. {advice}"
            raise self._failure(pattern, op.name, "never stops", detail) from None
        except Exception as error:
            if pattern.is_built_in:
                return self._diagnose(pattern, builder, error)
            detail = f"{error}{_line(pattern, error)}"
            if isinstance(error, AttributeError) and error.obj is builder:
                detail += f". Ops are built through their dialect, as in b.{op.dialect}.NAME"
            raise self._failure(pattern, op.name, _what_happened(error), detail) from error

    def _diagnose(self, pattern: Pattern, builder: Builder, error: Exception) -> Decline:
        """Works out whether a built-in pattern failed because of the op that it matched, or through its own fault.

        An op that is ill-typed is declined. Every other failure raises.
        """
        op = Node(builder, builder.matched)
        # These come from the pattern's own checks of the op, and from reading the op's attributes.
        malformed = error if isinstance(error, HloVizError) and not isinstance(error, InvalidRewrite) else None
        try:
            is_ours = not malformed and is_proved_well_typed(op, [builder.signature(name) for name in op.instr.bodies])
        except HloVizError as rejection:
            is_ours, malformed = False, rejection
        if malformed:
            if isinstance(error, IllTyped):
                return Decline(f"its operands, attributes and result type do not fit together: {malformed}")
            detail = f"{malformed}. Check that the op has all its operands and attributes"
            raise self._failure(pattern, op.name, "found a malformed op", detail) from error
        if is_ours:
            verdict = "The op is well typed, so this is a fault in hlo_viz's own pattern, not in the module"
        else:
            verdict = "hlo_viz cannot check this op in full, so either the op is malformed or the pattern is at fault"
            if isinstance(error, IllTyped):
                return Decline(f"its replacement would be ill-typed: {error}. {verdict}")
        detail = f"{error}{_line(pattern, error)}. {verdict}"
        raise self._failure(pattern, op.name, _what_happened(error), detail) from error

    def _commit(self, pattern: Pattern, builder: Builder, values: tuple[Ref, ...]) -> Sequence[str]:
        name = builder.matched.name
        generation = self._generations.get(name, 0) + 1
        most_rewrites = _SPARE_REWRITES + _REWRITES_PER_NODE * self._size
        if generation > _SPARE_GENERATIONS + self._size or len(self._rewrites) >= most_rewrites:
            others = {rewrite.name for rewrite in self._rewrites[-20:]} - {pattern.name}
            together = f" (in turn with {', '.join(sorted(others))})" if others else ""
            detail = (
                f"after {len(self._rewrites):,} rewrites it still matches what it built{together}. "
                "Return None or a Decline for an op that is already as you want it"
            )
            raise self._failure(pattern, name, "never stops", detail)
        journal = self._graph.journal
        edit = self._graph.replace(name, values, builder.instrs, builder.bodies)
        after = Snapshot(partial(journal.program, journal.version))
        survives = journal.is_live(name)
        successor = next((value.name for value in values if journal.is_live(value.name)), None)
        self._rewrites.append(
            RewriteRecord(
                pattern.name,
                self._now,
                after,
                edit.removed,
                edit.added,
                edit.changed,
                replaced={name: successor} if successor and not survives else {},
                doc=pattern.doc,
                code=pattern.code,
            )
        )
        self._now = after
        again = (*edit.added, name) if survives else edit.added
        self._generations.update(dict.fromkeys(again, generation))
        return again

    def _failure(self, pattern: Pattern, name: str, what: str, detail: str) -> HloVizError:
        instr = self._graph.instr(name)
        where = f"{instr.op}, {instr.source}" if instr.source else instr.op
        record = TraceRecord(self._graph.journal.start.name, self._before, (self._step(),))
        return HloVizError(f"pattern {pattern.name} {what} on node {name} ({where}): {detail}", record=record)


def _what_happened(error: Exception) -> str:
    return "built ill-typed IR" if isinstance(error, IllTyped) else f"raised {type(error).__name__}"


def _line(pattern: Pattern, error: BaseException) -> str:
    """Quotes the line of the pattern that raised the error. It is empty if the pattern had already returned."""
    code = getattr(inspect.unwrap(pattern.function), "__code__", None)
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code is code]
    texts = [summary.line for summary in traceback.StackSummary.extract(iter(frames)) if summary.line]
    return f", at `{texts[-1]}`" if texts else ""
