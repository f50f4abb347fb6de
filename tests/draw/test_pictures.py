"""What makes a picture legible and truthful, checked on its geometry."""

import random
from itertools import combinations

import jax
import jax.numpy as jnp
import pytest

import hlo_viz as hv
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.step_figure import StepDrawing
from hlo_viz.draw.figures.summary_figure import summary_figure
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select import comparison, overview
from hlo_viz.draw.select.parts import split_change
from hlo_viz.draw.select.paths import between

PANEL = Size(396, 451)
"""One panel of a notebook cell 900 pixels wide, with text of 10 pixels."""


def drawing(step, **options):
    return StepDrawing(step._record, Overlay(step._timeline()), (Annotations(), Annotations()), **options)


def scenes(step, most=None):
    sides = comparison.of_step(step._record)
    for change in StepAnalysis(step._record).inferred[:most]:
        for part in split_change(sides, change, PANEL):
            yield drawing(step, space=PANEL).part_scene(sides, part)


def overlap(a, b):
    return a.x < b.x + b.width - 1 and b.x < a.x + a.width - 1 and a.y < b.y + b.height - 1 and b.y < a.y + a.height - 1


def words(card):
    return " ".join("".join(span.text for span in line) for line in card.lines)


def test_nearly_every_page_of_a_train_step_fits_without_zooming(train_trace):
    placed = [each for step in train_trace.steps for each in scenes(step, most=6)]
    assert sum(each.overflow(PANEL) <= 1.02 for each in placed) >= 0.93 * len(placed)
    for panel in (panel for each in placed for panel in each.panels):
        assert not any(overlap(a, b) for a, b in combinations(panel.cards.values(), 2))
        for card in panel.panel.cards:
            assert all(
                overlap(panel.cards[card.name], box) == (name == card.box)
                for name, box in panel.boxes.items()
                if len(panel.boxes) == 1
            )


def test_a_node_that_survives_keeps_its_place(train_trace):
    checked = 0
    for placed in scenes(train_trace["algsimp"], most=20):
        before, after = (panel.cards for panel in placed.panels)
        for name in before.keys() & after.keys():
            assert before[name] == after[name]
            checked += 1
    assert checked > 20


def test_paging_shows_every_op_that_a_pass_removed(train_trace):
    step = train_trace["algsimp"]
    drawn = {name for placed in scenes(step) for name in placed.panels[0].cards}
    assert {node.name for node in step.diff.removed if node.op not in ("constant", "broadcast")} <= drawn


def test_a_long_lowering_keeps_the_lowered_op_in_sight_and_its_reducer_closed():
    step = hv.load(hv.examples.text("argmax"), entry="sample").apply("legalize-tf")[0]
    rewrite = step.rewrites[-1]._record
    found = split_change(comparison.of_rewrite(step._record, rewrite), rewrite, PANEL)
    assert len(found) > 1
    assert all("draws" in part.names[0] for part in found)
    assert {rewrite.after.program.body_of[name] for part in found for name in part.names[1]} == {"sample"}


def test_an_op_that_vanished_inside_a_call_leaves_its_neighbours_in_the_after_panel():
    step = hv.trace(lambda x: jax.nn.leaky_relu(x, 0.2), jnp.ones(3))[0]
    assert step.diff.removed
    assert all(panel.cards for placed in scenes(step) for panel in placed.panels)


def test_a_fusion_is_a_box_around_the_ops_that_it_swallowed():
    trace = hv.trace(lambda x: jnp.sin(x) * jnp.cos(x), jnp.ones(3))
    step = next(step for step in trace.steps if any(node.op == "fusion" for node in step.diff.added))
    before, after = summary_figure(drawing(step)).scenes[0].scene.panels
    assert (before.boxes, [box.mark.name for box in after.boxes]) == ((), ["added"])
    assert {card.lines[0][0].text for card in after.cards if card.box} == {"sine", "cosine", "multiply"}


def test_a_card_reads_op_and_constant_then_type_and_attribute():
    trace = hv.trace(lambda x: jax.nn.relu(x.T / 4), jnp.ones((2, 3)))
    texts = [words(card) for card in summary_figure(drawing(trace["algsimp"])).scenes[0].scene.panels[0].cards]
    assert any(text.startswith("divide(·, 4)") and "f32[3,2]" in text for text in texts)
    assert any(text.startswith("transpose") and "perm {1,0}" in text for text in texts)
    assert not any(text.startswith(("constant", "broadcast")) for text in texts)


def test_operand_order_is_drawn_only_where_it_matters():
    module = hv.load(
        "ENTRY e {\na = f32[] parameter(0)\nb = f32[] parameter(1)\nd = f32[] subtract(b, a)\ns = f32[] add(d, a)\n}"
    ).initial
    edges = {(edge.tail, edge.head): edge.operand for edge in module._scene().panels[0].edges}
    assert edges == {("b", "d"): "0", ("a", "d"): "1", ("d", "s"): "", ("a", "s"): ""}


def test_the_overview_stacks_layers_and_loses_no_node(train_trace):
    program = train_trace.initial._program
    tree = overview.GroupTree(program)
    top = tree.split(tree.root)
    assert {group.label: group.repeats for group in top if group.stacked} == {"layer*": 2, "layer* (backward)": 2}
    pending, leaves = list(top), []
    for group in pending:
        inner = tree.split(group)
        pending += inner
        leaves += [] if inner else group.names
    assert sorted(leaves) == sorted(program.instrs)
    attention = {instr.name for instr in program.main.instrs if "step)/jvp(layer1)/attn/" in instr.scope}
    inside = program.main.by_name.keys() & tree.descend(["layer1", "attn"]).names
    assert attention == {name for name in inside if program.instr(name).op != "stablehlo.constant"} != set()


@pytest.mark.parametrize("seed", range(10))
def test_paths_hold_exactly_the_nodes_between_their_ends(seed):
    rng = random.Random(seed)
    operands = {i: (rng.randrange(i), rng.randrange(i)) for i in range(1, 30)}
    lines = [f"n{i} = f32[] add(n{a}, n{b})" for i, (a, b) in operands.items()]
    program = hv.load("\n".join(["ENTRY e {", "n0 = f32[] parameter(0)", *lines, "}"])).initial._program
    ancestors = {0: {0}}
    for i, (a, b) in operands.items():
        ancestors[i] = {i} | ancestors[a] | ancestors[b]
    start = rng.choice(sorted(ancestors[29] - {29}))
    assert set(between(program, "n29", f"n{start}")[0]) == {f"n{i}" for i in ancestors[29] if start in ancestors[i]}
