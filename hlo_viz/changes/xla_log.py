"""Reads what each pass replaced, fused and removed from XLA's verbose log, and groups a step's diff by that."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from hlo_viz.changes.grouping import ChangeGroup, Grouper
from hlo_viz.errors import HloVizError
from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.records import Compilation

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


def runs_of(compilation: Compilation, call: TracedCall | None) -> list[PassRun]:
    """The log of a compilation. The first call compiles again, with logging turned on."""
    from hlo_viz.xla.capture.pipeline import rewrite_log

    if "log" not in compilation.cache:
        try:
            compilation.cache["log"] = read(rewrite_log(compilation, call))
        except HloVizError:  # A compile that failed midway has steps but no log.
            compilation.cache["log"] = []
    return compilation.cache["log"]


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
    """The run of a pass that removed these instructions. XLA never reuses a name, so they identify the run."""
    scores = [
        (len(gone.intersection([*run.removed, *(each.old for each in run.replacements)])), run)
        for run in runs
        if _letters(run.name) == _letters(name)
    ]
    score, run = max(scores, key=lambda scored: scored[0], default=(0, None))
    return run if score else None


def _letters(name: str) -> str:
    """A pass's name without its punctuation, which the names of dump files replace with underscores."""
    return re.sub(r"[\W_]", "", name)


def group_by_log(grouper: Grouper, run: PassRun) -> list[ChangeGroup]:
    """The groups that the log confirms, in the order in which they happened, and then the inferred ones."""
    times = _LogGrouper(grouper, run).group()
    groups = grouper.finish()
    made = {each.new: time for time, each in reversed(list(enumerate(run.replacements)))}
    unmade = {each.old: time for time, each in enumerate(run.replacements)}
    evidence = {
        "fuse": {**dict.fromkeys(run.fusions, len(run.replacements)), **made},
        "edit": made | unmade,  # Some passes give the old name to what they made.
        "inline": unmade,
    }
    removals = {name: time for time, name in enumerate(run.removed, len(run.replacements))}
    for group in groups:
        is_removal = group.kind in ("remove", "merge") and grouper.diff.rewired.issuperset(group.later)
        if group.head in evidence.get(group.kind, ()):
            times.setdefault(group, evidence[group.kind][group.head])
        elif is_removal and all(name in removals for name in group.earlier):
            times.setdefault(group, removals[group.head])
        group.logged = group in times
    return sorted(groups, key=lambda group: (not group.logged, times.get(group, 0)))


class _LogGrouper:
    """Makes a group of each chain of logged replacements.

    If a pass makes an instruction and then rewrites it, the instruction is in neither snapshot. The two replacements
    can then only be shown as one.
    """

    def __init__(self, grouper: Grouper, run: PassRun) -> None:
        self.grouper, self.replacements = grouper, run.replacements
        self.before, self.after = grouper.earlier.program, grouper.later.program
        self._final: dict[str, str] = {}
        self._chains: dict[str, list[LoggedReplacement]] = {}

    def group(self) -> dict[ChangeGroup, int]:
        grouper = self.grouper
        times: dict[ChangeGroup, int] = {}
        chains = self._link()
        grouper.earlier.reserved.update(each.old for each in self.replacements)
        grouper.later.reserved.update(grouper.added.intersection(self._final.values()))
        for time, chain in chains:
            olds = [each.old for each in chain if each.old in grouper.earlier.free]
            if not olds:
                continue
            new = self._final.get(olds[0])
            group = grouper.later.owner.get(new or "") if new in grouper.added else None
            group = group or grouper.start(grouper.kind_of(olds[0], new), olds[0], is_early=True)
            for old in olds:
                grouper.take_replacement(group, old, self._final.get(old))
                if old in self._final:
                    group.replaced[old] = self._final[old]
            if group.kind in ("replace", "merge"):
                times.setdefault(group, time)
        grouper.earlier.reserved.clear()
        grouper.later.reserved.clear()
        return times

    def _link(self) -> list[tuple[int, list[LoggedReplacement]]]:
        """Each chain, after the position in the log at which it ends. A chain lists its last replacement first."""
        chains: list[tuple[int, list[LoggedReplacement]]] = []
        for time, each in reversed(list(enumerate(self.replacements))):
            new = self._final.get(each.new) or each.new or self.grouper.diff.replaced.get(each.old, "")
            if new in self.after.instrs:
                self._final[each.old] = new
            chain = self._continuation(each)
            if chain is None:
                chain = []
                chains.append((time, chain))
            chain.append(each)
            for name in (*each.removed, each.old):
                self._chains.setdefault(name, chain)
        return chains[::-1]

    def _continuation(self, each: LoggedReplacement) -> list[LoggedReplacement] | None:
        """The chain of the later replacement that consumed what this one made."""
        if each.new:
            return None if each.new in self.before.instrs else self._chains.get(each.new)
        users = () if each.old in self._final else self.before.users.get(each.old, ())
        return next((self._chains[user] for user in users if user in self._chains), None)
