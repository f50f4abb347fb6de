"""Writes files atomically."""

from __future__ import annotations

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from hlo_viz.errors import HloVizError


def write_file(path: str | os.PathLike[str], data: bytes | str) -> None:
    """Writes `data`, text as UTF-8. If that fails, an earlier file at `path` stays as it was.

    An existing file keeps its mode, a symbolic link stays a link to it, and a new file gets the umask's mode.
    Pipes, devices and open descriptors such as `/dev/stdout` cannot be replaced, so they are written to directly.
    """
    target = Path(os.path.expanduser(path))
    content = data.encode() if isinstance(data, str) else data
    try:
        earlier = _status(target)
        number = descriptor(target) if earlier else None
        if number is not None or (earlier and not stat.S_ISREG(earlier.st_mode)):
            with open(target if number is None else os.dup(number), "wb") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(target)), content, earlier)
    except OSError as error:
        raise HloVizError(
            f"cannot write {target}: {error.strerror}; name a file that you can write, in a folder that has room for it"
        ) from None


def descriptor(path: Path) -> int | None:
    """The file descriptor that an existing path refers to, such as 1 for `/dev/stdout`. None for an ordinary path."""
    while os.path.realpath(path.parent) != os.path.realpath("/dev/fd"):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name) if path.name.isdecimal() else None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _replace(path: Path, content: bytes, earlier: os.stat_result | None) -> None:
    if earlier:
        os.close(os.open(path, os.O_WRONLY))  # A rename alone would also replace a file that is read-only.
    draft = path.with_name(f".hlo_viz-{secrets.token_hex(8)}")
    mode = 0o600 if earlier else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if earlier:
            if hasattr(os, "chown"):
                # Only root may change a file's owner. Other users may only change its group to one of their own.
                with suppress(OSError):
                    os.chown(draft, earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
            draft.chmod(stat.S_IMODE(earlier.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
