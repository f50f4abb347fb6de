from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hlo_viz import rewrite
from hlo_viz.changes.history import follow, from_source, history, source_of
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.ir.records import StepRecord, TraceRecord, trace_of
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ops import opcode
from hlo_viz.passes import registry
from hlo_viz.xla.capture.compilation import trace


def model(x):
    y = x / 4
    z = jax.nn.leaky_relu(y)
    return jnp.tanh(z)


DIVIDE, RELU, TANH = (model.__code__.co_firstlineno + offset for offset in (1, 2, 3))


@pytest.fixture(scope="module")
def record():
    return trace(model, np.ones(4, np.float32))


def find(snapshot, op):
    return next(name for name, instr in snapshot.program.instrs.items() if opcode(instr) == op)


def test_a_node_is_followed_through_replacement_and_fusion(record):
    story = history(record, find(record.initial, "divide"), 0)
    told = {event.name: event.what for event in story.events}
    assert list(told) == ["stablehlo-to-hlo", "algsimp", "fusion"]
    assert told["algsimp"].endswith("multiply(x, 0.25)")
    assert told["fusion"].startswith("fused into")
    assert {record.final.program.instrs[name].op for name in story.end} == {"multiply"}
    assert f"test_history.py:{DIVIDE}" in str(story)


def test_the_sources_of_a_whole_module_do_not_build_the_earlier_snapshots_for_each_node():
    lines = "\n".join(f"n{index} = f32[] negate(x)" for index in range(30))
    text, builds = f"ENTRY main {{\n x = f32[] parameter(0)\n{lines}\n}}", []
    snapshots = [Snapshot(lambda: builds.append(1) or hlo.read(text)) for _ in range(20)]
    record = TraceRecord("m", snapshots[0], tuple(StepRecord("pass", *pair, "xla") for pair in pairwise(snapshots)))
    assert {source_of(record, name, 19) for name in record.final.program.instrs} == {None}
    assert len(builds) < 2 * len(snapshots)


def test_a_node_is_followed_back_to_what_it_replaced(record):
    divide, last = find(record.initial, "divide"), len(record.steps)
    multiply = follow(record, divide, 0, last)
    assert follow(record, multiply, last, 0) == divide
    assert history(record, multiply, last).origin == divide
    assert follow(record, divide, 0, 0) == divide


def test_a_node_is_followed_through_inlining_and_has_its_callers_line(record):
    story = history(record, find(record.initial, "select"), 0)
    assert any(event.what.startswith("inlined into") for event in story.events)
    assert story.source.line == RELU


def test_a_node_that_died_says_where(record):
    four = record.initial.program.instrs[find(record.initial, "divide")].operands[1].name
    story = history(record, four, 0)
    assert story.end == ()
    assert (story.events[-1].name, story.events[-1].nodes) == ("algsimp", ())
    assert follow(record, four, 0, len(record.steps)) is None


def test_a_node_with_no_position_has_that_of_the_node_it_replaced(record):
    at, step = next((index + 1, step) for index, step in enumerate(record.steps) if step.name == "algsimp")
    quarter = next(instr for instr in step.after.program.instrs.values() if instr.attrs.get("value") == "0.25")
    assert quarter.source is None
    assert source_of(record, quarter.name, at).line == DIVIDE


@pytest.mark.parametrize(
    ("line", "first", "last"),
    [
        (DIVIDE, {"divide"}, {"multiply"}),
        (RELU, {"call", "compare", "multiply", "select"}, {"compare", "multiply", "select"}),
        (TANH, {"tanh"}, {"tanh"}),
        (1, set(), set()),
    ],
)
def test_a_line_lights_what_became_of_it(record, line, first, last):
    for at, snapshot, expected in ((0, record.initial, first), (len(record.steps), record.final, last)):
        lit = {opcode(snapshot.program.instrs[name]) for name in from_source(record, "test_history.py", line, at)}
        assert lit - {"constant", "broadcast", "fusion"} == expected


def test_a_node_is_followed_through_two_rewrites_of_one_pass():
    @rewrite.pattern("sine")
    def first(op, b):
        return b.hlo.cosine(*op.operands)

    @rewrite.pattern("cosine")
    def second(op, b):
        return b.hlo.tanh(*op.operands)

    program = hlo.read("HloModule m\nENTRY main {\n x = f32[] parameter(0)\n ROOT a = f32[] sine(x)\n}")
    record = rewrite.apply(trace_of(program), [registry.resolve([first, second])])
    assert history(record, "a", 0).end == (find(record.final, "tanh"),)
    assert follow(record, find(record.final, "tanh"), 1, 0) == "a"


def test_an_unknown_name_is_an_error(record):
    with pytest.raises(HloVizError, match="no node named 'nope'"):
        history(record, "nope", 0)
