"""A replacement has the value of what it replaced, by the interpreter, and neighbouring ones are told apart."""

import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from benchmarks.lineage import values
from hlo_viz.changes.analysis import StepAnalysis

X = np.ones((4, 4), np.float32)
KEY = np.zeros(2, np.uint32)
RECIPROCAL = "divide by a constant → multiply by its reciprocal"
NEGATIVE = "subtract a constant → add its negative"


def with_invariants(x, n):
    """XLA hoists what depends only on n out of the loop, and then drops the values that the loop no longer reads."""
    return jax.lax.while_loop(lambda s: s[0] < 9, lambda s: (s[0] + 1, s[1] + s[0] // 11 + s[0] % 11), (n, x))


def tolerance(x, y):
    return jnp.maximum(jnp.square(jnp.float32(1e-5)) * (0.0 + x @ y), x[0, 0])


PROGRAMS = {
    "bernoulli": (lambda key: jax.random.bernoulli(key, 0.3, (1, 1, 7, 7)), KEY),
    "fold_in": (lambda key, n: jax.random.fold_in(key, n), KEY, np.uint32(1)),
    "abs_twice": (lambda x: jax.jit(lambda y, scale: jnp.abs(jnp.abs(y) / scale))(x, 1.0), X),
    "variance": (jax.grad(lambda x: jnp.sin(x.var(-1, keepdims=True) * x).mean()), X),
    "floor_divide": (with_invariants, np.ones(4, np.int32), np.int32(0)),
    "tolerance": (tolerance, X, X),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_what_is_matched_or_replaced_has_the_same_value(name):
    record = hv.trace(*PROGRAMS[name])._record
    given = values.arguments(record.initial.program)
    sums = [values.sums(snapshot.program, given, record.call) for snapshot in record.snapshots]
    checked, false = 0, []
    for step, olds, news in zip(record.steps, sums, sums[1:]):
        analysis = StepAnalysis(step)
        pairs = [pair for rewrite in analysis.known_rewrites for pair in rewrite.replaced.items()]
        pairs += [(old, new) for new, old in analysis.diff.backward.renamed.items()]
        for old, new in pairs:
            if old in olds and new in news:
                checked += 1
                if not values.agree(olds[old], news[new], in_order=new not in analysis.diff.changed):
                    false.append((step.name, old, new))
    assert checked and false == []


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x - 1 - 2, {NEGATIVE: 2}),
        (lambda x: (x - 1) / 2, {NEGATIVE: 1, RECIPROCAL: 1}),
        (lambda x: x / jnp.sqrt(x / 4), {RECIPROCAL: 1, "divide by a square root → multiply by rsqrt": 1}),
        (lambda x: (x @ x).T / 4, {RECIPROCAL: 1, "transpose of a dot → the dot with its operands swapped": 1}),
    ],
)
def test_neighbours_on_one_source_line_are_one_rewrite_for_each_rule(function, expected):
    assert {kind.title: len(kind.rewrites) for kind in hv.trace(function, X)["algsimp"].kinds} == expected


def simplified(*lines):
    """What XLA's simplifier does to a function of a matrix x and a scalar i."""
    head = "HloModule m\nENTRY e {\n x = f32[4,4] parameter(0)\n i = s32[] parameter(1)\n"
    return hv.load(head + "\n".join(lines) + "\n}").compile()["algsimp"]


@pytest.mark.parametrize(
    ("lines", "title"),
    [
        (
            ["b = s32[4,4] broadcast(i), dimensions={}", "c = f32[4,4] convert(b)", "ROOT r = f32[4,4] add(x, c)"],
            "move a broadcast from before an elementwise op to after it",
        ),
        (["a = f32[4,4] abs(x)", "ROOT b = f32[4,4] abs(a)"], "several abs ops → one"),
    ],
)
def test_a_rule_is_named_though_xla_keeps_the_old_op_or_its_name(lines, title):
    assert title in [kind.title for kind in simplified(*lines).kinds]


def test_two_transposes_that_became_one_are_called_that(train_trace):
    step = train_trace["algsimp"]
    (kind,) = (kind for kind in step.kinds if kind.title == "several transposes → one")
    for rewrite in kind.rewrites:
        old, new = (module.node(rewrite.changed[0].name) for module in (step.before, step.after))
        assert old.op == old.operands[0].op == new.op == "transpose" != new.operands[0].op


def test_the_sentence_of_mixed_rewrites_counts_what_the_text_gained_and_lost(train_trace):
    step = train_trace["algsimp"]
    old, new = (Counter(re.findall(r"[\])}] ([a-z-]+)\(", module.text)) for module in (step.before, step.after))
    claims = re.findall(r"([\d,]+) (more|fewer) ([a-z-]+?)s\b", step.summary()["effect"].replace("ies", "ys"))
    assert len(claims) == 3
    for count, word, op in claims:
        assert new[op] - old[op] == int(count.replace(",", "")) * (1 if word == "more" else -1)


def test_a_dot_is_not_lost_in_the_constants_that_are_combined_after_it():
    trace = hv.trace(lambda x: jnp.einsum("ij,ij->i", x, x) / 3 * 4, X)
    (dot,) = (node for node in trace.initial.nodes if node.op == "stablehlo.dot_general")
    assert {trace.final.node(name).op for name in trace.history(dot).end} & {"reduce", "dot"}


def test_a_square_is_not_credited_to_the_addition_of_zero_after_it():
    trace = hv.trace(lambda x: jnp.square(x) + jnp.square(jnp.zeros_like(x)), X)
    (product,) = (node for node in trace[0].after.nodes if node.op == "multiply")
    assert trace.history(product).origin.startswith("chlo.square")
