"""Reads files, compressed or not, within the limits on their size."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import mmap
import os
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hlo_viz.errors import HloVizError
from hlo_viz.formats import limits

_HEAD_BYTES = 2**14
_CHUNK = 2**22
_COMPRESSIONS: dict[bytes, tuple[Callable[[IO[bytes]], Any], int]] = {
    b"\x1f\x8b": (gzip.open, limits.MAX_EXPANSION),
    b"BZh": (bz2.open, limits.MAX_EXPANSION),
    b"\xfd7zXZ\x00": (lzma.open, limits.MAX_XZ_EXPANSION),
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError)


class Contents:
    """A seekable stream's bytes, decompressed as they are read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._packed = self._allowed = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        magic = stream.read(8)
        stream.seek(0)
        self._stream, self._is_compressed = stream, False
        for prefix, (open_, ratio) in _COMPRESSIONS.items():
            if magic.startswith(prefix):
                self._stream, self._is_compressed = open_(stream), True
                self._allowed = limits.allowed_expansion(self._packed, ratio)
        self.head: bytes = self._stream.read(_HEAD_BYTES)
        self._stream.seek(0)
        self._consumed = 0

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self._consumed += len(data)
        self.check_expansion(self._consumed)
        return data

    def read_all(self) -> bytes:
        if not self._is_compressed:
            limits.check_size(self._packed, "the file")
            return self._stream.read()
        return read_to_the_end(self.read)

    def check_expansion(self, size: int) -> None:
        limits.check_expansion(size, self._allowed)


class TemporaryFolder:
    """A folder that is deleted when this object is freed."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="hlo_viz-"))
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child has a copy of the object, and its parent still needs the folder.
        shutil.rmtree(folder, ignore_errors=True)


def read_to_the_end(read: Callable[[int], bytes]) -> bytes:
    """All of a stream whose length is not known beforehand."""
    data = io.BytesIO()
    while chunk := read(_CHUNK):
        data.write(chunk)
        limits.check_size(data.tell(), "the file")
    return data.getvalue()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns any failure in reading a file into an HloVizError whose message starts with the file's name."""
    try:
        yield
    except HloVizError as error:
        if name in ("", error._file):
            raise
        raise _in_file(name, error, error._record) from None
    except _DAMAGE as error:
        raise _in_file(name, f"the file is damaged or cut short ({error}); copy it again") from None
    except OSError as error:
        raise _in_file(name, f"cannot be read: {error}") from None


def _in_file(name: str, cause: object, record: object = None) -> HloVizError:
    error = HloVizError(f"{printable(name)}: {cause}" if name else str(cause), record=record)
    error._file = name
    return error


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return Contents(file).read_all()


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return Contents(file).head


def read_last_line(path: Path) -> bytes:
    """The end of the last line that is not blank."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _HEAD_BYTES))
        return file.read().rstrip().rpartition(b"\n")[2]


def holds(path: Path, part: bytes) -> bool:
    """Whether a file contains some bytes. The file must not be empty, and it is searched from its end."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(part) >= 0


def files_under(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Every regular file, hidden ones aside. Links to folders are not followed."""
    folders, count = [str(folder)], 0
    for current in folders:
        if current != folders[0] and not os.access(current, os.R_OK | os.X_OK):
            continue
        with os.scandir(current) as entries:
            for entry in entries:
                count += 1
                limits.check_count(count, "the folder")
                if entry.name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif os.path.isfile(entry.path):
                    yield entry


def decode(data: bytes) -> str:
    return with_plain_newlines(data.decode("utf-8-sig", errors="replace"))


def with_plain_newlines(text: str) -> str:
    return io.StringIO(text, newline=None).read() if "\r" in text else text


def printable(name: str) -> str:
    """A file's name, with the control characters and undecodable bytes that it may hold replaced."""
    return "".join(character if character.isprintable() else "\ufffd" for character in name)
