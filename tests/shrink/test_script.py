"""`report.to_script()`. The scripts are run."""

import ast
import base64
import re
import zlib
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from jax import lax

import hlo_viz as hv
from hlo_viz.shrink import quoting

f32 = np.float32


def test_a_script_fails_on_made_up_data_until_the_pass_is_fixed(run_script, tmp_path, monkeypatch):
    weights, table = np.full(40, 0.8125, f32), np.linspace(0.4375, 2, 40, dtype=f32)
    weights[7] = 41

    def model(weights):
        return jnp.floor(weights / 41.0) + jnp.tanh(table * weights) / 3

    report = hv.trace(model, weights).verify()
    monkeypatch.setattr(Path, "home", lambda: Path(__file__).parent)
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={Path.home()}/dumps --xla_cpu_enable_fast_min_max=false")
    text = report.to_script(tmp_path / "written.py")
    assert (tmp_path / "written.py").read_text() == text
    assert f"jax {jax.__version__}" in text and "XLA_FLAGS: --xla_cpu_enable_fast_min_max=false\n" in text
    for private in ("0.8125", "8.125", "4.375", "real data", "unpack", str(Path.home())):
        assert private not in text
    newer = text.replace("UNOPTIMIZED = {", "UNOPTIMIZED = {'xla_option_that_is_gone': True,")
    failing, fixed = run_script(text), run_script(newer, "--xla_disable_hlo_passes=algsimp")
    assert failing.returncode == 1 and "as written" in failing.stdout and "The results differ" in failing.stdout
    assert fixed.returncode == 0 and "The results agree" in fixed.stdout


def test_a_script_says_which_real_data_it_needs(run_script):
    @hv.pattern("stablehlo.compare")
    def never_equal(op, b):
        return b.stablehlo.is_finite(b.stablehlo.divide(op.operands[0], 0.0))

    args = np.arange(100, dtype=f32), np.full(100, 0.8125, f32)
    module = jax.jit(lambda key, other: jnp.where(key * 3 == 231, other, 0)).lower(*args).as_text()
    text = hv.load(module).apply(never_equal).verify(*args).to_script()
    assert "holds real data: ARGUMENTS at 0." in text and "RandomState" in text
    result = run_script(text)
    assert result.returncode == 1 and "At index (77,)" in result.stdout


def test_the_export_is_held_against_a_module_that_it_cannot_rewrite(run_script):
    result = run_script(hv.trace(lambda x: 1 / (x + 0.0), f32(-0.0)).verify().to_script())
    assert result.returncode == 1 and "expected inf, got -inf" in result.stdout


def test_a_librarys_miscompile_keeps_its_size_and_needs_no_real_data(run_script):
    def energies(points, basis):
        return jax.vmap(lambda point: jnp.sum(jnp.square(basis @ point)))(points)

    points, basis = np.zeros((32769, 3), f32), np.eye(3, dtype=f32)
    points[:, 0] = np.arange(len(points))
    if np.allclose(jax.jit(energies)(points, basis), np.square(points.astype(float)).sum(1), rtol=1e-5):
        pytest.skip("this version of XLA computes it correctly")
    small = hv.trace(energies, points, basis).verify().shrink(candidates=6)
    text = small.to_script()
    assert max(x.size for x in small.arguments) > 1000 and "real data" not in text
    assert run_script(text).returncode == 1
    assert run_script(text, "--xla_cpu_experimental_ynn_fusion_type=").returncode == 0


def test_a_compile_that_aborts_is_shrunk_and_scripted(run_script):
    def model(x):
        return jnp.tanh(lax.reduce_window(x, 0.0, lax.add, (1, 1), (1, 1), ((-1, 0), (0, 0))))

    try:
        hv.trace(model, np.ones((2, 1), f32))
    except hv.HloVizError as error:
        small = error.trace.verify().shrink(candidates=1)
    else:
        pytest.skip("this version of XLA compiles it")
    ops = [node.op for node in small.trace.initial.nodes]
    assert small.culprit.name == "algsimp" and "stablehlo.reduce_window" in ops
    assert "stablehlo.tanh" not in ops
    text = small.to_script()
    failing, fixed = run_script(text), run_script(text, "--xla_disable_hlo_passes=algsimp")
    assert "Check failed" in text and "worker" not in text
    assert failing.returncode == 1 and "The compile failed" in failing.stdout
    assert fixed.returncode == 0 and "The compile succeeded" in fixed.stdout


@given(st.text('"\\\n\r\0\u2028\udc80a#'))
@example('""""; import os; """')
def test_no_text_breaks_out_of_a_string(text):
    assert ast.literal_eval(quoting.block(text).encode().decode()) == text


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "complex64", "uint64", "int8", "bool"])
@pytest.mark.parametrize("size", [1, 9, 200])
def test_an_array_is_spelled_to_the_bit(dtype, size):
    def unpack(dtype, shape, text):
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(shape)

    bits = np.random.default_rng(size).integers(0, 2 if dtype == "bool" else 256, size * np.dtype(dtype).itemsize)
    array = bits.astype(np.uint8).view(dtype)
    if array.dtype.kind == "f":
        array[1:4] = [np.nan, -np.inf, -0.0][: size - 1]
    again = eval(quoting.array(array), {"np": np, "unpack": unpack})
    assert (again.dtype, again.shape, again.tobytes()) == (array.dtype, array.shape, array.tobytes())


def floats_in(text):
    return np.array(re.findall(r"\d\.\d{3,}(?:e[-+]?\d+)?", text), float)


WEIGHTS = f32([0.7312345, 0.9876543, 0.5551234, 0.4449876])


@hv.pattern("stablehlo.divide")
def forget_reciprocal(op, b):
    x, divisor = op.operands
    return hv.Decline("not a constant") if divisor.constant is None else b.stablehlo.multiply(x, divisor.constant)


def division_by(weights):
    """A function with no module around it."""
    return hv.load(f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %w = stablehlo.constant dense<{weights.tolist()}> : tensor<4xf32>
      %y = stablehlo.divide %x, %w : tensor<4xf32>
      return %y : tensor<4xf32>
    }}""")


def test_a_weight_that_is_cut_to_one_element_is_still_made_up(tmp_path):
    small = division_by(WEIGHTS).apply(forget_reciprocal).verify(np.ones(4, f32)).shrink()
    assert small.arguments[0].size == 1
    small.trace.save(tmp_path / "small.hlotrace")
    again = hv.Trace(replace(hv.load(tmp_path / "small.hlotrace")._record, steps=())).apply(forget_reciprocal)
    for report in (small, again.verify(*small.arguments)):
        text = report.to_script()
        assert "real data" not in text
        assert not np.isclose(floats_in(text)[:, None], [*WEIGHTS, *1 / WEIGHTS], rtol=2e-4).any()


def test_a_closed_over_scale_is_made_up_after_shrinking():
    scales = np.random.default_rng(0).uniform(0.5, 2, 64).astype(f32)
    text = hv.trace(lambda x: jnp.floor(x / scales), scales.copy()).verify().shrink().to_script()
    assert "real data" not in text and not np.isclose(floats_in(text)[:, None], scales, rtol=1e-6).any()


def test_a_cut_weight_that_the_fault_needs_is_named_as_real_data():
    @hv.pattern("stablehlo.divide")
    def only_for_one_weight(op, b):
        x, divisor = op.operands
        if divisor.constant is None or WEIGHTS[3] not in divisor.constant:
            return hv.Decline("another divisor")
        return b.stablehlo.multiply(x, divisor.constant)

    small = division_by(WEIGHTS).apply(only_for_one_weight).verify(f32([0, 0, 0, 1])).shrink()
    assert small.arguments[0].size == 1 and "holds real data: the module's constants." in small.to_script()


def test_a_function_with_no_module_around_it_has_a_script(run_script):
    result = run_script(division_by(WEIGHTS).apply(forget_reciprocal).verify(np.ones(4, f32)).to_script())
    assert result.returncode == 1 and "The results differ" in result.stdout
