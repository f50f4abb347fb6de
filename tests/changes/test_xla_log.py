from hlo_viz.changes import xla_log

LOG = """\
I0101 00:00:00.0 1 hlo_pass_pipeline.cc:181]   HLO pass algsimp
I0101 00:00:00.0 1 algebraic_simplifier.cc:1] trying transform [A/1 => A]: %d = f32[] divide(%x, %c)
I0101 00:00:00.0 1 hlo_computation.cc:1805] transformed %d = f32[] divide(%x, %c), to_apply=%r to %m.1 = f32[] abs(%x)
I0101 00:00:00.0 1 hlo_computation.cc:806] Removing instruction 0x7f d from computation main
I0101 00:00:00.0 1 hlo_pass_pipeline.cc:176] HLO pass: algsimp time: 4 us
a line that something else wrote
I0101 00:00:00.0 1 hlo_pass_pipeline.cc:181]   HLO pass dce
I0101 00:00:00.0 1 hlo_pass_pipeline.cc:181]   HLO pass algsimp
I0101 00:00:00.0 1 hlo_computation.cc:1805] transformed %m.1 = f32[] abs(%x) to %x = f32[] parameter(0)
I0101 00:00:00.0 1 hlo_pass_pipeline.cc:181]   HLO pass some pass
I0101 00:00:00.0 1 hlo_cse.cc:327] Replaced b with a
"""


def test_each_run_that_did_something_has_its_replacements():
    found = [(run.name, [(each.old, each.new) for each in run.replacements]) for run in xla_log.read(LOG)]
    assert found == [("algsimp", [("d", "m.1")]), ("algsimp", [("m.1", "x")]), ("some pass", [("b", "a")])]


def test_a_step_finds_its_own_run_by_what_it_removed():
    runs = xla_log.read(LOG)
    assert xla_log.run_of(runs, "algsimp", {"m.1"}) is runs[1]
    assert xla_log.run_of(runs, "some_pass", {"b"}) is runs[2]
    assert xla_log.run_of(runs, "algsimp", {"b"}) is None
