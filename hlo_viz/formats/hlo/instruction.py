"""Reads one instruction. Real modules repeat their types, attributes and whole lines, so each is read once."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from hlo_viz.formats.hlo import frames
from hlo_viz.formats.hlo.grammar import (
    ARRAY_TYPE,
    LAYOUT,
    NAME,
    TO_CLOSING_PARENTHESIS,
    Malformed,
    Shorthand,
    read_attributes,
    take_callees,
    without_comments,
)
from hlo_viz.formats.hlo.shapes import read_type
from hlo_viz.ir.program import NO_ATTRS, Instr, Ref, Source
from hlo_viz.ir.syntax import hlo_attributes
from hlo_viz.ir.types import NUMPY_DTYPES, Tensor, Type

_HEAD = re.compile(
    rf"\s*+(?:ROOT\s++)?%?({NAME})\s*+=\s*+({ARRAY_TYPE}|b?\(.*?\))\s*+([a-z][\w-]*+)\s*+\((?:([^()]*+)\)(.*))?",
    re.DOTALL,
)
_ARRAY_SUFFIX = re.compile(rf"\[[^\[\]]*+\](?:\s*+{LAYOUT})?")
_INNERMOST_TUPLE = re.compile(r"(?<![\w-])b?\([^()]*+\)")
_PARAMETER_NUMBER = re.compile(r"\d{1,9}")
_LONGEST_CHECKED_LITERAL = 200
_new = tuple.__new__  # A NamedTuple's own constructor takes three times as long.


class _Tail(NamedTuple):
    """The fields of an Instr that come from the text after its operands."""

    attrs: Mapping[str, str]
    bodies: tuple[str, ...]
    source: Source | None
    scope: str
    metadata: str


class _Refs(dict[str, Ref]):
    def __missing__(self, operand: str) -> Ref:
        words = operand.split()
        if len(words) != 1:
            raise Malformed(f"`{operand.strip()[:60]}` is not one operand; separate operands with single commas")
        ref = self[operand] = _new(Ref, (words[0].removeprefix("%"), 0))
        return ref


class _Types(dict[str, tuple[Type]]):
    def __missing__(self, text: str) -> tuple[Type]:
        types = self[text] = (read_type(text),)
        return types


class Instructions(dict[str, Instr]):
    """Maps an instruction's text to its Instr, reading it on first sight. `frames` gives stack frames their source."""

    def __init__(self) -> None:
        self.frames: dict[int, Source] = {}
        self.with_elements: set[int] = set()
        """The ids of the instructions that have an operand such as `%tuple#1`."""
        self._ref = _Refs().__getitem__
        self._types = _Types()
        self._tails: dict[tuple[str, ...], _Tail] = {}
        self._variants: dict[tuple[int, tuple[Ref, ...]], Instr] = {}
        self._origins: dict[str, tuple[Source | None, str, str]] = {"": (None, "", "")}

    def __missing__(self, text: str) -> Instr:
        match = _HEAD.match(text)
        if not match:
            raise Malformed("expected an instruction, such as `sum = f32[4] add(x, y)`")
        name, type_, op, inside, rest = match.groups()
        if inside is None:
            inside, rest = _split_at_closing_parenthesis(text, match.end())
        types = self._types[type_]
        operands: tuple[Ref, ...] = ()
        key: tuple[str, ...]
        if op == "constant":
            key = (op, rest, inside, type_)
        elif op == "parameter":
            key = (op, rest, inside)
        else:
            key = (op, rest)
            if "[" in inside or "/" in inside or "(" in inside:
                inside = _without_types(inside)
            if inside and not inside.isspace():
                operands = tuple(map(self._ref, inside.split(",")))
        tail = self._tails.get(key)
        if tail is None:
            tail = self._tails[key] = self._read_tail(op, inside, rest, types[0])
        instr = self[text] = _new(Instr, ("hlo", name, sys.intern(op), operands, types) + tail)  # noqa: RUF005 (faster)
        if operands and "#" in inside:
            self.with_elements.add(id(instr))
        return instr

    def with_operands(self, instr: Instr, operands: tuple[Ref, ...]) -> Instr:
        """One of these instructions with other operands: the same object each time."""
        key = (id(instr), operands)
        if key not in self._variants:
            self._variants[key] = instr._replace(operands=operands)
        return self._variants[key]

    def _read_tail(self, op: str, inside: str, rest: str, type_: Type) -> _Tail:
        attrs, end = read_attributes(rest, 0)
        if rest[end:].strip():
            raise Malformed(f"expected `, key=value` after the operands, not `{rest[end:].strip()[:60]}`")
        if "/*" in rest:
            attrs = {key: without_comments(value) for key, value in attrs.items()}
        if op == "constant":
            attrs = {"value": _checked_literal(without_comments(inside).strip(), type_), **attrs}
        elif op == "parameter":
            if not _PARAMETER_NUMBER.fullmatch(inside.strip()):
                raise Malformed(f"a parameter takes its number, as in `parameter(0)`, not `{inside[:40]}`")
            attrs = {"number": inside.strip(), **attrs}
        metadata = attrs.pop("metadata", "")
        if metadata not in self._origins:
            self._origins[metadata] = (*frames.read_metadata(metadata, self.frames), metadata)
        bodies = take_callees(op, attrs)
        return _new(_Tail, (attrs or NO_ATTRS, bodies, *self._origins[metadata]))


def _split_at_closing_parenthesis(text: str, position: int) -> tuple[str, str]:
    match = TO_CLOSING_PARENTHESIS.match(text, position)
    if not match:
        raise Malformed("the `(` after the op is never closed")
    return text[position : match.end() - 1], text[match.end() :]


def _without_types(operands: str) -> str:
    """`f32[2]{0} %a, (s32[], s32[]) %b` becomes `%a, %b`."""
    operands = _ARRAY_SUFFIX.sub("\0", without_comments(operands))
    while "(" in operands:
        operands, tuples = _INNERMOST_TUPLE.subn("\0", operands)
        if not tuples:
            raise Shorthand("an instruction is written inside another's operands; give it a line of its own")
    return ",".join([operand.rpartition("\0")[2] for operand in operands.split(",")])


def _checked_literal(text: str, type_: Type) -> str:
    """Long literals are machine-written and slow to decode, so only short ones are checked for typos on reading."""
    if len(text) > _LONGEST_CHECKED_LITERAL or hlo_attributes.is_elided(text):
        return text
    if isinstance(type_, Tensor) and type_.dtype in NUMPY_DTYPES and type_.is_static:
        hlo_attributes.decode_literal(text, type_ if "{" in text else Tensor(type_.dtype))
    return text
