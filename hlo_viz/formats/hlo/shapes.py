"""HLO's notation for types, layouts included."""

from __future__ import annotations

import re
from functools import lru_cache

from hlo_viz.formats import limits
from hlo_viz.formats.hlo.grammar import ARRAY_TYPE, GAP, Malformed
from hlo_viz.ir.types import Opaque, Tensor, Token, Tuple, Type

UNKNOWN = Opaque("opaque[]")

_TOKEN = re.compile(rf"{GAP}({ARRAY_TYPE}|b?\(|\)|,)", re.DOTALL)
_DIMENSION = re.compile(r"\s*(?:(<=)?\s*(\d{1,19})|\?)\s*")
# Wider than today's list, so that a newer XLA's types still open, and narrow enough to catch `float32` or `i32`.
_ELEMENT = re.compile(r"pred|[suc]\d+|b?f\d+(?:e\d+m\d+\w*)?")
_WITHOUT_ELEMENTS: dict[str, Type] = {"token": Token(), "opaque": UNKNOWN}


@lru_cache(maxsize=2**14)
def read_type(text: str) -> Type:
    open_tuples: list[list[Type]] = [[]]
    openings: list[re.Match[str]] = []
    position = 0
    while match := _TOKEN.match(text, position):
        token, position = match[1], match.end()
        if token.endswith("("):
            limits.check_nesting(len(open_tuples), "a tuple type")
            open_tuples.append([])
            openings.append(match)
        elif token == ")" and openings:
            elements, opening = open_tuples.pop(), openings.pop()
            is_buffer = opening[1] == "b("
            open_tuples[-1].append(Opaque(text[opening.start(1) : position]) if is_buffer else Tuple(tuple(elements)))
        elif token == ")":
            raise Malformed(f"the type `{text[:80]}` has a `)` too many")
        elif token != ",":
            open_tuples[-1].append(_read_array(token))
    if position < len(text) or openings or len(open_tuples[0]) != 1:
        raise Malformed(f"`{text[:80]}` is not a type; types look like `f32[2,3]` or `(f32[], s32[4])`")
    return open_tuples[0][0]


@lru_cache(maxsize=2**14)
def _read_array(text: str) -> Type:
    dtype, _, rest = text.partition("[")
    sizes, _, layout = rest.partition("]")
    if dtype in _WITHOUT_ELEMENTS:
        return _WITHOUT_ELEMENTS[dtype]
    if not _ELEMENT.fullmatch(dtype):
        raise Malformed(f"`{dtype[:40]}` is not an element type; HLO's look like f32, bf16, s32, u8, c64 and pred")
    shape, bounds = [], []
    for size in sizes.split(",") if sizes.strip() else ():
        match = _DIMENSION.fullmatch(size)
        if not match:
            raise Malformed(f"`{size.strip()[:40]}` in `{text[:80]}` is not a size; write a number, `<=N` or `?`")
        shape.append(int(match[2]) if match[2] and not match[1] else None)
        bounds.append(int(match[2]) if match[1] else None)
    return Tensor(dtype, tuple(shape), tuple(bounds) if "<=" in sizes else (), layout.strip())


def write_type(type_: Type) -> str:
    if isinstance(type_, Tensor):
        return f"{type_}{type_.layout}"
    if isinstance(type_, Tuple):
        return f"({', '.join(map(write_type, type_.elements))})"
    return str(type_)
