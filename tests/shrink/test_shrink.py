"""`report.shrink()`. As written, floor(41 / 41) is 1; XLA's algsimp multiplies by 1 / 41 and gets 0."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlo_viz as hv

f32 = np.float32


def bucket(x):
    return jnp.floor(x / 41.0)


BUCKET_LINE = inspect.getsourcelines(bucket)[1] + 1


def with_one_41(*shape):
    x = np.random.default_rng(0).uniform(1, 30, shape).astype(f32)
    x.flat[x.size * 2 // 3] = 41
    return x


def ops(report):
    return [node.op.removeprefix("stablehlo.") for node in report.trace.initial.nodes]


def assert_is_the_bare_divide(small):
    assert small.culprit.name == "algsimp" and len(ops(small)) <= 6
    assert [x.ravel().tolist() for x in small.arguments] == [[41]]
    assert small.trace.initial.run(*small.arguments)[0].item() == np.floor(f32(41) / f32(41))


@hv.pattern("stablehlo.tanh")
def tanh_is_identity(op, b):
    return op.operands[0]


def test_a_train_step_with_one_bad_divide_ends_as_that_divide():
    import flax.linen as nn
    import optax

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(2, use_bias=False)(nn.relu(x + bucket(self.param("edges", nn.initializers.ones, 3))))

    x, model, optimizer = np.ones((4, 3), f32), Model(), optax.adam(1e-3)
    params = {"params": {"edges": with_one_41(3), "Dense_0": {"kernel": np.full((3, 2), 0.5, f32)}}}

    def train_step(params, state, x):
        loss, grads = jax.value_and_grad(lambda params: jnp.mean(model.apply(params, x) ** 2))(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    trace = hv.trace(train_step, params, optimizer.init(params), x)
    report = trace.verify()
    small = report.shrink()
    assert report.trace is trace and len(ops(report)) > 100
    assert_is_the_bare_divide(small)
    assert small.source == report.source == (__file__, BUCKET_LINE)


@pytest.mark.parametrize("form", ["function", "hlo"])
def test_it_gets_inside_a_loop_and_a_branch_with_the_failing_turns_values(form):
    def total(rows, flag):
        def turn(carry, row):
            return carry + lax.cond(flag, lambda: bucket(row), lambda: row), None

        return lax.scan(turn, rows[0], rows)[0]

    args = with_one_41(5, 3), np.True_
    trace = hv.trace(total, *args)
    trace = hv.load(trace[0].after.text) if form == "hlo" else trace
    assert_is_the_bare_divide(trace.verify(*args).shrink())


def test_a_pattern_is_applied_again_to_each_smaller_program():
    train_step, shapes = hv.examples.transformer.make(1, width=8, heads=2, length=4)
    args = hv.examples.transformer.fill(shapes)
    args[0]["layers"][0]["w1"] *= np.random.default_rng(0).normal(0, 100, (8, 32))
    loss = jax.jit(lambda *args: train_step(*args)[-1], keep_unused=True)
    trace = hv.load(loss.lower(*args).as_text()).apply(tanh_is_identity)
    small = trace.verify(*jax.tree.leaves(args)).shrink()
    assert small.culprit.name == "tanh_is_identity" and ops(small) == ["argument", "tanh", "func.return"]
    (x,) = small.arguments
    assert x.size == 1 and not np.allclose(np.tanh(x), x, rtol=1e-4, atol=0)


def test_axes_keep_the_size_that_the_fault_needs():
    @hv.pattern("stablehlo.sine")
    def wrong_if_long(op, b):
        return op.operands[0] if op.type.shape[0] >= 5 else None

    args = with_one_41(20, 6), with_one_41(6, 7)
    trace = hv.load(jax.jit(lambda x, w: jnp.sin(x @ w)).lower(*args).as_text()).apply(wrong_if_long)
    assert [x.shape for x in trace.verify(*args).shrink().arguments] == [(5, 1)]


def test_a_what_if_keeps_its_settings_and_the_export_can_be_the_culprit():
    trace = hv.trace(lambda x, w: (1 / (x + 0.0), w @ w), f32(-0.0), with_one_41(3, 3))
    what_if = trace.compile(disable=["algsimp"], options={"xla_cpu_enable_fast_min_max": False})
    small = what_if.verify().shrink()
    compilation = small.trace._record.steps[-1].compilation
    assert small.culprit.name == "stablehlo-to-hlo" and "dot_general" not in ops(small)
    assert (compilation.disable, compilation.options) == (("algsimp",), {"xla_cpu_enable_fast_min_max": False})


def test_the_number_of_candidates_bounds_the_work():
    report = hv.trace(bucket, with_one_41(6)).verify()
    assert report.shrink(candidates=0).arguments[0].shape == (6,)


def test_a_report_with_no_culprit_has_nothing_to_shrink_or_to_write():
    report = hv.trace(jnp.negative, f32(1)).verify()
    for method in (report.shrink, report.to_script):
        with pytest.raises(hv.HloVizError, match="blames no step"):
            method()


def test_a_saved_trace_cannot_apply_its_pattern_again(tmp_path):
    hv.load(jax.jit(jnp.tanh).lower(f32(2)).as_text()).apply(tanh_is_identity).save(tmp_path / "t.hlotrace")
    with pytest.raises(hv.HloVizError, match="holds what it did but not its function"):
        hv.load(tmp_path / "t.hlotrace").verify(f32(2)).shrink()


def test_a_dump_whose_fault_this_xla_lacks_says_so(tmp_path):
    module = "HloModule m\nENTRY main {{\n x = f32[] parameter(0)\n ROOT y = f32[] {}(x)\n}}\n"
    (tmp_path / "module_0000.m.before_optimizations.txt").write_text(module.format("sine"))
    (tmp_path / "module_0000.m.0000.simplification.after_algsimp.before_dce.txt").write_text(module.format("cosine"))
    report = hv.load(tmp_path).verify(f32(2))
    assert report.culprit.name == "algsimp"
    for method in (report.shrink, report.to_script):
        with pytest.raises(hv.HloVizError, match="made elsewhere"):
            method()


@pytest.mark.parametrize(("last", "is_symptom"), [(jnp.sqrt, np.isnan), (lambda y: 1 / (y + 1), np.isinf)])
def test_a_nan_or_an_infinity_stays_one(last, is_symptom):
    @hv.pattern("stablehlo.abs")
    def drop_abs(op, b):
        return op.operands[0]

    x = f32([2, -1, 3, 4])
    small = hv.load(jax.jit(lambda x: last(jnp.abs(x))).lower(x).as_text()).apply(drop_abs).verify(x).shrink()
    assert small.arguments[0].tolist() == [-1]
    assert is_symptom(small.trace.final.run(*small.arguments)[0]).all()
