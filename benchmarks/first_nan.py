"""`first_nan` on the 6-layer train step with a NaN planted, against a plain compile of it, in processor time."""

import jax

import hlo_viz as hv
from benchmarks.measure import at_most, plain_compile, processor_seconds, report_ratio, start_table
from hlo_viz.examples import transformer

# Each case sets one element of one weight in layer 2: it gives the argument's position, the weight, and the value.
# The first makes a NaN at the very end of the step, and the second fills most of the step with NaNs.
PLANTS = {"a negative second moment": (2, "w1", -1.0), "an overflow in layer 2": (0, "g1", 1e30)}


def main() -> None:
    hv.trace(jax.numpy.log, -1.0).first_nan()  # This starts the worker process.
    start_table()
    for name, (argument, weight, value) in PLANTS.items():
        plain, ours = [], []
        for repeat in range(2):
            step, shapes = transformer.make(6)
            step.__name__ = f"step_{weight}_{repeat}"  # A new name keeps the compile from being found in a cache.
            args = transformer.fill(shapes)
            args[argument]["layers"][2][weight].flat[5] = value
            plain.append(processor_seconds(lambda: plain_compile(6))[1])
            found, spent = processor_seconds(hv.trace(step, *args).first_nan)
            assert found is not None and found.cause == "operation", found
            ours.append(spent)
        report_ratio(f"Find the NaN from {name}", min(ours), min(plain), at_most(5))


if __name__ == "__main__":
    main()
