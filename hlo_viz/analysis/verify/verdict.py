"""What verification found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import TraceRecord

CODEGEN = "codegen"

Mark = Literal["same", "differs", "unchecked", "reference", "skipped"]
"""`skipped` is a step that was not run alone, because the snapshots further out on either side settled it."""


class Culprit(NamedTuple):
    name: str
    step: int | None
    """None for code generation, which comes after the last step."""


class Unchecked(NamedTuple):
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Verdict:
    record: TraceRecord
    """The trace that was verified. It is the one that was given, unless that had no steps and so was compiled."""
    sentence: str
    marks: tuple[Mark, ...]
    unchecked: tuple[Unchecked, ...]
    arguments: Flat
    """The input that failed, or else the first that was tried."""
    culprit: Culprit | None = None
    node: str | None = None
    """The first node of the culprit's `after` whose value differs."""
    rewrite: int | None = None
    """An index into the culprit's rewrites."""
    source: Source | None = None

    @property
    def ok(self) -> bool:
        return self.culprit is None and not self.unchecked
