"""`first_nan` on the 6-layer train step with a NaN planted, against a plain compile of it, in processor time."""

from collections.abc import Callable
from typing import Any

import jax
import psutil

import hlo_viz as hv
from benchmarks.measure import report
from hlo_viz.examples import transformer

# The argument, the weight of layer 2, and the value that one element gets. The first fails at the very end of the
# step, and the second fills most of it with NaNs.
PLANTS = {"a negative second moment": (2, "w1", -1.0), "an overflow in layer 2": (0, "g1", 1e30)}


def processor_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    """The work's result, and the time that this process and the worker spent on it."""

    def used() -> float:
        this = psutil.Process()
        return sum(sum(process.cpu_times()[:4]) for process in (this, *this.children(recursive=True)))

    start = used()
    return work(), used() - start


def main() -> None:
    hv.trace(jax.numpy.log, -1.0).first_nan()  # This starts the worker process.
    for name, (argument, weight, value) in PLANTS.items():
        plain, ours = [], []
        for repeat in range(2):
            step, shapes = transformer.make(6)
            step.__name__ = f"step_{weight}_{repeat}"  # A new name keeps the compile from being found in a cache.
            args = transformer.fill(shapes)
            args[argument]["layers"][2][weight].flat[5] = value
            plain.append(processor_seconds(plain_compile)[1])
            found, spent = processor_seconds(hv.trace(step, *args).first_nan)
            assert found is not None and found.cause == "operation", found
            ours.append(spent)
        report(f"first_nan on the train step: {name}", min(ours), min(plain), "at most 5")


def plain_compile() -> None:
    step, shapes = transformer.make(6)
    jax.jit(step).lower(*shapes).compile()


if __name__ == "__main__":
    main()
