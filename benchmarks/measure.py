"""Timing and reporting for the benchmarks. Every figure is a ratio of two things measured in one run."""

import time
from collections.abc import Callable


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
