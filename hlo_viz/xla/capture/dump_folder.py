"""The temporary folder that one compile dumps into."""

from __future__ import annotations

import mmap
from pathlib import Path

from hlo_viz.errors import HloVizError
from hlo_viz.formats import hlo
from hlo_viz.formats.dump import open_dump, snapshot_of
from hlo_viz.formats.dump_names import DumpFile, modules_in
from hlo_viz.formats.files import TemporaryFolder
from hlo_viz.ir.records import EXPORT, StepRecord
from hlo_viz.ir.snapshot import Snapshot


class Unwritten(HloVizError):
    """XLA's dumps could not be written in full."""

    @staticmethod
    def because(reason: object) -> Unwritten:
        return Unwritten(
            f"XLA's dumps could not be written: {reason}. The disk may be full, or the size of files may be limited "
            "(ulimit -f). Make room, or set TMPDIR to a folder that has some"
        )


class DumpFolder(TemporaryFolder):
    """A temporary folder of dumps. It is deleted when no snapshot refers to it any more."""

    def __init__(self) -> None:
        try:
            super().__init__()
        except OSError as error:
            raise Unwritten.because(error) from error
        self._cache = hlo.Cache()

    @property
    def first(self) -> Path | None:
        """The module as it reached XLA's first pass."""
        return min(self.path.glob("*before_optimizations.txt"), key=lambda path: path.stat().st_mtime_ns, default=None)

    @property
    def _modules(self) -> dict[str, list[DumpFile]]:
        """The module that was compiled. A GPU's autotuner also dumps the small modules that it tries out."""
        first = self.first
        return {name: files for name, files in modules_in(self.path).items() if first in (None, files[0].path)}

    @property
    def stamp(self) -> object:
        """A value that changes when a second attempt at the compile rewrites the dumps."""
        first = self.first
        return first and (first, first.stat().st_mtime_ns)

    @property
    def has_first(self) -> bool:
        return self.first is not None and _is_whole(self.first)

    @property
    def has_last(self) -> bool:
        """Whether XLA has dumped the module that it generates code from."""
        module = self.first and self.first.name.removesuffix("before_optimizations.txt")
        ends = self.path.glob("*after_optimizations.txt")
        return any(module and path.name.startswith(module) and _is_whole(path) for path in ends)

    def check(self, *, finished: bool) -> None:
        """Raises if a dump is missing or cut short.

        XLA ignores a failed write, so the trace would only look shorter.
        """
        for snapshots in self._modules.values():
            for number, file in enumerate(snapshots, -1):
                if not (file.is_last or file.number == number):
                    raise Unwritten.because(f"the snapshot before {file.path} is missing")
                if not _is_whole(file.path):
                    raise Unwritten.because(f"{file.path} is cut short")
            if finished and not snapshots[-1].is_last:
                raise Unwritten.because(f"the snapshots after {snapshots[-1].path} are missing")

    def exported(self) -> Snapshot:
        """The first snapshot, which can be read while XLA is still writing the others."""
        assert self.first is not None
        return snapshot_of(self.first, self._cache, keep_alive=self)

    def steps(self, start: Snapshot) -> tuple[StepRecord, ...]:
        """The export and XLA's passes, as far as they got."""
        if self.first is None:
            return ()
        dumped = open_dump(self._modules, None, keep_alive=self, cache=self._cache)
        return (StepRecord(EXPORT, start, dumped.initial, "xla"), *dumped.steps)


def _is_whole(path: Path) -> bool:
    """Whether the text reaches the end of its entry computation."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return 0 <= text.rfind(b"\nENTRY ") < text.rfind(b"\n}")
