"""The interpreter against XLA, which shares no code with it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import hlo_viz as hv
from hlo_viz.errors import HloVizError
from hlo_viz.interpreter import Interpreter, rounded, widened
from hlo_viz.xla import execute

f32 = np.float32


def interpreter(module, *args):
    call = module._record.trace.call
    return Interpreter(module._program, execute.bind(module._program, args, call=call), call)


def assert_agrees(function, *args, tolerance=1e-5):
    """On JAX's StableHLO, on the HLO that it is exported as, and on the HLO that XLA ends with."""
    trace, expected = hv.trace(function, *args), jax.tree.leaves(jax.jit(function)(*args))
    for module in trace.initial, trace.steps[0].after, trace.final:
        results = interpreter(module, *args).run(rounded)
        for result, want in zip(results.values(), map(np.asarray, expected), strict=True):
            assert (result.shape, result.dtype) == (want.shape, widened(want).dtype)
            np.testing.assert_allclose(result, widened(want), rtol=tolerance, atol=tolerance)


def whole(rng, *shape):
    return rng.integers(-9, 10, shape).astype(f32)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32"])
def test_integer_arithmetic_at_the_edges(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 0, 1, 7, 8, 31, 32, 33, -1, -7]).astype(dtype)
    ops = (
        lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.lt, lax.bitwise_xor, lax.shift_left,
        lax.shift_right_logical, lax.shift_right_arithmetic,
    )  # fmt: skip
    assert_agrees(
        lambda x, y: [*(op(x, y) for op in ops), -x, ~x, jnp.sign(x)], *np.meshgrid(edges, edges), tolerance=0
    )


def test_float_arithmetic_at_the_edges():
    edges = f32([0, -0.0, 1, -1, 0.5, 2.5, -3.5, 100, 3e38, np.inf, -np.inf, np.nan])
    unary = (
        lax.abs, lax.cbrt, lax.ceil, lax.exp, lax.expm1, lax.floor, lax.is_finite, lax.log, lax.log1p, lax.logistic,
        jnp.round, lax.round, lax.rsqrt, lax.sign, lax.sin, lax.sqrt, lax.tanh, lax.erf,
        *(partial(lax.convert_element_type, new_dtype=dtype) for dtype in ("int8", "uint32", "bool", "bfloat16")),
    )  # fmt: skip
    binary = lax.add, lax.sub, lax.mul, lax.max, lax.min, lax.rem, lax.pow, lax.atan2, lax.ge, lax.ne
    assert_agrees(lambda x, y: [*(op(x) for op in unary), *(op(x, y) for op in binary)], *np.meshgrid(edges, edges))


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    groups, (strides, lhs, rhs), padding = (
        int(rng.integers(1, 3)),
        rng.integers(1, 3, (3, 2)),
        rng.integers(-1, 3, (2, 2)),
    )

    def convolve(x, w):
        numbers = ("NCHW", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, w, strides.tolist(), padding.tolist(), lhs.tolist(), rhs.tolist(), numbers, groups
        )

    def with_gradients(x, w):
        y, pull = jax.vjp(convolve, x, w)
        return y, pull(y)

    assert_agrees(with_gradients, whole(rng, 2, 2 * groups, 8, 7), whole(rng, 3, 2, 2, 3 * groups))


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_windows_gathers_and_scatters(seed):
    rng = np.random.default_rng(seed)
    (sizes, strides, base, dilation), padding = rng.integers(1, 3, (4, 2)).tolist(), rng.integers(0, 3, (2, 2)).tolist()
    edges = [(int(low), int(high), int(rng.integers(2))) for low, high in rng.integers(-2, 3, (2, 2))]

    def function(x, rows, columns):
        windows = lax.reduce_window(x, -np.inf, lax.max, sizes, strides, padding, base, dilation)
        sums = lax.cumsum(x, 0), lax.cumsum(x, 1, reverse=True), lax.pad(x, 5.0, edges), x[::-1, 1::2].T
        scatters = x.at[rows].add(x[:4]), x.at[rows, columns].max(3.0), x.at[rows[0], 1:3].set(8.0)
        batched = jax.vmap(lambda row, column: (row.at[column].mul(2.0), row[column]))(x[:4], columns)
        sliced = lax.dynamic_update_slice(x, lax.dynamic_slice(x, (rows[0], columns[0]), (2, 3)), (rows[1], 1))
        return windows, sums, scatters, batched, sliced, x[rows], jnp.einsum("ab,ac->acb", x, x), x.argmax(1)

    assert_agrees(function, whole(rng, 6, 7), *rng.integers(-8, 9, (2, 4), np.int32))


def test_loops_branches_random_bits_and_library_calls():
    def function(x, key):
        def turn(total, row):
            return lax.switch(row[0].astype(int), [jnp.sin, jnp.cos, jnp.tanh], total + row), total.sum()

        noise = jax.random.normal(key, (4,))
        solved = jnp.linalg.solve(x + 30 * jnp.eye(4), noise)
        return lax.scan(turn, noise, x), lax.cond(x.sum() > 0, jnp.sort, jnp.flip, solved), jnp.fft.fft(x)

    assert_agrees(function, whole(np.random.default_rng(0), 4, 4), jax.random.PRNGKey(0), tolerance=1e-4)


def test_a_run_without_rounding_keeps_what_float32_loses():
    module = hv.trace(lambda x: (x + 1e8) - 1e8, f32(1)).initial
    assert (interpreter(module, f32(1)).run()[0], interpreter(module, f32(1)).run(rounded)[0]) == (1, 0)


def test_stablehlos_own_test_programs(corpus):
    ran = 0
    for path in sorted((corpus / "stablehlo/testdata").glob("*.mlir"))[::3]:
        module = hv.load(path).final
        try:
            expected = module.run()
        except HloVizError:
            continue
        for result, want in zip(interpreter(module).run(rounded).values(), expected, strict=True):
            tolerance = 0.05 if want.itemsize <= 2 and result.dtype.kind == "f" else 1e-3
            np.testing.assert_allclose(result, widened(want), rtol=tolerance, atol=tolerance, err_msg=path.name)
        ran += 1
    assert ran > 5
