"""A cursor over MLIR text that reads its types, attributes and locations, and says where it went wrong."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import Literal, TypeVar

from hlo_viz.errors import HloVizError
from hlo_viz.ir.program import Source
from hlo_viz.ir.syntax.mlir_lexis import STRING, SYMBOL, UnclosedBracket, item_end, read_entries, unquote
from hlo_viz.ir.syntax.mlir_types import read_type
from hlo_viz.ir.types import Type

T = TypeVar("T")
ErrorKind = Literal["unclosed bracket", "undefined value", "missing op"] | None
"""The errors that a reader treats differently from the rest."""

PASTED = "<text>"
"""Stands for the file when the text came from none."""

_CODE_THEN_COMMENT = re.compile(rf'((?:[^"/]++|{STRING}|"|/(?!/))*+)(?://[^\n]*)?')
_SPACE = re.compile(r"\s*")
_LINE_BREAK = re.compile(r"\n\s*")
_LINE_BREAK_AT_BRACKET = re.compile(r"(?<=[(\[{<])\s*\n\s*|\n\s*+(?=[)\]}>])")
_WORD = re.compile(r"[\w$.]+")
_TERM_HEAD = re.compile(rf"{STRING}|{SYMBOL}|-?\d[\w.]*(?:[-+]\d+)?|[#!]?[A-Za-z_][\w$.]*|(?=[\[{{<])")
_TYPE_HEAD = re.compile(r"!?[A-Za-z_][\w$.]*")
_SYMBOL = re.compile(SYMBOL)
_ALIAS_USE = re.compile(rf"{STRING}|[#!][\w$.\-]++(?!<)")
_STATEMENT_STARTS = ("%", '"', "}", "return", "func.return")
_MOST_ALIAS_GROWTH = 1 << 20


class TextError(HloVizError):
    """A fault at one line of the user's text."""

    def __init__(self, message: str, line: int = 0, kind: ErrorKind = None, file: str = "") -> None:
        super().__init__(message)
        self.line, self.kind, self._file = line, kind, file


def describe(place: Source) -> str:
    return f"line {place.line}" if place.file == PASTED else f"{place.file}, line {place.line}"


class Scanner:
    """The cursor always rests on a token, never on space. Comments are gone, and every line keeps its number."""

    def __init__(self, text: str, file: str = PASTED, first_line: int = 1) -> None:
        self.text = "".join(_CODE_THEN_COMMENT.findall(text)) if "//" in text else text
        self.file = file
        self.aliases: dict[str, str] = {}
        self.location_aliases: dict[str, str] = {}
        self._counted, self._line = 0, first_line
        self.seek(0)

    def seek(self, position: int) -> None:
        self.position: int = _SPACE.match(self.text, position).end()  # type: ignore[union-attr]

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    @cached_property
    def has_positions(self) -> bool:
        """Whether any location names a file and a line."""
        return re.search(r'":\d+:\d', self.text) is not None

    def line_at(self, position: int) -> int:
        if position >= self._counted:
            self._line += self.text.count("\n", self._counted, position)
        else:
            self._line -= self.text.count("\n", position, self._counted)
        self._counted = position
        return self._line

    def error(self, cause: str, position: int | None = None, kind: ErrorKind = None) -> TextError:
        position = self.position if position is None else position
        if position >= len(self.text):
            position = max(len(self.text.rstrip()) - 1, 0)
        start = self.text.rfind("\n", 0, position) + 1
        excerpt = self.text[start : start + 400].partition("\n")[0].strip()[:160]
        line = self.line_at(position)
        return TextError(f"{describe(Source(self.file, line))}: {cause}, in `{excerpt}`", line, kind, self.file)

    @cached_property
    def last_line(self) -> int:
        return self.line_at(len(self.text.rstrip()))

    def is_cut_at(self, error: TextError) -> bool:
        """Whether the error only means that the text is truncated."""
        unclosed = error.kind == "unclosed bracket" and not self.text.rstrip().endswith("}")
        return error.line == self.last_line or unclosed

    def unexpected(self, wanted: str, kind: ErrorKind = None) -> TextError:
        found = self.text[self.position : self.position + 24].split()
        return self.error(f"expected {wanted} but " + (f"found '{found[0]}'" if found else "the text ends"), kind=kind)

    def peek(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.position)

    def accept(self, token: str) -> bool:
        found = self.text.startswith(token, self.position)
        if found:
            self.seek(self.position + len(token))
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                end_of_previous = len(self.text[: self.position].rstrip())
                if token == ":" and self.text.startswith("\n", end_of_previous) and self.peek(_STATEMENT_STARTS):
                    raise self.error("expected ':' and the op's types", end_of_previous - 1)
                raise self.unexpected(f"'{token}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.seek(found.end())
        return found

    def require(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise self.unexpected(wanted)
        return found

    def word(self) -> str:
        return self.require(_WORD, "a word")[0]

    def symbol(self) -> str:
        return unquote(self.require(_SYMBOL, "a symbol such as @main")[0][1:])

    def several(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def parenthesized(self, item: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = [] if self.peek(")") else self.several(item)
        self.expect(")")
        return items

    def located(self, read: Callable[..., T], *args: object, position: int | None = None) -> T:
        """Calls `read(*args)`, and adds the position in the text to any error."""
        try:
            return read(*args)
        except TextError:
            raise
        except HloVizError as error:
            kind: ErrorKind = "unclosed bracket" if isinstance(error, UnclosedBracket) else None
            raise self.error(str(error), position, kind) from None

    def _bracket_end(self, start: int) -> int:
        end = self.located(item_end, self.text, start + 1, "")
        opener = self.text[start]
        closer = ")]}>"["([{<".index(opener)]
        if not self.text.startswith(closer, end):
            raise self.error(f"a '{opener}' has no closing '{closer}'", start, "unclosed bracket")
        return end + 1

    def take(self, end: int) -> str:
        """The text up to `end` on one line, with each alias replaced by what it stands for."""
        text = self.text[self.position : end].rstrip()
        if "\n" in text:
            text = _LINE_BREAK.sub(" ", _LINE_BREAK_AT_BRACKET.sub("", text))
        text = self.expand(text)
        self.seek(end)
        return text

    def expand(self, text: str) -> str:
        if not self.aliases:
            return text
        growth = sum(len(self.aliases.get(use, "")) for use in _ALIAS_USE.findall(text))
        if growth > len(self.text) + _MOST_ALIAS_GROWTH:
            raise self.error("the aliases here expand to far more than the whole text, which is past the limit")
        return _ALIAS_USE.sub(lambda use: self.aliases.get(use[0], use[0]), text) if growth else text

    def term(self) -> str:
        """An attribute without its type: a word, number, string or symbol, and the brackets that belong to it."""
        head = _TERM_HEAD.match(self.text, self.position)
        if not head:
            raise self.unexpected("an attribute")
        bracketed = not head[0] or self.text.startswith("<", head.end())
        return self.take(self._bracket_end(head.end()) if bracketed else head.end())

    def type_text(self) -> str:
        if self.peek("("):
            inputs = self.take(self._bracket_end(self.position))
            self.expect("->")
            return f"{inputs} -> {self.take(self._bracket_end(self.position)) if self.peek('(') else self.type_text()}"
        head = _TYPE_HEAD.match(self.text, self.position)
        if not head:
            raise self.unexpected("a type such as tensor<2xf32>")
        return self.take(self._bracket_end(head.end()) if self.text.startswith("<", head.end()) else head.end())

    def type(self) -> Type:
        start = self.position
        return self.located(read_type, self.type_text(), position=start)

    def result_types(self) -> list[Type]:
        return self.parenthesized(self.type) if self.peek("(") else [self.type()]

    def function_type(self) -> tuple[list[Type], list[Type]]:
        inputs = self.parenthesized(self.type)
        self.expect("->")
        return inputs, self.result_types()

    def attributes(self) -> dict[str, str]:
        """The dictionary at the cursor; empty if there is none."""
        start = self.position
        if not self.peek("{"):
            return {}
        text = self.take(self._bracket_end(start))[1:-1]
        if "%" in text and "%" in re.sub(STRING, "", text):
            raise self.error("the attributes run on into the next op, for want of a '}'", start)
        return self.located(read_entries, text, position=start)

    def properties(self) -> dict[str, str]:
        if not self.accept("<"):
            return {}
        entries = self.attributes()
        self.expect(">")
        return entries

    def location(self) -> str:
        """What is inside the `loc(…)` at the cursor; empty if there is none."""
        if not self.peek("loc("):
            return ""
        start, end = self.position + 4, self._bracket_end(self.position + 3)
        self.seek(end)
        return self.text[start : end - 1]
