"""MLIR's spelling of types, to and from ours."""

from __future__ import annotations

import re
from functools import lru_cache

from hlo_viz.errors import HloVizError
from hlo_viz.ir.syntax.mlir_lexis import split
from hlo_viz.ir.types import NUMPY_DTYPES, Opaque, Tensor, Token, Tuple, Type


def _spelling(dtype: str) -> str:
    if dtype[0] in "su":
        return {"s": "i", "u": "ui"}[dtype[0]] + dtype[1:]
    if dtype[0] == "c":
        return f"complex<f{int(dtype[1:]) // 2}>"
    return "i1" if dtype == "pred" else dtype[:2] + dtype[2:].upper() if dtype[0] == "f" else dtype


_SPELLINGS = {dtype: _spelling(dtype) for dtype in NUMPY_DTYPES}
_DTYPES = {spelling: dtype for dtype, spelling in _SPELLINGS.items()}
_TENSOR = re.compile(r"tensor<\s*(\*\s*x|(?:(?:\d{1,19}|\?)\s*x\s*)*+)(.+)>", re.DOTALL)
_OTHER_ELEMENT = re.compile(r"[su]?i\d+|tf32|f80|f128|f\dE\w+|index|(?:complex|vector)<.+>|!.+", re.DOTALL)
_BOUNDS = re.compile(r"#(?:stablehlo|mhlo)\.(?:bounds<|type_extensions<bounds = \[)([\d?, -]*)\]?>")


def read_element(text: str) -> str:
    """HLO's name for an element type, or MLIR's own where HLO has none."""
    if text in _DTYPES:
        return _DTYPES[text]
    if not _OTHER_ELEMENT.fullmatch(text):
        raise HloVizError(f"'{text[:40]}' is not an element type, such as f32, i32 or i1")
    return text


def write_element(dtype: str) -> str:
    return _SPELLINGS.get(dtype, dtype)


@lru_cache(maxsize=4096)
def read_type(text: str) -> Type:
    text = text.strip()
    if text.startswith("tensor<"):
        return _read_tensor(text)
    if text.startswith("tuple<"):
        return Tuple(tuple(read_type(element) for element in split(text[6:-1])))
    return Token() if text in ("!stablehlo.token", "!mhlo.token") else Opaque(text)


def _read_tensor(text: str) -> Tensor:
    match = _TENSOR.fullmatch(text)
    parts = split(match[2]) if match else []
    if not match or len(parts) not in (1, 2):
        raise HloVizError(f"'{text[:60]}' is not a tensor type, such as tensor<2x?xf32>")
    dtype, encoding = read_element(parts[0]), "".join(parts[1:])
    if match[1].startswith("*"):
        return Tensor(dtype, None)
    shape = tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", match[1]))
    if bounded := _BOUNDS.fullmatch(encoding):
        bounds = tuple(int(bound) if bound.isdigit() else None for bound in split(bounded[1]))
        if len(bounds) != len(shape):
            raise HloVizError(f"{text} has {len(shape)} dimensions but {len(bounds)} bounds")
        return Tensor(dtype, shape, bounds)
    return Tensor(dtype, shape, layout=encoding)


@lru_cache(maxsize=4096)
def write_type(type_: Type) -> str:
    if isinstance(type_, Tuple):
        return f"tuple<{', '.join(map(write_type, type_.elements))}>"
    if not isinstance(type_, Tensor):
        return "!stablehlo.token" if isinstance(type_, Token) else type_.text
    sizes = "*x" if type_.shape is None else "".join(f"{_size(size)}x" for size in type_.shape)
    encoding = f"#stablehlo.bounds<{', '.join(map(_size, type_.bounds))}>" if type_.bounds else type_.layout
    return f"tensor<{sizes}{write_element(type_.dtype)}{', ' if encoding else ''}{encoding}>"


def _size(size: int | None) -> str:
    return "?" if size is None else str(size)
