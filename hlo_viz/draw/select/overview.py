"""Draws a large module as groups of nodes, from its inputs at the top to its outputs at the bottom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from hlo_viz import ops
from hlo_viz.changes.expressions import label
from hlo_viz.draw.cards.labels import display_name, short_op
from hlo_viz.draw.cards.panel import Annotations, amount_lines
from hlo_viz.draw.metrics import shorten
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.scene import Card, Edge, Panel, Scene, Span
from hlo_viz.draw.select.groups.order import FlowOrder
from hlo_viz.draw.select.groups.sequence import BACKWARD, Group
from hlo_viz.draw.select.groups.tree import INPUTS, MAX_NODES, OUTPUTS, GroupTree
from hlo_viz.ir.program import Instr
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.libraries import routine_of
from hlo_viz.prose import counted, listed

__all__ = ["MAX_NODES", "Group", "GroupTree", "overview"]

_TRIVIAL = (Trait.STRUCTURE, Trait.REARRANGES, Trait.REPEATS)


def overview(tree: GroupTree, groups: Sequence[Group], annotations: Annotations, overlay: Overlay) -> Scene:
    """A card for each group, with arrows for the main flows of data and for the highlighted path."""
    cards = tuple(_card(tree, group, annotations, overlay) for group in groups)
    home = {name: group.label for group in groups for name in group.names}
    # The path gets its own arrows, because the main flows alone may suggest a route that it does not take.
    stops = (home[name] for name in annotations.path if name in home)
    on_path = [(tail, head) for tail, head in pairwise(stops) if tail != head]
    flows, labels = _main_flows(tree.order, groups), [group.label for group in groups]
    is_top, root = groups is tree.split(tree.root), tree.program.main.root
    if is_top and root and not tree.outputs.names:
        lines = (Span(OUTPUTS, "op"),), (Span("the result of ", "type"), Span(display_name(root, 24), "name"))
        cards += (Card(OUTPUTS, lines, "stub", tooltip=root, stands_for=root),)
        flows.append((home[root], OUTPUTS))
        labels.append(OUTPUTS)
    edges = tuple(Edge(*ends, highlighted=ends in on_path) for ends in dict.fromkeys([*flows, *on_path]))
    return Scene((Panel("", cards, edges=edges, above=_ends_apart(labels, flows) if is_top else ()),))


def _ends_apart(labels: Sequence[str], flows: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Keeps the inputs above and the outputs below the groups that no arrow ties to them."""
    tails, heads = {tail for tail, _ in flows}, {head for _, head in flows}
    above = [(INPUTS, each) for each in labels[1:] if labels[0] == INPUTS and each not in heads]
    below = [(each, OUTPUTS) for each in labels[:-1] if labels[-1] == OUTPUTS and each not in tails]
    return (*above, *below)


def _card(tree: GroupTree, group: Group, annotations: Annotations, overlay: Overlay) -> Card:
    program = tree.program
    counts = Counter(_op(program.instrs[name]) for name in group.names)
    name = group.label.removesuffix(BACKWARD)
    title = [Span(shorten(name, 40), "op"), *[Span(BACKWARD, "type")] * (name != group.label)]
    if group.stacked:
        title.append(Span(f" ×{group.repeats}", "literal"))
    totals = overlay.group_lines(program, group.names)
    size = [Span(counted(len(group.names), "node"), "type")]
    size += [] if totals else [Span(f" · {_contents(tree, group, counts)}", "name")]
    amount = overlay.amount(program, group.names)
    marks = [mark for name, mark in annotations.marks.items() if name in group.names]
    return Card(
        group.label,
        (tuple(title), tuple(size), *((Span(line, "name"),) for line in totals), *amount_lines(amount)),
        "stack" if group.stacked else "group",
        mark=marks[-1] if marks else overlay.group_mark(program, group.names),
        highlighted=bool(annotations.path) and not set(annotations.path).isdisjoint(group.names),
        tooltip=f"{group.label}: {', '.join(f'{count} {op}' for op, count in counts.most_common(6))}",
        amount=amount,
    )


def _op(instr: Instr) -> str:
    """The op that an instruction counts as. A library call counts as the op whose work it does."""
    routine = routine_of(instr)
    return routine.like if routine else instr.op


def _contents(tree: GroupTree, group: Group, counts: Counter[str]) -> str:
    """The arguments' names, the number of results, or the ops that do most of a group's work."""
    program = tree.program
    if group is tree.inputs:
        names = (
            label(program.instr(name)._replace(scope=_argument(program.instr(name).scope))) for name in group.names
        )
        return shorten(listed(dict.fromkeys(names), 3), 36)
    if group is tree.outputs:
        return counted(len(program.instr(program.main.root).operands), "result")
    kinds = {op: ops.named(op, program.syntax) for op, _ in counts.most_common()}
    common = sorted(
        (op for op in kinds if not kinds[op].has(*_TRIVIAL)), key=lambda op: not kinds[op].has(Trait.CONTRACTION)
    )
    work = [short_op(op) for op in common if kinds[op].opcode != "constant"] or list(map(short_op, kinds))
    return ", ".join(work[:2]) if len("".join(work[:2])) < 22 else work[0]


def _argument(path: str) -> str:
    return path.partition("[")[0].partition(".")[0]


def _main_flows(order: FlowOrder, groups: Sequence[Group]) -> list[tuple[str, str]]:
    """The flows from each group to later ones, without those that a longer path implies.

    A value that depends on no input is no flow of data, unless its group was made only to compute such values.
    """
    home = {name: i for i, group in enumerate(groups) for name in group.names}
    is_constant = [order.constants.issuperset(group.names) for group in groups]
    onward: dict[int, set[int]] = {i: set() for i in range(len(groups))}
    for name, head in home.items():
        for source in order.sources[name]:
            tail = home.get(source, head)
            if tail < head and (source not in order.constants or (is_constant[tail] and source not in order.literals)):
                onward[tail].add(head)
    return [
        (groups[tail].label, groups[head].label)
        for tail, heads in onward.items()
        for head in sorted(heads)
        if head not in _reach(onward, list(heads - {head}))
    ]


def _reach(onward: Mapping[int, set[int]], starts: list[int]) -> list[int]:
    for each in starts:
        starts += [head for head in onward[each] if head not in starts]
    return starts
