"""Names in MLIR: unique, valid ones for instructions and regions, and those of the functions that an op calls."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence
from functools import cache

from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.syntax.mlir_lexis import STRING, SYMBOL, identifier, unquote

_VALID = re.compile(r"\d+|[A-Za-z_$.\-][\w$.\-]*", re.ASCII)
_ROLES = {"while": ("cond", "body"), "whileregion": ("cond", "body"), "if": ("then", "else")}
_SYMBOL = re.compile(rf"{STRING}|({SYMBOL})")
_ONLY_SYMBOLS = re.compile(rf"{SYMBOL}|\[{SYMBOL}(?:,\s*{SYMBOL})*\]")
_FIRST = ("cond", "then_branch")
_TARGET_KEYS = {"func.call": "callee", "stablehlo.composite": "decomposition"}


class MlirNames(NameSupply):
    def claim(self, wanted: str, op: str = "value") -> str:
        """Takes `wanted`, or a numbered form of it.

        If it is empty, or a number that is taken, the op's name is used.
        """
        is_useless = not wanted or (wanted.isdigit() and not self.is_free(wanted))
        return self.numbered(stem_of(op)) if is_useless else self.fresh(wanted)


@cache
def stem_of(op: str) -> str:
    return "arg" if op == "argument" else as_value_name(op.rpartition(".")[2]).lstrip("0123456789") or "op"


def region_name(owner: str, op: str, index: int) -> str:
    """`while.1.cond`, `reduce.3.body`, `case.1.branch2`."""
    stem = stem_of(op).lower()
    roles = () if stem == "case" else _ROLES.get(stem, ("body",))
    return f"{owner}.{roles[index] if index < len(roles) else f'branch{index}' if stem == 'case' else f'body{index}'}"


def as_value_name(text: str) -> str:
    """`params['w'][0]` as `params.w.0`."""
    if _VALID.fullmatch(text):
        return text
    name = ".".join(re.findall(r"\w+", text, re.ASCII))
    return name if _VALID.fullmatch(name) else f"_{name}"


def _keys(attrs: Mapping[str, str]) -> list[str]:
    return sorted((key for key, text in attrs.items() if "@" in text), key=lambda key: (key not in _FIRST, key))


def callees(attrs: Mapping[str, str], functions: Container[str]) -> tuple[str, ...]:
    named = (unquote(symbol[1:]) for key in _keys(attrs) for symbol in _SYMBOL.findall(attrs[key]) if symbol)
    return tuple(name for name in named if name in functions)


def retarget(op: str, attrs: Mapping[str, str], functions: Sequence[str]) -> dict[str, str]:
    """Rewrites the attributes so that they name `functions`. Code that retargets a call changes only its `bodies`."""
    targets = [f"@{identifier(name)}" for name in functions]
    if op in _TARGET_KEYS:
        return {**attrs, _TARGET_KEYS[op]: targets[0]}
    keys = [key for key in _keys(attrs) if _ONLY_SYMBOLS.fullmatch(attrs[key])]
    if sum(len(_SYMBOL.findall(attrs[key])) for key in keys) != len(targets):
        return dict(attrs)
    return {**attrs, **{key: _SYMBOL.sub(lambda _: targets.pop(0), attrs[key]) for key in keys}}
