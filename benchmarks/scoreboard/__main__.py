"""Prints the scoreboard's table, and then each fault that was not blamed on its rewrite."""

import sys
from collections import Counter

from benchmarks.scoreboard.faults import Fault, faults, planting
from benchmarks.scoreboard.programs import PROGRAMS
from benchmarks.scoreboard.scoring import score, start

EACH = 2
"""How many faults of each kind go into each program. Every other one is followed by XLA's passes."""
CLEAN_INPUTS = 3


def main(seed: int) -> None:
    total: Counter[str] = Counter()
    remarks = []
    for name, make in PROGRAMS.items():
        counts: Counter[str] = Counter()
        function, args = make(seed)
        trace = start(function, args)
        harmless = trace.apply(planting(trace.initial, Fault("", "", seed), is_faulty=False))
        for clean in trace.compile(), harmless, harmless.compile():
            for number in range(CLEAN_INPUTS):
                report = clean.verify(*make(seed + number)[1])
                counts.update(["clean", *["false alarm"] * (not report.ok)])
                remarks += [f"{name}, clean: {report}"] * (not report.ok)
        for number, fault in enumerate(faults(trace.initial, EACH, seed)):
            result, report = score(trace, fault, args, compiled=number % 2 == 1)
            counts[result] += 1
            remarks += [f"{name}, {fault.kind} at {fault.node}, {result}: {report}"] * (result in ("caught", "missed"))
        print(_row(name, counts), flush=True)
        total += counts
    print(_row("All", total), *remarks, sep="\n")


def _row(name: str, counts: Counter[str]) -> str:
    columns = ("clean", "false alarm", "no effect", "blamed", "caught", "missed")
    return f"| {name} | {' | '.join(str(counts[column]) for column in columns)} |"


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
