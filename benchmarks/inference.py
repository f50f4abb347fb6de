"""Value inference against XLA's compile of the same module, and on a very deep chain. Needs HLO_VIZ_CORPUS."""

import resource
import sys

from benchmarks.measure import GEMMA, corpus_file, report, seconds
from hlo_viz.formats import hlo
from hlo_viz.ir.program import Program
from hlo_viz.ir.records import trace_of
from hlo_viz.values import infer
from hlo_viz.xla import execute


def chain(length: int, start: str) -> Program:
    links = "\n".join(f"x{i + 1} = s32[4] add(x{i}, step)" for i in range(length))
    return hlo.read(
        f"HloModule chain\nENTRY main {{\nx0 = s32[4] {start}\nstep = s32[4] constant({{1,2,3,4}})\n{links}\n}}"
    )


def statuses(program: Program) -> list[str]:
    return [fact.status for fact in infer(program).values()]


def main() -> None:
    known = "constant({0,0,0,0})"
    statuses(chain(1, known))  # Starts the worker, which both sides use.
    gemma = hlo.read(corpus_file(GEMMA).read_text())
    ours = seconds(lambda: statuses(gemma))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    report(
        "Inference on Gemma 3, against XLA's compile", ours, seconds(lambda: execute.compile(trace_of(gemma))), "< 1"
    )
    report("Peak memory of inference on Gemma 3, against 1 GB", peak, 1024, "< 1", unit="MB")
    for what, start in (("known", known), ("unknown", "parameter(0)")):
        long, short = chain(50_000, start), chain(5_000, start)
        times = (seconds(lambda program=program: statuses(program)) for program in (long, short))
        report(f"Inference on a chain of 50,000 {what} values, against 5,000", *times, "none")


if __name__ == "__main__":
    main()
