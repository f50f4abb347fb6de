"""Makes the paths in a file that will be sent on relative to the project, so that it names nobody's home folder."""

from __future__ import annotations

import os
import re
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from hlo_viz.ir.syntax import hlo_attributes, mlir_lexis

_PROJECT_MARKS = (".git", ".hg", "pyproject.toml", "setup.py")
_PACKAGE = Path(__file__).parents[1]
# These endings are kept, because they show that a file is a library's or a notebook cell, and not the user's.
_KEPT_SUFFIXES = (
    re.compile(r".*/((?:site|dist)-packages/.*)", re.DOTALL),
    re.compile(r".*/(lib/python3[^/]*/.*|jax/_src/.*|ipykernel_\d+/\d+\.py)", re.DOTALL),
)
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_FILE_NAMES = re.compile(rf"FileNames(?:\s++\d++\s*+{_STRING})++")
_SOURCE_FILE = re.compile(rf"(\bsource_file\s*+=\s*+)({_STRING})")
_LOCATION = re.compile(rf"({_STRING})(:\d+)?")
_ANYONES_HOME = r"/(?:home|Users)/[^/\s\"'<>\\]+"


class Paths:
    """The new names for one export. Different files always get different names."""

    def __init__(self) -> None:
        self._home = Path(os.path.expanduser("~"))
        self._project_of = cache(self._find_project)
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    @cached_property
    def _project(self) -> Path | None:
        here = Path.cwd()
        return self._project_of(here) or (None if self._is_shared(here) else here)

    @cached_property
    def _folders(self) -> re.Pattern[str]:
        homes = [*_spellings(self._home), *_spellings(self._home.resolve()), _ANYONES_HOME]
        projects = _spellings(self._project) if self._project else ["(?!)"]
        # What follows a word or a bracket is part of something else, as `/root` is in the scope `jit(f)/root/sqrt`.
        return re.compile(
            rf"(?=/|[A-Za-z]:\\)(?<![\w.)\]~<])"
            rf"(?:(?P<project>{'|'.join(projects)})(?P<inside>[/\\]+)?|{'|'.join(homes)})(?(inside)|(?![\w.-]))"
        )

    def file(self, path: str) -> str:
        """A source file's name: within its project or its library, or else without its folders."""
        if path not in self._names:
            name = wanted = self._relative(path)
            number = 1
            while name in self._taken:
                number += 1
                name = f"{number}/{wanted}"
            self._names[path] = name
            self._taken.add(name)
        return self._names[path]

    def positions(self, text: str) -> str:
        """IR text, with the files of its source positions renamed. What the program computes stays as it is."""
        if '"' not in text:
            return text
        text = _FILE_NAMES.sub(lambda table: re.sub(_STRING, lambda row: self._in_hlo(row[0]), table[0]), text)
        text = _SOURCE_FILE.sub(lambda field: field[1] + self._in_hlo(field[2]), text)
        if "loc(" in text:
            text = _LOCATION.sub(lambda each: self._in_mlir(each[1]) + each[2] if each[2] else each[0], text)
        return text

    def prose(self, text: str) -> str:
        """Removes the project's folder from any text, and writes `~` for a home folder."""
        if "/" not in text and "\\" not in text:
            return text
        return self._folders.sub(lambda match: "" if match["inside"] else "." if match["project"] else "~", text)

    def _in_hlo(self, string: str) -> str:
        return hlo_attributes.quote(self.file(hlo_attributes.unquote(string)))

    def _in_mlir(self, string: str) -> str:
        return mlir_lexis.quote(self.file(mlir_lexis.unquote(string)))

    def _relative(self, path: str) -> str:
        spelled = PureWindowsPath(path)  # It takes either slash, and knows drives.
        if not spelled.root and ".." not in spelled.parts:
            return self.prose(path)
        for pattern in _KEPT_SUFFIXES:
            if end := pattern.fullmatch(spelled.as_posix()):
                return end[1]
        # On Windows, looking at a path with two slashes calls on another machine.
        if path.startswith(("//", "\\\\")) or (spelled.drive and not os.path.isabs(path)):
            return spelled.name
        file = Path(os.path.abspath(path))
        if file.is_relative_to(_PACKAGE):
            inside = file.relative_to(_PACKAGE.parent).as_posix()
            return inside if file.is_relative_to(_PACKAGE / "examples") else f"site-packages/{inside}"
        if self._project and file.is_relative_to(self._project):
            return file.relative_to(self._project).as_posix()
        project = self._project_of(file.parent)
        return file.relative_to(project).as_posix() if project else spelled.name

    def _find_project(self, start: Path) -> Path | None:
        for folder in (start, *start.parents):
            if self._is_shared(folder):
                break
            if any(os.path.exists(folder / mark) for mark in _PROJECT_MARKS):
                return folder
        return None

    def _is_shared(self, folder: Path) -> bool:
        """Whether it is the home folder or holds it. Many people keep their settings in a repository there."""
        return self._home.is_relative_to(folder) or self._home.resolve().is_relative_to(folder)


def _spellings(folder: Path) -> list[str]:
    """Patterns for a folder as it is, and as it stands in the strings of HLO and MLIR."""
    name = str(folder)
    spellings = (name, hlo_attributes.quote(name)[1:-1], mlir_lexis.quote(name)[1:-1], _with_octal_escapes(name))
    return [re.escape(each) for each in dict.fromkeys(spellings)] if folder.name else []


def _with_octal_escapes(name: str) -> str:
    return "".join(chr(byte) if byte < 128 else f"\\{byte:03o}" for byte in os.fsencode(name))
