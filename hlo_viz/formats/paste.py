"""Undoes what pasting does to IR. Every line keeps its number, so that errors point into the user's own text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable

from hlo_viz.formats.files import with_plain_newlines

SEPARATOR = "// -----"

_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+)[^`\n]*+$|(?<=[})])```[ \t]*+$", re.MULTILINE)
_LOG_PREFIX = re.compile(
    r"^(?:[IWEF]\d{4} [\d:.]++ ++\d++|\d{4}-\d\d-\d\d [\d:.]++ [IWEF]) \S+?:\d++\] ?", re.MULTILINE
)
_COLOUR = re.compile(r"\x1b\[[\d;]*+m")
_DIFF_SIGN = re.compile(r"^[+-][ \t]*+(?:%|//|\}$|func\b|module\b|return\b|ENTRY |ROOT |[\w.-]++ = )", re.MULTILINE)
# A line of IR may itself begin with `->`, or with a signed number of a long literal.
_DIFF_MARKUP = re.compile(
    r"^(?:diff |index \w++\.\.|@@ |\+\+\+ |\\ No newline|-(?![\d>]|inf|nan)).*|^\+(?!\d)", re.MULTILINE
)
_INDENTED = re.compile(r"\n*+[ \t]")


def cleaned(text: str, is_ir: Callable[[str], bool]) -> str:
    """Strips a byte-order mark, CRs, colours, Markdown, a logger's prefixes, common indentation and a diff's marks."""
    text = with_plain_newlines(text.removeprefix("\ufeff"))
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\xa0" in text:
        text = re.sub(r'("(?:[^"\\\n]|\\.)*+")|\xa0', lambda match: match[1] or " ", text)
    if "```" in text or "~~~" in text:
        text = _code_blocks(text, is_ir)
    if "] HloModule " in text:
        text = _LOG_PREFIX.sub("", text)
    return _after_the_diff(textwrap.dedent(text) if _INDENTED.match(text) else text)


def _after_the_diff(text: str) -> str:
    """If the IR was copied from a patch or a code review, returns it as it is after the patch."""
    is_marked = "\n+" in text or "\n-" in text
    return _DIFF_MARKUP.sub("", text) if is_marked and _DIFF_SIGN.search(text) else text


def _code_blocks(text: str, is_ir: Callable[[str], bool]) -> str:
    """The fenced blocks that hold IR, as the parts of one file."""
    parts = _FENCE.split(text)
    kept = [index for index in range(1, len(parts), 2) if is_ir(_after_the_diff(textwrap.dedent(parts[index])))]
    if not kept:
        return text
    return "".join(
        (SEPARATOR if index != kept[0] else "") + textwrap.dedent(part) if index in kept else "\n" * part.count("\n")
        for index, part in enumerate(parts)
    )
