"""The attributes through which an instruction names the computations that it calls."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hlo_viz import ops
from hlo_viz.formats.hlo.grammar import Shorthand
from hlo_viz.ir.program import Instr

_NAMES = re.compile(r"[\w.-]+")

# In the order of Instr.bodies.
_KEYS = (
    "condition", "body", "true_computation", "false_computation", "branch_computations", "select", "scatter",
    "to_apply", "calls", "called_computations",
)  # fmt: skip
_KEY_SET = frozenset(_KEYS)
_LISTS = ("branch_computations", "called_computations")
_ON_PREDICATE = ("true_computation", "false_computation")


def take_callees(op: str, attrs: dict[str, str]) -> tuple[str, ...]:
    """Returns the computations that `attrs` name. Their attributes are removed if the writer can restore them."""
    if _KEY_SET.isdisjoint(attrs):
        return ()
    keys = tuple(key for key in _KEYS if key in attrs)
    if any("=" in attrs[key] for key in keys):
        raise Shorthand("a computation is written inside the instruction that calls it; give it a name of its own")
    callees = tuple(name for key in keys for name in _NAMES.findall(attrs[key]))
    if callees and (keys == ops.named(op, "hlo").body_keys or (op == "conditional" and keys == _ON_PREDICATE)):
        for key in keys:
            del attrs[key]
    return callees


def callee_attrs(instr: Instr, *, on_predicate: bool = False) -> Mapping[str, str]:
    """The attributes that name `instr.bodies`. `on_predicate` marks a conditional that branches on a `pred`."""
    keys = tuple(key for key in _KEYS if key in instr.attrs) or (_ON_PREDICATE if on_predicate else ())
    names = [f"%{body}" for body in instr.bodies]
    return {
        key: f"{{{', '.join(names[index:])}}}" if key in _LISTS else names[index]
        for index, key in enumerate((keys or ops.of(instr).body_keys)[: len(names)])
    }
