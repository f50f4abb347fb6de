"""The table of ops, held against jaxlib's own definitions, XLA's results and modules that others wrote."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

import hlo_viz as hv
from hlo_viz import ops
from hlo_viz.formats import hlo, mlir
from hlo_viz.interpreter import kernels
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Instr
from hlo_viz.ir.types import Tensor, without_layout
from hlo_viz.ops import attributes
from hlo_viz.ops.definition import Trait
from hlo_viz.ops.indexing import pieces
from hlo_viz.ops.type_inference import result_types
from hlo_viz.passes import folding
from hlo_viz.values import floats, integers, rule_table


def test_every_op_of_stablehlo_has_a_row_and_a_description():
    classes = [each for each in vars(stablehlo).values() if isinstance(each, type)]
    names = {each.OPERATION_NAME for each in classes if isinstance(getattr(each, "OPERATION_NAME", None), str)}
    assert len(names) > 100
    assert names - ops.BY_MLIR_NAME.keys() == set()
    assert {name for name in names if not ops.BY_MLIR_NAME[name].doc} == set()


def test_no_op_has_two_rows():
    spellings = Counter(spelling for row in ops.ROWS for spelling in row.spellings)
    assert [spelling for spelling, count in spellings.items() if count > 1] == []


def test_every_rule_of_an_analysis_is_for_an_op_of_the_table():
    rules = (
        rule_table._RULES, floats._RULES, integers._RULES, pieces._PIECES, folding._LEFT_ALONE, kernels._MOVEMENT,
        kernels._ARITHMETIC, [code for code, _ in kernels._BY_KIND],
    )  # fmt: skip
    assert {code for table in rules for code in table} - ops.BY_OPCODE.keys() == set()


def test_a_node_knows_its_dialect():
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %a = "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
      %b = stablehlo.add %a, %a : tensor<f32>
      return %b : tensor<f32>
    }"""
    assert [node.dialect for node in hv.load(text).initial.nodes] == ["builtin", "tf", "stablehlo", "func"]
    assert {node.dialect for node in hv.load(hv.examples.text("folding")).initial.nodes} == {"hlo"}
    assert Instr("jaxpr", "a", "add", (), ()).dialect == "jaxpr"


def run_each(codes, *arguments):
    """XLA's result for each of these HLO ops on the same operands."""
    type_ = Tensor.of(arguments[0])
    params = [f"p{n} = {type_} parameter({n})" for n in range(len(arguments))]
    body = [f"r{n} = {type_} {code}({', '.join(f'p{n}' for n in range(len(params)))})" for n, code in enumerate(codes)]
    root = f"ROOT all = ({', '.join([str(type_)] * len(codes))}) tuple({', '.join(f'r{n}' for n in range(len(codes)))})"
    return dict(zip(codes, hv.load("\n".join(["ENTRY main {", *params, *body, root, "}"])).initial.run(*arguments)))


def with_trait(codes, trait):
    return {code for code in codes if ops.BY_OPCODE[code].has(trait)}


def test_the_commutative_ops_are_those_whose_operands_xla_lets_swap():
    codes = [
        "add",
        "subtract",
        "multiply",
        "divide",
        "remainder",
        "maximum",
        "minimum",
        "and",
        "or",
        "xor",
        "shift-left",
    ]
    x, y = np.random.default_rng(0).integers(1, 20, (2, 50), np.int32)
    straight, swapped = run_each(codes, x, y), run_each(codes, y, x)
    assert {code for code in codes if (straight[code] == swapped[code]).all()} == with_trait(codes, Trait.COMMUTATIVE)


def test_domains_and_overflows_are_those_of_xlas_functions():
    codes = [
        "abs", "cbrt", "cosine", "erf", "exponential", "exponential-minus-one", "floor", "log", "log-plus-one",
        "logistic", "negate", "rsqrt", "sine", "sqrt", "tanh",
    ]  # fmt: skip
    results = run_each(codes, np.array([-5, -0.5, 0.5, 1000], np.float32))
    assert {code for code in codes if np.isnan(results[code]).any()} == with_trait(codes, Trait.PARTIAL)
    assert {code for code in codes if np.isnan(results[code][1])} == with_trait(codes, Trait.FROM_ZERO)
    assert {code for code in codes if np.isinf(results[code]).any()} == with_trait(codes, Trait.OVERFLOWS)


def windows_and_indices(x, kernel, rows):
    y = jax.lax.conv_general_dilated(x, kernel, (2, 1), ((1, 0), (0, 2)), rhs_dilation=(1, 2))
    y = jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 1, 2, 3), (1, 1, 1, 2), ((0, 0), (0, 0), (1, 0), (0, 1)))
    y = jax.lax.pad(y[:, 1:, ::2].transpose(3, 0, 2, 1), 0.0, ((0, 1, 0), (-1, 2, 1), (0, 0, 0), (0, 0, 2)))
    return jnp.einsum("abcd,abed->ace", y, y)[rows] > 0


@pytest.fixture(scope="module")
def both_syntaxes():
    x, kernel = np.ones((2, 3, 9, 8), np.float32), np.ones((4, 3, 2, 2), np.float32)
    lowered = jax.jit(windows_and_indices).lower(x, kernel, np.array([0, 2]))
    return mlir.read(lowered.as_text()), hlo.read(lowered.as_text("hlo"))


def test_typed_attributes_read_the_same_from_hlo_and_from_mlir(both_syntaxes):
    for program in both_syntaxes:
        first = {ops.opcode(instr): instr for instr in reversed(program.main.instrs)}
        assert attributes.padding(first["pad"]) == [(0, 1, 0), (-1, 2, 1), (0, 0, 0), (0, 0, 2)]
        assert attributes.PERMUTATION.of(first["transpose"]) == [3, 0, 2, 1]
        assert attributes.slices(first["slice"])[1] == slice(1, 4, 1)
        assert attributes.window(first["reduce-window"], 4)[3] == attributes.WindowDimension(3, 2, 0, 1)
        assert attributes.window(first["convolution"], 2)[1][1:] == (1, 0, 2, 1, 2, 0)
        assert attributes.convolution_dimensions(first["convolution"]) == [[0, 2, 3, 1], [1, 2, 3, 0], [0, 2, 3, 1]]
        left, right = attributes.dot_dimensions(first["dot"], 4, 4)
        assert (left.batch, sorted(left.contracting), right.free) == ([0], [1, 3], [2])
        assert attributes.dimension_numbers(first["gather"])["start_index_map"] == [0]


def assert_rules_give_the_written_types(program):
    for instr in program.instrs.values():
        if ops.of(instr).type_rule and instr.operands:
            bodies = [program.bodies[name] for name in instr.bodies]
            signatures = [
                ([without_layout(each.by_name[name].type) for name in each.params],
                 [without_layout(program.type_of(ref)) for ref in each.outputs])
                for each in bodies
            ]  # fmt: skip
            assert list(map(str, result_types(Node(program, instr), signatures))) == list(map(str, instr.types))


def test_typing_rules_accept_what_jax_writes(both_syntaxes):
    for program in both_syntaxes:
        assert_rules_give_the_written_types(program)


def test_typing_rules_accept_stablehlos_test_programs(corpus):
    for path in sorted((corpus / "stablehlo" / "testdata").glob("*.mlir")):
        assert_rules_give_the_written_types(hv.load(path).initial._program)
