"""The partitioner's step, judged by the labels that XLA hands on. Simulated devices need a process of their own."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import re
import jax, jax.numpy as jnp
jax.config.update("jax_num_cpu_devices", 4)
from benchmarks.lineage import labels, oracles
from benchmarks.lineage.models import array
from hlo_viz.changes.summary import summarize
from hlo_viz.formats import mlir
from hlo_viz.ir.records import trace_of
from hlo_viz.xla import execute

def loss(w, tokens):
    x = w["embedding"][tokens]
    x = jnp.tanh(x / x.std(-1, keepdims=True)) + jnp.cos(x / x.std(-1, keepdims=True))
    gates, chosen = jax.lax.top_k(jax.nn.softmax(x @ w["router"]), 2)
    mask = jax.nn.one_hot(chosen, 4)
    places = jax.nn.one_hot((jnp.cumsum(mask.sum(2), 1) - 1).astype(int), 3)
    combine = jnp.einsum("gsk,gske,gsec->gsec", gates, mask, places)
    h = jnp.einsum("gsec,gsd->egcd", (combine > 0).astype("f"), x)
    h = jax.lax.with_sharding_constraint(h, array(1, on=("data",)).sharding)
    return jnp.sin(jnp.einsum("gsec,egcd->gsd", combine, jnp.einsum("egcd,edf->egcf", h, w["experts"]))).mean()

w = {"embedding": array(10, 8, on=("model",)), "router": array(8, 4, on=()), "experts": array(4, 8, 8, on=("data",))}
lowered = jax.jit(jax.value_and_grad(loss)).lower(w, array(2, 5, dtype="int32", on=("data",)))
record = execute.compile(trace_of(labels.labelled(mlir.from_module(lowered.compiler_ir()))))
shown = labels.without_labels(record)

# The dots of one einsum share a source position, and one's shard may have the shape of another's whole result.
verdicts = [each for each in oracles.by_labels(record, shown) if each.is_contraction or each.is_collective]
assert len(verdicts) > 20
assert [each for each in verdicts if each.outcome != "right"] == []

# The partitioner builds a repeated expression only once.
verdicts = [each for each in oracles.by_labels_forward(record, shown) if "spmd" in each.step]
assert [each for each in verdicts if each.outcome != "right"] == []

step = next(step for step in shown.steps if step.name == "spmd-partitioning")
summary = summarize(step)
pattern = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
count = sum(bool(re.fullmatch(pattern, instr.op)) for instr in step.after.program.instrs.values())
assert summary.sentence.endswith(f"split among devices, with {count} new collectives."), summary.sentence
dots = sum(len(kind.rewrites) for kind in summary.kinds if kind.title.startswith("partition a dot"))
assert dots == sum(instr.op == "dot" for instr in step.before.program.instrs.values())
assert "partition a gather, adding all-reduce" in [kind.title for kind in summary.kinds]
"""


def test_each_dot_and_collective_of_a_mixture_of_experts_is_told_with_the_op_that_it_came_from():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, cwd=Path(__file__).parents[2])
