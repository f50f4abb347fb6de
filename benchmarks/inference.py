"""Value inference against a plain compile of the same program, and on very long chains. Needs HLO_VIZ_CORPUS."""

import resource
import sys
from statistics import median

from benchmarks.measure import (
    GEMMA,
    about,
    below,
    corpus_file,
    hlo_compile_seconds,
    plain_compile,
    processor_seconds,
    report_absolute,
    report_ratio,
    seconds,
    start_table,
)
from hlo_viz import worker
from hlo_viz.examples import transformer
from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.program import Program
from hlo_viz.values import infer

KNOWN, UNKNOWN = "constant({0,0,0,0})", "parameter(0)"
ROUNDS = 3


def chain(length: int, start: str) -> Program:
    links = "\n".join(f"x{i + 1} = s32[4] add(x{i}, step)" for i in range(length))
    return hlo.read(
        f"HloModule chain\nENTRY main {{\nx0 = s32[4] {start}\nstep = s32[4] constant({{1,2,3,4}})\n{links}\n}}"
    )


def statuses(program: Program) -> list[str]:
    return [fact.status for fact in infer(program).values()]


def restart_worker() -> None:
    """Starts a new worker, so that the next measurement includes neither its start nor a compile that it remembers."""
    worker.stop_idle()
    statuses(chain(1, KNOWN))


def gemma() -> None:
    program = hlo.read(corpus_file(GEMMA).read_text())
    restart_worker()
    ours = seconds(lambda: statuses(program))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    report_ratio("Gemma 3, against a plain compile of its HLO", ours, hlo_compile_seconds(corpus_file(GEMMA)), below(1))
    report_absolute("Gemma 3: peak memory, not counting the worker's", peak, "MB", below(1024))


def train_step() -> None:
    import jax

    function, shapes = transformer.make(6)
    program = mlir.read(jax.jit(function).lower(*shapes).as_text())
    plain_compile(1)
    pairs = []
    for _ in range(ROUNDS):
        restart_worker()
        pairs.append((seconds(lambda: statuses(program)), seconds(lambda: plain_compile(6))))
    report_ratio("The 6-layer train step, against a plain compile", *map(median, zip(*pairs)), below(1))


def scaling(what: str, start: str, rounds: int) -> None:
    def measure(program: Program) -> float:
        if start == KNOWN:  # Only known values are computed by XLA.
            restart_worker()
        return processor_seconds(lambda: statuses(program))[1]

    long, short = chain(50_000, start), chain(5_000, start)
    pairs = [(measure(long), measure(short)) for _ in range(rounds)]
    report_ratio(f"A chain of 50,000 {what} values, against 5,000", *map(median, zip(*pairs)), about(10))


def main() -> None:
    start_table()
    gemma()  # This comes first, so that its peak memory includes nothing else.
    scaling("known", KNOWN, ROUNDS)
    scaling("unknown", UNKNOWN, 7)  # These rounds are short, and their ratio is close to its target.
    train_step()


if __name__ == "__main__":
    main()
