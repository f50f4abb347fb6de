"""A large module in groups: by name scope, with repeated layers stacked, else by computation, else by position."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from weakref import WeakKeyDictionary

from hlo_viz import ops
from hlo_viz.draw.cards.labels import short_op
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.scene import Card, Edge, Panel, Scene, Span
from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Program
from hlo_viz.ops.definition import Trait
from hlo_viz.prose import counted
from hlo_viz.values import ProgramFacts

NODES_AT_MOST = 100
"""A group with more nodes than this is drawn as smaller groups."""
_GROUPS_AT_MOST = 14
_SMALL_BODY = 30
_RUNS = 6
_OTHER = "other ops"
_TRANSFORM = re.compile(r"(jit|pjit|jvp|transpose|vmap|pmap|xla_computation|remat|checkpoint)\((.*)\)")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    names: Sequence[str]
    depth: int | None = 0
    """How many levels of name scope its nodes are known to share; None once scopes cannot tell them apart."""
    members: tuple[Group, ...] = ()
    """The repeats in a stack, or the small groups gathered in "more"."""
    stacked: bool = False


# Going into a group splits every group on the way to it, so the tree is kept for as long as its program is.
_tops: WeakKeyDictionary[Program, Group] = WeakKeyDictionary()
_splits: WeakKeyDictionary[Group, list[Group]] = WeakKeyDictionary()


@lru_cache(maxsize=16384)
def _levels(scope: str) -> tuple[str, ...]:
    """`layer3 (backward)`, `attn` for `jit(f)/transpose(jvp(layer3))/attn/dot_general[…]`."""
    levels: list[str] = []
    backward = False
    for part in re.split("[;[]", scope, maxsplit=1)[0].split("/")[:-1]:
        while transform := _TRANSFORM.fullmatch(part):
            backward |= transform[1] == "transpose"
            part = "" if "jit" in transform[1] and not levels else transform[2]
        if part not in ("", "main"):
            levels.append(part)
    return (f"{levels[0]} (backward)", *levels[1:]) if backward and levels else tuple(levels)


def everything(program: Program) -> Group:
    if program not in _tops:
        _tops[program] = Group(program.name, list(program.instrs))
    return _tops[program]


def _partition(keys: Mapping[str, str]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = defaultdict(list)
    for name, key in keys.items():
        parts[key].append(name)
    return parts


def _owner(program: Program, name: str) -> str:
    """The instruction under which a node is filed: its caller if it is in a reducer or a small fusion, else itself."""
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
            return [Group(key or _OTHER, names, depth + 1 if key else None) for key, names in parts.items()]
    return []


def _by_body(program: Program, group: Group) -> list[Group]:
    parts = _partition({name: program.body_of[_owner(program, name)] for name in group.names})
    return [Group(body, names, None) for body, names in parts.items()]


def _by_position(program: Program, group: Group) -> list[Group]:
    size = max(NODES_AT_MOST // 2, -(-len(group.names) // _RUNS))
    runs = [group.names[start : start + size] for start in range(0, len(group.names), size)]
    return [Group(f"ops {i * size + 1:,} to {i * size + len(run):,}", run, None) for i, run in enumerate(runs)]


def _gather(label: str, groups: Sequence[Group], stacked: bool) -> Group:
    return Group(label, [name for group in groups for name in group.names], None, tuple(groups), stacked)


def _stack(groups: Sequence[Group]) -> list[Group]:
    alike: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        alike[_DIGITS.sub("*", group.label)].append(group)
    return [same[0] if len(same) == 1 else _gather(label, same, True) for label, same in alike.items()]


def split(program: Program, group: Group) -> list[Group]:
    """The groups inside a group; none if it is small enough to draw node by node.

    A group that holds nearly everything says nothing, so its own groups stand in its place.
    """
    if group in _splits:
        return _splits[group]
    parts = _split_once(program, group)
    while parts and len((bulk := max(parts, key=lambda part: len(part.names))).names) > 0.8 * len(group.names):
        inner = [] if bulk.stacked else _split_once(program, bulk)
        rest = [part for part in parts if part is not bulk]
        if not inner or len(inner) + len(rest) > _GROUPS_AT_MOST + 2:
            break
        taken = {part.label for part in rest}
        parts = rest + [
            replace(each, label=f"{bulk.label}: {each.label}") if each.label in taken else each for each in inner
        ]
    _splits[group] = parts
    return parts


def _split_once(program: Program, group: Group) -> list[Group]:
    if len(group.names) <= NODES_AT_MOST:
        return []
    parts = list(group.members)
    if not parts:
        parts = next((found for rule in (_by_scope, _by_body) if len(found := rule(program, group)) > 1), [])
        if not parts:
            return _by_position(program, group)
        parts = stacks if len(stacks := _stack(parts)) > 1 else parts
    if len(parts) <= _GROUPS_AT_MOST:
        return parts
    if group.stacked:
        size = -(-len(parts) // _RUNS)
        runs = [parts[start : start + size] for start in range(0, len(parts), size)]
        return [_gather(f"{run[0].label} to {run[-1].label}", run, True) if run[1:] else run[0] for run in runs]
    large = set(sorted(parts, key=lambda part: -len(part.names))[: _GROUPS_AT_MOST - 1])
    rest = [part for part in parts if part not in large]
    return [*(part for part in parts if part in large), _gather(f"{len(rest):,} more groups", rest, False)]


def descend(program: Program, path: Sequence[str]) -> Group:
    """The group at a path of labels. Stacks may be skipped: `layer3`, `attn` finds what `layer*` holds."""
    group = everything(program)
    for label in path:
        match = next((each for each in _inner(program, group) if each.label == label), None)
        if match is None:
            choices = ", ".join(list(dict.fromkeys(each.label for each in _inner(program, group)))[:20]) or "none"
            raise HloVizError(f"there is no group {label!r} in {group.label}; its groups are: {choices}")
        group = match
    return group


def _inner(program: Program, group: Group) -> Iterator[Group]:
    """The groups that are drawn, then the scopes that were passed over for holding too much or too little."""
    yield from _with_members(split(program, group))
    yield from _by_scope(program, group)


def _with_members(groups: Sequence[Group]) -> Iterator[Group]:
    for group in groups:
        yield group
        yield from _with_members(group.members)


def overview(
    program: Program, groups: Sequence[Group], facts: ProgramFacts | None = None, dressing: Annotations | None = None
) -> Scene:
    cards = tuple(_dressed(_card(program, group, facts), group, dressing or Annotations()) for group in groups)
    lit = _crossings(groups, dressing.lit) if dressing and dressing.lit else []
    flows = dict.fromkeys([*_main_flows(program, groups), *lit])
    return Scene((Panel("", cards, edges=tuple(Edge(*ends, highlighted=ends in lit) for ends in flows)),))


def _crossings(groups: Sequence[Group], path: Sequence[str]) -> list[tuple[str, str]]:
    """Where a path goes from one group to another. The main flows alone may suggest a route that it does not take."""
    home = {name: group.label for group in groups for name in group.names}
    return [(tail, head) for tail, head in pairwise(home[name] for name in path if name in home) if tail != head]


def _dressed(card: Card, group: Group, dressing: Annotations) -> Card:
    """Of several marks in one group, the last counts."""
    names = set(group.names) if dressing.marks or dressing.lit else set()
    marks = [mark for name, mark in dressing.marks.items() if name in names]
    return replace(card, mark=marks[-1] if marks else "", highlighted=not names.isdisjoint(dressing.lit))


def _card(program: Program, group: Group, facts: ProgramFacts | None) -> Card:
    counts = Counter(program.instrs[name].op for name in group.names)
    plumbing = (Trait.STRUCTURE, Trait.REARRANGES, Trait.REPEATS)
    common = [op for op, _ in counts.most_common() if not ops.named(op, program.syntax).has(*plumbing)]
    work = list(map(short_op, common or counts))
    title = [Span(shorten(group.label, 30), "op")]
    if group.stacked:
        title.append(Span(f" ×{len(group.members)}", "literal"))
    details = [", ".join(work[:2]) if len("".join(work[:2])) < 22 else work[0]]
    if facts is not None:
        details = [
            f"{count:,} {status}" for status, count in Counter(facts[name].status for name in group.names).items()
        ]
    lines = (
        tuple(title),
        (Span(counted(len(group.names), "node"), "type"),),
        *((Span(each, "name"),) for each in details),
    )
    tooltip = f"{group.label}: {', '.join(f'{count} {op}' for op, count in counts.most_common(6))}"
    return Card(group.label, lines, "stack" if group.stacked else "group", tooltip=tooltip)


def _main_flows(program: Program, groups: Sequence[Group]) -> list[tuple[str, str]]:
    """The heaviest flows between groups that make no cycle, less those that a longer path implies."""
    home = {name: group.label for group in groups for name in group.names}
    flows: Counter[tuple[str | None, str]] = Counter()
    for name, head in home.items():
        instr = program.instrs[name]
        for source in (*(ref.name for ref in instr.operands), *(program.bodies[body].root for body in instr.bodies)):
            if (tail := home.get(source)) != head:
                flows[tail, head] += 1
    onward: dict[str, list[str]] = {group.label: [] for group in groups}
    # The odds and ends feed everything and are fed by everything, so their flows count last.
    for tail, head in sorted(flows, key=lambda ends: (_OTHER in f"{ends}", -flows[ends])):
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
