"""Groups a step's diff by the rewrites that XLA logged. What the log leaves unexplained stays inferred."""

from __future__ import annotations

from hlo_viz.changes.grouping import ChangeGroup, Grouper
from hlo_viz.changes.xla_log import LoggedReplacement, PassRun


def group_by_log(grouper: Grouper, run: PassRun) -> list[ChangeGroup]:
    """The logged groups in the order that they happened, then the others."""
    grouper.group_calls()
    times = _Replayer(grouper, run).group()
    groups = grouper.finish()
    made = {each.new: time for time, each in reversed(list(enumerate(run.replacements)))}
    unmade = {each.old: time for time, each in enumerate(run.replacements)}
    evidence = {
        "fuse": {**dict.fromkeys(run.fusions, len(run.replacements)), **made},
        "edit": made | unmade,  # Some passes hand the old name on to what they made.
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


class _Replayer:
    """An instruction that a pass made and then rewrote is in neither snapshot, so those rewrites become one."""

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
        """Each chain, last rewrite first, with the time at which it ended."""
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
        """The later rewrite that used up what this one made."""
        if each.new:
            return None if each.new in self.before.instrs else self._chains.get(each.new)
        users = () if each.old in self._final else self.before.users.get(each.old, ())
        return next((self._chains[user] for user in users if user in self._chains), None)
