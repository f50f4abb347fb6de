"""The widget from Python, with no browser."""

import json
import time
from xml.etree import ElementTree

import comm
import ipywidgets
import jax
import jax.numpy as jnp
import pytest

import hlo_viz as hv
from hlo_viz import ops
from hlo_viz.widget import explanations


@pytest.fixture(scope="module")
def trace():
    return hv.trace(lambda x: jax.nn.leaky_relu(x / 4), jnp.ones(3))


def named(module, op):
    return next(node.name for node in module.nodes if node.op == op)


def act(widget, do, **arguments):
    """As the front end would, waiting for any work on the widget's thread."""
    widget._handle_custom_msg({"do": do, **arguments}, [])
    while widget._busy:
        time.sleep(0.005)
    assert "error" not in widget._frame, widget._frame["error"]
    return json.loads(json.dumps(widget._frame, allow_nan=False))


def test_step_links_both_ways_with_a_slider(trace):
    widget, slider = trace.widget(), ipywidgets.IntSlider(max=len(trace.steps) - 1)
    ipywidgets.link((slider, "value"), (widget, "step"))
    slider.value = 2
    assert widget._frame["view"]["step"] == 2
    act(widget, "go", step=1)
    assert slider.value == 1


def test_two_widgets_link_their_step_and_selection(trace):
    first, second = trace.widget(), trace.widget()
    for trait in "step", "selection":
        ipywidgets.link((first, trait), (second, trait))
    first.selection = named(trace[0].after, "select")
    first.step = len(trace.steps) - 1
    assert (second.step, second.selection) == (first.step, first.selection)
    assert trace.final.node(second.selection).op == "select"


@pytest.mark.parametrize(
    "trait, value", [("step", 99), ("selection", "nothing"), ("rewrite", 99), ("overlay", "x"), ("bound", "x")]
)
def test_a_trait_refuses_what_is_not_there_and_keeps_its_value(trace, trait, value):
    widget = trace.widget()
    was = getattr(widget, trait)
    with pytest.raises(hv.HloVizError, match=str(value)):
        setattr(widget, trait, value)
    assert getattr(widget, trait) == was


def test_the_selection_follows_a_replacement_forwards_and_back(trace):
    algsimp = trace["algsimp"]
    widget = trace.widget(step=algsimp.index - 1, selection=named(algsimp.before, "divide"))
    widget.step = algsimp.index
    assert algsimp.after.node(widget.selection) in algsimp.diff.added
    widget.step = -1
    assert trace.initial.node(widget.selection).op == "stablehlo.divide"


def test_every_view_of_every_step_draws(trace):
    widget = trace.widget()
    for step in range(-1, len(trace.steps)):
        for mode in "changes", "module":
            act(widget, "go", step=step, mode=mode)
            for tab, overlay in ("text", "diff"), ("source", "diff"), ("graph", "masks"), ("graph", "values"):
                side, name, *_ = act(widget, "go", tab=tab, overlay=overlay, history=True)["cards"][0]
                assert act(widget, "select", name=name, side=side)["node"]["name"] == name
            act(widget, "go", overlay="diff")


def test_paging_reaches_every_rewrite():
    trace = hv.load(hv.examples.text("gpu_model")).apply("tfl-device-transform")
    widget = trace.widget()
    frame, patterns = act(widget, "go", change=0), {}
    while True:
        patterns[widget.rewrite] = frame["pattern"]["name"]
        if not frame["next"]:
            break
        frame = act(widget, "turn", way="next")
    assert list(patterns.values()) == [rewrite.name for rewrite in trace[0].rewrites]


def test_picking_a_dynamic_element_names_the_parameter_at_fault():
    widget = hv.infer(hv.load(hv.examples.text("masks")).initial).widget()
    assert 'data-cell="[2]"' in widget._frame["figure"]
    assert act(widget, "select", name="pooled", element=[0])["node"]["section"]["path"] == ["pooled", "shape", "batch"]
    assert act(widget, "pick-element", at=[1])["node"]["section"]["path"] == ["pooled"]


def test_hidden_users_are_one_click_away():
    users = "\n".join(f"u{i} = f32[] negate(p)" for i in range(90))
    widget = hv.load(f"ENTRY e {{\np = f32[] parameter(0)\n{users}\n}}").widget(selection="p")
    drawn = [card[1] for card in widget._frame["cards"]]
    assert f"+{91 - len(drawn)}" in widget.to_svg()
    assert len(act(widget, "reveal", name="p", side=1, what="users", drawn=drawn)["cards"]) == len(drawn) + 6


def test_paths_run_between_two_selections():
    widget = hv.load(hv.examples.text("folding")).widget(selection="top")
    act(widget, "go", anchor="top")
    assert {card[1] for card in act(widget, "select", name="corner")["cards"]} == {"top", "table", "turned", "corner"}


def test_a_click_meant_for_another_step_lands_on_the_last_page(trace):
    widget = trace["algsimp"].widget()
    assert "multiply" in act(widget, "go", mode="rewrites", change=7, part=3)["figure"]


def test_verifying_goes_on_while_the_user_looks_around():
    widget = hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(41)).widget()
    widget._handle_custom_msg({"do": "verify"}, [])
    act(widget, "go", step=-1)
    assert widget._tree["verdict"]["outcome"] == "rounding"
    assert (widget._tree["steps"][widget.step]["name"], widget.overlay) == ("algsimp", "values")


def test_an_unknown_trait_is_refused(trace):
    with pytest.raises(hv.HloVizError, match="no trait 'stage'"):
        trace.widget(stage=1)


def test_the_picker_opens_another_entry():
    widget = hv.load(hv.examples.text("leaky_relu"), entry="static").widget()
    assert "gradient" in widget._tree["entries"]
    assert "tf.LeakyReluGrad" in act(widget, "entry", entry="gradient")["figure"]


def test_the_list_counts_the_ops_that_will_run(trace):
    widget = trace.widget()
    while widget._tree["counting"]:
        act(widget, "count")
    index = trace["fusion"].index
    before, after = widget._tree["ops"][index : index + 2]
    entry = trace["fusion"].after.text.partition("ENTRY")[2]
    assert before > after == entry.count(" = ")


def test_every_pass_and_op_of_a_train_step_is_explained(train_trace):
    assert [step.name for step in train_trace.steps if not explanations.of_pass(step.name)] == []
    instrs = [instr for module in (train_trace.initial, train_trace.final) for instr in module._program.instrs.values()]
    assert {instr.op for instr in instrs if not ops.describe(instr)} == set()


def test_a_pass_is_explained_whatever_number_or_type_ends_its_name():
    of_pass = explanations.of_pass
    assert of_pass("apply-xla-transforms-109") == of_pass("apply-xla-transforms") != ""
    assert of_pass("float-normalization-f8e4m3fn") == of_pass("float-normalization") != ""
    assert of_pass("float-normalization-bf16") != of_pass("float-normalization")
    assert of_pass("fusion-of-another-kind") == ""


def test_verify_keeps_the_arguments_that_were_verified():
    widget = hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(40)).verify(jnp.float32(41)).widget()
    verdict = widget._tree["verdict"]
    act(widget, "verify")
    assert widget._tree["verdict"] == verdict and verdict["outcome"] == "rounding"


def test_the_arguments_trait_is_what_verify_runs():
    widget = hv.trace(lambda x: jnp.floor(x / 41.0), jnp.float32(40)).widget()
    with pytest.raises(hv.HloVizError, match="shape"):
        widget.arguments = (jnp.ones(3),)
    widget.arguments = (jnp.float32(41),)
    act(widget, "verify")
    assert widget._tree["verdict"]["outcome"] == "rounding"


def test_a_lone_module_is_not_said_to_be_the_input(trace):
    frame = trace.final.widget()._frame
    assert frame["headline"][1].startswith("This module has") and "came in" not in frame["about"]
    assert trace.widget(step=-1)._frame["headline"][1].startswith("Before the first pass")


def test_to_svg_follows_the_theme_and_takes_a_path(trace, tmp_path):
    widget = trace.widget(theme="dark")
    assert widget.to_svg(tmp_path / "dark.svg") == (tmp_path / "dark.svg").read_text(encoding="utf-8")
    assert widget.to_svg() == widget.to_svg(theme="dark") != widget.to_svg("light") == widget.to_svg(theme="light")


def test_a_small_trace_opens_on_its_most_telling_pass_and_a_large_one_on_the_program(trace, train_trace):
    assert trace.widget().step == trace["fusion"].index
    widget = train_trace.widget()
    act(widget, "count")
    assert (widget.step, widget._tree["telling"]["step"]) == (-1, train_trace["fusion"].index)


def test_names_of_the_input_can_be_given_without_a_step(trace):
    name = named(trace.initial, "stablehlo.divide")
    widget = trace.widget()
    widget.selection = name
    assert (widget.step, widget.selection) == (-1, name)
    assert trace.widget(selection=name, notes={name: "here"}).notes == {name: "here"}


def test_the_first_message_has_the_first_frame(trace, monkeypatch):
    states, create = [], comm.create_comm
    monkeypatch.setattr(comm, "create_comm", lambda **given: states.append(given["data"]["state"]) or create(**given))
    trace.widget()
    assert states[-1]["_frame"]["figure"] and states[-1]["_tree"]["steps"]


def module_with(*lines):
    return hv.load("\n".join(["HloModule m", "ENTRY e {", "x = f32[2] parameter(0)", *lines, "}"]))


def test_beside_a_listing_a_removal_shows_the_side_that_has_the_node():
    widget = module_with("unused = f32[2] sine(x)", "ROOT y = f32[2] negate(x)").apply("dce").widget(tab="text")
    assert [panel["side"] for panel in widget._frame["panels"]] == [0]
    assert widget.to_svg().count("data-panel") == 1 and 'data-node="unused"' in widget.to_svg()
    widget.selection = "y"
    assert 'data-node="unused"' not in widget.to_svg()


def test_an_exported_example_says_which_kind_and_which_part_it_is(train_trace):
    widget = train_trace["fusion"].widget()
    frame = act(widget, "resize", width=400, height=200)
    while frame["kind"]["parts"] == 1:
        frame = act(widget, "turn", way="next")
    kind, text = frame["kind"], " ".join(ElementTree.fromstring(widget.to_svg()).itertext())
    assert f"{kind['count']} × {kind['title']}" in text and f"part 1 of {kind['parts']}" in text


def test_masks_open_the_body_that_holds_the_change_and_count_each_node_once():
    trace = hv.trace(lambda x: jax.lax.fori_loop(0, 3, lambda i, x: jnp.sin(jnp.cos(x) / 4), x), 1.0)
    widget = trace["algsimp"].widget(overlay="masks")
    frame = act(widget, "go", level="kind", change=0)
    assert named(trace["algsimp"].after, "multiply") in [name for _, name, *_ in frame["cards"]]
    assert f" {len(frame['cards'])} of " in frame["panels"][0]["title"]


def test_the_source_view_lists_the_users_file_before_a_librarys():
    def at(file, line):
        return f'metadata={{source_file="{file}" source_line={line}}}'

    library = "/env/site-packages/flax/linear.py"
    lines = f"a = f32[2] sine(x), {at(library, 1)}", f"b = f32[2] sine(a), {at(library, 2)}"
    widget = module_with(*lines, f"c = f32[2] sine(b), {at('/home/model.py', 7)}").widget(tab="source")
    assert [each["file"] for each in widget._frame["source"]] == ["/home/model.py", library]
