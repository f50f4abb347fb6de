"""Arranges groups in the order of the data flow, and joins neighbours until they are few enough to draw.

Only neighbours in that order are ever joined, so a joined group makes no cycle that its members did not.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hlo_viz.draw.select.groups.order import FlowOrder

BACKWARD = " (backward)"
_DIGITS = re.compile(r"\d+")
_LONGEST_PERIOD = 16


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    names: Sequence[str]
    depth: int | None = 0
    """How many levels of name scope its nodes are known to share. It is None once scopes cannot tell them apart."""
    members: tuple[Group, ...] = ()
    """The repeated layers of a stack, or the neighbours that were joined into one card."""
    repeats: int = 0
    """How many layers it stacks."""
    pattern: str = ""
    """What it has in common with the layers that it may be stacked with, such as `layer*`."""
    is_unscoped: bool = False
    """Whether it holds nodes that are in none of its siblings' scopes."""
    inferred_from: str = ""
    """What it was inferred from, if the program does not name it."""

    @property
    def stacked(self) -> bool:
        return self.repeats > 0


def pattern_of(label: str) -> str:
    return _DIGITS.sub("*", label)


def in_flow_order(order: FlowOrder, groups: Sequence[Group], names: Sequence[str]) -> list[Group]:
    """Sorts the groups, and makes groups before, between and after them from the rest of `names`."""
    home = {name: i for i, group in enumerate(groups) for name in group.names}
    ranked = _sorted(order, groups, _feeders(order, groups, home, names))
    rank = {i: place for place, i in enumerate(ranked)}
    # A loose node comes after the last group that it depends on, or at the end if no group depends on it.
    stages = {name: rank[i] for name, i in home.items()}
    rest, sources, constants = [name for name in names if name not in home], order.sources, order.constants
    for name in rest:
        stages[name] = max([stages.get(source, -1) for source in sources[name] if source not in constants] or [-1])
    needed = {source for name in home for source in sources[name]}
    for name in reversed(rest):
        if name in needed:
            needed.update(sources[name])
    loose: dict[int, list[str]] = defaultdict(list)
    for name in rest:
        leader = order.leaders.get(name, name)
        loose[stages.get(leader, -1) if leader in needed else len(groups)].append(name)

    def loose_at(stage: int, label: str) -> list[Group]:
        return [Group(label, loose[stage], None, is_unscoped=True)] if stage in loose else []

    result = loose_at(-1, "first ops")
    for place, i in enumerate(ranked):
        result += [groups[i], *loose_at(place, f"ops after {groups[i].label}")]
    return result + loose_at(len(groups), "last ops")


def _feeders(order: FlowOrder, groups: Sequence[Group], home: Mapping[str, int], names: Sequence[str]) -> list[int]:
    """For each group, the groups whose values reach it directly or through loose nodes, as a set of bits."""
    feeders, reaching = [0] * len(groups), dict[str, int]()
    is_constant = [order.constants.issuperset(group.names) for group in groups]
    for name in names:
        bits = 0
        for source in order.sources[name]:
            bits |= reaching.get(source, 0)
        if (i := home.get(name)) is None:
            reaching[name] = bits
        else:
            feeders[i] |= bits & ~(1 << i)
            reaching[name] = 1 << i if is_constant[i] or name not in order.constants else 0
    return feeders


def _sorted(order: FlowOrder, groups: Sequence[Group], feeders: Sequence[int]) -> list[int]:
    """Each group after those that feed it. Where groups feed each other, the one nearest the inputs comes first."""
    depths = [sorted(order.depths[name] for name in group.names) for group in groups]
    waiting = sorted(range(len(groups)), key=lambda i: depths[i][len(depths[i]) * 3 // 4])
    ranked: list[int] = []
    done = 0
    while waiting:
        ready = [i for i in waiting if not feeders[i] & ~done] or waiting[:1]
        alike = (i for i in ready if ranked and groups[i].pattern == groups[ranked[-1]].pattern)
        ranked.append(chosen := next(alike, ready[0]))
        waiting.remove(chosen)
        done |= 1 << chosen
    return ranked


def condensed(groups: Sequence[Group], most: int) -> list[Group]:
    """Stacks repeated layers, and then joins the smallest neighbours until there are at most `most` groups."""
    result = _stacked(groups, 1)
    if len(result) > most:
        result = min(result, _stacked(groups, _LONGEST_PERIOD), key=len)
    return with_unique_labels(joined_to(result if len(result) > 1 else groups, most))


def _stacked(groups: Sequence[Group], longest: int) -> list[Group]:
    """Stacks each run in which up to `longest` layers repeat, with the loose nodes between those layers."""
    places = [i for i, group in enumerate(groups) if not group.is_unscoped]
    patterns = [groups[i].pattern or str(i) for i in places]
    result: list[Group] = []
    at = taken = 0
    while at < len(places):
        runs = ((period, _times(patterns, at, period)) for period in range(1, longest + 1))
        period, times = max((run for run in runs if run[1] > 1), key=lambda run: run[0] * run[1], default=(1, 1))
        if times > 1:
            start, end = places[at], places[at + period * times - 1] + 1
            label = _span(patterns[at], patterns[at + period - 1], ", " if period == 2 else " to ")
            result += [*groups[taken:start], _joined(label, groups[start:end], times)]
            taken = end
        at += period * times
    return [*result, *groups[taken:]]


def _times(patterns: Sequence[str], start: int, period: int) -> int:
    unit, times = patterns[start : start + period], 1
    while patterns[start + times * period : start + (times + 1) * period] == unit:
        times += 1
    return times


def joined_to(groups: Sequence[Group], most: int) -> list[Group]:
    """Joins the smallest neighbours until there are at most `most` groups."""
    runs, sizes = [[group] for group in groups], [len(group.names) for group in groups]
    while len(runs) > most:
        i = min(range(len(runs) - 1), key=lambda i: sizes[i] + sizes[i + 1])
        runs[i : i + 2], sizes[i : i + 2] = [runs[i] + runs[i + 1]], [sizes[i] + sizes[i + 1]]
    return [run[0] if len(run) == 1 else _run(run) for run in runs]


def layers_in_runs(stack: Group, count: int) -> list[Group]:
    """A tall stack as `count` shorter ones."""
    starts = [i for i, member in enumerate(stack.members) if not member.is_unscoped]
    period = len(starts) // stack.repeats
    starts = starts[:: period * -(-stack.repeats // count)]
    runs = [stack.members[start:end] for start, end in zip(starts, [*starts[1:], None])]
    times = [sum(not member.is_unscoped for member in run) // period for run in runs]
    return [run[0] if len(run) == 1 else _run(run, each * (each > 1)) for run, each in zip(runs, times)]


def _run(groups: Sequence[Group], repeats: int = 0) -> Group:
    """Neighbours as one group, which is named by its first and its last layer."""
    named = [group for group in groups if not group.is_unscoped] or groups
    if len(named) == 1:
        layer = named[0].label.removesuffix(BACKWARD)
        return _joined(f"{layer} and nearby ops{named[0].label.removeprefix(layer)}", groups, 0)
    return _joined(_span(_end(named[0], 0), _end(named[-1], -1)), groups, repeats)


def _end(group: Group, side: int) -> str:
    """The label of the first or the last layer in a group."""
    named = [member for member in group.members if not member.is_unscoped] or list(group.members)
    return _end(named[side], side) if named else group.label


def _span(first: str, last: str, word: str = " to ") -> str:
    return (
        first if first == last else f"{first.removesuffix(BACKWARD) if last.endswith(BACKWARD) else first}{word}{last}"
    )


def _joined(label: str, groups: Sequence[Group], repeats: int) -> Group:
    names = [name for group in groups for name in group.names]
    inferred_from = max(group.inferred_from for group in groups)
    return Group(label, names, None, tuple(groups), repeats, inferred_from=inferred_from)


def with_unique_labels(groups: Sequence[Group]) -> list[Group]:
    counts, seen = Counter(group.label for group in groups), Counter[str]()
    result = []
    for group in groups:
        label = _run(group.members).label if group.stacked and counts[group.label] > 1 else group.label
        seen[label] += 1
        label = f"{label} ({seen[label]})" if seen[label] > 1 else label
        result.append(group if label == group.label else replace(group, label=label))
    return result
