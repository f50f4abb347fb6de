"""Source positions: the stack frame tables at the head of a module, and each instruction's `metadata={…}`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from hlo_viz.formats.hlo.grammar import STRING
from hlo_viz.formats.user_frame import Choice, called_from
from hlo_viz.ir.program import Instr, Source
from hlo_viz.ir.syntax.hlo_attributes import quote, unquote

_TITLE = "FileNames|FunctionNames|FileLocations|StackFrames"
TABLES = re.compile(rf"(?>(?:\s*+(?:{_TITLE})(?=\s)(?>(?:\s*+\d++\s*+(?:{STRING}|\{{[^{{}}]*+\}}))*))+)", re.DOTALL)

_ROW = re.compile(rf"({_TITLE})|(\d{{1,18}})\s*({STRING}|\{{[^{{}}]*\}})", re.DOTALL)
_NUMBERS = re.compile(r"\b(\w++)=(\d{1,18})")
_FIELD = re.compile(rf"\b(\w++)\s*+=\s*({STRING}|\d{{1,18}})", re.DOTALL)


@lru_cache(maxsize=8)
def read_tables(text: str) -> Mapping[int, Source]:
    """Maps each stack frame to the innermost position on its stack that is in the user's code, or else to its own."""
    tables = _tables(text)
    files = {number: unquote(row) for number, row in tables["FileNames"].items()}
    places = {
        number: Source(files[fields["file_name_id"]], fields.get("line", 0))
        for number, fields in _fields(tables["FileLocations"]).items()
        if fields.get("file_name_id") in files
    }
    frames = _fields(tables["StackFrames"])
    # Some versions of XLA print each parent's number plus one. The first frame has no parent, so it reveals the offset.
    excess = frames.get(1, {}).get("parent_frame_id", 0)
    choices: dict[int, Choice] = {}
    for number, fields in frames.items():
        if place := places.get(fields.get("file_location_id", 0)):
            choices[number] = called_from(choices.get(fields.get("parent_frame_id", 0) - excess, Choice()), place)
    return {number: choice.source for number, choice in choices.items() if choice.source}


def expression_ends(text: str, file: str) -> set[tuple[int, int]]:
    """The line and the column at which each of a file's positions ends. Older tables have no columns."""
    tables = _tables(text)
    numbers = {number for number, row in tables["FileNames"].items() if unquote(row) == file}
    places = (fields for fields in _fields(tables["FileLocations"]).values() if fields.get("file_name_id") in numbers)
    return {(fields.get("end_line", 0), fields["end_column"]) for fields in places if fields.get("end_column")}


def _tables(text: str) -> dict[str, dict[int, str]]:
    tables: dict[str, dict[int, str]] = {title: {} for title in _TITLE.split("|")}
    rows: dict[int, str] = {}
    for title, number, row in _ROW.findall(text):
        if title:
            rows = tables[title]
        else:
            rows[int(number)] = row
    return tables


def _fields(rows: Mapping[int, str]) -> dict[int, dict[str, int]]:
    return {number: {key: int(value) for key, value in _NUMBERS.findall(row)} for number, row in rows.items()}


def read_metadata(text: str, frames: Mapping[int, Source]) -> tuple[Source | None, str]:
    """The source position and the scope."""
    fields = dict(_FIELD.findall(text))
    frame, line = fields.get("stack_frame_id", ""), fields.get("source_line", "")
    source = frames.get(int(frame)) if frame.isdecimal() else None
    if source is None and line.isdecimal() and (file := unquote(fields.get("source_file", ""))):
        source = Source(file, int(line))
    return source, unquote(fields.get("op_name", ""))


def write_metadata(instr: Instr) -> str:
    """The metadata as it was read, with whatever scope and source the instruction has gained since."""
    written = instr.metadata[1:-1] if instr.metadata.startswith("{") else ""
    fields = [written] if written else []
    if instr.scope and "op_name" not in written:
        fields.append(f"op_name={quote(instr.scope)}")
    if instr.source and "stack_frame_id" not in written and "source_" not in written:
        fields.append(f"source_file={quote(instr.source.file)} source_line={instr.source.line}")
    return f"{{{' '.join(fields)}}}" if fields else ""
