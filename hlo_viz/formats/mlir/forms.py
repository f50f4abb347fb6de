"""The custom assembly forms that are `op operands, keyword = value {attributes} : types`, for reading and writing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

JAXLIB_DIALECTS = frozenset({"arith", "builtin", "cf", "chlo", "func", "mhlo", "sdy", "shape", "stablehlo", "tensor"})
"""The dialects of programs for XLA. jaxlib knows their forms, and which of their attributes are properties."""


@dataclass(frozen=True)
class Clause:
    """`keyword = value` stands for an attribute. `kind` says how the value is spelled; any other is an enum's name."""

    keyword: str
    attribute: str
    kind: str = "integers"
    optional: bool = False


@dataclass(frozen=True)
class Form:
    types: Literal["same", "function", "result", "arrow", "operands"]
    """After the colon: one type if all are the same; `(a, b) -> c`; only the result's; `a, b -> c`; the operands'."""
    clauses: tuple[Clause, ...] = ()


def _each(dialect: str, ops: str, form: Form) -> dict[str, Form]:
    return {f"{dialect}.{op}": form for op in ops.split()}


def _function(*clauses: Clause) -> Form:
    return Form("function", clauses)


_ELEMENTWISE = """abs add and atan2 cbrt ceil clamp convert cosine count_leading_zeros divide exponential
    exponential_minus_one floor imag log log_plus_one logistic maximum minimum multiply negate not or popcnt power real
    remainder round_nearest_afz round_nearest_even rsqrt shift_left shift_right_arithmetic shift_right_logical sign sine
    sqrt subtract tan tanh xor"""
_RESHAPING = "bitcast_convert dynamic_reshape dynamic_update_slice is_finite real_dynamic_slice reshape"
_CHLO_UNARY = """acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf is_neg_inf
    is_pos_inf lgamma next_after polygamma sinh square tan zeta"""
_CHLO_BROADCASTING = """add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power
    remainder select shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"""

FORMS: dict[str, Form] = {
    **_each("stablehlo", _ELEMENTWISE + " after_all uniform_dequantize uniform_quantize", Form("same")),
    **_each("stablehlo", _RESHAPING + " dynamic_pad", Form("function")),
    **_each("stablehlo", "create_token partition_id replica_id", Form("result")),
    **_each("mhlo", _ELEMENTWISE, Form("same")),
    **_each("mhlo", _RESHAPING, Form("function")),
    **_each("chlo", _CHLO_UNARY, Form("arrow")),
    **{f"chlo.broadcast_{op}": Form("function") for op in _CHLO_BROADCASTING.split()},
    **dict.fromkeys(("func.return", "stablehlo.return", "mhlo.return", "sdy.return"), Form("operands")),
    "shape.shape_of": Form("arrow"),
    "stablehlo.broadcast": _function(Clause("sizes", "broadcast_sizes")),
    "stablehlo.broadcast_in_dim": _function(Clause("dims", "broadcast_dimensions")),
    "stablehlo.cholesky": Form("same", (Clause("lower", "lower", "verbatim", optional=True),)),
    "stablehlo.concatenate": _function(Clause("dim", "dimension", "integer")),
    "stablehlo.dot": _function(Clause("precision", "precision_config", "precisions", optional=True)),
    "stablehlo.dynamic_broadcast_in_dim": _function(Clause("dims", "broadcast_dimensions")),
    "stablehlo.dynamic_iota": _function(Clause("dim", "iota_dimension", "integer")),
    "stablehlo.dynamic_slice": _function(Clause("sizes", "slice_sizes")),
    "stablehlo.einsum": _function(Clause("config", "einsum_config", "verbatim")),
    "stablehlo.fft": _function(Clause("type", "fft_type", "fft_type"), Clause("length", "fft_length")),
    "stablehlo.get_dimension_size": _function(Clause("dim", "dimension", "integer")),
    "stablehlo.iota": Form("result", (Clause("dim", "iota_dimension", "integer"),)),
    "stablehlo.pad": _function(
        Clause("low", "edge_padding_low"), Clause("high", "edge_padding_high"), Clause("interior", "interior_padding")
    ),
    "stablehlo.reverse": Form("same", (Clause("dims", "dimensions"),)),
    "stablehlo.rng": _function(Clause("distribution", "rng_distribution", "rng_distribution")),
    "stablehlo.rng_bit_generator": _function(Clause("algorithm", "rng_algorithm", "rng_algorithm")),
    "stablehlo.set_dimension_size": _function(Clause("dim", "dimension", "integer")),
    "stablehlo.transpose": _function(Clause("dims", "permutation")),
}

WINDOW = (
    Clause("stride", "window_strides"),
    Clause("pad", "padding", "pairs"),
    Clause("lhs_dilate", "lhs_dilation"),
    Clause("rhs_dilate", "rhs_dilation"),
    Clause("reverse", "window_reversal", "booleans"),
)
"""What a convolution's `window = {…}` may hold."""
