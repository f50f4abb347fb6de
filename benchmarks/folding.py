"""A chain of 1,000 folds: how many compiles it takes, and its time against folding one op at a time."""

from unittest import mock

from benchmarks.inference import KNOWN, chain
from benchmarks.measure import at_most, below, report_absolute, report_ratio, seconds, start_table
from hlo_viz.evaluator import batch
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.passes.folding import constant_folding
from hlo_viz.xla import run as xla

FOLDS = 1_000


def fold(length: int) -> None:
    step = constant_folding().run(Snapshot.of(chain(length, KNOWN)))
    assert len(step.rewrites or ()) == length


def main() -> None:
    start_table()
    fold(1)  # This starts the worker.
    with mock.patch.object(xla, "run", wraps=xla.run) as run:
        together = seconds(lambda: fold(FOLDS))
    report_absolute("Compiles for a chain of 1,000 folds", run.call_count, "", at_most(10))
    with mock.patch.object(batch, "OPS_PER_COMPILE", 1):
        one_at_a_time = seconds(lambda: fold(FOLDS))
    report_ratio("Fold that chain, against sending its ops to XLA one at a time", together, one_at_a_time, below(1))


if __name__ == "__main__":
    main()
