"""The grammar of titles, whose nouns are the names of ops."""

from __future__ import annotations

from collections.abc import Sequence

_MAX_JOINED = 5


def a(noun: str) -> str:
    """`a dot` or `an add`."""
    return f"{'an' if noun.startswith(('a', 'e', 'i', 'o', 'rsqrt', 'rng', 'xor')) else 'a'} {noun}"


def plural(noun: str) -> str:
    if noun.endswith(("copy", "multiply")):
        return f"{noun[:-1]}ies"
    return f"{noun} ops" if noun.endswith(("s", "x", "h")) or "." in noun else f"{noun}s"


def joined(words: Sequence[str]) -> str:
    """`a, b and c`. A long list ends with `others`, so that a title holds no count."""
    shown = [*words[: _MAX_JOINED - 1], "others"] if len(words) > _MAX_JOINED else words
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
