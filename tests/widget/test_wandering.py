"""A user who clicks at random must always get a picture."""

import json
import random

import jax
import jax.numpy as jnp
import pytest

import hlo_viz as hv
from hlo_viz.widget.actions import ACTIONS, go_to_step
from hlo_viz.widget.frame import frame
from hlo_viz.widget.timeline import Timeline
from hlo_viz.widget.view import View


def clicks(rng, timeline, view, shown):
    """The actions that the front end offers on a frame."""
    yield "go", {"step": rng.randrange(-1, len(timeline.record.steps))}
    yield "go", {"tab": rng.choice(["graph", "graph", "text", "source"])}
    yield "go", {"overlay": rng.choice(["diff", "diff", "masks"]), "query": rng.choice(["", "a"])}
    yield "resize", {"width": rng.choice([500, 720, 1400]), "height": 410}
    if view.step >= 0:
        yield "go", {"mode": rng.choice(["changes", "rewrites", "module"])}
    for change, part in filter(None, (shown["next"], shown["previous"])):
        yield "go", {"change": change, "part": part}
    for side, name, kind, _ in rng.sample(shown["cards"], min(2, len(shown["cards"]))):
        if kind in ("group", "stack"):
            yield "go", {"group": [*view.shown.group, name]}
        elif kind == "node":
            drawn = [card[1] for card in shown["cards"] if card[0] == side and card[2] == "node"]
            yield "select", {"name": name, "side": side}
            yield "toggle", {"name": name, "side": side, "opened": rng.random() < 0.8}
            yield "reveal", {"name": name, "side": side, "what": rng.choice(["users", "operands"]), "drawn": drawn}
            yield "note", {"name": name, "text": "a note"}
    if shown["node"]:
        yield "around", {}
        yield "go", {"history": not view.history}
        for name in shown["node"]["operands"][:1]:
            yield "show", {"name": name, "side": view.side}
    for found in (shown["found"] or {"results": []})["results"][:1]:
        yield "show", {"name": found["name"], "side": found["side"]}
    for file in (shown["source"] or [])[:1]:
        yield "go", {"line": [file["file"], rng.choice(file["lines"])[0]]}


def wander(trace, seed, length):
    rng, timeline = random.Random(seed), Timeline(trace._record)
    view, done = go_to_step(timeline, View(), min(0, len(trace.steps) - 1)), []
    for _ in range(length):
        shown = json.loads(json.dumps(frame(timeline, view), allow_nan=False))
        assert "error" not in shown, (shown["error"], done[-4:])
        assert shown["cards"], done[-4:]
        done.append(rng.choice(list(clicks(rng, timeline, view, shown))))
        view = ACTIONS[done[-1][0]](timeline, view, **done[-1][1])


def control_flow(x):
    def body(carry, row):
        return jax.lax.cond(row[0] > 0, jnp.sort, jax.nn.softmax, carry + row), jnp.argmax(row)

    return jax.lax.scan(body, x[0], x)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hv.trace(control_flow, jnp.ones((3, 4))),
        lambda: hv.load(hv.examples.text("gpu_model")).apply(
            "tfl-device-transform", "legalize-tfl", "constant-folding"
        ),
    ],
    ids=["control flow", "patterns"],
)
def test_random_clicks_always_give_a_picture(make):
    wander(make(), seed=0, length=150)
