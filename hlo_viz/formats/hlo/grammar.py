"""The pieces of HLO's syntax. No regular expression here backtracks, so each takes time in proportion to its text."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.formats.limits import MAX_BRACKETS
from hlo_viz.ir.program import Instr

NAME = r"[\w.-]++"
STRING = r'"(?>[^"\\]*+(?:\\.[^"\\]*+)*)"'
COMMENT = r"//[^\n]*+|/\*(?>.*?(?:\*/|\Z))"
GAP = rf"\s*+(?>(?:(?:{COMMENT})\s*+)*)"
_NAMES = re.compile(r"[\w.-]+")

# In the order of Instr.bodies.
_KEYS = (
    "condition", "body", "true_computation", "false_computation", "branch_computations", "select", "scatter",
    "to_apply", "calls", "called_computations",
)  # fmt: skip
_KEY_SET = frozenset(_KEYS)
_LISTS = ("branch_computations", "called_computations")
_ON_PREDICATE = ("true_computation", "false_computation")


def _bracketed(depth: int) -> str:
    """What may stand between a pair of brackets."""
    nested = rf"|[(\[{{]{_bracketed(depth - 1)}[)\]}}]" if depth else ""
    return rf'(?>(?:[^(){{}}\[\]"/]++|{STRING}|{COMMENT}|/{nested})*)'


BRACKETED = _bracketed(MAX_BRACKETS)
LAYOUT = r"\{[\d,\s]*+(?::(?>(?:[^{}]++|\{[^{}]*+\})*))?\}"
ARRAY_TYPE = rf"\w++\[[^\[\]]*+\](?:\s*+{LAYOUT})?"

# A value may hold spaces, as `literal=s32[] 1` does. It ends where the next instruction on the line begins.
_VALUE = (
    rf'(?>(?:[^\s,(){{}}\[\]"/]++|{STRING}|[(\[{{]{BRACKETED}[)\]}}]'
    rf"|[ \t]++(?=[^\s,)\]}}/])(?!(?:ROOT|ENTRY)\s|%?{NAME}\s*+[={{(]))+)"
)
HEADER = re.compile(r"HloModule[ \t]++%?([^\s,]++)")
ATTRIBUTE = re.compile(rf"{GAP},{GAP}({NAME})\s*+={GAP}({_VALUE})", re.DOTALL)
TO_CLOSING_PARENTHESIS = re.compile(rf"{BRACKETED}\)", re.DOTALL)
SKIP = re.compile(GAP, re.DOTALL)

_STRING_OR_COMMENT = re.compile(rf"({STRING})|{COMMENT}", re.DOTALL)


class Malformed(HloVizError):
    """A fault in HLO text. `position` is its offset in the text, once that is known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


class Shorthand(Malformed):
    """Text that XLA may accept, though it never prints it: an omitted type, or a nested instruction or computation."""


def read_attributes(text: str, position: int) -> tuple[dict[str, str], int]:
    """Each `, key=value` from `position` on, and where they end."""
    attrs = {}
    while match := ATTRIBUTE.match(text, position):
        if match[1] in attrs:
            raise Malformed(f"the attribute `{match[1]}` is given twice", match.start(1))
        attrs[match[1]] = match[2]
        position = match.end()
    return attrs, position


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(r"\1", text) if "//" in text or "/*" in text else text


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
