"""Compiles that end in an abort or an error."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlo_viz as hv
from hlo_viz import worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.records import trace_of
from hlo_viz.xla import execute, pass_log, runtime
from hlo_viz.xla.capture.compilation import trace
from hlo_viz.xla.capture.pipeline import failure_of
from hlo_viz.xla.dispatch import dispatch

X = np.arange(6, dtype=np.float32).reshape(3, 2)

# XLA's parser aborts on this.
BAD_RESHAPE = "ENTRY e {\n x = f32[2,3] parameter(0)\n ROOT y = f32[5] reshape(x)\n}"
# The CPU has no kernel for a dynamic size here, and dynamic_padder says so.
DYNAMIC_FFT = """ENTRY e {
  x = c64[4] parameter(0)
  n = s32[] parameter(1)
  d = c64[<=4] set-dimension-size(x, n), dimensions={0}
  ROOT y = c64[<=4] fft(d), fft_type=FFT, fft_length={4}
}"""

algsimp_aborts = pytest.mark.skipif(jax.__version__ != "0.10.2", reason="later versions of algsimp do not abort on it")


def drop_first_row(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, 1), (1, 1), ((-1, 0), (0, 0)))


def unknown(x):
    return jax.ffi.ffi_call("nobody_registered_this", jax.ShapeDtypeStruct(x.shape, x.dtype))(x / 4)


@algsimp_aborts
def test_an_abort_in_the_compiler_spares_the_caller_and_names_the_pass():
    with pytest.raises(worker.Aborted, match="in the pass algsimp") as caught:
        hv.trace(drop_first_row, X)
    record = caught.value.trace._record
    assert (record.failure.name, record.steps[0].name) == ("algsimp", "stablehlo-to-hlo")
    assert "algsimp" not in [step.name for step in record.steps]
    np.testing.assert_array_equal(caught.value.trace.initial.run(X), [X[1:]])
    with pytest.raises(worker.Aborted):
        dispatch(runtime.attempt, record.failure.compilation.job())

    without = execute.compile(record, disable=["algsimp"])
    assert without.failure is None
    with pytest.raises(worker.Aborted, match="in the pass algsimp"):
        execute.compile(without)


@algsimp_aborts
def test_a_module_can_be_tried_again_and_again():
    record = trace_of(mlir.from_module(jax.jit(drop_first_row).lower(X).compiler_ir()))
    flags = [{}, {"xla_disable_hlo_passes": "algsimp"}, {"xla_disable_hlo_passes": "cse"}]
    failures = [failure_of(record, options) for options in flags]
    assert [failure and failure.name for failure in failures] == ["algsimp", None, "algsimp"]
    assert failures[2].compilation.options == flags[2]


@pytest.mark.parametrize(("text", "name"), [(BAD_RESHAPE, "stablehlo-to-hlo"), (DYNAMIC_FFT, "dynamic_padder")])
def test_a_failure_is_placed_whether_or_not_a_pass_had_finished(text, name):
    record = trace_of(hlo.read(text))
    with pytest.raises(HloVizError, match=name) as caught:
        execute.compile(record)
    failure = caught.value._record.failure
    assert (failure.name, failure.compilation.start, failure.compilation.end()) == (name, record.initial, None)
    assert bool(caught.value._record.steps) == (name != "stablehlo-to-hlo")
    assert failure_of(record, {}).name == name


def test_a_failure_after_the_last_pass_is_in_code_generation(capfd):
    with pytest.raises(HloVizError, match="in codegen") as caught:
        trace(unknown, X)
    record = caught.value._record
    assert record.failure.name == failure_of(replace(record, steps=()), {}).name == "codegen"
    assert "nobody_registered_this" in record.failure.message
    assert "HLO pass" not in capfd.readouterr().err


def test_a_module_that_compiles_has_no_failure():
    record = trace(jnp.sin, X)
    assert record.failure is None
    assert failure_of(replace(record, steps=()), {}) is None


def test_the_innermost_unfinished_pass_is_the_one_that_was_running():
    lines = [
        "Running HLO pass pipeline on module m: outer",
        "  HLO pass partitioner",
        "Running HLO pass pipeline on module m: cleanup",
        "  HLO pass dce",
        "HLO pass: dce time: 3 us",
    ]
    log = [f"I0102 03:04:05.6 7 hlo_pass_pipeline.cc:181] {line}\n" for line in lines]
    assert [pass_log.running("".join(log[:count])) for count in (0, 4, 5)] == ["stablehlo-to-hlo", "dce", "partitioner"]
