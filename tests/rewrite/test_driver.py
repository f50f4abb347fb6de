import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hlo_viz as hv
from hlo_viz.rewrite import built_in

MLIR = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %four = stablehlo.constant dense<4.0> : tensor<4xf32>
  %quarter = stablehlo.divide %x, %four : tensor<4xf32> loc("model.py":7:1)
  %ratio = stablehlo.divide %quarter, %x : tensor<4xf32>
  %sum = stablehlo.add %ratio, %quarter : tensor<4xf32>
  return %sum : tensor<4xf32>
}"""
HLO = """HloModule m
combine {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  negated = f32[] negate(b)
  ROOT difference = f32[] subtract(a, negated)
}
ENTRY main {
  x = f32[4] parameter(0)
  zero = f32[] constant(0)
  ROOT total = f32[] reduce(x, zero), dimensions={0}, to_apply=combine, metadata={op_name="loss/sum"}
}"""
X = np.array([1, 2, 4, 8], np.float32)


@hv.pattern("stablehlo.divide")
def by_reciprocal(op, b):
    """x / c -> x * (1 / c)."""
    x, divisor = op.operands
    if divisor.constant is None:
        return hv.Decline("the divisor is not a constant")
    return b.stablehlo.multiply(x, 1 / divisor.constant)


@hv.pattern("subtract", "stablehlo.subtract")
def subtract_negation(op, b):
    x, y = op.operands
    if y.op.endswith("negate"):
        return (b.hlo if op.op == "subtract" else b.stablehlo).add(x, y.operands[0])


def ops(nodes):
    return sorted(node.op for node in nodes)


def failure(*patterns, text=MLIR):
    with pytest.raises(hv.HloVizError) as caught:
        hv.load(text).apply(*patterns)
    return caught.value


def test_a_rewrite_records_its_pattern_and_takes_dead_operands_with_it():
    trace = hv.load(MLIR).apply(by_reciprocal)
    (rewrite,) = trace["by_reciprocal"].rewrites
    assert ops(rewrite.removed) == ["stablehlo.constant", "stablehlo.divide"]
    assert ops(rewrite.added) == ["stablehlo.constant", "stablehlo.multiply"]
    assert {node.source for node in rewrite.added} == {("model.py", 7)}
    record = trace.steps[0]._record.rewrites[0]
    assert (record.doc, set(record.changed)) == ("x / c -> x * (1 / c).", {"ratio", "sum"})
    assert "1 / divisor.constant" in record.code
    np.testing.assert_array_equal(trace.final.run(X)[0], 0.25 + X / 4)


def test_a_refusal_is_recorded_once_with_its_reason():
    (refusal,) = hv.load(MLIR).apply(by_reciprocal).steps[0].declined
    assert (refusal.name, refusal.node.name, refusal.reason) == (
        "by_reciprocal",
        "ratio",
        "the divisor is not a constant",
    )


def test_a_pattern_that_has_nothing_to_say_adds_no_step():
    assert not hv.load(MLIR).apply(subtract_negation, hv.pattern(lambda op, b: op)).steps


def test_hlo_is_rewritten_inside_called_computations_and_at_their_roots():
    trace = hv.load(HLO).apply(subtract_negation)
    assert ops(trace.steps[0].rewrites[0].removed) == ["negate", "subtract"]
    assert trace.final.run(X) == [15]
    assert trace.final._program.main is trace.initial._program.main


def test_a_replaced_op_takes_its_computation_with_it_and_passes_on_its_scope():
    @hv.pattern("reduce")
    def as_maximum(op, b):
        if op.name == "total":
            return b.hlo.reduce(op.operands[0], -np.inf, dimensions=[0], body=lambda x, y: b.hlo.maximum(x, y))

    trace = hv.load(HLO).apply(as_maximum)
    assert ops(trace.final.nodes) == ["constant", "maximum", *["parameter"] * 3, "reduce"]
    assert {node.scope for node in trace.steps[0].rewrites[0].added} == {"loss/sum"}
    assert trace.final.run(X) == [8]


def test_regions_and_callees_are_rewritten_and_may_use_outer_values():
    text = """
    func.func @main(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
      %negated = stablehlo.negate %x : tensor<f32>
      %chosen = "stablehlo.if"(%p) ({
        %twice = stablehlo.subtract %x, %negated : tensor<f32>
        stablehlo.return %twice : tensor<f32>
      }, {
        %called = func.call @double(%x) : (tensor<f32>) -> tensor<f32>
        stablehlo.return %called : tensor<f32>
      }) : (tensor<i1>) -> tensor<f32>
      return %chosen : tensor<f32>
    }
    func.func private @double(%y: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.negate %y : tensor<f32>
      %1 = stablehlo.subtract %y, %0 : tensor<f32>
      return %1 : tensor<f32>
    }"""
    final = hv.load(text).apply(subtract_negation).final
    assert not {"stablehlo.negate", "stablehlo.subtract"} & set(ops(final.nodes))
    assert [final.run(np.float32(3), np.bool_(p)) for p in (True, False)] == [[6], [6]]


def test_a_pattern_may_wrap_the_op_that_it_matched():
    seen = set()

    @hv.pattern("stablehlo.add")
    def doubled(op, b):
        if op.name not in seen:
            seen.add(op.name)
            return b.stablehlo.multiply(op, 2)

    np.testing.assert_array_equal(hv.load(MLIR).apply(doubled).final.run(X)[0], 0.5 + X / 2)


@given(st.lists(st.tuples(st.sampled_from(["negate", "subtract"]), st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_every_snapshot_is_what_its_record_says_and_computes_the_same(recipe):
    lines = [
        f"%v{n} = stablehlo.{op} {', '.join(f'%v{max(n - 1 - back, 0)}' for back in backs[: 1 + (op != 'negate')])}"
        for n, (op, *backs) in enumerate(recipe, 1)
    ]
    body = " : tensor<i32>\n".join([*lines, f"return %v{len(lines)}", "}"])
    text = f"func.func @main(%v0: tensor<i32>) -> tensor<i32> {{\n{body}"

    @hv.pattern("stablehlo.negate")
    def double_negation(op, b):
        return op.operands[0].operands[0] if op.operands[0].op == op.op else None

    def evaluate(program):
        rules = {
            "argument": lambda: 5,
            "negate": int.__neg__,
            "subtract": int.__sub__,
            "add": int.__add__,
            "return": int,
        }
        values = {}
        for instr in program.main.instrs:
            values[instr.name] = rules[instr.op.rpartition(".")[2]](*(values[ref.name] for ref in instr.operands))
        return values[program.main.root]

    trace = hv.load(text).apply([double_negation, subtract_negation])
    for rewrite in reversed([rewrite for step in trace.steps for rewrite in step._record.rewrites]):
        before, after = rewrite.before.program.instrs, rewrite.after.program.instrs
        assert (before.keys() - after.keys(), after.keys() - before.keys()) == (
            set(rewrite.removed),
            set(rewrite.added),
        )
        assert {name for name in before.keys() & after.keys() if before[name] != after[name]} == set(rewrite.changed)
        assert evaluate(rewrite.after.program) == evaluate(trace.initial._program)


def test_a_pattern_that_raises_is_named_with_the_node_the_line_and_the_trace_so_far():
    @hv.pattern("stablehlo.divide")
    def careless(op, b):
        return b.stablehlo.multiply(op.operands[0], 1 / op.operands[1].constant)

    error = failure(careless)
    assert all(part in str(error) for part in ("careless", "ratio", "TypeError", "1 / op.operands[1].constant"))
    assert len(error.trace.steps[0].rewrites) == 1
    np.testing.assert_array_equal(error.trace.final.run(X)[0], 0.25 + X / 4)


def test_the_trace_so_far_includes_earlier_passes():
    error = failure(by_reciprocal, hv.pattern("stablehlo.add", name="broken")(lambda op, b: 1 / 0))
    assert [step.name for step in error.trace.steps] == ["by_reciprocal"]


def test_a_pattern_that_rewrites_for_ever_is_stopped():
    error = failure(hv.pattern("stablehlo.add", name="swap")(lambda op, b: b.stablehlo.add(*op.operands[::-1])))
    assert "swap never stops" in str(error)
    assert "stablehlo.add" in str(error)
    np.testing.assert_array_equal(error.trace.final.run(X)[0], 0.25 + X / 4)


def test_patterns_that_undo_each_other_are_both_named(monkeypatch):
    monkeypatch.setattr("hlo_viz.rewrite.driver._SPARE_GENERATIONS", 50)
    there = hv.pattern("stablehlo.add", name="there")(lambda op, b: b.stablehlo.subtract(*op.operands))
    back = hv.pattern("stablehlo.subtract", name="back")(lambda op, b: b.stablehlo.add(*op.operands))
    assert all(word in str(failure([there, back])) for word in ("there", "back", "never stops"))


def test_a_pattern_that_loops_inside_is_interrupted_in_any_thread():
    @hv.pattern("stablehlo.add", timeout=0.1)
    def spin(op, b):
        while True:
            try:
                op.attr("anything")
            except Exception:
                continue

    errors = [failure(spin)]
    thread = threading.Thread(target=lambda: errors.append(failure(spin)), daemon=True)
    thread.start()
    thread.join(30)
    assert ["spin never stops on node sum" in str(error) for error in errors] == [True, True]


def test_a_node_that_is_computed_later_cannot_be_used():
    later = hv.load(MLIR).final.node("sum")
    assert "not in scope" in str(failure(hv.pattern("stablehlo.divide")(lambda op, b: later)))


def test_a_node_remembered_from_an_earlier_match_can_be():
    first = {}
    merge = hv.pattern("stablehlo.divide")(lambda op, b: first.setdefault(op.op, op))
    np.testing.assert_array_equal(hv.load(MLIR).apply(merge).final.run(X)[0], X / 2)


def test_a_well_typed_but_wrong_pattern_is_accepted_and_verify_blames_it():
    @hv.pattern("tfl.pack")
    def hasty_pack(op, b):
        axis = op.attr("axis") % op.operands[0].type.rank
        return b.tfl.reshape(b.tfl.concatenation(op.operands, axis=axis), op.type.shape)

    text = """
    func.func @main(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2x2xf32> {
      %0 = "tfl.pack"(%a, %b) {axis = -1 : i32, values_count = 2 : i32}
        : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2x2xf32>
      return %0 : tensor<2x2x2xf32>
    }"""
    assert hv.load(text).apply(hasty_pack).verify().culprit.name == "hasty_pack"


def test_a_replacement_with_another_layout_is_copied_and_control_edges_do_not_dangle():
    text = """HloModule m
    ENTRY main {
      x = f32[2,2]{1,0} parameter(0)
      same = f32[2,2]{0,1} maximum(x, x)
      ROOT flat = f32[4]{0} bitcast(same), control-predecessors={same}
    }"""
    trace = hv.load(text).apply(hv.pattern("maximum")(lambda op, b: op.operands[0]))
    assert "control-predecessors" not in trace.final.text
    np.testing.assert_array_equal(trace.final.run(X.reshape(2, 2))[0], [1, 4, 2, 8])


def test_the_decorator_refuses_what_is_not_an_ops_name():
    with pytest.raises(hv.HloVizError, match="names of ops"):
        hv.pattern(["tfl.add"])


def truncates(op, b):
    return b.stablehlo.slice(op.operands[0], start_indices=[0], limit_indices=[2])


def crashes(op, b):
    return op.operands[2]


@pytest.mark.parametrize(("function", "what"), [(truncates, "built ill-typed IR"), (crashes, "raised IndexError")])
def test_a_built_in_pattern_that_fails_on_a_well_typed_op_takes_the_blame(function, what):
    with pytest.raises(hv.HloVizError, match=f"{what} on node quarter .* hlo_viz's own pattern, not in the module"):
        hv.load(MLIR).apply(built_in(hv.pattern("stablehlo.divide")(function)))


def test_neither_side_is_blamed_for_an_op_that_has_no_typing_rule():
    trace = hv.load('%y = "mine.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>\n')
    either = "either the op is malformed or the pattern is at fault"
    assert either in trace.apply(built_in(hv.pattern("mine.op")(truncates)))[0].declined[0].reason
    with pytest.raises(hv.HloVizError, match=either):
        trace.apply(built_in(hv.pattern("mine.op")(crashes)))


def test_a_pattern_is_not_taken_for_built_in_because_of_its_modules_name(monkeypatch):
    monkeypatch.setattr(truncates, "__module__", "hlo_viz.mine")
    with pytest.raises(hv.HloVizError, match="built ill-typed IR") as caught:
        hv.load(MLIR).apply(hv.pattern("stablehlo.divide")(truncates))
    assert "own pattern" not in str(caught.value)


def test_a_reason_that_a_picture_wraps_does_not_name_the_home_folder():
    @hv.pattern("stablehlo.add")
    def looks_for_a_table(op, b):
        return hv.Decline(f"there is no table in /home/{'someone' * 12}/tables")

    step = hv.load(MLIR).apply(looks_for_a_table)[0]
    assert step.declined[0].reason == "there is no table in ~/tables"
    assert "someone" not in step.to_svg()


def test_tab_completion_offers_only_documented_names():
    offered = {}

    @hv.pattern("stablehlo.add")
    def look(op, b):
        offered.update(node=dir(op), builder=dir(b))

    trace = hv.load(MLIR).apply(look)
    node = "attr attrs constant dialect name op operands parent results scope source type users"
    assert " ".join(offered["node"]) == " ".join(dir(trace.final.node("sum"))) == node
    assert " ".join(offered["builder"]) == "chlo clone constant constant_like hlo mhlo op region stablehlo tf tfl uses"
    assert all(isinstance(getattr(hv.passes, name)(), hv.Pass) for name in dir(hv.passes))
