"""Reads Python files of this machine, but only those that are known to be as they were when a program was traced."""

from __future__ import annotations

import ast
import builtins
import gc
import linecache
import os
import sys
import time
import tokenize
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import CodeType, FrameType, FunctionType

_LARGEST_SOURCE = 2**22
_IMPORTED_AT = time.time()

Ends = Callable[[str], Collection[tuple[int, int]]]
"""For a file, the line and the column at which each expression that a module names is said to end."""


class SourceFiles(Mapping[str, Mapping[int, str]]):
    """The lines of each file by number. A file is read once, and has no lines if it may have changed.

    `made` is the latest time at which the module can have been made. `is_dated` says that it was made then, by
    any process. Otherwise the file must also match the module's columns, or the code that this process runs.
    """

    def __init__(self, made: float | None = None, *, is_dated: bool = False, ends: Ends = lambda file: ()) -> None:
        self._made = time.time() if made is None else made
        self._is_dated, self._ends = is_dated, ends
        self._files: dict[str, Mapping[int, str]] = {}

    def keep(self, files: Iterable[str]) -> None:
        """Reads the files of a function that this process has just traced, so that later edits do not matter."""
        for file in files:
            lines, changed = _read(file)
            self._files[file] = _numbered(lines) if changed < _process_start() else _as_running(file, lines)

    def __getitem__(self, file: str) -> Mapping[int, str]:
        if file not in self._files:
            self._files[file] = self._vouched_for(file)
        return self._files[file]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def _vouched_for(self, file: str) -> Mapping[int, str]:
        lines, changed = _read(file)
        if not lines or _is_cell(file):
            return _numbered(lines)
        if os.path.getmtime(file) > self._made:
            return {}
        if ends := self._ends(file):
            return _numbered(lines) if _expression_ends(lines).issuperset(ends) else {}
        if self._is_dated or (changed < _process_start() and _running_code(file)):
            return _numbered(lines)
        return _as_running(file, lines)


def _numbered(lines: Iterable[str]) -> dict[int, str]:
    return {number: line.rstrip() for number, line in enumerate(lines, 1)}


def _is_cell(file: str) -> bool:
    # IPython and doctest put their cells, which are no files, in linecache with no modification time.
    cached = linecache.cache.get(file, ())
    return len(cached) == 4 and cached[1] is None and not os.path.isfile(file)


def _read(file: str) -> tuple[list[str], float]:
    """A file's lines, and when it last changed. A cell never changes, since its name is made from its text."""
    if not file.startswith(("//", "\\\\")):  # On Windows, looking at such a path calls on another machine.
        if _is_cell(file):
            return linecache.getlines(file), 0.0
        with suppress(OSError, SyntaxError, ValueError):
            is_python = file.endswith(".py") and os.path.isfile(file) and os.path.realpath(file).endswith(".py")
            if is_python and os.path.getsize(file) <= _LARGEST_SOURCE:
                with tokenize.open(file) as stream:
                    lines, status = stream.readlines(), os.stat(file)
                return lines, max(status.st_mtime, status.st_ctime)
    return [], 0.0


@cache
def _process_start() -> float:
    """When this process started, or where the system does not say, when it imported this package."""
    try:
        with open("/proc/self/stat", encoding="ascii", errors="replace") as stream:
            ticks = int(stream.read().rpartition(")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError, IndexError, ValueError):
        return _IMPORTED_AT
    return min(time.time() - age, _IMPORTED_AT)


def _as_running(file: str, lines: list[str]) -> dict[int, str]:
    """The lines that compile to the very code that this process has loaded from the file."""
    running = _running_code(file)
    written: set[CodeType] = set()
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        written.update(_with_inner(compile("".join(lines), file, "exec", dont_inherit=True)))
    if running and running <= written:
        return _numbered(lines)
    same, stale = (
        {line for code in codes for _, _, line in code.co_lines()} for codes in (running & written, running - written)
    )
    return {number: line for number, line in _numbered(lines).items() if number in same and number not in stale}


def _running_code(file: str) -> set[CodeType]:
    # Every function refers to the built-in names, so this finds them all.
    codes = [each.__code__ for each in gc.get_referrers(vars(builtins)) if type(each) is FunctionType]
    for innermost in sys._current_frames().values():
        frame: FrameType | None = innermost
        while frame:
            codes.append(frame.f_code)
            frame = frame.f_back
    return {inner for code in codes if code.co_filename == file for inner in _with_inner(code)}


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _expression_ends(lines: list[str]) -> set[tuple[int, int]]:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        nodes = (node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.expr | ast.stmt))
        return {(node.end_lineno or 0, node.end_col_offset or 0) for node in nodes}
    return set()
