"""Gives a scene's cards, boxes and edges their coordinates, through Graphviz.

Before and after are laid out as one graph, their union, so that a node that survives keeps its place.
"""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import graphviz
import pygraphviz

from hlo_viz.draw.layout.geometry import PORT_PITCH, Point, Rect, Route, spread, straight, straightened
from hlo_viz.draw.metrics import LINE_HEIGHT, card_size, halo_width, line_width, note_size
from hlo_viz.draw.scene import Box, Panel, Scene, Size

MARGIN = 11.0
"""The space around a panel, for the marks and counts that stick out of a card."""
_POINTS_PER_INCH = 72
_FEW_BOXES = 6
_BOX_GAP = 5
"""The space around a box, for the counts and operand numbers of the cards next to it."""
_graphviz_lock = threading.Lock()  # Graphviz keeps its state in globals, and widgets draw on threads.


@dataclass(frozen=True)
class PlacedPanel:
    panel: Panel
    cards: Mapping[str, Rect]
    boxes: Mapping[str, Rect]
    routes: Sequence[Route]


@dataclass(frozen=True)
class PlacedScene:
    scene: Scene
    panels: tuple[PlacedPanel, ...]
    width: float
    height: float

    def overflow(self, space: Size) -> float:
        """The ratio of its size to the available space, which is at most 1 if it fits."""
        return max(self.width / space.width, self.height / space.height)


def place(scene: Scene, space: Size | None = None) -> PlacedScene:
    """Lays a scene out. If it is too wide for `space`, a taller layout is tried as well."""
    placed = _place(scene, staggered=False)
    if space is None or placed.width / space.width <= max(1, placed.height / space.height):
        return placed
    return min(placed, _place(scene, staggered=True), key=lambda each: each.overflow(space))


def _place(scene: Scene, staggered: bool) -> PlacedScene:
    slots = _slots(scene)
    clusters = _clusters(scene.panels, slots)
    if clusters is not None:
        return PlacedScene(scene, *_lay_out(scene.panels, slots, clusters, staggered))
    apart = [_place(Scene((panel,)), staggered) for panel in scene.panels]
    width, height = max(each.width for each in apart), max(each.height for each in apart)
    return PlacedScene(scene, tuple(each.panels[0] for each in apart), width, height)


def _slots(scene: Scene) -> list[dict[str, str]]:
    """Names each card's node in the union. Graphviz sees only these made-up names, never the user's text."""
    slots: list[dict[str, str]] = []
    for side, panel in enumerate(scene.panels):
        taken = {after: slots[0][before] for after, before in scene.places.items()} if side else {}
        slots.append({card.name: taken.get(card.name, f"n{side}_{i}") for i, card in enumerate(panel.cards)})
    return slots


def _members(panel: Panel, slots: Mapping[str, str]) -> dict[str, frozenset[str]]:
    outer = {box.name: box.box for box in panel.boxes}
    members: dict[str, set[str]] = {name: set() for name in outer}
    for card in panel.cards:
        box = card.box
        while box:
            members[box].add(slots[card.name])
            box = outer[box]
    return {name: frozenset(inside) for name, inside in members.items()}


@dataclass
class _Cluster:
    slots: frozenset[str]
    boxes: dict[int, Box]
    """The box that this cluster stands for in each panel, by the panel's index."""


def _clusters(panels: Sequence[Panel], slots: Sequence[Mapping[str, str]]) -> list[_Cluster] | None:
    """The union's boxes, outer ones first, or None if the boxes of the two panels overlap without nesting."""
    clusters: list[_Cluster] = []
    for side, panel in enumerate(panels):
        members, present = _members(panel, slots[side]), frozenset(slots[side].values())
        for box in reversed(panel.boxes):
            inside = members[box.name]
            # One box serves both sides when they agree on every card that both sides have.
            twins = (each for each in clusters if side not in each.boxes and each.slots & inside)
            twin = next((each for each in twins if _agree(each.slots, inside, slots[0], present)), None)
            if twin is None:
                clusters.append(_Cluster(inside, {side: box}))
            else:
                twin.slots, twin.boxes[side] = twin.slots | inside, box
    clusters.sort(key=lambda cluster: (-len(cluster.slots), _depth(panels, cluster)))
    for i, outer in enumerate(clusters if len(panels) > 1 else ()):
        if any(inner.slots & outer.slots and not inner.slots <= outer.slots for inner in clusters[i + 1 :]):
            return None
    return clusters


def _agree(before: frozenset[str], after: frozenset[str], first: Mapping[str, str], present: frozenset[str]) -> bool:
    shared = present.intersection(first.values())
    return before & shared == after & shared


def _depth(panels: Sequence[Panel], cluster: _Cluster) -> int:
    side, box = next(iter(cluster.boxes.items()))
    outer = {each.name: each.box for each in panels[side].boxes}
    depth, name = 0, box.box
    while name:
        depth, name = depth + 1, outer[name]
    return depth


def _edge_ids(panel: Panel, slots: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    seen: Counter[tuple[str, str]] = Counter()
    for edge in panel.edges:
        ends = slots[edge.tail], slots[edge.head]
        seen[ends] += 1
        yield f"{ends[0]}_{ends[1]}_{seen[ends]}", *ends


def _union(
    panels: Sequence[Panel], slots: Sequence[Mapping[str, str]], clusters: Sequence[_Cluster], staggered: bool
) -> str:
    sizes: dict[str, tuple[float, float]] = {}
    for panel, names in zip(panels, slots):
        ports = Counter(edge.head for edge in panel.edges if edge.operand)
        for card in panel.cards:
            width, height = (each + 2 * halo_width(card) for each in card_size(card))
            other_width, other_height = sizes.get(names[card.name], (0.0, 0.0))
            port_width = min(ports[card.name], 12) * PORT_PITCH + 8
            sizes[names[card.name]] = max(width, other_width, port_width), max(height, other_height)

    root = graphviz.Digraph(
        graph_attr={"nodesep": "0.17", "ranksep": "0.32", "newrank": "true"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowsize": "0.5"},
    )
    graphs = [graphviz.Digraph(f"cluster{i}", graph_attr=_cluster_attrs(each)) for i, each in enumerate(clusters)]
    home = {slot: graph for graph, cluster in zip(graphs, clusters) for slot in cluster.slots}
    edges = dict.fromkeys(edge for panel, names in zip(panels, slots) for edge in _edge_ids(panel, names))
    # Graphviz starts from the order of declaration, so this tends to put operands from left to right.
    for slot in dict.fromkeys([*(tail for _, tail, _ in edges), *sizes]):
        inches = {key: f"{length / _POINTS_PER_INCH:.3f}" for key, length in zip(("width", "height"), sizes[slot])}
        home.get(slot, root).node(slot, **inches)
    for i in reversed(range(len(clusters))):
        outer = (graphs[j] for j in reversed(range(i)) if clusters[i].slots <= clusters[j].slots)
        next(outer, root).subgraph(graphs[i])
    pairs = [(tail, head) for _, tail, head in edges]
    computed = {head for _, head in pairs}
    moved_out = _staggered(pairs) if staggered else set()
    for name, tail, head in edges:
        # Lighter edges from parameters and weights let the main line of the program run straight.
        length, weight = 1 + (tail in moved_out or head in moved_out), 1 + 3 * (tail in computed)
        root.edge(tail, head, id=name, minlen=str(length), weight=str(weight))
    above = [(names[upper], names[lower]) for panel, names in zip(panels, slots) for upper, lower in panel.above]
    for tail, head in (*above, *_above_boxes(pairs, clusters)):
        root.edge(tail, head, style="invis", weight="0")
    return str(root.source)


def _staggered(edges: Sequence[tuple[str, str]]) -> set[str]:
    """Every second card at the top or the bottom of the graph. Moving them out by a row narrows the layout."""
    tails, heads = (dict.fromkeys(ends) for ends in zip(*edges)) if edges else ({}, {})
    return {*[tail for tail in tails if tail not in heads][::2], *[head for head in heads if head not in tails][1::2]}


def _above_boxes(edges: Sequence[tuple[str, str]], clusters: Sequence[_Cluster]) -> Iterator[tuple[str, str]]:
    """Constraints that put a box's operands above it. Graphviz would put some beside it, at twice the width."""
    for cluster in clusters if len(clusters) <= _FEW_BOXES else ():
        inside = cluster.slots
        tops = sorted(inside - {head for tail, head in edges if tail in inside})
        outside = dict.fromkeys(tail for tail, head in edges if head in inside and tail not in inside)
        yield from ((tail, top) for tail in outside for top in tops[:3] if (tail, top) not in edges)


def _cluster_attrs(cluster: _Cluster) -> dict[str, str]:
    """The label is an empty table, which reserves space for the heading without making Graphviz load a font."""
    boxes = cluster.boxes.values()
    width = max(max(line_width(box.label) + 14, note_size(box.note)[0]) + 2 * _BOX_GAP for box in boxes)
    height = LINE_HEIGHT + max(note_size(box.note)[1] for box in boxes)
    size = f'width="{width:.0f}" height="{height:.0f}"'
    return {
        "label": f'<<table border="0" cellpadding="0" {size}><tr><td></td></tr></table>>',
        "margin": f"{12 + _BOX_GAP}",
    }


def _lay_out(
    panels: Sequence[Panel], slots: Sequence[Mapping[str, str]], clusters: Sequence[_Cluster], staggered: bool
) -> tuple[tuple[PlacedPanel, ...], float, float]:
    source = _union(panels, slots, clusters, staggered)
    with _graphviz_lock:
        graph = pygraphviz.AGraph(string=source)
        laid = json.loads(graph.draw(format="json0", prog="dot"))
        graph.close()
    *_, width, height = map(float, laid["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) + MARGIN, height - float(y) + MARGIN

    rects = {}
    for item in laid.get("objects", ()):
        if "pos" in item:
            (x, y), w, h = point(item["pos"]), *(float(item[key]) * _POINTS_PER_INCH for key in ("width", "height"))
            rects[item["name"]] = Rect(x - w / 2, y - h / 2, w, h)
        else:
            left, bottom, right, top = map(float, item["bb"].split(","))
            outer = Rect(left + MARGIN, height - top + MARGIN, right - left, top - bottom)
            rects[item["name"]] = outer.grown(-_BOX_GAP)
    curves = {edge["id"]: edge["pos"].split() for edge in laid.get("edges", ()) if edge.keys() >= {"id", "pos"}}

    def route(name: str, tail: str, head: str) -> Route:
        if name in curves:
            return Route(tuple(map(point, curves[name][1:])), point(curves[name][0]))
        # Graphviz sometimes fails to route an edge among nested boxes.
        start = rects[tail].x + rects[tail].width / 2, rects[tail].y + rects[tail].height
        return straight(start, (rects[head].x + rects[head].width / 2, rects[head].y))

    placed = []
    for side, (panel, names) in enumerate(zip(panels, slots)):
        cards = {name: rects[slot] for name, slot in names.items()}
        boxes = {each.boxes[side].name: rects[f"cluster{i}"] for i, each in enumerate(clusters) if side in each.boxes}
        routes = [route(*edge) for edge in _edge_ids(panel, names)]
        if len(panels) > 1:
            routes = [straightened(edge, each, cards) for edge, each in zip(panel.edges, routes)]
        frames = {card.name: cards[card.name].grown(-halo_width(card)) for card in panel.cards}
        placed.append(PlacedPanel(panel, frames, boxes, spread(panel.edges, routes, cards)))
    return tuple(placed), width + 2 * MARGIN, height + 2 * MARGIN
