"""Times a node's history on the 6-layer train step and on Gemma 3. Needs HLO_VIZ_CORPUS."""

import random
import statistics
import tempfile
from functools import partial

import hlo_viz as hv
from benchmarks.measure import (
    GEMMA,
    at_most,
    corpus_file,
    hlo_compile_seconds,
    plain_compile,
    report_absolute,
    report_ratio,
    seconds,
    start_table,
)
from hlo_viz.changes.history import follow


def measure(model: str, trace: hv.Trace, compile_seconds: float) -> None:
    first, *nodes = random.Random(0).sample(trace.initial.nodes, 41)
    work = f"{model}: the first history, which reads and analyses every step, against a plain compile"
    report_ratio(work, seconds(partial(trace.history, first)), compile_seconds)
    later = [1000 * seconds(partial(trace.history, node)) for node in nodes]
    report_absolute(f"{model}: a later history, at the median", statistics.median(later), "ms", at_most(100))
    following = [1000 * seconds(partial(follow, trace._record, node.name, 0, len(trace.steps))) for node in nodes]
    report_absolute(f"{model}: following a note to the last step", statistics.median(following), "ms", at_most(100))


def main() -> None:
    start_table()
    step, shapes = hv.examples.transformer.make(6)
    measure("6-layer train step", hv.trace(step, *shapes), seconds(partial(plain_compile, 6)))
    with tempfile.TemporaryDirectory() as dump:
        hlo_compile_seconds(corpus_file(GEMMA), xla_dump_to=dump, xla_dump_hlo_pass_re=".*", xla_dump_hlo_as_text=True)
        measure("Gemma 3", hv.load(dump), hlo_compile_seconds(corpus_file(GEMMA)))


if __name__ == "__main__":
    main()
