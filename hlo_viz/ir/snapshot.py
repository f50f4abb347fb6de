"""A program that is built when someone looks at it, and forgotten when nobody has for a while."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable

from hlo_viz.ir.collector import no_cycle_collection
from hlo_viz.ir.program import Program

# Keeps the programs around the step being looked at alive. Their indexes, not their instructions, are the cost.
_recent: deque[Program] = deque(maxlen=8)


class Snapshot:
    """`build` must give an equal program each time. Whatever it holds, such as a temporary folder, lives as long."""

    __slots__ = ("__weakref__", "_build", "_built")

    def __init__(self, build: Callable[[], Program]) -> None:
        self._build = build
        self._built: weakref.ref[Program] | None = None

    @staticmethod
    def of(program: Program) -> Snapshot:
        return Snapshot(lambda: program)

    @property
    def program(self) -> Program:
        program = self._built() if self._built else None
        if program is None:
            with no_cycle_collection():
                program = self._build()
            self._built = weakref.ref(program)
            _recent.append(program)
        return program
