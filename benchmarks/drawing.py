"""Tracing and drawing a train step: against a plain compile, page by page, and as the model grows."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import median

import jax

import hlo_viz as hv
from benchmarks.measure import at_most, plain_compile, report_absolute, report_ratio, seconds, start_table
from hlo_viz.examples import transformer

LAYERS, FEW_LAYERS, MANY_LAYERS = 6, 3, 33
PAIRS = 15


def trace(layers: int) -> hv.Trace:
    train_step, shapes = transformer.make(layers)
    return hv.trace(train_step, *shapes)


def trace_and_picture(layers: int) -> float:
    return seconds(lambda: trace(layers).widget().to_svg())


def first_pages(layers: int) -> tuple[float, float]:
    """Returns the seconds to trace and to draw the first page of every step, and the megabytes that this adds."""
    trace_and_picture(1)
    start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    took = seconds(lambda: [step.to_svg() for step in trace(layers).steps])
    return took, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) / 1000


def page_times(step: hv.Step) -> list[float]:
    """Returns the seconds that each page of a step takes to draw. The first page's include computing the diff."""
    start = time.perf_counter()
    previous = step.to_svg()
    times = [time.perf_counter() - start]
    # Asking for a page past the last is an error, unless the step has no changes: it then draws the same picture.
    with suppress(hv.HloVizError):
        while True:
            start = time.perf_counter()
            if (picture := step.to_svg(page=len(times))) == previous:
                break
            times.append(time.perf_counter() - start)
            previous = picture
    return times


def main() -> None:
    # This comes first, because a child process inherits its parent's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        small, large = fresh.map(first_pages, (FEW_LAYERS, MANY_LAYERS))

    start_table()
    trace_and_picture(1)
    pairs = [(trace_and_picture(LAYERS), seconds(partial(plain_compile, LAYERS))) for _ in range(PAIRS)]
    ours, plain = map(median, zip(*pairs))
    report_ratio("Trace and draw the viewer's first picture, against a plain compile", ours, plain, at_most(1.25))

    steps = [page_times(step) for step in trace(LAYERS).steps]
    firsts, totals = [times[0] for times in steps], list(map(sum, steps))
    report_absolute("The first page of a step: the median", 1e3 * median(firsts), "ms", at_most(100))
    report_absolute("The first page of a step: the slowest", 1e3 * max(firsts), "ms")
    report_absolute(f"All {len(max(steps, key=sum))} pages of the step that takes longest", max(totals), "s")
    work = f"All {sum(map(len, steps))} pages of all {len(steps)} steps, against a plain compile"
    report_ratio(work, sum(totals), plain)

    train_step, shapes = transformer.make(LAYERS)
    text = jax.jit(train_step).lower(*shapes).as_text("hlo", debug_info=True)
    overview = seconds(lambda: hv.load(text).initial.to_svg())
    report_absolute("Load the HLO text and draw its overview", 1e3 * overview, "ms")

    work = f"{MANY_LAYERS} layers against {FEW_LAYERS}: trace and draw the first page of every step"
    report_ratio(work, large[0], small[0], at_most(15))
    report_ratio("The same: memory added to the process", large[1], small[1], at_most(15), "MB")


if __name__ == "__main__":
    main()
