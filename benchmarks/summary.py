"""The time to the summary of a pass, against a plain compile of the same program."""

import time
from functools import partial

import numpy as np

import hlo_viz as hv
from benchmarks.measure import at_most, plain_compile, report_ratio, seconds, start_table
from hlo_viz.examples import transformer

LAYERS = 6
RUNS = 3


def summary_seconds(*, drawn: bool) -> list[float]:
    """Returns the time of each pass's summary in a new trace, so that nothing has been read or diffed before.

    The passes are visited in a shuffled order, as a user's clicks would, so a neighbour's modules are seldom at hand.
    """
    train_step, shapes = transformer.make(LAYERS)
    steps = hv.trace(train_step, *shapes).steps
    times = [0.0] * len(steps)
    for index in np.random.default_rng(0).permutation(len(steps)):
        start = time.perf_counter()
        _ = steps[index].to_svg() if drawn else str(steps[index])
        times[index] = time.perf_counter() - start
    return times


def main() -> None:
    plain_compile(1)
    baseline = seconds(partial(plain_compile, LAYERS), RUNS)
    start_table()
    for work, drawn in ("`print(step)`", False), ("`step.to_svg()`, with its examples drawn", True):
        times = np.min([summary_seconds(drawn=drawn) for _ in range(RUNS)], axis=0)
        report_ratio(f"{work}: median over passes", float(np.median(times)), baseline)
        report_ratio(f"{work}: 95th percentile", float(np.percentile(times, 95)), baseline, at_most(0.2))


if __name__ == "__main__":
    main()
