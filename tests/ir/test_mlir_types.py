import pytest

from hlo_viz.errors import HloVizError
from hlo_viz.ir.syntax.mlir_types import read_type, write_type
from hlo_viz.ir.types import Opaque, Tensor, Token, Tuple

QUANTIZED = "!quant.uniform<i8:f32:0, {1.0:-3,2.0}>"


@pytest.mark.parametrize(
    ("text", "type_"),
    [
        ("tensor<i1>", Tensor("pred")),
        ("tensor<0x?xui8>", Tensor("u8", (0, None))),
        ("tensor<*xcomplex<f32>>", Tensor("c64", None)),
        ("tensor<2xf8E4M3FN>", Tensor("f8e4m3fn", (2,))),
        ("tensor<2xindex>", Tensor("index", (2,))),
        ("tensor<?x2xi32, #stablehlo.bounds<5, ?>>", Tensor("s32", (None, 2), (5, None))),
        ("tensor<4xbf16, #x.y<a = [1, 2]>>", Tensor("bf16", (4,), layout="#x.y<a = [1, 2]>")),
        (f"tensor<2x{QUANTIZED}>", Tensor(QUANTIZED, (2,))),
        ("tuple<tuple<>, !stablehlo.token>", Tuple((Tuple(()), Token()))),
        ("none", Opaque("none")),
    ],
)
def test_types_read_and_write(text, type_):
    assert read_type(text) == type_
    assert write_type(type_) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tensor<2xf33>", "not an element type"),
        ("tensor<>", "not a tensor type"),
        ("tensor<?xf32, #stablehlo.bounds<1, 2>>", "1 dimensions but 2 bounds"),
        ("tuple<" * 5000 + ">" * 5000, "limit"),
    ],
    ids=["element", "empty", "bounds", "nesting"],
)
def test_bad_types_are_errors(text, cause):
    with pytest.raises(HloVizError, match=cause):
        read_type(text)
