"""Reads the custom forms that the table of ops describes, and the pieces that the others share with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from hlo_viz import ops
from hlo_viz.errors import HloVizError
from hlo_viz.formats.mlir.draft import OperationState, ParserContext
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


def read_clause(scanner: Scanner, draft: OperationState, clause: Attribute) -> None:
    dialect, start, text = draft.op.partition(".")[0], scanner.position, scanner.term()
    if clause.kind in _SPELLINGS:
        draft.attrs[clause.name] = scanner.located(_SPELLINGS[clause.kind], text, dialect, position=start)
    else:
        draft.attrs[clause.name] = f"#{dialect}<{clause.kind} {text}>"


def read_clauses(scanner: Scanner, draft: OperationState, clauses: Sequence[Attribute]) -> None:
    by_keyword = {clause.keyword: clause for clause in clauses}
    while keyword := scanner.match(KEYWORD):
        if keyword[1] not in by_keyword:
            raise scanner.error(f"{draft.op} takes no '{keyword[1]}'", keyword.end())
        read_clause(scanner, draft, by_keyword[keyword[1]])


def read_operands(around: ParserContext, draft: OperationState) -> None:
    if around.scanner.peek("%"):
        draft.operands.append(around.use())
        while around.scanner.match(_COMMA_THEN_VALUE):
            draft.operands.append(around.use())


def read_signature(scanner: Scanner, draft: OperationState) -> bool:
    """Reads `{attributes} :`, and then a function type if one follows."""
    draft.attrs |= scanner.properties() | scanner.attributes()
    scanner.expect(":")
    if not scanner.peek("("):
        return False
    draft.operand_types, draft.types = scanner.function_type()
    return True


def read_function_type(scanner: Scanner, draft: OperationState) -> None:
    if not read_signature(scanner, draft):
        raise scanner.unexpected("types in the form (operands) -> results")


def read_same_type(scanner: Scanner, draft: OperationState) -> None:
    if not read_signature(scanner, draft):
        draft.types = [scanner.type()]
        draft.operand_types = draft.types * len(draft.operands)


def regular_form(op: str) -> Op | None:
    """The op's row, if that gives its custom syntax. MHLO shares only the forms that have no keywords."""
    row = ops.BY_MLIR_NAME.get(op)
    return row if row and row.form and not (op.startswith("mhlo.") and row.clauses) else None


def read_form(around: ParserContext, draft: OperationState, form: Form, clauses: Sequence[Attribute] = ()) -> None:
    scanner = around.scanner
    if form == "operands":
        draft.attrs |= scanner.attributes()
    if scanner.peek("(%"):  # As MHLO wrote it in 2022.
        draft.operands = scanner.parenthesized(around.use)
    read_operands(around, draft)
    if form == "operands" and not draft.operands:
        return
    read_clauses(scanner, draft, clauses)
    for clause in clauses:
        if not clause.optional and clause.name not in draft.attrs:
            raise scanner.unexpected(f"'{clause.keyword} ='")
    if form in ("same", "result"):
        read_same_type(scanner, draft)
    elif form == "function":
        read_function_type(scanner, draft)
    elif not read_signature(scanner, draft):
        draft.operand_types = scanner.several(scanner.type)
        if form == "arrow":
            scanner.expect("->")
            draft.types = scanner.result_types()
