"""Reads the regular custom forms, which the table of ops describes, and the parts that irregular forms share."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.parser_state import OperationState, ParserContext
from hlo_viz.formats.mlir.scanner import Scanner
from hlo_viz.ir.syntax.mlir_attributes import encode
from hlo_viz.ir.syntax.mlir_lexis import split
from hlo_viz.ops.attributes import Attribute
from hlo_viz.ops.definition import Form, Op

_COMMA_THEN_VALUE = re.compile(r",\s*(?=%)")
KEYWORD = re.compile(r",?\s*(\w+)\s*=")
INTEGER = re.compile(r"-?\d{1,19}")


def integers(text: str) -> list[int]:
    items = split(text[1:-1])
    if not text.startswith("[") or not all(INTEGER.fullmatch(item) for item in items):
        raise HloVizError(f"expected a list of integers but found '{text[:40]}'")
    return [int(item) for item in items]


def _dimensions(values: list[int], dialect: str) -> str:
    return encode(np.array(values, np.int64) if dialect == "mhlo" else values)


def _pairs(text: str) -> str:
    pairs = [integers(pair) for pair in split(text[1:-1])]
    if any(len(pair) != 2 for pair in pairs):
        raise HloVizError(f"expected [low, high] pairs but found '{text[:40]}'")
    return encode(np.array(pairs, np.int64).reshape(-1, 2))


def _booleans(text: str, dialect: str) -> str:
    flags = [item in ("true", "1") for item in split(text[1:-1])]
    return encode(np.array(flags, bool)) if dialect == "mhlo" else encode(flags) if flags else "array<i1>"


_SPELLINGS: dict[str, Callable[[str, str], str]] = {
    "integers": lambda text, dialect: _dimensions(integers(text), dialect),
    "integer": lambda text, dialect: encode(integers(f"[{text}]")[0]),
    "pairs": lambda text, dialect: _pairs(text),
    "booleans": _booleans,
    "precisions": lambda text, dialect: f"[{', '.join(f'#{dialect}<precision {p}>' for p in split(text[1:-1]))}]",
    "verbatim": lambda text, dialect: text,
}


def read_clause(scanner: Scanner, state: OperationState, clause: Attribute) -> None:
    dialect, start, text = state.op.partition(".")[0], scanner.position, scanner.term()
    if clause.kind in _SPELLINGS:
        state.attrs[clause.name] = scanner.located(_SPELLINGS[clause.kind], text, dialect, position=start)
    else:
        state.attrs[clause.name] = f"#{dialect}<{clause.kind} {text}>"


def read_clauses(scanner: Scanner, state: OperationState, clauses: Sequence[Attribute]) -> None:
    by_keyword = {clause.keyword: clause for clause in clauses}
    while keyword := scanner.match(KEYWORD):
        if keyword[1] not in by_keyword:
            raise scanner.error(f"{state.op} takes no '{keyword[1]}'", keyword.end())
        read_clause(scanner, state, by_keyword[keyword[1]])


def read_operands(parser: ParserContext, state: OperationState) -> None:
    if parser.scanner.peek("%"):
        state.operands.append(parser.use())
        while parser.scanner.match(_COMMA_THEN_VALUE):
            state.operands.append(parser.use())


def read_signature(scanner: Scanner, state: OperationState) -> bool:
    """Reads `{attributes} :`, and then a function type if one follows."""
    state.attrs |= scanner.properties() | scanner.attributes()
    scanner.expect(":")
    if not scanner.peek("("):
        return False
    state.operand_types, state.types = scanner.function_type()
    return True


def read_function_type(scanner: Scanner, state: OperationState) -> None:
    if not read_signature(scanner, state):
        raise scanner.unexpected("types in the form (operands) -> results")


def read_same_type(scanner: Scanner, state: OperationState) -> None:
    if not read_signature(scanner, state):
        state.types = [scanner.type()]
        state.operand_types = state.types * len(state.operands)


def regular_form(op: str) -> Op | None:
    """The op's row, if the row describes its custom syntax. MHLO shares only the forms that have no keywords."""
    row = ops.BY_MLIR_NAME.get(op)
    return row if row and row.form and not (op.startswith("mhlo.") and row.clauses) else None


def read_form(parser: ParserContext, state: OperationState, form: Form, clauses: Sequence[Attribute] = ()) -> None:
    scanner = parser.scanner
    if form == "operands":
        state.attrs |= scanner.attributes()
    if scanner.peek("(%"):  # As MHLO wrote it in 2022.
        state.operands = scanner.parenthesized(parser.use)
    read_operands(parser, state)
    if form == "operands" and not state.operands:
        return
    read_clauses(scanner, state, clauses)
    for clause in clauses:
        if not clause.optional and clause.name not in state.attrs:
            raise scanner.unexpected(f"'{clause.keyword} ='")
    if form in ("same", "result"):
        read_same_type(scanner, state)
    elif form == "function":
        read_function_type(scanner, state)
    elif not read_signature(scanner, state):
        state.operand_types = scanner.several(scanner.type)
        if form == "arrow":
            scanner.expect("->")
            state.types = scanner.result_types()
