"""Opens whatever a user brings, told apart by its content."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from hlo_viz.errors import HloVizError
from hlo_viz.formats import archive, choice, dump, dump_names, files, hlo, hlotrace, limits, mlir, paste, tflite
from hlo_viz.formats.hlo import proto
from hlo_viz.formats.mlir.scanner import PASTED
from hlo_viz.ir.records import TraceRecord

Loadable = str | bytes | os.PathLike[str]

_WHAT_OPENS = (
    "hlo_viz opens HLO, StableHLO and other MLIR, .tflite and .hlotrace files, and dump folders or archives of them. "
    f"To make a dump, run the program with {dump.HOW_TO_DUMP}"
)
_ONE_LINE_OF_IR = re.compile(r"HloModule\s|[{}]|\s=\s|\A\s*\Z")
_LONGEST_PATH = 4096
# Files that may quote IR, and are not to be taken for it.
_ABOUT_IR = (".cc", ".cpp", ".h", ".html", ".ipynb", ".ll", ".md", ".py", ".td")


@dataclass(frozen=True)
class _Input:
    entries: Callable[[], list[str]]
    open: Callable[[str | None], TraceRecord]


def load(source: Loadable, *, entry: str | None = None) -> TraceRecord:
    """A path, or a file's text or bytes, as a trace. `entry` picks one of its modules or functions."""
    if not isinstance(entry, str | None):
        raise HloVizError(f"entry= takes one of the names that `entries` lists, not {entry!r:.60}")
    name = _name_of(source)
    with files.blaming(name):
        record = _input(source).open(entry)
    if reopen := record.reopen:
        record = replace(record, reopen=files.blaming(name)(reopen))
    return record


def entries(source: Loadable) -> list[str]:
    """The names that `load` takes as `entry`, each once."""
    with files.blaming(_name_of(source)):
        return _input(source).entries()


def _name_of(source: Loadable) -> str:
    """The path, if `source` is one."""
    if isinstance(source, os.PathLike):
        return os.fspath(source)
    return source if isinstance(source, str) and _is_path(source) else ""


def _is_path(source: str) -> bool:
    if "\n" in source or "\0" in source or len(source) > _LONGEST_PATH:
        return False
    return os.path.exists(os.path.expanduser(source)) or not _ONE_LINE_OF_IR.search(source)


def _input(source: Loadable) -> _Input:
    if name := _name_of(source):
        return _of_path(Path(os.path.expanduser(name)))
    if isinstance(source, str):
        limits.check_size(len(source), "the text")
        return _of_text(source, PASTED)
    if isinstance(source, bytes | bytearray):
        return _of_stream(io.BytesIO(source), PASTED)
    raise HloVizError(
        f"load takes a path, or a file's text or bytes, not a {type(source).__name__}. "
        "Give a function or a Lowered to trace, and an Exported as its serialize()"
    )


def _of_path(path: Path) -> _Input:
    if path.is_dir():
        return _of_folder(path.absolute())
    if not path.exists():
        raise HloVizError("there is no such file or folder")
    if not (path.is_file() or path.is_fifo()):
        raise HloVizError(f"this is neither a file nor a folder. {_WHAT_OPENS}")
    with path.open("rb") as file:
        return _of_stream(file if file.seekable() else io.BytesIO(files.read_to_the_end(file.read)), str(path))


def _of_stream(stream: IO[bytes], file: str) -> _Input:
    contents = files.Contents(stream)
    if archive.is_zip(contents.head):
        return _of_archive(partial(archive.unpack_zip, stream))
    if archive.is_tar(contents.head):
        return _of_archive(partial(archive.unpack_tar, contents))
    return _of_bytes(contents.read_all(), file)


def _of_archive(unpack: Callable[[Path], None]) -> _Input:
    unpacked = archive.Unpacked()
    try:
        unpack(unpacked.folder)
        return _of_folder(unpacked.folder, keep_alive=unpacked)
    except BaseException:
        unpacked.remove()  # A notebook keeps the last traceback, and with it the folder.
        raise


def _of_folder(folder: Path, keep_alive: object = None) -> _Input:
    if modules := dump_names.modules_in(folder):
        return _Input(lambda: list(modules), partial(dump.open_dump, modules, keep_alive=keep_alive))
    if mlir.is_tree(folder):
        return _read_for_entries(partial(_open_tree, folder, keep_alive))
    paths = {
        files.printable(Path(file.path).relative_to(folder).as_posix()): Path(file.path)
        for file in sorted(files.files_under(folder), key=lambda file: file.path)
        if _holds_ir(Path(file.path))
    }
    if not paths:
        raise HloVizError(f"there are no dumps in it. To make them, run the program with {dump.HOW_TO_DUMP}")
    if len(paths) == 1:
        return _of_file_in_folder(*paths.popitem())
    sizes = {name: path.stat().st_size for name, path in paths.items()}

    def open_file(name: str, keep_alive: object = keep_alive) -> TraceRecord:
        with files.blaming(name):
            return _of_file_in_folder(name, paths[name]).open(None)

    return _Input(lambda: list(paths), partial(choice.open_one, sizes, open_=open_file))


def _of_file_in_folder(name: str, path: Path) -> _Input:
    return _of_bytes(files.read_bytes(path), name)


def _open_tree(folder: Path, keep_alive: object, entry: str | None) -> TraceRecord:
    return replace(mlir.load_tree(folder, entry), reopen=partial(_open_tree, folder, keep_alive))


def _holds_ir(path: Path) -> bool:
    try:
        with files.blaming(""):
            head = files.read_head(path)
    except HloVizError:
        return False
    if hlotrace.is_hlotrace(head) or tflite.is_tflite(head) or mlir.is_bytecode(head) or path.name.endswith(".hlo.pb"):
        return True
    text = files.decode(head)
    return "\0" not in text and path.suffix not in _ABOUT_IR and (hlo.starts_as_hlo(text) or mlir.is_mlir(text))


def _of_bytes(data: bytes, file: str) -> _Input:
    if hlotrace.is_hlotrace(data):
        return _read_for_entries(partial(_open_saved, data))
    if tflite.is_tflite(data):
        return _read_for_entries(partial(tflite.load, data))
    if mlir.is_bytecode(data):
        return _read_for_entries(partial(mlir.load_bytes, data))
    if proto.find_module(data):
        return _of_text(proto.to_text(data), file)
    if b"\0" in data[:4096]:
        raise HloVizError(f"this is a binary file of no known kind, or text that is not UTF-8. {_WHAT_OPENS}")
    return _of_text(files.decode(data), file)


def _of_text(pasted: str, file: str) -> _Input:
    text = paste.cleaned(pasted, lambda block: hlo.is_hlo(block) or mlir.is_mlir(block))
    if hlo.is_hlo(text):
        return _Input(partial(hlo.entries, text), partial(hlo.load, text))
    if mlir.is_mlir(text):
        return _Input(partial(mlir.entries, text), partial(mlir.load, text, file=file))
    start = hlo.skip(text, 0)
    if start == len(text):
        raise HloVizError(f"the input is empty, or holds only comments. {_WHAT_OPENS}")
    line, words = (
        text.count("\n", 0, start) + 1,
        files.printable(text[start : start + 60].partition("\n")[0].expandtabs(1)),
    )
    raise HloVizError(f"line {line}: `{words}` begins neither HLO nor MLIR. {_WHAT_OPENS}")


def _read_for_entries(open_: Callable[[str | None], TraceRecord]) -> _Input:
    """An input whose entries are known only once it is read."""
    return _Input(lambda: list(open_(None).entries), open_)


def _open_saved(data: bytes, entry: str | None) -> TraceRecord:
    record = hlotrace.read(data)
    return choice.open_one({record.name: len(data)}, entry, lambda _: record)
