"""The user's Python source, from a saved trace or from this machine.

A loaded module may name any path, and what is read here may end up in a file that is sent on. So only Python
sources are read, and an export takes only the lines that its nodes point at.
"""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable, Mapping

from hlo_viz.ir.program import Source
from hlo_viz.ir.records import TraceRecord

_LARGEST_SOURCE = 2**22


def source_line(record: TraceRecord, source: Source | None) -> str | None:
    """The line that a node came from, without its newline."""
    if source is None:
        return None
    if record.source_lines is not None:
        return record.source_lines.get(source.file, {}).get(source.line)
    lines = _python_lines(source.file)
    return lines[source.line - 1].rstrip() if 0 < source.line <= len(lines) else None


def file_lines(record: TraceRecord, file: str) -> Mapping[int, str]:
    """Every line of a file that there is to show, by number."""
    if record.source_lines is not None:
        return record.source_lines.get(file, {})
    return {number: line.rstrip() for number, line in enumerate(_python_lines(file), 1)}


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


def _python_lines(file: str) -> list[str]:
    # IPython and doctest put their cells, which are no files, in linecache with no modification time.
    cached = linecache.cache.get(file, ())
    is_cell = len(cached) == 4 and cached[1] is None
    return linecache.getlines(file) if is_cell or _is_python_file(file) else []


def _is_python_file(file: str) -> bool:
    return (
        file.endswith(".py")
        and not file.startswith(("//", "\\\\"))  # On Windows, looking at such a path calls on another machine.
        and os.path.isfile(file)
        and os.path.realpath(file).endswith(".py")
        and os.path.getsize(file) <= _LARGEST_SOURCE
    )
