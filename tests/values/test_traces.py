"""Inference and folding at every step of a real compile, through fusions, layouts and bitcasts."""

import jax
import jax.numpy as jnp
import numpy as np

from hlo_viz.passes.folding import constant_folding
from hlo_viz.values import infer
from hlo_viz.xla import execute
from hlo_viz.xla.capture.compilation import trace


def masked_scores(x, position):
    causal = jnp.tril(jnp.ones((4, 4), jnp.int32))
    padded = jnp.concatenate([x, 3 * causal]).T
    return padded, jnp.clip(position, 0, 3) * 2 + jnp.arange(3), jax.lax.cond(position > 0, lambda: 5, lambda: 7)


def test_every_step_knows_the_same():
    arguments = (np.arange(16, dtype=np.int32).reshape(4, 4), np.int32(9))
    truths = [np.asarray(result).tolist() for result in masked_scores(*arguments)]
    record = trace(masked_scores, *arguments)
    snapshots = [record.initial, *(step.after for step in record.steps)]
    assert any(instr.op == "fusion" for instr in snapshots[-1].program.instrs.values())
    for snapshot in snapshots:
        root = infer(snapshot.program)[snapshot.program.main.root]
        assert root.value[0].tolist() == [[None] * 4 + row[4:] for row in truths[0]]
        assert (root.lower[1].tolist(), root.upper[1].tolist()) == ([0, 1, 2], [6, 7, 8])
        assert (root.lower[2], root.upper[2]) == (5, 7)
    for snapshot in snapshots[::4]:
        folded = constant_folding().run(snapshot).after.program
        assert [result.tolist() for result in execute.run(folded, arguments, call=record.call)] == truths
