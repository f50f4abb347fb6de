"""What summaries, histories and cards say about a GPU's passes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlo_viz as hv
from tests.gpu import programs

pytestmark = pytest.mark.usefixtures("cuda_plugin")


def titles(step):
    return {kind.title: len(kind.rewrites) for kind in step.kinds}


def ends(trace, op):
    """For each op of that kind in the initial program, the node that does its main work in the final one."""
    return [trace.final.node(trace.history(node).end[0]) for node in trace.initial.nodes if node.op == op]


def test_each_dot_becomes_a_cublas_matmul_with_its_epilogue():
    trace = programs.dense_layers()[0].compile(target="h100", options=programs.WITHOUT_TRITON)
    step = trace["cublas-gemm-rewriter"]
    assert titles(step) == {
        "dot with the bias and ReLU after it → cuBLAS matmul": 1,
        "dot with the bias and GELU after it → cuBLAS matmul": 1,
        "dot with the scaling and addition after it → cuBLAS matmul": 1,
    }
    assert step.summary()["effect"].endswith("3 cuBLAS matmuls were made.")
    calls = [node for node in trace.final.nodes if node.op == "custom-call"]
    assert [node.name for node in ends(trace, "stablehlo.dot_general")] == [node.name for node in calls]
    assert [node.name for node in ends(trace, "stablehlo.tanh")] == [calls[1].name]
    picture = trace.final.to_svg()
    assert all(text in picture for text in ("cuBLAS matmul", "then bias, ReLU", "then bias, GELU", "then scale, add"))


def test_each_convolution_ends_as_its_own_call_of_cudnn():
    trace = programs.convolutions()[0].compile(target="h100")
    targets = sorted(node.attr("custom_call_target") for node in ends(trace, "stablehlo.convolution"))
    kinds = "BackwardFilter", "BackwardFilter", "BackwardInput", "Forward", "Forward"
    assert [target.replace("BiasActivation", "") for target in targets] == [f"__cudnn$conv{kind}" for kind in kinds]
    assert "fold the bias after a cuDNN convolution into it" in titles(trace["cudnn-fused-convolution-rewriter"])


def test_the_fusion_passes_are_told_as_fusions_and_merged_dots_are_followed():
    trace = programs.attention()[0].compile(target="h100")
    gemms = trace["triton-gemm-rewriter"]
    assert all("to Triton" in title for title in titles(gemms))
    assert sum(titles(gemms).values()) == sum(node.op == "dot" for node in gemms.before.nodes)
    assert not [title for title in titles(trace["fusion"]) if title.startswith("insert")]
    assert {node.op for node in ends(trace, "stablehlo.dot_general")} == {"dot"}
    assert "Triton fusion" in gemms.to_svg()


def test_collectives_are_combined_and_made_asynchronous():
    trace = programs.four_devices()[0].compile(target="h100")
    assert titles(trace["gpu-reduce-scatter-combiner"]) == {"combine reduce-scatters into one": 1}
    step = trace["async-collective-creator"]
    assert "split a reduce-scatter into a start and a done, so that other ops can run meanwhile" in titles(step)
    assert "reduce-scatter-start" in step.after.to_svg()


def test_masks_stop_at_a_library_call():
    trace = programs.dense_layers()[0].compile(target="h100", options=programs.WITHOUT_TRITON)
    facts = hv.infer(trace.final)
    assert {facts[node.name].status for node in trace.final.nodes if node.op == "custom-call"} == {"dynamic"}


def test_a_padded_matmul_is_one_change_with_the_slice_that_cuts_its_padding_off():
    arguments = programs.arrays((17, 33), (33, 20), (20,), dtype=np.float16)
    trace = hv.trace(lambda x, w, b: x @ w + b, *arguments).compile(target="h100", options=programs.WITHOUT_TRITON)
    assert titles(trace["cublas-gemm-rewriter"]) == {"dot with the bias after it → cuBLAS matmul": 1}
    x, w, b = (each.astype(np.float64) for each in arguments)
    np.testing.assert_allclose(trace.final.run(*arguments)[0], x @ w + b, atol=2e-3)


def test_a_bias_of_zeros_that_xla_makes_up_is_not_said_to_be_folded():
    arguments = programs.arrays((2, 4, 6, 6), (4, 4, 3, 3))
    trace = hv.trace(lambda x, k: lax.conv(x, k, (1, 1), "SAME") + x, *arguments).compile(target="h100")
    step = trace["cudnn-fused-convolution-rewriter"]
    assert titles(step) == {"fold the addition after a cuDNN convolution into it": 1}


def test_a_triton_fusion_that_grows_is_not_handed_to_triton_again():
    arguments = programs.arrays((4, 64, 128))
    trace = hv.trace(lambda x: jax.nn.softmax(jnp.sum(x, 0)), *arguments).compile(target="h100")
    step = trace["fusion"]
    assert "__triton" in step.before.text
    assert not [title for title in titles(step) if "to Triton" in title or "parameter" in title]


def test_the_collectives_of_a_shard_map_are_not_counted_as_the_partitioners():
    mesh = jax.sharding.AbstractMesh((4,), ("rows",))
    total = jax.shard_map(lambda x: lax.psum(x, "rows"), mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P())
    shape = jax.ShapeDtypeStruct((8,), np.float32, sharding=jax.NamedSharding(mesh, jax.P("rows")))
    text = jax.jit(total).trace(shape).lower(lowering_platforms=("cuda",)).as_text()
    step = hv.load(text).compile(target="h100")["spmd-partitioning"]
    assert step.before.text.count(" all-reduce(") == step.after.text.count(" all-reduce(") == 1
    assert "0 new collectives" in step.summary()["effect"]
    assert all(title.endswith("no collective") for title in titles(step) if "adding" in title)
