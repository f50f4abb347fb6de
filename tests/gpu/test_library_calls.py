"""Runs a GPU's library calls on any backend, and compares the results with numpy's and JAX's own."""

import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

import hlo_viz as hv
from hlo_viz.ir.types import Tensor
from tests.gpu.programs import arrays


def calling(target, arguments, results, attributes="", config=None):
    """A module that makes one call, and returns its results without the scratch memory after them."""
    lines = [f"p{i} = {Tensor.of(each)} parameter({i})" for i, each in enumerate(arguments)]
    config = config if isinstance(config, str) else json.dumps(config or {})
    lines.append(
        f"call = ({', '.join(results)}, u8[8]) custom-call({', '.join(f'p{i}' for i in range(len(arguments)))}), "
        f'custom_call_target="{target}", {attributes}backend_config={config}'
    )
    lines += [f"r{i} = {type_} get-tuple-element(call), index={i}" for i, type_ in enumerate(results)]
    lines.append(f"ROOT all = ({', '.join(results)}) tuple({', '.join(f'r{i}' for i in range(len(results)))})")
    return hv.load("ENTRY main {\n" + "\n".join(lines) + "\n}").initial


def matmul(arguments, results, **config):
    numbers = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"], "lhs_batch_dimensions": []}
    config = {"gemm_backend_config": {"alpha_real": 1, "dot_dimension_numbers": numbers, **config}}
    return calling("__cublas$lt$matmul", arguments, results, config=config)


def assert_gives(module, arguments, *expected):
    for result, wanted in zip(module.run(*arguments), expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize(("name", "function"), [("RELU", jax.nn.relu), ("GELU", jax.nn.gelu), ("SILU", jax.nn.silu)])
def test_a_matmul_scales_adds_and_then_applies_its_activation(name, function):
    a, b, c, bias = given = arrays((3, 4), (4, 5), (3, 5), (5,))
    module = matmul(given, ["f32[3,5]"], alpha_real=2, beta=0.5, epilogue=f"BIAS_{name}")
    assert_gives(module, given, function(2 * a @ b + 0.5 * c + bias))


def test_a_matmul_can_keep_the_argument_of_its_activation():
    a, b = given = arrays((3, 4), (4, 5))
    assert_gives(matmul(given, ["f32[3,5]"] * 2, epilogue="GELU_AUX"), given, jax.nn.gelu(a @ b), a @ b)


def test_a_matmuls_bias_runs_along_the_dimension_that_is_innermost_in_memory():
    a, b, bias = given = arrays((4, 3), (3, 4), (4,))
    assert_gives(matmul(given, ["f32[4,4]{0,1}"], epilogue="BIAS"), given, a @ b + bias[:, None])


@given(st.integers(1, 3), st.integers(1, 2), st.integers(0, 2), st.integers(0, 2), st.integers(1, 2), st.booleans())
def test_a_convolutions_gradients_are_those_that_jax_computes(stride, dilation, low, high, groups, is_channels_last):
    specs = ("NWC", "OWI", "NWC") if is_channels_last else ("NCW", "IOW", "WNC")
    sizes = {"N": 2, "W": 9, "C": 2 * groups}, {"O": 3 * groups, "I": 2, "W": 3}
    x, kernel = arrays(*(tuple(size[axis] for axis in spec) for size, spec in zip(sizes, specs)))

    def convolve(x, kernel):
        return lax.conv_general_dilated(x, kernel, [stride], [(low, high)], None, [dilation], specs, groups)

    y, backward = jax.vjp(convolve, x, kernel)
    (dy,) = arrays(y.shape)
    dx, dkernel = backward(dy)
    labels = "{}_{}->{}".format(*specs).translate(str.maketrans("NCWIO", "bf0io"))
    attributes = (
        f"window={{size=3 stride={stride} pad={low}_{high} rhs_dilate={dilation}}}, dim_labels={labels}, "
        f"feature_group_count={groups}, "
    )
    cases = ("Forward", (x, kernel), y), ("BackwardInput", (dy, kernel), dx), ("BackwardFilter", (x, dy), dkernel)
    for kind, arguments, wanted in cases:
        module = calling(f"__cudnn$conv{kind}", arguments, [str(Tensor.of(wanted))], attributes)
        assert_gives(module, arguments, wanted)


ACTIVATIONS = {
    "kNone": lambda x: x, "kRelu": jax.nn.relu, "kRelu6": jax.nn.relu6, "kElu": jax.nn.elu,
    "kLeakyRelu": lambda x: jax.nn.leaky_relu(x, 0.25),
}  # fmt: skip


@pytest.mark.parametrize("mode", ACTIVATIONS)
def test_a_convolution_adds_its_bias_and_side_input_before_its_activation(mode):
    x, kernel, bias, side = given = arrays((1, 2, 5), (3, 2, 1), (3,), (1, 3, 5))
    config = {"activation_mode": mode, "conv_result_scale": 20, "side_input_scale": 2, "leakyrelu_alpha": 0.25}
    attributes, target = "window={size=1}, dim_labels=bf0_oi0->bf0, ", "__cudnn$convBiasActivationForward"
    module = calling(target, given, ["f32[1,3,5]"], attributes, {"cudnn_conv_backend_config": config})
    assert_gives(module, given, ACTIVATIONS[mode](20 * (kernel[..., 0] @ x) + bias[:, None] + 2 * side))


@pytest.mark.parametrize(
    ("target", "config", "order"),
    [
        ("__cub$DeviceRadixSort", {"descending": False}, [3, 1, 2, 0, 4]),
        ("xla.gpu.ext.cub_sort_pairs", "{descending = true, batch_size = 1 : i64}", [0, 4, 1, 2, 3]),
    ],
)
def test_a_radix_sort_is_stable_and_takes_the_two_zeros_as_equal(target, config, order):
    keys, values = given = np.float32([2, 0.0, -0.0, -1, 2]), np.arange(5, dtype=np.int32)
    assert_gives(calling(target, given, ["f32[5]", "s32[5]"], config=config), given, keys[order], values[order])


def test_a_triangular_solve_keeps_its_options():
    a, b = given = np.float32([[2, 9], [1, 4]]), np.float32([[2], [8]])
    config = {"left_side": True, "lower": True, "transpose_a": "TRANSPOSE"}
    module = calling("__cublas$triangularSolve", given, ["f32[2,1]"], config=config)
    assert_gives(module, given, np.linalg.solve(np.tril(a).T, b))


def test_a_call_that_cannot_be_undone_is_refused_by_name():
    given = arrays((3, 4), (4, 5))
    modules = {
        r"__cudnn\$norm": calling("__cudnn$norm", given, ["f32[3,5]"]),
        r"__cudnn\$convForward": calling("__cudnn$convForward", given, ["f32[3,5]"]),
        r"__cublas\$gemm": calling("__cublas$gemm", given, ["f32[3,5]"]),
        r"__cublas\$lt\$matmul": matmul(given, ["f32[3,5]"], epilogue="SOFTPLUS"),
    }
    for name, module in modules.items():
        with pytest.raises(hv.HloVizError, match=f"call is a call to {name} that hlo_viz cannot turn back"):
            module.run(*given)
        with pytest.raises(hv.HloVizError, match=f"call is a call to {name} that hlo_viz cannot turn back"):
            hv.load(module.text).compile()


def test_a_call_that_only_a_gpu_can_make_is_not_blamed_on_the_compiler():
    module = calling("cusolver_potrf_ffi", arrays((3, 3)), ["f32[3,3]"], "api_version=API_VERSION_TYPED_FFI, ")
    report = hv.load(module.text).verify()
    assert (report.outcome, report.culprit) == ("inconclusive", None)
    assert "cusolver_potrf_ffi" in str(report)


def test_a_combined_reduce_scatter_runs_on_simulated_devices():
    module = hv.load("""HloModule pair, num_partitions=2
        plus { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
        ENTRY main_spmd { x = f32[2] parameter(0)  y = f32[4] parameter(1)
          ROOT both = (f32[1], f32[2]) reduce-scatter(x, y), channel_id=1, replica_groups={{0,1}},
            use_global_device_ids=true, dimensions={0}, to_apply=plus }""").initial
    x, y = given = arrays((2, 2), (2, 4))
    assert_gives(module, given, x.sum(0).reshape(2, 1), y.sum(0).reshape(2, 2))


def test_a_padded_matmul_may_have_the_bias_of_the_unpadded_one():
    a, b, bias = given = arrays((8, 8), (8, 8), (5,))
    (result,) = matmul(given, ["f32[8,8]"], epilogue="BIAS").run(*given)
    np.testing.assert_allclose(result[:, :5], (a @ b)[:, :5] + bias, 1e-4, 1e-5)


@pytest.mark.parametrize(("shapes", "side"), [(((2, 3, 4), (4, 5)), "lhs"), (((3, 4), (2, 4, 5)), "rhs")])
def test_a_matmul_reuses_a_matrix_that_has_no_batch(shapes, side):
    a, b = given = arrays(*shapes)
    numbers = {
        "lhs_contracting_dimensions": [str(a.ndim - 1)],
        "rhs_contracting_dimensions": [str(b.ndim - 2)],
        f"{side}_batch_dimensions": ["0"],
    }
    assert_gives(matmul(given, ["f32[2,3,5]"], dot_dimension_numbers=numbers), given, a @ b)


@pytest.mark.parametrize("dtype", ["s32", "f32"])
def test_a_convolution_of_bytes_does_not_overflow(dtype):
    x, kernel = given = np.int8([[[127, -128], [100, 90]]]), np.int8([[[127], [-128]]])
    attributes = "window={size=1}, dim_labels=bf0_oi0->bf0, "
    module = calling("__cudnn$convForward", given, [f"{dtype}[1,1,2]"], attributes)
    assert_gives(module, given, kernel[..., 0].astype(int) @ x.astype(int))
