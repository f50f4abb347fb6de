import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hlo_viz import jaxlib_api
from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.ir.syntax.hlo_attributes import decode, decode_literal, encode, encode_literal, is_elided, quote
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Tuple

ATTRIBUTES = [
    ("3", 3),
    ("-1", -1),
    ("0.001", 0.001),
    ("true", True),
    ("{}", []),
    ("{1,0}", [1, 0]),
    ("{{0,1},{2,3}}", [[0, 1], [2, 3]]),
    ("{[0:2], [1:9:3]}", [slice(0, 2, 1), slice(1, 9, 3)]),
    ("LT", "LT"),
    ("0_1", "0_1"),
    ("{size=2x2 pad=0_1x0_1}", "{size=2x2 pad=0_1x0_1}"),
    ("{1 2}", "{1 2}"),
]


@pytest.mark.parametrize(("text", "value"), ATTRIBUTES)
def test_attributes_go_both_ways(text, value):
    assert decode(text) == value
    assert type(decode(text)) is type(value)
    assert encode(value) == text


def test_numpy_values_encode_as_their_python_ones():
    assert [encode(np.arange(3)), encode(np.int8(4)), encode(np.True_)] == ["{0,1,2}", "4", "true"]


def test_an_attribute_with_no_spelling_is_refused():
    with pytest.raises(HloVizError, match="cannot be an HLO attribute"):
        encode(object())


def test_strings_have_c_escapes_that_spell_utf8():
    assert decode(r'"a\"b\n\303\251\'"') == "a\"b\né'"


@given(st.text())
def test_any_string_survives_quoting(text):
    assert decode(quote(text)) == text


@pytest.mark.parametrize(
    ("text", "type_", "expected"),
    [
        ("{ { /*i0=0*/ 1, 2 }, { 3, 4 } }", Tensor("s32", (2, 2)), np.int32([[1, 2], [3, 4]])),
        ("{1, false, true, 0}", Tensor("pred", (4,)), np.array([True, False, True, False])),
        ("18446744073709551615", Tensor("u64"), np.uint64(2**64 - 1)),
        ("-1", Tensor("u32"), np.uint32(2**32 - 1)),
        ("{-8, 7}", Tensor("s4", (2,)), np.array([-8, 7], ml_dtypes.int4)),
        ("{-inf, -0, 1e+10}", Tensor("f32", (3,)), np.float32([-np.inf, -0.0, 1e10])),
        ("-nan(0x1)", Tensor("f32"), np.uint32(0xFF800001).view(np.float32)),
        ("{(1, -2), (inf, 0.5)}", Tensor("c64", (2,)), np.complex64([1 - 2j, complex(np.inf, 0.5)])),
        ("f32[2] {1, 2}", Tensor("f32", (2,)), np.float32([1, 2])),
        ("{ {}, {} }", Tensor("f32", (2, 0)), np.zeros((2, 0), np.float32)),
        ("7", Tensor("f32", (3,)), np.float32([7, 0, 0])),
    ],
)
def test_literals_decode_to_their_bits(text, type_, expected):
    value = decode_literal(text, type_)
    assert (value.dtype, value.shape, value.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    assert not value.flags.writeable


def test_a_tuple_literal_is_a_tuple_of_arrays():
    type_ = Tuple((Tensor("f32"), Tuple((Tensor("s32", (2,)),))))
    value = decode_literal("( 1.5, ( {2, 3} ) )", type_)
    assert (value[0].tolist(), value[1][0].tolist()) == (1.5, [2, 3])
    assert encode_literal(value) == "(1.5, ({2, 3}))"


@pytest.mark.parametrize("text", ["{1}", "{1, 2, 3}", "{1, two}"])
def test_a_literal_that_does_not_fit_its_type_is_refused(text):
    with pytest.raises(HloVizError, match=r"not a value of type f32\[2\]"):
        decode_literal(text, Tensor("f32", (2,)))


def test_elision_is_recognised():
    assert is_elided("{...}")
    assert not is_elided("{1.5, .5}")


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "c64", "c128", "s8", "u16", "s64", "u64"])
def test_xla_reads_back_the_bits_that_were_encoded(dtype):
    numpy_dtype = NUMPY_DTYPES[dtype]
    noise = np.random.default_rng(0).bytes(2000 * numpy_dtype.itemsize)
    array = np.frombuffer(noise, numpy_dtype).reshape(4, 500).copy()
    if Tensor(dtype).kind == "float":
        array[0, :6] = [np.nan, -np.nan, np.inf, -0.0, ml_dtypes.finfo(numpy_dtype).max, 0.1]
    if Tensor(dtype).kind == "complex":
        array[np.isnan(array)] = complex(-0.0, np.inf)  # XLA 0.10 confuses the payloads of the two parts.
    text = encode_literal(array)
    printed = hlo.read(jaxlib_api.reprint_hlo(f"HloModule m\nENTRY e {{ c = {dtype}[4,500] constant({text}) }}"))
    for spelling in (text, printed.instr("c").attrs["value"]):
        assert decode_literal(spelling, Tensor.of(array)).tobytes() == array.tobytes()


@pytest.mark.parametrize("dtype", [name for name in NUMPY_DTYPES if name.startswith("f8")])
def test_every_eight_bit_float_survives(dtype):
    array = np.arange(256, dtype=np.uint8).view(NUMPY_DTYPES[dtype])
    decoded = decode_literal(encode_literal(array), Tensor.of(array))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(decoded.astype(np.float32), array.astype(np.float32))
