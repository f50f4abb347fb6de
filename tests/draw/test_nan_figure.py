from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np

import hlo_viz as hv
from hlo_viz import nans
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.layout.placement import place
from hlo_viz.draw.metrics import HALO
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.render import svg
from hlo_viz.draw.render.themes import THEMES
from hlo_viz.draw.scene import Card, Edge, Panel, Scene, Span
from hlo_viz.draw.select import overview
from hlo_viz.examples import transformer
from hlo_viz.widget import actions
from hlo_viz.widget.frame import frame
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import View
from hlo_viz.widget.view_figure import view_figure


def opened(trace, *args):
    timeline = Timeline(trace._record, nan=nans.first_nan(trace._record, args, {}))
    return timeline, actions.opening(timeline, View())


def cards(timeline, view):
    return view_figure(timeline, view).figure.scenes[0].scene.panels[0].cards


def test_the_viewer_opens_on_the_values_of_the_turn_that_failed():
    xs = np.array([[1, 2], [3, 4], [5, -6], [-7, 8]], np.float32)
    t = hv.trace(lambda xs: jax.lax.scan(lambda c, x: (c + jnp.log(2 * x), None), jnp.zeros(2), xs)[0], xs)
    timeline, view = opened(t)
    drawn = {t.initial.node(card.name).op: card for card in cards(timeline, view) if card.grid}
    log, product = drawn["stablehlo.log"], drawn["stablehlo.multiply"]
    assert (view.selection, log.mark.name, log.grid.caption) == (log.name, "NaN born", "turn 2")
    assert [cell.text for cell in product.grid.rows[0]] == ["10", "-12"]
    assert log.highlighted and drawn["stablehlo.while"].highlighted and not product.highlighted
    assert frame(timeline, view)["node"]["tensors"][0]["rows"][0][1]["text"] == "NaN"
    for step in range(len(t.steps)):
        there = actions.go(timeline, view, step=step, overlay="diff")
        assert "error" not in frame(timeline, there)
    assert "error" not in frame(timeline, actions.go(timeline, view, step=0, mode="changes"))
    assert actions.to_nan(timeline, there).selection == log.name


def test_the_inspector_opens_on_the_slice_that_holds_the_nan():
    x = np.ones((20, 20), np.float32)
    x[15, 17] = -1
    (grid,) = frame(*opened(hv.trace(jnp.log, x)))["node"]["tensors"]
    assert [cell["at"] for row in grid["rows"] for cell in row if cell["text"] == "NaN"] == [[15, 17]]


def test_a_node_that_the_nan_comes_round_to_still_shows_the_turn_that_failed():
    t = hv.trace(lambda x: jax.lax.fori_loop(0, 9, lambda i, c: c * c - c, x), np.float32(30))
    drawn = {card.mark.name: card.grid for card in cards(*opened(t)) if card.mark}
    shown = {mark: (grid.caption, grid.rows[0][0].text) for mark, grid in drawn.items()}
    assert shown == {"infinity born": ("turn 5", "inf"), "NaN born": ("turn 5", "NaN")}


def test_the_overview_marks_the_layer_that_holds_the_nan():
    step, shapes = transformer.make(2, width=8, length=4)
    args = transformer.fill(shapes)
    args[0]["layers"][1]["g1"][5] = 1e30
    t = hv.load(jax.jit(step).lower(*args).as_text(debug_info=True))
    timeline, view = opened(t, *jax.tree.leaves(args))
    assert timeline.nan.nan.scope == "layer1/attn"
    top = {card.name: card for card in cards(timeline, actions.go(timeline, view, group=[]))}
    assert [name for name, card in top.items() if card.mark] == ["layer*"] and top["adam"].highlighted
    layers = cards(timeline, actions.go(timeline, view, group=["layer*"]))
    assert [(card.name, card.mark and card.mark.name, card.highlighted) for card in layers] == [
        ("layer0", None, False),
        ("layer1", "NaN born", True),
    ]


def test_the_overview_draws_the_paths_own_arrow_past_a_group_that_it_skips():
    module = hv.load(
        "HloModule m\nENTRY e {\n  a = f32[] parameter(0)\n  b = f32[] sine(a)\n  ROOT c = f32[] add(a, b)\n}"
    ).initial
    groups = [overview.Group(name, (name,)) for name in "abc"]
    (panel,) = overview.overview(
        overview.GroupTree(module._program), groups, Annotations(path=["a", "c"]), Overlay(module._timeline())
    ).panels
    assert {edge.tail + edge.head: edge.highlighted for edge in panel.edges} == {"ab": False, "bc": False, "ac": True}


def test_the_counts_between_two_highlighted_cards_clear_the_highlights_and_each_other():
    lines = ((Span("a card that is wide enough", "op"),),)
    pair = Card("a", lines, hidden_users=1, highlighted=True), Card("b", lines, hidden_operands=1, highlighted=True)
    (placed,) = place(Scene((Panel("", pair, edges=(Edge("a", "b"),)),))).panels
    root = ElementTree.fromstring(f"<g>{svg.paint(placed, THEMES['light'])}</g>")
    users, inputs = (float(each.get("y")) for each in root.iterfind(".//*[@data-reveal]"))
    above, below = (placed.cards[name].grown(HALO) for name in "ab")
    ascent, descent = 8, 2
    assert above.y + above.height <= users - ascent
    assert users + descent <= inputs - ascent
    assert inputs + descent <= below.y + 0.01


def test_the_figure_keeps_the_users_text_as_text():
    found = hv.trace(lambda p: p["<script>&"] * 2, {"<script>&": np.float32("nan")}).first_nan()
    root = ElementTree.fromstring(found.to_svg(notes={found.node: "<b>here</b>"}))
    text = " ".join(root.itertext())
    assert "p['<script>&']" in text and "<b>here</b>" in text and "NaN born" in text
    assert found.widget().selection == found.node.name
