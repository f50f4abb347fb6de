"""What changes when the default backend is a GPU, whose divide is approximate and whose dots multiply in TF32."""

import jax
import numpy as np
import pytest

import hlo_viz as hv
from hlo_viz import jaxlib_api, worker
from hlo_viz.interpreter import Operation
from hlo_viz.ir.call import TracedCall
from hlo_viz.verify.error_model import error_model
from hlo_viz.xla import dispatch, run

MODULE = """ENTRY main { x = f32[2,2] parameter(0)  one = f32[] constant(1)  four = f32[] constant(4)
    c = f32[2,2] constant({{4, 4}, {4, 4}})  d = f64[2,2] convert(x)
    quotient = f32[2,2] divide(x, c)  wide = f64[2,2] divide(d, d)  sum = f32[2,2] add(x, c)
    fold = f32[] divide(one, four)
    product = f32[2,2] dot(x, c), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    flag = pred[2,2] compare(x, c), direction=LT  bit = f32[2,2] convert(flag)
    ROOT share = f32[2,2] divide(bit, c) }"""


def errors(platform, name):
    program = hv.load(MODULE).initial._program
    operation = Operation(program, program.instrs[name], TracedCall(platform=platform), None)
    return error_model(operation, [np.ones((2, 2))] * 2)


def test_the_noise_allows_for_tf32_and_for_two_units_in_the_last_place_of_a_divide():
    assert errors("gpu", "product").operands >= 2.0**-11 > errors("cpu", "product").operands
    assert errors("gpu", "quotient").result >= 2.0**-22 > errors("cpu", "quotient").result
    assert [errors("gpu", name) for name in ("wide", "sum")] == [errors("cpu", name) for name in ("wide", "sum")]


@pytest.mark.parametrize("is_gpu", [False, True])
def test_bounds_allow_for_an_approximate_divide_and_folds_run_on_the_cpu(is_gpu, monkeypatch):
    platforms, original = [], run.run
    monkeypatch.setattr(dispatch, "runs_on_gpu", lambda: is_gpu)
    monkeypatch.setattr(run, "run", lambda *a, call: platforms.append(call and call.platform) or original(*a))
    facts = hv.infer(hv.load(MODULE).initial)
    assert facts["share"].upper.max() == np.float32(0.25) + 2 * is_gpu * np.spacing(np.float32(0.25))
    assert (facts["fold"].value, set(platforms)) == (0.25, {"cpu" if is_gpu else None})


def test_the_worker_gets_the_gpus_that_jax_was_told_to_use():

    jax.config.update("jax_cuda_visible_devices", "2,3")
    try:
        assert worker.call(eval, "__import__('jax').config.values['jax_cuda_visible_devices']") == "2,3"
    finally:
        jax.config.update("jax_cuda_visible_devices", "all")
    assert "JAX_CUDA_VISIBLE_DEVICES" not in jaxlib_api.device_environment()
