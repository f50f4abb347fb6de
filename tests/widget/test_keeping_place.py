"""The viewer's paging, notes and search on a real model, from Python."""

import random
import re

import pytest

import hlo_viz as hv
from hlo_viz.widget.line_diff import line_diff
from tests.widget.test_notebook import act


@pytest.fixture(scope="module")
def model(train_trace):
    return train_trace


def place(frame):
    return frame["view"]["change"], frame["view"]["part"]


def tanh_of(module, layer):
    return [node.name for node in module.nodes if node.op.endswith("tanh") and f"layer{layer}" in node.scope]


@pytest.mark.parametrize("name", ["algsimp", "layout-assignment"])
def test_the_arrows_reach_every_kind_and_the_counts_add_up(model, name):
    widget = model[name].widget()
    frames = [widget._frame]
    while frames[-1]["next"]:
        frames.append(act(widget, "turn", way="next"))
    assert [frame["kind"]["title"] for frame in frames] == [title for _, title, *_ in frames[0]["kinds"]["rows"]]
    assert sum(frame["kind"]["count"] for frame in frames) == len(model[name].rewrites)


def test_the_left_arrow_retraces_the_right_one_part_by_part(model):
    widget = model["fusion"].widget()
    act(widget, "resize", width=500, height=250)
    forwards = [place(act(widget, "toggle-instances"))] + [place(act(widget, "turn", way="next")) for _ in range(20)]
    backwards = [place(act(widget, "turn", way="previous")) for _ in range(20)]
    assert backwards == forwards[-2::-1] and any(part for _, part in forwards)


def test_another_size_tab_or_mode_and_back_again_gives_the_same_part(model):
    widget = model["fusion"].widget()
    act(widget, "resize", width=500, height=250)
    frame = act(widget, "toggle-instances")
    while not all(place(frame)):
        frame = act(widget, "turn", way="next")
    for there, back in [
        (("resize", {"width": 1300, "height": 900}), ("resize", {"width": 500, "height": 250})),
        (("go", {"tab": "source"}), ("go", {"tab": "graph"})),
        (("go", {"mode": "module"}), ("go", {"mode": "changes"})),
        (("go", {"mode": "rewrites"}), ("go", {"mode": "changes"})),
        (("step-by", {"steps": -3}), ("back", {})),
    ]:
        act(widget, there[0], **there[1])
        assert act(widget, back[0], **back[1])["figure"] == frame["figure"], there


def test_a_click_that_waited_refers_to_the_picture_that_was_clicked(model):
    widget = model["fusion"].widget()
    side, name, *_ = widget._frame["cards"][-1]
    act(widget, "step-by", steps=-5)
    frame = act(widget, "select", name=name, side=side, seen=model["fusion"].index)
    assert (widget.step, frame["node"]["name"]) == (model["fusion"].index, name)


def test_a_note_stays_on_its_layer_at_every_step(model):
    widget = model.widget(step=-1, notes={tanh_of(model.initial, layer)[0]: f"note {layer}" for layer in (0, 1)})
    for step in model.steps[1:]:
        act(widget, "go", step=step.index, mode="module")
        assert {text: name in tanh_of(step.after, text[-1]) for name, text in widget.notes.items()} == {
            "note 0": True,
            "note 1": True,
        }, step


def test_notes_refuse_an_unknown_name(model):
    widget = model["fusion"].widget()
    with pytest.raises(hv.HloVizError, match="no node named 'nothing'"):
        widget.notes = {"nothing": "a note"}
    assert widget.notes == {}


def test_a_note_adds_its_node_to_no_picture(model):
    step = model["fusion"]
    (name, *_), plain = tanh_of(step.after, 1), step.widget()
    noted = step.widget(notes={name: "mine"})
    for fields in {"change": 0}, {"mode": "module"}:
        assert act(noted, "go", **fields)["cards"] == act(plain, "go", **fields)["cards"]
    assert noted.to_svg().count("data-panel") == 1 and "holds a note" in noted.to_svg()
    noted.selection = name
    assert "mine" in noted.to_svg()


def test_search_finds_a_name_of_another_step(model):
    later = {node.name for module in (model["fusion"].before, model["fusion"].after) for node in module.nodes}
    name = next(node.name for node in model[1].after.nodes[::-1] if node.op == "dot" and node.name not in later)
    widget = model["fusion"].widget()
    found = act(widget, "go", query=f"%{name}")["found"]["results"][0]
    frame = act(widget, "show", name=found["name"], side=found["side"], step=found["step"])
    assert frame["node"]["name"] == name and re.search(f'data-node="{name}"', frame["figure"])


@pytest.mark.parametrize("seed", range(20))
def test_a_line_diff_holds_both_texts(seed):
    rng = random.Random(seed)
    old, new = ([str(rng.randrange(rng.choice([4, 40]))) for _ in range(rng.randrange(30))] for _ in range(2))
    diff = list(line_diff(old, new))
    assert [line for sign, line in diff if sign != "+"] == old
    assert [line for sign, line in diff if sign != "-"] == new


def test_a_line_diff_marks_only_what_differs():
    diff = line_diff(["a", "}", "b", "c", "}"], ["a", "}", "x", "c", "}"])
    assert [each for each in diff if each[0] != " "] == [("-", "b"), ("+", "x")]
