"""Unpacks a zip or tar into a temporary folder. No member can be written outside it, and the total size is limited."""

from __future__ import annotations

import os
import shutil
import tarfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO, cast

from hlo_viz.errors import HloVizError
from hlo_viz.formats import limits
from hlo_viz.formats.files import Contents, printable

# These files are most of a GPU dump's bytes, and hlo_viz does not read them.
_GENERATED_CODE = (".ll", ".o", ".ptx", ".cubin", ".hsaco", ".s")
_LONGEST_NAME = 255


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def unpack_zip(stream: IO[bytes], folder: Path) -> None:
    allowed = limits.allowed_expansion(stream.seek(0, 2))
    try:
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            limits.check_count(len(members), "the archive")
            limits.check_expansion(sum(member.file_size for member in members), allowed)
            targets = [_target(folder, member.filename, member.file_size) for member in members]
            for member, target in zip(members, targets):
                # zipfile stops at the size that a member declares, but only deflate is expanded bit by bit.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError("its compression is not deflate")
                if target:
                    _write(archive.open(member), target, time.mktime((*member.date_time, 0, 0, -1)))
    except (RuntimeError, ValueError) as error:
        raise HloVizError(f"the zip cannot be unpacked ({error}); unpack it yourself and load the folder") from None


def unpack_tar(contents: Contents, folder: Path) -> None:
    expanded = 0
    with tarfile.open(fileobj=cast(IO[bytes], contents), mode="r|", bufsize=2**16) as archive:
        for count, member in enumerate(archive, 1):
            expanded += member.size
            limits.check_count(count, "the archive")
            contents.check_expansion(expanded)
            target = _target(folder, member.name, member.size) if member.isfile() else None
            if target and (source := archive.extractfile(member)):
                _write(source, target, member.mtime)


def _target(folder: Path, name: str, size: int) -> Path | None:
    """The path for a member, or None if it is not needed. Only regular files are written, so links cannot escape."""
    path = PureWindowsPath(name)  # It takes either slash, and knows drives.
    parts = path.parts[1:] if path.anchor else path.parts
    if ".." in parts:
        raise HloVizError(f"the archive's `{printable(name)}` would land outside its folder; pack it again from inside")
    if not parts or path.suffix in _GENERATED_CODE or any(len(ascii(part)) > _LONGEST_NAME + 2 for part in parts):
        return None
    limits.check_size(size, f"`{printable(name)}`")
    limits.check_nesting(len(parts), "a folder in the archive")
    return folder.joinpath(*(printable(part).replace(":", "_") for part in parts))


def _write(source: IO[bytes], target: Path, modified: float) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, target.open("wb") as file:
        shutil.copyfileobj(source, file)
    with suppress(OverflowError, ValueError):  # The times tell several runs apart, but an archive may hold any number.
        os.utime(target, (modified, modified))
