"""What verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hlo_viz.ir.call import Flat
from hlo_viz.ir.program import Source
from hlo_viz.ir.records import TraceRecord
from hlo_viz.verify.comparison import Tolerance
from hlo_viz.verify.replays import Mismatch

Outcome = Literal["same", "rounding", "changed", "inconclusive"]
Mark = Literal["same", "rounding", "differs", "unchecked", "reference", "skipped"]
"""A step is `skipped` if it was not run alone, because a comparison across a wider range of steps covered it."""


class Culprit(NamedTuple):
    name: str
    step: int | None
    """None for code generation, which comes after the last step, and for a pass that failed."""


class Unchecked(NamedTuple):
    name: str
    reason: str


class Amplifier(NamedTuple):
    """The op at which a rounding grows into the difference."""

    position: int
    """How many steps come before the snapshot that has it."""
    node: str
    mention: str
    source: Source | None


@dataclass(frozen=True, eq=False)
class Verdict:
    record: TraceRecord
    """The trace that was verified. It is the one that was given, unless that had no steps and so was compiled."""
    outcome: Outcome
    sentence: str
    marks: tuple[Mark, ...]
    unchecked: tuple[Unchecked, ...]
    arguments: Flat
    """The input that failed, or else the first that was tried."""
    tolerance: Tolerance = field(default_factory=Tolerance)
    culprit: Culprit | None = None
    mismatch: Mismatch | None = None
    node: str | None = None
    """The first node of the culprit's `after` whose value differs."""
    rewrite: int | None = None
    """An index into the culprit's rewrites."""
    source: Source | None = None
    amplifier: Amplifier | None = None
    is_made_up: bool = False
    every: bool = False
    """Whether the inputs were made up, and whether every step was asked for. Verifying again needs both."""

    @property
    def ok(self) -> bool:
        return self.outcome == "same"
