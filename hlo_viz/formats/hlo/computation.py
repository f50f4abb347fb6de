"""Reads one computation: line by line if XLA printed it, and token by token if a person wrote it.

It also completes a fragment, which uses values and computations that it does not define.
"""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.formats.hlo.grammar import (
    ARRAY_TYPE,
    GAP,
    NAME,
    SKIP,
    TO_CLOSING_PARENTHESIS,
    Malformed,
    Shorthand,
    callee_attrs,
    read_attributes,
    without_comments,
)
from hlo_viz.formats.hlo.instruction import Instructions
from hlo_viz.formats.hlo.shapes import UNKNOWN, read_type, write_type
from hlo_viz.formats.limits import MAX_BRACKETS
from hlo_viz.ir.names import NameSupply
from hlo_viz.ir.program import Body, Instr, Ref
from hlo_viz.ir.types import Tuple

ASSIGNMENT = re.compile(rf"(ROOT\s++)?%?{NAME}{GAP}={GAP}", re.DOTALL)

_TITLE = re.compile(rf"(?:ENTRY\s++)?%?({NAME}){GAP}", re.DOTALL)
_PRINTED_TITLE = re.compile(rf"(?:ENTRY )?%?({NAME}) (?:(?>\(.*\) -> ).* )?\{{")
_PRINTED_ROOT = re.compile(rf"\n\s*+ROOT\s++%?({NAME})")
_ARROW = re.compile(rf"{GAP}->{GAP}", re.DOTALL)
_TYPE = re.compile(rf"{ARRAY_TYPE}|b?\(")
_OP = re.compile(rf"{GAP}[a-z][\w-]*+\s*+\(", re.DOTALL)
_TYPED_OPERAND = re.compile(rf"[(,]\s*+({ARRAY_TYPE}|\([^()]*+\))\s*+%?([\w.#-]++)(?=\s*[,)])")
_LATER_INSTRUCTION = re.compile(rf"\n[ \t]*+(?:ROOT |%?{NAME} = )")


@dataclass
class ParsedBody:
    """A computation as it stands in the text, before it is checked."""

    name: str
    start: int
    instrs: list[Instr] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    """Where each instruction starts."""
    root: str = ""
    end: int | None = None
    """Just past the closing brace; None if the text ends first."""


def read_printed(text: str, instructions: Instructions) -> ParsedBody | None:
    """Reads a computation up to its closing brace. Returns None unless each line is exactly one valid instruction."""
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
    return _with_tuple_elements(ParsedBody(match[1], 0, instrs, root="".join(roots)), instructions)


def read_free_form(text: str, start: int, instructions: Instructions) -> ParsedBody | None:
    """Reads the computation at `start`, however it is spaced. Returns None if the text ends before its `{`."""
    title = _TITLE.match(text, start)
    opening = _after_signature(text, title.end()) if title else None
    if title and opening is not None and text.startswith("{", opening):
        return read_instructions(text, ParsedBody(title[1], start), opening + 1, instructions)
    if title and "\n" not in text[start:].rstrip() and not text.rstrip().endswith("}"):
        return None
    raise Malformed("expected a computation, such as `ENTRY main {`", start)


def read_instructions(text: str, parsed: ParsedBody, position: int, instructions: Instructions) -> ParsedBody:
    """Adds the instructions from `position` to the closing brace, or to the end of the text."""
    while (position := skip(text, position)) < len(text):
        if text[position] == "}":
            parsed.end = position + 1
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
        if is_root and parsed.root:
            raise Malformed(f"`{parsed.name}` has a second ROOT; the first is `{parsed.root}`", position)
        parsed.root = instr.name if is_root else parsed.root
        parsed.instrs.append(instr)
        parsed.positions.append(position)
        position = end
    return _with_tuple_elements(parsed, instructions)


def checked(parsed: ParsedBody, attrs: dict[str, str], *, is_whole: bool = True) -> Body:
    """Checks that every operand is defined, and makes the Body. If `is_whole`, no parameter may be missing."""
    if not parsed.instrs:
        raise Malformed(f"the computation `{parsed.name}` has no instructions", parsed.start)
    defined: dict[str, Instr] = {}
    parameters = []
    for instr in parsed.instrs:
        name = instr.name
        for operand in instr.operands:
            if operand.name not in defined:
                raise _at(parsed, len(defined), _why_undefined(parsed, instr, operand.name))
        if name in defined:
            raise _at(parsed, len(defined), f"`{name}` is defined twice in `{parsed.name}`; rename one of them")
        defined[name] = instr
        if instr.op == "parameter":
            parameters.append(instr)
    parameters.sort(key=lambda parameter: int(parameter.attrs["number"]))
    if is_whole:
        _check_numbers(parsed, parameters)
    names = tuple(parameter.name for parameter in parameters)
    return Body(parsed.name, tuple(parsed.instrs), names, parsed.root or parsed.instrs[-1].name, "computation", attrs)


def skip(text: str, position: int) -> int:
    """The first position from here that is neither space nor comment."""
    match = SKIP.match(text, position)
    return match.end() if match else position


def add_missing_operands(parsed: ParsedBody, text: str) -> list[str]:
    """Gives loose instructions a parameter for each value that they use and do not define. Returns those names."""
    defined = {instr.name for instr in parsed.instrs}
    _name_outside_elements(parsed)
    used = dict.fromkeys(operand.name for instr in parsed.instrs for operand in instr.operands)
    missing = [name for name in used if name not in defined]
    types = {name.replace("#", "_"): type_ for type_, name in _TYPED_OPERAND.findall(text)}
    taken = {int(instr.attrs["number"]) for instr in parsed.instrs if instr.op == "parameter"}
    numbers = (number for number in count() if number not in taken)
    parsed.instrs[:0] = [
        ops.new_parameter("hlo", name, read_type(types[name]) if name in types else UNKNOWN, number)
        for name, number in zip(missing, numbers)
    ]
    parsed.positions[:0] = [parsed.start] * len(missing)
    return missing


def _name_outside_elements(parsed: ParsedBody) -> None:
    """Renames `%tuple#1` to `tuple_1` if the fragment lacks the tuple, so that it can become a parameter."""
    parsed.instrs = [
        instr._replace(operands=tuple(Ref(operand.name.replace("#", "_")) for operand in instr.operands))
        for instr in parsed.instrs
    ]


def without_missing_callees(body: Body, defined: Container[str]) -> Body:
    """Turns each call to a computation that is not defined into a plain attribute."""
    instrs = [
        instr
        if all(callee in defined for callee in instr.bodies)
        else instr._replace(attrs={**instr.attrs, **callee_attrs(instr)}, bodies=())
        for instr in body.instrs
    ]
    return replace(body, instrs=tuple(instrs))


def _with_tuple_elements(parsed: ParsedBody, instructions: Instructions) -> ParsedBody:
    if instructions.with_elements:
        for place, group in reversed(_expand_elements(parsed.instrs, instructions).items()):
            parsed.instrs[place : place + 1] = group
            parsed.positions[place : place + 1] = parsed.positions[place : place + 1] * len(group)
    return parsed


def _expand_elements(instrs: list[Instr], instructions: Instructions) -> dict[int, list[Instr]]:
    """Expands operands such as `%tuple#1`, which newer dumps write in place of a `get-tuple-element`.

    The result maps the position of each such user to the new instructions and then the rewritten user. An operand that
    is not an element of a known tuple stays as it is.
    """
    places = list(compress(count(), map(instructions.with_elements.__contains__, map(id, instrs))))
    by_name = {instr.name: instr for instr in instrs} if places else {}
    elements: dict[str, str] = {}

    def element(operand: str, group: list[Instr]) -> str:
        name, *indices = operand.split("#")
        for index in indices:
            key = f"{name}#{index}"
            if key not in elements:
                type_ = by_name[name].type if name in by_name else None
                if not (isinstance(type_, Tuple) and _is_index(index, len(type_.elements))):
                    return operand
                new = NameSupply(by_name).fresh(f"{name}_{index}")
                line = f"%{new} = {write_type(type_.elements[int(index)])} get-tuple-element(%{name}), index={index}"
                elements[key], by_name[new] = new, instructions[line]
                group.append(by_name[new])
            name = elements[key]
        return name

    groups: dict[int, list[Instr]] = {}
    for place in places:
        group = groups[place] = []
        operands = tuple(Ref(element(operand.name, group)) for operand in instrs[place].operands)
        group.append(instructions.with_operands(instrs[place], operands))
    return groups


def _is_index(text: str, length: int) -> bool:
    return text.isdecimal() and len(text) < 10 and int(text) < length


def _after_signature(text: str, position: int) -> int | None:
    """Skips a computation's signature, which only repeats what its instructions say."""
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


def _why_undefined(parsed: ParsedBody, user: Instr, operand: str) -> str:
    if operand == user.name:
        return f"`{operand}` uses itself, which makes a cycle"
    if any(instr.name == operand for instr in parsed.instrs):
        return f"`{user.name}` uses `{operand}` before it is defined; operands come first, and cannot form a cycle"
    return f"`{user.name}` uses `{operand[:80]}`, which is not defined in `{parsed.name}`"


def _check_numbers(parsed: ParsedBody, parameters: Sequence[Instr]) -> None:
    for expected, parameter in enumerate(parameters):
        number = int(parameter.attrs["number"])
        if number != expected:
            fault = f"parameter({number}) twice" if number < expected else f"no parameter({expected})"
            message = f"`{parameter.name}` is parameter({number}), and `{parsed.name}` has {fault}; number them from 0"
            raise _at(parsed, parsed.instrs.index(parameter), message)


def _at(parsed: ParsedBody, index: int, message: str) -> Malformed:
    return Malformed(message, parsed.positions[index] if parsed.positions else None)
