"""Verification of the 6-layer train step, against a plain compile of it."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hlo_viz as hv
from benchmarks.measure import report, seconds
from hlo_viz.examples import transformer


def timed_verdict(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    trace = hv.trace(function, *args)
    start = time.perf_counter()
    verdict = trace.verify()
    return verdict, time.perf_counter() - start


def main() -> None:
    step, shapes = transformer.make(6)
    args = transformer.fill(shapes)
    plain = seconds(lambda: jax.jit(transformer.make(6)[0]).lower(*shapes).compile(), repeat=2)

    # This one also pays for starting the worker process.
    verdict, elapsed = timed_verdict(step, *args)
    assert verdict.ok, verdict
    report("Verify the train step: a clean verdict", elapsed, plain, "at most 5")

    def with_fault(tokens_seen: Any, *args: Any) -> Any:
        return step(*args), jnp.floor(tokens_seen / 41.0)

    verdict, elapsed = timed_verdict(with_fault, np.float32(41), *args)
    assert verdict.culprit.name == "algsimp" and verdict.node.op == "multiply", verdict
    report("Verify the train step: the pass, rewrite and node at fault", elapsed, plain, "at most 30")


if __name__ == "__main__":
    main()
