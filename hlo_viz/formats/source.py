"""The user's Python source, as it was when a trace was made.

A loaded module may name any path, and what is read here may end up in a file that is sent on. So only Python
sources are read, and an export takes only the lines that its nodes point at.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from hlo_viz.formats.source_files import SourceFiles
from hlo_viz.ir.program import Program, Source
from hlo_viz.ir.records import TraceRecord


def source_line(record: TraceRecord, source: Source | None) -> str | None:
    """The line that a node came from, as it was then and without its newline. It is None if that is not known."""
    return file_lines(record, source.file).get(source.line) if source else None


def file_lines(record: TraceRecord, file: str) -> Mapping[int, str]:
    """Every line of a file that there is to show, by number."""
    return (SourceFiles() if record.source_lines is None else record.source_lines).get(file, {})


def lines_of_both(sides: Iterable[tuple[TraceRecord, Program]]) -> dict[str, dict[int, str]]:
    """The lines for a comparison of modules. One that their traces remember differently is left out."""
    texts: dict[Source, set[str | None]] = {}
    for record, program in sides:
        for source in {instr.source for instr in program.instrs.values() if instr.source}:
            texts.setdefault(source, set()).add(source_line(record, source))
    agreed: dict[str, dict[int, str]] = {}
    for source, (text, *others) in texts.items():
        if text is not None and not others:
            agreed.setdefault(source.file, {})[source.line] = text
    return agreed


def lines_to_share(
    record: TraceRecord, sources: Iterable[Source], *, full_source: bool = False
) -> dict[str, dict[int, str]]:
    """The lines at `sources` by file and number, or with `full_source` the whole of those files."""
    shared: dict[str, dict[int, str]] = {}
    for source in sorted(set(sources)):
        line = source_line(record, source)
        if line is None:
            continue
        if source.file not in shared:
            shared[source.file] = dict(file_lines(record, source.file)) if full_source else {}
        shared[source.file][source.line] = line
    return shared
