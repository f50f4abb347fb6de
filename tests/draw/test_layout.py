import random
from itertools import combinations

import pytest

from hlo_viz.draw.layout.placement import place
from hlo_viz.draw.scene import Box, Card, Edge, Panel, Scene, Size, Span


def random_panel(rng, size):
    boxes = []
    for i in range(rng.randrange(4)):
        boxes.append(Box(f"b{i}", (Span("box", "op"),), rng.choice(["", *(box.name for box in boxes)])))
    homes = [box.name for box in boxes] + rng.choices(["", "", *(box.name for box in boxes)], k=size)
    rng.shuffle(homes)
    cards = [Card(f"c{i}", ((Span("x" * rng.randrange(3, 20), "op"),),), box=home) for i, home in enumerate(homes)]
    ends = [(rng.randrange(i), i) for i in range(1, len(cards)) for _ in range(rng.randrange(4))]
    return Panel("", tuple(cards), tuple(reversed(boxes)), tuple(Edge(f"c{a}", f"c{b}", "0") for a, b in ends))


def random_scene(seed):
    """Its union has cycles and tangled boxes that no real pass makes."""
    rng = random.Random(seed)
    before, after = random_panel(rng, rng.randrange(1, 14)), random_panel(rng, rng.randrange(1, 14))
    shared = rng.randrange(min(len(before.cards), len(after.cards)) + 1)
    names = ([card.name for card in rng.sample(panel.cards, shared)] for panel in (after, before))
    return Scene((before, after), places=dict(zip(*names)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_cards_never_overlap_and_lie_inside_their_boxes(seed):
    for placed in place(random_scene(seed), Size(400, 450)).panels:
        corners = {name: ((r.x, r.y), (r.x + r.width, r.y + r.height)) for name, r in placed.cards.items()}
        for a, b in combinations(placed.cards, 2):
            assert not any(placed.cards[a].holds(corner, -1) for corner in corners[b])
        for card in placed.panel.cards:
            assert not card.box or all(placed.boxes[card.box].holds(corner, 1) for corner in corners[card.name])
        assert len(placed.routes) == len(placed.panel.edges)
