"""Reads files, within the limits on their size."""

from __future__ import annotations

import gzip
import os
import zlib
from pathlib import Path

from hlo_viz.errors import HloVizError
from hlo_viz.formats import limits

_GLANCE = 2**14
_GZIP = b"\x1f\x8b"


def read_bytes(path: Path) -> bytes:
    """A file's contents, decompressed if it is gzipped."""
    try:
        size = path.stat().st_size
        limits.check_size(size, "the file")
        if not read_head(path).startswith(_GZIP):
            return path.read_bytes()
        with gzip.open(path) as file:
            data = file.read(min(limits.allowed_expansion(size), limits.MAX_FILE_BYTES) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HloVizError(f"the file cannot be read: {error}") from None
    limits.check_expansion(len(data), size, "the file")
    limits.check_size(len(data), "the file")
    return data


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_GLANCE)


def read_last_line(path: Path) -> bytes:
    """The end of the last line that is not blank."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _GLANCE))
        return file.read().rstrip().rpartition(b"\n")[2]


def decode(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n") if "\r" in text else text
