"""A program at one moment."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from hlo_viz.ir.call import TracedCall
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Program
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.errors import HloVizError


class Module:
    def __init__(self, snapshot: Snapshot, call: TracedCall | None = None) -> None:
        self.snapshot = snapshot
        self.call = call

    @property
    def program(self) -> Program:
        return self.snapshot.program

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def text(self) -> str:
        from hlo_viz.formats.text import write

        return write(self.program)

    @property
    def nodes(self) -> list[Node]:
        program = self.program
        return [Node(program, instr) for instr in program.instrs.values()]

    def node(self, name: str) -> Node:
        if name not in self.program.instrs:
            raise HloVizError(f"no node {name}")
        return Node(self.program, self.program.instr(name))

    def run(self, *args: Any, optimize: bool = False, **kwargs: Any) -> list[np.ndarray]:
        from hlo_viz import execute

        return execute.run(self.program, args, optimize=optimize, call=self.call, kwargs=kwargs)

    def to_tflite(self, path: str | Path) -> None:
        from hlo_viz.formats import tflite

        Path(path).write_bytes(tflite.write(self.program))
