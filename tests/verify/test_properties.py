"""Random programs, rewritten with a known effect. No verdict may depend on units, masks or unrelated ops."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import hlo_viz as hv

# Each layer in two forms that are equal in exact arithmetic.
LAYERS = [
    (lambda x, w: x / 3, lambda x, w: x * (1 / 3)),
    (lambda x, w: (x @ w) @ w / 9, lambda x, w: x @ (w @ w / 9)),
    (lambda x, w: x - x.mean(0) + w, lambda x, w: x + (w - (x / 8).sum(0))),
    (lambda x, w: jax.nn.sigmoid(x) * w, lambda x, w: (1 + jnp.tanh(x / 2)) / 2 * w),
    (lambda x, w: jnp.maximum(x, 0) + w, lambda x, w: jnp.where(x > 0, x + w, w)),
    (lambda x, w: jnp.cumsum(x, 1) / 7, lambda x, w: (x / 7) @ jnp.tri(8, dtype=x.dtype).T),
]


@settings(max_examples=12)
@given(
    layers=st.lists(st.sampled_from(LAYERS), min_size=1, max_size=4),
    dtype=st.sampled_from(["float32", "bfloat16"]),
    unit=st.sampled_from([1e-20, 1.0, 1e20]),
    is_masked=st.booleans(),
    seed=st.integers(0, 99),
)
def test_equal_mathematics_never_changes_and_a_small_fault_always_does(layers, dtype, unit, is_masked, seed):
    args = [np.asarray(each).astype(dtype) for each in np.random.default_rng(seed).normal(size=(2, 8, 8))]

    def program(form, factor):
        def function(x, w):
            for layer in layers:
                x = layer[form](x, w)
            x = x * factor * unit
            return jnp.where(jnp.eye(8) > 0, x, -1e9) if is_masked else x, w.astype("float8_e4m3fn") * 3

        return hv.load(jax.jit(function).lower(*args).as_text()).final

    def outcome(before, after):
        return hv.Trace(hv.diff(before, after)._trace).verify(*args).outcome

    written = program(0, 1)
    assert outcome(written, program(1, 1)) == "same"
    assert outcome(written, program(0, 1.0001 if dtype == "float32" else 1.05)) == "changed"
