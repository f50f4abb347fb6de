"""The functions that an op's attributes name, which are its `bodies`."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence

from hlo_viz.ir.syntax.mlir_lexis import STRING, SYMBOL, identifier, unquote

_SYMBOL = re.compile(rf"{STRING}|({SYMBOL})")
_ONLY_SYMBOLS = re.compile(rf"{SYMBOL}|\[{SYMBOL}(?:,\s*{SYMBOL})*\]")
_FIRST = ("cond", "then_branch")
_TARGET_KEYS = {"func.call": "callee", "stablehlo.composite": "decomposition"}


def _keys(attrs: Mapping[str, str]) -> list[str]:
    return sorted((key for key, text in attrs.items() if "@" in text), key=lambda key: (key not in _FIRST, key))


def callees(attrs: Mapping[str, str], functions: Container[str]) -> tuple[str, ...]:
    named = (unquote(symbol[1:]) for key in _keys(attrs) for symbol in _SYMBOL.findall(attrs[key]) if symbol)
    return tuple(name for name in named if name in functions)


def retarget(op: str, attrs: Mapping[str, str], functions: Sequence[str]) -> dict[str, str]:
    """The attributes, naming `functions`: code that retargets a call changes only its `bodies`."""
    targets = [f"@{identifier(name)}" for name in functions]
    if op in _TARGET_KEYS:
        return {**attrs, _TARGET_KEYS[op]: targets[0]}
    keys = [key for key in _keys(attrs) if _ONLY_SYMBOLS.fullmatch(attrs[key])]
    if sum(len(_SYMBOL.findall(attrs[key])) for key in keys) != len(targets):
        return dict(attrs)
    return {**attrs, **{key: _SYMBOL.sub(lambda _: targets.pop(0), attrs[key]) for key in keys}}
