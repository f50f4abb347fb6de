"""Draws a large module as groups of nodes.

Nodes are grouped by name scope, and repeated layers are stacked. If scopes do not tell the nodes apart, they are
grouped by computation, and failing that by their position in the program.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from hlo_viz import ops
from hlo_viz.draw.cards.labels import short_op
from hlo_viz.draw.cards.panel import Annotations, amount_lines
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.scene import Card, Edge, Panel, Scene, Span
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ops.definition import Trait
from hlo_viz.prose import counted, listed

MAX_NODES = 100
"""A group with more nodes than this is drawn as smaller groups."""
_MAX_GROUPS = 14
_SMALL_BODY = 30
_RUNS = 6
_TRANSFORM = re.compile(r"(jit|pjit|jvp|transpose|vmap|pmap|xla_computation|remat|checkpoint)\((.*)\)")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    names: Sequence[str]
    depth: int | None = 0
    """How many levels of name scope its nodes are known to share. It is None once scopes cannot tell them apart."""
    members: tuple[Group, ...] = ()
    """The repeated layers of a stack, or the small groups that were gathered into one card."""
    stacked: bool = False
    is_unscoped: bool = False
    """Whether it holds the nodes that are in none of its siblings' scopes."""


@lru_cache(maxsize=16384)
def _levels(scope: str) -> tuple[str, ...]:
    """The user's own scopes: `jit(f)/transpose(jvp(layer3))/attn/dot_general` gives `layer3 (backward)` and `attn`."""
    levels: list[str] = []
    backward = False
    for part in re.split("[;[]", scope, maxsplit=1)[0].split("/")[:-1]:
        while transform := _TRANSFORM.fullmatch(part):
            backward |= transform[1] == "transpose"
            part = "" if "jit" in transform[1] and not levels else transform[2]
        if part not in ("", "main"):
            levels.append(part)
    return (f"{levels[0]} (backward)", *levels[1:]) if backward and levels else tuple(levels)


def _partition(keys: Mapping[str, str]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = defaultdict(list)
    for name, key in keys.items():
        parts[key].append(name)
    return parts


def _owner(program: Program, name: str) -> str:
    """The instruction that decides a node's group: its caller if it is in a small body, and otherwise itself."""
    body = program.body_of[name]
    callers = program.callers.get(body) if len(program.bodies[body].instrs) <= _SMALL_BODY else None
    return callers[0] if callers else name


def _scope(program: Program, name: str) -> tuple[str, ...]:
    return _levels(program.instrs[name].scope) or _levels(program.instrs[_owner(program, name)].scope)


def _by_scope(program: Program, group: Group) -> list[Group]:
    if group.depth is None:
        return []
    scopes = {name: _scope(program, name) for name in group.names}
    for depth in range(group.depth, max(map(len, scopes.values()))):
        parts = _partition({name: "".join(scope[depth : depth + 1]) for name, scope in scopes.items()})
        if len(parts) > 1:
            return [
                Group(key, names, depth + 1) if key else Group("other ops", names, None, is_unscoped=True)
                for key, names in parts.items()
            ]
    return []


def _by_body(program: Program, group: Group) -> list[Group]:
    parts = _partition({name: program.body_of[_owner(program, name)] for name in group.names})
    return [Group(body, names, None) for body, names in parts.items()]


def _by_position(program: Program, group: Group) -> list[Group]:
    size = max(MAX_NODES // 2, -(-len(group.names) // _RUNS))
    runs = [group.names[start : start + size] for start in range(0, len(group.names), size)]
    return [Group(f"ops {i * size + 1:,} to {i * size + len(run):,}", run, None) for i, run in enumerate(runs)]


def _gather(label: str, groups: Sequence[Group], stacked: bool) -> Group:
    return Group(label, [name for group in groups for name in group.names], None, tuple(groups), stacked)


def _stack(groups: Sequence[Group]) -> list[Group]:
    alike: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        alike[_DIGITS.sub("*", group.label)].append(group)
    return [same[0] if len(same) == 1 else _gather(label, same, True) for label, same in alike.items()]


def _split_once(program: Program, group: Group) -> list[Group]:
    if len(group.names) <= MAX_NODES:
        return []
    parts = list(group.members)
    if not parts:
        parts = next((found for rule in (_by_scope, _by_body) if len(found := rule(program, group)) > 1), [])
        if not parts:
            return _by_position(program, group)
        parts = stacks if len(stacks := _stack(parts)) > 1 else parts
    if len(parts) <= _MAX_GROUPS:
        return parts
    if group.stacked:
        size = -(-len(parts) // _RUNS)
        runs = [parts[start : start + size] for start in range(0, len(parts), size)]
        return [_gather(f"{run[0].label} to {run[-1].label}", run, True) if run[1:] else run[0] for run in runs]
    large = set(sorted(parts, key=lambda part: -len(part.names))[: _MAX_GROUPS - 1])
    rest = [part for part in parts if part not in large]
    return [*(part for part in parts if part in large), _gather(f"{len(rest):,} more groups", rest, False)]


class GroupTree:
    """The nested groups of one program. Each group is split when it is first needed, and only once."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.root = Group(program.name, list(program.instrs))
        self._splits: dict[Group, list[Group]] = {}

    def split(self, group: Group) -> list[Group]:
        """The groups inside a group. There are none if it is small enough to draw node by node.

        An inner group that holds nearly all the nodes would say little, so it is replaced by its own inner groups.
        """
        if group in self._splits:
            return self._splits[group]
        parts = _split_once(self.program, group)
        while parts and len((bulk := max(parts, key=lambda part: len(part.names))).names) > 0.8 * len(group.names):
            inner = [] if bulk.stacked else _split_once(self.program, bulk)
            rest = [part for part in parts if part is not bulk]
            if not inner or len(inner) + len(rest) > _MAX_GROUPS + 2:
                break
            taken = {part.label for part in rest}
            parts = rest + [
                replace(each, label=f"{bulk.label}: {each.label}") if each.label in taken else each for each in inner
            ]
        self._splits[group] = parts
        return parts

    def descend(self, path: Sequence[str]) -> Group:
        """The group at a path of labels. The path may skip a stack, and name `layer3` without `layer*` before it."""
        group = self.root
        for label in path:
            match = next((each for each in self._inner(group) if each.label == label), None)
            if match is None:
                choices = listed(dict.fromkeys(each.label for each in self._inner(group)), 20) or "none"
                raise HloVizError(f"there is no group {label!r} in {group.label}; its groups are: {choices}")
            group = match
        return group

    def _inner(self, group: Group) -> Iterator[Group]:
        """The groups that are drawn, and then the scopes that got no card because they are too large or too small."""
        yield from _with_members(self.split(group))
        yield from _by_scope(self.program, group)


def _with_members(groups: Sequence[Group]) -> Iterator[Group]:
    for group in groups:
        yield group
        yield from _with_members(group.members)


def overview(program: Program, groups: Sequence[Group], annotations: Annotations, overlay: Overlay) -> Scene:
    """A card for each group, with arrows for the main flows of data and for the highlighted path."""
    cards = tuple(_card(program, group, annotations, overlay) for group in groups)
    home = {name: group.label for group in groups for name in group.names}
    # The path gets its own arrows, because the main flows alone may suggest a route that it does not take.
    stops = (home[name] for name in annotations.path if name in home)
    on_path = [(tail, head) for tail, head in pairwise(stops) if tail != head]
    flows = dict.fromkeys([*_main_flows(program, groups, home), *on_path])
    return Scene((Panel("", cards, edges=tuple(Edge(*ends, highlighted=ends in on_path) for ends in flows)),))


def _card(program: Program, group: Group, annotations: Annotations, overlay: Overlay) -> Card:
    counts = Counter(program.instrs[name].op for name in group.names)
    trivial = (Trait.STRUCTURE, Trait.REARRANGES, Trait.REPEATS)
    common = [op for op, _ in counts.most_common() if not ops.named(op, program.syntax).has(*trivial)]
    work = list(map(short_op, common or counts))
    title = [Span(shorten(group.label, 30), "op")]
    if group.stacked:
        title.append(Span(f" ×{len(group.members)}", "literal"))
    commonest = ", ".join(work[:2]) if len("".join(work[:2])) < 22 else work[0]
    details = overlay.group_lines(program, group.names) or [commonest]
    lines = [tuple(title), (Span(counted(len(group.names), "node"), "type"),), *((Span(d, "name"),) for d in details)]
    amount = overlay.amount(program, group.names)
    marks = [mark for name, mark in annotations.marks.items() if name in group.names]
    return Card(
        group.label,
        (*lines, *amount_lines(amount)),
        "stack" if group.stacked else "group",
        mark=marks[-1] if marks else None,
        highlighted=bool(annotations.path) and not set(annotations.path).isdisjoint(group.names),
        tooltip=f"{group.label}: {', '.join(f'{count} {op}' for op, count in counts.most_common(6))}",
        amount=amount,
    )


def _main_flows(program: Program, groups: Sequence[Group], home: Mapping[str, str]) -> list[tuple[str, str]]:
    """The heaviest flows between groups that form no cycle, without those that a longer path implies."""
    flows: Counter[tuple[str | None, str]] = Counter()
    for name, head in home.items():
        instr = program.instrs[name]
        for source in (*(ref.name for ref in instr.operands), *(program.bodies[body].root for body in instr.bodies)):
            if (tail := home.get(source)) != head:
                flows[tail, head] += 1
    onward: dict[str, list[str]] = {group.label: [] for group in groups}
    # The nodes outside any scope exchange values with every group, so their flows are considered last.
    unscoped = {group.label for group in groups if group.is_unscoped}
    for tail, head in sorted(flows, key=lambda ends: (not unscoped.isdisjoint(ends), -flows[ends])):
        if tail is not None and tail not in _reach(onward, [head]):
            onward[tail].append(head)
    return [
        (tail, head)
        for tail, heads in onward.items()
        for head in heads
        if head not in _reach(onward, [other for other in heads if other != head])
    ]


def _reach(onward: Mapping[str, Sequence[str]], starts: list[str]) -> list[str]:
    for each in starts:
        starts += [head for head in onward[each] if head not in starts]
    return starts
