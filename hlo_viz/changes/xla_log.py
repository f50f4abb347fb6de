"""Reads what XLA's verbose log says that each run of a pass replaced, fused and removed."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_NAME = r"%?([\w.-]+)"
_PASS = re.compile(r" *HLO pass ([^:].*)")
_REMOVING = re.compile(rf"Removing instruction (?:0x\w+ )?{_NAME} from computation")
_FUSING = re.compile(rf"Fusing {_NAME} = .* into {_NAME} = ")
_REPLACEMENTS = (
    re.compile(rf"transformed {_NAME} = .* to {_NAME} = "),
    re.compile(rf"Replaced {_NAME} with {_NAME}"),
    re.compile(rf"Constant folded: {_NAME} = ()"),
)


@dataclass(frozen=True)
class LoggedReplacement:
    old: str
    new: str
    """Empty where the log does not name it, as for a folded constant."""
    removed: list[str] = field(default_factory=list)
    """What was removed after this replacement and before the next."""


@dataclass(frozen=True)
class PassRun:
    name: str
    replacements: list[LoggedReplacement] = field(default_factory=list)
    fusions: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def read(log: str) -> list[PassRun]:
    """The runs that removed or replaced something, in order."""
    runs = [PassRun("")]
    for line in log.splitlines():
        message, run = line.partition("] ")[2], runs[-1]
        if found := _REMOVING.match(message):
            run.removed.append(found[1])
            if run.replacements:
                run.replacements[-1].removed.append(found[1])
        elif found := _PASS.match(message):
            runs.append(PassRun(found[1].strip()))
        elif found := _FUSING.match(message):
            run.fusions.append(found[2])
        elif found := next(filter(None, (pattern.match(message) for pattern in _REPLACEMENTS)), None):
            run.replacements.append(LoggedReplacement(found[1], found[2]))
    return [run for run in runs if run.removed or run.replacements]


def run_of(runs: list[PassRun], name: str, gone: set[str]) -> PassRun | None:
    """The run of a pass that removed these instructions. XLA never gives a name out twice, so order is not needed."""
    scores = [
        (len(gone.intersection([*run.removed, *(each.old for each in run.replacements)])), run)
        for run in runs
        if _letters(run.name) == _letters(name)
    ]
    score, run = max(scores, key=lambda scored: scored[0], default=(0, None))
    return run if score else None


def _letters(name: str) -> str:
    """A dump's file names have underscores for a pass's spaces and slashes."""
    return re.sub(r"[\W_]", "", name)
