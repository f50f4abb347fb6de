"""Times work, and prints the results as the Markdown tables of docs/performance.md."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from hlo_viz import jaxlib_api
from hlo_viz.examples import transformer
from hlo_viz.prose import number

GEMMA = "backends__cpu__benchmarks__gemma3_1b_flax_call.hlo"
MIXTRAL = "tools__benchmarks__hlo_mixtral_8x7b_bf16_1x8.hlo"


@dataclass(frozen=True)
class Target:
    text: str
    is_met: Callable[[float], bool]


def at_most(limit: float) -> Target:
    return Target(f"at most {limit:,}", lambda value: value <= limit)


def below(limit: float) -> Target:
    return Target(f"below {limit:,}", lambda value: value < limit)


def about(limit: int) -> Target:
    """A target that is met by any value that rounds to `limit` or less."""
    return Target(f"about {limit:,}", lambda value: value < limit + 0.5)


def corpus_file(name: str) -> Path:
    return Path(os.environ["HLO_VIZ_CORPUS"], "hlo", name)


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """Returns the elapsed time of the shortest of `repeat` runs."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def processor_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    """Returns the work's result, and the processor time that this process and the worker spent on it."""

    def used() -> float:
        children = psutil.Process().children(recursive=True)
        return time.process_time() + sum(os.times()[2:4]) + sum(sum(child.cpu_times()[:4]) for child in children)

    start = used()
    return work(), used() - start


def plain_compile(layers: int) -> None:
    """Compiles the train step as a user of JAX would. The function is new each time, so JAX has not cached it."""
    import jax

    train_step, shapes = transformer.make(layers)
    jax.jit(train_step).lower(*shapes).compile()


def hlo_compile_seconds(path: str | Path, **options: object) -> float:
    """Returns the time that XLA takes to compile a file of HLO, which is the work of JAX's `Lowered.compile()`."""
    from jax.extend import backend

    module, client = jaxlib_api.hlo_to_stablehlo(Path(path).read_text()), backend.get_backend()
    compile_options = backend.get_compile_options(1, 1, env_options_overrides=options)
    return seconds(lambda: client.compile_and_load(module, client.devices()[:1], compile_options))


def start_table() -> None:
    print("| Work | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)


def report_ratio(work: str, measured: float, baseline: float, target: Target | None = None, unit: str = "s") -> None:
    """Prints the row of two figures that were both measured in this run. The target applies to their ratio."""
    ratio = measured / baseline
    verdict = f"{target.text}: {_outcome(target, ratio)}" if target else "none"
    print(
        f"| {work} | {number(measured)} {unit} | {number(baseline)} {unit} | {number(ratio)} | {verdict} |", flush=True
    )


def report_absolute(work: str, measured: float, unit: str, budget: Target | None = None) -> None:
    """Prints the row of a figure that has no baseline. The budget is in the figure's own unit."""
    unit = unit and f" {unit}"
    verdict = f"absolute budget, {budget.text}{unit}: {_outcome(budget, measured)}" if budget else "none"
    print(f"| {work} | {number(measured)}{unit} | | | {verdict} |", flush=True)


def _outcome(target: Target, value: float) -> str:
    return "met" if target.is_met(value) else "**missed**"
