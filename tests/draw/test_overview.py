"""An overview runs from inputs to outputs, and opens a model on its layers."""

from contextlib import nullcontext
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.draw.cards.panel import Annotations
from hlo_viz.draw.layout.placement import place
from hlo_viz.draw.overlay import Overlay, Subject
from hlo_viz.draw.select.overview import MAX_NODES, GroupTree, overview
from hlo_viz.ir.records import trace_of

LARGE = ["*basic_pitch*", "*conformer*", "*gemma3*", "*mixtral*", "*resnet50*", "*maxtext_1n1g*", "*llama3_8b_cp*"]


def drawn(tree, group):
    overlay = Overlay(Subject(trace_of(tree.program)))
    return place(overview(tree, tree.split(group), Annotations(), overlay)).panels[0]


def check_the_top(program):
    tree = GroupTree(program)
    groups, placed = tree.split(tree.root), drawn(tree, tree.root)
    assert sorted(name for group in groups for name in group.names) == sorted(program.instrs)
    assert set(groups[0].names) == set(program.main.params)
    first, second, *_, next_to_last, last = sorted(placed.cards, key=lambda name: placed.cards[name].y)
    assert (first, last) == ("inputs", "outputs")
    assert placed.cards[first].y < placed.cards[second].y and placed.cards[next_to_last].y < placed.cards[last].y

    # Every arrow stands for a value that depends on an input, or for a call.
    varying = {name for body in program.bodies.values() for name in body.params}
    for instr in program.instrs.values():
        if any(ref.name in varying for ref in instr.operands):
            varying.add(instr.name)
    home = {name: group.label for group in groups for name in group.names}
    flows = set()
    for instr in program.instrs.values():
        bodies = [program.bodies[body] for body in instr.bodies]
        readers = [instr.name, *(name for body in bodies for name in body.params)]
        flows |= {(home[ref.name], home[reader]) for ref in instr.operands if ref.name in varying for reader in readers}
        flows |= {(home[body.root], home[instr.name]) for body in bodies}
    is_constant = {group.label for group in groups if varying.isdisjoint(group.names)}
    flows.add((home[program.main.root], "outputs"))
    assert {(edge.tail, edge.head) for edge in placed.panel.edges if edge.tail not in is_constant} <= flows
    return tree


@pytest.mark.parametrize("pattern", LARGE)
def test_a_public_model_runs_from_its_inputs_to_its_outputs(corpus, pattern):
    (path,) = corpus.glob(f"*/{pattern}")
    tree = check_the_top(hv.load(path).initial._program)
    # The numbers in a stack of layers go one way.
    for stack in (group for group in tree.split(tree.root) if group.label == "layer_*"):
        numbers = [int(member.label[6:]) for member in stack.members if not member.is_unscoped]
        assert numbers == list(range(stack.repeats))


def test_every_group_of_a_train_step_can_be_opened_at_every_step(train_trace):
    for module in train_trace.initial, train_trace["algsimp"].after, train_trace.final:
        tree = check_the_top(module._program)
        labels = [group.label for group in tree.split(tree.root) if not group.is_unscoped]
        labels = [label for label in labels if label != "not called"]
        assert labels == ["inputs", "layer*", "layer* (backward)", "adam", "outputs"]
        pending = [((), tree.root)]
        for path, group in pending:
            assert tree.descend(path) is group
            inner = tree.split(group)
            assert sorted(name for each in inner for name in each.names) == sorted(group.names if inner else ())
            assert len({each.label for each in inner}) == len(inner) != 1 and (inner or len(group.names) <= MAX_NODES)
            pending += [((*path, each.label), each) for each in inner]


def flax_like(scope):
    """A model with the name scopes of Flax's linen, or with `nullcontext` only the parameters' names of NNX."""

    def dense(p, x, name):
        with scope(name):
            return x @ p["kernel"] + p["bias"]

    def apply(params, x):
        with scope("Model"):
            x = dense(params["embed"], x, "embed")
            for i, block in enumerate(params["blocks"]):
                with scope(f"blocks_{i}"):
                    inner = jax.nn.gelu(dense(block["up"], jax.nn.standardize(x), "up"))
                    x = x + dense(block["down"], inner, "down")
            return dense(params["head"], x, "head")

    def train_step(params, m, x):
        grads = jax.grad(lambda params: jnp.mean(jax.nn.log_softmax(apply(params, x))))(params)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        return jax.tree.map(lambda p, m: p - 1e-3 * m / (jnp.abs(m) + 1e-8), params, m), m

    def layer(rows, columns):
        return {"kernel": np.ones((rows, columns), "f"), "bias": np.ones(columns, "f")}

    params = {"embed": layer(3, 4), "blocks": [{"up": layer(4, 8), "down": layer(8, 4)}] * 3, "head": layer(4, 5)}
    return apply, train_step, params, np.ones((2, 3), "f")


def lowered(function, *args):
    return hv.load(jax.jit(function).lower(*args).as_text(debug_info=True)).initial


def layers(module):
    tree = check_the_top(module._program)
    return [(group.label, group.repeats) for group in tree.split(tree.root)[1:-1] if not group.is_unscoped]


@pytest.mark.parametrize(("scope", "blocks"), [(jax.named_scope, "blocks_*"), (nullcontext, "blocks[*]")])
def test_a_flax_model_opens_on_its_layers(scope, blocks):
    apply, train_step, params, x = flax_like(scope)
    forward = [("embed", 0), (blocks, 3), ("head", 0)]
    assert layers(lowered(apply, params, x)) == forward
    backward = [(f"{label} (backward)", repeats) for label, repeats in reversed(forward)]
    for step in train_step, lambda params, m, x: jax.jit(train_step)(params, m, x):
        assert layers(lowered(step, params, params, x)) == forward + backward
    assert ("inferred" in lowered(train_step, params, params, x).to_svg()) == (scope is nullcontext)


def test_the_weights_put_each_matrix_product_in_the_layer_that_its_hidden_scope_names():
    def products(scope):
        _, train_step, params, x = flax_like(scope)
        tree = GroupTree(lowered(train_step, params, params, x)._program)
        leaves = [member for group in tree.split(tree.root) for member in group.members or [group]]
        labels = {name: group.label for group in leaves for name in group.names}
        return [labels[instr.name] for instr in tree.program.main.instrs if instr.op == "stablehlo.dot_general"]

    inferred = [label.replace("[", "_").replace("]", "") for label in products(nullcontext)]
    assert inferred == products(jax.named_scope)


def test_a_model_that_holds_its_weights_opens_on_the_ops_that_repeat():
    apply, _, params, x = flax_like(nullcontext)
    assert layers(lowered(lambda x: apply(params, x), x)) == [("block A*", 3)]


def test_a_shared_constant_draws_no_arrow():
    lines = ["x = f32[] parameter(0)", 'c = f32[] constant(2), metadata={op_name="late/c"}']
    names = ["x", *(f"{scope}{i}" for scope in ("early", "late") for i in range(60))]
    lines += [
        f'{b} = f32[] add({a}, c), metadata={{op_name="{b.rstrip("0123456789")}/add"}}' for a, b in pairwise(names)
    ]
    tree = GroupTree(hv.load("\n".join(["ENTRY e {", *lines, "}"])).initial._program)
    edges = [(edge.tail, edge.head) for edge in drawn(tree, tree.root).panel.edges]
    assert edges == list(pairwise(["inputs", "early", "late", "outputs"]))
