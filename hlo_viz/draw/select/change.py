"""The scene of a change: its nodes before and after, with as many neighbours as there is room for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from hlo_viz.draw.cards.panel import Annotations, build_panel
from hlo_viz.draw.layout.placement import PlacedScene, place
from hlo_viz.draw.scene import Edge, Panel, Room, Scene
from hlo_viz.draw.select.comparison import Comparison
from hlo_viz.draw.select.lens import Lens, is_transparent
from hlo_viz.draw.select.module import cut_long_edges, shown, whole
from hlo_viz.draw.select.paging import Page, page_of

Dressings = tuple[Annotations, Annotations]


class Context(NamedTuple):
    """How many unchanged neighbours to draw on each side."""

    operands: int
    users: int
    everything: bool = False


_CONTEXTS = (Context(8, 2), Context(4, 1), Context(2, 1), Context(1, 1), Context(0, 0))
_EVERYTHING = Context(0, 0, everything=True)


def whole_page(comparison: Comparison) -> Page:
    """Every change at once."""
    removed = [name for name, mark in comparison.before.marks.items() if mark == "removed"]
    edited = [name for name in comparison.after.marks if name not in comparison.rewired]
    return page_of(comparison, removed, edited if edited or removed else list(comparison.after.marks))


def place_whole(comparison: Comparison, page: Page, dressings: Dressings, room: Room, caption: str = "") -> PlacedScene:
    """The page amid all the rest of the program."""
    return place(change_scene(comparison, page, dressings, _EVERYTHING, caption), room)


def place_change(
    comparison: Comparison, page: Page, dressings: Dressings, room: Room, caption: str = ""
) -> PlacedScene:
    """With the most context that fits, or that costs no more room than none."""
    tried: list[PlacedScene] = []
    for context in _CONTEXTS:
        scene = change_scene(comparison, page, dressings, context, caption)
        if not tried or scene != tried[-1].scene:
            tried.append(place(scene, room))
            if tried[-1].overflow(room) <= 1:
                return tried[-1]
    least = min(placed.overflow(room) for placed in tried)
    return next(placed for placed in tried if placed.overflow(room) <= least * 1.05)


def change_scene(
    comparison: Comparison, page: Page, dressings: Dressings, context: Context = _CONTEXTS[0], caption: str = ""
) -> Scene:
    programs = [side.program for side in comparison.sides]
    focus = [shown(*each, replace(dressings[i], revealed=())) for i, each in enumerate(zip(programs, page.names))]
    near = [shown(p, whole(p) if context.everything else (), each) for p, each in zip(programs, dressings)]
    lenses = [Lens(program, [*focus[i], *near[i]]) for i, program in enumerate(programs)]
    if not context.everything:
        near = [[*a, *b] for a, b in zip(near, _shared_context(comparison, lenses, focus, context))]
    for i, other in enumerate(comparison.sides[::-1]):
        # A side that only lost nodes, or has yet to gain them, opens whichever bodies hold their neighbours.
        if not any(map(lenses[i].is_drawn, (*focus[i], *near[i]))):
            near[i] = list(filter(None, map(other.across, near[1 - i])))
            lenses[i] = Lens(programs[i], near[i])
    panels = []
    for i, title in enumerate((f"before {comparison.name}", "after")):
        panel = build_panel(title, lenses[i], focus[i], near[i], dressings[i], comparison.marking(i), page.pinned[i])
        panels.append(cut_long_edges(panel, lenses[i].program))
    same = _same_cards(comparison, lenses, panels)
    places = _places(comparison, panels, same)
    return Scene(tuple(_with_edge_marks(panels)), caption, places)


def _context(lens: Lens, focus: Sequence[str], context: Context) -> list[str]:
    cards = dict.fromkeys(name for name in focus if lens.is_drawn(name))
    program = lens.program
    operands = dict.fromkeys(
        ref.name
        for name in cards
        for ref in lens.operands(name)[:4]
        if ref.name not in cards and lens.literal(ref.name) is None
    )
    # The users of the change's last nodes matter most, and a constant's other users are no neighbours of it.
    users = {name: lens.users(name) for name in reversed(cards)}
    inner = {name for name in users if any(user in cards for user in users[name])}
    last = [name for name in users if name not in inner]
    last += [name for name in users if name in inner and program.instr(name).operands and not lens.literal(name)]
    onward = dict.fromkeys(user for name in last for user in users[name][:2] if user not in cards)
    return [*list(operands)[: context.operands], *list(onward)[: context.users]]


def _shared_context(
    comparison: Comparison, lenses: Sequence[Lens], focus: Sequence[Sequence[str]], context: Context
) -> list[list[str]]:
    """Each side's neighbours, and the other side's where they are in sight, so that neither seems to lose one."""
    own = [_context(lens, names, context) for lens, names in zip(lenses, focus)]
    # What took over from a removed node is part of the story, even if it was there all along.
    heirs = (comparison.replaced.get(name) for name in focus[0] if not lenses[0].literal(name))
    own[1] += [name for name in heirs if name and lenses[1].is_drawn(name)]
    shared = []
    for lens, names, mine, side, theirs in zip(lenses, focus, own, comparison.sides[::-1], own[::-1]):
        others = [name for name in map(side.across, theirs) if name and lens.is_drawn(name)]
        cards = {name for name in (*names, *mine, *others) if lens.is_drawn(name)}
        near = {name: [*lens.users(name), *(ref.name for ref in lens.operands(name))] for name in others}
        shared.append(mine + [name for name in others if not names or cards.intersection(near[name])])
    return shared


def _same_cards(comparison: Comparison, lenses: Sequence[Lens], panels: Sequence[Panel]) -> dict[str, str]:
    """For each card after, the card before that is the same node, or that a closed fusion or call has as its root."""

    def root(side: int, name: str) -> str:
        program = lenses[side].program
        instr = program.instr(name)
        return program.bodies[instr.bodies[0]].root if is_transparent(program, instr) else name

    before, after = ([card.name for card in panel.cards if card.kind == "node"] for panel in panels)
    free = dict.fromkeys(before)
    roots = {root(0, name): name for name in before}
    same = {}
    for find in (comparison.after.across, lambda name: roots.get(comparison.after.across(root(1, name)) or "")):
        for name in after:
            if name not in same and (old := find(name)) is not None and old in free:
                same[name] = old
                del free[old]
    return same


def _places(comparison: Comparison, panels: Sequence[Panel], same: Mapping[str, str]) -> dict[str, str]:
    """A new node takes the place of the one that it replaces, which keeps the union no larger than its sides."""
    places = dict(same)
    boxes = [{card.name: card.box for card in panel.cards} for panel in panels]
    free = set(boxes[0]) - set(places.values())
    operands, users = ([defaultdict[str, list[str]](list) for _ in panels] for _ in range(2))
    for side, panel in enumerate(panels):
        for edge in panel.edges:
            operands[side][edge.head].append(edge.tail)
            users[side][edge.tail].append(edge.head)

    def pair(new: str, old: str) -> bool:
        if new in places or new not in boxes[1] or old not in free:
            return False
        if bool(boxes[0][old]) != bool(boxes[1][new]):
            return False
        places[new] = old
        free.remove(old)
        return True

    for old in boxes[0]:
        if comparison.after.marks.get(heir := comparison.replaced.get(old, "")) == "added":
            pair(heir, old)
    queue = list(places.items())
    for new, old in queue:
        for earlier, later in operands, users:
            news = [name for name in later[new] if name not in places]
            queue += [ends for ends in zip(news, [name for name in earlier[old] if name in free]) if pair(*ends)]
    return places


def _with_edge_marks(panels: Sequence[Panel]) -> Iterator[Panel]:
    for panel, mark in zip(panels, ("removed", "added")):
        marked = {card.name for card in panel.cards if card.mark == mark and not card.quiet}
        edges = (replace(edge, mark=mark) if marked & {edge.tail, edge.head} else edge for edge in panel.edges)
        yield replace(panel, edges=tuple(edges))


def overlaid(comparison: Comparison, scene: Scene) -> Scene:
    """Both sides as one graph: the later side, and whatever the earlier one had besides."""
    before, after = scene.panels
    later = {
        old: new for new, old in scene.places.items() if "\0" not in new and comparison.after.across(new) is not None
    }
    names = {card.name: later.get(card.name, f"{card.name}\0before") for card in before.cards}
    lost = [
        replace(card, name=names[card.name], box=card.box if any(box.name == card.box for box in after.boxes) else "")
        for card in before.cards
        if card.name not in later
    ]
    old_edges = {(names[edge.tail], names[edge.head]): edge for edge in before.edges}
    new_edges = {(edge.tail, edge.head) for edge in after.edges}
    edges: list[Edge] = [
        edge if (edge.tail, edge.head) in old_edges else replace(edge, mark="added") for edge in after.edges
    ]
    edges += [
        replace(edge, tail=t, head=h, mark="removed") for (t, h), edge in old_edges.items() if (t, h) not in new_edges
    ]
    return Scene((Panel("", (*after.cards, *lost), after.boxes, tuple(edges)),), scene.caption)
