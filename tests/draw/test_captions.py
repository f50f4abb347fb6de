"""A picture has the nodes that its caption is about."""

import re

import pytest

import hlo_viz as hv
from hlo_viz.changes.descriptions import describe
from hlo_viz.changes.summary import summarize
from hlo_viz.draw.scene import Size
from hlo_viz.draw.select import comparison
from hlo_viz.draw.select.parts import split_change
from tests.draw.test_cards import entry
from tests.draw.test_pictures import PANEL, drawing


def first_part(step, change, space=PANEL):
    """The names of the cards and boxes before and after, and the edges after."""
    sides = comparison.of_step(step._record)
    panels = drawing(step, space=space).part_scene(sides, split_change(sides, change, space)[0]).scene.panels
    names = [{card.name for card in each.cards} | {box.node for box in each.boxes} for each in panels]
    return *names, {(edge.tail, edge.head) for edge in panels[1].edges}


def only_change(step):
    (kind,) = summarize(step._record).kinds
    return kind.example


@pytest.mark.parametrize("space", [PANEL, Size(250, 260)])
def test_each_kinds_example_has_the_node_that_its_caption_names(train_trace, space):
    subject = re.compile(
        r"(?:^fused .* into|with the identical|^changed .*? of(?: \S+)??) ([^\s,]+)(?: from |, which |$)"
    )
    checked = set()
    for step in train_trace.steps[1:]:
        for kind in summarize(step._record).kinds:
            if named := subject.search(describe(kind.example)):
                assert named[1] in first_part(step, kind.example, space)[1], (step.name, describe(kind.example))
                checked.add(step.name)
    assert {"cse", "layout-assignment", "fusion", "fusion-wrapper"} <= checked


@pytest.mark.parametrize("twin", ["f32[] constant(3)", "f32[] negate(x)"])
def test_a_merge_shows_both_twins_before_and_the_one_that_is_left_after(twin):
    def module(*lines):
        body = ["x = f32[] parameter(0)", f"a = {twin}", "p = f32[] add(x, a)", *lines, "r = f32[] subtract(q, p)"]
        main = ["y = f32[] parameter(0)", "f = f32[] fusion(y), kind=kLoop, calls=inner"]
        return hv.load("\n".join(["HloModule m", "inner {", *body, "}", "ENTRY e {", *main, "}"])).initial

    step = hv.diff(module(f"b = {twin}", "q = f32[] multiply(x, b)"), module("q = f32[] multiply(x, a)"))
    before, after, edges = first_part(step, only_change(step))
    assert {"a", "b", "q"} <= before and "b" not in after and ("a", "q") in edges


def test_a_constant_that_was_edited_has_a_card_of_its_own():
    def module(attributes):
        return entry("x = f32[] parameter(0)", f"c = f32[] constant(2){attributes}", "y = f32[] add(x, c)").initial

    step = hv.diff(module(""), module(', frontend_attributes={is_constant="true"}'))
    before, after, _ = first_part(step, only_change(step))
    assert "c" in before & after
