"""Brings the spellings of 2021 to 2023 up to date, so that everything after reading sees one syntax."""

from __future__ import annotations

import re

import numpy as np

from hlo_viz.ir.syntax.mlir_attributes import decode, encode
from hlo_viz.ir.syntax.mlir_lexis import read_entries

OPS = {
    **{prefix + "return": "func.return" for prefix in ("", "std.")},
    **{prefix + "call": "func.call" for prefix in ("", "std.")},
    **{prefix + "constant": "arith.constant" for prefix in ("", "std.")},
    "call_indirect": "func.call_indirect",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}

_ENUMS = {
    "compare_type": "comparison_type",
    "comparison_direction": "comparison_direction",
    "fft_type": "fft_type",
    "precision_config": "precision",
    "rng_distribution": "rng_distribution",
    "transpose_a": "transpose",
}
_STRUCTS = {
    ("dot_general", "dot_dimension_numbers"): "dot",
    ("gather", "dimension_numbers"): "gather",
    ("dynamic_gather", "dimension_numbers"): "gather",
    ("scatter", "scatter_dimension_numbers"): "scatter",
    ("convolution", "dimension_numbers"): "conv",
}
_ARRAYS = frozenset(
    """base_dilations broadcast_dimensions broadcast_sizes dimensions edge_padding_high edge_padding_low fft_length
    interior_padding known_expanding_dimensions known_nonexpanding_dimensions lhs_dilation limit_indices permutation
    rhs_dilation slice_sizes start_indices strides window_dilations window_dimensions window_reversal
    window_strides""".split()  # noqa: SIM905
)
"""Lists of dimensions that StableHLO and CHLO once held as tensors. MHLO still does."""


def upgrade(op: str, attrs: dict[str, str]) -> None:
    dialect, _, name = op.partition(".")
    if dialect not in ("stablehlo", "mhlo", "chlo"):
        return
    for key, text in attrs.items():
        if key in _ENUMS and '"' in text:
            text = re.sub(r'<"(\w+ \w+)">', r"<\1>", text)
            attrs[key] = re.sub(r'"(\w+)"', rf"#{dialect}<{_ENUMS[key]} \1>", text)
        elif text.startswith("array<"):
            attrs[key] = re.sub(r"([:,])\s*", r"\1 ", text)
        elif key in _ARRAYS and dialect != "mhlo" and text.startswith("dense<"):
            values = decode(text)
            if isinstance(values, np.ndarray) and values.size <= 64:
                attrs[key] = encode(values.reshape(-1).tolist())
        elif (name, key) in _STRUCTS and text.startswith("{"):
            fields = {field: np.asarray(decode(value)).tolist() for field, value in read_entries(text[1:-1]).items()}
            struct = _STRUCTS[name, key]
            listed = ", ".join(f"{field} = {value}" for field, value in fields.items() if value != [])
            attrs[key] = f"#{dialect}.{struct}<{'raw ' if struct == 'conv' else ''}{listed}>"
