"""A saved trace runs the executable that was traced, or says that it cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz.formats.hlotrace import reader

# As written, floor(41 / 41) is 1; XLA's algsimp multiplies by 1 / 41 and gets 0.
X = np.float32([41, 41])
NO_ALGSIMP = {"xla_disable_hlo_passes": "algsimp"}


def bucket(x):
    return jnp.floor(x / 41.0)


def optimized(module):
    return module.run(X, optimize=True)[0].tolist()


@pytest.fixture
def reopened(tmp_path):
    def save_and_load(trace):
        trace.save(tmp_path / "t.hlotrace")
        return hv.load(tmp_path / "t.hlotrace")

    return save_and_load


def test_the_options_of_a_compile_are_kept(reopened):
    loaded = reopened(hv.trace(bucket, X).compile(options=NO_ALGSIMP))
    assert optimized(loaded.initial) == optimized(loaded.final) == [1, 1]
    assert optimized(loaded.compile().final) == [0, 0]


def test_the_options_of_a_jitted_function_hold_for_later_compiles_too(reopened):
    trace = hv.trace(jax.jit(bucket, compiler_options=NO_ALGSIMP), X)
    for loaded in (reopened(reopened(trace)), reopened(trace.compile(disable=["cse"]))):
        assert optimized(loaded.initial) == optimized(loaded.final) == optimized(loaded.compile().final) == [1, 1]


def test_a_compile_with_an_option_that_is_not_obeyed_is_not_run_or_timed(reopened):
    loaded = reopened(hv.trace(bucket, X).compile(options={"xla_gpu_cuda_data_dir": "cuda"}))
    for module in (loaded.initial, loaded.final, reopened(loaded).final):
        with pytest.raises(hv.HloVizError, match="since it set xla_gpu_cuda_data_dir"):
            module.time(X)
    assert optimized(loaded.compile().initial) == [0, 0]


def test_a_compile_by_another_jaxlib_is_not_run(reopened, monkeypatch):
    monkeypatch.setattr(reader, "version", lambda name: "99")
    loaded = reopened(hv.trace(bucket, X))
    with pytest.raises(hv.HloVizError, match="99 is installed"):
        optimized(loaded.final)
    assert loaded.initial.run(X)[0].tolist() == [1, 1]
