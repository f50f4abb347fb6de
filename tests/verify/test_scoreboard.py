"""A seeded slice of `benchmarks.scoreboard`."""

import pytest

from benchmarks.scoreboard.faults import faults, planting
from benchmarks.scoreboard.programs import PROGRAMS
from benchmarks.scoreboard.scoring import score, start


@pytest.mark.parametrize(
    "name", ["Flax CNN, momentum", "Flax attention in bf16, Adam", "Equinox MLP all in bf16, AdamW"]
)
def test_a_clean_train_step_is_the_same(name):
    function, args = PROGRAMS[name](0)
    report = start(function, args).compile().verify()
    assert report.outcome == "same", report


@pytest.mark.parametrize("name", ["masked attention", "orbits, tiny units", "mixed precision"])
def test_each_kind_of_fault_is_blamed_on_its_rewrite_and_the_others_pass(name):
    function, args = PROGRAMS[name](0)
    trace = start(function, args)
    planted = list(faults(trace.initial, each=1, seed=0))
    assert [score(trace, fault, args, compiled=False)[0] for fault in planted] == ["blamed"] * 5
    assert score(trace, planted[0], args, compiled=True)[0] == "blamed"
    assert trace.apply(planting(trace.initial, planted[0], is_faulty=False)).verify().ok
