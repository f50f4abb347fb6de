import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import hlo_viz as hv


def quarter(x):
    return x / 4


@pytest.fixture(scope="module")
def trace():
    return hv.trace(quarter, jnp.ones(3))


def test_each_step_starts_where_the_last_ended(trace):
    assert [step.before for step in trace.steps] == [trace.initial, *(step.after for step in trace.steps[:-1])]
    assert trace.final is trace[-1].after


def test_a_printed_trace_is_a_table_of_passes(trace):
    row = next(line.split() for line in str(trace).splitlines() if "algsimp" in line)
    diff = trace["algsimp"].diff
    assert row[:4] == [str(trace["algsimp"].index), "algsimp", str(len(diff.added)), str(len(diff.removed))]


def test_a_node_that_xla_made_has_the_line_of_the_one_that_it_replaced(trace):
    line = quarter.__code__.co_firstlineno + 1
    assert {(node.source.file, node.source.line) for node in trace["algsimp"].diff.added} == {(__file__, line)}


def test_until_branches_and_leaves_the_trace_as_it_was(trace):
    count = len(trace.steps)
    short = trace.until("algsimp")
    assert (short.final, len(trace.steps)) == (trace["algsimp"].after, count)
    assert short.final == trace.until(trace["algsimp"]).final
    np.testing.assert_array_equal(short.final.run(np.float32([4, 8, 12]))[0], [1, 2, 3])


def test_history_starts_from_the_module_that_the_node_came_from(trace):
    divide = next(node for node in trace.initial.nodes if node.op == "stablehlo.divide")
    assert [event.name for event in trace.history(divide).events][:2] == ["stablehlo-to-hlo", "algsimp"]


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda t: t["nonsense"], "those that did are: stablehlo-to-hlo"),
        (lambda t: t[99], "no step 99"),
        (lambda t: t.final.node("nonsense"), "no node named 'nonsense'"),
        (lambda t: t.history("nonsense"), "no step of this trace"),
        (lambda t: hv.infer(t.final)["nonsense"], "no node named"),
        (lambda t: hv.infer(t), "takes a module"),
        (lambda t: hv.diff(t, t), "compares modules"),
        (lambda t: t.until(hv.diff(t.initial, t.final)), "another trace"),
        (lambda t: t.final.to_svg(group="layer9"), "no group 'layer9'"),
        (lambda t: hv.examples.text("nonsense"), "there are argmax"),
    ],
)
def test_asking_for_what_is_not_there_says_what_is(trace, call, cause):
    with pytest.raises(hv.HloVizError, match=cause):
        call(trace)


def test_viewing_hlo_imports_neither_jax_nor_jupyter():
    code = (
        "import sys, hlo_viz as hv; hv.load(hv.examples.text('folding')).initial.to_svg();"
        "print({'jax', 'jaxlib', 'IPython'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
