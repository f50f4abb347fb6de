"""What happened to a program: records of traces, steps, rewrites and refusals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.program import Program
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.prose import counted

EXPORT = "stablehlo-to-hlo"
CODEGEN = "codegen"

Progress = Callable[[int, int, str], None]
"""Told how many units of long work are done, out of how many, and what is being done. It may raise to stop it."""


@dataclass(frozen=True, eq=False)
class RewriteRecord:
    """One rewrite. `removed` names instructions of `before`; `added` and `changed` name instructions of `after`.

    XLA keeps no module between its rewrites, so theirs are the snapshots around the whole pass.
    """

    name: str
    before: Snapshot
    after: Snapshot
    removed: tuple[str, ...]
    added: tuple[str, ...]
    changed: tuple[str, ...] = ()
    """Instructions that stayed, but were edited, moved or given other operands."""
    replaced: Mapping[str, str] = field(default_factory=dict)
    """For each removed instruction whose users were handed another, the name of that one."""
    origin: Literal["pattern", "log", "inferred"] = "pattern"
    summary: str = ""
    """One line, such as `divide(x, 4) → multiply(x, 0.25)`; empty if it is to be worked out from the modules."""
    doc: str = ""
    code: str = ""
    """The pattern's docstring and its source."""


@dataclass(frozen=True)
class DeclineRecord:
    """A pattern looked at an instruction of the step's `after` and passed."""

    name: str
    node: str
    reason: str


@dataclass(frozen=True, eq=False)
class Compilation:
    """One run of XLA's pipeline, with what it takes to run it again."""

    start: Snapshot
    backend: str
    disable: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Failure:
    """A run of XLA's pipeline that ended in an abort or an error."""

    name: str
    """The pass that was running, or `codegen` if every pass had finished."""
    message: str
    compilation: Compilation


@dataclass(frozen=True, eq=False)
class StepRecord:
    """One pass. Its `before` is the very snapshot that is the previous step's `after`."""

    name: str
    before: Snapshot
    after: Snapshot
    origin: Literal["xla", "mlir", "patterns"]
    pipeline: tuple[str, ...] = ()
    """The pipelines around it, outermost first."""
    rewrites: tuple[RewriteRecord, ...] | None = None
    """None until they are gathered from XLA's log or inferred from the diff."""
    declined: tuple[DeclineRecord, ...] = ()
    compilation: Compilation | None = None
    """Set on the export and on XLA's passes when they ran here; None in a dump from elsewhere."""
    reference: bool = False
    """Whether this is a built-in lowering that itself defines how its ops run, so that replay cannot check it."""
    again: Callable[[Snapshot], StepRecord] | None = None
    """Applies the same pass to another program. None for XLA's passes, and for a step that was read from a file."""


@dataclass(frozen=True, eq=False)
class TraceRecord:
    name: str
    initial: Snapshot
    steps: tuple[StepRecord, ...] = ()
    backend: str = ""
    notes: tuple[str, ...] = ()
    """What the user should know of the input: that it is cut short, or is the largest module of several."""
    entries: tuple[str, ...] = ()
    entry: str = ""
    reopen: Callable[[str], TraceRecord] | None = None
    """Opens another of the input's `entries`."""
    call: TracedCall | None = None
    source_lines: Mapping[str, Mapping[int, str]] | None = None
    """The user's source by file and line, in a trace that was saved; None where it is read from this machine."""
    idle: tuple[tuple[int, str], ...] = ()
    """Each pass of the user's own patterns that rewrote nothing: how many steps came before it, and its name."""
    failure: Failure | None = None
    """Why the trace ends here, if XLA failed after its last step."""

    @property
    def outline(self) -> str:
        """`cpu · 14 passes changed it`. A pass that only declined is a step, but changed nothing."""
        count = sum(step.after is not step.before for step in self.steps)
        changed = f"{counted(count, 'pass')} changed it" if self.steps else ""
        return " · ".join(filter(None, (self.backend, changed)))

    @property
    def final(self) -> Snapshot:
        return self.steps[-1].after if self.steps else self.initial


def trace_of(program: Program) -> TraceRecord:
    """A trace with no steps."""
    return TraceRecord(program.name, Snapshot.of(program))
