"""A program at one moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hlo_viz.api import displayable
from hlo_viz.api.displayable import Drawable, FilePath, Name, Names, Notes
from hlo_viz.changes import history
from hlo_viz.draw.figures.module_figure import EXPORTED_WHOLE, Part, module_figure
from hlo_viz.draw.scene import Room, Scene
from hlo_viz.draw.select.module import complete_scene
from hlo_viz.formats import text, tflite
from hlo_viz.ir.node import Node
from hlo_viz.ir.program import Instr, Program, Source
from hlo_viz.ir.records import TraceRecord
from hlo_viz.ir.snapshot import Snapshot
from hlo_viz.output import write_file
from hlo_viz.widget.timeline import Timeline
from hlo_viz.xla import execute

if TYPE_CHECKING:
    from hlo_viz.widget.notebook import Viewer

POSTER = Room(1400, 1100)


class TracedNode(Node):
    """A node whose graph is a Module, and which can therefore inherit a source position from earlier steps."""

    __slots__ = ()

    @property
    def module(self) -> Module:
        return cast(Module, self.graph)

    @property
    def source(self) -> Source | None:
        module = self.module
        if self.instr.source is not None or module.position is None:
            return history.position(module.program, self.name)
        return history.source_of(module.trace, self.name, module.position)


class Module(Drawable):
    """One snapshot of a trace: HLO, or MLIR in any dialects."""

    def __init__(self, trace: TraceRecord, snapshot: Snapshot) -> None:
        self.trace, self.snapshot = trace, snapshot

    @property
    def program(self) -> Program:
        return self.snapshot.program

    @property
    def position(self) -> int | None:
        """How many of its trace's steps come before it; None between two rewrites of one pass."""
        snapshots = [self.trace.initial, *(step.after for step in self.trace.steps)]
        return snapshots.index(self.snapshot) if self.snapshot in snapshots else None

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def text(self) -> str:
        return text.write(self.program)

    @property
    def nodes(self) -> list[Node]:
        """Those of every computation, function and region."""
        return [TracedNode(self, instr) for instr in self.program.instrs.values()]

    def node(self, name: str) -> Node:
        return TracedNode(self, self.instr(displayable.node_name(name, self.program)))

    def instr(self, name: str) -> Instr:
        return self.program.instr(name)

    def run(
        self, /, *args: Any, optimize: bool = False, timeout: float | None = execute.TIMEOUT, **kwargs: Any
    ) -> list[np.ndarray]:
        """Computes the module through XLA: exactly as written, or with `optimize` as its trace compiles it.

        Optimised, the first and the last module of a compile run that compile's own executable. One between them is
        compiled with that compile's `disable` and `options`.
        """
        if optimize:
            return execute.run_optimized(self.trace, self.snapshot, args, kwargs=kwargs, timeout=timeout)
        return execute.run(self.program, args, call=self.trace.call, kwargs=kwargs, timeout=timeout)

    def values(self, /, *args: Any, timeout: float | None = execute.TIMEOUT, **kwargs: Any) -> dict[str, Any]:
        """Computes the value of each node through XLA, as written.

        Args:
            *args, **kwargs: As for `run`. By default, those given to `trace`.
            timeout: The seconds that the run may take.

        Returns:
            An array for each node's name, or a tuple of arrays for a node with several. A node with no single value is
            left out: one in a loop, a branch, a reducer, or a function that has several callers.

        Example:
            >>> hv.trace(jnp.exp, 0.0).initial.values(1.0)["exponential.1"]
            array(2.7182817, dtype=float32)
        """
        program, call = self.program, self.trace.call
        given = call.arguments if call and call.arguments and not (args or kwargs) else args
        found = execute.node_values(program, given, program.instrs, call=call, kwargs=kwargs, timeout=timeout)
        return {
            name: found[name][0] if len(found[name]) == 1 else found[name] for name in program.instrs if name in found
        }

    def time(self, /, *args: Any, **kwargs: Any) -> float:
        """The seconds that `run(..., optimize=True)` takes on this device, without its compile."""
        return execute.time_optimized(self.trace, self.snapshot, args, kwargs=kwargs)

    def to_tflite(self, path: FilePath) -> None:
        write_file(path, tflite.write(self.program))

    def to_svg(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        notes: Notes = None,
        highlight: Names = (),
        opened: Names = (),
        theme: str = "light",
        masks: bool | str = False,
        values: bool | Sequence[Any] = False,
        around: Name | None = None,
        between: Sequence[Name] | None = None,
        group: str | Sequence[str] = (),
    ) -> str:
        """A stand-alone picture: of all of a small module, and of a large one's overview or the part asked for."""
        program = self.program
        (dressing,) = displayable.dressings([program], notes, highlight, opened)
        overlay = displayable.overlay(self.alone, masks, values)
        figure = module_figure(
            program, part(program, around, between, group), dressing, POSTER, EXPORTED_WHOLE, overlay
        )
        return displayable.export(figure, path, title, theme)

    @property
    def alone(self) -> TraceRecord:
        """A trace of this module with no steps."""
        return replace(self.trace, initial=self.snapshot, steps=(), reopen=None, idle=(), failure=None)

    def widget(self, **traits: Any) -> Viewer:
        return displayable.open_viewer(Timeline(self.alone), **traits)

    def _scene(self) -> Scene:
        return complete_scene(self.program)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self.snapshot is other.snapshot

    def __hash__(self) -> int:
        return hash(self.snapshot)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Module {self.name}: {len(self.program.instrs):,} nodes>"


def part(program: Program, around: Name | None, between: Sequence[Name] | None, group: str | Sequence[str]) -> Part:
    first, second = displayable.node_names(between, program) if between else ("", "")
    return Part(
        around=None if around is None else displayable.node_name(around, program),
        between=(first, second) if between else None,
        group=tuple(group.split("/") if isinstance(group, str) else group),
    )
