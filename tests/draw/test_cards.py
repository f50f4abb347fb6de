"""The numbers, names and labels in a picture say what is so."""

import random
import re
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.draw.cards.labels import card_lines
from hlo_viz.draw.cards.panel import Annotations, Marking
from hlo_viz.draw.figures.module_figure import Excerpt, ModuleDrawing
from hlo_viz.draw.layout.geometry import Rect, points_along
from hlo_viz.draw.layout.lettering import letter
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.select.module import complete_scene
from hlo_viz.ir import literals
from hlo_viz.widget import tensors
from hlo_viz.widget.view import View

SVG = "{http://www.w3.org/2000/svg}"


def entry(*lines):
    return hv.load("\n".join(["HloModule m", "ENTRY e {", *lines, "}"]))


def texts(svg, node=None):
    root = ElementTree.fromstring(svg)
    root = root if node is None else root.find(f".//*[@data-node='{node}']")
    return ["".join(each.itertext()) for each in root.iter(f"{SVG}text")]


def tooltips(svg, node):
    return [each.text for each in ElementTree.fromstring(svg).find(f".//*[@data-node='{node}']").iter(f"{SVG}title")]


@pytest.fixture(scope="module")
def modules(corpus):
    """A seeded sample of the public modules that are small enough to draw node by node."""
    paths = sorted(path for kind in ("hlo", "stablehlo", "tf", "tfl") for path in (corpus / kind).iterdir())
    found = []
    for path in random.Random(0).sample([path for path in paths if path.stat().st_size < 30_000], 90):
        try:
            found.append(hv.load(path).initial)
        except hv.HloVizError:
            continue
    return [module for module in found if len(module.nodes) <= 150]


def test_a_constant_on_a_card_is_exact_or_is_marked_and_in_the_tooltip(modules, train_trace):
    rounded = 0
    for module in *modules, train_trace["algsimp"].after:
        program = module._program
        for card in complete_scene(program).panels[0].cards:
            value = literals.constant_value(program.instr(card.name)) if len(card.lines[0]) > 1 else None
            span = card.lines[0][-1 if len(card.lines[0]) < 2 else 1]
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and span.role == "literal":
                text = span.text.strip()
                rounded += text.startswith("≈")
                full = re.search(f"{text} is (.*)", card.tooltip)[1] if text.startswith("≈") else text
                np.testing.assert_equal(value.dtype.type(full), value.flat[0])
    assert rounded > 3


def test_no_name_on_a_card_reads_as_a_constant(modules, train_trace):
    odd = entry("inf = f32[] parameter(0)", "true = f32[] negate(inf)", "negate.5 = f32[] negate(true)").initial
    for module in *modules, odd, train_trace.initial, train_trace.final:
        for card in complete_scene(module._program).panels[0].cards:
            for name in (span.text.strip() for line in card.lines for span in line if span.role == "name"):
                assert name not in ("true", "false", "none")
                with pytest.raises(ValueError, match="could not convert"):
                    float(name)


def test_constants_that_differ_look_different_in_one_picture():
    def module(value):
        return entry("x = f32[] parameter(0)", f"c = f32[] constant({value})", "y = f32[] add(x, c)").initial

    shown = re.findall(r"0\.333\d*", " ".join(texts(hv.diff(module(0.3333123), module(0.3333789)).to_svg())))
    assert set(shown) == {"0.33331", "0.33338"}


def test_the_value_that_feeds_floor_is_not_shown_as_one():
    module = hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(41))["algsimp"].after
    svg, names = module.to_svg(values=True), {node.op: node.name for node in module.nodes}
    assert "0.99999994" in texts(svg, names["multiply"]) and "0" in texts(svg, names["floor"])
    assert "≈0.0244 is 0.024390243" in tooltips(svg, names["multiply"])[0]


@pytest.mark.parametrize("factor", [25.1, 25.1234, -25.1789, 1 / 3])
def test_bounds_are_rounded_outwards(factor):
    module = entry(
        "x = s32[] parameter(0)", "one = s32[] constant(1)", "four = s32[] constant(4)",
        "n = s32[] clamp(one, x, four)", "f = f32[] convert(n)",
        f"c = f32[] constant({factor})", "y = f32[] multiply(f, c)",
    ).initial  # fmt: skip
    low, high = sorted(np.float32(factor) * np.float32([1, 4]))
    facts = hv.infer(module)
    lower, upper = (texts(facts.to_svg(bound=bound), "y") for bound in ("lower", "upper"))
    assert np.float32(lower[-3].lstrip("≈")) <= low and np.float32(upper[-3].lstrip("≈")) >= high


def test_the_legend_of_masks_does_not_call_a_card_unchanged():
    assert "unchanged" not in texts(hv.infer(hv.trace(jnp.sin, 1.0).initial).to_svg())


def test_a_grid_shows_the_slice_that_its_caption_counts_and_tells_nan_from_infinity():
    x = np.ones((3, 20, 40), "f")
    x[0, 0, :2], x[2, 17, 33] = 0, -1
    svg = entry("x = f32[3,20,40] parameter(0)", "y = f32[3,20,40] log(x)").initial.to_svg(values=(x,))
    assert "[2,15,32]…; 0 to 0, 1 NaN, 2 -inf" in texts(svg, "y") and "[2,17,33] NaN" in tooltips(svg, "y")


def test_values_mark_the_groups_that_hold_a_nan():
    def model(x):
        for name, function in ("masked", lambda x: jnp.exp(x - jnp.inf)), ("fine", jnp.cos), ("broken", jnp.log):
            with jax.named_scope(name):
                for _ in range(55):
                    x = jnp.sin(x)
                x = function(x - 2)
        return x

    root = ElementTree.fromstring(hv.trace(model, np.ones(2, "f")).initial.to_svg(values=True))
    marks = {card.get("data-group"): card.get("data-mark") for card in root.iterfind(".//*[@data-group]")}
    nan, infinity = "holds a NaN", "holds an infinity"
    assert marks == {"inputs": None, "masked": infinity, "fine": None, "broken": nan, "outputs": nan}


def test_a_reduce_with_two_results_shows_the_one_that_is_used():
    trace = hv.trace(jnp.argmax, np.float32([0.5, 7.5, 9.5, 1.5]))
    for module in trace.initial, trace[0].after:
        reduce = next(node.name for node in module.nodes if node.op.endswith("reduce"))
        shown = texts(module.to_svg(values=True, around=reduce), reduce)
        assert "2" in shown and "9.5" not in shown


FOLD = (
    "x = s32[2,3] parameter(0)", "i = s32[2,3] iota(), iota_dimension=1", "c = s32[2] constant({10, 20})",
    "b = s32[2,3] broadcast(c), dimensions={0}", "k = s32[2,3] constant({{1, 1, 1}, {2, 2, 9}})",
    "s = s32[2,3] clamp(i, k, b)", "ROOT y = s32[2,3] multiply(x, s)",
)  # fmt: skip


@pytest.mark.parametrize("name", ["constant-folding", "constant_folding"])
def test_a_fold_shows_every_operand(name):
    trace = entry(*FOLD).apply(name) if "-" in name else entry(*FOLD).compile()
    timeline = trace._timeline()
    view = View(step=trace[name].index, mode="rewrites", change=0)
    grids = [[[int(cell["text"]) for cell in row] for row in grid["rows"]] for grid in tensors.of_fold(timeline, view)]
    operands = [np.indices((2, 3))[1], np.array([[1, 1, 1], [2, 2, 9]]), np.repeat([[10], [20]], 3, axis=1)]
    assert grids == [each.tolist() for each in (*operands, np.clip(operands[1], operands[0], operands[2]))]


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        ("sharding={mesh['data'=4,'model'=2], [{'data'}, {'model'}]}", "P('data', 'model')"),
        ("sharding={mesh['data'=4,'model'=2], [{'data', 'model'}, {}]}", "P(('data', 'model'), None)"),
        ("sharding={mesh['a'=2], [{}, {}], unreduced={'a'}}", "P(None, None, unreduced={'a'})"),
        ("sharding={mesh[], replicated}", "replicated"),
        ("sharding={devices=[4,1,2]<=[8] last_tile_dim_replicate}", "tiles 4×1, 2 copies"),
        (
            r'sharding={devices=[4,2]<=[8]}, frontend_attributes={xla.sdy.sharding="#sdy.sharding<@mesh, '
            r'[{\"data\"}, {\"model\"}]>"}',
            "P('data', 'model')",
        ),
    ],
)
def test_a_sharding_reads_as_a_partition_spec(attribute, text):
    program = entry(f"x = f32[8,8] parameter(0), {attribute}").initial._program
    assert text in [
        span.text.strip() for line in card_lines(program, program.instr("x"), [], brief=True) for span in line
    ]


def test_labels_lie_clear_of_cards_marks_and_each_other_and_titles_clear_of_edges(modules, train_trace):
    def panel(module, **excerpt):
        drawing = ModuleDrawing(module._program, Overlay(module._timeline()), Annotations())
        if module is train_trace.final:
            drawing = replace(drawing, marking=Marking(dict.fromkeys(module._program.instrs, "added")))
        return drawing.figure(Excerpt(**excerpt)).scenes[0].panels[0]

    names = random.Random(0).sample(list(train_trace.final._program.instrs), 25)
    panels = [*map(panel, modules), *(panel(train_trace.final, around=name) for name in names)]
    wanted = written = titles = 0
    for placed in panels:
        lettering, cards = letter(placed), placed.panel.cards
        corners = [placed.cards[card.name] for card in cards if card.mark]
        solid = [*placed.cards.values(), *(Rect(x - 6.5, y - 5.5, 13, 13) for x, y, _, _ in corners)]
        headings = [title.rect for each in lettering.titles.values() for title in each]
        for a, b in combinations([label.rect for label in lettering.labels], 2):
            assert not a.overlaps(b)
        assert not any(label.rect.overlaps(rect) for label in lettering.labels for rect in (*solid, *headings))
        assert not any(
            rect.holds(point) for rect in headings for route in placed.routes for point in points_along(route)
        )
        counts = sum(bool(card.hidden_operands) + bool(card.hidden_users) for card in cards)
        assert sum(bool(label.reveals) for label in lettering.labels) == counts
        wanted += sum(bool(edge.operand) + bool(edge.result) for edge in placed.panel.edges)
        written += len(lettering.labels) - counts
        titles += len(headings)
    assert titles > 30 and written == wanted > 300


def test_a_copy_into_another_layout_shows_that_layout():
    module = entry("x = f32[2,3]{0,1} parameter(0)", "y = f32[2,3]{1,0} copy(x)", "z = f32[2,3]{1,0} copy(y)").initial
    shown = {name: " ".join(texts(module.to_svg(), name)) for name in "xyz"}
    assert "f32[2,3]{0,1}" in shown["x"] and "f32[2,3]{1,0}" in shown["y"] and "{" not in shown["z"]


def test_a_weights_card_names_its_argument_and_the_end_of_its_path():
    weights = {"encoder": {"block_0": {"dense": {"bias": jnp.ones(2)}}}, "gain": jnp.ones(2)}
    trace = hv.trace(lambda params, state: jax.tree.map(jnp.add, params, state), weights, weights)
    for module in trace.initial, trace.final:
        shown = " ".join(texts(module.to_svg())).split()
        assert {"params…dense.bias", "state…dense.bias", "params.gain", "state.gain"} <= set(shown)


def test_an_op_that_must_not_fold_has_a_grid_on_neither_side():
    svg = hv.load(hv.examples.text("must_not_fold")).apply("constant-folding")[0].to_svg()
    cards = ElementTree.fromstring(svg).findall(".//*[@data-node='ones']")
    before, after = (["".join(each.itertext()) for each in card.iter(f"{SVG}text")] for card in cards)
    assert before == ["broadcast(1) ones", "f32[1000,1000]"] and set(before) < set(after)
