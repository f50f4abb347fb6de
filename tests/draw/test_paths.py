"""Paths go wherever values do, and nowhere else."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.figures.module_figure import Excerpt, ModuleDrawing
from hlo_viz.draw.overlay import Overlay
from hlo_viz.draw.select.paths import between

COUNT = 4


def random_function(seed):
    """Mixes its arguments in a loop, a branch and a function with several callers."""
    rng = random.Random(seed)
    shared = jax.jit(lambda x: 2 * x)

    def mixing():
        reads = [rng.sample(range(COUNT), rng.choice([1, 1, 1, 2])) for _ in range(COUNT)]
        return lambda *xs: tuple(shared(sum(xs[i] for i in each)) for each in reads)

    turn, left, right = mixing(), mixing(), mixing()

    def function(turns, which, *xs):
        xs = jax.lax.fori_loop(0, turns, lambda _, xs: turn(*xs), xs)
        return [jnp.sqrt(x) for x in jax.lax.cond(which, left, right, *xs)]

    return function


@pytest.mark.parametrize("seed", range(4))
def test_there_is_a_path_exactly_where_an_argument_can_change_a_result(seed):
    function = jax.jit(random_function(seed), keep_unused=True)
    runs = [(turns, which) for turns in range(COUNT + 1) for which in (False, True)]
    reaches = [np.any([function(*run, *row) for run in runs], axis=0) for row in np.eye(COUNT, dtype="f")]
    lowered = function.lower(1, True, *np.ones(COUNT, "f"))
    for text in lowered.as_text(), lowered.as_text("hlo"):
        program = hv.load(text).initial._program
        results = program.instr(program.main.root).operands
        for name, expected in zip(program.main.params[2:], reaches):
            for result, is_reached in zip(results, expected):
                if is_reached:
                    assert {name, result.name} <= set(between(program, name, result.name).names)
                else:
                    with pytest.raises(hv.HloVizError, match="no value flows"):
                        between(program, name, result.name)


def test_a_path_into_a_loop_is_drawn_unbroken():
    def rnn(w, xs):
        return jax.lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), xs[0], xs)[0]

    trace = hv.trace(rnn, np.ones((4, 4), "f"), np.ones((3, 4), "f"))
    for module in trace.initial, trace[0].after, trace.final:
        program = module._program
        dot = next(node.name for node in module.nodes if "dot" in node.op)
        drawing = ModuleDrawing(program, Overlay(module._timeline()), Annotations())
        (panel,) = drawing.figure(Excerpt(between=(program.main.params[0], dot))).scenes[0].scene.panels
        reached = [program.main.params[0]]
        stands_for = {card.name: card.stands_for or card.name for card in panel.cards}
        for name in reached:
            reached += {edge.head for edge in panel.edges if stands_for[edge.tail] == name} - set(reached)
        assert dot in reached
