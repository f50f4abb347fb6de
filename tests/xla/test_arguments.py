import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo, mlir
from hlo_viz.xla.arguments import bind


def taking(type_):
    return hlo.read(f"ENTRY e {{\n ROOT x = {type_} parameter(0)\n}}")


@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        ("f32[]", 0.1, np.float32(0.1)),
        ("f32[2]", [1, float("inf")], np.float32([1, np.inf])),
        ("bf16[]", 3, ml_dtypes.bfloat16(3)),
        ("s8[2]", (2.0, -128), np.int8([2, -128])),
        ("u64[]", 2**64 - 1, np.uint64(2**64 - 1)),
        ("s4[]", -8, ml_dtypes.int4(-8)),
        ("pred[2]", [1, False], np.array([True, False])),
        ("c64[]", 2, np.complex64(2)),
        ("s32[0]", [], np.zeros(0, np.int32)),
        ("f32[<=4]", [1, 2], np.float32([1, 2])),
        ("f32[2]", jnp.ones(2), np.ones(2, np.float32)),
    ],
)
def test_pythons_values_convert_when_nothing_is_lost(type_, value, expected):
    np.testing.assert_array_equal(bind(taking(type_), [value])[0], expected, strict=True)


@pytest.mark.parametrize(
    ("type_", "value", "message"),
    [
        ("f32[2,4]", np.ones((4, 2), np.float32), r"shape of f32\[2,4\], and has the shape \[4, 2\]"),
        ("f32[2]", np.ones(2, np.int32), r"its elements are int32.*astype\('float32'\)"),
        ("f32[2]", np.ones(2), "its elements are float64"),
        ("f32[2]", 1.0, "should have the shape"),
        ("f32[<=2]", [1, 2, 3], "should have the shape"),
        ("s32[]", 2.5, "cannot hold the value 2.5"),
        ("s32[]", float("nan"), "cannot hold the value nan"),
        ("s8[2]", [1, 300], "cannot hold the value 300"),
        ("u8[]", -1, "cannot hold the value -1"),
        ("pred[]", 2, "cannot hold the value 2"),
        ("f16[]", 1e6, "cannot hold"),
        ("f32[]", 1j, "cannot hold"),
        ("f32[]", "1", "is a str"),
        ("f32[]", None, "is a NoneType"),
        ("f32[2]", [[1], [1, 2]], "should be an array"),
    ],
)
def test_any_other_argument_is_refused(type_, value, message):
    with pytest.raises(HloVizError, match=f"argument 0 .*{message}"):
        bind(taking(type_), [value])


def test_the_wrong_number_of_arguments_shows_the_signature():
    with pytest.raises(HloVizError, match=r"e takes 1 argument \(f32\[2\]\), and got 0"):
        bind(taking("f32[2]"), [])


def test_a_loaded_module_takes_no_keywords():
    with pytest.raises(HloVizError, match="by position, not by name: x"):
        bind(taking("f32[]"), [], kwargs={"x": 1.0})


def test_a_tuple_parameter_takes_its_leaves_or_a_tuple():
    program = taking("(f32[], (s32[], token[]))")
    assert bind(program, [1.0, 2]) == bind(program, [(1.0, (2,))]) == (1, 2)


def test_a_parameter_that_is_no_array_is_named():
    program = mlir.read("func.func @f(%x: memref<4xf32>) {\n return\n}")
    with pytest.raises(HloVizError, match="f cannot run, because its parameter 0 has the type memref<4xf32>"):
        bind(program, [1.0])
