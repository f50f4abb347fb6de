"""When a rule fails, the op is called malformed only if it is. Otherwise hlo_viz takes the blame."""

import pytest

from hlo_viz.errors import IllTyped
from hlo_viz.formats import hlo, mlir
from hlo_viz.values import infer
from hlo_viz.values.bounded_shapes import SetBoundRule, SetDimensionSizeRule
from hlo_viz.values.data_movement import ConditionalRule, GatherRule, MovementRule
from hlo_viz.values.elementwise import ElementwiseRule
from hlo_viz.values.failures import malformation
from hlo_viz.values.reductions import ReduceRule, SortRule, TopKRule
from hlo_viz.values.rule import ConstantRule

pytestmark = pytest.mark.filterwarnings("error:.*bug in hlo_viz")

INPUTS = """a = s32[2] constant({1, 2}); p = s32[2] parameter(0); n = s32[] parameter(1); f = f32[2] parameter(2)
    x = s32[4] concatenate(a, p), dimensions={0}; zero = s32[] constant(0); nan = f32[] constant(nan);"""
BODIES = """less { a1 = s32[] parameter(0); a2 = s32[] parameter(1); ROOT lt = pred[] compare(a1, a2), direction=LT }
    first { ROOT f_a = s32[] parameter(0) }
    second { ROOT s_a = s32[] parameter(0) }"""
GATHER = "gather(x, a), offset_dims={}, collapsed_slice_dims={0}, index_vector_dim=1, slice_sizes={1}, start_index_map="


def raising(error):
    def method(*args):
        raise error

    return method


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        ("s32[4] transpose(x), dimensions={3}", "not a permutation"),
        ("s32[2] slice(x), slice={[3:5]}", "not inside an axis of size 4"),
        ("s32[4] concatenate(a, p)", "needs the attribute dimensions="),
        ("s32[4] add(x)", "takes 2 operands, not 1"),
        ("s32[2] add(x, x)", "its result is s32[4], not s32[2]"),
        ("pred[4] compare(x, x), direction=UP", "the direction UP"),
        ("s32[] reduce(x, zero), dimensions={2}, to_apply=add_s32", "not distinct axes"),
        ("s32[2] " + GATHER.replace("offset_dims={}", "offset_dims=1") + "{0}", "offset_dims cannot be 1"),
        ("s32[2] " + GATHER.replace("offset_dims={}", "offset_dims={3}") + "{0}", "not distinct axes"),
        ("s32[<=4] slice(x), slice={[1:3]}", "its result is not s32[<=4]"),
        ("s32[4] dynamic-update-slice(x, a, x)", "different shapes"),
        ("s32[4] bitcast()", ""),
        ("s32[4] sort(x), dimensions={0,1}, to_apply=less", "one integer"),
        ("s32[] sort(n), dimensions={0}, to_apply=less", "out of range for rank 0"),
        ("(s32[1], s32[1]) topk(n), k=1", "does not have 1 elements"),
        ("s32[<=4] set-dimension-size(x, n), dimensions={3}", "not distinct axes"),
        ("s32[<=4] set-dimension-size(x, p), dimensions={0}", "not an integer scalar"),
        ('s32[2] custom-call(p), custom_call_target="SetBound", literal=s32[3] {1, 2, 3}', "the shape of s32[2]"),
        (
            "s32[] conditional(nan, zero, zero), branch_computations={first, second}",
            "cannot select one of its branches",
        ),
    ],
)
def test_a_malformed_op_is_unknown_and_says_what_is_wrong(facts_of, op, fault):
    facts = facts_of(INPUTS + f"bad = {op}; r = s32[2] add(a, a)", BODIES)
    reason = facts.why("bad").reason
    assert facts["bad"].status == "dynamic"
    assert reason.startswith("bad does not fit its operands or attributes") and fault in reason
    assert facts["r"].value.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("rule", "op"),
    [
        (ElementwiseRule, "s32[2] add(p, a)"),
        (ElementwiseRule, "c64[2] complex(f, f)"),
        (MovementRule, "s32[2] slice(x), slice={[1:3]}"),
        (ReduceRule, "s32[] reduce(x, zero), dimensions={0}, to_apply=add_s32"),
        (GatherRule, "s32[2] " + GATHER + "{0}"),
        (SortRule, "s32[4] sort(x), dimensions={0}, to_apply=less"),
        (TopKRule, "(s32[1], s32[1]) topk(x), k=1"),
        (SetDimensionSizeRule, "s32[<=4] set-dimension-size(x, n), dimensions={0}"),
        (SetBoundRule, 's32[2] custom-call(p), custom_call_target="SetBound", literal=s32[] 8'),
        (ConditionalRule, "s32[] conditional(n, n, zero), branch_computations={first, second}"),
        (ConstantRule, "s32[2] constant({3, 4})"),
    ],
)
def test_a_bug_in_a_rule_is_reported_as_ours(facts_of, monkeypatch, rule, op):
    monkeypatch.setattr(rule, "bounds", raising(IndexError("planted")))
    with pytest.warns(RuntimeWarning, match="bug in hlo_viz"):
        facts = facts_of(INPUTS + f"r = {op}", BODIES)
    name = facts.program.instr("r").op
    expected = f"r is unknown because of a bug in hlo_viz: its inference rule for {name} raised IndexError: planted"
    assert facts.why("r").reason == expected


@pytest.mark.parametrize("error", [KeyError("k"), AttributeError("a"), AssertionError(), IllTyped("it is ill typed")])
def test_the_kind_of_exception_is_no_evidence_against_the_op(facts_of, monkeypatch, error):
    monkeypatch.setattr(ReduceRule, "bounds", raising(error))
    with pytest.warns(RuntimeWarning, match=f"rule for reduce raised {type(error).__name__}"):
        facts = facts_of(INPUTS + "bad = s32[] reduce(x, zero), dimensions={0}, to_apply=add_s32; r = s32[2] add(a, a)")
    assert "does not fit" not in facts.why("bad").reason
    assert facts["r"].value.tolist() == [2, 4]


def test_a_bug_while_the_operands_wait_for_xla_is_not_swallowed(facts_of, monkeypatch):
    monkeypatch.setattr(MovementRule, "term", raising(TypeError("planted")))
    with pytest.warns(RuntimeWarning, match="rule for reverse raised TypeError: planted"):
        facts_of("a = s32[2] constant({1, 2}); b = s32[2] add(a, a); r = s32[2] reverse(b), dimensions={0}")


def test_a_bug_while_explaining_is_reported_as_ours(facts_of, monkeypatch):
    facts = facts_of(INPUTS + "r = s32[4] negate(x)")
    monkeypatch.setattr(MovementRule, "sources", raising(ValueError("planted")))
    with pytest.warns(RuntimeWarning, match="rule for concatenate raised ValueError: planted"):
        why = facts.why("r")
    assert why.path == ("r", "x") and "bug in hlo_viz" in why.reason


def test_an_op_that_takes_its_shape_as_an_operand_is_checked_too():
    program = mlir.read("""func.func @main() -> tensor<2x2xi32> {
      %c = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
      %bad = stablehlo.dynamic_broadcast_in_dim %c, %c, dims = [5] : (tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xi32>
      return %bad : tensor<2x2xi32>
    }""")
    assert "cannot be broadcast" in infer(program).why("bad").reason


@pytest.mark.parametrize("name", ["gemma3_1b_flax_call", "diffrax.b380012920", "topk_logits_k10_1x50000_bf16"])
def test_no_op_of_a_real_module_is_called_malformed(corpus, name):
    program = hlo.read((corpus / "hlo" / f"backends__cpu__benchmarks__{name}.hlo").read_text())
    instrs = [instr for instr in program.instrs.values() if instr.op != "custom-call"]
    assert {instr.name: fault for instr in instrs if (fault := malformation(program, instr))} == {}
