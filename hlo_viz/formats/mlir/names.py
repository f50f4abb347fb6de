"""Names for instructions and regions that are unique in a module, and that MLIR accepts after a %."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

_VALID = re.compile(r"\d+|[A-Za-z_$.\-][\w$.\-]*", re.ASCII)
_ROLES = {"while": ("cond", "body"), "whileregion": ("cond", "body"), "if": ("then", "else")}


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        """`stem.1`, `stem.2` and so on."""
        count = self._counts.get(stem, 0) + 1
        while (name := f"{stem}.{count}") in self._taken:
            count += 1
        self._counts[stem] = count
        self._taken.add(name)
        return name

    def claim(self, wanted: str, op: str = "value") -> str:
        """`wanted` if it is free. A number that is taken says nothing, so the op's name replaces it."""
        if wanted and wanted not in self._taken:
            self._taken.add(wanted)
            return wanted
        return self.fresh(stem_of(op) if not wanted or wanted.isdigit() else wanted)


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
