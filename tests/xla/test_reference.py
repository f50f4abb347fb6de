"""A run as written, at sizes that reach the library kernels and the passes for long sums."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from numpy.lib.stride_tricks import sliding_window_view

from hlo_viz import jaxlib_api
from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.syntax.mlir_attributes import decode, encode_literal
from hlo_viz.xla import pass_log, reference, runtime
from hlo_viz.xla.capture.compilation import trace
from hlo_viz.xla.dispatch import dispatch
from hlo_viz.xla.job import Job
from hlo_viz.xla.run import run

f32, f64, bf16 = np.float32, np.float64, ml_dtypes.bfloat16


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(f32)


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(f32)


@pytest.fixture(params=["stablehlo", "hlo"])
def as_written(request):
    def result(function, *args):
        lowered = jax.jit(function).lower(*args)
        program = (
            hlo.read(lowered.as_text("hlo")) if request.param == "hlo" else mlir.from_module(lowered.compiler_ir())
        )
        (only,) = run(program, args)
        return only

    return result


def test_a_pass_that_is_new_to_us_is_off():
    passes = ["tomorrows-rewriter", "layout-assignment", "float-normalization-f6e2m3fn"]
    assert reference.optional(passes, "cpu") == ("tomorrows-rewriter",)


@pytest.mark.parametrize("flags", ["", "--xla_disable_hlo_passes=algsimp"])
def test_no_optimisation_runs_even_in_a_nested_pipeline(flags, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", flags)
    job = Job(runtime.SMALLEST_MODULE, "hlo", strict=True)
    ran = pass_log.passes(dispatch(runtime.log, job, pass_log.LEVELS))
    assert {"layout-assignment", "gather_simplifier"} <= ran
    assert not ran & {
        "algsimp",
        "cse",
        "fusion",
        "dot-library-rewriter",
        "tree_reduction_rewriter",
        "transpose-folding",
    }


def test_a_sum_of_squares_after_a_dot(as_written):
    """jit gets this wrong on jax 0.10.2 (jax-ml/jax 39103)."""
    points = np.zeros((32769, 3), f32)
    points[:, 0] = np.arange(len(points))
    got = as_written(
        lambda p, basis: jax.vmap(lambda row: jnp.sum((basis @ row) ** 2))(p), points, np.eye(3, dtype=f32)
    )
    np.testing.assert_array_equal(got, np.square(points).sum(1))


def test_a_window_over_a_dilated_base(as_written):
    """jit drops the holes (openxla/xla 48714)."""
    x = normal(64, 128)
    expected = np.full((32, 255), -np.inf, f32)
    expected[:, ::2] = x.reshape(32, 2, 128).max(1)
    got = as_written(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 1), (2, 1), "VALID", (1, 2)), x)
    np.testing.assert_array_equal(got, expected)


def test_a_sum_of_products_of_rank_eight(as_written):
    """jit crashes on this under jax 0.10.2 (jax-ml/jax 39257)."""
    weights, table = integers(10, 4, 6), integers(10, 4, 6, 5, 5, 5, 5, 5)
    got = as_written(lambda w, t: jnp.sum(w[..., None, None, None, None, None] * t, axis=2), weights, table)
    np.testing.assert_array_equal(got, np.einsum("abc,abc...->ab...", weights, table))


@pytest.mark.parametrize("total", [jnp.sum, lambda x: x @ jnp.ones_like(x)], ids=["sum", "dot"])
@pytest.mark.parametrize("term", [f32(0.1), np.complex64(0.1 + 0.3j)])
def test_a_long_sum_is_rounded_once(as_written, total, term):
    assert as_written(total, np.full(10**6, term)) == type(term)(term.item() * 10**6)


@pytest.mark.parametrize("dtype", [bf16, np.float16])
def test_a_narrow_sum_does_not_stall_at_any_step(dtype):
    x = np.ones(4096, dtype)
    record = trace(lambda x: lax.reduce_sum(x, (0,)), x)
    results = [run(each.program, [x])[0] for each in (record.initial, *(step.after for step in record.steps))]
    assert set(map(float, results)) == {4096}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((100_000,), 0), ((3, 4097, 2), 1), ((5, 40), 1)])
def test_a_cumulative_sum_is_rounded_once(as_written, shape, axis, reverse):
    x = abs(normal(*shape))
    flip = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
    got = as_written(lambda x: lax.cumsum(x, axis, reverse=reverse), x)
    np.testing.assert_allclose(got, flip(np.cumsum(flip(x), axis, f64)), rtol=2**-24 * 1.01)


def test_other_long_cumulative_reductions(as_written):
    x = normal(100_000)
    np.testing.assert_array_equal(as_written(lax.cummax, x), np.maximum.accumulate(x))
    np.testing.assert_allclose(as_written(lax.cumlogsumexp, x), np.logaddexp.accumulate(f64(x)), rtol=1e-5, atol=1e-6)


def test_a_long_moving_sum_is_not_taken_for_a_cumulative_one(as_written):
    x = integers(5000)
    got = as_written(lambda x: lax.reduce_window(x, 0.0, lax.add, (1000,), (1,), ((999, 0),)), x)
    np.testing.assert_array_equal(got, np.convolve(x, np.ones(1000))[:5000])


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_a_large_batched_dot_is_rounded_once(as_written, dtype):
    a, b = normal(2, 256, 512).astype(dtype), normal(2, 384, 512).astype(dtype)
    got = as_written(lambda a, b: jnp.einsum("bik,bjk->bij", a, b), a, b)
    np.testing.assert_allclose(f64(got), f64(a) @ f64(b).mT, rtol=float(ml_dtypes.finfo(dtype).eps) * 0.51, atol=1e-12)


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_a_large_convolution(as_written, dtype):
    x, kernel = integers(2, 32, 48, 48), integers(32, 32, 3, 3)
    expected = np.einsum("nchwij,ocij->nohw", sliding_window_view(x, (3, 3), (2, 3)), kernel, optimize=True)
    got = as_written(lambda x, k: lax.conv(x, k, (1, 1), "VALID"), x.astype(dtype), kernel.astype(dtype))
    np.testing.assert_array_equal(got, expected.astype(dtype))


def test_large_operands_agree_with_stablehlos_interpreter(as_written):
    def function(x):
        pooled = lax.reduce_window(x, 0.0, lax.add, (2, 2), (2, 1), ((1, 0), (0, 1)), (1, 2))
        return jnp.concatenate([pooled.max(1), (x * x).sum(0), x @ x[3]])

    x = integers(64, 128)
    with jaxlib_api.mlir_context():
        module = ir.Module.parse(jax.jit(function).lower(x).as_text())
        (expected,) = stablehlo.eval_module(module, [ir.Attribute.parse(encode_literal(x))])
        np.testing.assert_array_equal(as_written(function, x), decode(str(expected)))


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "VALID").sum()


def grouped(x):
    return lax.conv_general_dilated(x.reshape(1, 4, 4), x[:, None, :2], (1,), "SAME", feature_group_count=4).sum()


EXPANDED = {
    "pooling's gradient": jax.grad(pool),
    "grouped convolution's gradient": jax.grad(grouped),
    "batched gather and scatter": jax.vmap(lambda row: row.at[row.argsort()[:2]].add(row[row.argmax()])),
    "top k": lambda x: lax.top_k(x, 2)[0],
    "triangular solve": lambda x: lax.linalg.triangular_solve(x + 9 * jnp.eye(4), x),
    "narrower bits": lambda x: lax.bitcast_convert_type(x, jnp.uint8),
    "random bits": lambda x: lax.rng_bit_generator(x[0].astype(jnp.uint32), (3,))[1],
    "no elements": lambda x: jnp.concatenate([x[:0] @ x, x]) + x[:0].sum(0),
    "eight-bit floats": lambda x: (x.astype(jnp.float8_e4m3fn) * 2).astype(f32),
    "integer dot": lambda x: lax.dot(x.astype(jnp.int8), x.astype(jnp.int8), preferred_element_type=jnp.int32),
    "a dot's algorithm": lambda x: jnp.dot(x, x, precision="BF16_BF16_F32"),
    "functions": lambda x: lax.logistic(x) + lax.erf(x) + jnp.sinh(x) + jnp.arcsin(x / 5) + abs(jnp.fft.fft(x)),
    "a branch in a combiner": lambda x: lax.reduce(
        x, f32(-9), lambda a, b: lax.cond(a > b, lambda: a, lambda: b), (0,)
    ),
}


@pytest.mark.parametrize("name", EXPANDED)
def test_ops_that_need_a_pass_still_run(name):
    x = integers(4, 4)
    record = trace(EXPANDED[name], x)
    for snapshot in (record.initial, record.final):
        np.testing.assert_allclose(run(snapshot.program, [x])[0], jax.jit(EXPANDED[name])(x), rtol=1e-5, atol=1e-6)
