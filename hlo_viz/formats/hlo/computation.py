"""Reads one computation: a line at a time where XLA printed it, and token by token where a person did."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hlo_viz.errors import HloVizError
from hlo_viz.formats.hlo import tuple_elements
from hlo_viz.formats.hlo.grammar import (
    ARRAY_TYPE,
    GAP,
    NAME,
    SKIP,
    TO_CLOSING_PARENTHESIS,
    Malformed,
    Shorthand,
    read_attributes,
    without_comments,
)
from hlo_viz.formats.hlo.instruction import Instructions
from hlo_viz.formats.limits import MAX_BRACKETS
from hlo_viz.ir.program import Body, Instr

ASSIGNMENT = re.compile(rf"(ROOT\s++)?%?{NAME}{GAP}={GAP}", re.DOTALL)

_TITLE = re.compile(rf"(?:ENTRY\s++)?%?({NAME}){GAP}", re.DOTALL)
_PRINTED_TITLE = re.compile(rf"(?:ENTRY )?%?({NAME}) (?:(?>\(.*\) -> ).* )?\{{")
_PRINTED_ROOT = re.compile(rf"\n\s*+ROOT\s++%?({NAME})")
_ARROW = re.compile(rf"{GAP}->{GAP}", re.DOTALL)
_TYPE = re.compile(rf"{ARRAY_TYPE}|b?\(")
_OP = re.compile(rf"{GAP}[a-z][\w-]*+\s*+\(", re.DOTALL)
_LATER_INSTRUCTION = re.compile(rf"\n[ \t]*+(?:ROOT |%?{NAME} = )")


@dataclass
class Draft:
    """A computation as it stands in the text, before it is checked."""

    name: str
    start: int
    instrs: list[Instr] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    """Where each instruction starts."""
    root: str = ""
    end: int | None = None
    """Just past the closing brace; None if the text ends first."""


def read_printed(text: str, instructions: Instructions) -> Draft | None:
    """A computation up to its closing brace, if it has exactly one instruction a line and no fault."""
    title, *lines = text.split("\n")
    match = _PRINTED_TITLE.fullmatch(title)
    if not match or not lines:
        return None
    try:
        instrs = list(map(instructions.__getitem__, lines))
    except HloVizError:
        return None
    roots = _PRINTED_ROOT.findall(text)
    if len(roots) > 1:
        return None
    return _with_tuple_elements(Draft(match[1], 0, instrs, root="".join(roots)), instructions)


def read_free_form(text: str, start: int, instructions: Instructions) -> Draft | None:
    """The computation at `start`, however it is spaced. None if the text ends before its opening brace."""
    title = _TITLE.match(text, start)
    opening = _after_signature(text, title.end()) if title else None
    if title and opening is not None and text.startswith("{", opening):
        return read_instructions(text, Draft(title[1], start), opening + 1, instructions)
    if title and "\n" not in text[start:].rstrip() and not text.rstrip().endswith("}"):
        return None
    raise Malformed("expected a computation, such as `ENTRY main {`", start)


def read_instructions(text: str, draft: Draft, position: int, instructions: Instructions) -> Draft:
    """Adds the instructions from `position` to the closing brace, or to the end of the text."""
    while (position := skip(text, position)) < len(text):
        if text[position] == "}":
            draft.end = position + 1
            break
        try:
            is_root, end = _extent(text, position)
            instr = instructions[without_comments(text[position:end])]
        except HloVizError as error:
            if _runs_to_the_end(text, position):
                break
            kind = type(error) if isinstance(error, Malformed) else Malformed
            raise kind(str(error), position) from None
        if end == len(text) and text[-1] not in ')}"':
            break  # The last word may have lost its ending.
        if is_root and draft.root:
            raise Malformed(f"`{draft.name}` has a second ROOT; the first is `{draft.root}`", position)
        draft.root = instr.name if is_root else draft.root
        draft.instrs.append(instr)
        draft.positions.append(position)
        position = end
    return _with_tuple_elements(draft, instructions)


def checked(draft: Draft, attrs: dict[str, str], *, is_whole: bool = True) -> Body:
    """The Body of a draft whose operands all exist. Only a whole computation must have all of its parameters."""
    if not draft.instrs:
        raise Malformed(f"the computation `{draft.name}` has no instructions", draft.start)
    defined: dict[str, Instr] = {}
    parameters = []
    for instr in draft.instrs:
        name = instr.name
        for operand in instr.operands:
            if operand.name not in defined:
                raise _at(draft, len(defined), _why_undefined(draft, instr, operand.name))
        if name in defined:
            raise _at(draft, len(defined), f"`{name}` is defined twice in `{draft.name}`; rename one of them")
        defined[name] = instr
        if instr.op == "parameter":
            parameters.append(instr)
    parameters.sort(key=lambda parameter: int(parameter.attrs["number"]))
    if is_whole:
        _check_numbers(draft, parameters)
    names = tuple(parameter.name for parameter in parameters)
    return Body(draft.name, tuple(draft.instrs), names, draft.root or draft.instrs[-1].name, "computation", attrs)


def skip(text: str, position: int) -> int:
    """The first position from here that is neither space nor comment."""
    match = SKIP.match(text, position)
    return match.end() if match else position


def _with_tuple_elements(draft: Draft, instructions: Instructions) -> Draft:
    if instructions.with_elements:
        for place, group in reversed(tuple_elements.spelled_out(draft.instrs, instructions).items()):
            draft.instrs[place : place + 1] = group
            draft.positions[place : place + 1] = draft.positions[place : place + 1] * len(group)
    return draft


def _after_signature(text: str, position: int) -> int | None:
    """The signature repeats what the instructions say, so it is passed over."""
    if not text.startswith("(", position):
        return position
    parameters = TO_CLOSING_PARENTHESIS.match(text, position + 1)
    arrow = _ARROW.match(text, parameters.end()) if parameters else None
    end = _after_type(text, arrow.end()) if arrow else None
    return None if end is None else skip(text, end)


def _after_type(text: str, position: int) -> int | None:
    match = _TYPE.match(text, position)
    if match and match[0].endswith("("):
        match = TO_CLOSING_PARENTHESIS.match(text, match.end())
    return match.end() if match else None


def _extent(text: str, start: int) -> tuple[bool, int]:
    """Whether the instruction at `start` is the root, and where it ends."""
    assignment = ASSIGNMENT.match(text, start)
    if not assignment:
        raise Malformed("expected an instruction, such as `sum = f32[4] add(x, y)`, or the computation's closing `}`")
    after_type = _after_type(text, assignment.end())
    if after_type is None and _OP.match(text, assignment.end()):
        raise Shorthand("the result's type is missing after `=`")
    if after_type is None:
        raise Malformed(f"expected a type such as `f32[2,3]` after `=`, nested no more than {MAX_BRACKETS} deep")
    op = _OP.match(text, after_type)
    if not op:
        raise Malformed("expected an op and its operands, such as `add(x, y)`, after the type")
    operands = TO_CLOSING_PARENTHESIS.match(text, op.end())
    if not operands:
        raise Malformed(f"the `(` after the op is never closed, or holds brackets more than {MAX_BRACKETS} deep")
    attrs, end = read_attributes(text, operands.end())
    if text.startswith(",", skip(text, end)):
        raise Malformed(
            f"expected `key=value` after the last comma, with brackets and quotes closed, at most {MAX_BRACKETS} deep"
        )
    if any(_LATER_INSTRUCTION.search(value) for value in attrs.values()):
        raise Shorthand("an attribute runs on into the next instruction; close its bracket or quote")
    return bool(assignment[1]), end


def _runs_to_the_end(text: str, position: int) -> bool:
    """Whether an unreadable instruction is the last thing in the text, as it is where a file was cut."""
    if _LATER_INSTRUCTION.search(text, position) or text.rstrip().rpartition("\n")[2].strip() == "}":
        return False
    return text.count("}", position) <= text.count("{", position)


def _why_undefined(draft: Draft, user: Instr, operand: str) -> str:
    if operand == user.name:
        return f"`{operand}` uses itself, which makes a cycle"
    if any(instr.name == operand for instr in draft.instrs):
        return f"`{user.name}` uses `{operand}` before it is defined; operands come first, and cannot form a cycle"
    return f"`{user.name}` uses `{operand[:80]}`, which is not defined in `{draft.name}`"


def _check_numbers(draft: Draft, parameters: Sequence[Instr]) -> None:
    for expected, parameter in enumerate(parameters):
        number = int(parameter.attrs["number"])
        if number != expected:
            fault = f"parameter({number}) twice" if number < expected else f"no parameter({expected})"
            message = f"`{parameter.name}` is parameter({number}), and `{draft.name}` has {fault}; number them from 0"
            raise _at(draft, draft.instrs.index(parameter), message)


def _at(draft: Draft, index: int, message: str) -> Malformed:
    return Malformed(message, draft.positions[index] if draft.positions else None)
