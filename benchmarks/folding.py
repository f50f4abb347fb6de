"""A chain of 1,000 folds: how many compiles it takes, and its time against folding one op at a time."""

from unittest import mock

from benchmarks.inference import chain
from benchmarks.measure import report, seconds
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.passes.folding import constant_folding
from hlo_viz.xla import run as xla

FOLDS = 1_000


def fold(length: int) -> None:
    step = constant_folding().run(Snapshot.of(chain(length, "constant({0,0,0,0})")))
    assert len(step.rewrites or ()) == length


def main() -> None:
    fold(1)  # Starts the worker.
    with mock.patch.object(xla, "run", wraps=xla.run) as run:
        together = seconds(lambda: fold(FOLDS))
    report("Compiles for a chain of 1,000 folds, against 10", run.call_count, 10, "≤ 1", unit="compiles")
    report(
        "A chain of 1,000 folds, against 1,000 times a chain of 2", together, FOLDS * seconds(lambda: fold(2)), "< 1"
    )


if __name__ == "__main__":
    main()
