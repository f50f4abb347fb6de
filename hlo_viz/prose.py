"""Numbers, counts and lists, as sentences and pictures write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

_EXPONENT = re.compile(r"e\+?(-?)0*(?=\d)")


def number(value: Any, digits: int = 3) -> str:
    """One element, with `digits` significant digits. It has more if it would otherwise read as a whole number."""
    item = np.asarray(value).item()
    if isinstance(item, int):
        return str(item).lower()
    if isinstance(item, complex):
        return f"{item:.{digits}g}"
    if item.is_integer() and abs(item) < 1e6:
        return f"{item:.0f}"
    least = max(digits, len(f"{abs(item):.0f}")) if 1 <= abs(item) < 1e6 else digits
    texts = (f"{item:.{each}g}" for each in range(least, 18))
    text = next((text for text in texts if not text.lstrip("-").isdecimal()), f"{item:.{digits}g}")
    return _EXPONENT.sub(r"e\1", text)


def exact(value: Any) -> str:
    """One element, with the fewest digits that tell it from its neighbours in its own type."""
    return "NaN" if value != value and not np.iscomplexobj(value) else str(value).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    """`1 op`, `1,204 ops` or `2 passes`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(items: Iterable[object], most: int = 4) -> str:
    """The first few items, and how many more there are."""
    words = list(map(str, items))
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
