"""Tells the latest run's files from those that earlier runs left in the same dump folder.

Every run numbers its modules and snapshots from the start again, and overwrites only the files whose whole name is the
same. Modification times tell the runs apart. Copying a folder can put those times in any order, though, so they count
only where they are in an order that XLA could have written, and something else shows that there were several runs.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hlo_viz.formats import files
from hlo_viz.formats.dump_names import LONG_PAUSE, PIPELINE_START, DumpFile
from hlo_viz.prose import counted

_NUMBER = re.compile(r"module_(\d+)", re.ASCII)
_RESTART = 0.25
"""A program always takes more seconds than this to start and reach XLA."""
_TOO_ORDERLY_FOR_CHANCE = 4

_MIXED = (
    "Several runs dumped this module into the folder, and the files' times do not tell them apart, so single passes "
    "are left out. Dump into an empty folder, or copy the folder with its times, as `cp -p` and `tar` do."
)


class DumpRun(NamedTuple):
    snapshots: Sequence[DumpFile]
    options: str
    """The text of its `.debug_options`, which older versions of XLA do not write."""
    notes: tuple[str, ...] = ()
    is_mixed: bool = False
    """Whether its passes could not be told from those of other runs."""


def latest_run(dumped: Sequence[DumpFile]) -> DumpRun:
    """The snapshots of one module that belong together."""
    latest, earlier = _split(dumped)
    path = _options_path(latest[0])
    options = files.decode(files.read_bytes(path)) if path.is_file() else ""
    # A copy in alphabetical order also leaves every pass older than the module's two ends.
    lost_its_passes = "xla_dump_hlo_pass_re" in options and latest[-1].is_last and not _has_passes(latest)
    is_split = bool(earlier) and _is_one_run(latest) and not lost_its_passes
    if is_split and (
        _is_clearly_a_run(earlier, latest) if _repeats_a_number(dumped) else _is_another_run(earlier, latest, options)
    ):
        note = (
            "Several runs dumped this module into the folder. This is the latest, without the "
            f"{counted(len(earlier), 'snapshot')} left from earlier ones."
        )
        is_current = bool(options) and path.stat().st_mtime >= latest[0].time
        return DumpRun(latest, options if is_current else "", (note,))
    if _repeats_a_number(dumped):
        ends = {file.number: file for file in dumped if not file.after}
        return DumpRun(list(ends.values()) or latest[:1], "", (_MIXED,), is_mixed=True)
    return DumpRun(dumped, options)


def earlier_modules(modules: Mapping[str, Sequence[DumpFile]]) -> set[str]:
    """The modules that the latest run into their folder did not dump."""
    folders: dict[Path, list[_DumpedModule]] = {}
    for name, dumped in modules.items():
        latest, _ = _split(dumped)
        number = int(_NUMBER.findall(latest[0].path.name)[0])
        module = _DumpedModule(latest[0].time, number, name, latest[-1].time, _is_one_run(latest))
        folders.setdefault(latest[0].path.parent, []).append(module)
    return {module.name for folder in folders.values() for module in _before_the_last_restart(sorted(folder))}


class _DumpedModule(NamedTuple):
    start: float
    number: int
    name: str
    end: float
    is_in_order: bool


def _before_the_last_restart(modules: Sequence[_DumpedModule]) -> Sequence[_DumpedModule]:
    restarts = [index for index, (one, other) in enumerate(pairwise(modules), 1) if other.number <= one.number]
    if not restarts or not all(module.is_in_order for module in modules):
        return ()
    earlier, latest = modules[: restarts[-1]], modules[restarts[-1] :]
    pause = latest[0].start - max(module.end for module in earlier)
    # Threads can compile two modules out of order, but no process gives two of them one number.
    if len({module.number for module in modules}) < len(modules):
        return earlier if pause > 0 else ()
    return earlier if pause > _RESTART and min(module.number for module in earlier) > latest[0].number else ()


def _split(dumped: Sequence[DumpFile]) -> tuple[list[DumpFile], list[DumpFile]]:
    """The files written since the module's first snapshot last was, and those from before."""
    start = max(file.time for file in dumped if file.number == dumped[0].number)
    return [file for file in dumped if file.time >= start], [file for file in dumped if file.time < start]


def _repeats_a_number(dumped: Sequence[DumpFile]) -> bool:
    return any(one.number == other.number for one, other in pairwise(dumped))


def _has_passes(dumped: Sequence[DumpFile]) -> bool:
    return any(file.after for file in dumped)


def _is_one_run(dumped: Sequence[DumpFile]) -> bool:
    return all(one.number < other.number and one.time <= other.time for one, other in pairwise(dumped))


def _is_clearly_a_run(earlier: Sequence[DumpFile], latest: Sequence[DumpFile]) -> bool:
    """Whether the newest files are a run's, and not those that a copy happened to write last."""
    numbers = [file.number for file in latest if file.after]
    pause = latest[0].time - max(file.time for file in earlier)
    return numbers == list(range(len(numbers))) and (pause > _RESTART or len(numbers) >= _TOO_ORDERLY_FOR_CHANCE)


def _is_another_run(earlier: Sequence[DumpFile], latest: Sequence[DumpFile], options: str) -> bool:
    """Whether files that share no number come from two runs, the latest of which stopped early or had no passes."""
    if not _is_one_run(earlier) or any(earlier[0].number < file.number and not file.is_last for file in latest):
        return False
    pause = latest[0].time - earlier[-1].time
    if _has_passes(latest):
        return pause > _RESTART or len({file.time for file in latest}) >= _TOO_ORDERLY_FOR_CHANCE
    if pause > LONG_PAUSE or (options and "xla_dump_hlo_pass_re" not in options and _has_passes(earlier)):
        return True
    # The first pipeline starts from the module as it came.
    first, second = latest[0], earlier[0]
    is_comparable = second.number == 0 and second.after == PIPELINE_START and first.path.suffix == second.path.suffix
    return is_comparable and first.path.suffix == ".txt" and _instructions(first) != _instructions(second)


def _instructions(file: DumpFile) -> bytes:
    """The text after the header, to which a backend may add before its first pipeline."""
    return files.read_bytes(file.path).partition(b"\n")[2]


def _options_path(first: DumpFile) -> Path:
    return first.path.with_name(first.path.name.partition(".before_optimizations")[0] + ".debug_options")
