import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from hlo_viz import jaxlib_api, worker
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo, mlir
from hlo_viz.ir.syntax.mlir_attributes import decode, encode_literal
from hlo_viz.xla import execute
from hlo_viz.xla.capture.compilation import trace
from hlo_viz.xla.run import run

f32, bf16 = np.float32, ml_dtypes.bfloat16


def entry(*lines, header=""):
    return hlo.read(f"HloModule m{header}\nENTRY main {{\n" + "\n".join(lines) + "\n}")


def in_a_loop(function):
    return lambda *args: jax.lax.scan(lambda _, xs: (None, function(*xs)), None, [jnp.stack([a, a]) for a in args])[1][
        0
    ]


# XLA changes each of these results somewhere. The expected value is IEEE arithmetic's, one op at a time.
CHANGED_BY_XLA = {
    "mask times inf": (lambda mask, x: mask.astype(f32) * x, [np.False_, f32("inf")], np.nan),
    "division by a constant": (lambda x: jnp.floor(x / 41.0), [f32(41)], 1),
    "bfloat16 sum": (lambda a, b: (a + b).astype(f32), [bf16(256), bf16(0.5)], 256),
    "adding zero": (lambda x: 1 / (x + 0.0), [f32(-0.0)], np.inf),
    "fused multiply-add": (lambda a, b, x: a * x + b * x, [f32(3e18), f32(-3e18), f32(7e9)], 0),
    "log of exp": (lambda x: jnp.log(jnp.exp(x)), [f32(100)], np.inf),
    "abs of a square": (lambda x: jnp.abs(x * x), [np.int8(13)], 87),
}


@pytest.mark.parametrize("wrap", [lambda function: function, in_a_loop], ids=["plain", "in a loop"])
@pytest.mark.parametrize("name", CHANGED_BY_XLA)
def test_the_first_snapshot_computes_what_is_written(name, wrap):
    function, args, expected = CHANGED_BY_XLA[name]
    args = [np.asarray(arg) for arg in args]
    program = mlir.from_module(jax.jit(wrap(function)).lower(*args).compiler_ir())
    np.testing.assert_equal(run(program, args), [expected])


def test_the_result_changes_at_the_pass_that_changes_it():
    function, args, _ = CHANGED_BY_XLA["division by a constant"]
    record = trace(function, *args)
    results = [run(step.after.program, args)[0] for step in record.steps]
    changed = [step.name for step in record.steps].index("algsimp")
    assert results == [1] * changed + [0] * (len(results) - changed)
    assert run(record.initial.program, args, optimize=True) == [0]


def test_a_fusion_is_replayed_one_rounded_op_at_a_time():
    function, args, expected = CHANGED_BY_XLA["fused multiply-add"]
    assert run(trace(function, *args).final.program, args) == [expected]


def test_a_constant_in_a_reducer_is_not_folded():
    def total(x):
        return 1 / jax.lax.reduce(x, f32(-0.0), lambda a, b: (a + b) + 0.0, (0,))

    x = f32([-0.0, -0.0])
    assert run(mlir.from_module(jax.jit(total).lower(x).compiler_ir()), [x]) == [np.inf]


def interpret(text, array):
    with jaxlib_api.mlir_context():
        results = stablehlo.eval_module(ir.Module.parse(text), [ir.Attribute.parse(encode_literal(array))])
        return [decode(str(result)) for result in results]


def test_every_snapshot_agrees_with_stablehlos_interpreter():
    def function(x):
        y = jax.lax.fori_loop(0, 3, lambda i, y: y.at[i].add(x[:, :, i].sum() * i), -x)
        return (y.transpose(2, 0, 1).reshape(4, 6) @ x.reshape(6, 4)).T, jnp.cumsum(y, 1).max(0), y.argmin(2)

    x = np.random.default_rng(0).integers(-9, 9, (3, 2, 4)).astype(f32)
    expected = interpret(jax.jit(function).lower(x).as_text(), x)
    record = trace(function, x)
    assert {"bitcast", "fusion", "while"} <= {instr.op for instr in record.final.program.instrs.values()}
    for snapshot in (record.initial, *(step.after for step in record.steps)):
        np.testing.assert_equal(run(snapshot.program, [x]), expected)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("f64", np.array([1 + 2**-40, 3])),
        ("s64", np.array([2**40 + 1, -3])),
        ("u64", np.array([2**62 + 1, 3], np.uint64)),
        ("bf16", np.array([1.5, 3], bf16)),
        ("c128", np.array([1 + 2**-40 * 1j, 3j])),
        ("s4", np.array([-4, 3], ml_dtypes.int4)),
    ],
)
def test_every_element_type_keeps_its_width(name, array, optimize):
    program = entry(f"x = {name}[2] parameter(0)", f"ROOT y = {name}[2] add(x, x)")
    (result,) = run(program, [array], optimize=optimize)
    assert result.dtype == array.dtype
    assert result.tolist() == [2 * element for element in array.tolist()]


TUPLES_IN_HLO = """ENTRY e {
  p = (f32[], (s32[], f32[])) parameter(0)
  a = f32[] get-tuple-element(p), index=0
  inner = (s32[], f32[]) get-tuple-element(p), index=1
  ROOT t = ((s32[], f32[]), f32[]) tuple(inner, a)
}"""
TUPLES_IN_MLIR = """
!inner = tuple<tensor<i32>, tensor<f32>>
func.func private @swap(%p: tuple<tensor<f32>, !inner>) -> tuple<!inner, tensor<f32>> {
  %a = stablehlo.get_tuple_element %p[0] : (tuple<tensor<f32>, !inner>) -> tensor<f32>
  %inner = stablehlo.get_tuple_element %p[1] : (tuple<tensor<f32>, !inner>) -> !inner
  %t = stablehlo.tuple %inner, %a : tuple<!inner, tensor<f32>>
  return %t : tuple<!inner, tensor<f32>>
}"""


@pytest.mark.parametrize(("syntax", "text"), [(hlo, TUPLES_IN_HLO), (mlir, TUPLES_IN_MLIR)], ids=["hlo", "mlir"])
def test_tuples_are_flat_going_in_and_coming_out(syntax, text):
    assert run(syntax.read(text), [1.0, 2, 3.0]) == [2, 3, 1]


def test_an_entry_may_call_a_function_named_main():
    text = """
    func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.negate %x : tensor<f32>
      return %0 : tensor<f32>
    }
    func.func @outer(%x: tensor<f32>) -> tensor<f32> {
      %0 = call @main(%x) : (tensor<f32>) -> tensor<f32>
      %1 = stablehlo.add %0, %0 : tensor<f32>
      return %1 : tensor<f32>
    }
    func.func @unrelated(%x: tensor<f32>) -> tensor<f32> {
      %0 = "my.op"(%x) : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    assert run(mlir.read(text, entry="outer"), [2.0]) == [-4]


def test_a_result_with_a_bounded_size_has_its_actual_size():
    program = entry(
        "x = f32[4] parameter(0)",
        "n = s32[] parameter(1)",
        "d = f32[<=4] set-dimension-size(x, n), dimensions={0}",
        "ROOT y = f32[<=4] negate(d)",
    )
    np.testing.assert_equal(run(program, [[1, 2, 3, 4], 3]), [[-1, -2, -3]])


def test_a_run_ignores_the_users_flags_for_dumps_and_fast_math(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path} --xla_cpu_enable_fast_min_max=true")
    program = entry("x = f32[2] parameter(0)", "y = f32[2] parameter(1)", "ROOT z = f32[2] maximum(x, y)")
    np.testing.assert_equal(run(program, [[np.nan, 1], [1, np.nan]]), [[np.nan, np.nan]])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["ROOT c = f32[20] constant({...})"], "constant c were left out.*--xla_dump_large_constants"),
        (["c = f32[] constant(1)", "ROOT y = f32[] frobnicate(c)"], "could not compile.*frobnicate"),
        (["c = f32[2] constant({1, 2})", "ROOT y = f32[3] negate(c)"], "could not compile"),
        (["t = token[] after-all()", "ROOT y = (f32[], token[]) infeed(t)"], "y is an infeed"),
        (['ROOT y = f32[] custom-call(), custom_call_target="__vendor$gemm"'], r"__vendor\$gemm"),
        (['ROOT y = f32[] custom-call(), custom_call_target="xla_ffi_python_cpu_callback"'], "hv.trace"),
    ],
)
def test_what_cannot_run_says_why(lines, message):
    with pytest.raises(HloVizError, match=f"(?s){message}"):
        run(entry(*lines), [])


def test_a_module_cut_short_is_refused():
    with pytest.raises(HloVizError, match="cut short at line"):
        run(hlo.read("HloModule m\nENTRY e {\n a = f32[] constant(1)\n b = f32[] negate(a)\n c = f32[] ne"), [])


def test_an_abort_inside_xla_is_an_error_and_the_next_run_works():
    with pytest.raises(HloVizError, match="XLA"):
        run(entry("x = f32[2,3] parameter(0)", "ROOT y = f32[5] reshape(x)"), [np.ones((2, 3), f32)])
    assert run(entry("ROOT x = f32[] parameter(0)"), [2.0]) == [2]


def test_a_loop_with_no_end_meets_the_time_limit():
    forever = jax.jit(lambda x: jax.lax.while_loop(lambda x: x > 0, lambda x: x * 2, x)).lower(f32(1))
    with pytest.raises(worker.TimedOut, match="may never end"):
        execute.run(mlir.from_module(forever.compiler_ir()), [1.0], timeout=0.3)


def test_the_corpus_gives_its_expected_values(corpus):
    paths = sorted((corpus / "stablehlo" / "testdata").glob("*.mlir"))
    compared = 0
    for path in paths:
        text = path.read_text()
        if "@expected()" in text and "quant" not in text:
            got, expected = (run(mlir.read(text, entry=name), []) for name in ("main", "expected"))
            for array, wanted in zip(got, expected, strict=True):
                assert array.dtype == wanted.dtype, path.name
                tolerance = 0 if array.dtype.kind in "biu" else 1e-4 if array.dtype.itemsize > 2 else 2e-2
                wide = [each.astype(np.complex128) for each in (array, wanted)]
                np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, err_msg=path.name)
            compared += 1
    assert compared > len(paths) / 2
