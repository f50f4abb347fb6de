"""Inference through calls, regions, layouts and bounded dimensions, and around what it cannot know."""

import numpy as np
import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.values import infer
from hlo_viz.xla import run as xla

SHIFT = """shift { s_a = s32[2] parameter(0); s_b = s32[2] parameter(1); s_c = s32[2] parameter(2)
    s_sum = s32[2] add(s_a, s_b); s_open = s32[2] add(s_sum, s_c); ROOT s_r = (s32[2], s32[2]) tuple(s_sum, s_open) }"""
PAIR = "a = s32[2] constant({1, 2}); b = s32[2] constant({10, 20}); p = s32[2] parameter(0);"
RESIZED = """
    p = s32[] parameter(0); two = s32[] constant(2); three = s32[] constant(3); n = s32[] clamp(two, p, three)
    v = s32[4] constant({1, 2, 3, 4}); x = s32[<=4] set-dimension-size(v, n), dimensions={0}; zero = s32[] constant(0)
"""


@pytest.mark.parametrize("op", ["call(a, b, p), to_apply=shift", "fusion(a, b, p), kind=kLoop, calls=shift"])
def test_calls_and_fusions_are_followed_with_any_number_of_operands(facts_of, op):
    facts = facts_of(PAIR + f"r = (s32[2], s32[2]) {op}", SHIFT)
    assert [leaf.tolist() for leaf in facts["r"].value] == [[11, 22], [None, None]]
    assert facts["s_sum"].value.tolist() == [11, 22]
    assert facts.why("r").path == ("r", "s_r", "s_open", "s_c", "p")


def test_a_body_called_twice_has_the_facts_common_to_both_calls(facts_of):
    calls = "r = (s32[2], s32[2]) call(a, b, p), to_apply=shift; t = (s32[2], s32[2]) call(a, a, p), to_apply=shift"
    facts = facts_of(PAIR + calls, SHIFT)
    assert (facts["r"].value[0].tolist(), facts["t"].value[0].tolist()) == ([11, 22], [2, 4])
    assert (facts["s_sum"].lower.tolist(), facts["s_sum"].upper.tolist()) == ([2, 4], [11, 22])
    assert facts["s_a"].status == "static"
    assert "differs between them" in facts.why("s_sum").reason


LOOP = """test { t_i = s32[] parameter(0); t_n = s32[] constant(5); ROOT t_r = pred[] compare(t_i, t_n), direction=LT }
    step { b_i = s32[] parameter(0); b_n = s32[] constant(1); ROOT b_r = s32[] add(b_i, b_n) }"""


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        ("s32[] rng(c, c), distribution=rng_uniform", "random"),
        ("(u64[2], u32[4]) rng-bit-generator(state), algorithm=rng_default", "random"),
        ("s32[] while(c), condition=test, body=step", "loop"),
        ("(s32[], token[]) infeed(token)", "host"),
        ("s32[] all-reduce(c), replica_groups={}, to_apply=add_s32", "several devices"),
        ("u32[] replica-id()", "which device"),
        ('s32[] custom-call(c), custom_call_target="mine"', "calls mine"),
        ("s32[20] constant({...})", "left out"),
    ],
)
def test_what_only_a_run_can_tell_is_unknown_and_never_evaluated(facts_of, compiles, op, reason):
    facts = facts_of(
        f"c = s32[] constant(1); state = u64[2] constant({{1, 2}}); token = token[] after-all(); r = {op}", LOOP
    )
    assert facts["r"].status == "dynamic"
    assert facts.why("r").path == ("r",) and reason in facts.why("r").reason
    assert (facts["b_i"].status, facts["b_n"].status) == ("dynamic", "static")
    assert not compiles


def test_a_bitcast_follows_the_layouts(module):
    program = module(
        "c = s32[1,3]{1,0} constant({{1,2,3}}); p = s32[1,3]{1,0} parameter(0);"
        "j = s32[2,3]{0,1} concatenate(c, p), dimensions={0}; r = s32[6]{0} bitcast(j)"
    )
    assert infer(program)["r"].value.tolist() == [1, None, 2, None, 3, None]
    assert xla.run(program, [np.zeros((1, 3), np.int32)])[0].tolist() == [1, 0, 2, 0, 3, 0]


@pytest.mark.parametrize("op", ["u32[4]{0} bitcast(n)", "u32[2,2] bitcast-convert(n)"])
def test_reinterpreted_bits_come_from_xla(facts_of, op):
    value = -np.array([[1, 2], [3, 4]], np.float32)
    expected = value.view(np.uint32) if "convert" in op else value.T.reshape(4).view(np.uint32)
    facts = facts_of(f"c = f32[2,2]{{1,0}} constant({{{{1,2}},{{3,4}}}}); n = f32[2,2]{{0,1}} negate(c); r = {op}")
    assert facts["r"].value.tolist() == expected.tolist()


def test_any_other_op_on_known_operands_is_known(facts_of):
    dot = "r = s32[] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}"
    assert facts_of(PAIR + dot)["r"].value == 50


def test_the_indices_of_a_top_k_are_bounded(facts_of):
    fact = facts_of("p = f32[9] parameter(0); r = (f32[2], s32[2]) topk(p), k=2, largest=true")["r"]
    assert [leaf.tolist() for leaf in fact.upper] == [[None, None], [8, 8]]


def test_nan_has_no_bounds_and_spreads_none(facts_of):
    facts = facts_of(
        "p = f32[] parameter(0); zero = f32[] constant(0); one = f32[] constant(1); nan = f32[] divide(zero, zero);"
        "clamped = f32[] clamp(zero, p, one); q = pred[] parameter(1); r = f32[] select(q, nan, one)"
    )
    assert np.isnan(facts["nan"].value) and facts["nan"].lower.mask and facts["nan"].upper.mask
    assert facts["clamped"].status == facts["r"].status == "dynamic"


def test_the_two_zeros_are_different_values(facts_of):
    fact = facts_of("a = f32[] constant(0); b = f32[] constant(-0); q = pred[] parameter(0); r = f32[] select(q, a, b)")
    assert fact["r"].status == "bounded"


def test_padding_is_never_known(facts_of):
    facts = facts_of(RESIZED + "r = s32[<=4] negate(x)")
    assert facts["x"].value.tolist() == [1, 2, None, None]
    assert facts["r"].value.tolist() == [-1, -2, None, None]
    assert facts["r"].upper.tolist() == [-1, -2, -3, None]
    assert facts.why("r", 2).path == ("r", "x", "n", "p")


def test_a_size_is_carried_to_where_it_is_read(facts_of):
    facts = facts_of(
        RESIZED + "b = s32[5,<=4] broadcast(x), dimensions={1}; t = s32[<=4,5] transpose(b), dimensions={1,0};"
        "size = s32[] get-dimension-size(t), dimensions={0}; r = s32[] subtract(size, n)"
    )
    assert (facts["size"].lower, facts["size"].upper, facts["r"].value) == (2, 3, 0)
    assert facts.why("size").path == ("size", "t", "b", "x", "n", "p")


def test_a_sum_leaves_padding_out(facts_of):
    total = "r = s32[] reduce(x, zero), dimensions={0}, to_apply=add_s32"
    fact = facts_of(RESIZED + total)["r"]
    assert (fact.lower, fact.upper) == (1 + 2, 1 + 2 + 3)
    assert facts_of(RESIZED.replace("(v, n)", "(v, three)") + total)["r"].value == 1 + 2 + 3


@pytest.mark.parametrize("op", ["s32[<=8] concatenate(x, v), dimensions={0}", "s32[<=4] reverse(x), dimensions={0}"])
def test_elements_whose_place_depends_on_a_size_are_unknown(facts_of, op):
    facts = facts_of(RESIZED + f"r = {op}")
    assert facts["r"].status == "dynamic" and "size is dynamic" in facts.why("r").reason


def test_growing_a_dimension_does_not_bring_old_elements_back(facts_of):
    facts = facts_of(RESIZED + "four = s32[] constant(4); r = s32[<=4] set-dimension-size(x, four), dimensions={0}")
    assert facts["r"].upper.tolist() == [1, 2, None, None]


@pytest.mark.parametrize("literal", ["s32[] 8", "( s32[] 8, pred[] true )", "(s32[], pred[]) (8, true)"])
def test_what_rests_on_an_asserted_bound_is_labelled(facts_of, literal):
    facts = facts_of(
        f'p = s32[] parameter(0); b = s32[] custom-call(p), custom_call_target="SetBound", literal={literal};'
        "zero = s32[] constant(0); r = s32[] maximum(b, zero)"
    )
    assert facts["r"].summary == "bounded: 0 to 8 (assumed)"
    assert [facts[name].assumed for name in ("p", "b", "zero")] == [False, True, False]


def test_an_asserted_bound_may_differ_by_element(facts_of):
    literal = "( s32[2]{0} {3, 4}, pred[2]{0} {1, 0} )"
    fact = facts_of(
        f'p = s32[2] parameter(0); r = s32[2] custom-call(p), custom_call_target="SetBound", literal={literal}'
    )
    assert (fact["r"].upper.tolist(), fact["r"].value.tolist()) == ([3, 4], [None, 4])


def test_an_op_that_is_malformed_leaves_the_others_known(facts_of):
    facts = facts_of(PAIR + "bad = s32[2] transpose(a), dimensions={3}; r = s32[2] add(a, b)")
    assert "does not fit" in facts.why("bad").reason
    assert facts["r"].value.tolist() == [11, 22]


@pytest.mark.parametrize("op", ["broadcast", "transpose", "concatenate"])
def test_an_op_on_an_unknown_that_makes_no_sense_takes_the_blame(facts_of, op):
    facts = facts_of(f"p = s32[2] parameter(0); bad = s32[2] {op}(p), dimensions={{7}}")
    assert "does not fit" in facts.why("bad").reason


def test_an_op_that_xla_refuses_leaves_only_its_users_unknown(facts_of):
    facts = facts_of(
        PAIR + "s = s32[2] add(a, b); bad = s32[2] hologram(s); u = s32[2] add(bad, a); r = s32[2] add(s, b)"
    )
    assert facts["r"].value.tolist() == [21, 42]
    assert facts.why("u").path == ("u", "bad") and "could not be evaluated by XLA" in facts.why("u").reason


STABLEHLO = """
func.func @main(%p: tensor<2xi32>, %q: tensor<i1>, %any: tensor<?x3xf32>,
                %few: tensor<?xi32, #stablehlo.bounds<8>>) -> tensor<2xi32> {
  %c = stablehlo.constant dense<[3, 4]> : tensor<2xi32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.add %one, %one : tensor<i32>
  %either = "stablehlo.if"(%q) ({
    %square = stablehlo.multiply %c, %c : tensor<2xi32>
    stablehlo.return %square : tensor<2xi32>
  }, {
    %other = stablehlo.constant dense<[9, 0]> : tensor<2xi32>
    stablehlo.return %other : tensor<2xi32>
  }) : (tensor<i1>) -> tensor<2xi32>
  %capped = "stablehlo.reduce"(%c, %one) ({
  ^bb0(%x: tensor<i32>, %y: tensor<i32>):
    %larger = stablehlo.maximum %x, %y : tensor<i32>
    %small = stablehlo.minimum %larger, %two : tensor<i32>
    stablehlo.return %small : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
  %both:2 = func.call @swap(%p, %c) : (tensor<2xi32>, tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>)
  %foreign = "acme.frob"(%c) : (tensor<2xi32>) -> tensor<2xi32>
  %endless = func.call @again(%c) : (tensor<2xi32>) -> tensor<2xi32>
  %rows = stablehlo.get_dimension_size %any, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  %columns = stablehlo.get_dimension_size %any, dim = 1 : (tensor<?x3xf32>) -> tensor<i32>
  %count = stablehlo.get_dimension_size %few, dim = 0 : (tensor<?xi32, #stablehlo.bounds<8>>) -> tensor<i32>
  %bound = stablehlo.custom_call @SetBound(%rows) {mhlo.literal = dense<5> : tensor<i32>} : (tensor<i32>) -> tensor<i32>
  %clamped = stablehlo.clamp %one, %p, %two : (tensor<i32>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %shape = stablehlo.constant dense<[2, 2]> : tensor<2xi32>
  %negative = stablehlo.negate %c : tensor<2xi32>
  %spread = stablehlo.dynamic_broadcast_in_dim %negative, %shape, dims = [1]
    : (tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xi32>
  %positive = stablehlo.abs %spread : tensor<2x2xi32>
  %first = stablehlo.constant dense<1> : tensor<1xi32>
  %last = stablehlo.add %first, %first : tensor<1xi32>
  %tail = stablehlo.real_dynamic_slice %c, %first, %last, %first
    : (tensor<2xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  return %both#0 : tensor<2xi32>
}
func.func private @swap(%a: tensor<2xi32>, %b: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  return %b, %a : tensor<2xi32>, tensor<2xi32>
}
func.func private @again(%z: tensor<2xi32>) -> tensor<2xi32> {
  %deeper = func.call @again(%z) : (tensor<2xi32>) -> tensor<2xi32>
  return %deeper : tensor<2xi32>
}
"""


@pytest.fixture(scope="module")
def stablehlo():
    return infer(mlir.read(STABLEHLO))


@pytest.mark.parametrize(
    ("name", "lower", "upper"),
    [
        ("either", [9, 0], [9, 16]),
        ("square", [9, 16], [9, 16]),
        ("capped", 2, 2),
        ("rows", 0, None),
        ("columns", 3, 3),
        ("count", 0, 8),
        ("bound", 0, 5),
        ("clamped", [1, 1], [2, 2]),
        ("positive", [[3, 4], [3, 4]], [[3, 4], [3, 4]]),
        ("tail", [4], [4]),
        ("any", None, None),
    ],
)
def test_stablehlo_has_the_same_facts(stablehlo, name, lower, upper):
    assert (stablehlo[name].lower.tolist(), stablehlo[name].upper.tolist()) == (lower, upper)


def test_several_results_are_a_tuple(stablehlo):
    assert [leaf.tolist() for leaf in stablehlo["both"].value] == [[3, 4], [None, None]]
    assert stablehlo[stablehlo.program.main.root].status == "static"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("foreign", "not one of XLA's ops"),
        ("endless", "recursive"),
        ("count", "dimension 0 of few"),
        ("x", "may differ"),
    ],
)
def test_stablehlo_says_why(stablehlo, name, reason):
    assert reason in stablehlo.why(name).reason


def test_why_follows_the_element_that_was_asked_about(facts_of):
    facts = facts_of(
        PAIR + "q = s32[2] parameter(1); j = s32[6] concatenate(p, a, q), dimensions={0}; m = s32[3,2] reshape(j);"
        "r = s32[2,3] transpose(m), dimensions={1,0}"
    )
    assert facts.why("r", (1, 0)).path == ("r", "m", "j", "p")
    assert facts.why("r", 2).path == facts.why("r", (0, -1)).path == ("r", "m", "j", "q")
    assert str(facts.why("r", (1, 1))) == "this element of r is known at compile time"
    assert str(facts.why("j")) == "j ← p: p is a parameter, known only at run time"
    assert facts["r"].summary == "partly static: 2 of 6 known"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (("nope",), "no node named"),
        (("p", 2), "not an index"),
        (("p", (0, 0)), "not an index"),
        (("p", 0, 1), "leaf=1"),
    ],
)
def test_why_refuses_what_is_not_there(facts_of, question, message):
    with pytest.raises(HloVizError, match=message):
        facts_of(PAIR).why(*question)


@pytest.mark.parametrize("dtype", ["pred", "s4", "u64", "bf16", "f8e4m3fn", "c64"])
def test_every_element_type_has_facts_that_print(facts_of, dtype):
    facts = facts_of(
        f"c = f32[2] constant({{0, 1}}); k = {dtype}[2] convert(c); p = {dtype}[1] parameter(0);"
        f"j = {dtype}[3] concatenate(k, p), dimensions={{0}}; q = pred[3] parameter(1); r = {dtype}[3] select(q, j, j)"
    )
    assert facts["r"].value.tolist() == facts["r"].upper.tolist() == [0, 1, None]
    assert "--" in repr(facts["r"].value) and "2 of 3 known" in repr(facts["r"]) and "static" in repr(facts)


def test_a_refusal_on_large_operands_is_final(facts_of):
    facts = facts_of(
        "i = s32[300,1] iota(), iota_dimension=0; b = s32[300,2] iota(), iota_dimension=0; r = s32[] hologram(i, b)"
    )
    assert "could not be evaluated" in facts.why("r").reason


@pytest.mark.parametrize(
    "op",
    [
        "s32[] reduce(x, zero), dimensions={0}, to_apply=add_s32",
        "s32[] reduce(x, zero), dimensions={0}, to_apply=maximum_s32",
        "s32[] reduce(x, two), dimensions={0}, to_apply=add_s32",
        "s32[<=4] multiply(x, x)",
        "s32[2,<=4] broadcast(x), dimensions={1}",
        "s32[] get-dimension-size(x), dimensions={0}",
    ],
)
def test_facts_about_a_bounded_dimension_hold_at_each_size(module, op):
    program = module(RESIZED + f"r = {op}")
    fact = infer(program)["r"]
    for size in (2, 3):
        (truth,) = xla.run(program, [np.int32(size)])
        present = (*map(slice, truth.shape), ...)
        for claim in (fact.value[present] == truth, fact.lower[present] <= truth, fact.upper[present] >= truth):
            assert np.ma.filled(claim, True).all()


def test_a_slice_says_nothing_of_what_may_be_padding(facts_of):
    assert facts_of(RESIZED + "r = s32[<=3] slice(x), slice={[1:4]}")["r"].upper.tolist() == [2, None, None]


@pytest.mark.parametrize(
    ("element", "written", "value"),
    [("f32", "0.2", np.float32(0.2)), ("f32", "0xFF800000", -np.inf), ("bf16", "1.5", 1.5), ("i64", "-3", -3)],
)
def test_a_constant_like_is_known_whatever_it_is_like(element, written, value):
    type_ = f"tensor<2x3x{element}>"
    program = mlir.read(f"""func.func @main(%x: {type_}) -> {type_} {{
      %like = "chlo.constant_like"(%x) {{value = {written} : {element}}} : ({type_}) -> {type_}
      %doubled = stablehlo.add %like, %like : {type_}
      return %doubled : {type_}
    }}""")
    assert infer(program)["doubled"].value.tolist() == [[2 * value] * 3] * 2
