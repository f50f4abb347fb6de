"""Caches what the snapshots of one module share, so that reading the next one parses only what changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from hlo_viz.formats.hlo.instruction import Instructions
from hlo_viz.ir.program import Body, Source

# Dropping the cache only makes reading slower. This limit keeps its memory to about a gigabyte, for a dump of any
# length.
_MAX_INSTRUCTIONS = 1_000_000
_MAX_NUMBERINGS = 4

Fingerprint = tuple[int, int]
"""A text's length and hash. The text itself, as a key, would keep the whole dump in memory."""


@dataclass(frozen=True)
class Seen:
    """The instructions and computations that were read under one numbering of stack frames."""

    instructions: Instructions = field(default_factory=Instructions)
    bodies: WeakValueDictionary[Fingerprint, Body] = field(default_factory=WeakValueDictionary)
    callees: dict[Fingerprint, tuple[str, ...]] = field(default_factory=dict)


class Cache:
    """Programs that are read with one cache share their unchanged Instr and Body objects."""

    def __init__(self) -> None:
        self._numberings: list[Seen] = []

    def under(self, frames: Mapping[int, Source]) -> Seen:
        """Finds the cache for these stack frames. A pass may renumber frames, which changes what equal lines mean."""
        kept = [seen for seen in self._numberings if len(seen.instructions) < _MAX_INSTRUCTIONS]
        found = next((seen for seen in kept if _agree(seen.instructions.frames, frames)), None) or Seen()
        found.instructions.frames.update(frames)
        self._numberings = [found, *(seen for seen in kept if seen is not found)][:_MAX_NUMBERINGS]
        return found


def _agree(known: Mapping[int, Source], frames: Mapping[int, Source]) -> bool:
    return bool(known) == bool(frames) and all(known.get(frame, source) == source for frame, source in frames.items())
