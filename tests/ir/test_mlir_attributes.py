import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxlib.mlir import ir

from hlo_viz.errors import HloVizError
from hlo_viz.ir.syntax.mlir_attributes import decode, decode_literal, encode, encode_literal, is_elided
from hlo_viz.ir.types import NUMPY_DTYPES
from hlo_viz.jaxlib_api import mlir_context

CONTEXT = mlir_context()


def reprinted(text):
    """Inside an array, since the bindings cannot hand over a complex constant by itself."""
    return str(ir.Attribute.parse(f"[{text}]", CONTEXT))[1:-1]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3 : i32", -3),
        ("7", 7),
        ("255 : i8", -1),
        ("255 : ui8", 255),
        ("2.500000e-01 : f32", 0.25),
        ("0xFF800000 : f32", -np.inf),
        ("1.5 : bf16", 1.5),
        ("false", False),
        ("unit", True),
        (r'"a\22b\0A\\"', 'a"b\n\\'),
        ("array<i64>", []),
        ("array<i64: 1, -2>", [1, -2]),
        ("array<i1: true, false>", [True, False]),
        ('[1, "a, b", [2.0 : f32]]', [1, "a, b", [2.0]]),
        ('{a = 1 : i32, "b c", d = {e = "}"}}', {"a": 1, "b c": True, "d": {"e": "}"}}),
        ("#stablehlo<comparison_direction GT>", "GT"),
        ("#tfl<mirror_pad_attr REFLECT>", "REFLECT"),
        ("#stablehlo.dot<>", {}),
        ("#stablehlo.gather<offset_dims = [1], index_vector_dim = 2>", {"offset_dims": [1], "index_vector_dim": 2}),
        ("#complex.number<:f32 1.000000e+00, -2.000000e+00> : complex<f32>", 1 - 2j),
        ("affine_map<(d0) -> (d0)>", "affine_map<(d0) -> (d0)>"),
        ("@callee", "@callee"),
    ],
)
def test_attributes_decode_to_python_values(text, value):
    assert decode(text) == value


def test_convolution_labels_decode_to_dimension_numbers():
    numbers = decode("#stablehlo.conv<[b, 1, 0, f]x[o, i, 0, 1]->[f, b, 0, 1]>")
    assert numbers["input_spatial_dimensions"] == [2, 1]
    assert (numbers["kernel_output_feature_dimension"], numbers["output_batch_dimension"]) == (0, 1)


@pytest.mark.parametrize(
    "value", [True, -4, 0.5, 'q"\n\\é', [], [1, 2], [True], ["a", 0.5], {"k": 1}, np.int32(3), np.float64(0.1)]
)
def test_values_encode_as_mlir_prints_them_and_decode_again(value):
    assert str(ir.Attribute.parse(encode(value), CONTEXT)) == encode(value)
    assert decode(encode(value)) == value


def test_a_value_with_no_attribute_is_refused():
    with pytest.raises(HloVizError, match="a set cannot be an attribute"):
        encode({1})


@pytest.mark.parametrize("name", NUMPY_DTYPES)
@given(shape=st.sampled_from([(), (0, 2), (5,), (2, 3, 4), (3, 50)]), seed=st.integers(0, 999))
def test_random_bits_survive_our_writer_and_mlirs(name, shape, seed):
    dtype = NUMPY_DTYPES[name]
    bits = {"pred": 1, "s2": 2, "u2": 2, "s4": 4, "u4": 4, "f4e2m1fn": 4}.get(name, 8)
    raw = np.random.default_rng(seed).integers(0, 2**bits, int(np.prod(shape)) * dtype.itemsize, np.uint8)
    array = raw.view(dtype).reshape(shape)
    for text in (encode_literal(array), reprinted(encode_literal(array))):
        again = decode_literal(text)
        assert (again.dtype, again.shape, again.tobytes()) == (dtype, shape, array.tobytes())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_floats_are_spelled_digit_for_digit_as_mlir_spells_them(dtype):
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        values = (rng.normal(size=(20, 100)) * 10.0 ** rng.integers(-12, 13, (20, 100))).astype(dtype)
    values[0, :6] = [0.1, 1e-5, -0.0, 1000, np.nan, 0.2]
    for row in values:
        assert encode_literal(row) == reprinted(encode_literal(row))


def test_a_splat_of_any_size_costs_nothing():
    text = "dense<2> : tensor<1000000x1000000xi32>"
    array = decode_literal(text)
    assert array.strides == (0, 0)
    assert not array.flags.writeable
    assert encode_literal(array) == text


def test_constants_without_numbers_have_no_value():
    assert is_elided("dense_resource<__elided__> : tensor<4xf32>")
    assert not is_elided("dense<1> : tensor<i32>")
    assert decode_literal('dense<"a"> : tensor<!tf_type.string>') is None


@pytest.mark.parametrize(
    "text", ["dense<[1, 2]> : tensor<3xi32>", "dense<[x]> : tensor<1xf32>", "dense<1> : tensor<?xi8>"]
)
def test_a_malformed_constant_is_an_error(text):
    with pytest.raises(HloVizError, match="malformed"):
        decode_literal(text)
