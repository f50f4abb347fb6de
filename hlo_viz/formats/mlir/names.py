"""Names for instructions and regions that are unique in a module, and that MLIR accepts after a %."""

from __future__ import annotations

import re
from functools import cache

from hlo_viz.ir.names import NameSupply

_VALID = re.compile(r"\d+|[A-Za-z_$.\-][\w$.\-]*", re.ASCII)
_ROLES = {"while": ("cond", "body"), "whileregion": ("cond", "body"), "if": ("then", "else")}


class MlirNames(NameSupply):
    def claim(self, wanted: str, op: str = "value") -> str:
        """`wanted` if it is free. If it is only a number and is taken, the name is made from the op's instead."""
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
