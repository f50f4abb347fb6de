"""Large arrays, long chains and deep calls."""

import gc
import tracemalloc

import pytest

from hlo_viz.formats import hlo
from hlo_viz.values import infer


def chain(first, length, link):
    return "\n".join([first, *(link.format(old=f"x{i}", new=f"x{i + 1}") for i in range(length))])


def test_a_broadcast_is_never_expanded(facts_of):
    big = "[100000,4,100000]"
    entry = f"""
        c = s32[2] constant({{1, 2}}); p = s32[2] parameter(0); row = s32[4] concatenate(c, p), dimensions={{0}}
        b = s32{big} broadcast(row), dimensions={{1}}; square = s32{big} multiply(b, b)
        t = s32[4,100000,100000] transpose(square), dimensions={{1,0,2}}; flat = s32[4,10000000000] reshape(t)
        twice = s32[8,10000000000] concatenate(flat, flat), dimensions={{0}}; r = s32[8,10000000000] negate(twice)
    """
    facts_of("c = s32[] constant(1); r = s32[] negate(c)")
    tracemalloc.start()
    facts = facts_of(entry)
    value, summary, why = facts["r"].value, facts["r"].summary, facts.why("r", (6, 123_456_789))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value[:, 9_999_999_999].tolist() == [-1, -4, None, None] * 2
    assert summary == "partly static: 40,000,000,000 of 80,000,000,000 known"
    assert why.path[-1] == "p"
    assert peak < 5_000_000


def test_too_many_distinct_elements_leave_a_summary(facts_of):
    facts = facts_of(
        "i = s32[50000,50000] iota(), iota_dimension=0; j = s32[50000,50000] iota(), iota_dimension=1;"
        "r = s32[50000,50000] add(i, j); long = s32[1000000000] iota(), iota_dimension=0"
    )
    assert facts["i"].status == "static" and facts["i"].value[777, 5] == 777
    assert facts["r"].summary == "bounded: 0 to 99998"
    assert facts["long"].summary == "bounded: 0 to 999999999"
    assert "too many distinct elements" in facts.why("r").reason


def test_a_chain_deeper_than_pythons_stack(facts_of, compiles):
    facts = facts_of(chain("x0 = f32[] parameter(0)", 5_000, "{new} = f32[] negate({old})"))
    assert len(facts.why("x5000").path) == 5_001
    assert not compiles


def test_the_cycle_collector_does_not_rescan_a_growing_graph(module):
    """Those scans made the time grow faster than the program."""
    program = module(chain("x0 = s32[4] parameter(0)", 3_000, "{new} = s32[4] add({old}, x0)"))
    before = sum(generation["collections"] for generation in gc.get_stats())
    assert {fact.status for fact in infer(program).values()} == {"dynamic"}
    assert sum(generation["collections"] for generation in gc.get_stats()) - before <= 2
    assert gc.isenabled()


def test_calls_nested_deeper_than_pythons_stack(facts_of):
    link = "{new} {{ {new}_a = s32[] parameter(0); ROOT {new}_r = s32[] call({new}_a), to_apply={old} }}"
    bodies = chain("x0 { ROOT x0_a = s32[] parameter(0) }", 1_500, link)
    assert facts_of("c = s32[] constant(3); r = s32[] call(c), to_apply=x1500", bodies)["r"].value == 3


def test_calls_that_multiply_without_end_are_cut_short(facts_of, monkeypatch):
    monkeypatch.setattr("hlo_viz.values.graph._BASE_BUDGET", 1_000)
    link = (
        "{new} {{ {new}_a = s32[] parameter(0); {new}_b = s32[] call({new}_a), to_apply={old};"
        "ROOT {new}_r = s32[] call({new}_b), to_apply={old} }}"
    )
    facts = facts_of(
        "c = s32[] constant(3); r = s32[] call(c), to_apply=x60",
        chain("x0 { ROOT x0_a = s32[] parameter(0) }", 60, link),
    )
    assert "nest too widely" in facts.why("r").reason


def test_a_partly_known_chain_takes_one_compile(facts_of, compiles):
    first = "c = s32[1] constant({1}); p = s32[1] parameter(0); x0 = s32[2] concatenate(c, p), dimensions={0}"
    link = "{new}_turned = s32[2] reverse({old}), dimensions={{0}}; {new}_back = s32[2] reverse({new}_turned), "
    facts = facts_of(chain(first, 200, link + "dimensions={{0}}; {new} = s32[2] add({new}_back, x0)"))
    assert facts["x200"].value.tolist() == [201, None]
    assert len(compiles) == 1


def test_a_chain_in_which_each_value_steers_the_next_takes_few_compiles(facts_of, compiles):
    first = "x0 = s32[] constant(1); p = s32[] parameter(0); most = s32[] constant(1000)"
    link = (
        "{new}_ok = pred[] compare({old}, most), direction=LT; {new}_next = s32[] add({old}, x0);"
        "{new} = s32[] select({new}_ok, {new}_next, p)"
    )
    assert facts_of(chain(first, 100, link))["x100"].value == 101
    assert len(compiles) <= 5


@pytest.mark.parametrize("name", ["gemma3_1b_flax_call", "diffrax.b380012920", "xnn.sequential_dots.optimized"])
def test_real_modules_have_a_reason_for_every_unknown(corpus, compiles, name):
    facts = infer(hlo.read((corpus / "hlo" / f"backends__cpu__benchmarks__{name}.hlo").read_text()))
    reasons = {facts.why(node).reason for node in list(facts)[::7]}
    assert not [reason for reason in reasons if "does not fit" in reason or "by XLA" in reason]
    assert len(compiles) <= 3
