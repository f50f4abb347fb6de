"""Keeps a command from writing over what it reads."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from hlo_viz.errors import HloVizError
from hlo_viz.formats.files import files_under


def refuse_to_overwrite(outputs: Iterable[Path | None], inputs: Iterable[str | None], option: str = "-o") -> None:
    """Raises if an output is also an input. It compares inodes, so it catches links and other spellings of a path."""
    existing = {_identity(os.path.expanduser(path)): path for path in outputs if path}
    existing.pop(None, None)
    for source in filter(None, inputs if existing else ()):
        for file, role in _files_of(source):
            if output := existing.get(_identity(file)):
                raise HloVizError(f"{output} is {role}, and would be lost; give {option} another name")


def _files_of(source: str) -> Iterator[tuple[str | int, str]]:
    path = os.path.expanduser(source)
    if source == "-":
        yield 0, "the standard input"
    elif os.path.isdir(path):
        yield from ((file.path, f"a file of the input folder {source}") for file in files_under(Path(path)))
    else:
        yield path, f"the input {source}"


def _identity(file: str | int) -> tuple[int, int] | None:
    """A regular file's device and inode. Anything else gives None, since a terminal may be both input and output."""
    if not os.path.exists(file):
        return None
    status = os.stat(file)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
