"""Brings the spellings of 2021 to 2023 up to date, so that everything after reading sees one syntax."""

from __future__ import annotations

import re

import numpy as np

from hlo_viz import ops
from hlo_viz.ir import dialects
from hlo_viz.ir.dialects import Support
from hlo_viz.ir.syntax.mlir_attributes import decode, encode
from hlo_viz.ir.syntax.mlir_lexis import read_entries
from hlo_viz.ops.attributes import ENUMS

OPS = {
    **{prefix + "return": "func.return" for prefix in ("", "std.")},
    **{prefix + "call": "func.call" for prefix in ("", "std.")},
    **{prefix + "constant": "arith.constant" for prefix in ("", "std.")},
    "call_indirect": "func.call_indirect",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}

_ARRAYS = frozenset(
    """base_dilations broadcast_dimensions broadcast_sizes dimensions edge_padding_high edge_padding_low fft_length
    interior_padding known_expanding_dimensions known_nonexpanding_dimensions lhs_dilation limit_indices permutation
    rhs_dilation slice_sizes start_indices strides window_dilations window_dimensions window_reversal
    window_strides""".split()  # noqa: SIM905
)
"""Lists of dimensions that StableHLO and CHLO once held as tensors. MHLO still does."""


def upgrade(op: str, attrs: dict[str, str]) -> None:
    if dialects.support_for(op) < Support.NATIVE:
        return
    dialect, struct = dialects.dialect_of(op), ops.named(op, "mlir").dimension_numbers
    for key, text in attrs.items():
        if key in ENUMS and '"' in text:
            text = re.sub(r'<"(\w+ \w+)">', r"<\1>", text)
            attrs[key] = re.sub(r'"(\w+)"', rf"#{dialect}<{ENUMS[key]} \1>", text)
        elif text.startswith("array<"):
            attrs[key] = re.sub(r"([:,])\s*", r"\1 ", text)
        elif key in _ARRAYS and dialect != "mhlo" and text.startswith("dense<"):
            values = decode(text)
            if isinstance(values, np.ndarray) and values.size <= 64:
                attrs[key] = encode(values.reshape(-1).tolist())
        elif struct and key.endswith("dimension_numbers") and text.startswith("{"):
            fields = {field: np.asarray(decode(value)).tolist() for field, value in read_entries(text[1:-1]).items()}
            listed = ", ".join(f"{field} = {value}" for field, value in fields.items() if value != [])
            attrs[key] = f"#{dialect}.{struct}<{'raw ' if struct == 'conv' else ''}{listed}>"
