"""Verification of the 6-layer train step, against a plain compile of it."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import jax.numpy as jnp
import numpy as np

import hlo_viz as hv
from benchmarks.measure import at_most, plain_compile, report_ratio, seconds, start_table
from hlo_viz import worker
from hlo_viz.examples import transformer

ROUNDS = 3


def with_a_jump_beside(step: Callable[..., Any], args: tuple[Any, ...]) -> hv.Trace:
    return hv.trace(lambda seen, *args: (step(*args), jnp.floor(seen / 41.0)), np.float32(41), *args)


def with_a_jump_inside(step: Callable[..., Any], args: tuple[Any, ...]) -> hv.Trace:
    def scheduled(seen: Any, params: Any, *others: Any) -> Any:
        return step({**params, "emb": params["emb"] * 0.5 ** jnp.floor(seen / 41.0)}, *others)

    return hv.trace(scheduled, np.float32(41), *args)


def with_a_wrong_pattern(step: Callable[..., Any], args: tuple[Any, ...]) -> hv.Trace:
    trace = hv.Trace(hv.trace(step, *args).initial._record.alone)
    pending = [node.name for node in trace.initial.nodes if node.op == "stablehlo.tanh"][3:4]

    @hv.pattern("stablehlo.tanh")
    def wrong(op: hv.Node, b: hv.Builder) -> hv.Node | None:
        if op.name not in pending:
            return None
        pending.remove(op.name)
        return b.stablehlo.multiply(b.clone(op, op.operands), 1.01)

    return trace.apply(wrong).compile()


CASES = {
    "A clean verdict, which runs only the two ends of the trace": (
        lambda step, args: hv.trace(step, *args),
        "same",
        at_most(6),
    ),
    "Find a changed result in one extra output": (with_a_jump_beside, "rounding", at_most(15)),
    "Find a changed result that reaches every output": (with_a_jump_inside, "rounding", at_most(15)),
    "Find a wrong pattern that is followed by XLA's passes": (with_a_wrong_pattern, "changed", at_most(15)),
}


def main() -> None:
    shapes = transformer.make(6)[1]
    args = transformer.fill(shapes)
    start_table()
    for name, (make, outcome, target) in CASES.items():
        pairs = []
        for _ in range(ROUNDS):
            worker.stop_idle()  # The old worker would remember the last round's compiles.
            trace = make(transformer.make(6)[0], args)
            start = time.perf_counter()
            verdict = trace.verify()
            ours = time.perf_counter() - start
            assert verdict.outcome == outcome and (verdict.ok or verdict.rewrite), verdict
            pairs.append((ours, seconds(lambda: plain_compile(6))))
        report_ratio(name, *map(median, zip(*pairs)), target)


if __name__ == "__main__":
    main()
