"""Tracing and drawing a train step: against a plain compile, against XLA's own graph, and as it grows."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import pygraphviz

import hlo_viz as hv
from benchmarks.measure import report, seconds
from hlo_viz.examples import transformer

_GIVE_UP = 60.0


def plain_compile(layers: int) -> float:
    train_step, shapes = transformer.make(layers)
    return seconds(lambda: jax.jit(train_step).lower(*shapes).compile())


def trace_and_picture(layers: int) -> float:
    train_step, shapes = transformer.make(layers)
    return seconds(lambda: hv.trace(train_step, *shapes).widget().to_svg())


def every_step(layers: int) -> tuple[float, float]:
    """Seconds to trace and draw every step, and the megabytes that it adds to the process."""
    trace_and_picture(1)
    start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    train_step, shapes = transformer.make(layers)
    took = seconds(lambda: [step.to_svg() for step in hv.trace(train_step, *shapes).steps])
    return took, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) / 1000


def lay_out(dot: str) -> None:
    pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot")


def xla_graph(lowered: jax.stages.Lowered) -> float:
    """Seconds for Graphviz to lay out XLA's own DOT, up to the limit."""
    process = multiprocessing.get_context("spawn").Process(
        target=lay_out, args=[lowered.compiler_ir("hlo").as_hlo_dot_graph()]
    )
    start = time.perf_counter()
    process.start()
    process.join(_GIVE_UP)
    process.kill()
    return time.perf_counter() - start


def main() -> None:
    # First, because a child inherits its parent's peak of memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        small, large = fresh.map(every_step, (3, 33))
    report("33 layers against 3: trace and draw every step", large[0], small[0], "at most 15")
    report("33 layers against 3: memory added", large[1], small[1], "at most 15", "MB")

    trace_and_picture(1)
    pairs = [(trace_and_picture(6), plain_compile(6)) for _ in range(15)]
    ours, plain = map(statistics.median, zip(*pairs))
    report("6 layers: trace and first picture, against a plain compile", ours, plain, "at most 1.25")

    train_step, shapes = transformer.make(6)
    median = statistics.median(seconds(step.to_svg) for step in hv.trace(train_step, *shapes).steps)
    report("6 layers: a step's diff, layout and SVG (median), against 100 ms", median, 0.1, "at most 1")

    lowered = jax.jit(train_step).lower(*shapes)
    text = lowered.as_text("hlo", debug_info=True)
    picture = seconds(lambda: hv.load(text).initial.to_svg())
    report(
        "6 layers: load and first picture, against XLA's DOT (stopped at 60 s)",
        picture,
        xla_graph(lowered),
        "at most 0.01",
    )


if __name__ == "__main__":
    main()
