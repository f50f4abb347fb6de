"""The typed attributes of XLA's ops. Each reads the same from HLO and from MLIR, which name and spell it differently.

An attribute whose text is not of its type raises IllTyped.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from hlo_viz.errors import IllTyped
from hlo_viz.ir import literals
from hlo_viz.ir.program import Instr, Syntax
from hlo_viz.ir.syntax import mlir_attributes


@dataclass(frozen=True)
class Attribute:
    name: str
    """Its name in MLIR."""
    hlo_name: str = ""
    """Its name in HLO, if that is different."""
    _: KW_ONLY
    label: str | None = None
    """What a card writes before its value. It is None if cards do not show the attribute."""
    keyword: str = ""
    """What stands for it in the op's custom MLIR syntax, as `dims` does in `dims = [1, 0]`."""
    optional: bool = False
    """Whether that syntax may leave it out."""
    kind: str = "verbatim"
    """How that syntax spells its value. Any kind that the MLIR reader does not list is the name of an enum."""

    def key(self, syntax: Syntax) -> str:
        return self.hlo_name or self.name if syntax == "hlo" else self.name

    def of(self, instr: Instr) -> Any:
        """Its value in an instruction, or None."""
        return literals.attribute(instr, self.key(instr.syntax))

    def written(self, syntax: Syntax, value: Any) -> dict[str, str]:
        """The entry of `Instr.attrs` that holds the value."""
        return {self.key(syntax): literals.CODECS[syntax].encode(value)}


@dataclass(frozen=True, kw_only=True)
class Integers(Attribute):
    kind: str = "integers"

    def of(self, instr: Instr) -> list[int]:
        """Reads the integers. An attribute that is absent reads as an empty list."""
        return integers(instr, self.key(instr.syntax))


@dataclass(frozen=True, kw_only=True)
class Integer(Attribute):
    """An attribute that holds one integer. HLO writes some of these as a list of one."""

    kind: str = "integer"

    def of(self, instr: Instr, default: int | None = None) -> int:
        found = integers(instr, self.key(instr.syntax)) or ([] if default is None else [default])
        if len(found) != 1:
            raise IllTyped(f"it needs one integer as the attribute {self.key(instr.syntax)}=")
        return found[0]


BROADCAST_DIMENSIONS = Integers("broadcast_dimensions", "dimensions", label="dims ", keyword="dims")
BROADCAST_SIZES = Integers("broadcast_sizes", keyword="sizes")
CALL_TARGET = Attribute("call_target_name", "custom_call_target", label="")
COMPARE_TYPE = Attribute("compare_type", "type", kind="comparison_type")
DIMENSION = Integer("dimension", "dimensions", label="dim ", keyword="dim")
DIMENSIONS = Integers("dimensions", label="dims ", keyword="dims")
DIRECTION = Attribute("comparison_direction", "direction", label="", kind="comparison_direction")
FFT_TYPE = Attribute("fft_type", keyword="type", kind="fft_type")
GATHER_SIZES = Integers("slice_sizes")
INDEX = Integer("index", label="#")
IOTA_DIMENSION = Integer("iota_dimension", label="dim ", keyword="dim")
K = Integer("k", label="k ", keyword="k")
PADDING = tuple(
    Integers(name, keyword=keyword)
    for name, keyword in (("edge_padding_low", "low"), ("edge_padding_high", "high"), ("interior_padding", "interior"))
)
PERMUTATION = Integers("permutation", "dimensions", label="perm ", keyword="dims")
PRECISION = Attribute("precision_config", "operand_precision", keyword="precision", optional=True, kind="precisions")
RNG_ALGORITHM = Attribute("rng_algorithm", "algorithm", keyword="algorithm", kind="rng_algorithm")
RNG_DISTRIBUTION = Attribute("rng_distribution", "distribution", keyword="distribution", kind="rng_distribution")
SLICE = (Integers("start_indices", "slice", label=""), Integers("limit_indices"), Integers("strides"))
SLICE_SIZES = Integers("slice_sizes", "dynamic_slice_sizes", keyword="sizes")
CONVOLUTION_WINDOW = (
    Integers("window_strides", keyword="stride"),
    Attribute("padding", keyword="pad", kind="pairs"),
    Integers("lhs_dilation", keyword="lhs_dilate"),
    Integers("rhs_dilation", keyword="rhs_dilate"),
    Attribute("window_reversal", keyword="reverse", kind="booleans"),
)

ENUMS = {
    **{each.name: each.kind for each in (COMPARE_TYPE, DIRECTION, FFT_TYPE, RNG_ALGORITHM, RNG_DISTRIBUTION)},
    "precision_config": "precision",
    "transpose_a": "transpose",
}
"""For each MLIR attribute that holds an enum, the enum's name."""

LABELS = {
    "direction": "", "comparison_direction": "", "number": "#", "index": "#", "permutation": "perm ",
    "dimensions": "dims ", "broadcast_dimensions": "dims ", "dimension": "dim ", "axis": "axis ", "padding": "",
    "alpha": "α ", "fused_activation_function": "", "num_splits": "parts ", "k": "k ", "window": "",
    "window_dimensions": "window ", "replica_groups": "groups ", "sharding": "", "mhlo.sharding": "",
    "sdy.sharding": "",
}  # fmt: skip
"""The attributes that the card of any op shows, after those that its row labels."""

# For each field of a WindowDimension but the padding: its name in HLO's window, its names in MLIR, and its default.
_WINDOW_FIELDS = (
    ("size", ("window_dimensions",), 1),
    ("stride", ("window_strides",), 1),
    ("lhs_dilate", ("lhs_dilation", "base_dilations"), 1),
    ("rhs_dilate", ("rhs_dilation", "window_dilations"), 1),
    ("rhs_reversal", ("window_reversal",), 0),
)


class WindowDimension(NamedTuple):
    """The window of a convolution or of a windowed reduction, along one dimension."""

    size: int
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    dilation: int = 1
    is_reversed: int = 0


class DotDimensions(NamedTuple):
    """The dimensions of one operand of a dot."""

    batch: list[int]
    contracting: list[int]
    free: list[int]


def integers(instr: Instr, *keys: str) -> list[int]:
    """The first of these attributes that the op has, as a flat list. It is empty if the op has none of them."""
    key = next((key for key in keys if key in instr.attrs), None)
    return [] if key is None else _as_integers(literals.attribute(instr, key), key)


def call_target(instr: Instr) -> str:
    """What a custom call calls. It is empty for any other op."""
    return instr.attrs.get(CALL_TARGET.key(instr.syntax), "").strip('"')


def slices(instr: Instr) -> list[slice]:
    """What a slice keeps of each dimension."""
    if instr.syntax == "mlir":
        return [slice(*bounds) for bounds in _rows(*(each.of(instr) for each in SLICE))]
    found = literals.attribute(instr, "slice", [])
    if not isinstance(found, list) or not all(isinstance(each, slice) for each in found):
        raise IllTyped("slice must read like {[0:2], [1:5:2]}")
    return found


def with_slices(instr: Instr, kept: list[slice]) -> Instr:
    """Returns a copy of a slice op with other limits."""
    if instr.syntax == "hlo":
        return instr._replace(attrs={**instr.attrs, **SLICE[0].written("hlo", kept)})
    return instr._replace(attrs={**instr.attrs, **SLICE[1].written("mlir", [each.stop for each in kept])})


def padding(instr: Instr) -> list[tuple[int, ...]]:
    """A pad's low, high and interior padding of each dimension."""
    if instr.syntax == "mlir":
        return _rows(*(each.of(instr) for each in PADDING))
    found = re.findall(r"(-?\d+)_(-?\d+)_?(\d*)", instr.attrs.get("padding", ""))
    return [tuple(int(word or 0) for word in words) for words in found]


def window(instr: Instr, rank: int) -> list[WindowDimension]:
    """Reads each dimension of a window. MLIR omits a convolution's sizes, which are its kernel's, so they read as 1."""
    if instr.syntax == "hlo":
        written = dict(re.findall(r"(\w+)=([^\s}]+)", instr.attrs.get("window", "")))
        numbers = {key: [int(word) for word in re.findall(r"-?\d+", text)] for key, text in written.items()}
        columns, edges = [numbers.get(key) for key, _, _ in _WINDOW_FIELDS], numbers.get("pad")
    else:
        columns, edges = [integers(instr, *keys) for _, keys, _ in _WINDOW_FIELDS], integers(instr, "padding")
    size, stride, *others = (column or [default] * rank for column, (_, _, default) in zip(columns, _WINDOW_FIELDS))
    edges = edges or [0] * (2 * rank)
    return [WindowDimension(*fields) for fields in _rows(size, stride, edges[::2], edges[1::2], *others)]


def dimension_numbers(instr: Instr) -> Mapping[str, Any]:
    """The fields of a gather's, a scatter's or a dot's dimension numbers. HLO makes each an attribute of its own."""
    if instr.syntax == "hlo":
        return {key: literals.attribute(instr, key) for key in instr.attrs if "_dim" in key or key.endswith("_map")}
    key = next((key for key in instr.attrs if key.endswith("dimension_numbers")), "dimension_numbers")
    numbers = literals.attribute(instr, key)
    if not isinstance(numbers, dict):
        raise IllTyped(f"it needs the attribute {key}=, with a field for each kind of dimension")
    return numbers


def dot_dimensions(instr: Instr, lhs_rank: int, rhs_rank: int) -> list[DotDimensions]:
    """The dimensions of a dot's left operand, and then those of its right one."""
    sides = []
    for side, rank in (("lhs", lhs_rank), ("rhs", rhs_rank)):
        if instr.op.endswith(".dot"):  # `stablehlo.dot` multiplies vectors and matrices, and has no such attribute.
            batch, contracting = [], [rank - 1 if side == "lhs" else 0]
        else:
            numbers, is_hlo = dimension_numbers(instr), instr.syntax == "hlo"
            roles = ("batch_dims", "contracting_dims") if is_hlo else ("batching_dimensions", "contracting_dimensions")
            batch, contracting = (_as_integers(numbers.get(f"{side}_{role}", []), f"{side}_{role}") for role in roles)
        sides.append(DotDimensions(batch, contracting, [a for a in range(rank) if a not in (*batch, *contracting)]))
    return sides


def convolution_dimensions(instr: Instr) -> list[list[int]]:
    """The dimensions of a convolution's input, kernel and output.

    Each list has the batch dimension (for the kernel, the input features), the spatial ones, and then the features.
    """
    if instr.syntax == "hlo":
        labels = [f"[{','.join(part)}]" for part in re.split("_|->", instr.attrs.get("dim_labels", ""))]
        numbers = mlir_attributes.decode(f"#stablehlo.conv<{'x'.join(labels[:-1])}->{labels[-1]}>")
    else:
        numbers = literals.attribute(instr, "dimension_numbers")
    roles = (("input", "batch", ""), ("kernel", "input_feature", "output_"), ("output", "batch", ""))
    if not isinstance(numbers, dict):
        example = "dim_labels=b0f_0io->b0f" if instr.syntax == "hlo" else "dimension_numbers=#stablehlo.conv<…>"
        raise IllTyped(f"it needs to be told what each dimension is for, as in {example}")
    return [
        [
            numbers.get(f"{of}_{first}_dimension", 0),
            *numbers.get(f"{of}_spatial_dimensions", []),
            numbers.get(f"{of}_{last}feature_dimension", 0),
        ]
        for of, first, last in roles
    ]


def _as_integers(value: Any, key: str) -> list[int]:
    items = value.reshape(-1).tolist() if isinstance(value, np.ndarray) else value if type(value) is list else [value]
    flat = [each for item in items for each in (item if type(item) is list else [item])]
    if not all(isinstance(each, int) for each in flat):
        raise IllTyped(f"{key} must be integers")
    return list(map(int, flat))


def _rows(*columns: list[int]) -> list[tuple[int, ...]]:
    if len(set(map(len, columns))) > 1:
        raise IllTyped("its attributes need one entry for each axis")
    return list(zip(*columns))
