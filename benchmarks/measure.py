"""Timing and reporting for the benchmarks. Every figure is a ratio of two things measured in one run."""

import os
import time
from collections.abc import Callable
from pathlib import Path

GEMMA = "backends__cpu__benchmarks__gemma3_1b_flax_call.hlo"
MIXTRAL = "tools__benchmarks__hlo_mixtral_8x7b_bf16_1x8.hlo"


def corpus_file(name: str) -> Path:
    return Path(os.environ["HLO_VIZ_CORPUS"], "hlo", name)


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The shortest of `repeat` runs."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report(work: str, ours: float, baseline: float, target: str, unit: str = "s") -> None:
    """Prints one row of the table in docs/performance.md."""
    print(f"| {work} | {ours:.3g} {unit} | {baseline:.3g} {unit} | {ours / baseline:.3g} | {target} |", flush=True)
