"""Prints the tables of precision and recall in docs/history.md. Needs HLO_VIZ_CORPUS."""

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import jax

from benchmarks.lineage import labels, models, oracles, traces
from hlo_viz.xla.dispatch import IN_PROCESS

ORACLES = ("backward", "forward", "collectives", "ends", "values", "journal")


def verdicts(options: argparse.Namespace, folder: Path) -> Iterator[tuple[str, str, str, Iterable[oracles.Verdict]]]:
    """The oracle, the family of programs, the program, and the verdicts."""
    if options.other:
        for record in traces.recompiled(folder, options.other, held_out=options.held_out):
            yield "versions", "models", record.name, oracles.by_labels(record, labels.without_labels(record))
        return
    for family, record, sums in traces.cases(folder, held_out=options.held_out, target=options.target):
        shown = (labels.without_labels if options.with_metadata else labels.without_metadata)(record)
        yield "backward", family, record.name, oracles.by_labels(record, shown)
        yield "forward", family, record.name, oracles.by_labels_forward(record, shown)
        yield "collectives", family, record.name, (v for v in oracles.by_labels(record, shown) if v.is_collective)
        yield "ends", family, record.name, oracles.end_to_end(record, shown, sums)
        yield "values", family, record.name, oracles.by_values(shown, sums)
    for step in traces.journals() if "journal" in options.oracles and not options.held_out else ():
        yield "journal", "two texts", step.before.program.entry, oracles.by_journal(step, as_log=False)
        yield "journal", "a log", step.before.program.entry, oracles.by_journal(step, as_log=True)


def rates(counts: Counter[str]) -> str:
    """Precision is the share of claims that are right, and recall the share of true facts that were claimed."""
    right, claims, facts = counts["right"], counts["right"] + counts["wrong"], counts.total()
    return f"{facts:,} | {percent(right, claims)} | {percent(right, facts)}" if facts else "0 | |"


def percent(part: int, whole: int) -> str:
    """Rounds down, so that 100% means all."""
    return f"{1000 * part // max(whole, 1) / 10:g}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="use the programs that were kept out of development")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the compiled traces and their values")
    parser.add_argument("--other", type=Path, help="the cache of another version of jax, to diff against")
    parser.add_argument("--target", help="a GPU to compile for, such as h100; give it a cache of its own")
    parser.add_argument("--oracles", nargs="+", choices=ORACLES, default=ORACLES)
    parser.add_argument("--with-metadata", action="store_true", help="hide only the labels, not all of the metadata")
    parser.add_argument("--faults", action="store_true", help="also print each claim that is wrong or missing")
    options = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", models.DEVICES)
    if not options.target:  # The simulated devices run their ops at once, and each would start a worker.
        os.environ[IN_PROCESS] = "1"
    table = defaultdict(lambda: {True: Counter(), False: Counter()})
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.cache or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for oracle, family, program, found in verdicts(options, folder):
            for verdict in found if options.other or oracle in options.oracles else ():
                for row in (oracle, family), (oracle, "~all"):
                    table[row][verdict.is_contraction][verdict.outcome] += 1
                if options.faults and verdict.outcome != "right":
                    print(oracle, family, program, verdict.step, verdict.outcome, verdict.detail, sep="\t")
    print("| Oracle | Programs | Dots and convolutions | Precision | Recall | Other ops | Precision | Recall |")
    print("|---" * 8 + "|")
    for (oracle, family), counts in sorted(table.items()):
        print(f"| {oracle} | {family.lstrip('~')} | {rates(counts[True])} | {rates(counts[False])} |")


if __name__ == "__main__":
    main()
