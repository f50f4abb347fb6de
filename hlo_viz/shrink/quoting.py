"""Writes text and arrays as Python source, escaped so that nothing in them can end a string or a comment."""

from __future__ import annotations

import base64
import re
import textwrap
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

WIDTH = 100

_MOST_SPELLED_OUT = 64
_NOT_FINITE = re.compile(r"\b(nan|inf)\b")


def without_home(text: str) -> str:
    home = str(Path.home()).rstrip("/\\")
    return re.sub(re.escape(home) + r"(?![\w-])", "~", text) if home else text


def block(text: str) -> str:
    """A triple-quoted string of exactly this text, with its lines kept."""
    escaped = re.sub(r'\\|"(?=""|"?\Z)', r"\\\g<0>", text)
    return '"""' + "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in escaped) + '"""'


def dictionary(entries: Mapping[str, Any]) -> str:
    """A dict display with one entry per line. A long list of names is wrapped after its commas."""
    lines = []
    for key, value in entries.items():
        parts = textwrap.wrap(value.replace(",", ", "), WIDTH - 12, break_on_hyphens=False) if _is_list(value) else []
        if len(parts) > 1:
            wrapped = "".join(f"        {part.replace(', ', ',')!r}\n" for part in parts)
            lines.append(f"    {key!r}: (\n{wrapped}    ),\n")
        else:
            lines.append(f"    {key!r}: {literal(value) if isinstance(value, float) else repr(value)},\n")
    return "{\n" + "".join(lines) + "}" if lines else "{}"


def literal(value: Any) -> str:
    """Source text for a number, or for nested lists of numbers."""
    return _NOT_FINITE.sub(r"np.\1", repr(value))


def array(value: np.ndarray) -> str:
    """An expression for exactly these bits: a list of numbers where that is short and loses nothing."""
    dtype = value.dtype.name
    with np.errstate(all="ignore"):
        is_plain = value.dtype.kind != "c" or np.isfinite(value).all()
        if 0 < value.size <= _MOST_SPELLED_OUT and is_plain:
            # The shortest digits that give the same float32 are easier to read than those of its double.
            short = value.astype(str).astype(float) if dtype == "float32" else value
            items = np.where(short == short, short, np.nan).tolist() if value.dtype.kind == "f" else short.tolist()
            if np.array(items, dtype).tobytes() == value.tobytes():
                return f"np.array({literal(items)}, {dtype!r})"
    packed = base64.encodebytes(zlib.compress(value.tobytes())).decode()
    return f'unpack({dtype!r}, {value.shape}, """\n{packed}""")'


def _is_list(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w,.-]+", value))
