from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hlo_viz import rewrite
from hlo_viz.changes.analysis import StepAnalysis
from hlo_viz.changes.descriptions import describe
from hlo_viz.examples import transformer
from hlo_viz.formats.load import load
from hlo_viz.passes import registry
from hlo_viz.xla.capture.compilation import trace

X = np.ones(4, np.float32)


def step_named(record, name):
    return next(step for step in record.steps if step.name == name)


def rewrites_of(name, function, *args):
    record = trace(function, *args)
    return StepAnalysis(step_named(record, name)).rewrites(record.call)


def assert_partition(step, groups):
    changes = StepAnalysis(step).diff
    assert sorted(name for group in groups for name in group.removed) == sorted(changes.removed)
    assert sorted(name for group in groups for name in group.added) == sorted(changes.added)
    assert sorted(name for group in groups for name in group.changed) == sorted((*changes.changed, *changes.moved))
    assert all(map(describe, groups))


@pytest.fixture(scope="module")
def train_step():
    function, shapes = transformer.make(1)
    return trace(function, *shapes)


def test_algsimp_is_told_from_the_log_without_noise(capfd):
    (only,) = rewrites_of("algsimp", lambda x: jnp.tanh(x / 4), X)
    assert (only.name, only.origin) == ("replace divide", "log")
    assert describe(only) == "divide(x, 4) → multiply(x, 0.25)"
    assert capfd.readouterr() == ("", "")


def test_the_log_splits_a_chain_that_the_diff_sees_as_one():
    record = trace(lambda x, y: jnp.tanh(jnp.abs(jnp.abs(x / 4)) * y.astype(np.float32)), X, X > 0)
    step = step_named(record, "algsimp")
    logged = StepAnalysis(step).rewrites(record.call)
    assert {"replace divide", "replace multiply"} <= {each.name for each in logged if each.origin == "log"}
    assert len(logged) >= len(StepAnalysis(step).inferred)
    assert_partition(step, logged)


def test_a_lowered_constant_is_told_by_its_ops_and_a_shape_stays_a_list():
    text = """func.func @main() -> tensor<3xi32> {
      %0 = "tf.Const"() {value = dense<2> : tensor<3xi32>} : () -> tensor<3xi32>
      return %0 : tensor<3xi32> }"""
    (step,) = rewrite.apply(load(text), [registry.resolve("legalize-tf")]).steps
    assert describe(step.rewrites[0]) == "tf.Const [2, 2, 2] → stablehlo.constant [2, 2, 2]"


def test_a_step_with_no_log_is_inferred():
    step = replace(step_named(trace(lambda x: x / 4, X), "algsimp"), compilation=None)
    (only,) = StepAnalysis(step).rewrites()
    assert (only.origin, describe(only)) == ("inferred", "divide(x, 4) → multiply(x, 0.25)")


def test_constant_folding_is_told_from_the_log():
    folded = rewrites_of("constant_folding", lambda x: x[:2] + jax.jit(lambda c: jnp.sqrt(c))(jnp.array([4.0, 9.0])), X)
    assert [(each.origin, describe(each)) for each in folded] == [("log", "sqrt([4, 9]) → [2, 3]")]


def test_cse_is_told_from_the_log():
    (only,) = rewrites_of("cse", lambda x: jnp.sin(x) - jnp.cos(jnp.sin(x)), X)
    assert (only.name, only.origin, only.added) == ("merge sine", "log", ())


def test_leaky_relu_is_one_inlining_and_one_fusion():
    record = trace(lambda x: jax.nn.leaky_relu(x), X)
    (inlining,) = StepAnalysis(step_named(record, "call-inliner")).inferred
    (fusion,) = StepAnalysis(step_named(record, "fusion")).rewrites(record.call)
    assert describe(inlining).startswith("inlined leaky_relu")
    assert describe(fusion).startswith("fused compare, multiply, select into ")
    assert (fusion.origin, fusion.removed) == ("log", ())


def test_every_node_that_differs_is_in_one_small_rewrite(train_step):
    for step in train_step.steps:
        for groups in (StepAnalysis(step).inferred, StepAnalysis(step).rewrites(train_step.call)):
            assert_partition(step, groups)
            sizes = [len(each.removed + each.added + each.changed) for each in groups if each.name != "prune"]
            assert max(sizes, default=0) <= 64, step.name


def test_the_log_explains_most_of_algsimp_and_nothing_of_layouts(train_step):
    origins = [each.origin for each in StepAnalysis(step_named(train_step, "algsimp")).rewrites(train_step.call)]
    assert origins.count("log") > 0.8 * len(origins)
    layouts = StepAnalysis(step_named(train_step, "layout-assignment")).rewrites(train_step.call)
    assert {each.origin for each in layouts} == {"inferred"}


def test_fusion_makes_one_rewrite_for_each_fusion_and_loses_no_op(train_step):
    step = step_named(train_step, "fusion")
    before, after = step.before.program, step.after.program
    made = [name for name, instr in after.instrs.items() if instr.op == "fusion" and name not in before.instrs]
    assert len([each for each in StepAnalysis(step).inferred if each.name == "fuse"]) == len(made)
    assert {after.instrs[name].op for name in StepAnalysis(step).diff.added} == {"fusion", "parameter"}
    assert not StepAnalysis(step).diff.removed


@pytest.mark.parametrize("path", ["mlir_logs/llcompiler_tree_dir", "mlir_logs/llcompiler_9417c27_log.mlir"])
def test_logs_of_other_compilers_are_grouped(corpus, path):
    steps = load(corpus / path).steps
    assert steps
    for step in steps:
        assert_partition(step, StepAnalysis(step).rewrites())
