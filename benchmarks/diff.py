"""Diffs and inferred rewrites for every step of the 6-layer train step, and of Gemma 3 if the corpus is at hand."""

import os
import statistics
from functools import partial
from pathlib import Path

import jax

import hlo_viz as hv
from benchmarks.measure import report, seconds
from hlo_viz.analysis.rewrites import inferred
from hlo_viz.examples import transformer
from hlo_viz.ir.records import TraceRecord

GEMMA = "hlo/backends__cpu__benchmarks__gemma3_1b_flax_call.hlo"


def step_times(record: TraceRecord) -> tuple[list[float], list[float]]:
    """The seconds to read each step's snapshots, and to diff and group them."""
    reading, diffing = [], []
    for step in record.steps:
        reading.append(seconds(lambda step=step: (step.before.program, step.after.program)))
        diffing.append(seconds(partial(inferred, step)))
    return reading, diffing


def main() -> None:
    step, shapes = transformer.make(6)
    plain = seconds(lambda: jax.jit(transformer.make(6)[0]).lower(*shapes).compile())
    _, diffing = step_times(hv.trace(step, *shapes).record)
    report("Train step: diff and rewrites of the median step", statistics.median(diffing), plain, "25 ms")
    report("Train step: diff and rewrites of the slowest step", max(diffing), plain, "none")
    if "HLO_VIZ_CORPUS" in os.environ:
        reading, diffing = step_times(hv.load(Path(os.environ["HLO_VIZ_CORPUS"], GEMMA)).compile().record)
        report(
            f"Gemma 3: diff and rewrites of {len(diffing)} steps, against reading them",
            sum(diffing),
            sum(reading),
            "5 s",
        )


if __name__ == "__main__":
    main()
