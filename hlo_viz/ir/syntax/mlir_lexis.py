"""The smallest pieces of MLIR's text: strings, symbols, brackets and comma-separated lists."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from hlo_viz.errors import HloVizError

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
BARE_ID = r"[A-Za-z_][\w$.]*"
SYMBOL = rf"@(?:[\w$.\-]+|{STRING})"

MAX_BRACKETS = 128
"""How deep brackets may nest in one type or attribute. The parsers that follow them, ours and MLIR's, recurse."""

# Arrows, comparisons, strings and whole literals are matched so that what is inside them does not count.
_PIECE = re.compile(rf'dense<(?:{STRING}|[^<>"]*+)>|{STRING}|->|[<>]= |[(\[{{<)\]}}>,\n]')
_CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ENTRY = re.compile(rf"({STRING}|[\w$.\-]+)\s*(?:=\s*(.+))?", re.DOTALL)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_UNPRINTABLE = re.compile(rb"[^ !#-\[\]-~]")
_NAMED_ESCAPES = {b"n": b"\n", b"t": b"\t"}


class UnclosedBracket(HloVizError):
    """The text ends inside a pair of brackets."""


def item_end(text: str, start: int, stops: str = ",") -> int:
    """Finds the end of the item at `start`: the first of `stops`, or closing bracket, outside its own brackets."""
    expected: list[str] = []
    for match in _PIECE.finditer(text, start):
        piece = match[0]
        if piece in _CLOSER:
            expected.append(_CLOSER[piece])
            if len(expected) > MAX_BRACKETS:
                raise HloVizError(f"brackets nest more than {MAX_BRACKETS} deep, which is the limit")
        elif len(piece) > 1:
            continue
        elif piece in ")]}>":
            if not expected:
                return match.start()
            if piece != expected[-1]:
                raise HloVizError(f"expected '{expected[-1]}' but found '{piece}'")
            expected.pop()
        elif not expected and piece in stops:
            return match.start()
    if expected:
        raise UnclosedBracket(f"a closing '{expected[-1]}' is missing")
    return len(text)


def split(text: str) -> list[str]:
    """The items of a comma-separated list, without the brackets around it."""
    items, start = [], 0
    while start < len(text):
        end = item_end(text, start)
        if item := text[start:end].strip():
            items.append(item)
        start = end + 1
    return items


def read_entries(text: str) -> dict[str, str]:
    """The text of each value in `a = 1, b`. An entry with no value holds `unit`."""
    entries = {}
    for item in split(text):
        match = _ENTRY.fullmatch(item)
        if not match:
            raise HloVizError(f"expected 'name = value' but found '{item[:40]}'")
        entries[unquote(match[1])] = match[2] or "unit"
    return entries


def write_entries(entries: Mapping[str, str]) -> str:
    return ", ".join(
        identifier(key) if text == "unit" else f"{identifier(key)} = {text}" for key, text in entries.items()
    )


def quote(value: str | bytes) -> str:
    data = value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    escaped = _UNPRINTABLE.sub(lambda match: b"\\\\" if match[0] == b"\\" else b"\\%02X" % match[0][0], data)
    return f'"{escaped.decode()}"'


def unquote_bytes(text: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _NAMED_ESCAPES.get(code, code)

    return _ESCAPE.sub(unescape, text[1:-1].encode(errors="replace"))


def unquote(text: str) -> str:
    """What a string literal or a bare identifier says."""
    if not text.startswith('"'):
        return text
    return unquote_bytes(text).decode(errors="replace") if "\\" in text else text[1:-1]


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """A name as a dictionary key or after an @: bare if MLIR allows that, else quoted."""
    return name if re.fullmatch(BARE_ID, name, re.ASCII) else quote(name)
