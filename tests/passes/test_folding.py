"""What constant folding folds, to which values, and what it declines."""

import numpy as np
import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.literals import constant_value
from hlo_viz.ir.records import trace_of
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.ir.syntax.hlo_attributes import encode_literal
from hlo_viz.ir.syntax.mlir_attributes import encode_literal as mlir_literal
from hlo_viz.ir.types import Tensor
from hlo_viz.passes.folding import constant_folding
from hlo_viz.xla import execute
from hlo_viz.xla import run as xla

COMPUTATIONS = """
sum { sum_a = s32[] parameter(0); sum_b = s32[] parameter(1); ROOT sum_r = s32[] add(sum_a, sum_b) }
split { split_a = s32[] parameter(0); split_b = s32[] negate(split_a)
       ROOT split_r = (s32[], s32[]) tuple(split_a, split_b) }
spread { spread_a = s32[] parameter(0); ROOT spread_r = s32[3] broadcast(spread_a), dimensions={} }
dice { dice_a = s32[] parameter(0); ROOT dice_r = s32[] rng(dice_a, dice_a), distribution=rng_uniform }
game { game_a = s32[] parameter(0); ROOT game_r = s32[] call(game_a), to_apply=dice }
test { test_i = s32[] parameter(0); test_n = s32[] constant(5)
       ROOT test_r = pred[] compare(test_i, test_n), direction=LT }
step { step_i = s32[] parameter(0); ROOT step_r = s32[] add(step_i, step_i) }
flip { flip_i = s32[] parameter(0); ROOT flip_r = s32[] negate(flip_i) }
less { less_a = s32[] parameter(0); less_b = s32[] parameter(1)
       ROOT less_r = pred[] compare(less_a, less_b), direction=LT }
scale { scale_k = s32[] parameter(0); scale_x = s32[] parameter(1); scale_m = s32[] multiply(scale_k, scale_k)
        ROOT scale_r = s32[] add(scale_m, scale_x) }
"""
VALUES = {
    "c": "s32[] constant(7)",
    "v": "s32[3] constant({3, 1, 2})",
    "b": "s32[3] broadcast(c), dimensions={}",
    "i": "s32[3] iota(), iota_dimension=0",
    "p": "s32[] parameter(0)",
    "zero": "s32[] constant(0)",
}


def module(entry):
    """The entry's instructions, after those of VALUES that it uses, and the computations that it calls."""
    words = lambda text: set(text.translate(str.maketrans("(),=;{}", "       ")).split())  # noqa: E731
    for name in reversed(VALUES):
        entry = f"{name} = {VALUES[name]};{entry}" if name in words(entry) else entry
    *lines, root = entry.split(";")
    text = "ENTRY main { " + ";".join([*lines, f"ROOT {root}"]) + " }"
    for computation in reversed(COMPUTATIONS.strip().split(" }\n")):
        if computation.split()[0] in words(text):
            text = f"{computation.removesuffix(' }')} }}\n{text}"
    return hlo.read("HloModule m\n" + text.replace(";", "\n").replace("{ ", "{\n").replace(" }", "\n}"))


def fold(program, **options):
    return constant_folding(**options).run(Snapshot.of(program))


def results(program):
    """The values of the constants that the entry returns."""
    refs = program.main.outputs
    if program.instr(refs[0].name).op == "tuple":
        refs = program.instr(refs[0].name).operands
    return [constant_value(program.instr(ref.name)) for ref in refs]


def on_arrays(syntax, arrays, expected, hlo_op, stablehlo_op):
    """One op on constant arrays, in either syntax."""
    if syntax == "hlo":
        lines = [f"k{n} = {Tensor.of(array)} constant({encode_literal(array)})" for n, array in enumerate(arrays)]
        name, _, attrs = hlo_op.partition(" ")
        operands = ", ".join(f"k{n}" for n in range(len(arrays)))
        return module(";".join([*lines, f"r = {Tensor.of(expected)} {name}({operands}){attrs and ', '}{attrs}"]))
    literals = list(map(mlir_literal, arrays))
    types, result = (
        ", ".join(text.rpartition(" : ")[2] for text in literals),
        mlir_literal(expected).rpartition(" : ")[2],
    )
    name, _, attrs = stablehlo_op.partition(" ")
    return mlir.read(
        f"func.func @main() -> {result} {{\n"
        + "".join(f"%k{n} = stablehlo.constant {text}\n" for n, text in enumerate(literals))
        + f'%r = "stablehlo.{name}"({", ".join(f"%k{n}" for n in range(len(arrays)))}) {{{attrs}}}'
        + f" : ({types}) -> {result}\n"
        + f"return %r : {result}\n}}"
    )


def random(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def concatenation(axis, arrays):
    expected = np.concatenate(arrays, axis)
    return arrays, expected, f"concatenate dimensions={{{axis}}}", f"concatenate dimension = {axis} : i64"


BLOCK = random(11, 8, 7, 5, 9)
ARRAY_CASES = {
    "f32 to s64": ([np.array(42, np.float32)], np.array(42, np.int64), "convert", "convert"),
    "s64 to f32": ([np.array(42, np.int64)], np.array(42, np.float32), "convert", "convert"),
    "f32 array to s64": ([np.array([42, 19], np.float32)], np.array([42, 19], np.int64), "convert", "convert"),
    "concatenate on 1": concatenation(1, [random(11, size, 7, 5, 9) for size in (2, 5, 7, 11)]),
    "concatenate on 3": concatenation(3, [random(1, 4, 17, size, 8) for size in (1, 3, 9, 12)]),
    "concatenate an empty operand": concatenation(0, [random(0, 2), random(3, 2)]),
    "concatenate only empty operands": concatenation(0, [random(0, 2), random(0, 2)]),
    "slice": (
        [BLOCK],
        BLOCK[4:10, 2:8, 3:6, 1:5, 5:9],
        "slice slice={[4:10],[2:8],[3:6],[1:5],[5:9]}",
        "slice start_indices = array<i64: 4, 2, 3, 1, 5>, limit_indices = array<i64: 10, 8, 6, 5, 9>, "
        "strides = array<i64: 1, 1, 1, 1, 1>",
    ),
    "transpose": (
        [BLOCK],
        BLOCK.transpose(1, 2, 0, 4, 3),
        "transpose dimensions={1,2,0,4,3}",
        "transpose permutation = array<i64: 1, 2, 0, 4, 3>",
    ),
    "signed zero": ([np.array(-0.0, np.float32), np.array(0, np.float32)], np.array(0, np.float32), "add", "add"),
}


@pytest.mark.parametrize("syntax", ["hlo", "mlir"])
@pytest.mark.parametrize("case", ARRAY_CASES)
def test_every_element_agrees_with_numpy(case, syntax):
    step = fold(on_arrays(syntax, *ARRAY_CASES[case]))
    (value,), expected = results(step.after.program), ARRAY_CASES[case][1]
    assert Tensor.of(value) == Tensor.of(expected) and value.tobytes() == expected.tobytes()
    assert len(step.rewrites) == 1 and "r" in step.rewrites[0].removed


FOLDED = {
    "a reduce": ("r = s32[] reduce(v, zero), dimensions={0}, to_apply=sum", [6]),
    "a reduce of nothing": ("e = s32[0] constant({}); r = s32[] reduce(e, zero), dimensions={0}, to_apply=sum", [0]),
    "a call": ("r = s32[] call(c, c), to_apply=sum", [14]),
    "a fusion": ("r = s32[] fusion(c, c), kind=kLoop, calls=sum", [14]),
    "a call that returns a tuple": (
        "t = (s32[], s32[]) call(c), to_apply=split; r = s32[] get-tuple-element(t), index=1",
        [-7],
    ),
    "a conditional": ("r = s32[] conditional(zero, c, c), branch_computations={flip, step}", [-7]),
    "a sort": ("r = s32[3] sort(v), dimensions={0}, to_apply=less", [[1, 2, 3]]),
    "a copy": ("r = s32[] copy(c)", [7]),
    "a constant and a broadcast": ("r = s32[3] add(b, v)", [[10, 8, 9]]),
    "a constant and an iota": ("r = s32[3] add(v, i)", [[3, 2, 4]]),
    "a broadcast of a folded value": (
        "n = s32[] negate(c); w = s32[3] broadcast(n), dimensions={}; r = s32[3] add(w, v)",
        [[-4, -6, -5]],
    ),
    "a pad": ("r = s32[5] pad(v, c), padding=1_1", [[7, 3, 1, 2, 7]]),
    "a dot": ("r = s32[] dot(v, v), lhs_contracting_dims={0}, rhs_contracting_dims={0}", [14]),
    "four-bit integers": ("k = s4[2] constant({1, 2}); r = s4[2] add(k, k)", [[2, 4]]),
    "a division by zero": ("r = s32[] divide(c, zero)", [-1]),
}
DECLINED = {
    "a broadcast": ("r = s32[3] broadcast(c), dimensions={}", "is a broadcast"),
    "an iota": ("r = s32[3] iota(), iota_dimension=0", "is an iota"),
    "two broadcasts": ("r = s32[3] add(b, b)", "all broadcasts or iotas"),
    "two iotas": ("r = s32[3] add(i, i)", "all broadcasts or iotas"),
    "a parameter": ("r = s32[] add(c, p)", "p is not a constant"),
    "an rng": ("r = s32[] rng(zero, c), distribution=rng_uniform", "random"),
    "an rng two calls down": ("r = s32[] call(c), to_apply=game", "contains dice_r, which draws random"),
    "a call that broadcasts": ("r = s32[3] call(c), to_apply=spread", "contains spread_r, which is a broadcast"),
    "a loop": ("r = s32[] while(c), condition=test, body=step", "loop"),
    "a barrier": ("r = s32[] opt-barrier(c)", "barrier"),
    "a token": ("r = token[] after-all()", "side effects"),
    "an outfeed": ("t = token[] after-all(); r = token[] outfeed(c, t), outfeed_shape=s32[]", "host"),
    "an FFT": ("k = c64[2] constant({(1, 0), (0, 1)}); r = c64[2] fft(k), fft_type=FFT, fft_length={2}", "FFT"),
    "a control dependency": ("r = s32[] copy(c), control-predecessors={p}", "control dependency"),
    "a padded broadcast": ("r = s32[5] pad(b, zero), padding=1_1", "pads a broadcast"),
    "a large result": ("r = s32[45000001] pad(v, c), padding=0_44999998", "45,000,001 elements, over the limit"),
    "a large operand": (
        "w = s32[45000000] broadcast(c), dimensions={}; r = s32[] reduce(w, zero), dimensions={0}, to_apply=sum",
        "operands have 45,000,001 elements",
    ),
}
# XLA's own pass would read junk, depends on its version, or is never given such a module.
ALSO_DECLINED = {
    "a custom call": ('r = s32[] custom-call(c), custom_call_target="mine"', "calls mine"),
    "an elided constant": ("k = s32[20] constant({...}); r = s32[20] negate(k)", "k were left out"),
    "a dead op": ("r = s32[] negate(c); other = s32[] copy(p)", "nothing uses it"),
    "a collective": ("r = s32[] all-reduce(c), replica_groups={}, to_apply=sum", "several devices"),
    "repacked nibbles": ("r = s4[8] bitcast-convert(c)", "smaller than a byte"),
    "a dynamic result": ("r = s32[<=3] set-dimension-size(v, zero), dimensions={0}", "cannot have the type s32[<=3]"),
    "an op that XLA lacks": ("r = s32[] hologram(c)", "XLA could not evaluate it"),
}
SUNK = {
    "one call": "r = s32[] call(c, p), to_apply=scale",
    "two calls alike": "once = s32[] call(c, p), to_apply=scale; k = s32[] constant(7);"
    "r = s32[] call(k, once), to_apply=scale",
}


@pytest.mark.parametrize("case", FOLDED)
def test_folds(case):
    entry, expected = FOLDED[case]
    after = fold(module(entry)).after.program
    assert [value.tolist() for value in results(after)] == expected
    assert len(after.instrs) == 1


@pytest.mark.parametrize("case", DECLINED | ALSO_DECLINED)
def test_declines_and_says_why(case):
    entry, reason = (DECLINED | ALSO_DECLINED)[case]
    step = fold(module(entry))
    assert not step.rewrites
    assert reason in {declined.node: declined.reason for declined in step.declined}["r"]


@pytest.mark.parametrize("case", SUNK)
def test_a_constant_argument_folds_inside_the_callee(case):
    before = module(SUNK[case])
    step = fold(before)
    assert [rewrite.name for rewrite in step.rewrites] == ["sink_constant_argument", "fold_constants"]
    assert "scale_m" not in step.after.program.instrs
    assert xla.run(step.after.program, [np.int32(1)]) == xla.run(before, [np.int32(1)])


@pytest.mark.parametrize(("visibility", "folds"), [("private", True), ("public", False)])
def test_a_constant_argument_enters_only_a_private_function(visibility, folds):
    step = fold(
        mlir.read(f"""
        func.func @main(%p: tensor<i32>) -> tensor<i32> {{
          %c = stablehlo.constant dense<7> : tensor<i32>
          %r = func.call @scale(%c, %p) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          return %r : tensor<i32>
        }}
        func.func {visibility} @scale(%k: tensor<i32>, %x: tensor<i32>) -> tensor<i32> {{
          %square = stablehlo.multiply %k, %k : tensor<i32>
          %sum = stablehlo.add %square, %x : tensor<i32>
          return %sum : tensor<i32>
        }}""")
    )
    assert ("square" not in step.after.program.instrs) == folds
    assert xla.run(step.after.program, [np.int32(1)]) == [50]


def test_arguments_that_differ_stay_arguments():
    assert not fold(
        module("once = s32[] call(c, p), to_apply=scale; r = s32[] call(zero, once), to_apply=scale")
    ).rewrites


def test_the_limit_is_inclusive_and_can_be_changed():
    program = module("r = s32[3] negate(v)")
    assert fold(program, max_elements=3).rewrites and not fold(program, max_elements=2).rewrites
    with pytest.raises(HloVizError, match="max_elements must be"):
        constant_folding(max_elements="many")


def test_the_constant_keeps_the_layout_and_name_of_the_op():
    entry = 'k = s32[2,2]{1,0} constant({{1,2},{3,4}}); n = s32[2,2]{0,1} negate(k), metadata={op_name="f/neg"};'
    step = fold(module(entry + "r = s32[4]{0} bitcast(n)"))
    first = step.rewrites[0].after.program.instr(step.rewrites[0].added[0])
    assert (first.type.layout, first.scope) == ("{0,1}", "f/neg")
    assert results(step.after.program)[0].tolist() == [-1, -3, -2, -4]


def test_a_long_chain_is_single_rewrites_from_one_compile(monkeypatch):
    runs, run = [], xla.run
    monkeypatch.setattr(xla, "run", lambda *args, call: runs.append(args) or run(*args, call=call))
    step = fold(module(";".join(["x0 = s32[] constant(0)", *(f"x{n + 1} = s32[] add(x{n}, c)" for n in range(1000))])))
    assert (len(step.rewrites), len(runs)) == (1000, 1)
    assert results(step.after.program) == [7000]
    halfway = step.rewrites[499]
    assert constant_value(halfway.after.program.instr(halfway.added[0])) == 3500


def test_an_op_that_xla_refuses_costs_only_its_users():
    step = fold(
        module(
            "n = s32[] negate(c); bad = s32[] hologram(n); u = s32[] add(bad, c); m = s32[] add(n, n);"
            "r = s32[] add(u, m)"
        )
    )
    assert {name for rewrite in step.rewrites for name in rewrite.replaced} == {"n", "m"}
    assert {declined.node: declined.reason for declined in step.declined}["u"] == "its operand bad is not a constant"


def test_stablehlo_regions_results_and_foreign_ops():
    step = fold(
        mlir.read("""
        func.func @main(%q: tensor<i1>)
            -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<f32>, tensor<i32>, tensor<i32>) {
          %c = stablehlo.constant dense<7> : tensor<i32>
          %yes = stablehlo.constant dense<true> : tensor<i1>
          %f = stablehlo.constant dense<0.0> : tensor<f32>
          %n = stablehlo.negate %c : tensor<i32>
          %taken = "stablehlo.if"(%yes) ({
            %square = stablehlo.multiply %n, %n : tensor<i32>
            stablehlo.return %square : tensor<i32>
          }, { stablehlo.return %c : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
          %both:2 = func.call @swap(%c, %n) : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
          %cosh = chlo.cosh %f : tensor<f32> -> tensor<f32>
          %foreign = "tf.Neg"(%c) : (tensor<i32>) -> tensor<i32>
          %open = "stablehlo.if"(%q) ({
            %inside = stablehlo.add %n, %n : tensor<i32>
            stablehlo.return %inside : tensor<i32>
          }, { stablehlo.return %c : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
          return %taken, %both#0, %both#1, %cosh, %foreign, %open
            : tensor<i32>, tensor<i32>, tensor<i32>, tensor<f32>, tensor<i32>, tensor<i32>
        }
        func.func private @swap(%a: tensor<i32>, %b: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
          return %b, %a : tensor<i32>, tensor<i32>
        }""")
    )
    after = step.after.program
    mlir.verify(after)
    assert results(after) == [49, -7, 7, pytest.approx(1), None, None]
    assert "inside" not in after.instrs
    reasons = {declined.node: declined.reason for declined in step.declined}
    assert "has to be lowered first" in reasons["foreign"] and reasons["open"] == "its operand q is not a constant"


@pytest.mark.parametrize("case", [*FOLDED, *DECLINED, *SUNK])
def test_agrees_with_xlas_own_pass(case):
    entry = SUNK[case] if case in SUNK else (FOLDED | DECLINED)[case][0]
    record = execute.compile(trace_of(module(entry)), disable=EARLIER_PASSES)
    steps = [step for step in record.steps if step.name == "constant_folding"]
    for step in steps:
        assert contents(fold(step.before.program).after.program) == contents(step.after.program)
    assert steps or not fold(record.steps[0].after.program).rewrites


EARLIER_PASSES = ["algsimp", "call-inliner", "conditional-to-select", "simplify-conditional", "tree_reduction_rewriter"]


def contents(program):
    """The ops that the result depends on, and the values of the constants among them. XLA may nest those in tuples."""
    names = [program.main.root]
    for name in names:
        instr = program.instr(name)
        used = [*(ref.name for ref in instr.operands), *(program.bodies[body].root for body in instr.bodies)]
        names += [name for name in dict.fromkeys(used) if name not in names]
    instrs = [program.instr(name) for name in names]
    values = [value for instr in instrs if (value := constant_value(instr)) is not None]
    arrays = [array for value in values for array in (value if isinstance(value, tuple) else [value])]
    ops = sorted((instr.op, str(instr.type)) for instr in instrs if instr.op not in ("constant", "tuple"))
    return ops, {(str(Tensor.of(array)), array.tobytes()) for array in arrays}
