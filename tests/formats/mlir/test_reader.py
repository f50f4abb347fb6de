import random
import re

import numpy as np
import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import mlir
from hlo_viz.ir.literals import attribute, constant_value, is_elided
from hlo_viz.ir.program import Ref, Source
from hlo_viz.ir.types import Opaque, Tensor

V = "tensor<2xf32>"


def function(*lines):
    return "\n".join([f"func.func @main(%a: {V}) -> {V} {{", *lines, f"return %0 : {V}", "}"])


def test_the_users_names_and_lines_are_kept(forms):
    program = mlir.read(forms)
    line = forms[: forms.index("%sum =")].count("\n") + 1
    assert program.instr("sum").source == Source("<text>", line)
    assert program.instr("sum").operands == (Ref("x"), Ref("ones"))
    assert program.instr("loop").operands[0] == Ref("most", 1)
    assert program.bodies["a helper"].params == ("x.1",)
    assert len(program.instrs) == sum(len(body.instrs) for body in program.bodies.values())


def test_regions_and_callees_are_bodies(forms):
    program = mlir.read(forms)
    assert program.instr("loop").bodies == ("loop.cond", "loop.body")
    assert program.instr("named").bodies == ("a helper",)
    assert program.bodies["most.body"].params == ("a", "c", "b", "d")
    assert program.instr("x").attrs == {"mhlo.sharding": '"{replicated}"'}


def test_a_loops_condition_precedes_its_body_when_they_are_functions():
    text = function(f'%0 = "tf.While"(%a) {{body = @b, cond = @c}} : ({V}) -> {V}')
    text += "".join(f"\nfunc.func private @{name}({V}) -> {V}" for name in "bc")
    assert mlir.read(text).instr("0").bodies == ("c", "b")


def test_the_syntax_of_2021_reads_as_todays(meaning):
    old = """
    func @f(%x: tensor<2x2xf32>) -> tensor<2x2xi1> {
      %c = constant dense<1.0> : tensor<2x2xf32>
      %d = "mhlo.dot_general"(%x, %c) {dot_dimension_numbers = {lhs_batching_dimensions = dense<> : tensor<0xi64>,
        lhs_contracting_dimensions = dense<1> : tensor<1xi64>, rhs_contracting_dimensions = dense<0> : tensor<1xi64>},
        precision_config = ["HIGH", "HIGH"]} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
      %t = "stablehlo.transpose"(%d) {permutation = dense<[1, 0]> : tensor<2xi64>}
        : (tensor<2x2xf32>) -> tensor<2x2xf32>
      %g = "mhlo.compare"(%t, %c) {comparison_direction = "GT"} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
      return %g : tensor<2x2xi1>
    }"""
    program = mlir.read(old)
    today = meaning(mlir.write(program))
    assert "#mhlo<comparison_direction GT>" in today
    assert "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]" in today
    assert program.instr("c").op == "arith.constant"


def test_tfl_and_check_ops_read_in_their_custom_forms():
    program = mlir.read(
        function(
            "%none = constant unit",
            f'%0 = tfl.add %a, %a {{fused_activation_function = "RELU"}} : {V}',
            f"%1 = tfl.less(%a, %0) : ({V}, {V}) -> tensor<2xi1>",
            f"%2 = tfl.greater %a, %0 : {V}",
            f"check.expect_almost_eq_const %0, dense<[1.0, 2.0]> : {V} {{tolerance = 0.5 : f64}}",
            f"check.expect_eq %0, %a : {V}",
        )
    )
    assert (program.instr("none").op, program.instr("none").type) == ("tfl.no_value", Opaque("none"))
    assert attribute(program.instr("0"), "fused_activation_function") == "RELU"
    assert program.instr("1").type == program.instr("2").type == Tensor("pred", (2,))
    assert attribute(program.instr("expect_almost_eq_const.1"), "value").tolist() == [1, 2]
    assert program.instr("expect_eq.1").operands == (Ref("0"), Ref("a"))


def test_unknown_custom_forms_give_defs_uses_and_regions():
    text = function(
        "%n = my.count %a : index",
        f"%0 = my.loop %i = %n to %n carrying(%acc = %a) -> ({V}) {{",
        f"  %next = my.step ins(%acc, %i : {V}, index) {{limit = 2}}",
        f"      outs(%a : {V})",
        "  my.yield %next",
        "}",
    )
    for program in (mlir.read(text), mlir.read(mlir.write(mlir.read(text)))):
        assert [ref.name for ref in program.instr("0").operands] == ["n", "n", "a"]
        assert program.bodies["0.body"].params == ("i", "acc")
        assert [ref.name for ref in program.instr("next").operands] == ["acc", "i", "a"]
        assert program.instr("next").type == program.instr("acc").type == Tensor("f32", (2,))


def test_forms_that_only_jaxlib_knows_get_their_attributes():
    text = 'sdy.mesh @m = <["x"=2]>\n' + function(f'%0 = sdy.sharding_constraint %a <@m, [{{"x"}}]> : {V}')
    instr = mlir.read(text).instr("0")
    assert (dict(instr.attrs), instr.source.line) == ({"sharding": '#sdy.sharding<@m, [{"x"}]>'}, 3)


def test_a_function_of_several_blocks_is_written_back(meaning):
    text = function(f'"cf.br"(%a)[^next] : ({V}) -> ()', f"^next(%0: {V}):")
    assert meaning(mlir.write(mlir.read(text))) == meaning(text)


def test_resources_become_constants():
    text = function(
        f"%0 = stablehlo.constant dense_resource<w> : {V}", f"%1 = stablehlo.constant dense_resource<v> : {V}"
    )
    data = np.float32([1, 2]).tobytes().hex()
    program = mlir.read(text + f'\n{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{data}" }} }} #-}}')
    assert constant_value(program.instr("0")).tolist() == [1, 2]
    assert is_elided(program.instr("1"))


def test_ops_with_no_function_around_them_get_one():
    program = mlir.read(f'%0 = "tf.Neg"(%x) : ({V}) -> {V}\n%1 = stablehlo.add %0, %y : {V}')
    assert (program.main.params, program.main.outputs) == (("x", "y"), (Ref("1"),))
    assert program.instr("y").type == Tensor("f32", (2,))


@pytest.mark.parametrize(
    ("location", "source", "scope"),
    [
        ('"m.py":3:1', Source("m.py", 3), ""),
        ('"add:"("jit(f)/add"(#stack))', Source("m.py", 9), "jit(f)/add"),
        ("#stack", Source("m.py", 9), ""),
        ('fused["Add:", "model/add"]', None, "model/add"),
        ("#endless", None, ""),
    ],
)
def test_locations_give_the_users_frame_and_the_scope(location, source, scope):
    aliases = (
        '\n#stack = loc(callsite("g"("/site-packages/flax/x.py":1:1) at "f"("m.py":9:2)))\n#endless = loc(#endless)'
    )
    instr = mlir.read(function(f"%0 = stablehlo.abs %a : {V} loc({location})") + aliases).instr("0")
    assert (instr.source, instr.scope) == (source, scope)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"%0 = stablehlo.add %a, %b : {V}", "%b is not defined"),
        (f"%0 = my.op %b : {V}", "%b is not defined"),
        (f"%a = stablehlo.abs %a : {V}", "%a is defined twice"),
        ("%0 = stablehlo.abs %a : tensor<3xf32>", f"is {V} but is used as tensor<3xf32>"),
        (f"%0 = stablehlo.add %a %a : {V}", "expected ':' but found '%a'"),
        ("%0 = stablehlo.abs %a", "expected ':' and the op's types"),
        ("%0 = stablehlo.abs %a : tensor<2xf32", "no closing '>'"),
        (f"%0 = stablehlo.abs %a {{x = 1 : {V}", "for want of a '}'"),
        (f"%0 = stablehlo.abs %a {{= 1}} : {V}", "expected 'name = value'"),
        (f"%0 = stablehlo.abs %a {{x = [1)}} : {V}", "expected ']' but found"),
        (f"%0 = stablehlo.absolute %a : {V}", "jaxlib has no op stablehlo.absolute"),
        (f"%0 = stablehlo.reverse %a, axes = [0] : {V}", "takes no 'axes'"),
        (f"%0 = stablehlo.reverse %a, dims = [x] : {V}", "list of integers"),
        (f"%0 = stablehlo.constant dense<[1.0]> : {V}", "has 1 elements"),
        (f'%0:2 = "my.op"(%a) : ({V}) -> {V}', "1 result types but names 2"),
        (f'%0 = "my.op"(%a, %a) : ({V}) -> {V}', "2 operands but 1 operand types"),
        ("%0:999999999 = my.op", "past the limit"),
        ("some words", "'some' is not an op"),
        pytest.param('"my.op"() ({' * 500 + "}) : () -> ()" * 500, "regions nest more than", id="regions"),
        pytest.param('"my.op"() {a = ' + "[" * 9999 + "]" * 9999 + "} : () -> ()", "brackets nest", id="brackets"),
    ],
)
def test_errors_name_the_cause_and_the_line(line, cause):
    with pytest.raises(HloVizError, match=f"^model.mlir, line 4: .*{re.escape(cause)}"):
        mlir.load("// a comment\n\n" + function(line), file="model.mlir")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"func.func @f(%a: {V}) -> tensor<f32> {{\nreturn %a : {V}\n}}", "line 2: @f is declared to return"),
        (f"func.func @f(%a: {V}) {{\n}}", "line 2: the function @f does not end with a return"),
        ("module {\n}", "defines no function"),
        ("module {\n???\n}", "line 2: expected a module or a function"),
        ("#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)), "aliases here expand"),
    ],
    ids=["signature", "return", "empty", "stray", "aliases"],
)
def test_errors_outside_ops(text, cause):
    with pytest.raises(HloVizError, match=cause):
        mlir.read(text)


def test_damaged_text_is_read_and_written_or_else_refused(forms):
    rng, tokens, refused = random.Random(0), re.findall(r"\w+|\s+|.", forms), 0
    for _ in range(120):
        damaged = list(tokens)
        damaged[rng.randrange(len(tokens))] = rng.choice(["", rng.choice(tokens), rng.choice('{}<>()",')])
        try:
            assert "func" in mlir.write(mlir.read("".join(damaged)))
        except HloVizError as error:
            refused += 1
            assert re.match(r"line \d+: ", str(error))
    assert refused > 40
